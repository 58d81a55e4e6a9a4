"""Commands about a thread's changes: showing them, and publishing them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from laneway.domain import authors
from laneway.domain.errors import LanewayError
from laneway.domain.text import literal, safe_name
from laneway.ports import CarriesFiles
from laneway.runtime.commands.call import Call, CommandError, Reply
from laneway.runtime.registry import Registry
from laneway.runtime.turns.open_turn import Queue

if TYPE_CHECKING:
    from laneway.runtime.publishing.publisher import Publisher


async def diff(registry: Registry, call: Call) -> Reply:
    _require_lane(registry, call)
    path = PurePosixPath(call.argument.strip("`"))
    if path.is_absolute() or ".." in path.parts or not str(path).isprintable():
        raise CommandError("`!diff` takes a file or a folder, from the repository's root.")
    outlet = registry.outlets.get(call.address.account)
    takes_files = outlet and isinstance(outlet.platform, CarriesFiles)
    room = call.config.files.max_megabytes * 1_000_000 if takes_files else 0

    texts, files = [], {}
    for agent in call.agents:
        changes = await registry.workspaces[agent].diff(call.seat(agent), "/".join(path.parts))
        text = changes.text
        if changes.patch and len(changes.patch) <= room:
            files[safe_name(f"{agent}.diff")] = changes.patch
            text += " The whole patch is attached."
        elif changes.is_cut:
            text += " `!diff PATH` shows one file or folder."
        texts.append(_signed(call, agent, text))
    return Reply("\n\n".join(texts), files)


async def pr(
    registry: Registry, queue: Queue, publisher: Callable[[], Publisher], call: Call
) -> str:
    from laneway.runtime.publishing.publisher import Wish
    from laneway.store.work.branches import Maker

    _require_lane(registry, call)
    # The work may be half done, or its push may be waiting for another person's approval.
    if any(queue.lane(call.seat(agent).lane) for agent in call.agents):
        raise CommandError("A turn is open here. Wait for it, answer it, or `!stop` it first.")
    where = call.found.conversation
    author = authors.listed(call.config.authors, call.person) or authors.in_chat(
        call.speaker, where.sender, where.platform
    )
    maker = Maker(call.address, call.speaker, where, call.message.from_bot)
    texts, failures = [], 0
    for agent in call.agents:
        wish = Wish(agent, call.place, call.seat(agent), maker, author.name, call.argument)
        try:
            text = await publisher().on_command(wish)
        except LanewayError as error:
            text, failures = str(error), failures + 1
        texts.append(_signed(call, agent, text))
    if failures == len(texts):
        raise CommandError("\n\n".join(texts))
    return "\n\n".join(texts)


def _require_lane(registry: Registry, call: Call) -> None:
    if call.found.base.placement.threaded and not call.in_thread:
        raise CommandError("Each thread has its own changes, so ask for them there.")
    for agent in call.agents:
        registry.agent(agent)  # This raises for an agent that can't run here.


def _signed(call: Call, agent: str, text: str) -> str:
    return f"**{literal(agent)}**\n\n{text}" if len(call.agents) > 1 else text
