"""GitHub's own description of its API, which requests and the stand-in's answers must fit."""

import json
from functools import cache
from pathlib import Path

from jsonschema import Draft202012Validator

DESCRIPTION = Path(__file__).parents[2] / ".tools" / "github" / "api.github.com.json"
REPOSITORY = "/repos/{owner}/{repo}"


@cache
def _description():
    return json.loads(DESCRIPTION.read_text())


def _followed(node):
    if "$ref" not in node:
        return node
    _, _, kind, name = node["$ref"].split("/")
    return _description()["components"][kind][name]


def _strict(schema, *, partial):
    """As JSON Schema that allows no unknown property. A `partial` value may lack some."""
    schema = dict(_followed(schema))
    if "properties" in schema:
        known = schema["properties"].items()
        schema["properties"] = {name: _strict(one, partial=partial) for name, one in known}
        schema["additionalProperties"] = False
    if "items" in schema:
        schema["items"] = _strict(schema["items"], partial=partial)
    # Only parts that laneway neither sends nor reads have these.
    for key in ("anyOf", "oneOf", "allOf", *(["required"] if partial else [])):
        schema.pop(key, None)
    return {"anyOf": [schema, {"type": "null"}]} if schema.get("nullable") else schema


def _faults(schema, value, *, partial=False):
    validator = Draft202012Validator(_strict(schema, partial=partial))
    return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(value)]


def _operation(method, route):
    return _description()["paths"][route][method.lower()]


def faults_of_request(method, route, in_path, query, body):
    if not DESCRIPTION.exists():
        return []
    operation, faults = _operation(method, route), []
    known = {one["name"]: one for one in map(_followed, operation["parameters"])}
    for where, given in (("path", in_path), ("query", query)):
        for name, text in given.items():
            if known.get(name, {}).get("in") != where:
                faults.append(f"no parameter {name} in the {where}")
                continue
            schema = known[name]["schema"]
            is_number = schema.get("type") == "integer" and text.isdecimal()
            faults += _faults(schema, int(text) if is_number else text)
    if "requestBody" in operation:
        return faults + _faults(
            operation["requestBody"]["content"]["application/json"]["schema"], body
        )
    return faults + (["it takes no body"] if body is not None else [])


def _answer(method, route, status):
    return _followed(_operation(method, route)["responses"][str(status)])["content"][
        "application/json"
    ]


def faults_of_answer(method, route, status, body):
    if not DESCRIPTION.exists():
        return []
    return _faults(_answer(method, route, status)["schema"], body, partial=True)


def example(method, route, status):
    """The answer that GitHub itself gives as an example."""
    return _followed(next(iter(_answer(method, route, status)["examples"].values())))["value"]
