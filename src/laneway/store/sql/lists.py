"""A whole list as one parameter, so that a statement stays the same however long the list is."""

from typing import Any

from sqlalchemy import ARRAY, JSON, Boolean, ColumnElement, bindparam
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class _Listed(FunctionElement[bool]):
    type = Boolean()
    inherit_cache = True


def listed(value: ColumnElement[Any], name: str) -> ColumnElement[bool]:
    """Whether a value is in the list that is given under a name."""
    kind = ARRAY(value.type).with_variant(JSON, "sqlite")
    # As a comparison, or SQLite would be asked whether it equals 1, and use no index for it.
    return _Listed(value, bindparam(name, type_=kind)).as_comparison(1, 2)


@compiles(_Listed)
def _spell(element: _Listed, compiler: SQLCompiler, **options: Any) -> str:
    value, values = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"{value} IN (SELECT value FROM json_each({values}))"
    return f"{value} = ANY({values})"
