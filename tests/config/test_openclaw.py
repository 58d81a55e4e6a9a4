import itertools
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from laneway.config import writing
from laneway.config.openclaw.convert import convert
from laneway.config.problems import ConfigError
from laneway.domain.access import Standing, standing
from laneway.domain.conversation import Conversation
from laneway.domain.routing import route

APART = "per-account-channel-peer"


class Result:
    def __init__(self, folder, content):
        source, self.path = folder / "openclaw.json", folder / "out" / "laneway.toml"
        source.write_text(content if isinstance(content, str) else json.dumps(content))
        imported = convert(source, self.path, "demo")
        self.config = writing.create(self.path, imported.document, imported.secrets)
        self.notes = "\n".join(map(str, imported.left_over))

    def where(self, account, sender, chat=None, thread=None):
        platform = self.config.accounts[account].platform
        return Conversation(platform, account, chat or sender, sender, not chat, thread)

    def agent(self, *where):
        """None for a sender who isn't let in."""
        rules, conversation = self.config.rules, self.where(*where)
        if standing(rules, conversation) < Standing.MEMBER:
            return None
        return route(rules, conversation, {}).agents[0]


@pytest.fixture
def imported(tmp_path):
    return lambda content: Result(tmp_path, content)


def acp(agent, **more):
    return {"runtime": {"type": "acp", "acp": {"agent": agent, **more}}}


def older(scope, **binding):
    return {"conversationRuntime": {"dmScope": scope, "sessionBinding": binding}}


@pytest.mark.parametrize(
    ("content", "scope"),
    [
        ("{session: {dmScope: 'per-peer',}, /* note */}", "per-peer"),
        ({"session": {"dmScope": "main"}}, "main"),
        ({}, APART),
        (older("per-channel-peer", enabled=True, accountScoped=True), APART),
        ({"conversationRuntime": {"dmScope": "per-channel-peer"}}, APART),
        (older("per-channel-peer", accountScoped=False), "per-channel-peer"),
    ],
)
def test_session_settings_alone_import(imported, content, scope):
    result = imported(content)
    assert (result.config.sessions.dm_scope, result.notes) == (scope, "")


def test_main_for_several_people_is_not_carried_over(imported):
    result = imported(
        {"session": {"dmScope": "main"}, "channels": {"telegram": {"allowFrom": [1, 2]}}}
    )
    assert result.config.sessions.dm_scope == APART
    assert "share_main" in result.notes


def test_agents_limits_and_people(imported):
    result = imported(
        {
            "session": {
                "identityLinks": {
                    "alice": ["telegram:7", "slack:u7", "signal:1"],
                    "7": ["discord:9"],
                },
                "reset": {"mode": "idle", "idleMinutes": 45},
                "resetByChannel": {"slack": {"mode": "daily", "atHour": 4}},
                "maintenance": {"pruneAfter": "30d"},
            },
            "messages": {"queue": {"mode": "collect", "cap": 20}},
            "agents": {
                "defaults": {"maxConcurrent": 6},
                "list": [
                    {"id": "own", **acp("mine"), "tools": {"deny": ["exec"]}},
                    {"id": "Code Helper", "default": True, **acp("codex", cwd="/srv/a")},
                ],
            },
            "plugins": {
                "entries": {
                    "acpx": {"config": {"agents": {"mine": {"command": "m", "args": ["${low}"]}}}}
                }
            },
        }
    )
    config = result.config
    helper, own = config.agents.values()
    assert (helper.preset, helper.cwd, helper.send_to) == ("codex", Path("/srv/a"), ())
    assert (own.command, own.permissions) == (("m", "${low}"), "deny")
    assert (config.turns.max_concurrent, config.turns.mid_run) == (6, "collect")
    assert config.people == {"alice": ("telegram:7", "slack:U7"), "person-7": ("discord:9",)}
    assert [(b.platform, b.split) for b in config.bindings] == [(None, 2700), ("slack", "daily")]
    for key in ("alice[3]", "atHour", "session.maintenance", "messages.queue.cap", "tools"):
        assert key in result.notes


