"""The outbox at work: stored first, then sent in order for each address."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from laneway.domain import cards, keys
from laneway.domain.conversation import TERMINAL_PLATFORM, Address
from laneway.domain.errors import BrokenStoreError, LanewayError, RefusedError, StoreError
from laneway.domain.history import speaker_name
from laneway.domain.posts import Button, Mention, Post, PostKind
from laneway.domain.text import clip, literal
from laneway.domain.turns import Remark, Turn
from laneway.runtime.outbound.line import Line, Parcel
from laneway.runtime.outbound.outlet import Check, Outlet, ShutOutError
from laneway.runtime.outbound.statuses import Statuses
from laneway.runtime.tasks import Tasks
from laneway.store.chats import files, outbox, shown
from laneway.store.chats.outbox import Letter
from laneway.store.database import Database
from laneway.store.talk import history
from laneway.store.transaction import Tx
from laneway.store.work import questions, turns

log = logging.getLogger(__name__)

_ROOT_CHARS = 8000
_LONGEST_IN_POSTS = 20_000
_ANSWER_FILE = "answer.md"
# Most letters go out at once, and are spared a second look at the outbox.
_FRESH_FOR = 0.4

_LineKey = tuple[Address, str | None]


class _DeletedError(Exception):
    """The letter was taken out of the outbox while it waited."""


class Delivery:
    def __init__(
        self, db: Database, outlets: Mapping[str, Outlet], tasks: Tasks, worker: str
    ) -> None:
        self._db = db
        self._outlets = outlets
        self._tasks = tasks
        self._worker = worker
        self._lines: dict[_LineKey, Line] = {}
        self._in_hand: set[str] = set()
        self.statuses = Statuses(outlets, tasks)
        self.on_unshown: Callable[[Tx, Letter, str], None] = lambda *_: None
        """Hears of each question that is given up, and why."""
        self.on_scheduled_answer: Callable[[Tx, Turn, str | None], None] = lambda *_: None
        """Hears when a schedule's answer is first refused, and why, and when it has gone out."""

    def post(self, tx: Tx, letter: Letter, buttons: tuple[Button, ...] = ()) -> None:
        """Store a letter with the rest of the transaction, and send it once that is durable."""
        tx.after(self._enqueue, Parcel(outbox.add(tx, letter, self._worker), buttons))
        shown.add_letter(tx, letter)

    def tell(
        self, tx: Tx, turn: Turn, text: str, kind: PostKind = "notice", signed: bool = True
    ) -> None:
        """Say something at a turn's own address."""
        self.post(tx, letter_from(turn, turn.sign(text) if signed else text, kind))

    def announce(self, tx: Tx, turn: Turn, remarks: Iterable[Remark]) -> None:
        for remark in remarks:
            self.tell(tx, turn, remark.text, remark.kind, remark.signed)
            # People will reply to it in their usual lane, which must know what they saw.
            if remark.kind == "answer" and turn.options.usual_place:
                history.add_post(tx, turn, *turn.usual_lane, remark.text)

    def tell_directly(
        self, tx: Tx, at: Address, people: Iterable[str], text: str, *, or_there: bool = False
    ) -> None:
        """Report a failure at an address in people's direct chats, on the same account.

        With `or_there`, it goes to the address itself if none of them has such a chat.
        """

        async def find_and_tell() -> None:
            outlet = self._outlets.get(at.account)
            chats = await outlet.direct_chats(people) if outlet else []
            addresses = [replace(at.whole_chat, chat=chat) for chat in chats]
            for address in addresses or ([at] if or_there else []):
                await self._db.insist(self.post, Letter(address, text, "failure"))

        tx.after(lambda: self._tasks.spawn(find_and_tell(), at=at))

    async def tell_unstored(self, address: Address, reply_to: str | None, text: str) -> None:
        """The last resort, for a failure that the database can't even record."""
        if outlet := self._outlets.get(address.account):
            part, key = (await outlet.split(text))[0], secrets.token_hex(8)
            await outlet.put(Post(address, part, key, "failure", reply_to=reply_to))

    def give_to(self, tx: Tx, worker: str, letters: Collection[Letter]) -> None:
        """Leave letters that were posted or resumed in this transaction to another worker."""
        outbox.give_to(tx, worker, letters)
        for letter in letters:
            tx.after(self._drop, letter)

    def call_off(self, tx: Tx, letters: Iterable[Letter]) -> None:
        """Send no more of these. Another worker that has one finds out before its next post."""
        for letter in letters:
            outbox.remove(tx, letter)
            tx.after(self._drop, letter)

    def close(self, tx: Tx, letter: Letter, text: str) -> None:
        """Give an open letter its last text, whether or not it has gone out yet."""
        self._edit_if_due(tx, outbox.amend(tx, letter, closing=text))

    def resume(self, tx: Tx, letters: Iterable[Letter], *, own: bool = False) -> None:
        """Send what an earlier process stored, or those of our `own` that we lost track of."""
        begun: set[tuple[_LineKey, bool]] = set()
        for letter in letters:
            is_question = letter.kind == "question"
            asked = (
                questions.of_turn(tx, letter.turn_id) if is_question and letter.turn_id else None
            )
            is_shown = letter.posted_as and not (asked and is_on_a_screen(letter.address))
            if is_shown or (own and (is_question or letter.role == "fallback")):
                continue
            # Only a line's first answer, or its first other letter, can have been on its way.
            first = (_line_of(letter), letter.kind == "answer")
            unsure = first not in begun
            begun.add(first)
            if asked and letter.key == asked.token and (record := turns.find(tx, asked.turn_id)):
                card = replace(letter, mention=who_answers(record.turn, asked), posted_as=None)
                buttons = cards.buttons(asked.question, asked.token)
                tx.after(self._enqueue, Parcel(card, buttons, unsure=unsure))
            # Nobody waits for this question any more. If it may have gone out, it is sent again
            # only to learn the id of its post, which is needed to take its buttons away.
            elif is_question and not (unsure if letter.role else asked):
                outbox.remove(tx, letter)
            else:
                tx.after(self._enqueue, Parcel(letter, unsure=unsure))

    def _enqueue(self, parcel: Parcel) -> None:
        letter = parcel.letter
        if letter.key in self._in_hand:
            return
        if letter.address.account not in self._outlets:
            log.warning(
                "a post to %s stays in the outbox: its account isn't configured", letter.address
            )
            return
        key = _line_of(letter)
        line = self._lines.get(key)
        # A new letter usually means that someone has reached the bot, so a rest ends early.
        if line is None or line.rest:
            line = self._start(key)
        self._in_hand.add(letter.key)
        line.add(parcel)

    def _start(self, key: _LineKey) -> Line:
        line = self._lines.setdefault(key, Line())
        if line.rest:
            line.rest.cancel()
            line.rest = None
        self._tasks.spawn(self._work_through(key, line), at=key[0])
        return line

    def _drop(self, letter: Letter) -> None:
        line = self._lines.get(_line_of(letter))
        if line and (parcel := line.find(letter.key)):
            line.parcels.remove(parcel)
            self._in_hand.discard(letter.key)

    async def _work_through(self, key: _LineKey, line: Line) -> None:
        """It ends while the line rests, so that no stop or reload waits for a closed chat."""
        try:
            while parcel := line.overdue(self._db.clock()):
                await self._give_up(line, parcel, parcel.letter.held_because or "")
            # A reload may have removed the account during a rest.
            while line.parcels and key[0].account in self._outlets:
                try:
                    await self._try_to_deliver(line, line.parcels[0])
                except ShutOutError as error:
                    await self._hold(line, str(error))
                    if line.parcels:
                        seconds = line.seconds_to_rest(self._db.clock())
                        line.rest = asyncio.get_running_loop().call_later(seconds, self._start, key)
                        return
        finally:
            if not line.rest:
                self._in_hand.difference_update(parcel.letter.key for parcel in line.parcels)
                del self._lines[key]

    async def _try_to_deliver(self, line: Line, parcel: Parcel) -> None:
        """The parcel leaves the line, unless it is overtaken or has to be held."""
        address = parcel.letter.address
        try:
            if not await self._deliver(line, parcel):
                return
        except _DeletedError:
            log.info("a post to %s was deleted before it was sent", address)
        except RefusedError as error:
            # Nobody wants to learn later that a turn had begun.
            is_news = parcel.letter.kind == "progress" and not parcel.letter.replaces
            if isinstance(error, ShutOutError) and not is_news:
                parcel.unsure |= error.unsure
                raise
            await self._give_up(line, parcel, str(error) or "the platform refused it")
        except BrokenStoreError as error:
            # It may well have gone out, so nobody is told otherwise.
            log.error("a post to %s stays in the outbox: %s", address, error)
        except Exception:
            log.exception("a post to %s can't be sent", address)
            await self._give_up(line, parcel, "a fault inside laneway")
        self._drop(parcel.letter)

    async def _deliver(self, line: Line, parcel: Parcel) -> bool:
        """False if it stopped between two parts, because it is no longer first in its line."""
        letter = parcel.letter
        outlet = self._outlets[letter.address.account]
        check = partial(self._require_stored, letter)
        if letter.file_id is not None:
            await check()
            await self._upload(outlet, letter, letter.file_id, check)
            return True
        parts = parcel.parts = parcel.parts or await outlet.split(letter.text)
        if letter.kind == "progress":
            parts = parts[:1]
        if letter.parts_sent >= len(parts):
            await self._db.insist(outbox.remove, letter)
        for number in range(letter.parts_sent, len(parts)):
            if not line.is_next(parcel):
                return False
            if number == 1 and await self._attach_if_long(outlet, letter, check):
                break
            last = number == len(parts) - 1
            post = Post(
                letter.address,
                parts[number],
                key=f"{letter.key}-{number}",
                kind=letter.kind,
                reply_to=letter.reply_to if number == 0 else None,
                buttons=parcel.buttons if last else (),
                mention=letter.mention if last else None,
                unsure_since=letter.created_at if parcel.unsure else None,
            )
            message_id = await outlet.put(
                post, letter.replaces if number == 0 else None, letter.asked_by, check
            )
            if letter.role == "open" and last:
                await self._db.insist(self._note_open, letter, message_id)
            elif last:
                await self._db.insist_soon(self._note_sent, letter, message_id)
            else:
                await self._db.insist(_note_part, letter, message_id, number + 1)
                parcel.letter, parcel.unsure = replace(parcel.letter, parts_sent=number + 1), False
        return True

    async def _require_stored(self, letter: Letter) -> None:
        waited = self._db.clock() - letter.created_at > _FRESH_FOR
        if waited and not await self._db.read_in_order(outbox.holds, letter):
            raise _DeletedError

    async def _upload(self, outlet: Outlet, letter: Letter, file_id: int, check: Check) -> None:
        try:
            content = await self._db.insist(files.content, file_id)
            await outlet.upload(letter.address, content, letter.text, letter.key, check)
        except ShutOutError:
            raise
        except LanewayError as error:
            why = "a fault inside laneway" if isinstance(error, StoreError) else str(error)
            text = f"I couldn't send {literal(letter.text)}: {literal(why, 300)}"
            await self._db.insist(self.post, Letter(letter.address, text, "failure"))
        await self._db.insist(outbox.remove, letter)

    async def _attach_if_long(self, outlet: Outlet, letter: Letter, check: Check) -> bool:
        """Follow a long answer's opening with the whole as a file. False if it goes on in posts."""
        if letter.kind != "answer" or len(letter.text) <= _LONGEST_IN_POSTS:
            return False
        try:
            await outlet.upload(letter.address, letter.text, _ANSWER_FILE, letter.key, check)
        except ShutOutError:
            raise
        except RefusedError as error:
            log.warning(
                "a long answer goes to %s in posts, not as a file: %s", letter.address, error
            )
            return False

        def note_attached(tx: Tx) -> None:
            self._note_sent(tx, letter, None)
            size = f"{len(letter.text):,} characters"
            text = f"That is only the opening. The whole answer, {size}, is in `{_ANSWER_FILE}`."
            self.post(tx, Letter(letter.address, text, turn_id=letter.turn_id))

        await self._db.insist(note_attached)
        return True

    async def _hold(self, line: Line, why: str) -> None:
        """Store why the line waits, with each letter that doesn't say so yet."""

        def hold(tx: Tx, letters: list[Letter]) -> None:
            for letter in letters:
                if outbox.hold(tx, letter, why):
                    self._report_if_scheduled(tx, letter, why)

        # More may join the line during the write.
        while new := [parcel for parcel in line.parcels if not parcel.letter.held_because]:
            address = new[0].letter.address
            log.warning("posts to %s are held until it takes them again: %s", address, why)
            for parcel in new:
                parcel.letter = replace(parcel.letter, held_because=why)
            with suppress(StoreError):
                await self._db.insist(hold, [parcel.letter for parcel in new])

    async def _give_up(self, line: Line, parcel: Parcel, why: str) -> None:
        log.error("%s refused a post, which is given up: %s", parcel.letter.address, why)
        # A card must not be shown without the detail that it asks about.
        is_detail = parcel.letter.kind == "question" and not parcel.letter.role
        for letter in [one.letter for one in (is_detail and line.card_after(parcel)) or [parcel]]:
            self._drop(letter)
            # With a broken database it stays pending, and the next letter gets its chance.
            with suppress(StoreError):
                await self._db.insist(self._note_refused, letter, why)

    def _note_refused(self, tx: Tx, letter: Letter, why: str) -> None:
        if not outbox.mark_refused(tx, letter, why):
            return
        if not letter.held_because:
            self._report_if_scheduled(tx, letter, why)
        # What was refused may be the words rather than the chat, and then a notice still passes.
        if letter.kind == "answer":
            text = f"I have an answer, but couldn't post it here: {literal(why, 300)}"
            self.post(tx, Letter(letter.address, text, "failure", letter.reply_to))
        elif letter.kind == "question" and letter.role:
            outbox.remove(tx, letter)
            text = f"I had a question, but couldn't post it here: {literal(why, 300)}"
            self.post(tx, Letter(letter.address, text, "failure", letter.reply_to))
            self.on_unshown(tx, letter, why)

    def _note_sent(self, tx: Tx, letter: Letter, message_id: str | None) -> None:
        outbox.remove(tx, letter)
        if letter.turn_id and letter.kind in ("answer", "failure"):
            outbox.note_delivered(tx, letter.turn_id)
        if message_id:
            _note_root(tx, letter, message_id)
        self._report_if_scheduled(tx, letter, None)

    def _report_if_scheduled(self, tx: Tx, letter: Letter, refusal: str | None) -> None:
        # A schedule's answer replies to no message, which spares all others the look-up.
        if letter.kind == "answer" and letter.turn_id and not (letter.reply_to or letter.file_id):
            record = turns.find(tx, letter.turn_id)
            if record and record.turn.options.schedule and record.state == "answered":
                self.on_scheduled_answer(tx, record.turn, refusal)

    def _note_open(self, tx: Tx, letter: Letter, message_id: str) -> None:
        if letter.kind == "question":
            questions.note_shown(tx, letter.key)
        self._edit_if_due(tx, outbox.amend(tx, letter, posted_as=message_id))

    def _edit_if_due(self, tx: Tx, letter: Letter | None) -> None:
        if letter and letter.posted_as and letter.closing:
            outbox.remove(tx, letter)
            kind: PostKind = "notice" if letter.kind == "question" else letter.kind
            about = (letter.reply_to, letter.posted_as, letter.turn_id)
            self.post(tx, Letter(letter.address, letter.closing, kind, *about))


