import asyncio
import os

import pytest
from pydantic import ValidationError

from laneway.app import Parts
from laneway.config.problems import ConfigError, Problem
from laneway.config.schema import Config
from laneway.domain.errors import BadCredentialsError
from laneway.store.chats import outbox, pairing
from laneway.store.work import schedules
from tests.runtime.rig import Room, until
from tests.runtime.team import C1, calm
from tests.runtime.test_webhooks import HELLO, post, signed


@pytest.fixture
def reload(rig, monkeypatch):
    """Reloads with some tables replaced. A room is chosen by its account's token."""

    def read(_):
        try:
            return Config.model_validate(rig._settings)
        except ValidationError:
            raise ConfigError(rig.folder, [Problem((), "is wrong")]) from None

    def platform(_, name, account):
        rig.rooms[name] = rooms.setdefault(account.token.get_secret_value(), Room())
        return rig.rooms[name]

    async def reload(**settings):
        rig._settings |= settings
        return await rig.gateway.reloader.reload()

    rooms = dict(rig.rooms)
    monkeypatch.setattr(Parts, "read_config", read)
    monkeypatch.setattr(Parts, "platform", platform)
    return reload


def account(token, allow=("ann", "bob")):
    return {"platform": "discord", "token": token, "allow": allow, "admins": ["root"]}