def test_tokens_of_every_kind_go_to_the_secrets_file(imported, tmp_path):
    (tmp_path / ".env").write_text("FROM_DOTENV=2:dotenv\nUNRELATED=other\n")
    (tmp_path / "token.txt").write_text("4:file\n")
    accounts = {
        "a": {"botToken": "1:literal"},
        "b": {"botToken": "${FROM_DOTENV}"},
        "c": {"botToken": {"source": "env", "provider": "default", "id": "FROM_VARS"}},
        "d": {"tokenFile": "token.txt"},
        "e": {"botToken": {"source": "exec", "provider": "vault", "id": "x"}},
        "off": {"botToken": "5:off", "enabled": False},
        "twin": {"botToken": "1:literal"},
    }
    result = imported(
        {"env": {"vars": {"FROM_VARS": "3:vars"}}, "channels": {"telegram": {"accounts": accounts}}}
    )
    tokens = [account.token.get_secret_value() for account in result.config.accounts.values()]
    assert tokens == ["1:literal", "2:dotenv", "3:vars", "4:file", "${LANEWAY_E_TOKEN}"]
    assert not any(token in result.path.read_text() + result.notes for token in tokens[:4])
    assert "UNRELATED" not in result.path.with_suffix(".env").read_text()
    assert "as LANEWAY_E_TOKEN" in result.notes


