"""Finding the entries that bear on a request, the best first.

The index, which knows only who holds a term, proposes candidates. Those, and the entries that are
in no block yet, are read and scored in full.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cache
from heapq import nlargest
from itertools import islice, pairwise
from typing import Any

from sqlalchemy import ColumnElement, select

from laneway.domain.excerpts import excerpt, excerpts, is_long
from laneway.domain.history import Entry, chars_of
from laneway.domain.relevance import Phrase, Substance, Texts, Weights, rarity
from laneway.domain.terms import Term, names_in, terms_in
from laneway.domain.words import lower
from laneway.store.sql.lists import listed
from laneway.store.sql.prepared import Prepared
from laneway.store.tables import history
from laneway.store.talk import search_index
from laneway.store.talk.readable import Readable

# Ranking reads this many candidates. A history that isn't short takes more time to look through,
# so the effort spent on its candidates shrinks with its length, down to a share.
_CANDIDATES = 512
_SHORT_HISTORY, _LEAST_EFFORT = 3000, 1 / 8
# Recall reads a history of up to this many entries whole, however much of it is indexed.
_READ_WHOLE = 1024
# More are waiting only while the index is being rebuilt.
_MOST_UNINDEXED = 4 * search_index.BLOCK_ENTRIES
_MOST_UNSEEN = 64

# Each term costs a scan of the unindexed text and a look-up in each block. A short history can
# afford many terms, and a long one keeps to the rarest. The unit is one scanned character.
_WORK, _WORK_PER_BLOCK = 8_000_000, 12_000
_FEWEST_TERMS, _MOST_TERMS = 6, 96
_SAMPLE_CHARS = 16_000

# How many of the best entries lift their neighbours, and by what share of their own score.
_CENTRES, _THREAD_SHARE, _CHANNEL_SHARE = 32, 0.4, 0.25
# For the entries just before and after one, and for the next ones out.
_NEARNESS = (1, 1, 0.5, 0.5)
# How many of them lift those most like their matching part, how many each, and by what share.
_LEADS, _LEAD_CHARS, _SIMILAR, _SIMILAR_SHARE = 4, 1000, 2, 0.8
# A word links two entries only if at most this share of all entries has it.
_RARE_SHARE = 0.02
# One that this share has says nothing about any of them.
_COMMON_SHARE, _ENOUGH_TO_TELL = 0.9, 64
# What an entry gains at most, as a share of its score, if the request names its speaker.
_NAMED_GAIN = 0.5
# And if it has substance.
_SUBSTANCE_GAIN = 1.0
# What two terms add by standing together, as a share of the most that they could.
_PHRASE_SHARE = 0.5
# Where substance is scarce, it is worth up to this share of the best score without any match.
_SUBSTANCE_SHARE = 0.6
# A long entry keeps this share of its score, since its excerpt may miss the point.
_LONG_SHARE = 0.6

_c = history.c


def _beside(*same: str) -> list[ColumnElement[Any]]:
    """The two ids on each side of an entry's, among those that agree with it in some columns."""
    other = history.alias().c
    alike = select(other.id).where(*(other[name] == _c[name] for name in same)).limit(1)
    before = alike.where(other.id < _c.id).order_by(other.id.desc())
    after = alike.where(other.id > _c.id).order_by(other.id)
    return [side.offset(step).scalar_subquery() for step in (0, 1) for side in (before, after)]


_NEIGHBOURS = Prepared(
    select(_c.id, *_beside("place", "chapter"), *_beside("audience")).where(listed(_c.id, "ids"))
)


