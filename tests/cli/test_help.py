"""Every command's help names its values in words, and not by their Python types."""

import re

import typer
from typer.testing import CliRunner

from laneway.cli import _app_for


def helps(app, command, path=()):
    yield path, CliRunner().invoke(app, [*path, "--help"], prog_name="laneway").output
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from helps(app, subcommand, (*path, name))


def test_no_help_shows_a_type():
    app = _app_for([])
    texts = dict(helps(app, typer.main.get_command(app)))
    for text in texts.values():
        assert text.startswith("Usage: laneway")
        assert not re.search(r"<[\w\[\]]+>|[{}]", text), text
    assert "Usage: laneway config set [OPTIONS] KEY VALUE\n" in texts["config", "set"]
    assert re.search(r"KEY +As in sessions", texts["config", "set"])
