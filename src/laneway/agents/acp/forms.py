"""An `elicitation/create` form, as questions in a row, and their answers as its content. No I/O."""

import math
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from laneway.agents.acp.rpc import Json, table, tables, text_of
from laneway.domain.questions import SKIP, Answer, Form, Option, Question

MOST_FIELDS = 20

# Codex adds this choice to stand for an answer in words.
_OTHER = "None of the above"


class Field(Struct, frozen=True):
    key: str
    question: Question
    type: str
    values: tuple[object, ...]
    """What each of the question's options stands for."""
    required: bool
    words_key: str | None = None
    """The field beside a choice that takes an answer in words."""
    other: str | None = None
    """What the choice is set to then."""

    def content(self, answer: Answer) -> Json | None:
        """None if the answer is no value of the field's type."""
        if SKIP.id in answer.chosen:
            return {}
        if answer.chosen:
            values = [self.values[int(id_)] for id_ in answer.chosen]
            return {self.key: values if self.type == "array" else values[0]}
        if self.words_key:
            return {self.words_key: answer.text} | ({self.key: self.other} if self.other else {})
        if not (parse := {"integer": int, "number": float}.get(self.type)):
            return {self.key: answer.text}
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := parse(answer.text)):
                return {self.key: number}
        return None


def fields_of(params: Json) -> list[Field]:
    schema, message = table(params, "requestedSchema"), text_of(params.get("message"))
    properties = {key: table(each) for key, each in table(schema, "properties").items()}
    if not properties:
        return [_field("", {"type": "boolean"}, message, required=False)]
    words_keys = {
        choice: key
        for key, each in properties.items()
        if (choice := _beside(key, each, properties))
    }
    keys = [key for key in properties if key not in words_keys.values()]
    required = schema.get("required")
    fields = []
    for number, key in enumerate(keys, 1):
        title = _title(key, properties[key], message, words_keys.get(key), len(keys))
        # Codex marks all as required, but takes the answers that there are.
        is_required = isinstance(required, list) and key in required and key not in words_keys
        field = _field(key, properties[key], title, words_keys.get(key), required=is_required)
        fields.append(replace(field, question=replace(field.question, step=(number, len(keys)))))
    return fields


def _beside(key: str, schema: Json, properties: dict[str, Json]) -> str | None:
    """The choice to which this field adds free text, as Codex and Claude mark that."""
    choice = text_of(table(schema, "_meta", "codex").get("questionId"))
    choice = choice or key.removesuffix("_custom")
    return choice if choice != key and _entries(properties.get(choice, {})) else None


def _title(key: str, schema: Json, message: str, words_key: str | None, count: int) -> str:
    """Claude and Codex each put the question in one place, and a heading in the others."""
    title, description = text_of(schema.get("title")), text_of(schema.get("description"))
    if table(schema, "_meta", "codex"):
        return title
    if words_key:
        return message if count == 1 else description or title
    about = ": ".join(filter(None, [title, description])) or key
    return f"{message} ({about})" if message else about


def _entries(schema: Json) -> list[Json]:
    if schema.get("type") == "boolean":
        return [{"const": True, "title": "Yes"}, {"const": False, "title": "No"}]
    schema = table(schema, "items") or schema
    if isinstance(plain := schema.get("enum"), list):
        return [{"const": value} for value in plain]
    return tables(schema.get("oneOf") or schema.get("anyOf"))


def _field(
    key: str, schema: Json, title: str, words_key: str | None = None, *, required: bool
) -> Field:
    entries, type_ = _entries(schema), text_of(schema.get("type"))
    other = None
    if words_key and table(schema, "_meta", "codex") and entries[-1].get("const") == _OTHER:
        other, entries = _OTHER, entries[:-1]
    options = tuple(
        Option(
            str(number),
            text_of(entry.get("title")).strip() or str(entry.get("const")).strip() or "(empty)",
            description=text_of(entry.get("description")),
        )
        for number, entry in enumerate(entries)
    )
    form: Form = "text" if not options else "several" if type_ == "array" else "one"
    question = Question(form, title, options, takes_words=words_key is not None)
    values = tuple(entry.get("const") for entry in entries)
    return Field(key, question, type_, values, required, words_key, other)
