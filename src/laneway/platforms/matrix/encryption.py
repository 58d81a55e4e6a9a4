"""Encrypted rooms: publishing this device's keys, taking in room keys, and giving out its own.

Nothing here needs a running sync, because a node posts also while another holds the connection.
"""

import asyncio
import logging
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

from cachetools import TTLCache
from nio import KeysClaimResponse, KeysQueryResponse, MegolmEvent, OlmEvent, RoomKeyEvent
from nio.crypto import Olm
from peewee import DatabaseError

from laneway.domain.errors import BadCredentialsError
from laneway.platforms.matrix import signing
from laneway.platforms.matrix.api import NEW_TOKEN, Homeserver, path
from laneway.platforms.matrix.keyring import Keyring
from laneway.platforms.matrix.rooms import Room
from laneway.platforms.payloads import Json

log = logging.getLogger(__name__)

ENCRYPTED = "m.room.encrypted"
NOTHING = {"not_types": ["*"]}

_ONE_TIME = "signed_curve25519"
_FEW_ONE_TIME_KEYS = 40
_CLAIM_AGAIN_SECONDS = 60
_OTHER_SERVERS_MS = 10_000

Device = tuple[str, str]
"""A user's id and a device's."""


class Encryption:
    def __init__(self, server: Homeserver, folder: Callable[[], Path]) -> None:
        self._server = server
        self._folder = folder
        self._keyring: Keyring | None = None
        self._opening = asyncio.Lock()
        self._publishing = asyncio.Lock()
        self._sharing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._devices_seen: dict[str, Json] = {}
        self._claimed = TTLCache[Device, bool](maxsize=100_000, ttl=_CLAIM_AGAIN_SECONDS)

    async def open(self) -> Keyring:
        """This device's keys, made and published on first use."""
        async with self._opening:
            if self._keyring is None:
                keyring = Keyring(self._folder(), await self._server.whoami())
                try:
                    await self._introduce(keyring)
                except BaseException:
                    keyring.close()
                    raise
                self._keyring = keyring
            return self._keyring

    async def take_in(self, batch: Json) -> bool:
        """Save the keys in a sync's answer, and say if there were any.

        This must come before the next sync, which makes the homeserver forget them.
        """
        keyring, events = await self.open(), batch.get("to_device", {}).get("events", [])
        if events:
            with keyring.using() as olm:
                for event in events:
                    if key := _take_key(olm, event):
                        keyring.note_sender(key.sender_key, key.sender)
                olm.save_account()  # nio leaves a used one-time key in the saved account.
            await self._mend_channels(keyring)
        left = batch.get("device_one_time_keys_count", {}).get(_ONE_TIME, 0)
        if left < _FEW_ONE_TIME_KEYS:
            await self._publish(keyring)
        return bool(events)

    async def fetch_keys(self) -> None:
        """Take in the keys that wait for this device, where no sync is running to do so."""
        only_keys = unique({"room": {"rooms": []}, "presence": NOTHING, "account_data": NOTHING})
        since = None
        while True:
            batch = await self._server.read(
                path("sync"), since=since, filter=only_keys, set_presence="offline"
            )
            if not await self.take_in(batch):
                return
            since = batch["next_batch"]

    async def decrypt(self, room_id: str, event: Json) -> Json | None:
        """The event with its true type and content, or None if this device can't read it."""
        keyring = await self.open()
        with keyring.using() as olm, _skipping_faulty("an encrypted event"):
            # Anyone can post a copy of a message that they can't read. nio would decrypt it as
            # theirs, and the agent would then tell them what it says.
            if not keyring.is_sender(event["content"]["sender_key"], event["sender"]):
                return None
            clear = olm.decrypt_megolm_event(MegolmEvent.from_dict(event), room_id).source
            clear["content"].pop("m.relates_to", None)  # Only the outer one has been checked.
            content = clear["content"] | _relation(event["content"])
            return event | {"type": clear["type"], "content": content}
        return None

    async def encrypt(self, room: Room, kind: str, content: Json) -> Json:
        """The content of an encrypted event that the room's present readers can open."""
        keyring = await self.open()
        async with self._sharing[room.id]:
            await self._learn_devices(keyring, room)
            with keyring.using() as olm:
                missing = olm.get_missing_sessions(room.readers)
            unmet = ((user, id_) for user, ids in missing.items() for id_ in ids)
            # An abandoned device has no one-time key left, so it isn't tried at every post.
            await self._open_channels(keyring, [d for d in unmet if d not in self._claimed])
            while True:
                with keyring.using() as olm:
                    if _holds_current_key(olm, room):
                        sealed = olm.group_encrypt(room.id, {"type": kind, "content": content})
                        break
                await self._share_new_key(keyring, room)
        return dict(sealed) | _relation(content)

    def close(self) -> None:
        if self._keyring:
            self._keyring.close()

    async def _introduce(self, keyring: Keyring) -> None:
        user, device = keyring.login.user, keyring.login.device
        published = await self._query([user])
        known_as = published["device_keys"].get(user, {}).get(device)
        with keyring.using() as olm:
            # Others never accept a second identity for a device.
            if known_as and olm.account.identity_keys["ed25519"] not in known_as["keys"].values():
                raise BadCredentialsError(
                    f"This token's device has encryption keys that are not in {keyring.folder}: "
                    f"another program or node uses the token, or the folder was lost. {NEW_TOKEN}"
                )
            olm.account.shared = bool(known_as)
            olm.save_account()
        await self._publish(keyring)
        await signing.vouch_for_device(self._server, keyring, await self._query([user]))

    async def _publish(self, keyring: Keyring) -> None:
        """Top up the one-time keys with which others open a channel to this device."""
        endpoint = path("keys", "upload")
        async with self._publishing:
            counts = (await self._server.call("POST", endpoint, {}))["one_time_key_counts"]
            with keyring.using() as olm:
                olm.uploaded_key_count = counts.get(_ONE_TIME, 0)
                if not olm.should_upload_keys:
                    return
                keys = olm.share_keys()
                # Saved first: a key that is never published costs nothing, but one that is
                # published twice, or whose secret half is lost, costs someone's messages.
                olm.mark_keys_as_published()
                olm.account.shared = True
                olm.save_account()
            await self._server.call("POST", endpoint, keys)

    async def _query(self, users: Sequence[str]) -> Json:
        request = {"device_keys": {user: [] for user in users}, "timeout": _OTHER_SERVERS_MS}
        return dict(await self._server.call("POST", path("keys", "query"), request))

    async def _learn_devices(self, keyring: Keyring, room: Room) -> None:
        for user, devices in (await self._query(room.readers))["device_keys"].items():
            if devices != self._devices_seen.get(user):
                with keyring.using() as olm:
                    # A device with malformed keys must not keep the others from reading.
                    sound = {id_: keys for id_, keys in devices.items() if _is_sound(olm, keys)}
                    olm.handle_response(KeysQueryResponse({user: deepcopy(sound)}, {}))
                self._devices_seen[user] = devices

    async def _open_channels(self, keyring: Keyring, due: Sequence[Device]) -> None:
        if not due:
            return
        wanted: defaultdict[str, Json] = defaultdict(dict)
        for user, id_ in due:
            wanted[user][id_] = _ONE_TIME
        request = {"one_time_keys": wanted, "timeout": _OTHER_SERVERS_MS}
        claimed = (await self._server.call("POST", path("keys", "claim"), request))["one_time_keys"]
        with keyring.using() as olm:
            for user, id_ in due:
                if key := claimed.get(user, {}).get(id_):
                    with _skipping_faulty(f"a one-time key of {user}"):
                        olm.handle_response(KeysClaimResponse({user: {id_: key}}, {}))
        self._claimed.update(dict.fromkeys(due, True))

    async def _share_new_key(self, keyring: Keyring, room: Room) -> None:
        with keyring.using() as olm:
            olm.outbound_group_sessions.pop(room.id, None)
            parcels = list(olm.share_group_session_parallel(room.id, room.readers))
            session = olm.outbound_group_sessions[room.id]
        for devices, parcel in parcels:
            await self._send_to_devices(parcel)
            session.users_shared_with |= devices
        session.mark_as_shared()

    async def _mend_channels(self, keyring: Keyring) -> None:
        """A device whose keys arrive garbled gets a new channel, or all its later ones would."""
        with keyring.using() as olm:
            broken = [(device.user_id, device.id) for device in olm.wedged_devices]
        await self._open_channels(keyring, broken)
        with keyring.using() as olm:
            # nio also queues requests for missing keys, whose answers it would not accept.
            greetings = [m for m in olm.outgoing_to_device_messages if m.type == ENCRYPTED]
            olm.outgoing_to_device_messages.clear()
        for greeting in greetings:
            await self._send_to_devices(greeting.as_dict())

    async def _send_to_devices(self, parcel: Json) -> None:
        await self._server.call(
            "PUT", path("sendToDevice", ENCRYPTED, secrets.token_hex(16)), parcel
        )


