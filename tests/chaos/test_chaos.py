import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import synapse

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.skipif(sys.platform != "linux", reason="the full disk needs Linux")
def test_a_short_storm_breaks_no_promise():
    synapse.require()
    command = [sys.executable, "-m", "tests.chaos", "--kills", "8"]
    storm = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert storm.returncode == 0, storm.stdout + storm.stderr
    assert "SIGKILL: 8" in storm.stdout
