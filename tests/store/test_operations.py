import pytest
from msgspec.structs import replace
from sqlalchemy.exc import IntegrityError

from laneway.domain.conversation import Address, Attachment
from laneway.domain.turns import Options, Outcome, StopOrder, Turn
from laneway.domain.work import Usage
from laneway.store.chats import outbox, pairing
from laneway.store.chats.outbox import Letter
from laneway.store.database import Database
from laneway.store.talk import history, sessions
from laneway.store.work import moves, turns, usage

HERE = Address("slack", "work", "C:1", "1700.0001")


def draft(place="t1", text="hello", **more):
    values = {"agent": "coder", "audience": "chat", "chapter": 1, "address": HERE, "owner": "U1"}
    values["scope"] = "shared"
    return Turn(sender="U1", place=place, speaker="U1", message_id="1", text=text, **values | more)


@pytest.mark.parametrize("waiting", [False, True])
def test_the_database_allows_one_running_turn_in_a_lane(db, waiting):
    with db.transaction() as tx:
        first, second, apart = (moves.add(tx, draft(p), "h") for p in ("t1", "t1", "t2"))
        assert moves.start(tx, first)
        assert moves.start(tx, apart)
        moves.set_waiting(tx, first, waiting)
    with pytest.raises(IntegrityError), db.transaction() as tx:
        moves.start(tx, second)
    with db.transaction() as tx:
        moves.end(tx, first, Outcome("answered"), Usage())
        assert moves.start(tx, second)


def test_a_turn_has_exactly_one_outcome(db):
    with db.transaction() as tx:
        turn = moves.add(tx, draft(), "h")
        assert not moves.end(tx, turn, Outcome("answered"), Usage()), "it never ran"
        assert moves.end(tx, turn, Outcome("cancelled"), Usage())
        assert not moves.end(tx, turn, Outcome("failed"), Usage())
        assert not moves.start(tx, turn)
        assert turns.latest(tx, HERE).state == "cancelled"


def test_finding_who_reports_a_stop_reads_no_old_turns(tmp_path):
    steps = []
    with Database(tmp_path, None) as db, db.transaction() as tx:
        for _ in range(1000):
            moves.end(tx, moves.add(tx, draft(), "h"), Outcome("failed"), Usage())
        queued = moves.add(tx, draft(), "h")
        moves.order_stop(tx, queued, order := StopOrder("1", "Stopped."))
        tx._connection.connection.set_progress_handler(lambda: steps.append(1), 1)
        assert turns.another_will_report(tx, queued, order)
        assert len(steps) < 1000


def test_a_turn_comes_back_as_it_was_stored_and_only_to_its_worker(db):
    files = (Attachment("보고서.pdf", "application/pdf", "ref", 3),)
    with db.transaction() as tx:
        mine = moves.add(tx, draft(attachments=files, options=Options("steer", model="m")), "h")
        theirs = moves.add(tx, draft("t2"), "terminal")
        assert [record.turn for record in turns.unfinished(tx, "h")] == [mine]
        moves.reassign(tx, theirs, "h")
        assert [record.turn for record in turns.open_at(tx, HERE)] == [mine, theirs]
        assert turns.unfinished(tx, "terminal") == []


def test_text_that_a_database_would_refuse_is_kept(db):
    with db.transaction() as tx:
        turn = moves.add(tx, draft(text="a\0b \ud83d 한글 '; DROP TABLE turns; --"), "h")
        history.add_turn(tx, turn, "answered", "\0")
        outbox.add(tx, Letter(HERE, "x\0"), "h")
        (entry,) = history.own_turns(tx, turn, 100)
        assert (entry.text, entry.answer) == ("a\ufffdb ? 한글 '; DROP TABLE turns; --", "\ufffd")


def test_other_lanes_are_seen_only_as_finished_turns_of_the_same_audience(db):
    with db.transaction() as tx:
        history.add_turn(tx, draft("t2", "finished"), "answered", "a")
        history.add_turn(tx, draft("t2", "failed"), "failed", "a")
        history.add_turn(tx, draft("t3", "other audience", audience="dm"), "answered", "a")
        history.add_turn(tx, draft("t4", "other agent", agent="reviewer"), "answered", "a")
        history.add_turn(tx, draft("t5", "visit", options=Options(visiting=True)), "answered", "a")
        moves.start(tx, moves.add(tx, draft("t6", "running"), "h"))

        def seen(**options):
            found = history.elsewhere(tx, draft(options=Options(**options)), 0, 100, 10)
            return [entry.text for entry in found]

        assert seen() == ["visit", "finished"]
        assert seen(takes_over=True) == ["visit", "other agent", "finished"]
        assert seen(inherits=False) == ["visit"]


def test_a_long_entry_is_read_by_its_two_ends(db):
    with db.transaction() as tx:
        history.add_turn(tx, draft(), "answered", "start" + "x" * 100_000 + "close")
        assert history.own_turns(tx, draft(), 5)[0].answer == "startclose"


def test_sessions_count_their_lanes_and_turns(db):
    with db.transaction() as tx:
        for place in ("t1", "t1", "t2"):
            sessions.count_turn(tx, draft(place))
        sessions.count_turn(tx, draft("dm", audience="dm", scope="per-peer"))
        (shared,) = sessions.listing(tx, "shared")
        assert (shared.key, shared.lanes, shared.turns) == ("agent:coder:chat", 2, 3)
        assert len(sessions.listing(tx)) == 2


def test_the_outbox_remembers_how_far_it_got(db):
    with db.transaction() as tx:
        begun, refused, sent = (outbox.add(tx, Letter(HERE, text), "h") for text in "abc")
        outbox.advance(tx, begun, 2)
        outbox.mark_refused(tx, refused, "gone")
        outbox.remove(tx, sent)
        assert outbox.pending(tx, "h") == [replace(begun, parts_sent=2)]


def test_pairing_codes_are_rationed_and_expire(db):
    with db.transaction() as tx:
        code = pairing.request(tx, "bot", "1", "")
        assert pairing.request(tx, "bot", "1", "") is None
        late = [pairing.request(tx, "bot", f"other {n}", "") for n in range(30)]
        assert sum(map(bool, late)) == 19
        assert not pairing.is_paired(tx, "bot", "1")
        assert pairing.accept(tx, code.lower()).sender == "1"
        assert pairing.accept(tx, code) is None

        tx.now += pairing.CODE_LIFETIME + 1
        assert pairing.accept(tx, late[0]) is None
        assert pairing.is_paired(tx, "bot", "1")
        assert not pairing.is_paired(tx, "other bot", "1")


def test_usage_adds_up_by_day(db):
    with db.transaction() as tx:
        usage.add(tx, draft(), Usage(10, 5, 0.25))
        usage.add(tx, draft(), Usage(1, 0, 0.25))
        usage.add(tx, draft(owner="U2"), Usage(100))
        assert usage.by_person(tx, "U1") == usage.Spent(16, 0.5, cached=0, unpriced=0)
        assert usage.by_agent(tx, "coder") == usage.Spent(116, 0.5, cached=0, unpriced=100)
        tx.now += 2 * 86400
        assert usage.by_agent(tx, "coder") == usage.Spent(0, 0, 0, 0)
