"""Fill a new database with generated conversations: `python bench/seed.py STATE_DIR [--url URL]`.

The same arguments give the same text. Words follow Zipf's law, and a fifth of the turns are Korean.
Of the turns, 30% are in `HUGE`, 20% in other channels, and the rest in direct messages.
"""

import argparse
import asyncio
import random
import string
from collections import Counter, defaultdict
from datetime import date
from itertools import accumulate
from pathlib import Path

from sqlalchemy import func, insert, select, text

from laneway.domain import keys
from laneway.domain.conversation import Address
from laneway.store import tables
from laneway.store.database import Database
from laneway.store.transaction import Tx
from laneway.store.upkeep.indexing import catch_up

AGENT = "coder"
HUGE = "slack:work:chat:C0"
COMMON, COMMON_KOREAN = "the", "배포"
RARE, RARE_KOREAN = "xylophone", "똠얌꿍"
"""Each is only in the first turn, so a search for it goes through the whole index."""

_SPAN = 25 * 86400
_CHANNELS = 100
_TURNS_IN_THREAD = 4
_BATCH = 5000
_TRACE = {
    "agent": "the default: the first agent in the config",
    "session": 'threads = "shared", from [sessions]',
    "lane": "each thread has its own lane",
    "briefed": {"context": "kept", "here": [], "elsewhere": [], "chars": 120},
}


class Writer:
    def __init__(self, dice: random.Random) -> None:
        self._dice = dice
        syllables = [chr(dice.randrange(0xAC00, 0xD7A4)) for _ in range(900)]
        self._english = [COMMON, *(self._word(string.ascii_lowercase, 9) for _ in range(50_000))]
        self._korean = [COMMON_KOREAN, *(self._word(syllables, 3) for _ in range(50_000))]
        self._weights = list(accumulate(1 / rank for rank in range(1, len(self._english) + 1)))

    def _word(self, letters: str | list[str], longest: int) -> str:
        return "".join(self._dice.choices(letters, k=self._dice.randint(2, longest)))

    def sentence(self, length: int, *, korean: bool) -> str:
        vocabulary = self._korean if korean else self._english
        words = self._dice.choices(vocabulary, cum_weights=self._weights, k=length)
        if korean:
            words = [word + self._dice.choice(["", "를", "는", "에서"]) for word in words[::2]]
        return " ".join(words)


