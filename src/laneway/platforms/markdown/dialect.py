"""What differs between platforms: how a block is written, and how much a message holds."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from laneway.domain.posts import Part
from laneway.platforms.markdown.blocks import BULLET, Block, Code, Prose, Table, unmarked

Load = tuple[int, ...]


class Dialect(ABC):
    limits: Load
    """The most that one message holds, in each of the ways in which the platform counts."""
    blank_quote_line = ""
    """What stands between two paragraphs of one quote."""

    @abstractmethod
    def load(self, block: Block, part: Part) -> Load:
        """What a rendered block takes of each limit. The loads of a message's blocks add up."""

    @abstractmethod
    def escape(self, text: str) -> str:
        """Text as it stands among markup."""

    @abstractmethod
    def escape_plain(self, text: str) -> str:
        """Text as it stands in a message without markup."""

    @abstractmethod
    def prose(self, block: Prose, indent: int) -> str: ...

    @abstractmethod
    def code(self, block: Code) -> Part: ...

    def keeps(self, table: Table) -> bool:
        """Whether the platform can show this as a table, with any one row in a message."""
        return False

    def table(self, table: Table) -> Part:
        rich, plain = [], []
        for block in table.flattened():
            gap = "\n" if isinstance(block, Prose) and block.tight else "\n\n"
            part = self.render(block, 0)
            rich += [gap, part.rich]
            plain += [gap, part.plain]
        return Part("".join(rich[1:]), "".join(plain[1:]))

    def structured(self, blocks: Sequence[Block]) -> str:
        """A whole message's `Part.structured`."""
        return ""

    def tidy(self, rich: str) -> str:
        """A last pass over a whole message. It must not add to any load."""
        return rich

    def render(self, block: Block, indent: int) -> Part:
        if isinstance(block, Code):
            return self.code(block)
        if isinstance(block, Table):
            return self.table(block)
        plain = listed(unmarked(block.spans), block, indent)
        plain = self.escape_plain(quoted(plain) if block.quoted else plain)
        return Part(self.prose(block, indent), plain)


def listed(text: str, block: Prose, indent: int, bullet: str = "•") -> str:
    """The text after its list marker, with further lines aligned under the first."""
    marker = bullet if block.marker == BULLET else block.marker
    lead = " " * indent + (marker and f"{marker} ")
    return lead + text.replace("\n", "\n" + " " * len(lead))


def quoted(text: str) -> str:
    return "> " + text.replace("\n", "\n> ")


def utf16_length(text: str) -> int:
    """The cautious reading of "characters": no platform counts more than this."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2
