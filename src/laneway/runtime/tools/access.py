"""`request_access`: asking the turn's owner to open hosts to the agent's sandbox."""

from collections.abc import Sequence

from laneway.domain.hosts import grantable
from laneway.domain.questions import DENY, Option, Question
from laneway.domain.text import one_line
from laneway.runtime.component import Component
from laneway.runtime.tools.caller import Caller, ToolError
from laneway.store.database import Database
from laneway.store.work import hosts

_HERE = Option("here", "Allow in this conversation", "Allowed in this conversation", "✅")
_ALWAYS = Option("always", "Always (admin)", "Allowed for good", "♾️", admins_only=True)


class Access(Component):
    db: Database

    async def request(self, caller: Caller, wanted: Sequence[str], reason: str) -> str:
        turn, context = caller.turn, caller.prompted.context
        place, _ = turn.usual_lane
        try:
            names = dict.fromkeys(grantable(host.strip()) for host in wanted)
        except ValueError as error:
            raise ToolError(f"Nobody was asked: {one_line(str(error), 300)}.") from None
        if (agent := caller.config.agents.get(turn.agent)) and agent.sandbox == "none":
            return "You have no sandbox, so laneway closes no host to you."

        opened = [host for host, _ in await self.db.read(hosts.opened, turn.agent, place)]
        # Even with none, so that nobody is asked where no answer could open a host.
        context.open_hosts(opened)
        if new := [host for host in names if host not in opened]:
            options = (_HERE, _ALWAYS, DENY)
            question = Question("permission", reason, options, "network", "\n".join(new))
            answer = await caller.prompted.listener.ask(question)
            if not answer.allows:
                why = "Nobody answered" if answer.missing else "That was denied"
                raise ToolError(f"{why}. Go on without these hosts, or say what you lack.")
            if _ALWAYS.id in answer.chosen:
                await self.db.insist(hosts.add, turn.agent, hosts.EVERYWHERE, new, None)
            else:
                await self.db.insist(hosts.add, turn.agent, place, new, turn.options.asked_in)
            context.open_hosts(new)
        return f"Open now: {', '.join(names)}."
