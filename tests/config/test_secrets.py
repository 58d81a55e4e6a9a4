import os

import pytest

from laneway.config import writing
from laneway.config.advice import advise
from laneway.config.load import load_config
from laneway.config.problems import ConfigError, InputError

AGENT = {"agents": {"a": {"preset": "demo", "env": {"KEY": "${SOME_KEY}"}}}}


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "laneway.toml").write_text(
        'agents.a = { preset = "demo", env.KEY = "${SOME_KEY}" }'
    )
    return path


def key(path):
    return load_config(path).agents["a"].env["KEY"].get_secret_value()


@pytest.mark.parametrize(
    "text",
    [
        "SOME_KEY=a$b${C}",
        "\ufeffSOME_KEY = 'a$b${C}'\r\n",
        '# note\nexport SOME_KEY="a$b${C}" # why',
    ],
)
def test_a_variable_comes_from_the_file_and_stays_out_of_the_environment(path, text):
    path.with_suffix(".env").write_text(text)
    assert key(path) == "a$b${C}"
    assert "SOME_KEY" not in os.environ
    assert path.with_suffix(".env") in load_config(path).private_paths


def test_the_environment_wins(path, monkeypatch):
    path.with_suffix(".env").write_text("SOME_KEY=file")
    monkeypatch.setenv("SOME_KEY", "real")
    assert key(path) == "real"


def test_a_missing_variable_names_the_file(path):
    with pytest.raises(ConfigError, match=r"SOME_KEY=\.\.\. to laneway\.env"):
        key(path)


def test_a_file_that_others_can_read_is_pointed_out(path):
    (secrets := path.with_suffix(".env")).write_text("SOME_KEY=x")
    for mode, count in ((0o640, 1), (0o600, 0)):
        secrets.chmod(mode)
        assert len([*advise(load_config(path))]) == count


@pytest.mark.parametrize("value", ["1:plain", "it's #1", 'a"b\\n\\', "${X} y", "two\nlines", "é"])
def test_any_secret_is_read_back_as_it_was_written(tmp_path, value):
    writing.create(path := tmp_path / "new" / "laneway.toml", AGENT, {"SOME_KEY": value})
    assert key(path) == value
    assert path.with_suffix(".env").stat().st_mode & 0o777 == 0o600


def test_an_existing_secrets_file_is_added_to_and_never_overwritten(tmp_path):
    (secrets := tmp_path / "laneway.env").write_text("MINE=1")
    path = tmp_path / "laneway.toml"
    with pytest.raises(InputError, match="another value for MINE"):
        writing.create(path, AGENT, {"MINE": "2"})
    assert not path.exists()
    writing.create(path, AGENT, {"MINE": "1", "SOME_KEY": "x"})
    assert secrets.read_text() == "MINE=1\nSOME_KEY=x\n"
    assert secrets.stat().st_mode & 0o777 == 0o600
