"""`init` and `doctor`. Every account here has a stand-in's address as its `api_url`."""

import asyncio
import json
import re
import tomllib

from tests.cli.bots import only, run, table
from tests.cli.harness import Tty
from tests.standins.telegram import TelegramStandIn
from tests.support import scripted_agent

VARIABLES = {"bot_token": "BOT_TOKEN", "app_token": "APP_TOKEN", "token": "BOT_TOKEN"}


def tokens(chat):
    prefix, config = chat.platform.upper(), chat.bot.config
    return {f"{prefix}_{name}": config[key] for key, name in VARIABLES.items() if key in config}


def init(chat):
    return ("init", "--api-url", chat.bot.config["api_url"])


async def examine(home, *flags, code):
    (home.path / "laneway.toml").chmod(0o600)
    return json.loads((await run(home, "doctor", "--json", *flags, code=code)).stdout)


def faults(report, subject, level="problem"):
    found = [f for f in report["findings"] if f["subject"] == subject and f["level"] == level]
    assert all(finding["fix"] for finding in found)
    return " ".join(f"{finding['text']} {finding['fix']}" for finding in found)


async def test_a_newcomer_gets_from_nothing_to_an_answer(fresh, chat):
    user = chat.user(1)
    direct = chat.direct(chat.bot, user)
    with Tty(fresh, *init(chat)) as tty:

        async def answer(question, text):
            await asyncio.to_thread(tty.expect, question)
            tty.type(f"{text}\n")

        await answer("[telegram]: ", chat.platform)
        for typo in ("x", ""):
            for token in tokens(chat).values():
                await answer("not shown: ", token + typo)
            if typo:
                await answer("[retype]: ", "")
        (code,) = re.findall(r"message: (\d{8})", await asyncio.to_thread(tty.expect, "skips this"))
        stranger = chat.user(2)
        await chat.say(chat.bot, chat.direct(chat.bot, stranger), stranger, "me first")
        await chat.say(chat.bot, chat.channel(), stranger, code)
        await chat.say(chat.bot, direct, user, code)
        await asyncio.to_thread(tty.expect, "starts the bot")
        assert await asyncio.to_thread(tty.process.wait, 30) == 0

    text = fresh.config.read_text()
    assert tomllib.loads(text)["accounts"][chat.platform]["admins"] == [user]
    assert not any(token in text + tty.raw for token in tokens(chat).values())
    assert fresh.config.with_suffix(".env").stat().st_mode & 0o777 == 0o600

    await run(fresh, "config", "set", "server.listen", "127.0.0.1:0")
    await asyncio.to_thread(fresh.serve)
    await chat.until(lambda: chat.is_connected(chat.bot))
    await chat.say(chat.bot, direct, user, "first words")
    await chat.post_with("first words")
    assert not any(code in post.text for post in chat.posts)


async def test_init_needs_no_prompts_and_never_overwrites(fresh, chat):
    command = (
        *init(chat),
        "--platform",
        chat.platform,
        "--admin",
        chat.user(1),
        "--agent",
        "codex",
    )
    assert "BOT_TOKEN" in (await run(fresh, *command, code=2)).stderr
    fresh.env |= tokens(chat) | {"OPENAI_API_KEY": "model-key"}
    written = json.loads((await run(fresh, *command, "--json")).stdout)
    assert written["accounts"] == {chat.platform: [chat.user(1)]}
    assert "OPENAI_API_KEY=model-key" in fresh.config.with_suffix(".env").read_text()
    assert "exists" in (await run(fresh, *command, code=2)).stderr


@only(TelegramStandIn)
async def test_init_writes_nothing_for_a_refused_token(fresh, chat):
    fresh.env["TELEGRAM_BOT_TOKEN"] = "1:wrong"
    assert "BotFather" in (await run(fresh, *init(chat), "--platform", "telegram", code=1)).stdout
    assert not fresh.config.parent.exists()


def test_init_finds_an_installed_agent(fresh):
    (fresh.path / "bin").mkdir()
    (fresh.path / "bin/gemini").touch(mode=0o755)
    assert fresh.json("init", "--cwd", ".")["agents"] == {"coder": "gemini"}
    assert fresh.json("config", "get", "agents.coder.cwd") == str(fresh.path)


