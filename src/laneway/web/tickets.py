"""What a login link carries in place of the token.

A link passes through terminals, logs and the list of processes, so it works once and not for long.
"""

import hmac
import secrets
import time

LIFETIME = 3600


def login_link(url: str, token: str) -> str:
    """The ticket is in the fragment, which a browser sends to no server and in no Referer."""
    claim = f"{int(time.time()) + LIFETIME}.{secrets.token_hex(6)}"
    return f"{url}/#ticket={claim}.{signature(token, claim)}"


def signature(token: str, text: str) -> str:
    return hmac.new(token.encode(), text.encode(), "sha256").hexdigest()[:32]


def same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


class Tickets:
    def __init__(self, token: str) -> None:
        self._token = token
        self._used: set[str] = set()

    def redeem(self, ticket: str) -> bool:
        claim, _, signed = ticket.rpartition(".")
        if not same(signed, signature(self._token, claim)) or claim in self._used:
            return False
        self._used.add(claim)
        return time.time() < int(claim.partition(".")[0])