def test_includes_merge_and_a_sibling_wins(imported, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/a.json5").write_text("{session: {$include: 'b.json5', dmScope: 'per-peer'}}")
    (tmp_path / "parts/b.json5").write_text("{dmScope: 'main', reset: {idleMinutes: 5}}")
    config = imported({"$include": ["./parts/a.json5"]}).config
    assert (config.sessions.dm_scope, config.bindings[0].split) == ("per-peer", 300)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("{a: 1,\n b: }", "line 2"),
        ("", "not valid JSON5"),
        ("[]", "one object"),
        ("[" * 5000, "nested too deeply"),
        ({"$include": "openclaw.json"}, "includes itself"),
        ({"$include": "gone.json"}, "gone.json: can't be read"),
        ({"session": {"dmScope": "per-pear"}}, 'Did you mean "per-peer"'),
        ({"channels": {"slack": {"dmPolicy": "alowlist"}}}, "channels.slack.dmPolicy"),
        ({"channels": {"slack": {"allowFrom": "U1"}}}, "must be a list"),
        ({"channels": {"slack": {"enabled": "false"}}}, "true or false"),
        ({"channels": {"telegram": {"apiRoot": "nowhere"}}}, "api_url"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(imported, tmp_path, content, words):
    with pytest.raises(ConfigError, match=words):
        imported(content)
    assert not (tmp_path / "out").exists()


def test_topics_and_the_default_account(imported):
    group = {"requireMention": False, "topics": {"3": {"agentId": "b"}, "4": {"enabled": False}}}
    result = imported(
        {
            "agents": {"entries": {"a": acp("claude"), "b": acp("codex")}},
            "bindings": [
                {"agentId": "a", "match": {"channel": "telegram"}},
                {
                    "agentId": "b",
                    "acp": {"cwd": "/srv/other"},
                    "match": {"channel": "telegram", "peer": {"kind": "group", "id": "-1:topic:5"}},
                },
            ],
            "channels": {
                "telegram": {
                    "botToken": "1:a",
                    "allowFrom": ["tg:7", "@handle"],
                    "groups": {"-1": group},
                    "accounts": {"second": {"botToken": "2:b"}},
                }
            },
        }
    )
    places = [(), ("-1",), ("-1", "3"), ("-1", "4"), ("-1", "5"), ("-2",)]
    agents = [result.agent("telegram", "7", *place) for place in places]
    assert agents == ["a", "a", "b", None, "b-2", None]
    assert route(result.config.rules, result.where("telegram", "7", "-1"), {}).listens
    assert result.agent("second", "7") is result.agent("telegram", "8") is None
    assert "allowFrom[2]: is not an id" in result.notes


def test_a_guild_binding_reaches_its_listed_channels_and_a_role_lets_nobody_in(imported):
    guilds = {guild: {"users": ["7"], "channels": {f"{guild}0": {}}} for guild in "123"}
    result = imported(
        {
            "agents": {"list": [{"id": "root", "default": True}, {"id": "meek"}]},
            "bindings": [
                {"agentId": "meek", "match": {"channel": "discord", "guildId": "1"}},
                {
                    "agentId": "meek",
                    "match": {"channel": "discord", "guildId": "2", "roles": ["5"]},
                },
            ],
            "channels": {"discord": {"token": "t", "allowFrom": ["7"], "guilds": guilds}},
        }
    )
    agents = [result.agent("discord", "7", chat) for chat in ("10", "20", "30", "11", None)]
    assert agents == ["meek", None, "root", None, "root"]


def test_a_send_policy_that_denies_closes_the_place(imported):
    rule = {"action": "deny", "match": {"channel": "telegram", "chatType": "group"}}
    telegram = {"allowFrom": ["7"], "groups": {"*": {}, "-1": {}}}
    result = imported(
        {"session": {"sendPolicy": {"rules": [rule]}}, "channels": {"telegram": telegram}}
    )
    assert [result.agent("telegram", "7", chat) for chat in (None, "-1", "-2")] == [
        "main",
        None,
        None,
    ]


_lists = st.lists(st.sampled_from(["U1", "U2", "*"]), unique=True)
_channel = st.fixed_dictionaries({}, optional={"users": _lists, "enabled": st.booleans()})
_peers = [
    None,
    *itertools.product(["direct"], ["U1", "*"]),
    *itertools.product(["channel"], ["C1", "*"]),
]


@settings(max_examples=150)
@given(
    dm_policy=st.sampled_from(["pairing", "allowlist", "open", "disabled"]),
    group_policy=st.sampled_from(["allowlist", "open", "disabled"]),
    allow_from=_lists,
    channels=st.dictionaries(st.sampled_from(["C1", "C2", "*"]), _channel),
    bound=st.dictionaries(st.sampled_from(_peers), st.sampled_from("ab")),
)
def test_nobody_reaches_an_agent_that_openclaw_kept_from_them(
    dm_policy, group_policy, allow_from, channels, bound
):
    def openclaw(sender, chat):
        if chat is None:
            let_in = sender in allow_from or (dm_policy == "open" and "*" in allow_from)
            let_in &= dm_policy != "disabled"
        else:
            entry = channels.get("*", {}) | channels.get(chat, {})
            let_in = group_policy == "open" or not {chat, "*"}.isdisjoint(channels)
            let_in &= group_policy != "disabled" and entry.get("enabled", True)
            let_in &= not {sender, "*"}.isdisjoint(entry.get("users") or "*")
        kind = "channel" if chat else "direct"
        agent = bound.get((kind, chat or sender)) or bound.get((kind, "*")) or bound.get(None)
        return agent if let_in else None

    slack = {"dmPolicy": dm_policy, "groupPolicy": group_policy, "allowFrom": allow_from}
    bindings = [
        {
            "agentId": agent,
            "match": {"channel": "slack", "peer": peer and {"kind": peer[0], "id": peer[1]}},
        }
        for peer, agent in bound.items()
    ]
    content = {"agents": {"entries": {"a": {}, "b": {}}}, "bindings": bindings}
    with TemporaryDirectory() as folder:
        result = Result(
            Path(folder), content | {"channels": {"slack": slack | {"channels": channels}}}
        )
    for sender, chat in itertools.product(["U1", "U2", "U3"], [None, "C1", "C2", "C3"]):
        assert result.agent("slack", sender, chat) in (None, openclaw(sender, chat))
        if chat is None and sender in allow_from:
            assert result.agent("slack", sender) == openclaw(sender, None)


ANN, BOB, EVE = "@ann:example.org", "@Bob:example.org:8448", "@eve:elsewhere.net"
ROOM, OTHER = "!room:example.org", "!aB3-x_9"


def matrix(**settings):
    login = {"homeserver": "https://matrix.example.org", "accessToken": "syt_secret"}
    return {"channels": {"matrix": login | settings}}


def test_a_matrix_account_keeps_its_people_rooms_and_bindings(imported):
    result = imported(
        matrix(
            userId="@bot:example.org",
            dm={"policy": "allowlist", "allowFrom": [f"matrix:user:{ANN}"]},
            groupAllowFrom=[ANN, BOB],
            groups={f"room:{ROOM}": {"autoReply": True}, OTHER: {"users": [EVE]}},
        )
        | {
            "session": {"dmScope": "per-peer", "identityLinks": {"ann": [f"matrix:{ANN}"]}},
            "agents": {
                "list": [{"id": "a", "default": True} | acp("codex"), {"id": "b"} | acp("claude")]
            },
            "bindings": [
                {
                    "agentId": "b",
                    "match": {"channel": "matrix", "peer": {"kind": "channel", "id": ROOM}},
                }
            ],
        }
    )
    account = result.config.accounts["matrix"]
    assert account.api_url == "https://matrix.example.org"
    assert account.token.get_secret_value() == "syt_secret"
    assert "syt_secret" not in result.path.read_text()
    assert result.config.people == {"ann": (f"matrix:{ANN}",)}
    for place, agents in [
        (None, ["a", None, None]),
        (ROOM, ["b", "b", None]),
        (OTHER, [None, None, "a"]),
        ("!unlisted:example.org", [None, None, None]),
    ]:
        assert [result.agent("matrix", who, place) for who in (ANN, BOB, EVE)] == agents
    assert [b.chat for b in result.config.bindings if b.listen == "all"] == [ROOM]
    assert "channels.matrix" not in result.notes


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"encryption": True}, "holds the encryption keys"),
        ({"accessToken": None, "userId": "@bot:a.org", "password": "syt_secret"}, "no password"),
    ],
)
def test_a_matrix_login_that_laneway_cannot_use_is_not_copied(imported, settings, why):
    result = imported(matrix(**settings))
    assert why in result.notes
    assert "LANEWAY_MATRIX_TOKEN" in result.notes
    assert not any("syt_secret" in file.read_text() for file in result.path.parent.iterdir())


