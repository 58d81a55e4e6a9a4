import re
import tomllib

import pytest

from laneway.config import writing
from laneway.config.dotted import look_up, parse_key
from laneway.config.editing import Draft
from laneway.config.problems import ConfigError, InputError
from laneway.config.showing import MASK, shown

TEXT = """\
# Top note
pool.spare = false
chains = { max_hops = 3 }

[agents."v1.2"]  # the default
preset = "demo"

[sessions]
threads   = "shared"   # as we like it

[agents.second]
command = ["tool", "--key", "${TOOL_KEY}"]
env = { A = "literal-secret" }

[accounts.home]
platform = "telegram"
token = "${HOME_BOT}"
allow = [
  "1",  # first
  "2",  # second
]

# About the group
[[bindings]]
chat = "-100"
"""


@pytest.fixture
def draft(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOL_KEY", "from-the-environment")
    return Draft(tmp_path / "laneway.toml", TEXT, lambda: "demo")


@pytest.mark.parametrize(
    ("key", "typed", "value"),
    [
        ("sessions.threads", "serial", "serial"),
        ("sessions.threads", '"serial"', "serial"),
        ("sessions.share_main", "true", True),
        ("turns.max_concurrent", "8", 8),
        ("turns.timeout", "90m", "90m"),
        ("state_dir", "2024", "2024"),
        ("pool.max_idle", "0", 0),
        ("chains.max_turns", "9", 9),
        ("limits.person_daily.cost", "2.5", 2.5),
        ('agents."v1.2".description', 'Says "hi"\n[x]\ny = 1', 'Says "hi"\n[x]\ny = 1'),
        ("agents.second.description", "true", "true"),
        ("agents.second.env.B", "007", "007"),
        ("agents.second.daily.tokens", "5", 5),
        ("agents.third.preset", "demo", "demo"),
        (
            "agents.7",
            '{ preset = "demo", env = { A = "b" } }',
            {"preset": "demo", "env": {"A": "b"}},
        ),
        ("accounts.home.allow", '["3", 4]', ["3", 4]),
        ("accounts.home.admins", "*", "*"),
        ("accounts.home.allow[3]", "3", 3),
        ("accounts.home.allow.1", "0x10", "0x10"),
        ("bindings[1].thread", "1700.10", "1700.10"),
        ("bindings[1].thread", "1700.1", "1700.1"),
        ("bindings[1].watch.pattern", "[abc]", "[abc]"),
        ("bindings.2.chat", "-200", -200),
        (
            "bindings[2]",
            '{ chat = "9", watch = { pattern = "x" } }',
            {"chat": "9", "watch": {"pattern": "x"}},
        ),
        ("people.alice", '["telegram:1"]', ["telegram:1"]),
        ("conversationRuntime.dmScope", "per-channel-peer", "per-channel-peer"),
        ("session.dmScope", "per-peer", "per-peer"),
    ],
)
def test_one_key_changes_and_the_comments_stay(draft, key, typed, value):
    after = draft.with_value(parse_key(key), typed)
    assert look_up(tomllib.loads(after.text), parse_key(key)) == value
    lost = set(re.findall("#.*", TEXT)) - set(re.findall("#.*", after.text))
    assert lost <= ({"# first", "# second"} if key == "accounts.home.allow" else set())
    assert next(iter(after.checked().agents)) == "v1.2"


@pytest.mark.parametrize(
    ("key", "typed", "words"),
    [
        ("sessions.threads", "sereal", 'Did you mean "serial"'),
        ("sessions.thread", "serial", 'Did you mean "threads"'),
        ("sessions.dm_scope", "main", "share_main"),
        ("turns.max_concurrent", "0", "1 or more"),
        ("turns.max_concurrent", "", "whole number"),
        ("accounts.home.allow", "[a, b]", "Quote its items"),
        ("accounts.home.allow[9]", "1", "accounts.home.allow[3]"),
        ("bindings.chat", "1", "bindings[1].chat"),
        ("bindings[0].chat", "1", "count from 1"),
        ("sessions.threads.more", "1", "has no keys"),
        ("sessions..threads", "1", "is not a key"),
        ("conversationRuntime.sessionBinding.accountScoped", "true", "sessions.dm_scope"),
    ],
)
def test_a_bad_change_is_refused_with_its_cause(draft, key, typed, words):
    with pytest.raises((ConfigError, InputError), match=re.escape(words)):
        draft.with_value(parse_key(key), typed)


@pytest.mark.parametrize(
    "key", ["pool.spare", "bindings[1]", "agents.second", "accounts.home.allow[1]"]
)
def test_a_key_can_be_removed(draft, key):
    assert draft.without(parse_key(key)).checked() != draft.checked()


@pytest.mark.parametrize("name", ["first", "second"])
def test_a_table_can_be_set_among_dotted_keys(draft, name):
    dotted = Draft(draft.path, 'agents.first.preset = "demo"\npool.spare = false\n', str)
    config = dotted.with_value(("agents", name), '{ preset = "codex" }').checked()
    assert (config.agents[name].preset, config.pool.spare) == ("codex", False)


def test_the_bom_line_endings_mode_and_link_stay(draft, tmp_path):
    windows = "\ufeff" + TEXT.replace("\n", "\r\n")
    after = Draft(draft.path, windows, str).with_value(("turns", "timeout"), "1h").text
    assert after.startswith(windows)
    assert after.count("\n") == after.count("\r\n")

    (real := tmp_path / "real.toml").touch(mode=0o640)
    draft.path.symlink_to(real)
    writing.replace(draft.path, after)
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (after.encode(), 0o640)
    assert draft.path.is_symlink()
    assert len([*tmp_path.iterdir()]) == 2


def test_what_is_shown_has_defaults_and_no_secret(draft):
    values = shown(draft.checked(), draft.document)
    assert values["turns"]["max_concurrent"] == 4
    assert values["accounts"]["home"]["token"] == "${HOME_BOT}"
    assert values["agents"]["second"]["env"] == {"A": MASK}
    assert "from-the-environment" not in str(values)


@pytest.mark.parametrize("key", ["allow", "admins", "peer"])
def test_a_bare_id_needs_a_platform_where_there_are_several(draft, key):
    draft = draft.with_value(("bindings", 0, key), "42")
    other = ("accounts", "guild"), '{ platform = "discord", token = "t" }'
    with pytest.raises(ConfigError, match=rf"bindings\[1\].{key}: .* on discord and on telegram"):
        draft.with_value(*other)
    assert draft.with_value(("bindings", 0, "account"), "home").with_value(*other)
    named = draft.with_value(("people", "alice"), "telegram:42")
    assert named.with_value(("bindings", 0, key), "alice").with_value(*other)


def test_a_new_config_explains_each_key_in_its_own_platforms_words(tmp_path):
    telegram = {"platform": "telegram", "token": "${A}"}
    matrix = {"platform": "matrix", "token": "${B}", "api_url": "https://matrix.example.org"}
    accounts = {"phone": telegram, "tablet": telegram | {"token": "${C}"}, "home": matrix}
    projects = {"app": {"url": "https://github.com/acme/app"}}
    writing.create(path := tmp_path / "new.toml", {"projects": projects, "accounts": accounts}, {})
    text = path.read_text()
    assert "[projects.app]\n# The repository, as `git clone` takes it.\nurl = " in text
    assert """# The bot's token.\ntoken = "${A}"\n""" in text
    assert '"telegram"\ntoken = "${C}"\n' in text
    assert '# An access token that nothing else uses.\ntoken = "${B}"\n' in text
