"""Each real adapter, while the database takes no message."""

import pytest

from laneway.app import platform_for, running
from laneway.config.schema import Config
from laneway.domain.errors import StoreError
from laneway.runtime.inbound import account
from laneway.store.chats import messages
from tests.runtime.rig import Rig, until
from tests.standins.discord import DiscordStandIn
from tests.standins.slack import SlackStandIn
from tests.standins.telegram import TelegramStandIn


@pytest.mark.parametrize("kind", [SlackStandIn, TelegramStandIn, DiscordStandIn])
async def test_a_message_that_cant_be_stored_comes_back_and_is_answered_once(
    kind, tmp_path, monkeypatch
):
    refusals, record = [], messages.record

    def refuse_at_first(tx, message, *more):
        if message.text.endswith("heron") and len(refusals) < 4:
            refusals.append(message.id)
            raise StoreError("the disk is full")
        record(tx, message, *more)

    monkeypatch.setattr(messages, "record", refuse_at_first)
    monkeypatch.setattr(account, "_STORE_PAUSE", 0.1)
    async with kind(strict=False) as standin:
        bot, user = standin.add_bot("work"), standin.user(1)
        config = Config.model_validate(
            {
                "state_dir": tmp_path / "state",
                "server": {"listen": "127.0.0.1:0"},
                "agents": {"coder": Rig(tmp_path, None).agent(sandbox="none")},
                "accounts": {"work": bot.config | {"allow": ["*"], "pace": False}},
                "turns": {"progress": "quiet"},
            }
        )
        platforms = {"work": platform_for("work", config.accounts["work"], config.state_dir)}
        async with running(config, platforms, spare=False) as gateway:
            await until(lambda: not gateway.connections.inboxes["work"].problem)
            for word in ("first", "heron"):
                await standin.say(bot, standin.direct(bot, user), user, f"do: say {word}")
                await standin.post_with(word)
    assert len(refusals) == 4
    assert [post.text for post in standin.posts] == ["first", "heron"]
