"""A thread as an agent's session, for which Slack shows a title, a status and a stop button."""

from contextlib import suppress
from functools import partial
from time import monotonic

from laneway.domain.conversation import Address
from laneway.domain.errors import PlatformError, RefusedError
from laneway.domain.posts import Status
from laneway.domain.text import one_line
from laneway.platforms.retrying import with_retries
from laneway.platforms.slack.api import Api

_NAMES: dict[Status, str] = {"working": "processing", "waiting": "suspended", "idle": "active"}
_ASK_AGAIN_AFTER = 3600


class Sessions:
    """Only an app that is declared an agent has them, and only a refusal shows that it isn't.

    The older `assistant.threads.setStatus` is no use to other apps: Slack clears that status at
    the bot's next post, and the progress message is posted at the same moment.
    """

    def __init__(self, api: Api) -> None:
        self._api = api
        self._has_worked = False
        self._refused_until = 0.0

    def exist_at(self, address: Address) -> bool:
        return address.thread is not None and monotonic() >= self._refused_until

    async def set_status(self, address: Address, status: Status, title: str) -> None:
        body = {"channel_id": address.chat, "thread_ts": address.thread, "status": _NAMES[status]}
        try:
            # Slack takes a title only for a new session, so one that a person has given stays.
            await self._api.call(
                "agents.sessions.setStatus", body | ({"title": title} if title else {})
            )
        except RefusedError as error:
            if not (self._has_worked or error.shut_out):
                self._refused_until = monotonic() + _ASK_AGAIN_AFTER
            raise
        self._has_worked = True

    async def retitle(self, chat: str, thread: str, text: str) -> None:
        """A title repeats the thread's first message, which now has this text, or none."""
        if monotonic() >= self._refused_until:
            title = one_line(text) or "Conversation"
            body = {"channel_id": chat, "thread_ts": thread, "title": title}
            # Most threads have no session.
            with suppress(PlatformError):
                await with_retries(partial(self._api.call, "agents.sessions.rename", body), 2)
