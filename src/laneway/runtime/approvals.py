"""An agent's request for permission, put to the person whose turn it is."""

import asyncio
import re
import secrets
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from laneway.domain.conversation import Address
from laneway.domain.posts import Button
from laneway.domain.text import duration, fenced, literal
from laneway.domain.turns import Turn
from laneway.domain.work import PermissionRequest
from laneway.runtime.core import Core, letter_from
from laneway.store import grants
from laneway.store.transaction import Tx

Choice = Literal["once", "thread", "deny"]

STALE = "That request is no longer open."
_NOT_YOURS = "Only the person who started this turn, or an admin, can answer."
_LABELS: dict[Choice, str] = {"once": "Allow", "thread": "Allow for this thread", "deny": "Deny"}
_VERDICTS = {"once": "Allowed", "thread": "Allowed for this thread", "deny": "Denied"}
_HOW_TO_TYPE = "Or reply `!allow`, `!allow thread` or `!deny`."
# With the rest of the question, this fits one message on every platform.
_LONGEST_INLINE_DETAIL = 1200
# Nobody can vouch for more than this from a chat.
_LONGEST_DETAIL = 60_000


@dataclass(slots=True)
class _Question:
    turn: Turn
    answer: asyncio.Future[tuple[Choice, str]] = field(default_factory=asyncio.Future)
    posted: asyncio.Future[str | None] = field(default_factory=asyncio.Future)


class Approvals:
    """Open questions live in memory only: the turn that asks can't outlive this process."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._open: dict[str, _Question] = {}

    async def is_granted(self, turn: Turn, request: PermissionRequest) -> bool:
        return await self._core.db.write(grants.covers, turn, request.kind)

    async def ask(self, turn: Turn, request: PermissionRequest) -> bool:
        core, timeout = self._core, self._core.config.turns.approval_timeout
        if len(request.detail) > _LONGEST_DETAIL:
            text = f"I refused **{literal(request.title)}**, which is too long to show in full."
            await core.db.insist(core.tell, turn, text)
            return False

        token, question = secrets.token_hex(8), _Question(turn)
        detail = fenced(_visible(request.detail), request.language)
        subject = f"**{literal(turn.agent)}** asks for permission ({literal(request.kind)})"
        if request.language != "sh":
            subject += f": {literal(request.title)}"
        inline = len(detail) <= _LONGEST_INLINE_DETAIL
        card = f"{subject}\n\n{detail}" if inline else f"{subject}, as shown above."
        buttons = tuple(Button(label, f"{token}:{choice}") for choice, label in _LABELS.items())

        def post(tx: Tx) -> None:
            if not inline:
                core.tell(tx, turn, detail, "question")
            letter = letter_from(turn, f"{card}\n\n{_HOW_TO_TYPE}", "question")
            core.delivery.post(tx, letter, buttons, question.posted)

        self._open[token] = question
        verdict = "Withdrawn, because the agent stopped waiting."
        try:
            await core.db.insist(post)
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    choice, who = await question.answer
                verdict = f"{_VERDICTS[choice]} by {literal(who)}."
                if choice == "thread":
                    await core.db.insist(grants.add, turn, request.kind)
                return choice != "deny"
            verdict = f"Denied, because nobody answered within {duration(timeout)}."
            return False
        finally:
            del self._open[token]
            core.tasks.spawn(self._close(question, f"{card}\n\n{verdict}"), at=turn.address)

    def press(self, data: str, address: Address, person: str, name: str, admin: bool) -> str | None:
        """Act on a button. Gives the reason if the press counts for nothing."""
        token, _, choice = data.partition(":")
        question = self._open.get(token)
        if not question or question.answer.done() or choice not in _LABELS:
            return STALE
        asked = question.turn
        if asked.address.whole_chat != address.whole_chat or not (admin or asked.owner == person):
            return _NOT_YOURS
        question.answer.set_result((choice, name))
        return None

    def reply(
        self, choice: Choice, address: Address, person: str, name: str, admin: bool
    ) -> str | None:
        """Act on a typed answer. Gives the reason if it counts for nothing."""
        here = {
            token: question.turn
            for token, question in self._open.items()
            if question.turn.address == address and not question.answer.done()
        }
        theirs = [token for token, turn in here.items() if admin or turn.owner == person]
        if not theirs:
            return _NOT_YOURS if here else "No request is open here."
        # A refusal that lands on the wrong request does no harm.
        if len(theirs) > 1 and choice != "deny":
            return "Several requests are open here, so please use their buttons."
        return self.press(f"{theirs[0]}:{choice}", address, person, name, admin)

    def is_waiting_for(self, address: Address, person: str) -> bool:
        asked = (question.turn for question in list(self._open.values()))
        return any((turn.address, turn.owner) == (address, person) for turn in asked)

    async def _close(self, question: _Question, text: str) -> None:
        if message_id := await question.posted:
            letter = letter_from(question.turn, text, "notice", replaces=message_id)
            await self._core.db.insist(self._core.delivery.post, letter)


def _visible(text: str) -> str:
    """Spell out the characters that could hide or reorder what a person is approving."""

    def spell(match: re.Match[str]) -> str:
        hidden = unicodedata.category(match[0]) in ("Cc", "Cf", "Zl", "Zp")
        return ascii(match[0])[1:-1] if hidden else match[0]

    return re.sub(r"[^\t\n -~]", spell, text)
