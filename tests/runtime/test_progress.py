from laneway.domain.posts import Rate
from laneway.runtime.turns.progress import pause_at
from tests.runtime.rig import until


def shown(rig, message):
    return "".join(rig.texts(message, "progress"))


async def test_a_slow_turn_shows_one_message_that_ends_in_a_clear_state(rig):
    await rig.start()
    script = f"do: plan read,fix ; tool grep ; say so far ; wait {rig.folder / 'go'}"
    message = await rig.say(script)
    await until(lambda: "so far" in shown(rig, message))
    assert "◐ read\n○ fix" in shown(rig, message)
    assert rig.room.acknowledged == [message.id]
    rig.release("go")
    await rig.settle(message)
    (status,) = rig.texts(message, "progress")
    assert status.startswith("✓ Done")
    assert status.endswith("1 tool call")
    assert rig.texts(message) == ["so far"]


async def test_a_turn_that_ends_at_once_costs_one_send(rig, monkeypatch):
    monkeypatch.setattr("laneway.runtime.turns.progress._FIRST_AFTER", 30)
    await rig.start()
    await rig.ask("do: chunks 100")
    assert (len(rig.room.attempts), rig.room.acknowledged) == (1, [])


async def test_a_queued_turn_shows_its_place(rig):
    await rig.start(turns={"max_concurrent": 1})
    first = await rig.hold("first")
    behind, _, second_in_line = await rig.say("a", first), await rig.say("b"), await rig.say("c")
    await until(lambda: "Queued behind 1 turn" in shown(rig, behind))
    await until(lambda: "number 2 in line" in shown(rig, second_in_line))


async def test_quiet_shows_only_a_sign_of_life_and_verbose_shows_more(rig):
    await rig.start(turns={"progress": "quiet"})
    quiet, verbose = await rig.hold("quiet"), await rig.ask("hi")
    await rig.ask("!progress verbose", verbose)
    await rig.say("do: tool grep ; think perhaps ; sleep 60", verbose)
    await until(lambda: "perhaps" in shown(rig, verbose))
    assert "grep" in shown(rig, verbose)
    assert quiet.id in rig.room.acknowledged
    assert shown(rig, quiet) == ""


async def test_previews_leave_the_last_send_to_the_answer(rig):
    await rig.start()
    rig.room.rate = Rate("", per_second=0.001, burst=3)
    held = [await rig.hold(f"turn{n}") for n in range(4)]
    await until(lambda: len(rig.room.acknowledged) == 4)
    rig.release("turn3")
    await until(lambda: rig.texts(held[3]) == ["turn3"])
    assert len(rig.room.sent) == 3
    await rig.stop(crash=True)


async def test_no_reply_is_never_previewed(rig):
    await rig.start()
    await rig.ask("warm up")
    await rig.ask("do: say NO_RE ; sleep 1 ; say PLY")
    assert not [text for sent in rig.room.sent for text in sent.versions if "NO_RE" in text]


def test_updates_slow_down_as_a_turn_ages_but_outrun_a_drafts_fading():
    age, updates = 0, []
    while age < 3600:
        updates.append(age := age + pause_at(age))
    assert len([at for at in updates if at <= 15]) == 10
    assert len([at for at in updates if 300 < at <= 360]) == 3
    assert pause_at(age) < 30
