"""How well texts match weighted terms, by Okapi BM25, and which part of a long one matches."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, islice
from math import log
from typing import NamedTuple
from unicodedata import normalize

from laneway.domain import words
from laneway.domain.dates import date_words
from laneway.domain.history import Entry, chars_of, shortened
from laneway.domain.terms import Term, terms_in
from laneway.domain.text import clip

Weights = Mapping[Term, float]

# BM25's k1 and b, at their usual values.
_SATURATION, _LENGTH_MATTERS = 1.2, 0.75
# The best few entries get more room, and cutting a short one would save too little.
_BEST, _BEST_CHARS, _EXCERPT_CHARS, _WHOLE_CHARS = 3, 1500, 400, 700
# An answer's telling part is likely the one that takes up its own request's words.
_ECHO_CHARS, _ECHO_WEIGHT = 200, 1.0
# An entry has substance in full with this many words that at most so many entries have.
_OWN_WORDS, _SHARED_BY = 4, 2
_SUBSTANCE_CHARS = 4000
_plain_words = re.compile(r"[^\W\d]{2,}").findall
# The terms of a phrase start within this many characters of each other.
_NEAR = 20
# In one text, more matches of a term than this add nothing. A pasted log can have a million.
_MOST_MATCHES = 200
_GAP = "[…]"
_SENTENCE_ENDS = ("\n", ". ", "? ", "! ", "。")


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
        for sought, weight in weights:
            frequencies: defaultdict[int, float] = defaultdict(float)
            for field, count in self._count(sought).items():
                excess = self._lengths[field] / usual_lengths[field % 2] - 1
                frequencies[field // 2] += count / (1 + _LENGTH_MATTERS * excess)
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
            while batch := [
                *islice(term.positions(self._text, self.lowered, since), _MOST_MATCHES)
            ]:
                found += batch
                end = self._ends[bisect_right(self._ends, batch[0])]
                since = max(end, batch[-1] + 1)
                if len(batch) < _MOST_MATCHES:
                    break
            self._positions[term] = found
        return self._positions[term]


class Substance:
    """How much an entry says that other matches don't. Thanks and routine reports say little."""

    def __init__(self, matches: Iterable[Entry], chars: int) -> None:
        """It compares the first matches, up to some characters in all."""
        self._words: dict[int, set[str]] = {}
        self.compared: list[Entry] = []
        holders: Counter[str] = Counter()
        for entry in matches:
            if chars <= 0:
                break
            chars -= min(chars_of(entry), _SUBSTANCE_CHARS)
            self._words[entry.id] = self._words_of(entry)
            self.compared.append(entry)
            holders.update(self._words[entry.id])
        self._common = {word for word, count in holders.items() if count > _SHARED_BY}

    def of(self, entry: Entry) -> float:
        """From 0 to 1."""
        its = self._words.get(entry.id) or self._words_of(entry)
        return min(1, len(its - self._common) / _OWN_WORDS)

    @staticmethod
    def _words_of(entry: Entry) -> set[str]:
        return set(_plain_words(clip(f"{entry.text} {entry.answer}", _SUBSTANCE_CHARS).lower()))


def _close(some: list[int], others: list[int]) -> list[int]:
    """The positions in the shorter list that have one of the other nearby."""
    few, many = sorted((some, others), key=len)
    return [at for at in few if bisect_right(many, at - _NEAR) < bisect_right(many, at + _NEAR)]


def excerpts(ranked: Iterable[Entry], weights: Weights, budget: int) -> Iterator[Entry]:
    """In their order, each cut only when it is asked for."""
    for rank, entry in enumerate(ranked):
        size = _BEST_CHARS if rank < _BEST or chars_of(entry) <= _WHOLE_CHARS else _EXCERPT_CHARS
        yield excerpt(entry, weights, min(size, budget // 3))


def excerpt(entry: Entry, weights: Weights, size: int) -> Entry:
    """The entry within a size, with those parts of its request and its answer that match."""
    if chars_of(entry) <= size:
        return entry
    weights = {**dict.fromkeys(terms_in(entry.text[:_ECHO_CHARS]), _ECHO_WEIGHT), **weights}
    return shortened(entry, size, lambda text, room: _passage(text, weights, room))


def _passage(text: str, weights: Weights, room: int) -> str:
    if len(text) <= room:
        return text
    # Positions hold only in normalized text, but code and symbols are best shown as written.
    searched = normalize("NFKC", text)
    text, lowered = text if len(text) == len(searched) else searched, words.lower(searched)
    found = sorted(
        (at, term)
        for term in weights
        for at in islice(term.positions(searched, lowered), _MOST_MATCHES)
    )
    inner = room - 2 * len(f"{_GAP} ")
    if not found or inner <= 0:
        return clip(text, room)
    first, last = _densest(found, weights, inner * 2 // 3)
    # What follows a match tends to say more than what leads up to it.
    start = max(0, min(first - (inner - (last - first)) // 3, len(text) - inner))
    if start:
        breaks = [
            at + len(end) for end in _SENTENCE_ENDS if (at := text.find(end, start, first)) > 0
        ]
        start = min(breaks, default=text.find(" ", start, first) + 1 or start)
    end = start + inner
    if end < len(text) and (space := text.rfind(" ", last + 1, end)) > 0:
        end = space
    return " ".join([*[_GAP] * (start > 0), text[start:end].strip(), *[_GAP] * (end < len(text))])


def _densest(found: list[tuple[int, Term]], weights: Weights, width: int) -> tuple[int, int]:
    """The first and the last match of the stretch whose different terms weigh the most."""
    inside: Counter[Term] = Counter()
    best, stretch, weight, left = 0.0, (found[0][0], found[0][0]), 0.0, 0
    for at, term in found:
        weight += 0 if inside[term] else weights[term]
        inside[term] += 1
        # A term that comes again needn't be kept from before.
        while at - found[left][0] > width or inside[found[left][1]] > 1:
            gone = found[left][1]
            inside[gone] -= 1
            weight -= 0 if inside[gone] else weights[gone]
            left += 1
        if weight > best + 1e-9:
            best, stretch = weight, (found[left][0], at)
    return stretch
