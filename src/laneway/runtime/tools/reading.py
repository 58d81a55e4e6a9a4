"""`sessions_list`, `sessions_history` and `sessions_search`: what this audience may see."""

from fnmatch import fnmatchcase

from laneway.config.platforms import as_typed
from laneway.domain import keys
from laneway.domain.history import Entry, as_background, entry_text
from laneway.domain.keys import Audience, SessionKey
from laneway.domain.text import clip, counted
from laneway.domain.timetable import moment
from laneway.runtime.component import Component
from laneway.runtime.tools.caller import Caller, ToolError, colleagues
from laneway.store.database import Database
from laneway.store.talk import chapters, erasing, sessions, transcripts
from laneway.store.talk.sessions import Session
from laneway.store.transaction import Tx

MOST_RESULTS = 50
_PAGE_CHARS = 30_000
_NO_SUCH_SESSION = "No session that you may read has that key. sessions_list gives them."


class Reading(Component):
    db: Database

    async def listing(self, caller: Caller) -> str:
        found = await self.db.read(_readable, caller)
        lines = ["Sessions that you may read, the latest first:"]
        for session in found[:MOST_RESULTS]:
            yours = " (yours)" if session.key == caller.turn.session else ""
            activity = (
                f"{counted(session.turns, 'turn')}, the last at {moment(session.last_active)}"
            )
            lines.append(f"- {session.key}{yours}: {activity}")
        if len(found) > MOST_RESULTS:
            lines.append(
                f"And {len(found) - MOST_RESULTS:,} older ones, which a search also covers."
            )
        return "\n".join([*lines, "", colleagues(caller.config, caller.turn.agent, caller.turn)])

    async def history(self, caller: Caller, session: str, before: int | None, limit: int) -> str:
        key = SessionKey(session) or caller.turn.session

        def read(tx: Tx) -> list[Entry]:
            # One answer for both, so that nobody can find out which sessions exist.
            if key not in {found.key for found in _readable(tx, caller)}:
                raise ToolError(_NO_SUCH_SESSION)
            return transcripts.page(tx, key, before, limit + 1)

        entries = await self._hand_out(caller, await self.db.read(read))
        shown: list[str] = []
        room = _PAGE_CHARS
        for entry in reversed(entries[-limit:]):
            block = _block(entry, caller.turn.agent)
            if shown and len(block) > room:
                break
            shown.insert(0, block)
            room -= len(block)
        if not shown:
            return "Nothing earlier has been said there."
        page = as_background(shown)
        if len(shown) < len(entries):
            oldest = entries[-len(shown)].id
            page.append(f"For earlier entries, call again with before = {oldest}.")
        return "\n\n".join(page)

    async def search(self, caller: Caller, query: str, limit: int) -> str:
        from laneway.store.talk.matches import Match, best_matches

        def find(tx: Tx) -> list[Match]:
            granted = [session.key for session in _granted(tx, caller)]
            return best_matches(tx, query, _own_audiences(tx, caller), granted, limit)

        blocks, reader = [], caller.turn.agent
        audiences = {entry: audience for audience, entry in await self.db.read(find)}
        for entry in await self._hand_out(caller, list(audiences)):
            session = keys.session_key(entry.agent or reader, audiences[entry])
            heading = f"## Entry {entry.id} of {session}, at {moment(entry.at)}"
            blocks.append(f"{heading}\n{entry_text(entry, reader)}")
        return "\n\n".join(as_background(blocks)) or "Nothing was found."

    async def _hand_out(self, caller: Caller, entries: list[Entry]) -> list[Entry]:
        """Stored first, so that erasing one of them also ends the context that has read it."""
        ids = [entry.id for entry in entries]
        left = await self.db.insist(erasing.note_read, caller.turn.lane, ids)
        return [entry for entry in entries if entry.id in left]


def _own_audiences(tx: Tx, caller: Caller) -> list[Audience]:
    """A fresh start changes the session, but not who reads it."""
    first = keys.first_chapter(caller.turn.audience)
    of_session, _ = chapters.find(tx, first, caller.turn.place)
    return [keys.in_chapter(first, number) for number in range(1, of_session.latest + 1)]


def _granted(tx: Tx, caller: Caller) -> list[Session]:
    agent = caller.config.agents.get(caller.turn.agent)
    patterns = agent.reads if agent else ()
    everything = sessions.listing(tx) if patterns else []
    return [found for found in everything if any(fnmatchcase(found.key, p) for p in patterns)]


def _readable(tx: Tx, caller: Caller) -> list[Session]:
    own = [
        keys.session_key(agent, audience)
        for audience in _own_audiences(tx, caller)
        for agent in caller.config.agents
    ]
    found = {*sessions.find_all(tx, own), *_granted(tx, caller)}
    return sorted(found, key=lambda session: session.last_active, reverse=True)


def _block(entry: Entry, reader: str) -> str:
    longest = _PAGE_CHARS // 3
    entry = entry._replace(text=clip(entry.text, longest), answer=clip(entry.answer, longest))
    heading = f"## Entry {entry.id}, at {moment(entry.at)}, in {as_typed(entry.address)}"
    return f"{heading}\n{entry_text(entry, reader)}"
