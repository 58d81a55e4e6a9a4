import tomllib
from pathlib import Path

import pytest

from laneway.config.load import parse_config
from laneway.config.problems import ConfigError

PATH = Path("/etc/laneway.toml")
CODER = 'agents.coder.preset = "demo"\n'


def slack(name, more=""):
    tokens = f'bot_token = "xoxb-secret-{name}"\napp_token = "xapp-secret-{name}"'
    return f'[accounts.{name}]\nplatform = "slack"\n{tokens}\n{more}\n'


def telegram(name, more=""):
    return f'[accounts.{name}]\nplatform = "telegram"\ntoken = "1:secret-{name}"\n{more}\n'


def problems(text):
    try:
        parse_config(tomllib.loads(CODER + text), PATH)
    except ConfigError as error:
        assert str(error).startswith(str(PATH))
        assert "secret" not in str(error)
        return [str(problem) for problem in error.problems]
    return []


def server(name, keys):
    return f'agents.x = {{preset = "demo", mcp.{name} = {{{keys}}}}}'


MAIN = 'sessions.dm_scope = "main"\n'
CASES = [
    ("sesions = {}", "sesions", 'Did you mean "sessions"?'),
    ('sessions.dmScope = "main"', "sessions.dmScope", 'Did you mean "dm_scope"?'),
    ('dm_scope = "main"', "dm_scope", "It belongs under [sessions]"),
    ('turns.state_dir = "x"', "turns.state_dir", "Move it to the top"),
    ('sessions.threads = "seperate"', "sessions.threads", 'Did you mean "separate"?'),
    ('sessions.threads = "xoxb-secret"', "sessions.threads", '"shared", "separate", "serial"'),
    ('sessions.idle_after = "soon"', "sessions.idle_after", "a duration such as"),
    ("sessions.idle_after = inf", "sessions.idle_after", "must be between"),
    ('turns.timeout = "0s"', "turns.timeout", "more than 0"),
    ("turns.max_concurrent = 0", "turns.max_concurrent", "1 or more"),
    ("turns.max_concurrent = true", "turns.max_concurrent", "not true or false"),
    (server("t", ""), "agents.x.mcp.t", "either a url or a command"),
    (server("t", 'command = "t", headers = {A = "secret"}'), "agents.x.mcp.t", "with a url"),
    (server("laneway_x", 'url = "https://example.com"'), "agents.x.mcp.laneway_x", "begin with"),
    ('agents.x = {protocol = "plain", command = "cat", model = "m"}', "agents.x.model", "plain"),
    ("turns = 4", "turns", "must be a table"),
    ('database = "mysql://u:secret@h/d"', "database", "postgresql://"),
    ('state_dir = "${"', "state_dir", "names no variable"),
    ('state_dir = "a\\u0000"', "state_dir", "NUL"),
    ('agents.b.cwd = "."', "agents.b", "names nothing to run"),
    ('agents.b.presett = "demo"', "agents.b.presett", 'Did you mean "preset"?'),
    ('agents.b.command = "say \'secret"', "agents.b.command", "open quote"),
    ("agents.b.command = []", "agents.b.command", "names no program"),
    ('agents.coder.protocol = "plain"', "agents.coder", "takes a command"),
    ('agents.coder.env."A=B" = "secret"', 'agents.coder.env."A=B"', "variable's name"),
    ('agents.preset = "demo"', "agents.preset", "[agents.NAME]"),
    ('agents."a:b".preset = "demo"', 'agents."a:b"', "can't be a name"),
    ('accounts.a.token = "secret"', "accounts.a.platform", "is missing"),
    ('accounts.a.platform = "slak"', "accounts.a.platform", 'Did you mean "slack"?'),
    ('accounts.a.platform = "discord"', "accounts.a.token", "is missing"),
    ('accounts.a = {platform = "discord", token = "Bot secret"}', "accounts.a.token", "a space"),
    ('accounts.a = {platform = "discord", token = "${UNSET_}"}', "accounts.a.token", "UNSET_"),
    (telegram("a", 'bot_token = "secret"'), "accounts.a.bot_token", 'Did you mean "token"?'),
    (telegram("a", 'api_url = "ftp://u:secret@h"'), "accounts.a.api_url", "https://"),
    (telegram("a", 'allow = "telegram:42"'), "accounts.a.allow", 'Write "42"'),
    (telegram("a", "allow = [1, true]"), "accounts.a.allow[2]", "in quotes"),
    (telegram("direct"), "accounts.direct", "reserved"),
    (telegram("terminal"), "accounts.terminal", "reserved"),
    (telegram("a") + telegram("b").replace("-b", "-a"), "accounts.b.token", "accounts.a.token"),
    (slack("a").replace("xoxb-s", "xapp-1s"), "accounts.a", "mixed up"),
    ('[bindings]\nchat = "C1"', "bindings", "[[bindings]]"),
    ('[[bindings]]\nagents = "codr"', "bindings[1].agents", 'Did you mean "coder"?'),
    ('[[bindings]]\non_call = "x"', "bindings[1].on_call", "Choose from: coder"),
    ("[[bindings]]\nagents = []", "bindings[1].agents", "is empty"),
    ('[[bindings]]\nagents = ["coder", "coder"]', "bindings[1].agents", "twice"),
    (slack("work") + '[[bindings]]\naccount = "wrok"', "bindings[1].account", '"work"?'),
    ('[[bindings]]\nplatform = "Slack"', "bindings[1].platform", 'Did you mean "slack"?'),
    (
        slack("a") + '[[bindings]]\naccount = "a"\nplatform = "discord"',
        "bindings[1].platform",
        "is on slack",
    ),
    ('[[bindings]]\nthread = "1"', "bindings[1].thread", "Add chat"),
    ('[[bindings]]\nchat = "C1"\nthread = 1700.10', "bindings[1].thread", "in quotes"),
    ('[[bindings]]\nchat = ""', "bindings[1].chat", "is empty"),
    ('[[bindings]]\nchat = "*"', "bindings[1].chat", "remove this key"),
    ('[[bindings]]\nsplit = "weekly"', "bindings[1].split", '"daily", or a duration'),
    ('[[bindings]]\ntimezone = "UTC"', "bindings[1].timezone", 'without split = "daily"'),
    ('[[bindings]]\nsplit = "daily"\ntimezone = "Asia/Soul"', "bindings[1].timezone", "Seoul"),
    ('[[bindings]]\nsplit = "daily"\ntimezone = "../x"', "bindings[1].timezone", "not a time"),
    ('[[bindings]]\nplatform = "local"\nthreads = "serial"', "bindings[1].threads", "never share"),
    ('people.alice = "42"', "people.alice", "PLATFORM:ID"),
    ('people.alice = "telgram:42"', "people.alice", 'Did you mean "telegram"?'),
    ('people.telegram = "telegram:42"\n' + telegram("a"), "people.telegram", "reserved"),
    ('people."*" = "telegram:42"', 'people."*"', "can't be a name"),
    ('people = {a = "slack:U1", b = "slack:w/U1"}\n' + slack("w"), "people.b", "is also a"),
    ('people.a = "slack:U1"\n' + slack("v") + slack("w"), "people.a", "one of: v, w"),
    (MAIN + telegram("a", "allow = [1, 2]"), "sessions.dm_scope", "telegram:1, telegram:2"),
    (MAIN + telegram("a", 'allow = "*"'), "sessions.dm_scope", "everyone"),
    (MAIN + telegram("a", "allow = 1\nadmins = 2"), "sessions.dm_scope", "share_main"),
    (MAIN + telegram("a", "allow = 1") + slack("b", "allow = 1"), "sessions.dm_scope", "slack:b/1"),
    (MAIN + telegram("a", "allow = 1") + "[[bindings]]\nallow = 2", "sessions.dm_scope", ":2"),
    (telegram("a", 'dm_scope = "main"\nallow = [1, 2]'), "accounts.a.dm_scope", "share_main"),
]


