"""docs/config.md says what the schema says."""

import re
import tomllib
from collections import defaultdict
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from laneway.config.explain import tables
from laneway.config.load import parse_config
from laneway.config.problems import dotted

MANUAL = (Path(__file__).resolve().parents[2] / "docs/config.md").read_text()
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
        and name != "people"
    }
    rows = documented(table)
    assert rows.keys() == fields.keys()
    for name, field in fields.items():
        if isinstance(field.default, str | int):
            written = tomllib.loads(f"value = {rows[name].strip('`')}")["value"]
            assert TypeAdapter(field.rebuild_annotation()).validate_python(written) == field.default


def test_the_examples_make_a_valid_config():
    examples = "".join(re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL))
    config = parse_config(tomllib.loads(examples), Path("/laneway.toml"), ["accounts", "agents"])
    assert config.rules.people["slack:work/U024BE7LH"] == "alice"
