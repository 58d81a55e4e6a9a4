"""laneway works once it is installed, far from its source."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.repositories import git

ROOT = Path(__file__).resolve().parents[2]

pytestmark = [
    pytest.mark.timeout(900),
    pytest.mark.skipif(
        os.environ.get("LANEWAY_TEST_EVERYTHING") != "1",
        reason="needs the package index: set LANEWAY_TEST_EVERYTHING=1",
    ),
]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A repository of its own, with the files as they are now."""
    source = tmp_path / "source"
    shutil.copytree(ROOT / "src", source / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    git(source, "init")
    git(source, "add", ".")
    git(source, "commit", "-m", "Everything")
    return source


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_ask_answers_after_an_install(source, tmp_path, origin):
    programs, home = tmp_path / "venv/bin", tmp_path / "home"
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    pip = sys.executable, "-m", "pip", "--python", programs / "python"
    requirement = f"git+{source.as_uri()}"
    if origin == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
        [requirement] = tmp_path.glob("*.whl")
    run(*pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", requirement)
    shutil.rmtree(source)
    home.mkdir()

    env = {"HOME": str(home), "PATH": str(programs)}
    answer = run(programs / "laneway", "ask", "hello", cwd=home, env=env)
    assert "demo agent" in answer
    assert "hello" in answer
    adapters = (f"laneway.platforms.{name}.adapter" for name in ("slack", "telegram", "discord"))
    run(programs / "python", "-c", f"import {', '.join(adapters)}", cwd=home, env=env)
    run(programs / "python", "-c", "import laneway.cli.terminal.interactive", cwd=home, env=env)
