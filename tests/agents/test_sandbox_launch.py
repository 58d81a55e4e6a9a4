import subprocess
import sys

import psutil

from tests.agents.rig import until
from tests.support.sandboxes import BWRAP, needs_sandbox

DIES_BEFORE_THE_LOOKOUT_STARTS = """
import asyncio, os, sys
from laneway.agents.launch import Launch
from laneway.agents.sandbox import tree

async def launch(bwrap, marker):
    tree._LOOKOUT = map(os._exit, [0])
    launch = Launch(("/bin/sleep", "60", marker), marker, {})
    tree.SandboxedTree(bwrap, ["--dev-bind", "/", "/"], launch)

asyncio.run(launch(*sys.argv[1:]))
"""


@needs_sandbox
async def test_a_gateway_that_dies_while_launching_leaves_no_half_built_sandbox(tmp_path):
    def left():
        processes = psutil.process_iter(["cmdline"])
        return [
            process for process in processes if str(tmp_path) in (process.info["cmdline"] or ())
        ]

    command = [sys.executable, "-c", DIES_BEFORE_THE_LOOKOUT_STARTS, BWRAP, tmp_path]
    subprocess.run(command, check=True)
    try:
        await until(lambda: not left(), 5)
    finally:
        for process in left():
            process.kill()
