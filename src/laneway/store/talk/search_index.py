"""Which entries of the history hold which terms.

History is indexed in blocks of consecutive entries, each written once and in one short
transaction. A search goes through the blocks from the newest and stops when it has enough, so a
common word costs no more than a rare one. The databases' own full-text indexes gather every match
of a prefix first, split Korean differently from each other, and keep the words of deleted rows.

A block's terms are spread over shards by their first letters. A shard is a text with one line for
each term: the term, a space, and one character, its mark, for each entry that holds it.
"""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from zlib import crc32

from msgspec import Struct
from sqlalchemy import ColumnElement, bindparam, delete, exists, func, insert, select, update

from laneway.domain import words
from laneway.domain.dates import date_words
from laneway.domain.terms import Term
from laneway.store.sql.lists import listed
from laneway.store.sql.prepared import Prepared, Rows
from laneway.store.tables import history, search_blocks, search_terms
from laneway.store.talk.transcripts import is_original
from laneway.store.transaction import Tx

# Together these bound the newest entries, which are in no block and which every search reads.
BLOCK_ENTRIES = 1024
_BLOCK_CHARS = 1_000_000

_SHARDS = 512
_AUDIENCE_SHARDS = 16
# For each entry that it proposes, a ranking scores this many.
_SCORED_FOR_EACH = 8
# It looks at about this many marks to tell how common a term is.
_SAMPLE = 256
# Marks are private-use characters, which no term holds.
_FIRST_MARK = 0xE000
_LINE = re.compile(r"\n(\S+) (.*)")
_LINE_WITHOUT_MARKS = re.compile(r"\n\S+ (?=\n|$)")

_h, _b, _t = history.c, search_blocks.c, search_terms.c
_INDEXED_UNTIL = Prepared(select(_b.last).order_by(_b.first.desc()).limit(1))
_BLOCKS = Prepared(select(_b.first, _b.last, _b.unseen).order_by(_b.first.desc()))
_SHARDS_OF_BLOCKS = Prepared(
    select(_t.shard, _t.block, _t.lines).where(
        listed(_t.shard, "shards"), listed(_t.block, "blocks")
    )
)
_waiting = (
    select(_h.id, (func.length(_h.text) + func.length(_h.answer)).label("chars"))
    .where(_h.id > bindparam("done"))
    .order_by(_h.id)
    .limit(bindparam("most"))
)
_WAITING = Prepared(_waiting)
_each = _waiting.subquery().c
_WAITING_IN_ALL = Prepared(select(func.min(_each.id), func.max(_each.id), func.sum(_each.chars)))
_BATCH = Prepared(
    select(*_h["id", "audience", "at", "speaker", "text", "answer"], is_original).where(
        _h.id.between(bindparam("first"), bindparam("last"))
    )
)
_THIS_SHARD = (_t.block == bindparam("in_block"), _t.shard == bindparam("number"))


class Batch(Struct, frozen=True):
    first: int
    last: int
    entries: Rows


class Block(Struct, frozen=True):
    first: int
    last: int
    entries: int
    unseen: str
    """The marks of ids with no entry. On PostgreSQL one may still have been on its way."""
    shards: dict[int, str]


def indexed_until(tx: Tx) -> int:
    """The id of the last entry in a block."""
    return tx.run(_INDEXED_UNTIL).scalar() or 0


def backlog(tx: Tx) -> int:
    """At most how many entries are in no block."""
    return max(0, (tx.run(select(func.max(_h.id))).scalar() or 0) - indexed_until(tx))


def next_batch(tx: Tx) -> Batch | None:
    """The entries of the next block, once enough are waiting."""
    if not (span := _next_span(tx)):
        return None
    first, last = span
    return Batch(first, last, tx.run(_BATCH, first=first, last=last))


def build(batch: Batch) -> Block:
    first, unseen = batch.first, set(range(batch.first, batch.last + 1))
    marks: defaultdict[str, list[str]] = defaultdict(list)
    # Most entries share these with many others.
    label_terms, audience_term = cache(words.terms_of), cache(_audience_term)
    for entry, audience, at, speaker, text, answer, original in batch.entries:
        unseen.remove(entry)
        if original:
            mark = _mark(first, entry)
            marks[audience_term(audience)].append(mark)
            labels = label_terms(f"{speaker} {date_words(at)}")
            for term in words.terms_of(f"{text}\n{answer}") | labels:
                marks[term].append(mark)
        if entry % 16 == 0:
            # Yield the interpreter, so that the threads that carry turns needn't wait for it.
            time.sleep(0)
    lines: defaultdict[int, list[str]] = defaultdict(list)
    for term, its_marks in marks.items():
        lines[_shard(term)].append(f"\n{term} {''.join(its_marks)}")
    shards = {number: "".join(its_lines) for number, its_lines in lines.items()}
    gaps = "".join(_mark(first, entry) for entry in unseen)
    return Block(first, batch.last, len(batch.entries), gaps, shards)


