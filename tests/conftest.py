"""How the suite runs. With LANEWAY_TEST_EVERYTHING=1, as in CI, a test that skips has failed."""

import gc
import os

import pytest

from laneway.cli import GC_THRESHOLDS
from tests.support import outside

pytest_plugins = [
    "tests.support.postgres",
    "tests.support.gitea",
    "tests.support.synapse",
    "tests.support.properties",
]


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
def pytest_runtest_makereport(item):
    report = yield
    if outside.needs_outside_data.mark in item.iter_markers() and not outside.FOLDER.is_dir():
        return report
    return _fail_if_skipped(report)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


def _fail_if_skipped(report):
    everything = os.environ.get("LANEWAY_TEST_EVERYTHING") == "1"
    if everything and report.skipped and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"LANEWAY_TEST_EVERYTHING allows no skip. {reason}"
    return report
