"""One device's encryption keys on disk, with matrix-nio's Olm machine on top of them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote

from nio.crypto import Olm, OlmAccount, OlmDevice
from nio.store import MatrixStore
from peewee import DatabaseError

from laneway import atomic
from laneway.domain.errors import UnreachableError
from laneway.platforms.matrix.api import Login

# Its warnings quote the events that it can't read, and the log holds nobody's words.
logging.getLogger("nio").setLevel(logging.CRITICAL)

SIGNING_KEY = "signing.key"
_SUFFIX = ".keys"


class _Store(MatrixStore):  # type: ignore[misc]
    """Every device gets keys unverified, because nobody is here to verify one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.database.execute_sql(
            "CREATE TABLE IF NOT EXISTS senders (key TEXT, user TEXT, PRIMARY KEY (key, user))"
        )

    def save_sender(self, key: str, user: str) -> None:
        self.database.execute_sql("INSERT OR IGNORE INTO senders VALUES (?, ?)", (key, user))

    def load_senders(self) -> set[tuple[str, str]]:
        return set(self.database.execute_sql("SELECT key, user FROM senders"))

    def is_device_ignored(self, device: OlmDevice) -> bool:
        return True

    def is_device_verified(self, device: OlmDevice) -> bool:
        return False

    def is_device_blacklisted(self, device: OlmDevice) -> bool:
        return False


class Keyring:
    def __init__(self, folder: Path, login: Login) -> None:
        self.folder = folder
        self.login = login
        with self._on_disk():
            self._store = self._open(login.device)
            with self._store.database.atomic("IMMEDIATE"):
                self._load()
                self._loaded: int | None = self._version()

    @contextmanager
    def using(self) -> Iterator[Olm]:
        """The machine, for one step that is saved whole or not at all. Never await inside.

        A ratchet that moved on without its message being saved would lose that message for good.
        So would two processes that each moved their own copy, such as a gateway and `doctor`.
        """
        loaded, self._loaded = self._loaded, None
        with self._on_disk(), self._store.database.atomic("IMMEDIATE"):
            if (version := self._version()) != loaded:
                self._load()
            yield self._olm
        self._loaded = version

    def note_sender(self, key: str, user: str) -> None:
        """Inside `using`: this user has sent a room key from the device with that identity key."""
        self._store.save_sender(key, user)
        self._senders.add((key, user))

    def is_sender(self, key: str, user: str) -> bool:
        """Inside `using`: whether the room keys from that identity key are this user's."""
        return user == self.login.user or (key, user) in self._senders

    def signing_key(self, *, renew: bool) -> OlmAccount | None:
        """The account's key for signing its devices, if this folder has one."""
        file = self.folder / SIGNING_KEY
        with self._on_disk():
            if renew:
                atomic.write(file, OlmAccount().pickle())
            return OlmAccount.from_pickle(file.read_bytes()) if file.exists() else None

    def close(self) -> None:
        self._store.database.close()

    def _version(self) -> int:
        """It changes when another connection has written."""
        return int(self._store.database.data_version)

    def _open(self, device: str) -> _Store:
        file = self.folder / (quote(device, safe="") + _SUFFIX)
        file.touch(mode=0o600)
        return _Store(self.login.user, device, str(self.folder), database_name=file.name)

    def _load(self) -> None:
        self._olm = Olm(self.login.user, self.login.device, self._store)
        self._senders = self._store.load_senders()
        # A new token means a new device, which can still read with the old one's room keys.
        for file in self.folder.glob(f"*{_SUFFIX}"):
            if (device := unquote(file.stem)) != self.login.device:
                earlier = self._open(device)
                for session in earlier.load_inbound_group_sessions():
                    self._olm.inbound_group_store.add(session)
                self._senders |= earlier.load_senders()
                earlier.database.close()

    @contextmanager
    def _on_disk(self) -> Iterator[None]:
        """A full disk may pass, as a server's fault may, so the call is worth another try."""
        try:
            yield
        except (DatabaseError, OSError) as error:
            raise UnreachableError(f"The keys in {self.folder} can't be used: {error}") from error
