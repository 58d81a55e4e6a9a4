"""A fault of laneway's own costs one message its answer, says so, and holds up no other."""

import pytest

from tests.runtime.rig import until

PLACES = {
    "admitting": "laneway.runtime.inbound.intake.parse_command",
    "ending": "laneway.domain.progress.Activity.trace",
    "posting": "tests.runtime.rig.Room.split",
    "a command": "laneway.runtime.commands.call.Call.seat",
}


@pytest.mark.parametrize("place", PLACES)
async def test_the_sender_is_told_and_the_lane_goes_on(place, rig, monkeypatch, caplog):
    def fail_once(*_):
        monkeypatch.undo()
        raise ZeroDivisionError

    await rig.start(turns={"progress": "quiet"})
    await until(lambda: rig.room.caught_up)
    monkeypatch.setattr(PLACES[place], fail_once)
    message = await rig.ask("!model" if place == "a command" else "one")
    (notice,) = rig.texts(message)
    assert "inside laneway" in notice
    assert await rig.reply_to("two", message) == "echo: two"
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()
