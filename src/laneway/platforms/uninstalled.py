"""Takes the place of an adapter whose libraries are missing, so that other accounts go on."""

from collections.abc import AsyncIterator, Sequence

from laneway.domain.conversation import Address
from laneway.domain.errors import BadCredentialsError
from laneway.domain.findings import Finding
from laneway.domain.posts import Action, Part, Post, Rate
from laneway.platforms.descriptor import Descriptor
from laneway.ports import Inbox


class Uninstalled:
    def __init__(self, descriptor: Descriptor) -> None:
        self._fault = f"{descriptor.label} needs libraries that are not installed"
        extra = descriptor.extra
        self._fix = f"Install laneway[{extra}]. In a clone, that is `pip install '.[{extra}]'`."

    @property
    def error(self) -> BadCredentialsError:
        return BadCredentialsError(f"{self._fault}. {self._fix}")

    async def checkup(self) -> AsyncIterator[Finding]:
        yield Finding("problem", self._fault, self._fix)

    async def listen(self, inbox: Inbox) -> None:
        raise self.error

    def split(self, markdown: str) -> Sequence[Part]:
        return [Part(markdown, markdown)]

    def rates(self, address: Address, action: Action) -> Sequence[Rate]:
        return ()

    async def send(self, post: Post) -> str:
        raise self.error

    async def edit(self, message_id: str, post: Post) -> None:
        raise self.error

    async def close(self) -> None:
        pass
