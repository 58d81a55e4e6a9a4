"""laneway beside other gateways and a bare relay, under one load."""

import os
import sys
import traceback
from pathlib import Path

from bench.launchers import Launched, instant_model
from bench.rig import laneway, stage, standard_figures

ROOT = Path(__file__).resolve().parents[2]
RELAY = "bare relay"
# It stalls if a chat writes again the moment that it is answered.
PAUSES = {"telegram-acp-bot": 0.1}


async def peers(run):
    """The Telegram load of `platforms`, for laneway, a bare relay and each launcher's gateway.

    The others run with their throttles lifted. One that drives an ACP agent gets laneway's; one
    with an agent loop of its own gets a model that answers at once, and its figures include that
    loop. The relay has no routing and no storage.
    """
    launchers = run.launchers
    if not launchers and "PEERS" in os.environ:
        launchers = sorted(ROOT.parent.glob("shared/peers/*.sh"))
    commands = {"laneway": None, **{path.stem: [path.absolute()] for path in launchers}}
    commands[RELAY] = [sys.executable, "-I", ROOT / "bench/relay.py"]

    for name in run.among(commands):
        try:
            yield name, await _measure(run, commands[name], PAUSES.get(name, 0))
        except (AssertionError, OSError) as error:
            traceback.print_exc()
            yield name, {"failed": repr(error)[:60]}


async def _measure(run, command, pause):
    async with stage("telegram", pause) as on, instant_model() as model_url:
        seats = on.chats()
        if command:
            gateway = Launched(command, run.folder(), on.bot, model_url, [s.user for s in seats])
        else:
            gateway = laneway(run, on.bot)
        return await standard_figures(run, gateway, on, seats)