def add_block(tx: Tx, block: Block) -> None:
    """Store it, unless another process has indexed or deleted its entries in the meantime."""
    tx.lock(search_blocks.name)
    entries = tx.run(select(func.count()).where(_within(block.first, block.last))).scalar()
    if entries != block.entries or indexed_until(tx) >= block.first:
        return
    tx.run(insert(search_blocks), first=block.first, last=block.last, unseen=block.unseen)
    rows = [{"block": block.first, "shard": n, "lines": text} for n, text in block.shards.items()]
    tx.run_each(insert(search_terms), rows)


def remove(tx: Tx, deleted: Sequence[int]) -> None:
    """Take out entries that have just been deleted, and the terms that only they held."""
    tx.lock(search_blocks.name)
    touched = select(_b.first, _b.last).where(
        _b.first.between(min(deleted) - BLOCK_ENTRIES, max(deleted))
    )
    for first, last in tx.run(touched).all():
        if not (marks := "".join(_mark(first, n) for n in deleted if first <= n <= last)):
            continue
        if tx.run(select(exists().where(_within(first, last)))).scalar():
            _remove_marks(tx, first, marks)
        else:
            tx.run(delete(search_terms).where(_t.block == first))
            tx.run(delete(search_blocks).where(_b.first == first))


def candidates(
    tx: Tx, starts: Sequence[str], audiences: Sequence[str] | None, until: int
) -> Iterator[int]:
    """The ids up to `until` that may match, newest first. None that does match is left out."""
    sieves = [_Sieve([start], whole=words.is_whole(start)) for start in starts]
    if audiences is not None:
        # One audience is the cheapest thing to look up, and many are the dearest.
        sieves.insert(
            int(len(audiences) > 1), _Sieve([*map(_audience_term, audiences)], whole=True)
        )

    newest, count = select(_b.first, _b.unseen).order_by(_b.first.desc()), 2
    while blocks := tx.run(newest.where(_b.first <= until).limit(count)).all():
        left = sieves[0].marks(tx, [first for first, _ in blocks])
        for sieve in sieves[1:]:
            found = sieve.marks(tx, list(left)).items()
            left = {block: both for block, marks in found if (both := _common(marks, left[block]))}
        for first, unseen in blocks:
            for mark in sorted({*left.get(first, ""), *unseen}, reverse=True):
                yield _id(first, mark)
        until, count = blocks[-1].first - 1, min(4 * count, 500)


Marks = dict[int, str]
"""Some entries, by block."""


class View:
    """The indexed entries of some audiences, for ranking. No other entry affects a result."""

    def __init__(self, tx: Tx, audiences: Sequence[str]) -> None:
        blocks = tx.run(_BLOCKS)
        sieve = _Sieve([*map(_audience_term, audiences)], whole=True)
        self._tx, self._own = tx, sieve.marks(tx, [first for first, _, _ in blocks])
        self.until: int = max((last for _, last, _ in blocks), default=0)
        self.unseen = [_id(first, mark) for first, _, unseen in blocks for mark in unseen]
        self.blocks, self.entries = len(self._own), sum(map(len, self._own.values()))

    def ids(self) -> Iterator[int]:
        return (_id(block, mark) for block, marks in self._own.items() for mark in marks)

    def holders(self, terms: Collection[Term]) -> dict[Term, Marks]:
        """The entries, of any audience, that hold a form of each term."""
        shards: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)
        if terms and self._own:
            wanted = {"shards": list({_shard(t.start) for t in terms}), "blocks": list(self._own)}
            for shard, block, lines in self._tx.run(_SHARDS_OF_BLOCKS, wanted):
                shards[shard].append((block, lines))
        return {term: _holders(term, shards[_shard(term.start)]) for term in terms}

    def count(self, holders: Marks) -> float:
        """About how many they are. It is exact for a rare term and for a small audience."""
        total, step = 0.0, 1 + _SAMPLE // max(1, len(holders))
        for block, marks in holders.items():
            own = self._own[block]
            few, many = (marks, own) if len(marks) < len(own) else (own, marks)
            sample = few[:step]
            total += sum(map(many.__contains__, sample)) * len(few) / len(sample)
        return min(total, self.entries)

    def best(self, terms: Iterable[tuple[float, Marks]], count: int) -> Iterator[int]:
        """Many more ids than the `count` that is wanted, those first whose terms weigh the most.

        The heaviest terms choose which entries are scored, and the others only add to those. So a
        common word costs little more than a rare one.
        """
        scores: defaultdict[int, dict[str, float]] = defaultdict(dict)
        room = _SCORED_FOR_EACH * count
        for weight, holders in sorted(terms, key=lambda term: -term[0]):
            for block in sorted(holders, reverse=True):
                scored, marks = scores[block], holders[block]
                if room > 0:
                    new = set(_common(marks, self._own[block])).difference(scored)
                    scored.update(dict.fromkeys(new, 0.0))
                    room -= len(new)
                for mark in filter(marks.__contains__, scored):
                    scored[mark] += weight
        found = ((score, b, mark) for b, marks in scores.items() for mark, score in marks.items())
        best = sorted(found, reverse=True)[: _SCORED_FOR_EACH * count]
        return (_id(block, mark) for _, block, mark in best)


