"""Slack's sessions and Telegram's drafts, with the real gateway, and what stands in for them."""

import time

import pytest

from tests.e2e.rig import PROGRESS, STANDINS, Office
from tests.runtime.rig import until


@pytest.fixture
async def slack(tmp_path):
    async with STANDINS["slack"]() as standin:
        yield Office(standin, tmp_path)


@pytest.fixture
async def telegram(tmp_path):
    async with STANDINS["telegram"]() as standin:
        yield Office(standin, tmp_path)


def statuses(office, said):
    return office.standin.sessions.get(said.id, {}).get("statuses", [])


async def press_stop(office, said, user):
    event = {"type": "agent_session_stopped", "channel": said.chat, "user": user}
    event |= {"thread_ts": said.id, "event_ts": f"{time.time():.6f}", "streaming_message_ts": []}
    await office.standin.app(office.bot).tell(event)


async def test_a_slack_thread_has_a_title_a_status_and_its_owners_stop_button(slack):
    slack.standin.is_agent = True
    script = f"do: wait {slack.gate} ; ask execute make ; sleep 60"
    async with slack.open():
        said = await slack.say(script)
        await until(lambda: statuses(slack, said) == ["processing"], 30)
        assert slack.standin.sessions[said.id]["title"].startswith("do: wait")
        slack.gate.touch()
        await slack.answer("asks for permission")
        await until(lambda: statuses(slack, said)[-1] == "suspended")
        await slack.say("!allow", thread=said.id)
        await until(lambda: statuses(slack, said)[-1] == "processing")

        await press_stop(slack, said, slack.bob)
        await slack.answer("Only a turn's owner")
        await press_stop(slack, said, slack.alice)
        await slack.answer("Stopped by")
        await until(lambda: statuses(slack, said)[-1] == "active")

        await slack.standin.edit(slack.bot, said, "other words")
        await until(lambda: slack.standin.sessions[said.id]["title"] == "other words")
        chat = slack.standin.chats[said.chat]
        deleted = chat.change(chat.messages[said.id], slack.standin.next_ts(), subtype="tombstone")
        await slack.standin.app(slack.bot).tell(deleted)
        await until(lambda: slack.standin.sessions[said.id]["title"] == "Conversation")

        crashed = await slack.say("do: sleep 60")
        await until(lambda: statuses(slack, crashed))
        await slack.served.kill()
        await slack.restart()
        await until(lambda: statuses(slack, crashed) == ["processing", "active"])


async def test_a_slack_app_that_is_no_agent_works_as_before_and_is_asked_once(slack):
    async with slack.open():
        for word in "one", "two":
            await slack.say(f"do: sleep 1 ; say {word}")
            await slack.answer(word)
        await until(lambda: sum("✓ Done" in post.text for post in slack.standin.posts) == 2)
    assert slack.standin.api.calls["agents.sessions.setStatus"] == 1


async def test_a_telegram_direct_chat_gets_drafts_with_a_stop_button(telegram):
    standin = telegram.standin
    chat = standin.direct(telegram.bot, telegram.alice)
    async with telegram.open():
        await telegram.say(f"do: say so far ; wait {telegram.gate}", chat=chat)
        await standin.until(lambda: any("so far" in text for _, _, text in standin.drafts))
        telegram.gate.touch()
        await telegram.answer("so far")
        assert len({draft for _, draft, _ in standin.drafts}) == 1

        standin.drafts.clear()
        await telegram.say("do: sleep 60", chat=chat)
        ((_, draft, _), *_) = await standin.until(lambda: standin.drafts)
        stopped = {"chat": {"id": int(chat), "type": "private", "first_name": "Al"}}
        standin.updates(telegram.bot).put(
            "stopped_message_generation", stopped | {"draft_id": draft}
        )
        await telegram.answer("Stopped by Al")

        await telegram.say("do: sleep 1 ; say NO_REPLY", chat=chat)
        await telegram.answer("✓ Done, with no reply")
    assert len(standin.posts) == 3


async def test_without_drafts_a_direct_chat_gets_a_progress_message(telegram):
    telegram.standin.lacks = {"sendMessageDraft"}
    async with telegram.open():
        chat = telegram.standin.direct(telegram.bot, telegram.alice)
        await telegram.say(f"do: wait {telegram.gate} ; say x", chat=chat)
        progress = await telegram.standin.post_with(PROGRESS)
        telegram.gate.touch()
        assert await telegram.standin.post_with("✓ Done") is progress
