"""Commands about what a thread works on."""

from msgspec.structs import replace

from laneway.domain import pulls
from laneway.domain.projects import Kept, Topic, is_branch_name
from laneway.domain.text import counted, literal
from laneway.domain.work import Seat
from laneway.ports import Workspaces
from laneway.runtime.commands.call import Call, CommandError
from laneway.runtime.registry import Registry
from laneway.runtime.turns.desks import Desk
from laneway.runtime.turns.open_turn import Queue
from laneway.runtime.turns.releasing import release
from laneway.store.chats import addresses
from laneway.store.database import Database
from laneway.store.transaction import Tx


async def project(db: Database, registry: Registry, call: Call) -> str:
    agent, offered = call.agents[0], call.found.route.projects
    registry.agent(agent)  # This raises for an agent that can't run here.
    workspaces, seat = registry.workspaces[agent], call.seat(agent)
    listed = f"On offer here: {', '.join(map(literal, offered))}." if offered else ""
    if not call.argument:
        how = "`!project NAME`, with a branch or a pull request if you like, picks one."
        return (
            f"We work on {await workspaces.describe(seat)} {listed} {how * bool(offered)}".strip()
        )

    typed, _, wanted = call.argument.partition(" ")
    name = next((one for one in offered if one.casefold() == typed.casefold()), None)
    if name is None and typed.lower() != "default":
        instead = listed or "For a branch of the usual one, write `!project default BRANCH`."
        raise CommandError(f"There is no such project here. {instead}")
    call.require_admin_for_channel("the project", whole=not call.found.base.placement.threaded)
    topic = Topic(name or call.found.route.usual_project, None, seat.topic.chapter)
    if wanted := wanted.strip(" `"):
        topic = replace(topic, branch=await _branch(workspaces, replace(seat, topic=topic), wanted))
    # This raises if there is nothing to start from, and then nothing is stored.
    description = await workspaces.describe(replace(seat, topic=topic))
    await db.write(_pick, call, name, topic)
    kept = (
        " Any earlier work here is kept."
        if topic != seat.topic and call.found.here.last_turn_at
        else ""
    )
    return f"We now work on {description}{kept}"


async def done(registry: Registry, queue: Queue, call: Call) -> str:
    if call.found.base.placement.threaded and not call.in_thread:
        raise CommandError("Each thread has its own checkout, so say that there.")
    seats = {agent: call.seat(agent) for agent in call.agents}
    if any(queue.lane(seat.lane) for seat in seats.values()):
        raise CommandError("A turn is open here. Wait for it, or `!stop` it first.")
    if any(Desk(call.config.state_dir, seat.lane).is_taken for seat in seats.values()):
        raise CommandError("This thread is open in a terminal. Leave it there first.")
    lines = []
    for agent, seat in seats.items():
        line = _outcome(await release(registry, queue, agent, seat))
        lines.append(f"**{literal(agent)}**: {line}" if len(seats) > 1 else line)
    return "\n\n".join(lines)


async def _branch(workspaces: Workspaces, seat: Seat, wanted: str) -> str | None:
    """None for the base, which no thread works on directly."""
    url = await workspaces.remote_url(seat)
    if url and (number := pulls.number_in(wanted, url)):
        wanted = await _branch_of_pull(workspaces, seat, url, number)
    if not is_branch_name(wanted):
        raise CommandError("That is neither a branch's name nor a pull request of this project.")
    return None if wanted == await workspaces.base_branch(seat) else wanted


async def _branch_of_pull(workspaces: Workspaces, seat: Seat, url: str, number: int) -> str:
    from laneway import forges

    project = workspaces.project(seat)
    if not (project and (site := forges.locate(url, project.forge, project.api_url))):
        raise CommandError("I don't know this project's forge. Name the branch, or set `forge`.")
    async with forges.connect(site, project.token) as forge:
        pull = await forge.pull_request(number)
    if pull.from_fork:
        raise CommandError(f"Pull request {number} comes from a fork, which I can't work on.")
    if pull.state != "open":
        raise CommandError(f"Pull request {number} is {pull.state}.")
    return pull.branch


def _pick(tx: Tx, call: Call, name: str | None, topic: Topic) -> None:
    at = call.found.lane_address
    addresses.choose(tx, at, "project", name)
    addresses.choose(tx, at, topic.name_of_branch_choice, topic.branch)
    if call.address.thread and not call.found.conversation.direct:
        addresses.follow(tx, call.address, call.message.conversation.sender)


def _outcome(kept: Kept | None) -> str:
    if kept is None:
        return "There is no checkout here to release."
    if kept.whole:
        return (
            "I kept the whole checkout, since releasing it could lose work: a merge or a rebase is "
            "under way, it is locked, or it has changes that git doesn't show."
        )
    what = [
        f"uncommitted changes to {counted(kept.changed, 'path')}" if kept.changed else "",
        counted(kept.ignored, "ignored path") if kept.ignored else "",
        "commits that the base lacks" if kept.commits else "",
    ]
    if not (listed := ", and ".join(filter(None, what))):
        return "I released the checkout. It held no work."
    return (
        f"I released the checkout, but kept what would be lost: {listed}. "
        "Your next message here brings it all back."
    )