def is_alive(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


async def test_an_unchanged_config_touches_nothing(rig, reload):
    await rig.start(agents={"coder": rig.agent(sandbox="none")})
    first, inbox = await rig.ask("do: pid"), rig.room.inbox
    assert (await reload()).changed == []
    assert await rig.reply_to("do: pid", first) == rig.texts(first)[0]
    assert rig.room.inbox is inbox


async def test_a_bad_config_leaves_the_old_one_in_force(rig, reload, caplog):
    await rig.start()
    with pytest.raises(ConfigError):
        await reload(accounts={}, turns={"max_concurrent": 0})
    assert "the old config stays in force" in caplog.text
    assert "echo: " in await rig.reply_to("still there?")


async def test_keys_that_need_a_restart_are_named_and_the_rest_applies(rig, reload):
    await rig.start()
    before = rig.gateway.config
    reloaded = await reload(
        state_dir=rig.folder / "other",
        database="postgresql://127.0.0.1:1/none",
        server={"listen": "127.0.0.1:1"},
        node={"name": "other"},
        chains={"max_hops": 2},
    )
    assert reloaded.needs_restart == ["state_dir", "database", "server", "node.name"]
    assert reloaded.changed == ["chains"]
    assert rig.gateway.config.model_copy(update={"chains": before.chains}) == before


async def test_only_keys_of_the_config_are_named_as_changed(rig, reload):
    await rig.start()
    assert (await reload(sessions={"dm_scope": "per-peer"})).changed == ["sessions"]


async def test_access_and_routing_change_without_a_new_connection(rig, reload):
    await rig.start()
    await rig.ask("before", chat="dm")
    inbox = rig.room.inbox
    await reload(
        accounts={"work": account("work", ["ann"]), "home": account("home")},
        sessions={"dm_scope": "per-peer"},
    )
    assert rig.texts(await rig.ask("hello", by="bob")) == []
    assert "before" not in await rig.prompt_for("after", chat="dm")
    assert rig.room.inbox is inbox

    await reload(sessions={})
    assert "before" in await rig.reply_to("do: recall", chat="dm")


async def test_more_slots_start_queued_turns_and_fewer_stop_none(rig, reload):
    await rig.start(turns={"max_concurrent": 1})
    held, queued = await rig.hold("one"), await rig.say("second", by="bob")
    await reload(turns={"max_concurrent": 2})
    await rig.settle(queued)
    other = await rig.hold("two")
    await reload(turns={"max_concurrent": 1})
    rig.release("one"), rig.release("two")
    await rig.settle(held, other)
    assert (rig.texts(held), rig.texts(other)) == (["one"], ["two"])
    assert rig.gateway.lifecycle.queue.slots == 1


async def test_a_running_turn_finishes_on_its_old_agent(rig, reload):
    # In a sandbox, every agent has the same pid.
    await rig.start(agents={"coder": rig.agent(sandbox="none")})
    idle = await rig.ask("do: pid")
    (old_pid,), held = rig.texts(idle), await rig.hold("old")
    queued = await rig.say("do: env", held)
    await reload(agents={"coder": rig.agent(env={"VERSION": "second"})})

    assert await rig.reply_to("do: pid", idle) != old_pid
    assert [request["pid"] for request in rig.requests("session/close")] == [int(old_pid)]
    rig.release("old")
    await rig.settle(held, queued)
    assert rig.texts(held)[0] == "old"
    assert "second" in rig.texts(held)[1]
    await until(lambda: not is_alive(old_pid))


async def test_a_removed_agent_finishes_and_an_added_one_answers(rig, reload):
    await rig.start()
    tool = "mcp sessions_list {}"
    held = await rig.say(f"do: wait {rig.folder / 'go'} ; {tool}")
    await until(rig.prompts)
    await rig.say("queued", held)
    await reload(agents={"writer": rig.agent()})
    assert "echo: " in await rig.reply_to("hello", chat="C2")
    rig.release("go")
    await rig.settle(held)
    answer, failure = rig.texts(held)
    assert "mcp error" not in answer
    assert "no agent named coder" in failure


async def test_a_removed_account_still_gets_its_answers(rig, reload):
    await rig.start()
    held = await rig.hold("owed", account="home")
    await reload(accounts={"work": account("work")})
    assert rig.rooms["home"].inbox is None
    rig.release("owed")
    await rig.settle(held)
    assert rig.texts(held) == ["owed"]
    await until(lambda: "home" not in rig.gateway.registry.outlets)


async def test_a_post_that_the_old_token_failed_goes_out_with_the_new_one(rig, reload):
    await rig.start()
    old = rig.room
    old.faults.extend([BadCredentialsError("revoked")] * 100)
    asked = await rig.say("do: say late")
    await until(lambda: any(post.kind == "answer" for post in old.attempts))
    await reload(accounts={"work": account("renewed")})
    await rig.settle(asked)
    assert rig.texts(asked) == ["late"]
    assert old.inbox is None
    await until(lambda: rig.rooms["work"].inbox)


async def test_letters_that_waited_for_an_account_go_when_it_appears(rig, reload):
    await rig.start()
    at = (await rig.ask("hello", account="home")).conversation.address
    await reload(accounts={"work": account("work")})
    await until(lambda: "home" not in rig.gateway.registry.outlets)
    for text in ("first", "second"):
        await rig.db.write(rig.gateway.delivery.post, outbox.Letter(at, text))

    await reload(accounts={"work": account("work"), "home": account("home")})
    await rig.gateway.tasks.settled(at)
    assert [sent.text for sent in rig.rooms["home"].sent[-2:]] == ["first", "second"]
    await until(lambda: rig.rooms["home"].inbox)


async def test_schedules_come_and_go(rig, reload):
    await rig.start()
    entry = {"name": "tick", "every": "1h", "prompt": "now", "to": "discord:work:C1"}
    for wanted in ([entry], []):
        await reload(schedules=wanted)
        async with asyncio.timeout(15):
            while len(await rig.db.read(schedules.listing)) != len(wanted):
                await asyncio.sleep(0.01)


async def test_a_shorter_close_after_reaches_processes_that_are_already_idle(rig, reload):
    await rig.start(agents={"coder": rig.agent(sandbox="none")})
    pid = await rig.reply_to("do: pid")
    await reload(pool={"close_after": "1ms"})
    await until(lambda: not is_alive(pid))


async def test_a_webhook_is_added_changed_and_removed(rig, reload):
    async def status(secret, delivery):
        return (await post(rig, signature=signed(HELLO, secret), delivery=delivery))[0]

    def hook(secret):
        return {"github": {"secret": secret, "to": str(C1), "prompt": f"Under {secret}."}}

    old, new = "the old secret, long enough", "the new secret, long enough"
    await rig.start()
    assert await status(old, "d1") == 401
    await reload(webhooks=hook(old))
    assert await status(old, "d2") == 202
    await reload(webhooks=hook(new))
    assert (await status(old, "d3"), await status(new, "d4")) == (401, 202)
    await reload(webhooks={})
    assert await status(new, "d5") == 401
    await calm(rig)
    first, second = rig.prompts()
    assert f"Under {old}." in first
    assert f"Under {new}." in second


@pytest.mark.parametrize("how", ["allow", "pairing", "restart"])
async def test_who_loses_access_loses_their_open_turns_and_grants(rig, reload, how):
    def accounts(*allow):
        return {"accounts": {"work": account("work", allow), "home": account("home")}}

    async def let_in():
        if how != "pairing":
            return await reload(**accounts("ann", "bob"))
        code = await rig.db.write(pairing.request, "work", "bob", "Bob")
        return await rig.db.write(pairing.accept, code)

    await rig.start(**accounts("ann"))
    await let_in()
    touch = "do: ask execute touch x"
    chat = await rig.say(touch, by="bob", chat="dm")
    await until(lambda: rig.posts(chat, "question"))
    await rig.ask("!allow thread", chat, by="bob")
    assert await rig.reply_to(touch, chat, by="bob") == "allowed"
    await rig.hold("never", chat, by="bob")
    await rig.say("queued", chat, by="bob")

    if how == "restart":
        await rig.restart(crash=True, **accounts("ann"))
    else:
        other = await rig.hold("ann's")
        if how == "allow":
            await reload(**accounts("ann"))
        else:
            await rig.db.write(rig.gateway.revoker.unpair, "work", "bob")
        rig.release("ann's")
        await rig.settle(other)
        assert rig.texts(other) == ["ann's"]
    await rig.settle(chat)
    assert rig.texts(chat)[-1] == "Stopped, because bob may no longer use this bot here."
    assert rig.prompts("queued") == []

    await let_in()
    await rig.say(touch, chat, by="bob")
    await until(lambda: len(rig.posts(chat, "question")) == 2)
