import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from laneway.config.load import load_config
from laneway.domain.conversation import Conversation
from laneway.domain.routing import route
from laneway.domain.turns import Options, Turn
from laneway.store.database import Database
from laneway.store.work import moves
from tests.cli.harness import Tty, finish, read_until
from tests.standins.telegram import TelegramStandIn

ACCOUNTS = """\
accounts.one = { platform = "discord", token = "${ONE}", api_url = "http://127.0.0.1:1" }
accounts.two = { platform = "discord", token = "literal-token", api_url = "http://127.0.0.1:1" }
"""


@pytest.fixture
def talked(home):
    """A home in which one person wrote to two bots, and a channel has three threads."""
    home.configure(ACCOUNTS)
    config = load_config(home.path / "laneway.toml", unused_secrets=["accounts"])
    said = [Conversation("discord", account, "D", "7", direct=True) for account in ("one", "two")]
    said += [Conversation("discord", "one", "9", "7", thread=t, private=t == "P") for t in "ABP"]
    with Database(home.state, None) as db, db.transaction() as tx:
        for where in said:
            found = route(config.rules, where, {})
            at = found.placement
            key = ("coder", at.audience, at.scope, at.place, 1, found.address)
            options = Options(private=where.private)
            moves.add(tx, Turn(*key, "7", "7", "7", "m", "hi", options=options), "gateway")
    return home


def test_get_shows_values_and_defaults_and_masks_secrets(home):
    home.configure(ACCOUNTS)
    assert home.run("config", "get", "session.dmScope").stdout == "per-account-channel-peer\n"
    assert home.run("config", "get", "pool.spare").stdout == "false\n"
    assert home.json("config", "get", "accounts.two")["token"] == "********"
    assert "literal-token" not in home.run("config", "get").stdout
    assert '"threads"' in home.run("config", "get", "sessions.thread", code=2).stderr


def test_an_invalid_result_is_not_written(home):
    before = (home.path / "laneway.toml").read_text()
    assert "whole number" in home.run("config", "set", "pool.max_idle", "few", code=2).stderr
    assert (home.path / "laneway.toml").read_text() == before


def test_changes_made_at_once_are_all_kept(home):
    keys = ["turns.max_concurrent", "pool.max_idle", "chains.max_hops"]
    for process in [home.start("config", "set", key, "7") for key in keys]:
        finish(process)
    assert (home.path / "laneway.toml").read_text().count("= 7") == 3


def test_a_value_may_start_with_a_dash_and_the_file_may_be_new(home):
    home.run("config", "set", "bindings[1].chat", "-1001", "--config", "new.toml")
    assert (home.path / "new.toml").read_text().split() == ["[[bindings]]", "chat", "=", "-1001"]


def test_a_merge_is_shown_and_written_without_a_terminal(talked):
    shown = talked.run("config", "set", "conversationRuntime.dmScope", "per-channel-peer").stdout
    assert "2 sessions into 1:\n  discord:direct:7\n    from discord:one:direct:7\n" in shown
    assert 'dm_scope = "per-channel-peer"' in (talked.path / "laneway.toml").read_text()


@pytest.mark.parametrize(
    "change",
    [
        ("sessions.threads", "separate"),
        ("accounts.one.threads", "separate"),
        ("bindings[1]", '{ chat = "9", threads = "separate" }'),
    ],
)
def test_a_split_leaves_private_threads_out(talked, change):
    before = (talked.path / "laneway.toml").read_text()
    result, chat = talked.json("config", "set", *change, "--dry-run"), "discord:one:chat:9"
    assert result["sessions"]["splits"] == {chat: [f"{chat}:thread:A", f"{chat}:thread:B"]}
    assert (talked.path / "laneway.toml").read_text() == before


@pytest.mark.parametrize(("answer", "code"), [("n", 1), ("y", 0)])
def test_a_terminal_is_asked_first(talked, answer, code):
    with Tty(talked, "config", "set", "sessions.threads", "serial") as tty:
        assert "the lane of 2 conversations" in tty.expect("[y/N]")
        tty.type(f"{answer}\n")
        assert tty.process.wait(30) == code
    assert ("serial" in (talked.path / "laneway.toml").read_text()) == (answer == "y")


def test_a_running_gateway_follows_set_and_sighup_and_drops_no_turn(home):
    assert "No gateway" in home.run("config", "reload", code=1).stderr
    gateway, asking = home.serve(), home.start_held("ask")
    assert "Changed: agents" in home.run("config", "set", "agents.coder.env.V", "second").stdout
    assert "second" in home.run("ask", "do: env").stdout
    assert "Restart it to change server" in home.run("config", "set", "server.hosts", "n").stdout

    home.configure("turns.max_concurent = 1")
    gateway.send_signal(signal.SIGHUP)
    assert "the old config stays in force" in read_until(gateway.stderr, '"max_concurrent"?')
    assert "second" in home.run("ask", "do: env", "--config", _only_state(home)).stdout

    home.configure()
    gateway.send_signal(signal.SIGHUP)
    read_until(gateway.stderr, "reloaded; changed: agents")
    home.gate.touch()
    assert finish(asking).stdout == "released\n"


async def test_an_account_is_added_and_its_token_replaced_in_the_secrets_file(home):
    home.configure('agents.coder.sandbox = "none"')
    await asyncio.to_thread(home.serve)
    async with TelegramStandIn() as telegram:
        users = {"first": telegram.user(1), "second": telegram.user(2)}
        allow = json.dumps([*users.values()])
        table = f'platform = "telegram", token = "${{BOT}}", api_url = "{telegram.url}"'
        for name, command in (
            ("first", ("set", "accounts.home", f"{{ {table}, allow = {allow} }}")),
            ("second", ("reload",)),
        ):
            bot, user = telegram.add_bot(name), users[name]
            (home.path / "laneway.env").write_text(f"BOT={bot.config['token']}")
            await asyncio.to_thread(home.run, "config", *command)
            await telegram.say(bot, telegram.direct(bot, user), user, f"do: say to the {name}")
            assert (await telegram.post_with(f"to the {name}")).bot == name


def test_the_gateway_says_what_only_it_can_know(home):
    home.serve()
    home.env["ONLY_HERE"] = "1"
    told = home.run("config", "set", "agents.coder.env.V", "${ONLY_HERE}", code=1).stderr
    assert "keeps its old config" in told
    assert "ONLY_HERE is not set" in told


def test_an_import_lists_its_losses_and_overwrites_nothing(home):
    (home.path / "oc.json").write_text(
        json.dumps({"session": {"dmScope": "main"}, "cron": {"a": 1}})
    )
    command = ("import", "openclaw", "oc.json", "--config", "new/laneway.toml")
    assert home.json(*command)["left_over"] == [{"key": "cron", "text": "not carried over"}]
    assert "exists" in home.run(*command, code=2).stderr
    assert home.json("config", "get", "sessions.dm_scope", *command[-2:]) == "main"


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("laneway doc", ["doctor"]),
        ("laneway config set sessions.dm", ["sessions.dm_scope"]),
        ("laneway init --platform s", ["slack"]),
    ],
)
def test_bash_completes(home, line, offered):
    script = f"""
        eval "$(laneway --show-completion)"
        COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        $(complete -p laneway | sed -E 's/.*-F ([^ ]+).*/\\1/') laneway
        echo "${{COMPREPLY[@]}}"
    """
    env = home.env | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)
    assert done.stdout.split() == offered, done.stderr


def _only_state(home):
    (path := home.path / "terminal.toml").write_text(f'state_dir = "{home.state}"')
    return path
