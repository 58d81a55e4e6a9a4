"""Finding the entries that bear on a request, the best first.

The index, which knows only who holds a term, proposes candidates. Those, and the entries that are
in no block yet, are read and scored in full.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, func, select

from laneway.domain.history import Entry
from laneway.domain.relevance import Texts, excerpt, rarity
from laneway.domain.terms import Term, terms_in
from laneway.domain.text import clip
from laneway.store.tables import history
from laneway.store.talk import search_index
from laneway.store.talk.history import TOLD
from laneway.store.transaction import Tx

_REQUEST_CHARS = 4000
_CANDIDATES = 80
# More are waiting only while the index is being rebuilt.
_MOST_UNINDEXED = 4 * search_index.BLOCK_ENTRIES

# Each term costs a scan of the unindexed text and a look-up in each block. A short history can
# afford many terms, and a long one keeps to the rarest. The unit is one scanned character.
_WORK, _WORK_PER_BLOCK = 8_000_000, 8000
_FEWEST_TERMS, _MOST_TERMS = 8, 64
_SAMPLE_CHARS = 30_000

# How many of the best entries lend their words, how many characters each, and what those weigh.
_LEADS, _LEAD_CHARS, _LEAD_SHARE = 3, 300, 0.3
# How many of the best entries lift their neighbours, and by what share of their own score.
_CENTRES, _NEIGHBOUR_SHARE = 20, 0.35

_c = history.c
_ENTRIES = select(*_c[tuple(TOLD)])


def _beside(*same: str) -> list[ColumnElement[Any]]:
    """The ids just before and after an entry's, among those that agree with it in some columns."""
    other = history.alias().c
    alike = [other[name] == _c[name] for name in same]
    return [
        select(func.max(other.id)).where(*alike, other.id < _c.id).scalar_subquery(),
        select(func.min(other.id)).where(*alike, other.id > _c.id).scalar_subquery(),
    ]


_NEIGHBOURS = select(_c.id, *_beside("place", "chapter"), *_beside("audience"))


class Ranking:
    """Only entries that are `readable` are ever read, so no other can show or lend a word."""

    def __init__(
        self, tx: Tx, request: str, audiences: Sequence[str], readable: ColumnElement[bool]
    ) -> None:
        self._tx, self._readable = tx, _ENTRIES.where(readable)
        self._index = index = search_index.View(tx, audiences)
        self._entries: dict[int, Entry] = {}
        self._texts: list[Texts] = []
        self._scores: dict[int, float] = {}
        self.weights: dict[Term, float] = {}

        waiting = self._readable.where(_c.audience.in_(audiences), _c.id > index.until)
        self._unindexed = self._read(waiting.order_by(_c.id.desc()).limit(_MOST_UNINDEXED))
        cost = len(self._unindexed.lowered) + _WORK_PER_BLOCK * index.blocks
        self._affordable = min(max(_WORK // (cost + 1), _FEWEST_TERMS), _MOST_TERMS)
        self.consider(index.unseen[:_CANDIDATES])
        self._add(terms_in(clip(request, _REQUEST_CHARS)), self._affordable, _CANDIDATES)

    def best(self) -> list[tuple[float, Entry]]:
        """Of two that match alike, the later comes first."""
        order = sorted(((score, id_) for id_, score in self._scores.items()), reverse=True)
        return [(score, self._entries[id_]) for score, id_ in order]

    def consider(self, ids: Iterable[int]) -> None:
        if new := set(ids) - self._entries.keys():
            self._score([self._read(self._readable.where(_c.id.in_(new)))], self.weights)

    def follow_leads(self) -> None:
        """Also look for the words around the best matches.

        "Replace Black with ruff" doesn't say "formatter", but the turn that chose Black does.
        """
        shares: dict[Term, float] = {}
        leads = self.best()[:_LEADS]
        for score, entry in leads:
            lead = excerpt(entry, self.weights, _LEAD_CHARS)
            for term, share in terms_in(f"{lead.text}\n{lead.answer}").items():
                if term not in self.weights:
                    shares[term] = max(shares.get(term, 0), share * score / leads[0][0])
        count = max(self._affordable - len(self.weights), _FEWEST_TERMS // 2)
        self._add(shares, count, _CANDIDATES // 4, _LEAD_SHARE * (leads[0][0] if leads else 0))

    def lift_neighbours(self) -> None:
        """An answer such as "yes, do that" matches nothing, but the turn before it does."""
        centres = {entry.id: score for score, entry in self.best()[:_CENTRES]}
        lifts: dict[int, float] = {}
        for centre, *beside in self._tx.run(_NEIGHBOURS.where(_c.id.in_(centres))):
            # A turn that is a thread by itself has its neighbours in the channel.
            for id_ in filter(None, beside[:2] if any(beside[:2]) else beside[2:]):
                lifts[id_] = max(lifts.get(id_, 0), _NEIGHBOUR_SHARE * centres[centre])
        self.consider(lifts)
        for id_ in lifts.keys() & self._entries.keys():
            self._scores[id_] = self._scores.get(id_, 0) + lifts[id_]

    def _add(
        self, shares: dict[Term, float], most: int, candidates: int, heaviest: float | None = None
    ) -> None:
        """Score by some more terms. With `heaviest`, the rarest possible term weighs that much."""
        index, unindexed = self._index, self._unindexed
        total = index.entries + len(unindexed.entries)
        scale = 1 if heaviest is None else heaviest / rarity(0, total)
        weights, holders = {}, {}
        for term in self._rarest(shares, most):
            holders[term] = index.holders(term.start, term.accepts)
            if count := index.count(holders[term]) + len(unindexed.counts(term)):
                weights[term] = scale * shares[term] * rarity(count, total)
        self.consider(index.best([(weights[term], holders[term]) for term in weights], candidates))
        self._score(self._texts, weights)
        self.weights |= weights

    def _rarest(self, shares: dict[Term, float], count: int) -> list[Term]:
        """Judged by a sample of the latest text. Where that can't tell, longer words are rarer."""
        if len(shares) <= count:
            return list(shares)
        sample = "".join(texts.lowered[:_SAMPLE_CHARS] for texts in self._texts)[:_SAMPLE_CHARS]
        return sorted(
            shares,
            key=lambda term: ((1 + sample.count(term.start)) / shares[term], -len(term.root)),
        )[:count]

    def _read(self, query: Select[*tuple[Any, ...]]) -> Texts:
        texts = Texts(Entry(*row) for row in self._tx.run(query).all())
        self._entries |= {entry.id: entry for entry in texts.entries}
        self._texts.append(texts)
        return texts

    def _score(self, some: Sequence[Texts], weights: dict[Term, float]) -> None:
        usual_length = sum(len(texts.lowered) for texts in self._texts) / (len(self._entries) or 1)
        for texts in some:
            for id_, score in texts.scores(weights, usual_length).items():
                self._scores[id_] = self._scores.get(id_, 0) + score
