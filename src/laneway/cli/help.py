"""How a command's help is laid out."""

from typing import Any

from typer.core import TyperArgument, TyperCommand


class Command(TyperCommand):
    """Writes an argument as `KEY`, as the manual does. Typer would write `key <str>`."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self._arguments = [one for one in self.params if isinstance(one, TyperArgument)]
        for argument in self._arguments:
            argument.metavar = argument.metavar or str(argument.name).upper()

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        # Braces would read as a list of choices.
        return [one.replace("{", "").replace("}", "") for one in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments = [(one.metavar, one.help) for one in self._arguments]
        others = [one for one in self.get_params(ctx) if one not in self._arguments]
        options = [row for one in others if (row := one.get_help_record(ctx))]
        for title, rows in (("Arguments", arguments), ("Options", options)):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)
