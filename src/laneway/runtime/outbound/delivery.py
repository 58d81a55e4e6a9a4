"""The outbox at work: stored first, then sent in order for each address."""

import logging
import secrets
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from laneway.domain import keys
from laneway.domain.conversation import Address
from laneway.domain.errors import BrokenStoreError, LanewayError, RefusedError, StoreError
from laneway.domain.posts import Button, Post, PostKind
from laneway.domain.text import clip, literal
from laneway.domain.turns import Remark, Turn
from laneway.runtime.outbound.outlet import Check, Outlet
from laneway.runtime.tasks import Tasks
from laneway.store.chats import files, outbox
from laneway.store.chats.outbox import Letter
from laneway.store.database import Database
from laneway.store.talk import history
from laneway.store.transaction import Tx
from laneway.store.work import turns

log = logging.getLogger(__name__)

_ROOT_CHARS = 8000
# Most letters go out at once, and are spared a second look at the outbox.
_FRESH_FOR = 0.4

_Line = tuple[Address, str | None]


class _DeletedError(Exception):
    """The letter went with its session while it waited."""


class _Parcel(Struct, frozen=True):
    letter: Letter
    buttons: tuple[Button, ...] = ()
    unsure: bool = False


class Delivery:
    def __init__(
        self, db: Database, outlets: Mapping[str, Outlet], tasks: Tasks, worker: str
    ) -> None:
        self._db = db
        self._outlets = outlets
        self._tasks = tasks
        self._worker = worker
        self._lines: dict[_Line, deque[_Parcel]] = {}
        self._in_hand: set[str] = set()

    def post(self, tx: Tx, letter: Letter, buttons: tuple[Button, ...] = ()) -> None:
        """Store a letter with the rest of the transaction, and send it once that is durable."""
        tx.after(self._enqueue, _Parcel(outbox.add(tx, letter, self._worker), buttons))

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

    def close(self, tx: Tx, letter: Letter, text: str) -> None:
        """Give an open letter its last text, whether or not it has gone out yet."""
        self._edit_if_due(tx, outbox.amend(tx, letter, closing=text))

    def resume(self, tx: Tx, letters: Iterable[Letter], *, own: bool = False) -> None:
        """Send what an earlier process stored, or those of our `own` that we lost track of."""
        begun: set[_Line] = set()
        for letter in letters:
            if letter.posted_as or (own and letter.kind == "question"):
                continue
            # Only the first in each line can have been on its way.
            unsure = _line_of(letter) not in begun
            begun.add(_line_of(letter))
            # Nobody waits for this question any more. If it may have gone out, it is sent again
            # only to learn the id of its post, which is needed to take its buttons away.
            if letter.kind == "question" and not (unsure and letter.role):
                outbox.remove(tx, letter)
            else:
                tx.after(self._enqueue, _Parcel(letter, unsure=unsure))

    def _enqueue(self, parcel: _Parcel) -> None:
        address = parcel.letter.address
        if parcel.letter.key in self._in_hand:
            return
        if address.account not in self._outlets:
            log.warning("a post to %s stays in the outbox: its account isn't configured", address)
            return
        line = _line_of(parcel.letter)
        if line not in self._lines:
            self._lines[line] = deque()
            self._tasks.spawn(self._work_through(line), at=address)
        self._in_hand.add(parcel.letter.key)
        self._lines[line].append(parcel)

    def _drop(self, letter: Letter) -> None:
        line: deque[_Parcel] = self._lines.get(_line_of(letter), deque())
        for parcel in [parcel for parcel in line if parcel.letter.key == letter.key]:
            line.remove(parcel)
            self._in_hand.discard(letter.key)

    async def _work_through(self, line: _Line) -> None:
        parcels = self._lines[line]
        try:
            while parcels:
                parcel = parcels.popleft()
                if why := await self._try_to_deliver(parcel):
                    # With a broken database it stays pending, and the next letter gets its chance.
                    with suppress(StoreError):
                        await self._db.insist(self._give_up, parcel.letter, why)
                self._in_hand.discard(parcel.letter.key)
        finally:
            del self._lines[line]

    async def _try_to_deliver(self, parcel: _Parcel) -> str | None:
        """Gives the reason if it can never be sent."""
        address = parcel.letter.address
        try:
            await self._deliver(parcel)
        except _DeletedError:
            log.info("a post to %s was deleted before it was sent", address)
        except RefusedError as error:
            log.error("%s refused a post, which stays stored: %s", address, error)
            return str(error) or "the platform refused it"
        except BrokenStoreError as error:
            # It may well have gone out, so nobody is told otherwise.
            log.error("a post to %s stays in the outbox: %s", address, error)
        except Exception:
            log.exception("a post to %s can't be sent, and stays stored", address)
            return "a fault inside laneway"
        return None

    async def _deliver(self, parcel: _Parcel) -> None:
        letter = parcel.letter
        outlet = self._outlets[letter.address.account]
        check = partial(self._require_stored, letter)
        if letter.file_id is not None:
            await check()
            await self._upload(outlet, letter, letter.file_id, check)
            return
        parts = await outlet.split(letter.text)
        if letter.kind == "progress":
            parts = parts[:1]
        message_id = None
        for number in range(letter.parts_sent, len(parts)):
            first, last = number == letter.parts_sent, number == len(parts) - 1
            post = Post(
                letter.address,
                parts[number],
                key=f"{letter.key}-{number}",
                kind=letter.kind,
                reply_to=letter.reply_to if number == 0 else None,
                buttons=parcel.buttons if last else (),
                unsure_since=letter.created_at if parcel.unsure and first else None,
            )
            message_id = await outlet.put(
                post, letter.replaces if number == 0 else None, letter.asked_by, check
            )
            if letter.role == "open" and last:
                await self._db.insist(self._note_open, letter, message_id)
            elif last:
                await self._db.insist_soon(_note_sent, letter, message_id, None)
            else:
                await self._db.insist(_note_sent, letter, message_id, number + 1)
        if message_id is None:
            await self._db.insist(outbox.remove, letter)

    async def _require_stored(self, letter: Letter) -> None:
        waited = self._db.clock() - letter.created_at > _FRESH_FOR
        if waited and not await self._db.read_in_order(outbox.holds, letter):
            raise _DeletedError

    async def _upload(self, outlet: Outlet, letter: Letter, file_id: int, check: Check) -> None:
        try:
            content = await self._db.insist(files.content, file_id)
            await outlet.upload(letter.address, content, letter.text, letter.key, check)
        except LanewayError as error:
            why = "a fault inside laneway" if isinstance(error, StoreError) else str(error)
            text = f"I couldn't send {literal(letter.text)}: {literal(why, 300)}"
            await self._db.insist(self.post, Letter(letter.address, text, "failure"))
        await self._db.insist(outbox.remove, letter)

    def _give_up(self, tx: Tx, letter: Letter, why: str) -> None:
        outbox.mark_refused(tx, letter, why)
        # What was refused may be the words rather than the chat, and then a notice still passes.
        if letter.kind == "answer":
            text = f"I have an answer, but couldn't post it here: {literal(why, 300)}"
            self.post(tx, Letter(letter.address, text, "failure", letter.reply_to))

    def _note_open(self, tx: Tx, letter: Letter, message_id: str) -> None:
        self._edit_if_due(tx, outbox.amend(tx, letter, posted_as=message_id))

    def _edit_if_due(self, tx: Tx, letter: Letter | None) -> None:
        if letter and letter.posted_as and letter.closing:
            outbox.remove(tx, letter)
            kind: PostKind = "notice" if letter.kind == "question" else letter.kind
            about = (letter.reply_to, letter.posted_as, letter.turn_id)
            self.post(tx, Letter(letter.address, letter.closing, kind, *about))


