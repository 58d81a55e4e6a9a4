import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.scenarios import memory
from laneway.domain.history import Entry
from laneway.domain.relevance import excerpt
from laneway.domain.terms import terms_in
from laneway.store.talk import search_index
from laneway.store.talk.matches import best_matches
from tests.store.samples import converse, index

HERE = ["slack:work:chat:C1"]
TEXTS = [
    "We chose Black for formatting",
    "getUserProfile reads the MAX_RETRY_COUNT from GitHub",
    "The libraries are using a shared configuration",
    "정기 배포를 화요일에 합니다",
    "작업 큐는 SQS입니다",
    "큐알 코드와 포트폴리오",
    "The portal ran in İzmir",
    "東京都に行きます",
]
FOUND = {
    "which formatter did we pick?": [0],
    "what did we choose": [0],
    "user profiles": [1],
    "getuserprofile": [1],
    "maxRetryCount": [1],
    "github": [1],
    "library": [2],
    "used": [2],
    "config": [2],
    "언제 배포하기로 했지?": [3],
    "큐를 뭘로 정했죠": [4],
    "sqs는": [4],
    "running in izmir": [6],
    "京都": [7],
    "port nothing": [6],  # Only as a start, once no term has matched.
    "port Black": [0],
    "\0 \ud800'; -- .* %": [],
    "": [],
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(search_index, "BLOCK_ENTRIES", 8)


def ranked(tx, query, limit=10):
    return [match.entry.id - 1 for match in best_matches(tx, query, HERE, [], limit)]


@pytest.mark.parametrize("indexed", [False, True])
def test_what_a_question_matches(db, indexed):
    with db.transaction() as tx:
        for text in [*TEXTS, *["filler"] * 8]:
            converse(tx, text)
        if indexed:
            index(tx)
        assert {query: ranked(tx, query) for query in FOUND} == FOUND


def test_an_old_rare_match_beats_many_newer_common_ones_and_other_chats_change_nothing(db):
    dice = random.Random(1)
    with db.transaction() as tx:
        converse(tx, "deploy the canary")
        for _ in range(200):
            here = dice.random() < 0.5
            converse(tx, "deploy the site" if here else "canary", chat="C1" if here else "C2")
        index(tx)
        assert ranked(tx, "when do we deploy a canary?", 1) == [0]
        assert ranked(tx, "canary") == [0]
        assert len(ranked(tx, "deploy")) == 10


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text("ab .\n한ﬁİ", max_size=900), st.integers(0, 900), st.integers(0, 600))
def test_an_excerpt_keeps_to_its_size_and_has_the_match(padding, at, size):
    answer = f"{padding[:at]} needle {padding[at:]}"
    entry = Entry(1, 0, "", "", True, "", "coder", answer, "answered", False)
    part = excerpt(entry, terms_in("needles"), size).answer
    assert len(part) <= size
    assert size < 40 or "needle" in part


def test_most_of_the_evidence_in_the_tuning_half_reaches_the_prompt(tmp_path_factory, monkeypatch):
    monkeypatch.undo()
    figures = memory.evidence(lambda: tmp_path_factory.mktemp("db"), "korean", 300, held_out=False)
    assert figures["direct_percent"] > 75 > 10 > figures["without_recall_percent"]