def letter_from(turn: Turn, text: str, kind: PostKind) -> Letter:
    return Letter(turn.address, text, kind, turn.message_id, turn_id=turn.id, asked_by=turn.sender)


def who_answers(turn: Turn, asked: questions.Asked | None) -> Mention | None:
    """None if the turn has no owner, or if every post there reaches them."""
    if asked and asked.handed_to:
        return asked.handed_to.mention
    where = turn.options.asked_in
    if not turn.sender or turn.options.by_bot or (where and where.direct):
        return None
    return Mention(turn.sender, speaker_name(turn.speaker, turn.sender))


def is_on_a_screen(address: Address) -> bool:
    """A terminal takes a post of any length, and keeps it only while its gateway runs."""
    return address.platform == TERMINAL_PLATFORM


def _line_of(letter: Letter) -> _LineKey:
    """Edits, progress and fallbacks each have a line to themselves: no answer waits for them."""
    alone = letter.kind == "progress" or letter.role == "fallback"
    return letter.address, letter.replaces or (letter.key if alone else None)


def _note_part(tx: Tx, letter: Letter, message_id: str, next_part: int) -> None:
    outbox.advance(tx, letter, next_part)
    _note_root(tx, letter, message_id)


def _note_root(tx: Tx, letter: Letter, message_id: str) -> None:
    # A post that answers no message can become a thread's root, whose lane must know of it.
    unprompted = letter.kind == "answer" and not (letter.reply_to or letter.address.thread)
    if unprompted and letter.turn_id and (record := turns.find(tx, letter.turn_id)):
        turn = replace(record.turn, address=replace(letter.address, thread=message_id))
        place = f"{turn.usual_lane[0]}:thread:{keys.encode(message_id)}"
        history.add_post(tx, turn, place, 1, clip(letter.text, _ROOT_CHARS))
