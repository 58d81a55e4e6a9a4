"""The gateway process on real Synapse."""

import pytest

from tests.e2e.rig import Office, answer_place, answers, checked, place, scripted
from tests.standins.matrix import MatrixStandIn
from tests.support import real_agents, sandboxes
from tests.support.model_stub import ModelStub
from tests.support.repositories import NOTES, make_repository
from tests.support.served import Served, eventually
from tests.support.synapse import Synapse

SLOW = 120


@pytest.fixture
async def matrix(synapse):
    async with MatrixStandIn(synapse, encrypted=True) as matrix:
        yield matrix


@pytest.mark.real_agent
@pytest.mark.timeout(400)
async def test_a_real_agent_works_in_two_threads_and_catches_up_after_a_kill(matrix, tmp_path):
    repository = make_repository(tmp_path / "app")
    async with ModelStub() as model:
        office = Office(matrix, tmp_path)
        opencode = real_agents.table("opencode", model.url, tmp_path / "opencode")
        opencode |= {"cwd": str(repository), "sandbox": sandboxes.KIND}
        office.config["agents"] = {"coder": opencode}

        async with office.open():
            slow = await office.say("do: wait slow ; say at last", user=office.bob)
            await model.arrival("wait slow", timeout=SLOW)

            edit = await office.say("do: run echo four >> notes.txt && echo edited-$((6 * 7))")
            card = await office.answer("asks for permission", SLOW)
            await matrix.press(office.bot, card, office.bob, card.buttons["Allow"])
            assert "Only the person who started" in (await matrix.until(lambda: matrix.whispers))[0]
            await matrix.press(office.bot, card, office.alice, card.buttons["Allow"])
            assert place(await office.answer("edited-42", SLOW)) == answer_place(edit)
            assert not answers(matrix, "at last")
            model.release("slow")
            assert place(await office.answer("at last", SLOW)) == answer_place(slow)

            await office.served.kill()
            thread = {"thread": edit.answer_thread, "mention": False}
            await office.say("do: run tail -1 notes.txt | tr a-z A-Z", **thread)
            meanwhile = await office.say("do: say while you were away", user=office.bob)
            await office.restart()
            assert place(await office.answer("you were away", SLOW)) == answer_place(meanwhile)
            await office.answer("tr a-z", SLOW)
            await office.say("!allow", **thread)
            assert place(await office.answer("FOUR", SLOW)) == answer_place(edit)

            # Catching up reads all of it once more.
            await office.served.kill()
            await office.restart()
            await office.say("do: say the end", **thread)
            await office.answer("the end", SLOW)

    for text in "edited-42", "at last", "you were away", "FOUR":
        assert len(answers(matrix, text)) == 1
    assert (repository / "notes.txt").read_text() == NOTES


async def test_a_stranger_is_paired_and_a_newcomer_inherits_nothing(matrix, tmp_path):
    office, carol = Office(matrix, tmp_path), matrix.user(3)
    bob = matrix.person(office.bob)
    async with office.open():
        chat = matrix.create_room(carol, is_direct=True, invite=[office.bot.user_id])
        as_carol = {"chat": chat, "user": carol}
        await office.say("hello", **as_carol)
        code = (await office.answer("laneway pair")).text.split()[-1]
        await office.served.run("pair", code)
        await office.exchange("my salary is low", **as_carol)

        await office.say(f"do: wait {office.gate} ; say ask for a raise", **as_carol)
        await matrix.post_with("Working")
        matrix.person(carol).invite(chat, bob.id)
        matrix.rooms[chat].direct = False
        await office.exchange("what did I miss?", chat=chat, user=bob.id)
        office.gate.touch()
        assert (await office.answer("ask for a raise")).chat != chat

    before, *_, newcomers = office.prompts()
    assert newcomers["params"]["sessionId"] != before["params"]["sessionId"]
    assert "salary" not in newcomers["text"]