class Ranking:
    """Only entries that are `readable` are ever read, so no other can show or lend a word."""

    def __init__(
        self,
        readable: Readable,
        shares: Weights,
        audiences: Sequence[str],
        also: Sequence[int] = (),
    ) -> None:
        """`also` are entries to rank that may belong to none of the audiences."""
        self._readable = readable
        self._index = index = search_index.View(readable.tx, audiences)
        self._entries: dict[int, Entry] = {}
        self._texts: list[Texts] = []
        self._texts_scored = 0
        self._scored: dict[int, float] = {}
        self._lifts: dict[int, float] = {}

        waiting = readable.latest(index.until, _MOST_UNINDEXED)
        more = {*also, *index.unseen[:_MOST_UNSEEN]} - {entry.id for entry in waiting}
        self._unindexed = self._keep(waiting + readable.entries(more))
        self._total = index.entries + len(self._unindexed.entries)
        cost = len(self._unindexed.lowered) + _WORK_PER_BLOCK * index.blocks
        self._affordable = min(max(_WORK // (cost + 1), _FEWEST_TERMS), _MOST_TERMS)
        terms = self._rarest(shares, self._affordable)
        self._effort = max(_LEAST_EFFORT, min(1, _SHORT_HISTORY / (1 + self._total)))
        self._asked = self._look_up(terms, int(self._effort * _CANDIDATES))
        self._phrases = self._weigh_phrases(shares)
        self._affordable -= len(terms)
        self.weights = dict(self._asked)
        """Of the terms that tell which part of an entry matches."""

    def tells_entries_apart(self) -> bool:
        """False if the history has none of the terms, or nearly every entry has them all."""
        least = rarity(_COMMON_SHARE * self._total, self._total) * (self._total > _ENOUGH_TO_TELL)
        return any(weight > least for weight in self._asked.values())

    def has_rare_match(self) -> bool:
        return any(weight >= self._rare_weight for weight in self._asked.values())

    def best(self) -> list[Entry]:
        """The entries that match."""
        return self._in_order(self._with_gains(self._matches(), {}))

    def recalled(self, budget: int) -> Iterator[Entry]:
        """Excerpts of the matches, of what goes with them, and of what stands out from routine."""
        if self._total <= _READ_WHOLE:
            self._read(self._index.ids())
        matches = self._matches()
        others = [entry for id_, entry in self._entries.items() if id_ not in matches]
        substance = Substance(self.best() + others, self._effort)
        self._lift_related(self._in_order(self._with_gains(matches, substance.by_id)), substance)

        scores = dict(self._matches())
        for id_ in self._lifts.keys() & self._entries.keys():
            scores[id_] = scores.get(id_, 0) + self._lifts[id_]
            substance.add(self._entries[id_])
        scores = self._with_gains(scores, substance.by_id)
        # A request in other words than the decision's matches nothing, but few turns decide.
        if prior := _SUBSTANCE_SHARE * substance.scarcity * max(scores.values(), default=0):
            for id_ in filter(substance.by_id.get, substance.by_id):
                scores[id_] = scores.get(id_, 0) + prior * substance.by_id[id_]
        for id_ in scores:
            scores[id_] *= _LONG_SHARE if is_long(self._entries[id_]) else 1
        return excerpts(self._in_order(scores), self.weights, substance, budget)

    def _matches(self) -> dict[int, float]:
        if new := self._texts[self._texts_scored :]:
            self._scored |= self._scores([*self._asked.items(), *self._phrases.items()], new)
            self._texts_scored += len(new)
        return self._scored

    def _with_gains(
        self, scores: dict[int, float], substance: dict[int, float]
    ) -> dict[int, float]:
        gained, is_named = {}, cache(self._is_named)
        for id_, score in scores.items():
            gained[id_] = score * (1 + _SUBSTANCE_GAIN * substance.get(id_, 0))
            if is_named((entry := self._entries[id_]).speaker):
                # The answer's words are not the speaker's.
                gained[id_] *= 1 + _NAMED_GAIN * (1 - len(entry.answer) / chars_of(entry))
        return gained

    def _in_order(self, scores: dict[int, float]) -> list[Entry]:
        """Of two that score alike, the later comes first."""
        order = sorted(zip(scores.values(), scores, strict=True), reverse=True)
        return [self._entries[id_] for _, id_ in order]

    def _lift_related(self, best: list[Entry], substance: Substance) -> None:
        # By the bare match, since a lifted entry gains by its own substance and speaker.
        matches = self._matches()
        centres = best[: max(_CENTRES // 4, int(self._effort * _CENTRES))]
        self._lift_neighbours({entry.id: matches[entry.id] for entry in centres})
        leads = best[: min(_LEADS, max(1, self._affordable // _FEWEST_TERMS))]
        terms_each = max(self._affordable // max(1, len(leads)), _FEWEST_TERMS // 2)
        for entry in leads:
            part = excerpt(entry, self._asked, _LEAD_CHARS, substance)
            self._lift_similar(part, matches[entry.id], terms_each)

    @property
    def _rare_weight(self) -> float:
        return rarity(max(2 * _SIMILAR, _RARE_SHARE * self._total), self._total)

    def _is_named(self, speaker: str) -> bool:
        return any([*term.positions(speaker, lower(speaker))] for term in self._asked)

    def _lift_neighbours(self, centres: dict[int, float]) -> None:
        """A turn such as "yes, do that" means what the one before it said."""
        for centre, *beside in self._readable.tx.run(_NEIGHBOURS, ids=list(centres)):
            # A turn that is a thread by itself has its neighbours in the channel.
            share, ids = _THREAD_SHARE, beside[: len(_NEARNESS)]
            if not any(ids):
                share, ids = _CHANNEL_SHARE, beside[len(_NEARNESS) :]
            for id_, nearness in zip(ids, _NEARNESS, strict=True):
                if id_:
                    self._lift(id_, share * nearness * centres[centre])
        self._read(self._lifts)

    def _lift_similar(self, lead: Entry, score: float, most_terms: int) -> None:
        """The turn that replaces Black need not say "formatter", but the one that chose it does."""
        text = f"{lead.text}\n{lead.answer}"
        # A number of one or two digits means something else each time, unlike a port or a status.
        new = {
            term: share
            for term, share in terms_in(text).items()
            if term not in self._asked and (term.root[2:] or not term.root.isdigit())
        }
        weights = self._look_up(self._rarest(new, most_terms, names_in(text)), 4 * _SIMILAR)
        # Common words make any two entries alike.
        least = self._rare_weight
        weights = {term: weight for term, weight in weights.items() if weight >= least * new[term]}
        likeness = self._scores(list(weights.items()), self._texts)
        likeness.pop(lead.id, None)
        # As much as one word is worth that only the two of them have.
        enough = rarity(2, self._total) / 2.5
        for id_ in nlargest(_SIMILAR, likeness, key=likeness.__getitem__):
            self._lift(id_, _SIMILAR_SHARE * score * min(1, likeness[id_] / enough))
        self.weights = {term: _SIMILAR_SHARE * w / 2 for term, w in weights.items()} | self.weights

    def _lift(self, id_: int, amount: float) -> None:
        self._lifts[id_] = max(self._lifts.get(id_, 0), amount)

    def _look_up(self, shares: Weights, candidates: int) -> Weights:
        """Weigh some terms, and read the indexed entries that are likeliest to match them."""
        index = self._index
        holders = index.holders(shares)
        counts: defaultdict[str, float] = defaultdict(float)
        for term, marks in holders.items():
            counts[term.word] += index.count(marks) + self._unindexed.holders(term)
        weights = {
            term: share * rarity(min(counts[term.word], self._total), self._total)
            for term, share in shares.items()
            if counts[term.word]
        }
        likely = index.best([(weights[term], holders[term]) for term in weights], candidates)
        self._read(first := [*islice(likely, candidates)])
        # The index doesn't know what is readable, so other agents' turns may have taken places.
        if (lost := len(set(first) - self._entries.keys())) and (rest := [*likely]):
            self._read(self._readable.among(rest)[:lost])
        return weights

    def _weigh_phrases(self, shares: Weights) -> dict[Phrase, float]:
        """The index has no positions, so only the entries that are read tell how rare one is."""
        weights = {}
        for first, second in pairwise(term for term in shares if term in self._asked):
            if count := sum(texts.holders(Phrase(first, second)) for texts in self._texts):
                alone = rarity(count, self._total) * min(shares[first], shares[second])
                most = self._asked[first] + self._asked[second]
                weights[Phrase(first, second)] = _PHRASE_SHARE * min(alone, most)
        return weights

    def _rarest(self, shares: Weights, count: int, names: Container[Term] = ()) -> Weights:
        """Judged by a sample of the latest text. Where that can't tell, names come first."""
        if len(shares) <= count:
            return shares
        sample = "".join(texts.lowered[:_SAMPLE_CHARS] for texts in self._texts)[:_SAMPLE_CHARS]
        likely = nlargest(_MOST_TERMS, shares, key=lambda t: (t in names, len(t.start.encode())))
        likely.sort(key=lambda term: sample.count(term.start))
        return {term: shares[term] for term in likely[:count]}

    def _read(self, ids: Iterable[int]) -> None:
        if new := set(ids) - self._entries.keys():
            self._keep(self._readable.entries(new))

    def _keep(self, entries: list[Entry]) -> Texts:
        texts = Texts(entries)
        self._entries |= {entry.id: entry for entry in texts.entries}
        self._texts.append(texts)
        return texts

    def _scores(
        self, weights: Sequence[tuple[Term | Phrase, float]], some: Sequence[Texts]
    ) -> dict[int, float]:
        chars = zip(*(texts.chars for texts in self._texts), strict=True)
        usual_lengths = [sum(field) / (len(self._entries) or 1) for field in chars]
        scores: dict[int, float] = {}
        for texts in some:
            scores |= texts.scores(weights, usual_lengths)
        return scores
