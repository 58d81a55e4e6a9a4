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


def read_ticket(ticket: str, token: str) -> tuple[str, float] | None:
    """Its claim and its expiry, if it is genuine and still in time."""
    claim, _, signed = ticket.rpartition(".")
    expiry = claim.partition(".")[0]
    is_good = same(signed, signature(token, claim)) and expiry.isdecimal()
    return (claim, int(expiry)) if is_good and time.time() < int(expiry) else None
