import asyncio
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from laneway.domain.errors import BadCredentialsError
from laneway.store.talk import transcript_pages
from tests.runtime.rig import until
from tests.web.client import sqlite_only

SESSION = "agent:coder:discord:work:chat:C1"


def texts(page):
    return [entry["text"] for entry in page["entries"]]


async def test_sessions_come_in_pages_with_their_lanes(rig, api):
    await rig.start()
    for chat in ("a/b", "C3", "C1"):
        await rig.ask(f"first in {chat}", chat=chat)
    root = await rig.ask("second thread")
    await rig.ask("and a reply", root)

    first = await api.get("/api/sessions", limit=2)
    newest = first["sessions"][0]
    assert (newest["key"], newest["lanes"], newest["turns"]) == (SESSION, 2, 3)
    assert [lane["title"] for lane in newest["latest_lanes"]] == ["second thread", "first in C1"]
    rest = await api.get("/api/sessions", limit=2, after=first["next"])
    [oldest] = rest["sessions"]
    assert (oldest["key"], rest["next"]) == ("agent:coder:discord:work:chat:a%2Fb", None)
    assert await api.get(f"/api/sessions/{quote(oldest['key'])}") == oldest
    assert (await api.get("/api/sessions", scope="serial"))["sessions"] == []
    await api.get("/api/sessions/agent:coder:nothing", 404)


async def test_a_transcript_is_paged_searched_and_narrowed_to_a_lane(rig, api, monkeypatch):
    await rig.start()
    root = await rig.ask("one")
    await rig.ask("two")
    await rig.ask("aside", root, by="stranger", mentions_bot=False)
    await rig.ask("!new", root)
    await rig.ask("three", root)
    path = f"/api/sessions/{SESSION}/transcript"

    last = await api.get(path, limit=3)
    assert texts(last) == ["two", "aside", "three"]
    aside, three = last["entries"][1:]
    assert (aside["turn"], aside["trusted"], three["answer"]) == (None, False, "echo: three")
    earlier = await api.get(path, before=last["earlier"])
    assert (texts(earlier), earlier["earlier"]) == (["one"], None)
    assert texts(await api.get(path, lane=three["lane"])) == ["one", "aside", "three"]
    monkeypatch.setattr(transcript_pages, "_MOST_CHARS", 5)
    assert await api.get(path) == {
        "entries": [three],
        "earlier": three["id"],
        "later": None,
        "so_far": [],
    }

    [hit] = await api.get("/api/search", q="THREE")
    assert (hit["id"], hit["session"]) == (three["id"], SESSION)
    assert await api.get("/api/search", q="three", session="agent:coder:elsewhere") == []


async def test_open_turns_are_shown_explained_and_stopped(rig, api):
    await rig.start(turns={"max_concurrent": 1})
    await rig.ask("done")
    held = await rig.hold("gate")
    queued = await rig.say("next")

    turns = await api.get("/api/turns")
    seen = [(turn["state"], turn["title"]) for turn in turns]
    assert seen == [("answered", "done"), ("running", held.text[:160]), ("queued", "next")]
    assert await api.get("/api/turns", limit=1) == turns[1:]
    load = (await api.get("/api/status"))["load"]
    assert (load["running"], load["waiting"], load["queued"]) == (1, 0, 1)
    why = await api.get(f"/api/turns/{turns[2]['id']}")
    assert "for a free slot" in why["facts"]["waited"]

    await api.post(f"/api/turns/{turns[1]['id']}/stop", 204)
    await rig.settle(held, queued)
    assert "Stopped by the operator." in rig.texts(held)
    assert rig.texts(queued, "answer") == ["echo: next"]
    await api.post(f"/api/turns/{turns[1]['id']}/stop", 409)
    await api.post("/api/turns/999/stop", 404)
    await api.get("/api/turns/999", 404)


@pytest.mark.parametrize(("choice", "answer"), [("once", "allowed"), ("deny", "refused")])
async def test_an_approval_is_answered_once(rig, api, choice, answer):
    await rig.start()
    message = await rig.say("do: ask execute make deploy")
    [approval] = await api.until("/api/approvals")
    assert (approval["kind"], approval["detail"]) == ("execute", "make deploy")
    await api.post(f"/api/approvals/{approval['id']}", 204, choice=choice)
    await api.post(f"/api/approvals/{approval['id']}", 409, choice="once")
    await rig.settle(message)
    assert rig.texts(message, "answer") == [answer]


@sqlite_only
async def test_changes_are_coalesced_and_a_stream_leaves_nothing_behind(rig, api):
    await rig.start()
    changes = rig.gateway.changes
    async with api.events("/api/events") as next_event:
        await next_event()
        for _ in range(1000):
            changes.note()
        await next_event()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(next_event(), 1)
        await rig.ask("hello")
        await next_event()
    await until(lambda: not changes._subscribers)


@sqlite_only
async def test_open_streams_end_with_the_gateway(rig, api, caplog):
    await rig.start()
    async with api.events("/api/events") as one, api.events("/api/chat/threads/t/events") as other:
        await asyncio.gather(one(), other())
        await rig.stop()
    assert not [record for record in caplog.records if record.name.startswith("uvicorn")]


