"""An install takes tested versions, from whichever registry the user has."""

import json
import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


def test_every_dependency_is_pinned_to_a_version_that_fits():
    """To mend it: make pins ARGS="""
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    pinned = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for wanted in map(Requirement, group):
            if wanted.name != "laneway":
                assert pinned[canonicalize_name(wanted.name)] in wanted.specifier


def test_no_pin_names_a_registry():
    for name in ("constraints.txt", "tests/tools/synapse.txt"):
        assert "://" not in (ROOT / name).read_text()
    assert '"resolved"' not in (ROOT / "tests/tools/package-lock.json").read_text()


def test_the_image_has_the_tested_version_of_its_agent():
    tested = json.loads((ROOT / "tests/tools/package.json").read_text())["dependencies"]
    name, version = re.search(r'ARG AGENTS="(.+)@(.+)"', (ROOT / "Dockerfile").read_text()).groups()
    assert tested[name] == version