def _holders(term: Term, shards: Iterable[tuple[int, str]]) -> Marks:
    start = f"\n{term.start}"
    accepts = cache(term.accepts)
    found: Marks = {}
    for block, lines in shards:
        at = 0
        while (at := lines.find(start, at)) >= 0 and (line := _LINE.match(lines, at)):
            if accepts(line[1]):
                found[block] = found.get(block, "") + line[2]
            at = line.end()
    return found


class _Sieve:
    """Finds the entries that hold any of some terms, or any term that starts with one of them."""

    def __init__(self, terms: Sequence[str], *, whole: bool) -> None:
        rest = "" if whole else r"\S*"
        self._shards = list({_shard(term) for term in terms})
        self._find = re.compile(rf"\n(?:{'|'.join(terms)}){rest} (.+)").findall

    def marks(self, tx: Tx, blocks: list[int]) -> dict[int, str]:
        found: defaultdict[int, str] = defaultdict(str)
        if blocks and self._shards:
            for _, block, lines in tx.run(_SHARDS_OF_BLOCKS, shards=self._shards, blocks=blocks):
                if marks := "".join(self._find(lines)):
                    found[block] += marks
        return found


def _common(some: str, others: str) -> str:
    few, many = sorted((some, others), key=len)
    return "".join(filter(many.__contains__, few))


def _next_span(tx: Tx) -> tuple[int, int] | None:
    done = indexed_until(tx)
    # This runs twice a second beside busy turns, so as a rule it fetches one row.
    ((oldest, newest, chars),) = tx.run(_WAITING_IN_ALL, done=done, most=BLOCK_ENTRIES)
    if oldest is None:
        return None
    # Skip a long run of deleted ids, but leave room for ids that are not committed yet.
    first = max(done + 1, oldest - BLOCK_ENTRIES // 2)
    last = first + BLOCK_ENTRIES - 1
    if chars >= _BLOCK_CHARS:
        rows = tx.run(_WAITING, done=done, most=BLOCK_ENTRIES)
        for (entry, _), so_far in zip(rows, accumulate(size for _, size in rows), strict=True):
            if so_far >= _BLOCK_CHARS:
                return first, min(entry, last)
    return (first, last) if newest >= last else None


def _remove_marks(tx: Tx, block: int, marks: str) -> None:
    gone = re.compile(f"[{marks}]+")
    shards = tx.run(select(_t.shard, _t.lines).where(_t.block == block))
    changed = [
        {"in_block": block, "number": n, "lines": _LINE_WITHOUT_MARKS.sub("", gone.sub("", lines))}
        for n, lines in shards
        if gone.search(lines)
    ]
    tx.run_each(update(search_terms).where(*_THIS_SHARD), changed)


def _within(first: int, last: int) -> ColumnElement[bool]:
    return _h.id.between(first, last)


def _mark(block: int, entry: int) -> str:
    return chr(_FIRST_MARK + entry - block)


def _id(block: int, mark: str) -> int:
    return block + ord(mark) - _FIRST_MARK


def _audience_term(audience: str) -> str:
    return f"@{crc32(audience.encode()):x}"


def _shard(term: str) -> int:
    """The same for a term and for every start of it that a query can hold."""
    if term[0] == "@":
        return _SHARDS + crc32(term.encode()) % _AUDIENCE_SHARDS
    return crc32(term[: 1 if words.is_dense(term) else 2].encode()) % _SHARDS