def unique(sync_filter: Json) -> Json:
    """Synapse answers a repeated sync from a cache, with what may have been redacted since."""
    return sync_filter | {"laneway.nonce": secrets.token_hex(8)}


def _relation(content: Json) -> Json:
    """It stays outside the encryption, because the homeserver gathers threads and edits by it."""
    return {key: content[key] for key in content.keys() & {"m.relates_to"}}


def _holds_current_key(olm: Olm, room: Room) -> bool:
    """A key lasts while the readers stay: leavers read no more, and newcomers nothing old."""
    if olm.should_share_group_session(room.id):
        return False
    reachable = {
        (user, device.id)
        for user in room.readers
        for device in olm.device_store.active_user_devices(user)
        if device.id != olm.device_id and olm.session_store.get(device.curve25519)
    }
    return bool(olm.outbound_group_sessions[room.id].users_shared_with == reachable)


def _take_key(olm: Olm, event: Json) -> RoomKeyEvent | None:
    """Requests for keys are not answered, so a newcomer can't ask for a room's old ones."""
    if event.get("type") == ENCRYPTED:
        with _skipping_faulty(f"a key from {event.get('sender')}"):
            if isinstance(key := olm.decrypt_event(OlmEvent.from_dict(event)), RoomKeyEvent):
                return key
    return None


def _is_sound(olm: Olm, device: Json) -> bool:
    with _skipping_faulty("a device's keys"):
        user, id_ = device["user_id"], device["device_id"]
        return bool(olm.verify_json(deepcopy(device), device["keys"][f"ed25519:{id_}"], user, id_))
    return False


@contextmanager
def _skipping_faulty(what: str) -> Iterator[None]:
    """For what others have written. nio and vodozemac raise a dozen unrelated kinds of error."""
    try:
        yield
    except DatabaseError:
        raise
    except Exception as error:
        log.debug("skipped %s, which can't be read (%s)", what, type(error).__name__)
