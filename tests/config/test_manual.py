"""docs/config.md says what the schema says."""

import json
import re
import tomllib
from collections import defaultdict
from pathlib import Path

import jsonschema
import pytest
from pydantic import TypeAdapter

from laneway.config.explain import tables
from laneway.config.json_schema import json_schema
from laneway.config.load import parse_config
from laneway.config.problems import dotted

DOCS = Path(__file__).resolve().parents[2] / "docs"
MANUAL = (DOCS / "config.md").read_text()
EXAMPLES = "".join(re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL))
TABLES = defaultdict(list)
for key, model in tables():
    TABLES[dotted(key).replace("[1]", "")].append(model)


def documented(table):
    heading = f"[{table}]" if table else "Top level"
    parts = [part for part in MANUAL.split("\n## ") if heading in part.partition("\n")[0]]
    return dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", "".join(parts), re.MULTILINE))


@pytest.mark.parametrize("table", TABLES)
def test_every_key_is_documented_with_its_default(table):
    fields = {
        name: field
        for model in TABLES[table]
        for name, field in model.model_fields.items()
        if not any(f"{other}.".startswith(f"{table}.{name}.".lstrip(".")) for other in TABLES)
        and name not in ("people", "authors")
    }
    rows = documented(table)
    assert rows.keys() == fields.keys()
    for name, field in fields.items():
        if isinstance(field.default, str | int):
            written = tomllib.loads(f"value = {rows[name].strip('`')}")["value"]
            assert TypeAdapter(field.rebuild_annotation()).validate_python(written) == field.default


def test_the_examples_make_a_valid_config():
    config = parse_config(tomllib.loads(EXAMPLES), Path("/laneway.toml"), ["accounts", "agents"])
    assert config.rules.people["slack:work/U024BE7LH"] == "alice"


def test_the_published_schema_is_current():
    """To renew it: laneway config schema > docs/laneway.schema.json"""
    assert json.loads((DOCS / "laneway.schema.json").read_text()) == json_schema()


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        (EXAMPLES, True),
        ('turns = { timeout = "2h", drain_timeout = 5 }\nagents.a.command = "a --acp"', True),
        ('bindings = [{ chat = -100, allow = 42, split = "daily" }]', True),
        ('sessions.dm_scope = "peer"', False),
        ("turns.max_concurrent = 0", False),
        ("turns.slots = 2", False),
        ('accounts.work = { platform = "slack", token = "x" }', False),
    ],
)
def test_the_schema_takes_what_laneway_takes(text, valid):
    jsonschema.Draft202012Validator.check_schema(schema := json_schema())
    assert jsonschema.Draft202012Validator(schema).is_valid(tomllib.loads(text)) == valid
