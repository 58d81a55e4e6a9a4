"""Whether a Matrix account can work. It never syncs, so it takes nothing from a gateway."""

from collections.abc import AsyncIterator
from contextlib import suppress

from laneway.domain.findings import Finding
from laneway.platforms.matrix import signing
from laneway.platforms.matrix.api import ForbiddenError, Homeserver, path
from laneway.platforms.matrix.encryption import ENCRYPTED, Encryption
from laneway.platforms.matrix.keyring import SIGNING_KEY
from laneway.platforms.matrix.rooms import Room, Rooms


async def check(server: Homeserver, rooms: Rooms, encryption: Encryption) -> AsyncIterator[Finding]:
    login = await server.whoami()
    yield Finding("ok", f"the homeserver knows the bot as {login.user}, on device {login.device}")

    published = await server.call("POST", path("keys", "query"), {"device_keys": {login.user: []}})
    # A device that is new has no keys until the gateway first connects.
    if login.device in published["device_keys"].get(login.user, {}):
        await encryption.open()
        yield Finding("ok", "its encryption keys are here")
        if not signing.is_vouched_for(login, published):
            yield Finding(
                "warning",
                "its device is not cross-signed, so some clients won't share keys with it",
                f"Copy {SIGNING_KEY} from the node that ran this account first. If another "
                "program set up the account, give laneway one of its own.",
            )

    joined = await rooms.joined()
    if not joined:
        yield Finding("warning", "the bot is in no room", "Invite it, or start a chat with it.")
    for room_id in joined:
        with suppress(ForbiddenError):
            room = await rooms.look(room_id)
            if room.successor and room.successor not in joined:
                fix = "Invite the bot to the new room."
                yield Finding("warning", f"the room {room_id} was upgraded without the bot", fix)
            elif not room.successor and not _may_post(room):
                fix = "Raise its power level in the room's settings, or remove it from the room."
                yield Finding("warning", f"the bot may not post in {room_id}", fix)


def _may_post(room: Room) -> bool:
    levels = room.setting("m.room.power_levels")
    kind = ENCRYPTED if room.encrypted else "m.room.message"
    needed = levels.get("events", {}).get(kind, levels.get("events_default", 0))
    held = levels.get("users", {}).get(room.bot, levels.get("users_default", 0))
    # In newer rooms the creator is not listed, and stands above all levels.
    return int(held) >= int(needed) or room.state["m.room.create", ""]["sender"] == room.bot
