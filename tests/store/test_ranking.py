import random
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import update

from bench.recall import Said
from bench.scenarios import memory
from laneway.domain.dates import dates_in
from laneway.domain.excerpts import excerpt
from laneway.domain.history import Entry
from laneway.domain.terms import terms_in
from laneway.store.tables import history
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


@settings(max_examples=100)
@given(st.text("ab .\n한ﬁİ", max_size=900), st.integers(0, 900), st.integers(0, 600))
def test_an_excerpt_keeps_to_its_size_and_has_the_match(padding, at, size):
    answer = f"{padding[:at]} needle {padding[at:]}"
    entry = Entry(1, 0, "", "", True, "", "coder", answer, "answered", False)
    part = excerpt(entry, terms_in("needles"), size).answer
    assert len(part) <= size
    assert size < 40 or "needle" in part


def test_an_excerpt_is_whole_passages_that_say_where_text_is_missing():
    log = "The build is green. " * 20
    answer = f"{log}\n\nWe use Black. It has no options.\n\n{log}\n\nBlack runs on save."
    entry = Entry(1, 0, "", "", True, "", "coder", answer, "answered", False)
    assert excerpt(entry, terms_in("black"), 150).answer == (
        "[…] We use Black. It has no options.\n\n[…] Black runs on save."
    )


@pytest.mark.parametrize("routine", [True, False])
def test_a_turn_that_matches_nothing_is_recalled_only_if_it_stands_out(db, routine):
    dice = random.Random(0)

    def report():
        words = ("".join(dice.choices("bcdfg", k=9)) for _ in range(30))
        return "The tests pass. " * 50 if routine else " ".join(words)

    texts = [report() for _ in range(120)]
    texts[5] = f"{report()}\n\nSecrets go in Vault, and rotate monthly.\n\n{report()}"
    texts[60] = "The credentials page loads"
    memory.store(db, [Said(n // 2, "Ann", "Go on", text) for n, text in enumerate(texts)])
    _, recalled, _ = memory.prompts(db, "Where do credentials belong?")
    assert ("> […] Secrets go in Vault, and rotate monthly. […]\n" in recalled) == routine
    assert ("Vault" in recalled) == routine


def test_most_of_the_evidence_in_the_tuning_half_reaches_the_prompt(tmp_path_factory, monkeypatch):
    monkeypatch.undo()
    figures = memory.evidence(lambda: tmp_path_factory.mktemp("db"), "korean", 300, held_out=False)
    assert figures["evidence_percent"] > 80 > figures["plain_bm25_percent"]
    assert figures["without_recall_percent"] < 10


def test_recall_finds_more_small_talk_than_plain_bm25(tmp_path, monkeypatch):
    monkeypatch.undo()
    figures = memory.small_talk(lambda: tmp_path, "a thread a line", shuffles=1)
    assert figures["evidence_percent"] > 80 > figures["plain_bm25_percent"]


@pytest.mark.parametrize("text", ["canary", "canary\n" * 90, "canary " * 900], ids=len)
def test_headings_and_quoting_count_against_the_budget(db, text, monkeypatch):
    monkeypatch.undo()
    said = [Said(n, "Ann", text if n % 2 else "other", "ok", 1.7e9 + n * 86400) for n in range(300)]
    memory.store(db, said)
    recent, recalled, _ = memory.prompts(db, "canary?")
    assert len(recent) < 12_200
    assert 8000 < len(recalled) < 12_300


@pytest.mark.parametrize("indexed", [False, True])
def test_a_date_finds_what_was_said_then_and_a_name_who_said_it(db, indexed):
    def on(month, day):
        return time.mktime((2024, month, day, 12, 0, 0, 0, 0, -1))

    said = [
        Said(0, "Ann", "went out sailing", "", on(5, 8)),
        Said(1, "Bob", "sailing, Ann?", "", on(5, 20)),
        *[Said(2, "Cy", "filler", "", on(6, 1))] * (14 if indexed else 3),
    ]
    memory.store(db, said)
    with db.transaction() as tx:
        for query in ("8 May", "May 8th, 2024", "2024-05-08", "5월 8일에", "when was Ann sailing"):
            found = best_matches(tx, query, ["slack:work:chat:C0"], [], 2)
            assert [match.entry.id for match in found] == [1, 2], query
    assert not dates_in("we may go 100 miles")


def test_a_routine_request_is_not_ranked_unless_it_has_a_word_of_its_own(db, monkeypatch):
    said = [Said(n, "Ann", f"ping {n} {'Oslo' * (n in (3, 98))}", "pong") for n in range(100)]
    memory.store(db, said)
    assert "ping 3 Oslo" in memory.prompts(db, "ping oslo")[1]
    assert "ping 7 " in memory.prompts(db, "ping 7")[1]
    monkeypatch.setattr("laneway.store.talk.recall.Ranking", None)
    recent, recalled, _ = memory.prompts(db, "ping 500")
    assert recent == recalled


def test_other_agents_turns_do_not_crowd_out_the_candidates(db, monkeypatch):
    monkeypatch.setattr("laneway.store.talk.ranking._CANDIDATES", 8)
    monkeypatch.setattr("laneway.store.talk.ranking._READ_WHOLE", 0)
    texts = ["canary first", *["canary"] * 40, *["filler"] * 79]
    memory.store(db, [Said(n, "Ann", text, "ok") for n, text in enumerate(texts)])
    with db.transaction() as tx:
        tx.run(update(history).where(history.c.text == "canary").values(agent="other"))
    recent, recalled, _ = memory.prompts(db, "canary?")
    assert "canary first" not in recent
    assert "canary first" in recalled
    assert "> canary\n" not in recalled
