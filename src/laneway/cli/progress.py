"""Showing how far long work has come."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from laneway.store.upkeep.maintenance import Progress


@contextmanager
def progress_bar(wanted: bool = True) -> Iterator[Progress]:
    """A bar on standard error if that is a terminal. It leaves nothing behind."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda doing, done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress as Bars

    with Bars(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        def show(doing: str, done: int, total: int | None) -> None:
            if not bars.tasks or bars.tasks[0].total != total:
                for task in bars.task_ids:
                    bars.remove_task(task)
                bars.add_task(doing, total=total)
            bars.update(bars.task_ids[0], description=doing, completed=done)

        yield show
