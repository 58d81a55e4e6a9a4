"""The types and the shorthand that the schema is written in."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Dialect,
    Index,
    Integer,
    Text,
    TypeDecorator,
    literal_column,
    or_,
)

# SQLite numbers rows by itself only where the key is declared INTEGER.
Serial = BigInteger().with_variant(Integer, "sqlite")


class Prose(TypeDecorator[str]):
    """Text from outside. PostgreSQL refuses NUL, and both databases refuse lone surrogates."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd").encode(errors="replace").decode()


def required(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


def key(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, primary_key=True)


def among(column: ColumnElement[str], words: tuple[str, ...]) -> ColumnElement[bool]:
    """Like `IN`, for which SQLite would build a table each time that a row is written.

    The words are written out, because a partial index can't be matched to a parameter.
    """
    return or_(*(column == literal_column(f"'{word}'") for word in words))


def partial_index(
    name: str, *columns: Column[Any], where: ColumnElement[bool], unique: bool = False
) -> None:
    """Migrations give PostgreSQL the condition too. Doing so here would add 20 ms to a start."""
    Index(name, *columns, unique=unique, sqlite_where=where)
