import random

import pytest
from sqlalchemy import delete, insert, select

from laneway.domain.errors import LanewayError
from laneway.domain.words import Query
from laneway.store import tables
from laneway.store.talk import history, search_index, transcripts
from laneway.store.talk.search import search
from tests.store.samples import converse, index, remark

TEXTS = [
    "Deploying the parser_v2 fix",
    "오늘 배포를 마쳤습니다",
    "재배포는 API가 안정되면",
    "회의록 밥을 먹고",
    "東京都に行きます",
    'a "quoted" 100% OR (NEAR) \\ it\'s',
    "ＦＵＬＬ width, Straße, ΟΔΟΣΗΜΑ",  # noqa: RUF001
    "pneumonoultramicroscopicsilicovolcanoconiosis",
    "포를 배포",
]
FOUND = {
    "deploy": [0],
    "DEP fix": [0],
    "ploy": [],
    "deploy missing": [],
    "parser v2": [0],
    "배포": [8, 2, 1],
    "배포는": [8, 2, 1],
    "재배포": [2],
    "api": [2],
    "API를": [2],
    "회의": [3],
    "밥": [3],
    "고": [3],
    "배포 오늘": [1],
    "京都": [4],
    '"quoted': [5],
    "100%": [5],
    "OR (near*": [5],
    "deploy OR 배포": [],
    "a": [5],
    "full straße οδος": [6],
    "pneumonoultramicroscopicsilicovolcano": [7],
    "pneumonoultramicroscopicsilly": [],
    "%": [],
    ".*": [],
    "": [],
    "\0 \ud800'; --": [],
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(search_index, "BLOCK_ENTRIES", 8)


@pytest.mark.parametrize("indexed", [False, True])
def test_what_a_query_matches(db, indexed):
    with db.transaction() as tx:
        for text in [*TEXTS, *["filler"] * 8]:
            converse(tx, text)
        if indexed:
            index(tx)
            assert search_index.indexed_until(tx) > len(TEXTS)
        found = {query: [hit.id - 1 for hit in search(tx, query, None, 10)] for query in FOUND}
    assert found == FOUND


def test_the_index_finds_exactly_what_reading_everything_would(db):
    dice = random.Random(1)
    words = ["al", "alpha", "alps", "be", "beta", "b", "배포", "배포를", "재배", "포장", "x1"]
    with db.transaction() as tx:
        said = {}
        for entry in range(1, 150):
            text, chat = " ".join(dice.sample(words, 3)), dice.choice("AAAABC")
            said[entry] = text, converse(tx, "", text, chat=chat).audience
            if entry % 20 == 0:
                gone = dice.sample(sorted(said), 6)
                tx.run(delete(tables.history).where(tables.history.c.id.in_(gone)))
                search_index.remove(tx, gone)
                said = {entry: said[entry] for entry in said if entry not in gone}
                index(tx)
        for _ in range(100):
            query, limit = " ".join(dice.sample(words, dice.randint(1, 2))), dice.choice([3, 500])
            chats = dice.choice([None, "A", "BC", ""])
            audiences = None if chats is None else [f"slack:work:chat:{chat}" for chat in chats]
            expected = [
                entry
                for entry, (text, audience) in reversed(said.items())
                if Query(query).snippet(text) and (audiences is None or audience in audiences)
            ]
            assert [hit.id for hit in search(tx, query, audiences, limit)] == expected[:limit]


def test_an_entry_that_commits_after_its_block_is_still_found(db):
    with db.transaction() as tx:
        for number in range(10):
            converse(tx, f"word{number}")
        late = delete(tables.history).where(tables.history.c.id == 4).returning(tables.history)
        row = tx.run(late).one()
        index(tx)
        tx.run(insert(tables.history), row._asdict())
        assert [hit.id for hit in search(tx, "word3", [row.audience], 5)] == [4]


def test_a_block_is_dropped_if_its_entries_changed_or_are_indexed_already(db):
    with db.transaction() as tx:
        for _ in range(10):
            converse(tx, "secret")
        stale = search_index.build(search_index.next_batch(tx))
        tx.run(delete(tables.history).where(tables.history.c.id == 4))
        search_index.add_block(tx, stale)
        assert search_index.indexed_until(tx) == 0
        fresh = search_index.build(search_index.next_batch(tx))
        search_index.add_block(tx, fresh)
        search_index.add_block(tx, fresh)
        assert len(tx.run(select(tables.search_blocks)).all()) == 1


def test_long_texts_close_a_block_early(db):
    with db.transaction() as tx:
        converse(tx, "long " * 150_000, "longer " * 100_000 + "needle")
        index(tx)
        assert search_index.backlog(tx) == 0
        (hit,) = search(tx, "needle", None, 5)
    assert hit.snippet.startswith("…") and hit.snippet.endswith("longer needle")


def test_a_hit_names_its_session_and_an_answer_is_found_once(db):
    with db.transaction() as tx:
        turn = converse(tx, "report", "apples are ripe")
        history.add_post(tx, turn, "elsewhere", 1, "apples are ripe")
        remark(tx, "I like apples", turn)
        hits = search(tx, "apples", None, 5)
    assert [(hit.session, hit.address, hit.speaker, hit.snippet) for hit in hits] == [
        (turn.session, "slack:work:C1:1", "Bob (U2)", "I like apples"),
        (turn.session, "slack:work:C1:1", "Ann (U1)", "report apples are ripe"),
    ]


@pytest.mark.parametrize("query", ["x" * 1001, " ".join(map(str, range(33)))])
def test_a_query_past_the_limits_is_refused(query):
    with pytest.raises(LanewayError, match="a search takes up to"):
        Query(query)


def test_a_transcript_has_its_own_turns_and_the_background_in_pages(db):
    with db.transaction() as tx:
        turn = converse(tx, "one")
        converse(tx, "another agent's", agent="reviewer")
        converse(tx, "another chat's", chat="C2")
        remark(tx, "two", turn)
        converse(tx, "three", thread="2")
        last = transcripts.page(tx, turn.session, None, 2)
        first = transcripts.page(tx, turn.session, last[0].id, 2)
        assert [entry.text for entry in first + last] == ["one", "two", "three"]
        assert transcripts.following(tx, turn.session, first[0].id, 5) == last
