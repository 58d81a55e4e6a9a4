import time

import pytest

from tests.cli.harness import eventually

TO = ("--to", "local:terminal:main")
STANDUP = """
[[schedules]]
name = "standup"
cron = "0 9 * * 1-5"
prompt = "Summarise."
to = "local:terminal:main"
"""


def test_schedules_are_added_listed_and_removed_without_a_gateway(home):
    home.configure(STANDUP)
    assert [one["name"] for one in home.json("schedule", "list")] == ["standup"]
    assert not home.state.exists()

    cron = ("--cron", "30 8 * * *", "--timezone", "Asia/Seoul")
    done = home.run("schedule", "add", "Check\x1b[2J", *TO, *cron, "--name", "check")
    assert done.stdout.startswith("Added check: cron 30 8 * * * in Asia/Seoul, next at ")
    assert done.stdout.endswith(" 08:30:00+09:00.\n")
    assert "No gateway is running" in done.stderr
    once = home.json("schedule", "add", "Remind", *TO, "--at", "2999-01-01T09:00Z")
    beat = home.json("schedule", "add", "Beat", *TO, "--every", "1s", "--agent", "coder")
    assert (once["when"], once["next_at"]) == ("once", 32472176400)
    assert (beat["when"], beat["agent"], beat["source"]) == ("every 1 s", "coder", "cli")
    assert beat["next_at"] == pytest.approx(time.time(), abs=60)

    names = [one["name"] for one in home.json("schedule", "list")]
    assert (len(names), names[0], names[-1]) == (4, beat["name"], once["name"])
    assert "Check\\x1b[2J" in home.run("schedule", "list").stdout
    for taken in ("check", "standup"):
        done = home.run("schedule", "add", "x", *TO, "--in", "1h", "--name", taken, code=1)
        assert "already" in done.stderr

    assert home.run("schedule", "remove", "check").stdout == "Removed check.\n"
    assert "no schedule check" in home.run("schedule", "remove", "check", code=1).stderr
    assert "in the config" in home.run("schedule", "remove", "standup", code=1).stderr


def test_a_running_gateway_notices_a_new_schedule_at_once(home):
    home.serve()
    started = time.monotonic()
    assert home.run("schedule", "add", "wake up", *TO, "--in", "0s").stderr == ""
    (prompt,) = eventually(home.prompts)
    assert prompt.endswith("\nwake up")
    # By itself, the timer would look again only after a minute.
    assert time.monotonic() - started < 45


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (TO, "exactly one of"),
        ((*TO, "--every", "often"), "--every must be a duration"),
        ((*TO, "--at", "2001-01-01 09:00"), "has passed"),
        ((*TO, "--in", "1h", "--agent", "codr"), "coder"),
        (("--to", "C1", "--in", "1h"), "PLATFORM:ACCOUNT:CHAT"),
        (("--to", "slack:nope:C1", "--in", "1h"), "nope"),
    ],
)
def test_a_wrong_schedule_is_explained_and_nothing_is_stored(home, arguments, cause):
    assert cause in home.run("schedule", "add", "x", *arguments, code=2).stderr
    assert not home.state.exists()
