"""One lane's ACP session: opening it, and running its prompts."""

import asyncio
import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Literal, Protocol

from msgspec.structs import replace

from laneway.agents.acp import failures, opening
from laneway.agents.acp.commands import Commands
from laneway.agents.acp.connection import Connection
from laneway.agents.acp.content import blocks_for
from laneway.agents.acp.meter import Meter
from laneway.agents.acp.permissions import Gate
from laneway.agents.acp.plans import PlanFile, announced_mode
from laneway.agents.acp.rpc import (
    METHOD_NOT_FOUND,
    Json,
    RequestId,
    RpcError,
    table,
    tables,
    text_of,
)
from laneway.agents.acp.saved import Saved
from laneway.agents.acp.settings import Setting
from laneway.agents.acp.updates import Translator
from laneway.agents.presets import Preset
from laneway.agents.sandbox.cell import Cell
from laneway.agents.sandbox.network import Guest
from laneway.agents.spec import AgentSpec
from laneway.domain.errors import AgentError
from laneway.domain.text import literal
from laneway.domain.work import PLAN_MODE, Choices, Ending, Prompt, Retraction, Seat, ToolServer
from laneway.ports import BackgroundWork, Listener

CANCEL_TIMEOUT = 3.0
_MOST_LISTED = 20

_REASONS: dict[str, Literal["cancelled", "limit", "refusal"]] = {
    "cancelled": "cancelled",
    "max_tokens": "limit",
    "max_turn_requests": "limit",
    "refusal": "refusal",
}


class Keeper(Protocol):
    """The process that a session lives in. The port `KeepsProcess` explains the last two."""

    async def remove(self, session: "Session") -> None:
        """Get rid of a session that won't stop."""

    def resting(
        self, session: "Session", on_closing: Callable[[], None]
    ) -> AbstractContextManager[None]: ...

    async def left_running(self, session: "Session") -> BackgroundWork | None: ...


