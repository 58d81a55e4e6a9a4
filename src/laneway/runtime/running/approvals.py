"""An agent's request for permission, put to the person whose turn it is."""

import asyncio
import re
import secrets
import unicodedata
from contextlib import suppress

from msgspec.structs import replace

from laneway.domain.posts import Button
from laneway.domain.questions import Question as Request
from laneway.domain.text import duration, fenced, literal
from laneway.domain.turns import Turn
from laneway.runtime.core import Core, letter_from
from laneway.runtime.outbound.open_posts import close_question
from laneway.store.transaction import Tx
from laneway.store.work import grants, questions
from laneway.store.work.questions import Choice, Question

_LABELS: dict[Choice, str] = {"once": "Allow", "thread": "Allow for this thread", "deny": "Deny"}
_VERDICTS: dict[Choice | None, str] = {
    "once": "Allowed",
    "thread": "Allowed for this thread",
    "deny": "Denied",
}
_HOW_TO_TYPE = "You can type `!allow`, `!allow thread` or `!deny`."
# With the rest of the question, this fits one message on every platform.
_LONGEST_INLINE_DETAIL = 1200
# Nobody can vouch for more than this from a chat.
_LONGEST_DETAIL = 60_000


class Approvals:
    """The asking side, on the node that runs the turn."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._open: dict[str, asyncio.Future[Question]] = {}

    async def is_granted(self, turn: Turn, request: Request) -> bool:
        return await self._core.db.write(grants.covers, turn, request.topic)

    async def ask(self, turn: Turn, request: Request) -> tuple[bool, str]:
        """Whether it is allowed, and the verdict in words."""
        core, timeout = self._core, self._core.config.turns.approval_timeout
        if len(request.detail) > _LONGEST_DETAIL:
            text = f"I refused **{literal(request.title)}**, which is too long to show in full."
            await core.db.insist(core.tell, turn, text)
            return False, "Denied, because it was too long to show."

        token = secrets.token_hex(8)
        detail = fenced(_visible(request.detail), request.language)
        subject = f"**{literal(turn.agent)}** asks for permission ({literal(request.topic)})"
        if request.language != "sh":
            subject += f": {literal(request.title)}"
        inline = len(detail) <= _LONGEST_INLINE_DETAIL
        card = f"{subject}\n\n{detail}" if inline else f"{subject}, as shown above."
        buttons = tuple(Button(label, f"{token}:{choice}") for choice, label in _LABELS.items())

        def post(tx: Tx) -> None:
            whose = (core.host, turn.agent, str(turn.address), turn.owner)
            what = (request.topic, request.title, _visible(request.detail))
            questions.add(tx, Question(token, turn.id, *whose, *what, tx.now))
            if not inline:
                core.tell(tx, turn, detail, "question")
            letter = letter_from(turn, f"{card}\n\n{_HOW_TO_TYPE}", "question")
            core.delivery.post(tx, replace(letter, key=token, role="open"), buttons)
            tx.after(core.changes.note)

        self._open[token] = asyncio.Future()
        verdict = "Withdrawn, because the agent stopped waiting."
        try:
            await core.db.insist(post)
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    answered = await self._open[token]
                verdict = f"{_VERDICTS[answered.choice]} by {literal(answered.answered_by or '')}."
                if answered.choice == "thread":
                    await core.db.insist(grants.add, turn, request.topic)
                return answered.choice != "deny", verdict
            verdict = f"Denied, because nobody answered within {duration(timeout)}."
            return False, verdict
        finally:
            del self._open[token]
            core.tasks.spawn(core.db.insist(self._close, turn, token, verdict), at=turn.address)

    def resolve(self, question: Question) -> None:
        if (answer := self._open.get(question.token)) and not answer.done():
            answer.set_result(question)

    def _close(self, tx: Tx, turn: Turn, token: str, verdict: str) -> None:
        questions.remove(tx, turn.id, token)
        close_question(tx, self._core, turn, verdict, token)


def _visible(text: str) -> str:
    """Spell out the characters that could hide or reorder what a person is approving."""

    def spell(match: re.Match[str]) -> str:
        hidden = unicodedata.category(match[0]) in ("Cc", "Cf", "Zl", "Zp")
        return ascii(match[0])[1:-1] if hidden else match[0]

    return re.sub(r"[^\t\n -~]", spell, text)
