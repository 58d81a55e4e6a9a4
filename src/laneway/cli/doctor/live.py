"""Tries in one real chat what a turn would do there, and then takes it all away again.

It never listens, so it takes no message from a gateway.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TypeVar

from laneway.app import platform_for
from laneway.config.platforms import DESCRIPTORS
from laneway.config.schema import Config
from laneway.domain.conversation import Address, Conversation
from laneway.domain.errors import RateLimitedError, RefusedError
from laneway.domain.findings import Finding
from laneway.domain.posts import Post, Uploaded
from laneway.domain.text import counted
from laneway.platforms.descriptor import Descriptor, Step
from laneway.ports import CarriesFiles, Deletes, Locates, Platform, Reacts, ReadsBack
from laneway.setup.diagnosis import FAILURES, diagnose

T = TypeVar("T")

_SECONDS_FOR_A_STEP = 30
_LONGEST_PAUSE = 10
_TEXT = "**laneway doctor** is checking this chat, and will delete this message."
_FILE_NAME = "laneway-doctor.txt"
_BY_HAND = "Delete it by hand."
_ASK_AN_ADMIN = "Ask an admin of that chat to let the bot do this."


async def check_live(config: Config, address: Address) -> list[Finding]:
    """One finding for each step. A step that fails stops only those that need its result."""
    platform = platform_for(address.account, config.accounts[address.account], config.state_dir)
    check = _LiveCheck(platform, DESCRIPTORS[address.platform])
    try:
        await check.run(address)
    finally:
        await check.clean_up()
        await platform.close()
    return check.findings


class _LiveCheck:
    def __init__(self, platform: Platform, descriptor: Descriptor) -> None:
        self.findings: list[Finding] = []
        self._platform = platform
        self._descriptor = descriptor
        self._made: list[tuple[Address, str]] = []

    async def run(self, address: Address) -> None:
        found = await self._step("find the chat", partial(self._locate, address))
        if not found:
            self._skip("the rest", "it needs the chat")
            return
        address = found.address
        if not (post := await self._step("post", partial(self._post, address))):
            self._skip("the rest", "it needs a post")
            return

        if address.thread is None and not found.direct and self._descriptor.opens_threads:
            thread = Address(address.platform, address.account, address.chat, post)
            if answer := await self._step("answer that post", partial(self._post, thread, post)):
                address, post = thread, answer

        # Digits alone, which every platform's markup leaves as they are.
        mark = f"{secrets.randbelow(10**8):08}"
        edit = self._saying(address, f"{_TEXT} Edit {mark}.")
        edited = await self._step("edit", partial(self._edit, post, edit))
        await self._step("react", partial(self._react, address, post))
        content = f"A test file of laneway doctor: {mark}\n".encode()
        if uploaded := await self._step("upload a file", partial(self._upload, address, content)):
            await self._step("download it", partial(self._download, uploaded, content))
        else:
            self._skip("download it", "it needs the upload")
        await self._step("read back", partial(self._read, address, post, mark if edited else ""))

    async def clean_up(self) -> None:
        left: dict[Finding, None] = {}
        # A thread's posts go before the message that it hangs on.
        for address, message_id in reversed(self._made):
            try:
                await _patiently(partial(self._offering(Deletes).delete, address, message_id))
            except (_NotOfferedError, *FAILURES) as error:
                found = self._explain("clean up", error, _BY_HAND)
                left[Finding("warning", found.text, found.fix or _BY_HAND)] = None
        if left:
            self.findings += left
        elif self._made:
            deleted = counted(len(self._made), "message")
            self.findings.append(Finding("ok", f"clean up: deleted {deleted}"))

    async def _step(self, step: Step, attempt: Callable[[], Awaitable[T]]) -> T | None:
        try:
            result = await _patiently(attempt)
        except (_NotOfferedError, *FAILURES) as error:
            self.findings.append(self._explain(step, error, _ASK_AN_ADMIN))
            return None
        self.findings.append(Finding("ok", step))
        return result

    def _skip(self, what: str, why: str) -> None:
        self.findings.append(Finding("skipped", f"{what}: {why}"))

    def _explain(self, step: Step, error: Exception, fix: str) -> Finding:
        label = self._descriptor.label
        if isinstance(error, _NotOfferedError):
            return Finding("skipped", f"{step}: {label} gives a bot no way to do this")
        found = diagnose(error, label, self._descriptor.fixes.get(step, fix))
        return Finding(found.level, f"{step}: {found.text}", found.fix)

    def _offering(self, capability: Callable[..., T]) -> T:
        if not isinstance(self._platform, capability):  # type: ignore[arg-type]
            raise _NotOfferedError
        return self._platform  # type: ignore[return-value]

    def _saying(self, address: Address, text: str, reply_to: str | None = None) -> Post:
        (part,) = self._platform.split(text)
        # As progress, it notifies nobody where the platform has such a choice.
        return Post(address, part, secrets.token_hex(8), "progress", reply_to=reply_to)

    async def _locate(self, address: Address) -> Conversation:
        if isinstance(self._platform, Locates):
            return await self._platform.locate(address)
        return Conversation.at(address)

    async def _post(self, address: Address, reply_to: str | None = None) -> str:
        message_id = await self._platform.send(self._saying(address, _TEXT, reply_to))
        self._made.append((address, message_id))
        return message_id

    async def _edit(self, message_id: str, post: Post) -> bool:
        await self._platform.edit(message_id, post)
        return True

    async def _react(self, address: Address, message_id: str) -> None:
        await self._offering(Reacts).react(address, message_id)

    async def _upload(self, address: Address, content: bytes) -> Uploaded:
        with NamedTemporaryFile(buffering=0) as file:
            file.write(content)
            upload = self._offering(CarriesFiles).upload
            uploaded = await upload(address, Path(file.name), _FILE_NAME, secrets.token_hex(8))
        self._made.append((address, uploaded.id))
        return uploaded

    async def _download(self, uploaded: Uploaded, content: bytes) -> None:
        chunks = self._offering(CarriesFiles).download(uploaded.attachment)
        if b"".join([chunk async for chunk in chunks]) != content:
            raise RefusedError("other bytes came back", "look for a proxy that changes files")

    async def _read(self, address: Address, message_id: str, mark: str) -> None:
        text = await self._offering(ReadsBack).read_back(address, message_id)
        if text is None:
            raise RefusedError("the bot can't see its own post, so it can't see what others said")
        if mark not in text:
            raise RefusedError("the post came back without its edit", "try again in a minute")


class _NotOfferedError(Exception):
    """The platform's adapter lacks the capability that a step needs."""


async def _patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    """Wait out a short rate limit. Any other failure is what the operator came to see."""
    async with asyncio.timeout(_SECONDS_FOR_A_STEP):
        while True:
            try:
                return await attempt()
            except RateLimitedError as error:
                if error.retry_after > _LONGEST_PAUSE:
                    raise
                await asyncio.sleep(error.retry_after)
