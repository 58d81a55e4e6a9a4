"""`laneway config set`, `unset`, `trust` and `reload`."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from laneway.cli import output
from laneway.cli.config.show import KEY
from laneway.cli.options import AsJson, ConfigPath, read_config_offline
from laneway.config.problems import ConfigError, Key, dotted
from laneway.domain.errors import LanewayError

if TYPE_CHECKING:
    from laneway.config.editing import Draft

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Don't ask before regrouping or deleting.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the effect, and write nothing.")]


def set_key(
    key: Annotated[str, KEY],
    value: Annotated[str, typer.Argument(help="""Text, or TOML such as '["a", "b"]'.""")],
    yes: Yes = False,
    dry_run: DryRun = False,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Change one key, and tell the running gateway. An invalid result is not written."""
    _change(key, lambda draft, at: draft.with_value(at, value), yes, dry_run, config_path, as_json)


def unset(
    key: Annotated[str, KEY],
    yes: Yes = False,
    dry_run: DryRun = False,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Remove a key, a table or an entry of a list."""
    _change(key, lambda draft, at: draft.without(at), yes, dry_run, config_path, as_json)


def trust_config(config_path: ConfigPath = None, as_json: AsJson = False) -> None:
    """Use this folder's laneway.toml without --config, until it changes."""
    from laneway.config import trust
    from laneway.config.load import FILE_NAME

    path = (config_path or Path(FILE_NAME)).absolute()
    trust.grant(path)
    output.report(as_json, {"path": str(path)}, f"Trusted {path}, as it is now.")


def reload(config_path: ConfigPath = None, as_json: AsJson = False) -> None:
    """Have the running gateway read its config again. No turn is dropped."""
    from laneway.platforms.local.control import ask_to_reload

    state_dir = read_config_offline(config_path).state_dir
    if (reloaded := ask_to_reload(state_dir)) is None:
        raise LanewayError(f"No gateway is running on {state_dir}. `laneway serve` starts one.")
    output.report(as_json, reloaded, _describe(reloaded))


def _change(
    typed_key: str,
    edit: Callable[[Draft, Key], Draft],
    yes: bool,
    dry_run: bool,
    config_path: ConfigPath,
    as_json: bool,
) -> None:
    from laneway.app import default_preset
    from laneway.cli.config import preview
    from laneway.config import trust, writing
    from laneway.config.advice import advise
    from laneway.config.dotted import parse_key
    from laneway.config.editing import Draft
    from laneway.config.load import needs_trust, path_for_config
    from laneway.config.text import read_text
    from laneway.platforms.local.control import ask_to_reload

    key, path = parse_key(typed_key), path_for_config(config_path)
    with writing.editing(path):
        if needs_trust(config_path) and os.path.lexists(path):
            trust.require(path)
        text = read_text(path, encoding="utf-8") if os.path.lexists(path) else ""
        before = Draft(path, text, default_preset)
        after = edit(before, key)
        new = after.checked()
        try:
            valid = before.checked()
        except ConfigError:
            valid = None
        # If the change mends an invalid config, nothing can have been routed by that.
        old = valid or new
        regrouping, losses = preview.regrouping(old, new), preview.losses(valid, new)
        effects = [preview.describe(regrouping)] if regrouping else []
        effects += [preview.describe_losses(losses)] if losses else []
        asks = bool(effects) and not (yes or dry_run) and output.is_attended()
        if effects and (asks or not as_json):
            (output.warn if as_json else output.say)("\n".join(effects))
        if losses and not (asks or yes or dry_run):
            raise output.UsageError("This keep_for deletes for good. Add --yes to confirm it.")
        if asks and not typer.confirm("Write this change?", err=True):
            raise LanewayError("Nothing was changed.")
        if not dry_run:
            writing.replace_keeping_trust(path, after.text)

    if not as_json:
        output.say(f"{'Would change' if dry_run else 'Changed'} {dotted(key)} in {path}.")
    for advice in advise(new):
        if advice.key and advice.key[: len(key)] == key[: len(advice.key)]:
            output.warn(f"warning: {advice}")
    reloaded = None if dry_run else ask_to_reload(old.state_dir)
    if as_json:
        result = {"path": str(path), "key": dotted(key), "written": not dry_run, "deletes": losses}
        output.say_json(result | {"sessions": preview.as_data(regrouping), "reloaded": reloaded})
    elif reloaded:
        output.say(_describe(reloaded))


def _describe(reloaded: dict[str, Any]) -> str:
    changed = ", ".join(reloaded["changed"]) or "nothing"
    text = f"The running gateway has reloaded {reloaded['path']}. Changed: {changed}."
    waiting = ", ".join(reloaded["needs_restart"])
    return f"{text}\nRestart it to change {waiting}." if waiting else text
