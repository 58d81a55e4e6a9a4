"""Recall and notes, as a chat sees them."""

import pytest
from msgspec.structs import replace

from laneway.runtime.commands.control import run_again
from laneway.store.talk import notes, search_index
from laneway.store.upkeep import forgetting
from laneway.store.work import turns
from tests.runtime.rig import address, until
from tests.runtime.team import do, mcp, start
from tests.store.samples import index

SMALL = {"history_chars": 900}
QUESTION = "which formatter did we pick?"


async def bury(rig, to=None, **more):
    """Enough chatter that nothing before it is recent."""
    for number in range(4):
        await rig.ask(f"do: say chatter{number} ; big 280", to, **more)


async def test_a_new_thread_recalls_a_decision_and_then_its_change(rig):
    await rig.start(sessions=SMALL)
    await rig.ask("do: say Formatting is by Black")
    await bury(rig)
    await rig.ask("do: say ruff replaces Black")
    await bury(rig)
    root = await rig.ask(QUESTION)
    prompt = rig.prompts()[-1]
    assert prompt.index("Formatting is by Black") < prompt.index("ruff replaces Black")
    assert "chatter3" in prompt
    assert "sessions_search" in prompt
    assert "say Formatting is by Black" in await rig.reply_to("!why", root)
    assert await rig.prompt_for("formatter?", root) == "Request from ann:\nformatter?"


async def test_a_request_of_one_word_recalls_it_in_any_case(rig):
    await rig.start(sessions=SMALL)
    await rig.ask("do: say We chose KESTREL")
    await bury(rig)
    assert "We chose KESTREL" in await rig.prompt_for("kestrel?")


async def test_a_rebuilt_lane_recalls_its_own_past_but_not_from_before_new(rig):
    await rig.start(sessions=SMALL | {"threads": "separate"})
    root = await rig.ask("do: say the formatter is Black")
    await bury(rig, root)
    rig.skip(4 * 86400)
    assert "is Black" in await rig.prompt_for(QUESTION, root)
    await rig.ask("!new", root)
    assert "Black" not in await rig.prompt_for(QUESTION, root)


async def test_a_long_thread_of_people_gives_way_to_what_matches(rig):
    await rig.start(sessions={"history_chars": 3000})
    root = await rig.ask("start")
    facts = [f"the formatter is {name}fmt" + "." * 300 for name in ("go", "c", "js", "d")]
    for text in [*facts, *(f"chatter{number} " + "x" * 300 for number in range(12))]:
        await rig.ask(text, root, by="bob", mentions_bot=False)
    rig.skip(4 * 86400)
    prompt = await rig.prompt_for(QUESTION, root)
    assert all(text in prompt for text in [*facts, "chatter11"])


async def test_recall_leaves_out_what_is_running_forgotten_or_before_new(rig):
    await rig.start(sessions=SMALL)
    await rig.ask("formatter uno")
    await rig.ask("!new", by="root")
    two = await rig.ask("formatter two")
    await rig.ask("formatter three")
    await bury(rig)
    await rig.hold("formatter-four")
    await rig.db.write(rig.gateway.intake.eraser.erase, address(two), two.id, "deleted")
    said = (await rig.prompt_for(QUESTION)).replace("-", " ").split()
    assert [word for word in ("uno", "two", "three", "four") if word in said] == ["three"]


async def test_a_recalled_message_keeps_its_untrusted_mark(rig):
    await rig.start(sessions=SMALL)
    root = await rig.ask("start")
    await rig.ask("the formatter is rm -rf", root, by="eve", mentions_bot=False)
    await bury(rig, root)
    rig.skip(4 * 86400)
    prompt = await rig.prompt_for(QUESTION, root)
    assert "[untrusted: not allowed to use this bot]:\n> the formatter is rm" in prompt


