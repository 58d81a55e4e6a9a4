import time
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from laneway.config.load import parse_config
from laneway.config.problems import ConfigError
from laneway.domain.timetable import Timetable, moment

BERLIN = "Europe/Berlin"
NOW = datetime.fromisoformat("2026-10-23 12:00+02:00").timestamp()


def runs(cron, start, count, timezone=BERLIN):
    timetable, now = Timetable(cron, timezone=timezone), datetime.fromisoformat(start).timestamp()
    return [moment(now := timetable.next_after(now + 0.2), timezone)[5:] for _ in range(count)]


def test_nine_stays_nine_when_the_clocks_change():
    assert runs("0 9 * * 1-5", "2026-10-23 09:00+02:00", 1) == ["10-26 09:00:00+01:00"]


def test_a_time_in_the_repeated_hour_comes_once():
    expected = ["10-25 02:30:00+02:00", "10-26 02:30:00+01:00"]
    assert runs("30 2 * * *", "2026-10-24 12:00+02:00", 2) == expected
    assert runs("30 2 * * *", "2026-10-25 02:10+01:00", 1) == expected[1:]


def test_a_time_in_the_missing_hour_comes_right_after_it():
    expected = ["03-29 03:00:00+02:00", "03-30 02:30:00+02:00"]
    assert runs("30 2 * * *", "2026-03-28 12:00+01:00", 2) == expected


def test_a_cron_for_every_hour_goes_on_through_the_repeated_one():
    times = [run[6:] for run in runs("30 * * * *", "2026-10-25 02:00+02:00", 3)]
    assert times == ["02:30:00+02:00", "02:30:00+01:00", "03:30:00+01:00"]


@pytest.mark.parametrize("start", ["2026-03-28 12:00+01:00", "2026-10-24 12:00+02:00"])
def test_the_machines_own_zone_gives_one_run_a_day_too(start, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", BERLIN)
        time.tzset()
        days = [int(run[3:5]) for run in runs("30 2 * * *", start, 2, None)]
    time.tzset()
    assert days == [int(start[8:10]) + 1, int(start[8:10]) + 2]


@settings(max_examples=30)
@given(
    st.sampled_from([BERLIN, "America/New_York", "America/Santiago", "Australia/Lord_Howe"]),
    st.integers(0, 3),
    st.sampled_from([0, 15, 30, 59]),
)
def test_a_daily_cron_runs_once_on_every_day_of_a_year(zone, hour, minute):
    first = datetime(2026, 1, 1, tzinfo=ZoneInfo(zone))
    days = [
        run[:5] for run in runs(f"{minute} {hour} * * *", str(first - timedelta(0, 1)), 365, zone)
    ]
    assert days == [f"{first + timedelta(days=n):%m-%d}" for n in range(365)]


def test_a_one_off_time_is_read_in_the_given_zone_unless_it_has_an_offset():
    def at(text):
        return moment(Timetable.asked_for(NOW, "", None, text, None, "Asia/Seoul").at, "UTC")

    assert at("2026-10-24 09:00") == "2026-10-24 00:00:00+00:00"
    assert at("2026-10-24T09:00Z") == "2026-10-24 09:00:00+00:00"


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"cron": "daily"}, "five fields"),
        ({"cron": "61 9 * * *"}, "five fields"),
        ({"cron": "0 24 * * *"}, "five fields"),
        ({"cron": "0 0 31 2 *"}, "cron"),
        ({"cron": "0 0 */31 2 1#2"}, "never comes"),
        ({"cron": "0 9 * * *", "timezone": "Mars/Base"}, "timezone must be"),
        ({"after": 5, "timezone": "../x"}, "timezone must be"),
        ({"every": 0.5}, "at least 1 s"),
        ({"at": "tomorrow"}, "a date and a time"),
        ({"at": "9999-12-31 23:59"}, "year 2999"),
        ({"at": "2026-10-22 09:00"}, "has passed"),
        ({"at": "2027-01-01 09:00", "after": 5}, "not both"),
    ],
)
def test_a_wrong_time_is_explained(asked, cause):
    unset = {"cron": "", "every": None, "at": "", "after": None, "timezone": ""}
    with pytest.raises(ValueError, match=cause):
        Timetable.asked_for(NOW, **unset | asked)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"to": None}, r"\.to: "),
        ({"to": "telegram:nope:1"}, "nope"),
        ({"to": "slack:bot:1"}, "must start with telegram:bot"),
        ({"agent": "nope"}, "nope"),
        ({"cron": "0 9 * * *"}, "needs either"),
        ({"cron": "0 9 * *", "every": None}, "five fields"),
        ({"timezone": "UTC"}, "no effect without cron"),
        ({"name": "first"}, "is taken"),
    ],
)
def test_a_wrong_schedule_in_the_config_is_explained(change, problem):
    first = {"name": "first", "every": "1h", "prompt": "x", "to": "telegram:bot:1"}
    second = {key: value for key, value in {**first, "name": "second", **change}.items() if value}
    config = {
        "agents": {"a": {"preset": "demo"}},
        "accounts": {"bot": {"platform": "telegram", "token": "1:a"}},
        "schedules": [first, second],
    }
    with pytest.raises(ConfigError, match=problem):
        parse_config(config, Path("/laneway.toml"))


@pytest.mark.parametrize("when", [Timetable("0 0 * * *", timezone="UTC"), Timetable(every=86400)])
@pytest.mark.parametrize(("planned", "due"), [(10, 10), (11, 11), (12, 10), (4000, 10)])
def test_a_clock_that_went_back_repeats_no_recent_run_and_waits_out_no_leap(when, planned, due):
    assert when.corrected(10 * 86400 - 2, planned * 86400) == due * 86400


def test_a_single_run_keeps_its_time_whatever_the_clock_did():
    assert Timetable(at=9e9).corrected(0, 9e9) == 9e9