async def test_a_stranger_is_paired_and_revoked(rig, api):
    await rig.start()
    route = {"platform": "discord", "account": "work", "peer": "eve"}
    await rig.ask("hello", by="eve", chat="dm")
    [request] = await api.get("/api/pairings")
    assert (await api.get("/api/status"))["pairing_requests"] == 1
    await api.post("/api/pairings", 404, code="WRONG")
    assert (await api.post("/api/pairings", code=request["code"]))["sender"] == "eve"
    assert await rig.reply_to("again", by="eve", chat="dm") == "echo: again"
    assert (await api.get("/api/route", **route))["access"] == "member"

    await api.delete("/api/pairings/work/eve")
    await api.delete("/api/pairings/work/eve", 404)
    assert (await api.get("/api/route", **route))["access"] == "stranger"


@sqlite_only
async def test_a_route_is_the_one_that_a_message_takes(rig, api):
    await rig.start()
    await rig.ask("hello", thread="T")
    [turn] = await api.get("/api/turns")
    where = {"account": "work", "peer": "ann", "chat": "C1", "thread": "T"}
    found = await api.get("/api/route", platform="discord", **where)
    assert all(found[name] == turn[name] for name in ("agent", "session", "lane", "address"))
    assert "discord" in (await api.get("/api/route", 422, platform="slack", **where))["detail"]


async def test_schedules_are_added_fired_listed_and_removed(rig, api):
    daily = {"name": "a", "cron": "0 9 * * *", "prompt": "p", "to": "discord:work:C1"}
    await rig.start(schedules=[daily])
    new = {"name": "b/c", "to": "discord:work:C2", "prompt": "tick"}
    assert (await api.post("/api/schedules", 201, **new, every="1s"))["when"] == "every 1 s"
    await api.post("/api/schedules", 409, **new, every=60)
    await until(lambda: [sent for sent in rig.room.sent if sent.text == "echo: tick"])

    first = await api.get("/api/schedules", limit=1)
    rest = await api.get("/api/schedules", after=first["next"])
    assert [page["schedules"][0]["name"] for page in (first, rest)] == ["a", "b/c"]
    await api.delete("/api/schedules/a", 409)
    await api.delete("/api/schedules/b%2Fc")
    await api.delete("/api/schedules/b%2Fc", 404)


@sqlite_only
async def test_a_bad_schedule_is_refused_with_the_cause(rig, api):
    await rig.start()
    good = {"name": "n", "to": "discord:work:C2", "prompt": "p", "cron": "0 9 * * *"}
    for change, cause in (
        ({"to": "C2"}, "PLATFORM:ACCOUNT:CHAT"),
        ({"to": "discord:wrok:C2"}, "work"),
        ({"to": "slack:work:C2"}, "discord:work"),
        ({"agent": "codr"}, "coder"),
        ({"cron": "often"}, "five fields"),
        ({"every": "1h"}, "exactly one"),
        ({"cron": None, "every": "soon"}, "duration"),
        ({"cron": None, "at": "2001-01-01 09:00"}, "has passed"),
        ({"timezone": "Mars"}, "timezone"),
    ):
        assert cause in (await api.post("/api/schedules", 422, **good | change))["detail"]


async def test_usage_and_metrics_add_up(rig, api):
    await rig.start()
    await rig.ask("do: usage 10 5 0.25 ; say private words")
    await rig.ask("do: usage 100 50 0.5 ; say ok", by="bob")
    await rig.ask("do: error broken")
    await rig.hold("gate")

    usage = await api.get("/api/usage", days=3)
    spent = {"tokens": 165, "cost": 0.75, "cached": 0, "unpriced": 0}
    assert usage["rows"] == [{"day": usage["days"][2], "agent": "coder", **spent}]
    people = [(one["person"], one["tokens"]) for one in await api.get("/api/usage/people")]
    assert people == [("discord:bob", 150), ("discord:ann", 15)]

    text = await api.get("/metrics")
    samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert "private" not in text
    expected = {
        ("laneway_turns_total", "coder", "answered"): 2,
        ("laneway_turns_total", "coder", "failed"): 1,
        ("laneway_turn_seconds_bucket", "coder", "60.0"): 3,
        ("laneway_turn_seconds_count", "coder"): 3,
        ("laneway_tokens_total", "coder"): 165,
        ("laneway_open_turns", "running"): 1,
        ("laneway_slots",): 4,
        ("laneway_account_connected", "work"): 1,
    }
    assert {key: values[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("error", "problem"),
    [(BadCredentialsError("bad token"), "bad token"), (OSError("/bot1:secret"), "OSError")],
)
async def test_status_says_what_keeps_an_account_away(rig, api, caplog, error, problem):
    async def fail(inbox):
        rig.room.inbox = inbox
        raise error

    rig.room.listen = fail
    await rig.start()
    wanted = [problem, None]
    await api.until("/api/status", lambda now: [a["problem"] for a in now["accounts"]] == wanted)
    await rig.stop()
    caplog.clear()
