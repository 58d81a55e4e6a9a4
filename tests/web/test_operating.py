"""What the operator's pages rest on, on both databases."""

from typing import get_args

import pytest
from sqlalchemy import select

from laneway.domain.conversation import Address, Conversation
from laneway.domain.names import key_at
from laneway.domain.routing import placement_of
from laneway.domain.rules import Account, DmScope, Rules
from laneway.domain.timetable import Timetable
from laneway.store import tables
from laneway.store.chats import names
from laneway.store.work import hosts, schedules
from laneway.store.work.schedules import Schedule
from tests.runtime.rig import until


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("scope", get_args(DmScope))
@pytest.mark.parametrize(("platform", "sender"), [("slack", "U1"), ("matrix", "@a:example.org")])
def test_a_direct_chat_has_its_persons_name_under_every_scope(platform, sender, scope, own):
    account = Account(platform, dm_scope=scope if own else None)
    teams = frozenset({"slack"})
    rules = Rules(("a",), dm_scope=scope, accounts={"work": account}, platforms_with_teams=teams)
    where = Conversation(platform, "work", "D1", sender, direct=True, thread="T1")
    at, person = placement_of(rules, where), rules.identity_of(where)
    assert key_at(rules, at.place) == person
    for audience in (at.audience, f"{at.audience}:new:2"):
        assert key_at(rules, audience) == (None if scope == "main" else person)


async def test_names_are_stored_once_and_again_when_they_change(rig, api, monkeypatch):
    monkeypatch.setattr("laneway.runtime.inbound.naming._BETWEEN_ROUNDS", 0.01)
    await rig.start()
    people = "/api/names?platform=discord&account=work"

    def stored():
        return rig.db.read(lambda tx: tx.run(select(tables.names)).all())

    await rig.ask("hello", chat="dm", sender_name="Ann")
    await api.until(people, lambda found: found["people"] == [{"id": "ann", "name": "@Ann"}])
    before = await stored()
    await rig.ask("again", chat="dm", sender_name="Ann")
    assert await stored() == before

    await rig.ask("hello", chat="dm", sender_name="Änn 100%")
    await api.until(people, lambda found: found["people"][0]["name"] == "@Änn 100%")
    assert len((await api.get("/api/sessions", q="änn"))["sessions"]) == 1
    assert (await api.get("/api/sessions", q="bob"))["sessions"] == []


async def test_a_pause_outlasts_a_restart_and_skips_its_times(rig, api):
    entry = {"name": "a/b", "every": "1h", "prompt": "beat", "to": " discord:work:C1 "}
    await rig.start(schedules=[entry])
    await api.post("/api/schedules/a/b/pause", paused=True)
    await rig.restart(schedules=[entry | {"prompt": "other"}])
    rig.skip(5000)
    assert await rig.db.read(schedules.due) == []

    await api.post("/api/schedules/a/b/run", 204)
    await until(lambda: rig.room.sent)
    resumed = await api.post("/api/schedules/a/b/pause", paused=False)
    assert (resumed["to"], resumed["last_run"]["state"]) == ("discord:work:C1", "answered")
    assert 0 < resumed["next_at"] - rig.db.clock() < 3600
    assert len(rig.prompts()) == 1


async def test_pages_of_ignored_messages_and_hosts_miss_nothing(rig, api):
    await rig.start()
    said = [await rig.say("talk", mentions_bot=False) for _ in range(3)]
    await rig.ask("hello")
    await rig.db.write(
        hosts.add, "coder", hosts.EVERYWHERE, ["a.example", "b.example", "c.example"]
    )

    async def whole(path, field, name):
        first = await api.get(path, limit=2)
        last = await api.get(path, limit=2, after=str(first["next"]))
        assert last["next"] is None
        return [one[name] for one in first[field] + last[field]]

    assert await whole("/api/ignored", "messages", "id") == [one.id for one in reversed(said)]
    assert await whole("/api/hosts", "hosts", "host") == ["a.example", "b.example", "c.example"]
    await api.delete("/api/hosts?agent=coder&host=a.example")
    await api.delete("/api/hosts?agent=coder&host=a.example", 404)
    assert (await api.get("/api/grants"))["grants"] == (await api.get("/api/notes"))["notes"] == []


async def test_a_failed_single_run_and_a_name_are_kept_only_for_a_while(rig, api):
    await rig.start()
    once = Timetable(at=rig.db.clock())
    at = Address("discord", "work", "C1")
    await rig.db.write(schedules.add, Schedule("once", "cli", "", "do: error broken", at, once))
    await rig.db.write(names.save, {"discord:ann": "@Ann"})
    rig.gateway.schedules.wake()
    await api.until("/api/schedules", lambda page: page["schedules"][0]["failures"])

    for days, schedules_left, names_left in ((29, 1, 1), (2, 0, 1), (370, 0, 0)):
        rig.skip(days * 86400)
        await rig.gateway.upkeep.sweep()
        assert len(await rig.db.read(schedules.listing)) == schedules_left
        assert len(await rig.db.read(names.of, ["discord:ann"])) == names_left
