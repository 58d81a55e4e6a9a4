"""Run scenarios by name, print their figures, and write them as JSON."""

import argparse
import inspect
import json
import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import psutil
import pytest
import uvloop

from bench import report
from bench.rig import Run
from bench.scenarios import OFFLINE, SCENARIOS


def parse():
    listing = (f"  {name:14}{one.__doc__.splitlines()[0]}" for name, one in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        "python -m bench",
        description=__doc__,
        epilog="\n".join(["scenarios:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="SCENARIO", help="by default, all")
    add("--quick", action="store_true", help="small and short, to check that they work")
    add("--only", action="append", default=[], help="one platform, peer or agent; repeatable")
    add("--launcher", action="append", default=[], type=Path, help="for `peers`; repeatable")
    add("--json", type=Path, default=Path(".bench/results.json"), help="default: %(default)s")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in SCENARIOS]:
        parser.error(f"no scenario {unknown[0]}; there are: {', '.join(SCENARIOS)}")
    return options


async def measure(name, run):
    cases = {}
    try:
        async for case, figures in SCENARIOS[name](run):
            cases[case] = figures
            print(f"  {case}: {report.in_a_line(figures)}", file=sys.stderr)
    except pytest.skip.Exception as reason:
        cases["the rest" if cases else "all"] = {"skipped": reason.msg}
    except Exception as error:
        traceback.print_exc()
        cases["the rest" if cases else "all"] = {"failed": repr(error)[:200]}
    report.show(name, cases)
    return cases


def measure_offline(name, run):
    """The same, in a new network namespace that has only loopback."""
    path = run.folder() / "results.json"
    command = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]
    command += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    command += [sys.executable, "-m", "bench", name, f"--json={path}", *["--quick"] * run.quick]
    command += [f"--only={case}" for case in run.only]
    command += [f"--launcher={launcher}" for launcher in run.launchers]
    subprocess.run(command, check=False)
    if not path.exists():
        return {"all": {"failed": "it needs a network namespace, from `unshare` and `ip`"}}
    return json.loads(path.read_text())["scenarios"][name]["cases"]


def is_offline():
    return [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"]


def main():
    options = parse()
    options.json.parent.mkdir(parents=True, exist_ok=True)
    done = {}
    results = report.circumstances(Path(tempfile.gettempdir()).resolve())
    results |= {"quick": options.quick, "scenarios": done}
    for name in options.names or SCENARIOS:
        with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
            run = Run(Path(scratch), options.quick, options.only, options.launcher)
            if name in OFFLINE and not is_offline():
                cases = measure_offline(name, run)
            else:
                print(f"{name}...", file=sys.stderr)
                cases = uvloop.run(measure(name, run))
        done[name] = {"method": " ".join(inspect.getdoc(SCENARIOS[name]).split()), "cases": cases}
        options.json.write_text(json.dumps(results, indent=2) + "\n")
    return any("failed" in case for one in done.values() for case in one["cases"].values())


if __name__ == "__main__":
    sys.exit(main())