def letter_from(turn: Turn, text: str, kind: PostKind) -> Letter:
    return Letter(turn.address, text, kind, turn.message_id, turn_id=turn.id, asked_by=turn.sender)


def _line_of(letter: Letter) -> _Line:
    """Edits, progress and fallbacks each have a line to themselves: no answer waits for them."""
    alone = letter.kind == "progress" or letter.role == "fallback"
    return letter.address, letter.replaces or (letter.key if alone else None)


def _note_sent(tx: Tx, letter: Letter, message_id: str, next_part: int | None) -> None:
    if next_part is None:
        outbox.remove(tx, letter)
        if letter.turn_id and letter.kind in ("answer", "failure"):
            outbox.note_delivered(tx, letter.turn_id)
    else:
        outbox.advance(tx, letter, next_part)
    # A post that answers no message can become a thread's root, whose lane must know of it.
    unprompted = letter.kind == "answer" and not (letter.reply_to or letter.address.thread)
    if unprompted and letter.turn_id and (record := turns.find(tx, letter.turn_id)):
        turn = replace(record.turn, address=replace(letter.address, thread=message_id))
        place = f"{turn.usual_lane[0]}:thread:{keys.encode(message_id)}"
        history.add_post(tx, turn, place, 1, clip(letter.text, _ROOT_CHARS))
