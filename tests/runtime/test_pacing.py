"""A limit on one thing holds up nothing else. The clock here is one that only sleeping moves."""

import asyncio
from types import SimpleNamespace

import pytest

from laneway.domain.conversation import Address
from laneway.platforms.discord.adapter import Discord
from laneway.platforms.telegram.adapter import Telegram
from laneway.runtime.outbound import pacing
from tests.standins.telegram_rules import FloodControl

GROUP = Address("telegram", "tg", "-100", "7")


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)

    async def sleep(seconds):
        clock.now += max(seconds, 1e-6)

    monkeypatch.setattr(pacing, "monotonic", lambda: clock.now)
    monkeypatch.setattr(pacing, "asyncio", SimpleNamespace(sleep=sleep, Lock=asyncio.Lock))
    return clock


@pytest.fixture
def telegram():
    return pacing.Pacer(Telegram("tg", token="1:a", api_url=None), enabled=True)


@pytest.mark.parametrize("urgent", [True, False])
async def test_a_group_used_to_the_full_stays_within_telegrams_limit(clock, telegram, urgent):
    flood = FloodControl()
    for _ in range(200):
        await telegram.take(GROUP, "send", urgent=urgent)
        flood.count(GROUP.chat, clock.now)
    assert clock.now - 1000 < 200 / 17 * 60


async def test_after_any_amount_of_progress_eight_answers_go_out_in_seconds(clock, telegram):
    for _ in range(50):
        async with telegram.spare_call(GROUP, "edit"):
            await telegram.take(GROUP, "edit")
    began = clock.now
    for _ in range(8):
        await telegram.take(GROUP, "send", urgent=False)
    assert clock.now - began < 7


async def test_answers_leave_a_groups_last_calls_to_questions(clock, telegram):
    for _ in range(18):
        await telegram.take(GROUP, "send", urgent=False)
    began = clock.now
    await telegram.take(GROUP, "send")
    assert clock.now - began <= 1


async def test_a_429_pauses_one_discord_thread_but_a_whole_telegram_group(clock, telegram):
    discord = pacing.Pacer(Discord("dc", token="a", api_url=None), enabled=True)
    for pacer, waits in (discord, 0), (telegram, 100):
        began = clock.now
        pacer.pause(Address("any", "any", "-100", "1"), "send", 100)
        await pacer.take(Address("any", "any", "-100", "2"), "send")
        assert clock.now - began == waits