def test_named_matrix_accounts_inherit_all_but_the_login(imported, monkeypatch):
    monkeypatch.setenv("MATRIX_OPS_X2D_BOT_ACCESS_TOKEN", "syt_ops")
    result = imported(
        matrix(
            dm={"policy": "disabled"},
            rooms={ROOM: {"account": "ops-bot", "users": [ANN]}},
            accounts={"ops-bot": {"dm": {"allowFrom": [ANN]}}},
        )
    )
    ops = result.config.accounts["ops-bot"]
    assert (ops.api_url, ops.token.get_secret_value()) == ("https://matrix.example.org", "syt_ops")
    assert result.agent("ops-bot", ANN, ROOM)
    assert not result.agent("ops-bot", ANN)
    assert not result.agent("matrix", ANN, ROOM)


@pytest.mark.parametrize(
    ("settings", "open_to_all"),
    [
        ({"autoJoin": "always"}, True),
        ({}, False),
        ({"autoJoin": "always", "allowlistOnly": True}, False),
        ({"autoJoin": "always", "groupAllowFrom": [ANN]}, False),
        ({"autoJoin": "always", "groups": {"#private:example.org": {"users": [ANN]}}}, False),
    ],
)
def test_a_matrix_bot_is_open_to_all_only_if_it_was(imported, settings, open_to_all):
    dm = {"policy": "open", "allowFrom": ["*"]}
    result = imported(matrix(dm=dm, groupPolicy="open", **settings))
    assert bool(result.agent("matrix", EVE, ROOM)) == open_to_all
    assert bool(result.agent("matrix", EVE)) == open_to_all


