"""A person on a real homeserver. In an encrypted room they use matrix-nio's own client."""

import asyncio
import io
import logging
import secrets

import nio

logging.getLogger("nio").setLevel(logging.ERROR)

ENCRYPTION = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}

# A client needs no more than this to know whom to encrypt for.
_LITTLE = {
    "presence": {"not_types": ["*"]},
    "account_data": {"not_types": ["*"]},
    "room": {"timeline": {"types": ["m.room.member", "m.room.encryption"]}},
}


class Person:
    def __init__(self, synapse, login):
        self.id = login["user_id"]
        self.token = login["access_token"]
        self._synapse, self._login = synapse, login
        self._client = None
        self._busy = asyncio.Lock()

    def call(self, method, *segments, **options):
        return self._synapse.call(self.token, method, *segments, **options)

    def create_room(self, *, encrypted, **options):
        if encrypted:
            self.client()
        body = {"initial_state": [ENCRYPTION] if encrypted else [], **options}
        return self.call("POST", "createRoom", body=body)["room_id"]

    def join(self, room):
        self.call("POST", "join", room)

    def invite(self, room, user):
        self.call("POST", "rooms", room, "invite", body={"user_id": user})

    def redact(self, room, event):
        self.call("PUT", "rooms", room, "redact", event, secrets.token_hex(8))

    def membership(self, room, user):
        state = self.call("GET", "rooms", room, "state", "m.room.member", user, expect=None)
        return state.get("membership")

    def send_plain(self, room, content, kind="m.room.message"):
        sent = self.call("PUT", "rooms", room, "send", kind, secrets.token_hex(8), body=content)
        return sent["event_id"]

    async def send_encrypted(self, room, content):
        async with self._busy:
            client = await self._synced()
            sent = await client.room_send(
                room, "m.room.message", content, ignore_unverified_devices=True
            )
        return sent.event_id

    async def send_without_its_key(self, room, content):
        """Gives the event's id, and a function that sends the key after it."""
        client = await self._synced()
        await client.joined_members(room)
        if missing := client.get_missing_sessions(room):
            await client.keys_claim(missing)
        client.invalidate_outbound_session(room)
        members = list(client.rooms[room].users)
        parcels = list(client.olm.share_group_session_parallel(room, members, True))
        client.olm.outbound_group_sessions[room].shared = True
        kind, sealed = client.encrypt(room, "m.room.message", content)
        client.invalidate_outbound_session(room)

        def send_key():
            for _, parcel in parcels:
                self.call("PUT", "sendToDevice", kind, secrets.token_hex(8), body=parcel)

        return self.send_plain(room, sealed, kind), send_key

    async def read(self, room, event_id):
        """The event as this person sees it. It stays encrypted if they have no key."""
        event = self.call("GET", "rooms", room, "event", event_id)
        if event["type"] != "m.room.encrypted":
            return event
        async with self._busy:
            sealed, client = nio.MegolmEvent.from_dict(event), self.client()
            if not client.olm.inbound_group_store.get(room, sealed.sender_key, sealed.session_id):
                await self._synced()
            try:
                return client.decrypt_event(sealed).source
            except nio.EncryptionError:
                return event

    async def upload(self, media_type, data, *, encrypted):
        """The part of a message that says where the file is."""
        client = self.client()
        stored, keys = await client.upload(
            io.BytesIO(data), media_type, encrypt=encrypted, filesize=len(data)
        )
        return {"file": keys | {"url": stored.content_uri}} if keys else {"url": stored.content_uri}

    async def download(self, content):
        file = content.get("file")
        data = (await self.client().download((file or content)["url"])).body
        if file is None:
            return data
        secrets_ = file["key"]["k"], file["hashes"]["sha256"], file["iv"]
        return nio.crypto.decrypt_attachment(data, *secrets_)

    def client(self):
        """From the first call on, others can encrypt for this person."""
        if self._client is None:
            config = nio.AsyncClientConfig(store=nio.store.SqliteMemoryStore)
            self._client = nio.AsyncClient(self._synapse.url, config=config)
            self._client.restore_login(self.id, self._login["device_id"], self.token)
            self.call("POST", "keys", "upload", body=self._client.olm.share_keys())
            self._client.olm.handle_response(nio.KeysUploadResponse(0, 50))
        return self._client

    async def close(self):
        if self._client:
            await self._client.close()

    async def _synced(self):
        client = self.client()
        while (await client.sync(0, _LITTLE, set_presence="offline")).to_device_events:
            pass
        if client.should_upload_keys:
            await client.keys_upload()
        if client.should_query_keys:
            await client.keys_query()
        return client
