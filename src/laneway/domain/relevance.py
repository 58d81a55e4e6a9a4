"""How well texts match weighted terms, by Okapi BM25, and how much they have to say."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, islice
from math import log
from typing import NamedTuple
from unicodedata import normalize

from laneway.domain import words
from laneway.domain.dates import date_words
from laneway.domain.history import Entry
from laneway.domain.terms import Term
from laneway.domain.text import clip

Weights = Mapping[Term, float]

# BM25's k1 and b, at their usual values.
_SATURATION, _LENGTH_MATTERS = 1.2, 0.75
# Where answers are the longer, a word of the request is worth more, up to this many times: it names
# the subject, while the answer mentions much in passing.
_REQUEST_WORTH = 2
# An entry has substance in full with this many words that at most two entries have.
_OWN_WORDS = 4
_SUBSTANCE_CHARS = 4000
# This much text is compared. If most of it is routine, the exceptions are sought in this much more.
_COMPARED_CHARS, _SOUGHT_CHARS = 100_000, 600_000
_LETTERS_ONLY = bytes(b if b > 127 or chr(b).isalpha() else 32 for b in range(256)).lower()
# The terms of a phrase start within this many characters of each other.
_NEAR = 20
# In one text, more matches of a term than this add nothing. A pasted log can have a million.
MOST_MATCHES = 200


class Phrase(NamedTuple):
    """Two terms that follow each other in a request. Together they say more than apart."""

    first: Term
    second: Term


def rarity(holders: float, entries: int) -> float:
    """The inverse document frequency."""
    return log(1 + (entries - holders + 0.5) / (holders + 0.5))


class Texts:
    """Entries laid end to end, so that one fast scan finds a term in all of them.

    Each has two fields, its request and its answer. Their lengths count apart, as in BM25F, so
    that a long answer doesn't drown a request that matches.
    """

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = list(entries)
        fields = [
            normalize("NFKC", field)
            for entry in self.entries
            for field in (
                f"{entry.speaker} {date_words(entry.at)}\n{entry.text}\n",
                f"{entry.answer}\n",
            )
        ]
        self._lengths = list(map(len, fields))
        self._ends = list(accumulate(self._lengths))
        self._text, self.lowered = "".join(fields), "".join(map(words.lower, fields))
        self._positions: dict[Term, list[int]] = {}
        self._counts: dict[Term | Phrase, Counter[int]] = {}
        self.chars = sum(self._lengths[::2]), sum(self._lengths[1::2])
        """Of all the requests, and of all the answers."""

    def holders(self, sought: Term | Phrase) -> int:
        return len({field // 2 for field in self._count(sought)})

    def scores(
        self, weights: Iterable[tuple[Term | Phrase, float]], usual_lengths: Sequence[float]
    ) -> dict[int, float]:
        """By id, for the entries that have any of them."""
        scores: defaultdict[int, float] = defaultdict(float)
        request, answer = usual_lengths
        field_worth = min(max(answer / (request or 1), 1), _REQUEST_WORTH), 1
        for sought, weight in weights:
            frequencies: defaultdict[int, float] = defaultdict(float)
            for field, count in self._count(sought).items():
                excess = self._lengths[field] / usual_lengths[field % 2] - 1
                worth = field_worth[field % 2] / (1 + _LENGTH_MATTERS * excess)
                frequencies[field // 2] += count * worth
            for number, frequency in frequencies.items():
                scores[self.entries[number].id] += weight * frequency / (frequency + _SATURATION)
        return scores

    def _count(self, sought: Term | Phrase) -> Counter[int]:
        """How often each field has it."""
        if sought not in self._counts:
            if isinstance(sought, Phrase):
                found = _close(self._find(sought.first), self._find(sought.second))
            else:
                found = self._find(sought)
            self._counts[sought] = Counter([bisect_right(self._ends, at) for at in found])
        return self._counts[sought]

    def _find(self, term: Term) -> list[int]:
        if term not in self._positions:
            found, since = [], 0
            while batch := [*islice(term.positions(self._text, self.lowered, since), MOST_MATCHES)]:
                found += batch
                end = self._ends[bisect_right(self._ends, batch[0])]
                since = max(end, batch[-1] + 1)
                if len(batch) < MOST_MATCHES:
                    break
            self._positions[term] = found
        return self._positions[term]


class Substance:
    """How much a text says that other entries don't. Thanks and routine reports say little."""

    def __init__(self, entries: Iterable[Entry], effort: float) -> None:
        """It compares the first entries, and more of them with an `effort` nearer to 1."""
        self._compared: dict[int, set[bytes]] = {}
        self._once: set[bytes] = set()
        self._twice: set[bytes] = set()
        self._common: set[bytes] = set()
        rest = iter(entries)
        self._compare(rest, effort * _COMPARED_CHARS)
        if self.scarcity:
            self._compare(rest, effort * _SOUGHT_CHARS)

    def add(self, entry: Entry) -> None:
        if entry.id not in self.by_id:
            self.by_id[entry.id] = self.of(f"{entry.text} {entry.answer}")

    def of(self, text: str) -> float:
        """From 0 to 1."""
        return self._share(_plain_words(clip(text, _SUBSTANCE_CHARS)))

    def _compare(self, entries: Iterator[Entry], chars: float) -> None:
        while chars > 0 and (entry := next(entries, None)):
            text = clip(f"{entry.text} {entry.answer}", _SUBSTANCE_CHARS)
            chars -= len(text)
            its = self._compared[entry.id] = _plain_words(text) - self._common
            self._common |= its & self._twice
            self._twice |= its & self._once
            self._once |= its
        self.by_id = {id_: self._share(its) for id_, its in self._compared.items()}
        """Of the entries that were compared, or added since."""
        self.scarcity = max(0, 1 - 2 * sum(self.by_id.values()) / (len(self.by_id) or 1))
        """From 1 where nearly all is routine, to 0 where half of the entries have substance."""

    def _share(self, its_words: set[bytes]) -> float:
        return min(1, len(its_words - self._common) / _OWN_WORDS)


def _plain_words(text: str) -> set[bytes]:
    """Without numbers. On bytes, this is several times as fast as a regular expression."""
    return set(text.encode(errors="ignore").translate(_LETTERS_ONLY).split())


def _close(some: list[int], others: list[int]) -> list[int]:
    """The positions in the shorter list that have one of the other nearby."""
    few, many = sorted((some, others), key=len)
    return [at for at in few if bisect_right(many, at - _NEAR) < bisect_right(many, at + _NEAR)]
