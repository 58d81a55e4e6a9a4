from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from laneway.config import trust
from laneway.config.explain import tables
from laneway.config.load import load_config, parse_config
from laneway.config.problems import ConfigError
from laneway.config.schema import Config
from laneway.config.text import MAX_BYTES
from laneway.domain.access import Standing, standing
from laneway.domain.conversation import Conversation
from laneway.domain.routing import route
from laneway.domain.rules import Split

SAMPLE = """\
state_dir = "state"  # 상태

[sessions]
dm_scope = "per-peer"
idle_after = "3d"

[agents.coder]
preset = "claude"
cwd = "~/src/app"
env = { KEY = "${MODEL_KEY}", PORT = 8080 }

[agents.script]
command = "./bin/run --name 'two words'"
protocol = "plain"

[accounts.work]
platform = "slack"
bot_token = "${BOT_TOKEN}"
app_token = "xapp-1"
allow = "U1"
admins = ["alice"]

[accounts.home]
platform = "telegram"
token = "1:abc"
allow = [42, "43"]

[[bindings]]
account = "home"
chat = -1001
agents = "script"
split = "daily"
timezone = "Asia/Seoul"

[[bindings]]
peer = "alice"
split = "90m"

[people]
alice = ["slack:U2", "telegram:42"]
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.chdir(home)
    monkeypatch.setenv("HOME", str(home))
    for name in ("LANEWAY_CONFIG", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MODEL_KEY", "model-secret")
    monkeypatch.setenv("BOT_TOKEN", "xoxb-secret\n")
    return home


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "laneway.toml"
    path.write_text(SAMPLE)
    return path


def test_values_are_parsed(path, home):
    config = load_config(path)

    assert config.state_dir == path.parent / "state"
    assert config.sessions.idle_after == 3 * 86400
    assert config.agents["coder"].cwd == home / "src/app"
    env = {name: value.get_secret_value() for name, value in config.agents["coder"].env.items()}
    assert env == {"KEY": "model-secret", "PORT": "8080"}
    assert config.agents["script"].command == (str(path.parent / "bin/run"), "--name", "two words")
    assert config.accounts["work"].bot_token.get_secret_value() == "xoxb-secret"
    assert config.accounts["work"].allow == ("U1",)
    assert config.accounts["home"].allow == ("42", "43")
    assert "secret" not in repr(config) + config.model_dump_json()


def test_rules_follow_the_config(path):
    rules = load_config(path).rules

    assert rules.agents == ("coder", "script")
    assert rules.people == {"slack:work/U2": "alice", "telegram:42": "alice"}
    group = route(rules, Conversation("telegram", "home", "-1001", "43"), {})
    assert (group.agents, group.split) == (("script",), Split(timezone=ZoneInfo("Asia/Seoul")))
    direct = Conversation("slack", "work", "D1", "U2", direct=True)
    assert route(rules, direct, {}).session("coder") == "agent:coder:direct:alice"
    assert route(rules, direct, {}).split == Split(pause=5400)
    assert standing(rules, direct) is Standing.ADMIN


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("72h", 259200),
        ("30m", 1800),
        ("1.5s", 1.5),
        ("3d", 259200),
        ("1w", 604800),
        ("250ms", 0.25),
        ("1h 30m", 5400),
        (90, 90),
        ("1H30M", 5400),
        ("250MS", 0.25),
    ],
)
def test_durations(written, seconds):
    assert Config.model_validate({"turns": {"timeout": written}}).turns.timeout == seconds


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('sessions.keep_for = "1M"', "minutes or months"),
        ('sessions.keep_for = "6m"', "minutes or months"),
        ('sessions.keep_for = "1M 2d"', "minutes or months"),
        ('turns.timeout = "1M"', "minutes or months"),
        ("sessions.keep_for = 90", "has no unit"),
        ("sessions.keep_for = 3650", "has no unit"),
        ("sessions.idle_after = 72", "has no unit"),
        ("bindings = [{ split = 30 }]", "has no unit"),
        ('schedules = [{ name = "s", prompt = "p", to = "a:b:c", every = 5 }]', "has no unit"),
    ],
)
def test_an_ambiguous_duration_is_refused(path, text, complaint):
    path.write_text(text)
    with pytest.raises(ConfigError, match=complaint):
        load_config(path)


@pytest.mark.parametrize(("written", "seconds"), [(7776000, 7776000), ("90s", 90), ("1h30m", 5400)])
def test_keep_for_takes_what_can_mean_only_one_thing(written, seconds):
    assert Config.model_validate({"sessions": {"keep_for": written}}).sessions.keep_for == seconds


def test_a_file_saved_by_notepad_opens(path):
    expected = load_config(path)
    path.write_bytes(SAMPLE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_config(path) == expected


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (SAMPLE.encode("utf-16"), "is not UTF-8 text"),
        (b'a = 1\ntoken = "xoxb-secret', "is not valid TOML"),
        (b"a = 1\ntoken = xoxb-secret\n", "line 2"),
        (b"a = " + b"[" * 5000, "is not valid TOML"),
        (b"#" * (MAX_BYTES + 1), "larger than 10 MB"),
    ],
    ids=["utf-16", "open quote", "no quotes", "deep", "huge"],
)
def test_an_unreadable_file_is_named(path, content, said):
    path.write_bytes(content)
    with pytest.raises(ConfigError, match=said) as raised:
        load_config(path)
    assert str(raised.value).startswith(f"{path}: ")
    assert "secret" not in str(raised.value)


def test_search_order(home, tmp_path, monkeypatch):
    def place(file, agent):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f'[agents.{agent}]\npreset = "demo"')
        return file

    monkeypatch.setattr("laneway.config.load.user_config_path", lambda name: home / "conf" / name)
    place(home / "conf/laneway/laneway.toml", "user")
    assert list(load_config(None).agents) == ["user"]
    trust.grant(place(home / "laneway.toml", "here"))
    assert list(load_config(None).agents) == ["here"]
    monkeypatch.setenv("LANEWAY_CONFIG", str(place(tmp_path / "env.toml", "env")))
    assert list(load_config(None).agents) == ["env"]
    assert list(load_config(place(tmp_path / "flag.toml", "flag")).agents) == ["flag"]


def test_a_named_file_must_exist(tmp_path, monkeypatch):
    monkeypatch.setenv("LANEWAY_CONFIG", str(tmp_path / "gone.toml"))
    with pytest.raises(ConfigError, match=r"gone\.toml: can't be read"):
        load_config(None)


def test_without_a_config_the_found_agent_works_in_a_private_folder(home):
    config = load_config(None, default_preset=lambda: "codex")
    assert [(name, a.preset, a.cwd) for name, a in config.agents.items()] == [
        ("codex", "codex", None)
    ]
    assert config.state_dir.is_relative_to(home)
    assert not list(home.iterdir())


def test_unused_secrets_may_be_unset(path, monkeypatch):
    monkeypatch.delenv("BOT_TOKEN")
    assert "work" in load_config(path, unused_secrets=["accounts"]).accounts
    monkeypatch.delenv("MODEL_KEY")
    with pytest.raises(ConfigError, match=r"agents\.coder\.env\.KEY: the variable MODEL_KEY"):
        load_config(path, unused_secrets=["accounts"])
    assert "work" in load_config(path, unused_secrets=["accounts", "agents"]).accounts


def test_variables_are_filled_in_once_and_can_be_escaped(path, monkeypatch):
    monkeypatch.setenv("A", "${MODEL_KEY}")
    path.write_text('[agents.a]\ncommand = ["sh", "x${A}y", "$${HOME}", "$HOME"]')
    assert load_config(path).agents["a"].command == ("sh", "x${MODEL_KEY}y", "${HOME}", "$HOME")


@pytest.mark.parametrize(
    "document",
    [
        {"sessions": {"threads": "serial"}},
        {"bindings": [{"threads": "serial"}]},
        {"bindings": [{"chat": "main", "threads": "serial"}, {"allow": []}]},
    ],
)
def test_terminals_are_admins_and_never_share_a_lane(document):
    rules = Config.model_validate({"agents": {"a": {}}, **document}).rules
    first, second = (Conversation("local", "terminal", "main", "me", opens=t) for t in "12")

    assert route(rules, first, {}).lane("a") != route(rules, second, {}).lane("a")
    assert standing(rules, first) is Standing.ADMIN
    slack = Conversation("slack", "work", "main", "U1", opens="1")
    assert route(rules, slack, {}).placement.scope == "serial"


KEYS = sorted({name for _, model in tables() for name in model.model_fields})
WORDS = st.sampled_from(["", "slack", "telegram", "daily", "1h", "~nobody-here", "${", "a\0", "*"])
DOCUMENTS = st.dictionaries(
    st.sampled_from(list(Config.model_fields)),
    st.recursive(
        WORDS | st.integers() | st.floats() | st.booleans() | st.dates(),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(st.sampled_from([*KEYS, "x", ""]), inner, max_size=4)
        ),
        max_leaves=8,
    ),
    max_size=2,
)


@settings(max_examples=300)
@given(DOCUMENTS)
def test_any_document_loads_or_is_explained(document):
    try:
        config = parse_config(document, Path("/etc/laneway.toml"))
    except ConfigError as error:
        assert error.problems
        assert all(problem.key for problem in error.problems)
    else:
        assert config.rules.agents == tuple(config.agents)
