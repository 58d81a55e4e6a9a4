"""Getting one post through to one account, whatever the platform answers."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar, cast

from msgspec.structs import replace

from laneway.domain.backoff import backoff
from laneway.domain.conversation import Address
from laneway.domain.errors import (
    BadFormatError,
    PlatformError,
    RateLimitedError,
    RefusedError,
)
from laneway.domain.masking import Mask
from laneway.domain.posts import Action, Part, Post, PostKind, Status
from laneway.domain.text import one_line
from laneway.ports import Acknowledges, CarriesFiles, Locates, Platform, ShowsDrafts, ShowsStatus
from laneway.runtime.outbound.pacing import Pacer

log = logging.getLogger(__name__)

T = TypeVar("T")
Check = Callable[[], Awaitable[None]]
"""Runs before each attempt, and raises to call it off."""

# Rendering more than this would hold up the event loop noticeably.
_RENDER_INLINE_CHARS = 10_000
# An adapter that raises anything but a `PlatformError` is at fault, and likely to be so again.
_MOST_SURPRISES = 3
_READ_FOR_TITLE = 1000


class ShutOutError(RefusedError):
    """The chat keeps the bot out for now. With `unsure`, an earlier attempt may have worked."""

    def __init__(self, refusal: RefusedError, *, unsure: bool) -> None:
        super().__init__(refusal.fault, refusal.fix, shut_out=True)
        self.unsure = unsure


class Outlet:
    def __init__(
        self, platform: Platform, require_lease: Check, mask: Callable[[], Mask], *, pace: bool
    ) -> None:
        self._require_lease = require_lease
        self._mask = mask
        self.platform = platform
        self.pacer = Pacer(platform, enabled=pace)

    async def split(self, markdown: str) -> Sequence[Part]:
        """Every text that is posted comes through here, and loses any secret that it holds."""
        mask = self._mask()

        def render() -> Sequence[Part]:
            return self.platform.split(mask.markdown(markdown))

        return (
            render() if len(markdown) <= _RENDER_INLINE_CHARS else await asyncio.to_thread(render)
        )

    async def put(
        self,
        post: Post,
        replaces: str | None = None,
        asked_by: str = "",
        check: Check | None = None,
    ) -> str:
        """Send a post, or edit it into an earlier one, until that works or is refused for good."""

        async def attempt(unsure_since: float | None) -> str:
            nonlocal post
            if replaces:
                await self.platform.edit(replaces, post)
                return replaces
            if unsure_since and not post.unsure_since:
                post = replace(post, unsure_since=unsure_since)
            return await self.platform.send(post)

        if post.buttons:
            masked = (replace(one, label=self._mask().markdown(one.label)) for one in post.buttons)
            post = replace(post, buttons=tuple(masked))
        action: Action = "edit" if replaces else "send"
        try:
            return await self._persist(post.address, action, attempt, post.kind, check, asked_by)
        except BadFormatError as error:
            if post.plain:
                raise RefusedError(str(error)) from error
            return await self.put(replace(post, plain=True), replaces, asked_by, check)

    async def upload(
        self, address: Address, content: bytes | str, name: str, key: str, check: Check
    ) -> None:
        """Markdown is masked as it would be in a post."""
        mask = self._mask()
        if isinstance(content, str):
            content = (await asyncio.to_thread(mask.markdown, content)).encode(errors="replace")
        masked, name = await asyncio.to_thread(mask.file, content), mask.markdown(name)

        async def attempt(_: float | None) -> None:
            if not isinstance(self.platform, CarriesFiles):
                raise RefusedError("this account can't send files")
            # Written for each attempt, since a temporary file may not last through an outage.
            try:
                with TemporaryDirectory(prefix="laneway-") as folder:
                    path = Path(folder, "upload")
                    await asyncio.to_thread(path.write_bytes, masked)
                    await self.platform.upload(address, path, name, key)
            except OSError as error:
                raise RefusedError(error.strerror or str(error)) from error

        await self._persist(address, "send", attempt, "answer", check)

    def has_drafts(self, address: Address) -> bool:
        return isinstance(self.platform, ShowsDrafts) and self.platform.has_drafts(address)

    async def draft(self, post: Post) -> None:
        platform = cast(ShowsDrafts, self.platform)
        await self._persist(post.address, "edit", lambda _: platform.draft(post), "progress", None)

    def has_status(self, address: Address) -> bool:
        return isinstance(self.platform, ShowsStatus) and self.platform.has_status(address)

    async def set_status(self, address: Address, status: Callable[[], Status], text: str) -> Status:
        """Send the status as it is once the platform's limit allows, and give what was sent."""
        title = one_line(self._mask().markdown(text[:_READ_FOR_TITLE]))

        async def attempt(_: float | None) -> Status:
            await cast(ShowsStatus, self.platform).set_status(address, sent := status(), title)
            return sent

        return await self._persist(address, "status", attempt, "notice", None)

    async def direct_chats(self, people: Iterable[str]) -> list[str]:
        """The bot's chats with those of them whom it can write to."""
        chats = []
        if isinstance(self.platform, Locates):
            for person in people:
                with suppress(PlatformError):
                    chats.append(await self.platform.direct_chat(person))
        return chats

    async def acknowledge(self, address: Address, message_id: str) -> None:
        """One attempt only: a late sign of life is worth nothing."""
        if not isinstance(self.platform, Acknowledges):
            return
        await self.pacer.wait_for_spare(address, "acknowledge")
        await self.pacer.take(address, "acknowledge")
        await self._require_lease()
        try:
            await self.platform.acknowledge(address, message_id)
        except RateLimitedError as error:
            self.pacer.pause(address, "acknowledge", error.retry_after)
        except PlatformError as error:
            log.debug("no sign of life at %s: %s", address, error)

    async def _persist(
        self,
        address: Address,
        action: Action,
        attempt: Callable[[float | None], Awaitable[T]],
        kind: PostKind,
        check: Check | None,
        asked_by: str = "",
    ) -> T:
        """Each attempt is told since when an earlier one may have taken effect."""
        pauses, unsure_since, surprises = backoff(), None, 0
        while True:
            if kind == "progress":
                await self.pacer.wait_for_spare(address, action)
            await self.pacer.take(address, action, asked_by, urgent=kind != "answer")
            if check:
                await check()
            await self._require_lease()
            attempted_at = time.time()
            try:
                return await attempt(unsure_since)
            except RateLimitedError as error:
                self.pacer.pause(address, action, error.retry_after)
            except RefusedError as error:
                if error.shut_out:
                    raise ShutOutError(error, unsure=unsure_since is not None) from error
                raise
            except BadFormatError:
                raise
            except Exception as error:
                surprise = not isinstance(error, PlatformError)
                log.warning("can't post to %s yet: %s", address, error, exc_info=surprise)
                if (surprises := surprises + surprise) == _MOST_SURPRISES:
                    raise RefusedError("a fault inside laneway") from error
                unsure_since = unsure_since or attempted_at
                await asyncio.sleep(next(pauses))