class Session:
    def __init__(
        self,
        connection: Connection,
        cell: Cell | None,
        seat: Seat,
        cwd: str,
        spec: AgentSpec,
        preset: Preset,
        keeper: Keeper,
    ) -> None:
        self.seat = seat
        self.cwd = cwd
        self.origin: Literal["new", "kept", "lost"] = "new"
        self.id: str | None = None
        """Set as soon as the agent may hold a session of this id."""
        self.opened = False
        self.saved: str | None = None
        self.commands = Commands(preset)
        self._connection = connection
        self._spec = spec
        self._preset = preset
        self._permissions = spec.permissions
        self._cell = cell
        self._guest = Guest()
        self._keeper = keeper
        self._facts = Saved("", cwd)
        self._meter = Meter()
        self._model, self._mode = Setting("model"), Setting("mode")
        self._effort = Setting("thought_level")
        self._planning = Setting("collaboration_mode")
        """Codex keeps its plan mode apart from its other modes."""
        self._gate = Gate(spec.permissions, seat.tools, cwd, connection.rpc.respond)
        self._translator = Translator()
        self._plan_file = PlanFile()
        self._delegated: str | None = None
        self._listener: Listener | None = None
        self._reply: asyncio.Future[Json] | None = None

    @property
    def prompting(self) -> bool:
        return self._reply is not None and not self._reply.done()

    @property
    def calls(self) -> list[str]:
        """The titles of the latest prompt's tool calls."""
        return self._translator.titles()

    @property
    def choices(self) -> Choices:
        modes = self._mode.offered
        if self._permissions != "allow":
            modes = tuple(mode for mode in modes if mode in self._preset.asking_modes)
        if PLAN_MODE in self._planning.offered:
            modes += (PLAN_MODE,)
        return Choices(self._model.offered, modes, self._effort.offered)

    async def open(self, saved: Saved | None, store: str | None) -> None:
        """Bring the saved session back, or else start one. No listener hears a replay."""
        connection = self._connection
        self.id = saved and saved.id
        params = {"cwd": self.cwd} | opening.parameters(
            connection.can, self._spec, self._preset, self._own_tools()
        )
        try:
            if saved and (state := await self._restore(saved, params)) is not None:
                self.origin = "kept"
            else:
                saved = self.id = None
                state = await connection.call("session/new", params)
        except RpcError as error:
            raise connection.failure(error) from None

        self._learn(state)
        model, mode, effort = self._model.current, self._mode.current, self._effort.current
        new = Saved(
            text_of(state.get("sessionId")),
            self.cwd,
            model,
            mode,
            store=store,
            effort=effort,
            instructions=self._system_instructions(),
        )
        self._remember(saved or new)
        if not self._facts.id:
            raise AgentError(f"Agent {connection.name} opened a session without an id.")
        self._meter = Meter(self._facts.billed, self._facts.banked)
        self.id, self.opened = self._facts.id, True
        connection.receivers[self.id] = self
        if self._cell:
            self._cell.network.guests.add(self._guest)

    def mute(self) -> None:
        """Pass nothing on any more, and grant nothing."""
        self._listener = None
        self._gate.lock()
        if self._cell:
            self._cell.network.guests.discard(self._guest)
        if self.opened and self._connection.receivers.get(self._facts.id) is self:
            del self._connection.receivers[self._facts.id]

    async def prompt(self, prompt: Prompt, listener: Listener) -> Ending:
        self._delegated = None
        ending = await self._run(prompt, listener)
        if self._delegated and prompt.command:
            text = f"Do this yourself, with no subagent:\n\n{self._delegated}"
            return await self._run(replace(prompt, text=text, command=None), listener)
        return ending

    async def _run(self, prompt: Prompt, listener: Listener) -> Ending:
        blocks = await blocks_for(self._worded(prompt), takes_images=self._connection.can.images)
        try:
            await self._apply(prompt)
            self._translator = Translator(self.cwd, of_command=prompt.command is not None)
            self._listener = listener
            self._gate.begin(listener, restrained=self._is_restrained())
            self._meter.begin()
            params = {"sessionId": self.id, "prompt": blocks}
            # Apart from the reply, which must outlast a cancellation of this wait.
            replied: asyncio.Future[None] = asyncio.Future()
            on_reply = partial(self._replied, replied)
            reply = self._reply = self._connection.rpc.request("session/prompt", params, on_reply)
            try:
                with self._network_for(prompt, listener):
                    await replied
                result = reply.result()
            except asyncio.CancelledError:
                await self._stop(reply)
                raise
            except RpcError as error:
                raise self._failure(error, listener) from None
            finally:
                succeeded = reply.done() and not reply.exception()
                self._account(reply.result() if succeeded else {}, listener)
        except RpcError as error:
            raise self._connection.failure(error) from None
        return self._ending(result)

    async def steer(self, prompt: Prompt) -> bool:
        can, reply = self._connection.can, self._reply
        if not (can.steering and self.prompting):
            return False
        blocks = await blocks_for(prompt, takes_images=can.images)
        if reply is not self._reply:
            return False
        # Without this, an agent that has just finished would start a turn that nobody awaits.
        meta = {"steering": {"idleBehavior": "promptRequired"}}
        params = {"sessionId": self.id, "prompt": blocks, "_meta": meta}
        try:
            result = await self._connection.call("_session/steering", params)
        except (RpcError, AgentError):
            return False
        return result.get("outcome") in ("injected", "startedNewTurn")

    def resting(self, on_closing: Callable[[], None]) -> AbstractContextManager[None]:
        return self._keeper.resting(self, on_closing)

    async def left_running(self) -> BackgroundWork | None:
        return await self._keeper.left_running(self)

    async def stopped(self) -> None:
        """Wait a little for a prompt that has been cancelled to end."""
        if self._reply:
            await asyncio.wait([self._reply], timeout=CANCEL_TIMEOUT)

    def open_hosts(self, hosts: Sequence[str]) -> None:
        if self._is_shared:
            raise AgentError(
                f"Agent {self._connection.name} shares its sandbox with other conversations, "
                "so only its `hosts` in the config can open a host."
            )
        self._guest.grant(hosts)

    def updated(self, update: Json) -> None:
        match update.get("sessionUpdate"):
            case "usage_update":
                self._meter.note(update)
                if self._listener and self._meter.has_background_cost:
                    self._account({}, self._listener)
            case "available_commands_update":
                self.commands.learn(update)
            case "config_option_update":
                self._learn(update)
            case "current_mode_update":
                self._mode.current = update.get("currentModeId")
            case "tool_call" if task := self._task_for_mute_subagent(update):
                self._delegated, self._listener = task, None
                self._connection.rpc.notify("session/cancel", {"sessionId": self.id})
            case "agent_message_chunk" if (mode := announced_mode(update)) in self._mode.offered:
                self._mode.current = mode
            case _ if listener := self._listener:
                if update.get("status") in ("completed", "failed"):
                    self._meter.note_tool_result()
                    self._plan_file.note(update)
                for translated in self._translator.translate(update):
                    listener.update(translated)

    def asked(self, request_id: RequestId, params: Json) -> None:
        self._translator.end_message()
        call = self._translator.known_about(table(params, "toolCall"))
        self._gate.decide(
            request_id, self._plan_file.filled_in(call), tables(params.get("options"))
        )

    def given_form(self, request_id: RequestId, params: Json) -> None:
        self._translator.end_message()
        self._gate.fill_in(request_id, params)

    def withdrawn(self, request_id: RequestId) -> None:
        self._gate.withdraw(request_id)

    @property
    def _is_shared(self) -> bool:
        return self._cell is not None and self._cell.across_sessions

    def _network_for(self, prompt: Prompt, listener: Listener) -> AbstractContextManager[None]:
        """In a shared sandbox, an opened or a refused host may be another audience's."""
        return nullcontext() if self._is_shared else self._guest.turn(prompt.hosts, listener)

    def _is_restrained(self) -> bool:
        """Someone has picked a mode such as `plan`, in which nothing is to change unasked."""
        restraining = (PLAN_MODE, *self._preset.asking_modes[1:])
        return self._mode.current in restraining or self._planning.current == PLAN_MODE

    def _own_tools(self) -> ToolServer | None:
        """At the address where the agent's process reaches them."""
        if (tools := self.seat.tools) and self._cell:
            return replace(tools, url=self._cell.network.admit_tools(tools.url))
        return tools

    async def _restore(self, saved: Saved, params: Json) -> Json | None:
        """None if the agent refuses. A timeout or a missing login is no refusal, and raises."""
        self.origin = "lost"
        if method := self._connection.can.restore:
            try:
                return await self._connection.call(method, {"sessionId": saved.id, **params})
            except RpcError as error:
                if failures.needs_login(error):
                    raise
        return None

    def _learn(self, state: Json) -> None:
        self._model.learn(state)
        self._mode.learn(state)
        self._effort.learn(state)
        self._planning.learn(state)

    def _remember(self, facts: Saved) -> None:
        self._facts, self.saved = facts, str(facts)

    def _task_for_mute_subagent(self, call: Json) -> str:
        """A command can start one though the tool is off. It would wait for ever for approval."""
        tool = self._preset.subagent_tool
        if tool is None or call.get("title") != tool or self._permissions == "allow":
            return ""
        return text_of(table(call, "rawInput").get("prompt"))

    def _worded(self, prompt: Prompt) -> Prompt:
        if prompt.command:
            return replace(prompt, text=self.commands.line(prompt.command, prompt.text))
        # Claude keeps a session's first system prompt, so later instructions come this way too.
        if self._facts.instructions and self._facts.instructions == self._system_instructions():
            return prompt
        return replace(prompt, text=self._spec.instructed(prompt.text))

    def _system_instructions(self) -> int | None:
        text = self._spec.instructions if self._connection.can.system_prompt else None
        return zlib.crc32(text.encode()) if text else None

    async def _apply(self, prompt: Prompt) -> None:
        """Checked before every prompt, since a resume or the agent itself can change either."""
        await self._pick(self._model, prompt.model or self._spec.model, self._facts.model, "model")
        # Some models have no levels of effort.
        if self._effort.offered:
            effort = prompt.effort or self._spec.effort
            await self._pick(self._effort, effort, self._facts.effort, "effort")
        # The agent may have begun to plan by itself, and is to go on until a plan is approved.
        if not self._gate.plan_sent_back:
            await self._apply_mode(prompt.mode)

    async def _apply_mode(self, wanted: str | None) -> None:
        if wanted is not None and wanted not in self.choices.modes:
            name = self._connection.name
            raise AgentError(f"Agent {name} has no mode `{wanted}` here. Pick another.")
        if PLAN_MODE in self._planning.offered:
            is_planning = wanted == PLAN_MODE
            await self._set(self._planning, PLAN_MODE if is_planning else self._planning.offered[0])
            wanted = None if is_planning else wanted
        # A change of `permissions` or `sandbox` can take away the mode that the session began in.
        own = self._facts.mode if self._facts.mode in self._mode.offered else None
        if mode := wanted or self._preset.usual_mode(own, self._permissions):
            try:
                await self._set(self._mode, mode)
            except RpcError as error:
                if self._mode.offered or error.code != METHOD_NOT_FOUND:
                    raise

    async def _pick(self, setting: Setting, wanted: str | None, own: str | None, what: str) -> None:
        """With nothing wanted, go back to what the session began with, if that is still there."""
        if (value := wanted or own) is None:
            return
        try:
            await self._set(setting, value)
        except RpcError as error:
            if wanted and wanted in setting.offered:
                raise
            if wanted:
                offered = ", ".join(map(literal, setting.offered[:_MOST_LISTED])) or "none"
                text = f"Agent {self._connection.name} has no {what} {literal(wanted)}."
                raise AgentError(f"{text} On offer: {offered}.") from error

    async def _set(self, setting: Setting, value: str) -> None:
        if setting.current == value:
            return
        method, params = setting.change_to(value)
        # Some agents announce the change in the voice of an answer.
        self._listener = setting.current = None
        self._learn(await self._connection.call(method, {"sessionId": self.id, **params}))
        setting.current = value

    def _replied(self, replied: asyncio.Future[None], reply: asyncio.Future[Json]) -> None:
        reply.exception()  # After a cancellation nobody else looks at it.
        if not replied.cancelled():
            replied.set_result(None)
        self._gate.end()
        self._translator.end_message()

    async def _stop(self, reply: asyncio.Future[Json]) -> None:
        if reply.done():
            return
        self._connection.rpc.notify("session/cancel", {"sessionId": self.id})
        self._gate.lock()
        await self.stopped()
        if not reply.done() or self._preset.cancel_leaves_commands:
            await self._keeper.remove(self)

    def _account(self, result: Json, listener: Listener) -> None:
        meter = self._meter
        if usage := meter.bill(result):
            listener.update(usage)
        if meter.fill:
            listener.update(meter.fill)
        if meter.billed != self._facts.billed:
            self._remember(self._facts._replace(billed=meter.billed, banked=meter.banked))

    def _failure(self, error: RpcError, listener: Listener) -> AgentError:
        said = self._translator.last_message.strip()
        if failures.repeats(said, error):
            listener.update(Retraction(said))
            error.message = max(said, failures.cause_of(error), key=len)
        elif reported := self._translator.failure:
            error.message = "".join(reported)
        return self._connection.failure(error)

    def _ending(self, result: Json) -> Ending:
        if (failure := self._translator.failure) is not None:
            self._translator.failure = None
            raise self._connection.failure("".join(failure) or "the model reported an error")
        reason = _REASONS.get(str(result.get("stopReason")))
        # Codex says `cancelled` when it ends a turn because a request was refused.
        if reason is None or (reason == "cancelled" and self._gate.refused):
            return Ending("done")
        return Ending(reason)
