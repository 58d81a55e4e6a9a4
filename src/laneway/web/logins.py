"""What a browser holds in place of the token: a login, which expires and can be ended."""

import secrets

from laneway.store.database import Database
from laneway.store.work import logins
from laneway.web.tickets import read_ticket, signature

LIFETIME = 30 * 86400
_PREFIX = "login-"


class Logins:
    def __init__(self, db: Database, token: str) -> None:
        self._db = db
        self._token = token

    async def redeem(self, ticket: str) -> bool:
        """True the first time only, on any node and after any restart."""
        found = read_ticket(ticket, self._token)
        return found is not None and await self._db.write(logins.use_ticket, *found)

    async def begin(self) -> str:
        secret = _PREFIX + secrets.token_urlsafe(32)
        await self._db.write(logins.add, self._digest(secret), LIFETIME)
        return secret

    async def holds(self, secret: str) -> bool:
        is_one = secret.startswith(_PREFIX)
        return is_one and await self._db.read(logins.holds, self._digest(secret))

    async def end(self, secret: str | None) -> None:
        """With None, those of all browsers."""
        await self._db.write(logins.remove, None if secret is None else self._digest(secret))

    def _digest(self, secret: str) -> str:
        """It lets no reader of a backup in, and a new token makes it match nothing."""
        return signature(self._token, f"login {secret}")