async def test_an_upgrade_keeps_the_session_and_a_lost_key_gets_one_notice(matrix, tmp_path):
    office = Office(matrix, tmp_path)
    office.config["accounts"]["broken"] = office.account | {"token": "wrong-token"}
    alice = matrix.person(office.alice)
    async with office.open():
        await office.served.logged("does not accept this account's token")
        await office.exchange("the codename is heron")
        new = matrix.upgrade(office.channel)
        await eventually(lambda: alice.membership(new, office.bot.user_id) == "join")
        await office.exchange("what is the codename?", chat=new)
        assert "heron" in office.prompts()[-1]["text"]

        await office.served.kill()
        late = {"msgtype": "m.text", "body": f"{office.bot.user_id}: at long last"}
        _, send_key = await alice.send_without_its_key(new, late)
        await office.restart()
        await office.answer("can't decrypt")
        await office.served.kill()
        await office.restart()
        await office.exchange("a marker", chat=new)
        send_key()
        await office.answer("echo: at long last")
    assert len(answers(matrix, "can't decrypt")) == 1


async def test_every_answer_arrives_once_under_synapses_own_rate_limits(tmp_path):
    with Synapse(rate_limits=True) as synapse:
        async with MatrixStandIn(synapse) as matrix:
            office = Office(matrix, tmp_path)
            del office.account["pace"]
            async with office.open(progress="quiet"):
                # The bot has used up most of its burst, which a new gateway can't know.
                for number in range(7):
                    endpoint = ("rooms", office.channel, "send", "test.filler", str(number))
                    matrix.as_bot(office.bot, "PUT", *endpoint)
                asked = [await office.say(f"number {n}", user=office.bob) for n in range(4)]
                for number, said in enumerate(asked):
                    answer = await office.answer(f"echo: number {number}", 60)
                    assert place(answer) == answer_place(said)
    assert len(matrix.posts) == len(asked)
    assert matrix.rate_limited > 0


async def test_a_node_with_its_own_token_takes_over_an_encrypted_room(matrix, postgres, tmp_path):
    first = Office(matrix, tmp_path / "first")
    first.config["database"] = postgres.new_database()
    account = first.account | matrix.another_device(first.bot).config
    config = first.config | {"accounts": {"work": account}}
    second = Served(tmp_path / "second", config | {"agents": {"coder": scripted(tmp_path)}})
    own_keys = {"device_keys": {first.bot.user_id: []}}

    def devices():
        published = matrix.as_bot(first.bot, "POST", "keys", "query", body=own_keys)
        return published["device_keys"][first.bot.user_id]

    async with first.open(), checked(second, matrix):
        await eventually(lambda: len(devices()) == 2)
        second.freeze()
        await first.served.stop()
        meanwhile = await first.say("who is there?")
        second.thaw()
        assert place(await first.answer("echo: who is there?")) == answer_place(meanwhile)


async def test_what_is_edited_redacted_forgotten_or_revoked_stays_so(matrix, tmp_path):
    office, carol = Office(matrix, tmp_path), matrix.user(3)
    alice = matrix.person(office.alice)
    async with office.open():
        first = await office.say("the password is hunter2")
        await office.answer("hunter2")
        thread = {"thread": first.answer_thread}
        pin = await office.say("and the PIN is swordfish", **thread)
        await office.answer("swordfish")
        running = await office.say(f"do: wait {office.gate} ; say too late", **thread)
        await matrix.post_with("Working")
        queued = await office.say("drop the table users", **thread)
        await matrix.edit(office.bot, queued, "drop the table users_tmp")
        alice.redact(first.chat, first.id)
        await office.say(f"!forget https://matrix.to/#/{pin.chat}/{pin.id}", **thread)
        await office.answer("Forgotten")
        alice.redact(running.chat, running.id)
        await office.answer("users_tmp")
        for secret in "hunter2", "swordfish":
            assert secret not in office.prompts()[-1]["text"]
            assert secret not in str(await office.served.run("sessions", "search", "the"))

        chat = matrix.create_room(carol, is_direct=True, invite=[office.bot.user_id])
        await office.say("hello", chat=chat, user=carol)
        await office.served.run("pair", (await office.answer("laneway pair")).text.split()[-1])
        await office.say(f"do: wait {office.gate} ; say revoked", chat=chat, user=carol)
        await eventually(lambda: office.prompts()[-1]["text"].endswith("revoked"))
        await office.served.run("pair", "--revoke", f"{office.bot.name}:{carol}")
        await office.answer("may no longer use this bot")
