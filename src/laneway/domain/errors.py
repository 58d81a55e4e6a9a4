"""Expected failures. Each one's text is fit to show to a person."""

from laneway.domain.trouble import Trouble


class LanewayError(Exception):
    """Something that the operator or the sender can fix. It is shown without a traceback."""


class StoreError(LanewayError):
    """The database can't be read or written."""


class BrokenStoreError(StoreError):
    """The database is damaged or lacks a table, so the same statement would fail again."""


class DamagedStoreError(BrokenStoreError):
    """A page of the database no longer holds what was written to it."""

    def __init__(self, finding: str) -> None:
        # SQLite puts a heading above what its check has found.
        self.finding = finding.strip().rpartition("\n")[2]
        super().__init__(
            f"the database is damaged ({self.finding}). "
            "Stop the gateway, and put a backup in its place with `laneway db restore`"
        )


class LeaseLostError(StoreError):
    """This node has lost its lease, and its work now belongs to the others."""

    def __init__(self) -> None:
        super().__init__("this node has lost its lease")


class AgentError(LanewayError):
    """The agent could not start, died, or reported that it failed. The text is Markdown."""

    def __init__(self, text: str, trouble: Trouble | None = None) -> None:
        super().__init__(text)
        self.trouble = trouble


class PlatformError(LanewayError):
    """A platform call failed. The subclass says what to do next; the text never holds a token."""


class UnreachableError(PlatformError):
    """A timeout, a lost connection or a server fault: the call may have taken effect."""


class RateLimitedError(PlatformError):
    """The call did nothing, and the platform asks for a pause."""

    def __init__(self, retry_after: float) -> None:
        super().__init__(f"rate limited for {retry_after:g} s")
        self.retry_after = retry_after


class BadFormatError(PlatformError):
    """The platform refused the markup. Plain text may still pass."""


class RefusedError(PlatformError):
    """The platform won't accept this call: the chat is gone, or the bot may not write."""

    def __init__(self, fault: str, fix: str = "", *, shut_out: bool = False) -> None:
        """`fix` is a clause in lower case, such as "invite the bot".

        `shut_out` says that the bot can post nothing there, until someone lets it in again.
        """
        super().__init__(f"{fault}: {fix}" if fix else fault)
        self.fault = fault
        self.fix = fix
        self.shut_out = shut_out


class BadCredentialsError(PlatformError):
    """The account can do nothing until the operator fixes its token or its app settings."""
