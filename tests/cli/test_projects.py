"""Projects in `init` and `doctor`, and `laneway workspaces`."""

import json
import os
import sqlite3
import tomllib
from contextlib import closing

import pytest

from tests.cli.harness import Tty
from tests.support import sandboxes
from tests.support.repositories import make_repository


@pytest.fixture
def app(tmp_path):
    return make_repository(tmp_path / "app")


def test_init_asks_for_a_project_until_it_gets_one_that_works(fresh, app):
    fresh.env["PATH"] = os.defpath
    (app / "uv.lock").touch()
    with Tty(fresh, "init", "--agent", "codex", "--platform", "none") as tty:
        for question, answer in [
            ("not shown: ", ""),
            ("(Enter for none): ", "nowhere"),
            ("There is no folder nowhere", f"file://{app}-absent"),
            ("sets a checkout up", ""),
            ("There is no repository at", ""),
            ("(Enter for none): ", app),
            ("[uv sync]: ", ""),
        ]:
            tty.expect(question)
            tty.type(f"{answer}\n")
        tty.expect("Next:")
    projects = tomllib.loads(fresh.config.read_text())["projects"]
    assert projects == {"app": {"path": str(app), "setup": "uv sync"}}


def test_init_keeps_a_forges_token_among_the_secrets(fresh, gitea):
    repository = gitea.repository()
    fresh.env |= {"PATH": os.defpath, "FORGE_TOKEN": "a-wrong-token"}
    assert "refused the token" in fresh.run("init", "--project", repository.url, code=1).stdout
    assert not fresh.config.exists()
    fresh.env["FORGE_TOKEN"] = repository.token
    assert "starts from main" in fresh.run("init", "--project", repository.url).stdout
    assert repository.token not in fresh.config.read_text()
    assert repository.token in fresh.config.with_suffix(".env").read_text()


def test_workspaces_are_listed_measured_and_pruned_with_nothing_lost(home, app):
    home.env["PATH"] = os.defpath
    home.configure(f'projects.app.url = "{app}"\nprojects.web = {{ url = "{app}", base = "x" }}')
    assert home.json("workspaces", "list")["workspaces"] == []
    home.run("ask", "do: write draft.txt mine ; say ok")
    (clone,) = home.json("workspaces", "list")["workspaces"]
    assert (clone["project"], clone["state"]) == ("app", "checked out")

    findings = json.dumps(home.json("doctor", "--no-ask", code=1)["findings"])
    for finding in ("work starts from main", "has no branch x", "kB in 1 clone"):
        assert finding in findings

    assert home.json("workspaces", "prune", "--idle", "1h")["checked_out"] == 1
    assert "Released, with their work kept: 1" in home.run("workspaces", "prune").stdout
    assert "released" in home.run("workspaces", "list").stdout
    assert os.listdir(clone["path"]) == ["draft.txt"]  # noqa: PTH208


def test_prune_frees_a_checkout_whose_lane_is_forgotten_and_has_no_note(home, app):
    """That is how laneway 0.1 left those with an ignored file."""
    home.env["PATH"] = os.defpath
    home.configure(f'agents.coder.cwd = "{app}"')
    home.run("ask", "do: write run.log mine ; say ok")
    (note,) = home.state.glob("lanes/*.exports/*.note")
    note.unlink()
    with closing(sqlite3.connect(home.state / "laneway.db")) as db, db:
        db.execute("DELETE FROM lanes")
    assert home.json("workspaces", "prune")["checked_out"] == 0


@sandboxes.needs_sandbox
def test_prune_drops_an_idle_audiences_copy_of_setups_cache_and_it_comes_back(home, app):
    home.env["PATH"] = os.defpath
    setup = "mkdir -p ~/.cache && echo 1 > ~/.cache/wheel && echo 1 > ~/tool"
    home.configure(f'projects.app = {{ url = "{app}", setup = "{setup}" }}')
    home.run("ask", "do: say ok")
    (folder,) = home.state.glob("homes/*/*")
    home.run("workspaces", "prune", "--idle", "1h")
    assert (folder / ".cache/wheel").exists()
    home.run("workspaces", "prune")
    assert [(folder / name).exists() for name in (".cache", "tool")] == [False, True]
    assert home.run("ask", "do: sh cat ~/.cache/wheel").stdout.strip() == "1"
