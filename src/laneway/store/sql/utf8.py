"""A text column as its bytes, which each database spells in its own way."""

from typing import Any

from sqlalchemy import LargeBinary
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class Utf8(FunctionElement[bytes]):
    type = LargeBinary()
    inherit_cache = True


@compiles(Utf8)
def _spell(element: Utf8, compiler: SQLCompiler, **options: Any) -> str:
    text = compiler.process(element.clauses, **options)
    is_sqlite = compiler.dialect.name == "sqlite"
    return f"CAST({text} AS BLOB)" if is_sqlite else f"convert_to({text}, 'UTF8')"