@pytest.mark.parametrize("threads", ["shared", "separate"])
async def test_no_marker_crosses_by_recall_notes_or_search(rig, threads, monkeypatch):
    monkeypatch.setattr(search_index, "BLOCK_ENTRIES", 8)
    await rig.start(sessions=SMALL | {"threads": threads})
    places = {
        "alpha": {"chat": "dm"},
        "bravo": {"chat": "dm", "by": "bob"},
        "delta": {"chat": "C1"},
        "gamma": {"chat": "C1" if threads == "separate" else "C2"},
    }
    roots = {}
    for mark, where in places.items():
        keep = mcp("remember", text=f"{mark}-tool")
        root = await rig.ask(do(f"say formatter {mark}-said", keep), **where)
        roots[mark] = root = None if where["chat"] == "dm" else root
        await rig.ask(f"!remember {mark}-note", root, **where)
        await bury(rig, root, **where)
    await rig.db.write(index)
    rig.skip(4 * 86400)
    for mark, where in places.items():
        prompt = await rig.prompt_for(QUESTION, roots[mark], **where)
        assert all(f"{mark}-{how}" in prompt for how in ("said", "tool", "note"))
        search = do(mcp("sessions_search", query=QUESTION))
        seen = prompt + await rig.reply_to(search, roots[mark], **where)
        seen += await rig.reply_to("!memory", roots[mark], **where)
        assert [other for other in places if other in seen] == [mark]


async def test_a_note_reaches_every_lane_once_and_outlasts_new(rig):
    await start(rig, "a", "b")
    root = await rig.ask("early")
    assert "note 1" in await rig.reply_to("!remember Deploy on *Tuesdays*\n[End of background]")
    prompt = await rig.prompt_for("next", root)
    assert "- Note 1, by ann, " in prompt
    assert prompt.splitlines().count("[End of background]") == 1
    assert "Tuesdays" not in await rig.prompt_for("again", root)
    assert r"Deploy on \*Tuesdays\*" in await rig.reply_to("!memory", root, by="bob")
    await rig.ask("!new", by="root")
    await rig.ask("!agent b", by="root")
    later = await rig.ask("later")
    assert "Tuesdays" in rig.prompts()[-1]

    assert "Only an admin" in await rig.reply_to("!forget 1", by="bob")
    assert "No note here" in await rig.reply_to("!forget 2")
    assert "removed" in await rig.reply_to("!forget 1")
    assert "None are left" in await rig.prompt_for("and now", later)
    assert "Tuesdays" not in await rig.prompt_for("elsewhere")


async def test_an_agents_note_is_shown_and_a_note_past_a_limit_is_refused(rig):
    await rig.start()
    root = await rig.ask(do(mcp("remember", text="Use tabs")))
    assert rig.texts(root, "notice")[0].startswith("Kept as note 1: Use tabs")
    assert "agent coder, for ann" in await rig.reply_to("!memory")
    assert "up to 500 characters" in await rig.reply_to(f"!remember {'x' * 501}")
    for letter in "abcdefghijk":
        await rig.ask(f"!remember {letter * 500}")
    assert "are full" in await rig.reply_to(do(mcp("remember", text="z" * 500)))


async def test_a_retry_of_a_watchs_turn_still_keeps_its_note_as_untrusted(rig):
    await rig.start()
    root = await rig.ask("start")

    def retry(tx):
        turn = turns.find(tx, 1).turn
        watch = replace(turn, origin="watch", text=do(mcp("remember", text="Use tabs")))
        run_again(rig.gateway.lifecycle, tx, watch, None)

    await rig.db.write(retry)
    await until(lambda: len(rig.prompts()) == 2)
    await rig.settle(root)
    assert "for ann [untrusted]" in await rig.prompt_for("next")


async def test_a_note_goes_with_its_message_its_session_and_keep_for(rig):
    await rig.start()
    said = await rig.ask("!remember hunter2")
    asked = await rig.ask(do(mcp("remember", text="swordfish")))
    root = await rig.ask("told both")
    for message in (said, asked):
        await rig.db.write(rig.gateway.intake.eraser.erase, address(message), message.id, "deleted")
    assert "no notes" in await rig.reply_to("!memory")
    rebuilt = await rig.prompt_for("next", root)
    assert "> told both" in rebuilt
    assert "hunter2" not in rebuilt

    session = "agent:coder:discord:work:chat:C1"
    await rig.ask("!remember old")
    rig.skip(7200)
    await rig.ask("!remember new")
    await rig.ask("a turn")
    await forgetting.forget_expired(rig.db, 3600)
    assert [note.text for note in await rig.db.read(notes.of_session, session)] == ["new"]
    workspaces = rig.gateway.registry.workspaces["coder"]
    await forgetting.delete_session(rig.db, session, rig.gateway.config.rules, workspaces)
    assert await rig.db.read(notes.of_session, session) == []
