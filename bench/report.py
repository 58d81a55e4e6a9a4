"""The figures as a table, and the machine that they came from."""

import os
import platform
import re
import sqlite3
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import psutil
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tests.support import sandboxes

METHOD = (
    "The real `laneway serve` process, against stand-ins of the platforms on loopback. Unless a "
    "scenario says otherwise, the agent answers at once, and only `pace = false`, "
    "`max_concurrent` and `lanes_per_process` differ from the defaults. The load, the agent and "
    "the gateway share the machine's cores. A platform's rate limits bound real traffic."
)


def circumstances(scratch):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    mounts = [m for m in psutil.disk_partitions(all=True) if scratch.is_relative_to(m.mountpoint)]
    describe = ["git", "-C", Path(__file__).parent, "describe", "--always", "--dirty"]
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": subprocess.run(describe, capture_output=True, text=True).stdout.strip(),
        "method": METHOD,
        "machine": {
            "processor": model[1] if model else platform.machine(),
            "cores": len(os.sched_getaffinity(0)),
            "memory_gib": round(psutil.virtual_memory().total / 2**30),
            "file_system": max(mounts, key=lambda mount: len(mount.mountpoint)).fstype,
            "system": platform.platform(),
            "python": platform.python_version(),
            "sqlite": sqlite3.sqlite_version,
            "sandbox": sandboxes.KIND,
            "load_average_before": os.getloadavg()[0],
        },
    }


def rounded(value):
    """Three digits are all that a run repeats."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def in_a_line(figures):
    return ", ".join(f"{figure} {rounded(value)}" for figure, value in figures.items())


def show(name, cases):
    """The longer side runs down the page."""
    figures = list(dict.fromkeys(figure for case in cases.values() for figure in case))
    grid = [[name, *figures]]
    grid += [[case, *(rounded(found.get(f, "")) for f in figures)] for case, found in cases.items()]
    heading, *rows = zip(*grid, strict=True) if len(figures) > len(cases) else grid
    table = Table(*heading, box=None)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in rows:
        table.add_row(*map(Text, row))
    Console(width=140).print(table, "")
