"""Puts the schema's complaints into the words of someone who writes TOML."""

import re
from collections.abc import Iterator
from typing import get_args, get_origin

from pydantic_core import ErrorDetails

from laneway.config.platforms import DESCRIPTORS, either
from laneway.config.problems import Key, Problem, dotted, quoted
from laneway.config.schema import Config
from laneway.domain.spelling import did_you_mean
from laneway.platforms.descriptor import Account
from laneway.values import Section

_STEPS: dict[object, Key] = {dict: ("NAME",), tuple: (0,)}
_TABLE = "must be a table of keys, under a [heading] or in braces"
_WHOLE_NUMBER = "must be a whole number"
_TEXTS = {
    "missing": "is missing. Add it",
    "string_type": "must be text. Put it in quotes",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
    "int_type": _WHOLE_NUMBER,
    "int_parsing": _WHOLE_NUMBER,
    "int_from_float": _WHOLE_NUMBER,
    "float_type": "must be a number",
    "float_parsing": "must be a number",
    "tuple_type": 'must be text in quotes, or a list such as ["a", "b"]',
    "dict_type": _TABLE,
    "model_type": _TABLE,
    "model_attributes_type": _TABLE,
    "greater_than": "must be more than {gt:g}",
    "greater_than_equal": "must be {ge} or more",
    "less_than_equal": "must be {le} or less",
    "value_error": "{error}",
    "union_tag_not_found": f"is missing. Add platform = {either(map(quoted, DESCRIPTORS))}",
}


def explain(error: ErrorDetails) -> Problem:
    kind, key, context = error["type"], error["loc"], error.get("ctx", {})
    platform = None
    if key[0] == "accounts" and len(key) > 2:
        # The schema names the account's platform on the way to its keys.
        platform, key = key[2], key[:2] + key[3:]
    if kind.startswith("union_tag"):
        key = (*key, "platform")

    if kind == "extra_forbidden":
        text = f"unknown key. {_suggest_key(key, platform)}"
    elif kind == "literal_error":
        text = _suggest_value(error["input"], context["expected"])
    elif kind == "union_tag_invalid":
        text = _suggest_value(context["tag"], context["expected_tags"])
    elif key == ("bindings",):
        text = "must be a list. Start each binding with [[bindings]], in double brackets"
    elif key[0] in ("agents", "accounts", "projects") and len(key) == 2:
        text = f"belongs under a heading with a name, such as [{key[0]}.NAME]"
    elif kind in _TEXTS:
        text = _TEXTS[kind].format(**context)
    else:
        text = error["msg"].replace("Input should", "must")
    return Problem(key, text)


def tables(model: type[Section] = Config, key: Key = ()) -> Iterator[tuple[Key, type[Section]]]:
    """Every table of the schema, by key. NAME stands for a name, and 0 for a position in a list."""
    yield key, model
    for name, field in model.model_fields.items():
        step = _STEPS.get(get_origin(field.annotation), ())
        for section in _sections_in(field.annotation):
            yield from tables(section, (*key, name, *step))


def _sections_in(annotation: object) -> Iterator[type[Section]]:
    if annotation is Account:
        yield from (descriptor.account for descriptor in DESCRIPTORS.values())
    elif isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument)


def _suggest_key(key: Key, platform: object) -> str:
    table, word = key[:-1], str(key[-1])
    others = {one.account for name, one in DESCRIPTORS.items() if platform not in (None, name)}
    owners = [(at, model) for at, model in tables() if model not in others]
    here = next(
        model.model_fields
        for at, model in owners
        if len(at) == len(table)
        and all(step in ("NAME", 0, given) for step, given in zip(at, table, strict=True))
    )
    elsewhere = next((at for at, model in owners if word in model.model_fields), None)
    if elsewhere is None or (platform and "token" in word):
        return did_you_mean(word, here) or f"The keys here are: {', '.join(here)}."
    if not elsewhere:
        move = "Move it to the top of the file, above every [heading]."
    elif elsewhere == ("bindings", 0):
        move = "It belongs under [[bindings]]."
    else:
        move = f"It belongs under [{dotted(elsewhere)}]."
    return f"{move} {did_you_mean(word, here)}".strip()


def _suggest_value(value: object, expected: str) -> str:
    choices = re.findall(r"'([^']*)'", expected)
    listed = ", ".join(f'"{choice}"' for choice in choices)
    return f"must be one of {listed}. {did_you_mean(str(value), choices)}".strip()
