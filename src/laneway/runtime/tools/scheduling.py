"""The `schedule` tool. What it makes belongs to the turn's owner, at the turn's address."""

from collections.abc import Callable

from laneway.domain import keys
from laneway.domain.text import literal, one_line
from laneway.domain.timetable import Timetable, moment
from laneway.runtime.automation.schedule_edits import LONGEST_PROMPT
from laneway.runtime.component import Component
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.tools.caller import Caller, ToolError
from laneway.store.database import Database
from laneway.store.transaction import Tx
from laneway.store.work import schedules
from laneway.store.work.schedules import Schedule

_MOST_EACH = 50
_SHORTEST_INTERVAL = 60
_NOBODY_LATER = "A terminal won't be there later. `laneway schedule add` posts to a chat."


class Scheduling(Component):
    db: Database
    delivery: Delivery
    on_new: Callable[[], None]

    async def add(self, caller: Caller, prompt: str, timetable: Timetable) -> str:
        turn = caller.turn
        # Otherwise a schedule or a webhook's payload could add schedules, outside any budget.
        if turn.message_id is None:
            raise ToolError("Only a turn that a person started can add a schedule.")
        if not caller.config.rules.traits_at(turn.address).takes_schedules:
            raise ToolError(_NOBODY_LATER)
        if not prompt.strip() or len(prompt) > LONGEST_PROMPT:
            raise ToolError(f"The prompt must have between 1 and {LONGEST_PROMPT:,} characters.")
        if timetable.every is not None and timetable.every < _SHORTEST_INTERVAL:
            raise ToolError("The shortest interval here is one minute.")
        name, readers = schedules.new_name(), keys.first_chapter(turn.audience)
        schedule = Schedule(
            name, "tool", turn.agent, prompt, turn.address, timetable, turn.sender, readers
        )

        def save(tx: Tx) -> str:
            if len(schedules.owned_by(tx, turn.sender, turn.address.account)) >= _MOST_EACH:
                raise ToolError(f"One person can have {_MOST_EACH} schedules. Remove one.")
            when = _when(schedules.save(tx, schedule))
            # Nothing that will run unattended is set up behind the thread's back.
            self.delivery.tell(
                tx, turn, f"Scheduled {name} ({literal(when, 200)}): {literal(prompt, 500)}"
            )
            tx.after(self.on_new)
            return f"Scheduled as {name}: {when}."

        return await self.db.write(save)

    async def listing(self, caller: Caller) -> str:
        lines = [
            f"{found.name} ({_when(found)}): {one_line(found.prompt, 200)}"
            for found in await self.db.read(_own, caller)
        ]
        lines = lines or ["The person who asked has no schedules in this chat."]
        return "\n".join([*lines, f"It is now {moment(self.db.clock())}."])

    async def remove(self, caller: Caller, name: str) -> str:
        def delete(tx: Tx) -> bool:
            return any(found.name == name for found in _own(tx, caller)) and schedules.remove(
                tx, name
            )

        if not await self.db.write(delete):
            raise ToolError(
                f"The person who asked has no schedule {one_line(name)!r} in this chat."
            )
        return "Removed."


def _own(tx: Tx, caller: Caller) -> list[Schedule]:
    """Another thread's are left out where it may have other readers."""
    turn = caller.turn
    return [
        found
        for found in schedules.owned_by(tx, turn.sender, turn.address.account)
        if found.source == "tool"
        and found.address.whole_chat == turn.address.whole_chat
        and (found.address == turn.address or found.audience == keys.first_chapter(turn.audience))
    ]


def _when(schedule: Schedule) -> str:
    return f"{schedule.timetable}, {schedule.next_run}"
