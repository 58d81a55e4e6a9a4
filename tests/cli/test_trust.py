"""A config that merely lies in the current folder."""

import pytest

from laneway.config import trust
from laneway.config.load import load_config
from laneway.config.problems import ConfigError

DEMO = 'agents.a.preset = "demo"\n'


@pytest.fixture
def clone(home):
    home.names_config = False
    return home


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A trusted config in the current folder of this process."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("LANEWAY_CONFIG", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    (folder := tmp_path / "clone").mkdir()
    monkeypatch.chdir(folder)
    (path := folder / "laneway.toml").write_text(DEMO)
    trust.grant(path)
    assert list(load_config(None).agents) == ["a"]
    return path


def test_nothing_runs_until_it_is_named_or_trusted(clone):
    for command in ("ask hi", "serve", "config set pool.max_idle 1"):
        assert "laneway config trust" in clone.run(*command.split(), code=2).stderr
    assert "laneway config trust" in clone.run("doctor", code=1).stdout
    assert not clone.state.exists()
    assert "echo: hi" in clone.run("ask", "hi", "--config", "laneway.toml").stdout
    # Looking at a file, or changing one key, is no reason to trust the rest from then on.
    clone.run("config", "set", "pool.max_idle", "1", "--config", "laneway.toml")
    clone.run("config", "check", code=2)

    clone.run("config", "trust")
    clone.run("config", "set", "pool.max_idle", "2")
    assert clone.json("config", "get", "pool.max_idle") == 2


def test_what_init_writes_is_trusted(clone):
    (clone.path / "laneway.toml").unlink()
    clone.run("init", "--yes", "--agent", "demo", "--config", "laneway.toml")
    assert clone.json("config", "check")["path"] == str(clone.path / "laneway.toml")


def test_a_running_gateway_reloads_only_what_is_trusted(clone):
    clone.run("config", "trust")
    clone.serve()
    clone.configure("turns.max_concurrent = 9")
    reload = ("config", "reload", "--config", "laneway.toml")
    assert "has changed" in clone.run(*reload, code=1).stderr
    clone.run("config", "trust")
    assert "turns" in clone.run(*reload).stdout


@pytest.mark.parametrize("file", ["laneway.toml", "laneway.env"])
def test_a_change_to_it_or_its_secrets_ends_the_trust(here, file):
    here.with_name(file).write_text(DEMO + "# changed")
    with pytest.raises(ConfigError, match="has changed"):
        load_config(None)


def test_a_link_to_a_trusted_config_is_not_trusted(here, tmp_path, monkeypatch):
    (tmp_path / "laneway.toml").symlink_to(here)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match="is not trusted"):
        load_config(None)


def test_the_config_folder_needs_no_trust_even_as_the_current_one(here, tmp_path, monkeypatch):
    (folder := tmp_path / ".config/laneway").mkdir(parents=True)
    (folder / "laneway.toml").write_text(DEMO)
    monkeypatch.chdir(folder)
    assert not load_config(None).needs_trust