async def test_doctor_disturbs_no_running_gateway(home, chat):
    user = chat.user(1)
    home.configure(table(chat, allow=[user]))
    gateway = await asyncio.to_thread(home.serve)
    await chat.until(lambda: chat.is_connected(chat.bot))
    direct = chat.direct(chat.bot, user)
    await chat.say(chat.bot, direct, user, f"do: wait {home.gate} ; say finished")
    report = await examine(home, code=0)
    assert any("knows the bot" in finding["text"] for finding in report["findings"])
    home.gate.touch()
    await chat.post_with("finished")
    gateway.terminate()
    log = (await asyncio.to_thread(gateway.communicate))[1]
    assert "ERROR" not in log


async def test_doctor_names_a_refused_token_and_never_shows_it(home, chat):
    home.configure(table(chat))
    chat.revoke(chat.bot)
    report = await examine(home, "--no-ask", code=1)
    assert "token" in faults(report, "account home")
    assert not any(token in str(report) for token in tokens(chat).values())
    assert not home.state.exists()
    assert not home.prompts()


async def test_doctor_finds_each_platforms_settings(home, chat):
    home.configure(table(chat))
    if chat.platform == "slack":
        chat.app(chat.bot).missing_scopes = {"chat:write", "files:read"}
        problem, warning = "chat:write, files:read", ""
    elif chat.platform == "telegram":
        chat.updates(chat.bot).webhook = True
        problem, warning = "deleteWebhook", "/setprivacy"
    else:
        app = chat.tokens[chat.bot.config["token"]]
        app.may_read_content, app.servers = False, 0
        problem, warning = "Message Content Intent", f"client_id={app.id}"
    report = await examine(home, "--no-ask", code=1)
    assert problem in faults(report, "account home")
    assert warning in faults(report, "account home", "warning")
    assert "secret-path" not in str(report)
    assert not chat.is_connected(chat.bot)


async def test_doctor_tries_each_agent(home):
    dying = json.dumps([scripted_agent.command()[0], "-c", "exit('no licence')"])
    home.configure(f'agents.missing.preset = "codex"\nagents.dying.command = {dying}\n')
    report = await examine(home, code=1)
    assert "npm install -g @agentclientprotocol/codex-acp" in faults(report, "agent missing")
    assert "no licence" in faults(report, "agent dying")
    assert not faults(report, "agent coder")
    assert len(home.prompts()) == 1


async def test_doctor_looks_at_the_machine(home):
    home.configure(
        'accounts.home = { platform = "telegram", token = "${UNSET}", '
        'api_url = "http://127.0.0.1:1" }'
    )
    home.state.mkdir(mode=0o755)
    (home.state / "laneway.db").write_text("not a database, but long enough to be read " * 99)
    (home.path / "laneway.env").touch(mode=0o644)
    report = await examine(home, "--no-ask", code=1)
    assert "UNSET" in faults(report, "config")
    assert "db restore" in faults(report, "database")
    assert re.search("chmod 700 .*state.*chmod 600 .*laneway.env", faults(report, "files"))
    assert "isn't installed" in faults(report, "git", "warning")
    assert "bubblewrap" in faults(report, "sandbox", "warning")


async def test_doctor_says_who_shares_a_session(home):
    def account(name, platform, allow):
        keys = f'token = "${{UNSET_{name}}}", api_url = "http://127.0.0.1:1", allow = {allow}'
        return f'accounts.{name} = {{ platform = "{platform}", {keys} }}\n'

    home.configure(
        'sessions.dm_scope = "per-peer"\npeople.alice = ["telegram:1", "discord:2"]\n'
        + account("a", "telegram", ["alice", "5"])
        + account("b", "discord", ["2", "5"])
    )
    first, second, *_ = (await examine(home, "--no-ask", code=1))["sharing"]
    assert first.endswith(": alice (1) on a, alice (2) on b")
    assert second.startswith("all other direct messages")
