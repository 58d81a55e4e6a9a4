"""Getting one post through to one account, whatever the platform answers."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from laneway.domain.conversation import Address
from laneway.domain.errors import (
    BadFormatError,
    PlatformError,
    RateLimitedError,
    RefusedError,
)
from laneway.domain.posts import Action, Part, Post
from laneway.ports import Acknowledges, Platform
from laneway.runtime.pacing import Pacer
from laneway.runtime.tasks import backoff

log = logging.getLogger(__name__)

# Rendering more than this would hold up the event loop noticeably.
_RENDER_INLINE_CHARS = 10_000


class Outlet:
    def __init__(self, platform: Platform, *, pace: bool) -> None:
        self.platform = platform
        self.pacer = Pacer(platform, enabled=pace)

    async def split(self, markdown: str) -> Sequence[Part]:
        if len(markdown) <= _RENDER_INLINE_CHARS:
            return self.platform.split(markdown)
        return await asyncio.to_thread(self.platform.split, markdown)

    async def put(self, post: Post, replaces: str | None = None) -> str:
        """Send a post, or edit it into an earlier one, until that works or is refused for good."""
        action: Action = "edit" if replaces else "send"
        pauses = backoff()
        while True:
            if post.kind == "progress":
                await self.pacer.wait_for_spare(post.address, action)
            await self.pacer.take(post.address, action)
            attempted_at = time.time()
            try:
                if replaces is None:
                    return await self.platform.send(post)
                await self.platform.edit(replaces, post)
                return replaces
            except RateLimitedError as error:
                self.pacer.pause(post.address, action, error.retry_after)
            except BadFormatError as error:
                if post.plain:
                    raise RefusedError(str(error)) from error
                post = replace(post, plain=True)
            except RefusedError:
                raise
            except Exception as error:
                surprise = not isinstance(error, PlatformError)
                log.warning("can't post to %s yet: %s", post.address, error, exc_info=surprise)
                post = replace(post, unsure_since=post.unsure_since or attempted_at)
                await asyncio.sleep(next(pauses))

    async def acknowledge(self, address: Address, message_id: str) -> None:
        """One attempt only: a late sign of life is worth nothing."""
        if not isinstance(self.platform, Acknowledges):
            return
        await self.pacer.wait_for_spare(address, "acknowledge")
        await self.pacer.take(address, "acknowledge")
        try:
            await self.platform.acknowledge(address, message_id)
        except RateLimitedError as error:
            self.pacer.pause(address, "acknowledge", error.retry_after)
        except PlatformError as error:
            log.debug("no sign of life at %s: %s", address, error)