def seed(db: Database, turns: int = 1_000_000, sessions: int = 100_000) -> None:
    dice = random.Random(0)
    writer, start = Writer(dice), db.clock() - _SPAN
    channels = max(1, min(_CHANNELS, sessions // 2))
    people, in_channel, direct = max(1, sessions - channels), Counter(), 0
    seats: dict[tuple[str, str], dict] = {}
    turns_by_day_and_person = Counter()
    for first in range(1, turns + 1, _BATCH):
        rows = defaultdict(list)
        for number in range(first, min(first + _BATCH, turns + 1)):
            if (luck := dice.random()) < 0.5:
                chat = "C0" if luck < 0.3 else f"C{dice.randrange(channels)}"
                thread = f"{1_700_000_000 + in_channel[chat] // _TURNS_IN_THREAD}.000000"
                in_channel[chat] += 1
                sender, scope, audience = "U0", "shared", f"slack:work:chat:{chat}"
                place = f"{audience}:thread:{thread}"
            else:
                direct += 1
                sender, scope, thread = f"U{direct % people}", "per-account-channel-peer", None
                chat = f"D{direct % people}"
                place = audience = f"slack:work:direct:{sender}"
            at, korean = start + _SPAN * number / turns, number % 5 == 0
            asked = f"{RARE} {RARE_KOREAN}을" if number == 1 else writer.sentence(10, korean=korean)
            known = {
                "id": number,
                "agent": AGENT,
                "audience": audience,
                "scope": scope,
                "place": place,
                "chapter": 1,
                "address": str(Address("slack", "work", chat, thread)),
                "sender": sender,
                "speaker": sender,
            }
            _add_turn(rows, known, chat, at, asked, writer.sentence(30, korean=korean))
            turns_by_day_and_person[date.fromtimestamp(at).isoformat(), sender] += 1
            key = keys.session_key(AGENT, audience), keys.lane_key(AGENT, place)
            seat = seats.setdefault(key, {"agent": AGENT, "scope": scope, "turns": 0})
            seat.update(session=key[0], lane=key[1], turns=seat["turns"] + 1, last_active=at)
        with db.transaction() as tx:
            for table, its_rows in rows.items():
                _insert(tx, table, its_rows)
    used = [
        {
            "day": day,
            "agent": AGENT,
            "owner": f"slack:work/{sender}",
            "tokens": 900 * n,
            "cost": n / 100,
        }
        for (day, sender), n in turns_by_day_and_person.items()
    ]
    called = {f"slack:work/U{n}": f"@Person {n}" for n in range(people)}
    called |= {f"slack:work:chat:C{n}": f"#channel-{n}" for n in range(channels)}
    names = [{"key": key, "name": name, "seen_at": db.clock()} for key, name in called.items()]
    for table, listed in (
        (tables.seats, [*seats.values()]),
        (tables.usage, used),
        (tables.names, names),
    ):
        for first in range(0, len(listed), _BATCH):
            with db.transaction() as tx:
                _insert(tx, table, listed[first : first + _BATCH])
    with db.transaction() as tx:
        _add_sessions(tx)
    asyncio.run(catch_up(db))


def message_id(turn: int) -> str:
    return f"{1_600_000_000 + turn}.000100"


def _add_turn(rows: dict, known: dict, chat: str, at: float, asked: str, answer: str) -> None:
    message = message_id(known["id"])
    times = {
        "created_at": at,
        "started_at": at + 0.01,
        "ended_at": at + 1,
        "delivered_at": at + 1.1,
    }
    rows[tables.turns].append(
        known
        | times
        | {"state": "answered", "worker": "gateway", "origin": "message", "message_id": message}
        | {"owner": f"slack:work/{known['sender']}", "text": "", "trace": _TRACE}
        | {"attachments": [], "options": {}, "hops": 0, "resumes": 0, "quote": ""}
    )
    rows[tables.history].append(
        known
        | {"at": at, "turn_id": known["id"], "outcome": "answered", "text": asked, "answer": answer}
        | {"trusted": True, "visiting": False}
    )
    rows[tables.messages].append(
        known
        | {"account": "work", "chat": chat, "id": message, "verdict": "turn", "received_at": at}
        | {"reason": "the sender is allowed by account work", "sent_at": at}
    )


def _insert(tx: Tx, table, rows: list[dict]) -> None:
    names = [name for name in rows[0] if name in table.c]
    tx.run_each(insert(table), [{name: row[name] for name in names} for row in rows])


def _add_sessions(tx: Tx) -> None:
    seat = tables.seats.c
    totals = (func.count(), func.sum(seat.turns), func.max(seat.last_active))
    each = select(seat.session, func.min(seat.agent), func.min(seat.scope), *totals)
    names = ["key", "agent", "scope", "lanes", "turns", "last_active"]
    tx.run(insert(tables.sessions).from_select(names, each.group_by(seat.session)))


def finish_postgresql(tx: Tx) -> None:
    for name in ("turns", "history"):
        tx.run(text(f"SELECT setval(pg_get_serial_sequence('{name}', 'id'), max(id)) FROM {name}"))
    tx.run(text("ANALYZE"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("state_dir", type=Path)
    parser.add_argument("--url", help="an empty PostgreSQL database, instead of SQLite")
    parser.add_argument("--turns", type=int, default=1_000_000)
    parser.add_argument("--sessions", type=int, default=100_000)
    given = parser.parse_args()
    with Database(given.state_dir, given.url) as database:
        with database.transaction() as transaction:
            if transaction.run(select(tables.history.c.id).limit(1)).first():
                parser.error("the database is not empty")
        seed(database, given.turns, given.sessions)
        if given.url:
            with database.transaction() as transaction:
                finish_postgresql(transaction)
