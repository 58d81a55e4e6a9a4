"""Commands that choose a conversation's history and its agent."""

from laneway.domain.text import counted, duration, literal
from laneway.runtime.commands.call import Call, CommandError
from laneway.store.chats import addresses
from laneway.store.talk import chapters, history
from laneway.store.talk.chapters import Chapters
from laneway.store.transaction import Tx
from laneway.store.work import grants, hosts

_MOST_LISTED = 15


def new(tx: Tx, call: Call) -> str:
    here = _chapters_here(call)
    _go_to_chapter(tx, call, here.latest + 1)
    what = "This thread starts" if _is_one_lane(call) else "We start"
    how, old = "", "history is"
    if _has_branch_for_each_chapter(call):
        how, old = ", on a new branch", "history, with its work, is"
    return f"{what} afresh{how}. The old {old} kept: `!switch {here.current}` goes back to it."


def sessions(tx: Tx, call: Call) -> str:
    """Only this conversation's own chapters: they are what its audience has already seen."""
    here, base = _chapters_here(call), call.found.base
    lines = []
    for number in range(here.latest, max(0, here.latest - _MOST_LISTED), -1):
        if _is_one_lane(call):
            summary = history.summary_of_lane(tx, base.placement.place, number)
        else:
            summary = history.summary_of_session(tx, base.in_chapter(number).placement.audience)
        about = "empty"
        if summary:
            about = f"{counted(summary.turns, 'turn')}, {duration(tx.now - summary.last_at)} ago"
            # A session that several chats share may have been opened by someone else.
            if base.placement.scope != "main":
                about += f": {literal(summary.opening, 60)}"
        lines.append(f"- **{number}**{' (current)' * (number == here.current)} · {about}")
    return "\n".join([*lines, "", "`!switch NUMBER` goes to one, and `!new` starts another."])


def switch(tx: Tx, call: Call) -> str:
    latest = _chapters_here(call).latest
    if call.argument not in map(str, range(1, latest + 1)):
        raise CommandError(f"Pick a number from 1 to {latest}. `!sessions` lists them.")
    _go_to_chapter(tx, call, int(call.argument))
    return f"We're now in session {call.argument}."


def agent(tx: Tx, call: Call) -> str:
    route = call.found.route
    offered = ", ".join(map(literal, route.offered))
    if not call.argument:
        return f"Answering here: {', '.join(map(literal, route.agents))}. On offer: {offered}."
    name = next((a for a in route.offered if a.casefold() == call.argument.casefold()), None)
    if name is None and call.argument.lower() != "default":
        raise CommandError(f"That agent isn't bound to this chat. On offer: {offered}.")
    call.require_admin_for_channel("the agent", whole=not call.in_thread)
    addresses.set_agent(tx, call.target, name)
    if name is None:
        return "The usual agents answer here again."
    if call.in_thread:
        addresses.follow(tx, call.address, call.message.conversation.sender)
    return f"**{literal(name)}** answers here from now on, and gets our recent turns."


def _is_one_lane(call: Call) -> bool:
    return call.in_thread and call.found.base.placement.threaded


def _has_branch_for_each_chapter(call: Call) -> bool:
    """Where a chat is one lane, `!new` is the only way to begin another piece of work."""
    agents = filter(None, map(call.config.agents.get, call.agents))
    has_clones = any(
        agent.workspace == "worktree" if agent.cwd else call.config.projects for agent in agents
    )
    return not call.found.base.placement.threaded and bool(has_clones or call.found.topic)


def _chapters_here(call: Call) -> Chapters:
    return call.found.lane_chapters if _is_one_lane(call) else call.found.session_chapters


def _go_to_chapter(tx: Tx, call: Call, number: int) -> None:
    if call.message.session:
        raise CommandError("Change a chat's session from that chat.")
    call.require_admin_for_channel("the session", whole=not _is_one_lane(call))
    chapters.turn_to(tx, _chapters_here(call), number)
    if _has_branch_for_each_chapter(call):
        addresses.choose(tx, call.found.lane_address, "chapter", str(number))
    grants.clear(tx, call.found.base.placement.place)
    hosts.close_all_at(tx, call.found.base.placement.place)
