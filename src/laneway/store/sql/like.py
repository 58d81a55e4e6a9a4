"""`LIKE` that ignores the case of ASCII letters, which each database spells in its own way."""

from typing import Any

from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class Like(FunctionElement[bool]):
    """Of a text and a pattern. On SQLite, `ilike` would copy each text, at thrice the cost."""

    inherit_cache = True


@compiles(Like)
def _spell(element: Like, compiler: SQLCompiler, **options: Any) -> str:
    text, pattern = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({text} {'LIKE' if compiler.dialect.name == 'sqlite' else 'ILIKE'} {pattern})"
