"""The checks that `make lint` adds to its tools do catch something."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
MISSPELT = """
from msgspec import Struct
from msgspec.structs import replace

class Point(Struct):
    x: int

replace(Point(1), x=2)
replace(Point(1), y=2)
replace(Point(1), x="2")
"""


def test_mypy_checks_the_fields_of_replace(tmp_path):
    config = tmp_path / "mypy.ini"
    config.write_text(f"[mypy]\nplugins = {ROOT / '.ci/mypy_replace.py'}\n")
    command = [sys.executable, "-m", "mypy", "-c", MISSPELT]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    faults = [line.split(":")[1] for line in report.splitlines() if ": error:" in line]
    assert faults == ["9", "10"]