@pytest.mark.parametrize(("text", "key", "fix"), CASES, ids=[key for _, key, _ in CASES])
def test_a_fault_names_its_key_and_its_fix(text, key, fix):
    [problem] = problems(text)
    assert problem.startswith(f"{key}: ")
    assert fix in problem


@pytest.mark.parametrize(
    "text",
    [
        MAIN + "sessions.share_main = true\n" + telegram("a", 'allow = "*"'),
        MAIN + telegram("a", "allow = 1") + telegram("b", "admins = 1"),
        MAIN + telegram("a", "allow = 1") + telegram("b", 'dm_scope = "main"\nallow = 2'),
        MAIN + telegram("a", "allow = 1") + '[[bindings]]\npeer = 1\nallow = "*"',
        MAIN
        + 'people.alice = ["telegram:1", "slack:U1"]\n'
        + telegram("a", 'allow = [1, "alice"]')
        + slack("b", 'allow = "U1"'),
        'people.a = "slack:U1"\n' + slack("v", 'team = "T"') + slack("w", 'team = "T"'),
        'people = {a = "slack:v/U1", b = "slack:w/U1"}\n' + slack("v") + slack("w"),
    ],
)
def test_near_misses_are_accepted(text):
    assert problems(text) == []


def test_faults_of_every_kind_come_at_once():
    found = problems(
        'state_dir = "${UNSET_}"\nturns.timout = "1h"\nsessions.threads = 1\n'
        '[[bindings]]\nagents = "nobody"'
    )
    keys = {problem.partition(":")[0] for problem in found}
    assert keys == {"state_dir", "turns.timout", "sessions.threads", "bindings[1].agents"}
