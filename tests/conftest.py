"""How the suite runs. With LANEWAY_TEST_EVERYTHING=1, as in CI, a test that skips has failed."""

import gc
import os
import re
from pathlib import Path

import pytest

from laneway.cli import GC_THRESHOLDS

pytest_plugins = [
    "tests.support.postgres",
    "tests.support.gitea",
    "tests.support.synapse",
    "tests.support.properties",
]

# Recorded payloads and schemas lie beside the checkout, and no script can install them.
SHARED = Path(__file__).resolve().parents[2] / "shared"
NEEDS_SHARED = re.compile("shared|recording|fixtures|schema")


def pytest_xdist_auto_num_workers():
    """Two for each core, since a test of the runtime spends about half of its time waiting."""
    return 2 * os.cpu_count()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Modules and collected tests live to the end, so the garbage collector can pass them by."""
    gc.set_threshold(*GC_THRESHOLDS)
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


def _fail_if_skipped(report):
    everything = os.environ.get("LANEWAY_TEST_EVERYTHING") == "1"
    if everything and report.skipped and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        if SHARED.is_dir() or not NEEDS_SHARED.search(reason):
            report.outcome = "failed"
            report.longrepr = f"LANEWAY_TEST_EVERYTHING allows no skip. {reason}"
    return report
