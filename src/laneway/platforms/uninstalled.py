"""Takes the place of an adapter whose libraries are missing, so that other accounts go on.

Each call fails as with a bad token, so what the account owes waits in the outbox.
"""

from collections.abc import AsyncIterator, Sequence
from importlib import import_module
from pathlib import Path

from laneway.domain.conversation import Address, Attachment, Conversation
from laneway.domain.errors import BadCredentialsError
from laneway.domain.findings import Finding
from laneway.domain.posts import Action, Part, Post, Rate, Uploaded
from laneway.platforms.descriptor import Descriptor
from laneway.ports import Inbox


class Uninstalled:
    def __init__(self, descriptor: Descriptor) -> None:
        self._fault = f"{descriptor.label} needs libraries that are not installed"
        extra = descriptor.extra
        self._folder = descriptor.account.__module__.rpartition(".")[0]
        self._fix = f"In laneway's clone, run `pip install '.[{extra}]'`."

    @property
    def error(self) -> BadCredentialsError:
        return BadCredentialsError(f"{self._fault}. {self._fix}")

    async def checkup(self) -> AsyncIterator[Finding]:
        yield Finding("problem", self._fault, self._fix)

    async def listen(self, inbox: Inbox) -> None:
        raise self.error

    def split(self, markdown: str) -> Sequence[Part]:
        """Into the real parts, because the outbox counts how many of them have been sent."""
        parts: Sequence[Part] = import_module(f"{self._folder}.markup").split(markdown)
        return parts

    def rates(self, address: Address, action: Action) -> Sequence[Rate]:
        return ()

    async def send(self, post: Post) -> str:
        raise self.error

    async def edit(self, message_id: str, post: Post) -> None:
        raise self.error

    async def locate(self, address: Address) -> Conversation:
        raise self.error

    async def direct_chat(self, person: str) -> str:
        raise self.error

    def download(self, attachment: Attachment) -> AsyncIterator[bytes]:
        raise self.error

    async def upload(self, address: Address, path: Path, name: str, key: str) -> Uploaded:
        raise self.error

    async def close(self) -> None:
        pass
