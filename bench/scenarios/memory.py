"""What a new thread is told of a long history, and what that costs."""

import random
import statistics
import time
from collections import defaultdict

from sqlalchemy import insert

from bench import recall as labelled
from bench import seed
from bench.recall import casual
from bench.recall.baseline import Baseline
from laneway.config.sections import Sessions
from laneway.domain.conversation import Address
from laneway.domain.history import compose_prompt
from laneway.domain.turns import Turn
from laneway.runtime.turns.briefing import rebuild
from laneway.store import tables
from laneway.store.database import Database
from laneway.store.talk import search_index
from laneway.store.talk.recall import recall as recall_for
from tests.support.postgres import Postgres

_CHANNEL = "slack:work:chat:C0"
_SETTINGS = Sessions()


async def recall(run):
    """Each held-out question of `bench/recall` opens a thread, after 400 and after 3,000 turns.

    Evidence counts if it is in the prompt whole. Each conversation is shuffled in three ways.
    """
    for turns in run.size([400, 3000], [400]):
        for language in labelled.LANGUAGES:
            yield f"{language}, {turns:,} turns", evidence(run.folder, language, turns)
    for layout in casual.LAYOUTS:
        yield f"small talk, {layout}", small_talk(run.folder, layout)


async def recall_time(run):
    """How long recall takes for a new thread, by the clock, in one channel of 100,000 turns.

    The words follow Zipf's law, as in `bench/seed.py`. A request has 10 of them, or 200.
    """
    turns = run.size(100_000, 3000)
    for case in _times(run.folder(), None, turns):
        yield case
    with Postgres() as server:
        for case in _times(run.folder(), server.new_database(), turns):
            yield case


def _times(folder, url, turns):
    writer = seed.Writer(random.Random(0))

    def said(number):
        text, answer = (writer.sentence(words, korean=number % 5 == 0) for words in (10, 30))
        return labelled.Said(number // 4, "U0", text, answer)

    with Database(folder, url) as db:
        store(db, map(said, range(turns)))
        if url:
            with db.transaction() as tx:
                seed.finish_postgresql(tx)
        for words in (10, 200):
            requests = [writer.sentence(words, korean=number % 5 == 0) for number in range(60)]
            times = sorted(prompts(db, request)[2] * 1000 for request in requests)
            figures = {"median_ms": statistics.median(times), "p95_ms": times[56]}
            yield f"{'postgresql' if url else 'sqlite'}, {words} words", figures


def evidence(new_folder, language, turns, *, held_out=True):
    questions = list(labelled.questions(language, held_out=held_out))
    talks = (labelled.conversation(language, turns, n, held_out=held_out) for n in range(3))
    return _shares(new_folder, ((talk, questions) for talk in talks))


def small_talk(new_folder, layout, shuffles=3):
    return _shares(new_folder, (casual.conversation(layout, n) for n in range(shuffles)))


def _shares(new_folder, trials):
    found, times = defaultdict(list), []
    for conversation, questions in trials:
        baseline = Baseline(conversation)
        with Database(new_folder(), None) as db:
            store(db, conversation)
            for question in questions:
                recent, recalled, took = prompts(db, question.text)
                times.append(took)
                plain = baseline.prompt(question.text, _SETTINGS.history_chars)
                there = [answer in recalled for answer in question.evidence]
                found["evidence"] += there
                found["paraphrased" if question.paraphrased else "direct"] += there
                found["both_of_a_change"] += [all(there)] * question.changed
                found["plain_bm25"] += [answer in plain for answer in question.evidence]
                found["without_recall"] += [answer in recent for answer in question.evidence]
    shares = {
        f"{name}_percent": 100 * statistics.mean(hits) for name, hits in found.items() if hits
    }
    return shares | {"median_ms": 1000 * statistics.median(times)}


def store(db, conversation):
    same = {"audience": _CHANNEL, "chapter": 1, "trusted": True, "visiting": False}
    same |= {"agent": "coder", "outcome": "answered"}
    rows = [
        {"at": said.at + 30 * number, "turn_id": number, "speaker": said.speaker, "text": said.text}
        | {"answer": said.answer, "place": f"{_CHANNEL}:thread:{said.thread}", **same}
        | {"address": f"slack:work:C0:{said.thread}"}
        for number, said in enumerate(conversation, 1)
    ]
    with db.transaction() as tx:
        tx.run_each(insert(tables.history), rows)
        while batch := search_index.next_batch(tx):
            search_index.add_block(tx, search_index.build(batch))


def prompts(db, request):
    """A new thread's prompt without recall and with it, and the seconds that recall took."""
    address, place = Address("slack", "work", "C0", "new"), f"{_CHANNEL}:thread:new"
    turn = Turn("coder", _CHANNEL, "shared", place, 1, address, "U0", "U0", "U0", "m", request)
    with db.transaction(writing=False) as tx:
        briefing = rebuild(tx, _SETTINGS, turn)
    recent, began = briefing.background, time.perf_counter()
    with db.transaction(writing=False) as tx:
        recalled = recall_for(tx, turn, recent, briefing.seen_after, _SETTINGS.history_chars)
    took = time.perf_counter() - began
    return compose_prompt(turn, recent), compose_prompt(turn, recalled), took
