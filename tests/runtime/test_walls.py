"""What a chat sees of the sandbox: refused hosts, opening them, and masked secrets."""

import pytest

from laneway.agents.sandbox.network import Guest
from tests.runtime.rig import until
from tests.runtime.team import do, gate, mcp
from tests.support.sandboxes import needs_sandbox

KEY = "sk-dummy-Zq_7fT2m_Xc9vB4nL8kJ1hG5dS3aP0oI6uY"
HOST = "docs.example.test"
ASK = mcp("request_access", hosts=[HOST.upper()], reason="To read *the* docs")
FETCH = f"sh curl -s http://{HOST}/"


async def start(rig, lanes_per_process=None):
    agent = rig.agent(env={"MODEL_API_KEY": KEY, "FLAVOUR": "plain-vanilla"})
    del agent["lanes_per_process"]
    shared = {"lanes_per_process": lanes_per_process} if lanes_per_process else {}
    await rig.start(agents={"coder": agent | shared})


async def asked(rig, *steps, **more):
    root = await rig.say(do(*steps), **more)
    (card,) = await until(lambda: rig.posts(root, "question"))
    return root, card


def hosts_given(monkeypatch):
    """The hosts that each prompt's sandbox is told to open."""
    given, grant = [], Guest.grant
    monkeypatch.setattr(
        Guest, "grant", lambda self, hosts: given.extend(hosts) or grant(self, hosts)
    )
    return given


@needs_sandbox
async def test_a_refused_host_is_named_in_the_status_and_by_why(rig):
    await start(rig)
    root = await rig.say(do(FETCH, gate(rig, "go")))
    named = f"The sandbox refused `{HOST}`"
    await until(lambda: named in "".join(rig.texts(root, "progress")))
    rig.release("go")
    await rig.settle(root)
    assert "request_access" in rig.texts(root, "answer")[0]
    assert rig.texts(root, "progress")[0].startswith("✓ Done")
    assert named in rig.texts(root, "progress")[0]
    assert named in await rig.reply_to("!status", root)
    assert HOST in await rig.reply_to("!why", root)


@needs_sandbox
async def test_the_owner_opens_a_host_for_one_conversation(rig, monkeypatch):
    given = hosts_given(monkeypatch)
    await start(rig)
    root, card = await asked(rig, ASK)
    assert f"(network): To read \\*the\\* docs\n\n```\n{HOST}\n```" in card.text
    assert "Only an admin" in await rig.press(card, "Always (admin)")
    await rig.press(card, "Allow in this conversation")
    await rig.settle(root)
    assert (rig.texts(root, "answer"), given) == ([f"Open now: {HOST}."], [HOST])

    await rig.restart()
    await rig.ask("elsewhere")
    assert given == [HOST]
    await rig.ask("again", root)
    assert given == [HOST] * 2
    assert await rig.reply_to(do(ASK), root) == f"Open now: {HOST}."
    assert f"1. host `{HOST}`, for coder here" in await rig.reply_to("!status", root)
    await rig.ask("!new", root)
    assert "Nothing has been granted" in await rig.reply_to("!grants", root)


@needs_sandbox
async def test_an_admin_opens_a_host_for_good_and_closes_it(rig):
    await start(rig)
    root, _ = await asked(rig, ASK)
    await rig.ask("!allow always", root, by="root")
    assert "everywhere" in await rig.reply_to("!grants", chat="dm", by="bob")
    assert "Only an admin" in await rig.reply_to("!grants end 1", root)
    assert "Withdrawn" in await rig.reply_to("!grants End 1", root, by="root")
    assert HOST in await rig.reply_to(do(FETCH), root)
    assert "refused" in await rig.reply_to("!status", root)


@needs_sandbox
async def test_a_denied_host_stays_closed(rig):
    await start(rig)
    root, card = await asked(rig, ASK, FETCH)
    await rig.press(card, "Deny")
    await rig.settle(root)
    assert "That was denied" in rig.texts(root, "answer")[0]
    assert "refused" in await rig.reply_to("!status", root)


@needs_sandbox
@pytest.mark.parametrize("host", ["*", "*.com", "localhost:5432", "10.0.0.1", "a b", "x`y.test"])
async def test_nobody_is_asked_for_what_only_the_config_can_open(rig, host):
    await start(rig)
    (said,) = rig.texts(await rig.ask(do(mcp("request_access", hosts=[host], reason="x"))))
    assert "Nobody was asked" in said


@needs_sandbox
async def test_nobody_is_asked_where_the_sandbox_is_shared(rig):
    await start(rig, lanes_per_process=5)
    (said,) = rig.texts(await rig.ask(do(ASK)))
    assert "shares its sandbox" in said


async def test_a_key_is_masked_in_answers_questions_progress_and_files(rig):
    await start(rig)
    steps = [f"write key.txt {KEY}", mcp("send_file", path="key.txt"), f"say {KEY[:30]} "]
    root, card = await asked(rig, *steps, f"ask execute curl -H {KEY}", "sh env")
    await until(lambda: "•••" in "".join(rig.texts(root, "progress")))
    await rig.press(card, "Allow")
    await rig.settle(root)
    assert "MODEL_API_KEY=•••" in rig.texts(root, "answer")[0]
    assert "FLAVOUR=plain-vanilla" in rig.texts(root, "answer")[0]
    assert "curl -H •••" in card.text
    assert rig.room.uploads[0][2] == b"*" * len(KEY) + b"\n"
    assert KEY[-16:] not in str([sent.versions for sent in rig.room.sent])
