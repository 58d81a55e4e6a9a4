import re
from importlib.metadata import version

import pytest

from laneway.store.chats import pairing
from laneway.store.database import Database

SLACK = '[accounts.work]\nplatform = "slack"\nbot_token = "${BOT}"\napp_token = "${APP}"\n'


def resolve(home, ref, *more):
    return home.json("sessions", "resolve", "--ref", ref, *more)


def test_version(home):
    assert home.run("--version").stdout == f"laneway {version('laneway')}\n"


def test_reports_need_no_tokens_and_create_no_state(home):
    home.configure(SLACK + 'allow = "U1"')
    route = resolve(home, "slack:work:U1", "--chat", "C:1", "--thread", "1700.10")

    assert {name: route[name] for name in ("agent", "session", "lane", "address", "access")} == {
        "agent": "coder",
        "session": "agent:coder:slack:work:chat:C%3A1",
        "lane": "lane:coder:slack:work:chat:C%3A1:thread:1700.10",
        "address": "slack:work:C%3A1:1700.10",
        "access": "member",
    }
    assert home.json("sessions", "list") == []
    assert home.json("pair") == {"pending": [], "paired": []}
    assert not home.state.exists()


def test_resolve_with_no_agents_and_no_accounts(home):
    (home.path / "laneway.toml").write_text(
        'sessions.dm_scope = "per-peer"\npeople.alice = ["slack:U1", "telegram:42"]'
    )
    assert resolve(home, "telegram:any:42")["session"] == "agent:demo:direct:alice"
    assert resolve(home, "slack:any:U1", "--agent", "x")["session"] == "agent:x:direct:alice"
    text = home.run("sessions", "resolve", "--ref", "discord:any:42").stdout
    assert "agent:demo:direct:discord:42" in text
    assert 'dm_scope = "per-peer"' in text


def test_resolve_shows_every_agent_that_answers(home):
    home.configure('agents.b.preset = "demo"\n[[bindings]]\nchat = -1\nagents = ["b", "coder"]')
    route = resolve(home, "telegram:any:42", "--chat", "-1")
    assert route["lane"] == "lane:b:telegram:any:chat:-1"
    assert [other["session"] for other in route["also"]] == ["agent:coder:telegram:any:chat:-1"]


def test_resolve_applies_what_was_chosen_in_the_chat(home):
    home.configure('agents.b.preset = "demo"\n[[bindings]]\non_call = "b"')
    home.run("ask", "/agent b")
    home.run("ask", "/new")
    home.run("ask", "hello")
    [session] = home.json("sessions", "list", "--scope", "shared")
    assert session["key"] == "agent:b:local:terminal:chat:main:new:2"
    assert resolve(home, "local:terminal:alice", "--chat", "main")["session"] == session["key"]
    assert home.json("sessions", "list", "--scope", "main") == []


@pytest.mark.parametrize(
    ("args", "code", "said"),
    [
        (["sessions", "resolve", "--ref", "slack:U1"], 2, "PLATFORM:ACCOUNT:PEER"),
        (["sessions", "resolve", "--ref", "slak:work:U1"], 2, 'Did you mean "slack"?'),
        (["sessions", "resolve", "--ref", "discord:work:1"], 2, "is on slack"),
        (["sessions", "list", "--scope", "per-pear"], 2, 'Did you mean "per-peer"?'),
        (["pair", "NOSUCH"], 1, "No request has that code"),
        (["pair", "--revoke", "work:U1"], 1, "isn't paired"),
        (["pair", "--revoke", "U1"], 2, "ACCOUNT:SENDER"),
        (["serve"], 2, "accounts.work.bot_token: the variable BOT"),
    ],
)
def test_a_mistake_is_named(home, args, code, said):
    home.configure(SLACK)
    assert said in home.run(*args, code=code).stderr


def test_config_check_lists_problems(home):
    home.configure('turns.max_concurent = 2\nsessions.threads = "x"')
    report = home.json("config", "check", code=2)
    assert (report["ok"], report["path"]) == (False, str(home.path / "laneway.toml"))
    assert {p["key"] for p in report["problems"]} == {"turns.max_concurent", "sessions.threads"}


def test_config_check_warns_of_what_is_valid_but_unlikely(home):
    home.env |= {"BOT": "xoxb-secret", "APP": "xapp-secret"}
    home.configure(
        'agents.b = { preset = "codex", cwd = "absent" }\npeople.alice = "slack:wrok/U1"\n'
        f'{SLACK}[[bindings]]\naccount = "terminal"\nadmins = "alcie"'
    )
    done = home.run("config", "check")
    assert "is valid" in done.stdout
    assert re.findall(r"warning: (\S+):", done.stderr) == [
        "agents.b",
        "agents.b.cwd",
        "accounts.work.allow",
        "bindings[1].admins",
        "people.alice",
    ]
    assert "secret" not in done.stdout + done.stderr


def test_a_strangers_name_stays_in_its_cell(home):
    with Database(home.state, None) as db, db.transaction() as tx:
        code = pairing.request(tx, "work", "U1", "\x1b[2J[bold]x\nwork:U2  paired")
    _, row = home.run("pair").stdout.splitlines()
    assert code in row
    assert row.endswith("\\x1b[2J[bold]x work:U2 paired")
    assert "\x1b" not in home.run("pair", code).stdout


@pytest.mark.parametrize(
    ("args", "heavy"),
    [
        (["--version"], {"sqlalchemy", "asyncio", "rich"}),
        (["sessions", "resolve", "--ref", "slack:a:U1"], {"sqlalchemy", "rich"}),
        (["ask", "hi"], {"sqlalchemy", "rich", "prompt_toolkit"}),
    ],
)
def test_a_command_imports_only_what_it_needs(home, args, heavy):
    if args[0] == "ask":
        home.serve()
    home.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = set(re.findall(r"\| +(\w+)$", home.run(*args).stderr, re.MULTILINE))
    assert "typer" in imported
    assert imported.isdisjoint(heavy | {"aiohttp", "slack_sdk", "acp", "alembic"})
