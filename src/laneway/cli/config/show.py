"""`laneway config get` and `schema`."""

from typing import Annotated, Any

import typer

from laneway.cli import output
from laneway.cli.options import AsJson, ConfigPath, read_config_offline


def complete_key(incomplete: str) -> list[str]:
    from laneway.config.explain import tables

    fixed = [(at, model) for at, model in tables() if not {"NAME", 0} & {*at}]
    keys = (".".join(map(str, (*at, name))) for at, model in fixed for name in model.model_fields)
    return [key for key in keys if key.startswith(incomplete)]


KEY = typer.Argument(autocompletion=complete_key, help="As in sessions.dm_scope or bindings[1].")


def get(
    key: Annotated[str | None, KEY] = None, config_path: ConfigPath = None, as_json: AsJson = False
) -> None:
    """Print a value, or a whole table, with its defaults. Secrets are masked."""
    from laneway.config.dotted import look_up, parse_key
    from laneway.config.load import find_config, read_document
    from laneway.config.showing import shown

    steps = parse_key(key) if key else ()
    config = read_config_offline(config_path)
    value = look_up(shown(config, read_document(find_config(config_path))), steps)
    if as_json:
        output.say_json(value)
    elif value is not None:
        name = next((step for step in reversed(steps) if isinstance(step, str)), "")
        output.say(_as_typed(value, name))


def schema(config_path: ConfigPath = None, as_json: AsJson = True) -> None:
    """Print the JSON Schema of laneway.toml."""
    from laneway.config.json_schema import json_schema

    output.say_json(json_schema())


def _as_typed(value: Any, name: str) -> str:
    """Text as it is, and all else as TOML. A list of tables needs its `name` for the headings."""
    if isinstance(value, str):
        return value
    import tomlkit

    value = _without_unset(value)
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = {name: value}
    text = tomlkit.dumps(value) if isinstance(value, dict) else tomlkit.item(value).as_string()
    return text.strip()


def _without_unset(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_unset(item) for name, item in value.items() if item is not None}
    return [*map(_without_unset, value)] if isinstance(value, list) else value
