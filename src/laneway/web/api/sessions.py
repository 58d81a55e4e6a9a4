"""Sessions, their transcripts, and search."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Annotated
from urllib.parse import unquote

from fastapi import APIRouter, HTTPException, Query
from pydantic import Field

from laneway.domain import keys
from laneway.domain.keys import LaneKey, SessionKey
from laneway.domain.names import key_at
from laneway.domain.rules import DmScope, Rules, Threads
from laneway.store.chats import names
from laneway.store.talk import notes, search, sessions
from laneway.store.talk.transcript_pages import Entry, Transcript, transcript
from laneway.store.transaction import Tx
from laneway.store.work import activity
from laneway.store.work.activity import LaneSummary
from laneway.web.api.common import Here, Limit, Serial
from laneway.web.open_threads import masked

router = APIRouter(prefix="/api", tags=["sessions"])

_KEY = r"[!-9;-~]{1,200}:[!-~]{1,3000}"
Session = Annotated[SessionKey, Field(pattern=f"^agent:{_KEY}$")]
Lane = Annotated[LaneKey, Field(pattern=f"^lane:{_KEY}$")]
Cursor = Annotated[str, Field(pattern=rf"^[0-9]{{1,12}}\.[0-9]{{1,20}}:agent:{_KEY}$")]


@dataclass(frozen=True, slots=True)
class SessionSummary(sessions.Session):
    latest_lanes: list[LaneSummary]


@dataclass(frozen=True, slots=True)
class SessionPage:
    """`next` is the `after` of the following page."""

    sessions: list[SessionSummary]
    next: str | None


@dataclass(frozen=True, slots=True)
class Note:
    number: int
    at: float
    author: str
    trusted: bool
    text: str


@router.get("/sessions")
async def list_sessions(
    here: Here,
    scope: DmScope | Threads | None = None,
    q: Annotated[str, Query(max_length=200, description="Part of a name or a key.")] = "",
    after: Cursor | None = None,
    limit: Limit = 25,
) -> SessionPage:
    """The most recently active first."""
    at, _, key = (after or "").partition(":")

    def read(tx: Tx) -> SessionPage:
        start = (float(at), key) if after else None
        if text := q.strip():
            is_wanted = _matcher(tx, here.gateway.config.rules, text)
            found = sessions.listing_where(tx, is_wanted, scope, start, limit + 1)
        else:
            found = sessions.listing(tx, scope, start, limit + 1)
        page = [_with_lanes(tx, session) for session in found[:limit]]
        cursor = f"{page[-1].last_active!r}:{page[-1].key}" if len(found) > limit else None
        return SessionPage(page, cursor)

    return await here.gateway.db.read(read)


@router.get("/sessions/{key}")
async def get_session(here: Here, key: Session) -> SessionSummary:
    return await here.gateway.db.read(lambda tx: _with_lanes(tx, _existing(tx, key)))


@router.get("/sessions/{key}/transcript")
async def get_transcript(
    here: Here,
    key: Session,
    lane: Lane | None = None,
    before: Serial | None = None,
    after: Annotated[int, Field(ge=0, le=2**53)] | None = None,
    limit: Limit = 30,
) -> Transcript:
    """The session's latest ended turns and the messages around them, or only one lane's."""

    def read(tx: Tx) -> Transcript:
        _existing(tx, key)
        page = transcript(tx, key, lane, before, limit, after)
        entries = [*map(without_secrets, page.entries)]
        return replace(page, entries=entries, so_far=masked(here.gateway, page.so_far))

    def without_secrets(entry: Entry) -> Entry:
        return replace(entry, messages=masked(here.gateway, entry.messages))

    return await here.gateway.db.read(read)


@router.get("/sessions/{key}/notes")
async def get_notes(here: Here, key: Session) -> list[Note]:
    """The notes of the session's audience, the oldest first."""
    kept = await here.gateway.db.read(lambda tx: notes.of_session(tx, _existing(tx, key).key))
    return [Note(one.number, one.at, one.author, one.trusted, one.text) for one in kept]


@router.get("/search")
async def search_history(
    here: Here,
    q: Annotated[str, Query(min_length=1, max_length=200)],
    session: Session | None = None,
    before: Serial | None = None,
    limit: Limit = 30,
) -> list[search.Hit]:
    """The newest entries that hold every word of `q`, anywhere or in one session's chat."""
    audiences = [keys.parse_session_key(session)[1]] if session else None
    return await here.gateway.db.read(search.search, q, audiences, limit, before)


def _matcher(tx: Tx, rules: Rules, text: str) -> Callable[[SessionKey], bool]:
    named = dict(names.holding(tx, text))
    part = unquote(text).casefold().removeprefix("agent:")

    def matches(key: SessionKey) -> bool:
        if part in unquote(key.removeprefix("agent:")).casefold():
            return True
        return bool(named) and key_at(rules, keys.parse_session_key(key)[1]) in named

    return matches


def _existing(tx: Tx, key: SessionKey) -> sessions.Session:
    if (session := sessions.find(tx, key)) is None:
        raise HTTPException(404, "There is no such session.")
    return session


def _with_lanes(tx: Tx, session: sessions.Session) -> SessionSummary:
    return SessionSummary(**asdict(session), latest_lanes=activity.latest_lanes(tx, session.key))
