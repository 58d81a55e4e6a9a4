"""With LANEWAY_TEST_EVERYTHING=1, as in CI, a test that skips has failed."""

import os
import re
from pathlib import Path

import pytest

pytest_plugins = ["tests.support.postgres", "tests.support.gitea", "tests.support.synapse"]

# Recorded payloads and schemas lie beside the checkout, and no script can install them.
SHARED = Path(__file__).resolve().parents[2] / "shared"
NEEDS_SHARED = re.compile("shared|recording|fixtures|schema")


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
