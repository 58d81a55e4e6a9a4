"""Cutting a long entry down to the passages that bear on a request."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from unicodedata import normalize

from laneway.domain import words
from laneway.domain.history import Entry, chars_of, shortened
from laneway.domain.relevance import MOST_MATCHES, Substance, Weights
from laneway.domain.terms import terms_in

# The best few entries get much room. In the others, a long request or answer gets one passage.
_BEST, _BEST_CHARS = 3, 1500
_WHOLE_CHARS, _PASSAGE_CHARS = 500, 200
# An answer's telling part is likely the one that takes up its own request's words.
_ECHO_CHARS, _ECHO_WEIGHT = 200, 1.0
# The least and the most that substance adds to a passage's terms, and in how many it is sought.
_LEAST_SUBSTANCE, _MOST_SUBSTANCE, _MOST_TRIED = 0.1, 8.0, 32
# What the passages before and after one get of its worth.
_CONTEXT = {-1: 0.1, 1: 0.2}
# A passage without substance is left out unless it has this share of the best one's worth.
_ROUTINE_SHARE = 0.25
_GAP = "[…]"
_GAP_CHARS = len(f"{_GAP} ")
_SENTENCE_ENDS = ("\n", ". ", "? ", "! ", "。")


def excerpts(
    ranked: Iterable[Entry], weights: Weights, substance: Substance, budget: int
) -> Iterator[Entry]:
    """In their order, each cut only when it is asked for."""
    for rank, entry in enumerate(ranked):
        if rank >= _BEST:
            cut = partial(_cut, entry, weights, substance, room=_PASSAGE_CHARS + 2 * _GAP_CHARS)
            text, answer = (
                part if len(part) <= _WHOLE_CHARS else cut(part)
                for part in (entry.text, entry.answer)
            )
            entry = entry._replace(text=text, answer=answer)
        yield excerpt(entry, weights, min(_BEST_CHARS, budget // 3), substance)


def is_long(entry: Entry) -> bool:
    """Whether it is cut unless it is among the best."""
    return max(len(entry.text), len(entry.answer)) > _WHOLE_CHARS


def excerpt(entry: Entry, weights: Weights, size: int, substance: Substance | None = None) -> Entry:
    """The entry within a size, with those parts of its request and its answer that match."""
    if chars_of(entry) <= size:
        return entry
    return shortened(entry, size, partial(_cut, entry, weights, substance))


def _cut(entry: Entry, weights: Weights, substance: Substance | None, text: str, room: int) -> str:
    if len(text) <= room or room <= 2 * _GAP_CHARS:
        return text[:room]
    # Positions hold only in normalized text, but code and symbols are best shown as written.
    searched = normalize("NFKC", text)
    text = text if len(text) == len(searched) else searched
    starts = [*_passage_starts(text, min(_PASSAGE_CHARS, room - 2 * _GAP_CHARS))]
    passages = [text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    echo = dict.fromkeys(terms_in(entry.text[:_ECHO_CHARS]), _ECHO_WEIGHT)
    matches = _matches(searched, starts, {**echo, **weights})

    chosen: list[int] = []
    shown = ""
    for number in _best_first(passages, matches, substance):
        if len(longer := _joined(passages, chosen := sorted([*chosen, number]))) > room:
            break
        shown = longer
    return shown


def _passage_starts(text: str, longest: int) -> Iterator[int]:
    """A passage is a paragraph, or as many of its sentences as fit, or else of its words."""
    start = 0
    while start < len(text):
        yield start
        limit = start + longest
        if (at := text.find("\n\n", start + 1, limit)) > 0:
            start = at + 2
        elif limit >= len(text):
            return
        else:
            found = ((text.rfind(end, start + 1, limit), len(end)) for end in _SENTENCE_ENDS)
            ends = [at + length for at, length in found if at > 0]
            start = max(ends, default=text.rfind(" ", start, limit) + 1 or limit)


def _matches(text: str, starts: list[int], weights: Weights) -> dict[int, float]:
    """What the terms in each passage weigh, by its number."""
    matches: defaultdict[int, float] = defaultdict(float)
    lowered = words.lower(text)
    for term, weight in weights.items():
        found = islice(term.positions(text, lowered), MOST_MATCHES)
        for number in {bisect_right(starts, at) - 1 for at in found}:
            matches[number] += weight
    return matches


def _best_first(
    passages: list[str], matches: dict[int, float], substance: Substance | None
) -> list[int]:
    """The numbers of those that are worth any room. Of two alike, the earlier comes first."""
    own = dict.fromkeys(range(min(len(passages), _MOST_TRIED)), 0.0) | matches
    routine = set()
    if substance:
        weight = max(_LEAST_SUBSTANCE, _MOST_SUBSTANCE * substance.scarcity)
        for number in own:
            own[number] += weight * (share := substance.of(passages[number]))
            if not share:
                routine.add(number)
    worth = defaultdict(float, own)
    for number, amount in own.items():
        for step, share in _CONTEXT.items():
            if 0 <= number + step < len(passages):
                worth[number + step] += share * amount
    least = _ROUTINE_SHARE * max(worth.values())
    wanted = [number for number in worth if number not in routine or worth[number] >= least]
    return sorted(wanted, key=lambda number: (-worth[number], number))


def _joined(passages: list[str], numbers: list[int]) -> str:
    parts, following = [], 0
    for number in numbers:
        parts += [f"{_GAP} " * (number > following), passages[number]]
        following = number + 1
    if following < len(passages):
        return f"{''.join(parts).rstrip()} {_GAP}"
    return "".join(parts)