def test_a_matrix_account_without_a_homeserver_is_left_out(imported):
    result = imported(matrix(homeserver="${UNSET_HOMESERVER}"))
    assert not result.config.accounts
    assert "no homeserver" in result.notes


def test_a_matrix_room_that_is_closed_for_all_accounts_stays_closed(imported):
    own = {"accessToken": "syt_ops", "groups": {"*": {"users": [ANN]}}}
    result = imported(
        matrix(dm={"allowFrom": [ANN]}, groups={ROOM: {"enabled": False}}, accounts={"ops": own})
    )
    assert result.agent("ops", ANN, OTHER)
    assert not result.agent("ops", ANN, ROOM)


OPEN_BOT = {"botToken": "1:x", "dmPolicy": "open", "allowFrom": ["*"], "groupPolicy": "open"}


@pytest.mark.parametrize(
    ("plugins", "channel", "switch"),
    [
        ({"entries": {"telegram": {"enabled": False}}}, {"enabled": True}, "telegram.enabled"),
        ({"enabled": False, "entries": {"telegram": {"enabled": True}}}, {}, "plugins.enabled"),
        ({"deny": ["telegram"], "allow": ["telegram"]}, {"enabled": True}, "plugins.deny"),
        ({"allow": ["slack"], "entries": {"telegram": {"enabled": True}}}, {}, "plugins.allow"),
        ({"allow": ["slack"]}, {"enabled": True}, None),
        ({"allow": [], "deny": ["slack"], "entries": {"slack": {"enabled": False}}}, {}, None),
    ],
)
def test_an_account_whose_plugin_is_off_is_left_out(imported, plugins, channel, switch):
    result = imported({"plugins": plugins, "channels": {"telegram": OPEN_BOT | channel}})
    assert list(result.config.accounts) == ([] if switch else ["telegram"])
    assert not switch or f"{switch}, so it was left out" in result.notes


@pytest.mark.parametrize(
    ("shared", "own", "works"),
    [
        ({"profile": "coding"}, {}, True),
        ({"profile": "full", "deny": ["browser", "web_*"], "allow": []}, {}, True),
        ({"profile": "messaging"}, {"profile": "coding"}, True),
        ({"profile": "minimal", "alsoAllow": ["group:fs", "exec"]}, {}, True),
        ({"allow": ["*"], "exec": {"timeoutSec": 60}}, {}, True),
        ({"exec": {"security": "allowlist", "ask": "on-miss"}}, {}, True),
        ({"exec": {"mode": "deny"}}, {"exec": {"mode": "ask"}}, True),
        ({"byProvider": {"openai": {"profile": "coding"}}}, {}, True),
        ({"profile": "coding"}, {"profile": "minimal"}, False),
        ({"profile": "coding", "deny": ["Group:Runtime"]}, {"allow": ["*"]}, False),
        ({}, {"allow": ["read"]}, False),
        ({"deny": ["*"]}, {}, False),
        ({"exec": {"mode": "allowlist"}}, {}, False),
        ({"exec": {"security": "deny"}}, {"exec": {"timeoutSec": 60}}, False),
        ({"exec": {"security": "allowlist", "ask": "off"}}, {}, False),
        ({"byProvider": {"openai": {"profile": "minimal"}}}, {}, False),
        ({"toolsBySender": {"*": {"deny": ["bash"]}}}, {}, False),
    ],
)
def test_only_limits_on_commands_or_files_make_an_agent_refuse(imported, shared, own, works):
    result = imported({"tools": shared, "agents": {"entries": {"a": {"tools": own}}}})
    assert result.config.agents["a"].permissions == ("ask" if works else "deny")
    assert ('permissions = "deny"' in result.notes) != works


def test_an_acp_agent_that_was_denied_everything_stays_so(imported):
    plugins = {"entries": {"acpx": {"config": {"permissionMode": "deny-all"}}}}
    result = imported({"plugins": plugins, "agents": {"entries": {"a": acp("codex"), "b": {}}}})
    assert [one.permissions for one in result.config.agents.values()] == ["deny", "ask"]
