"""Whose name stands for a session, a lane or an address: a chat's, or a person's."""

from laneway.domain import keys
from laneway.domain.conversation import Address
from laneway.domain.rules import Rules


def key_of_chat(address: Address) -> str:
    return keys.join(address.platform, address.account, "chat", address.chat)


def key_at(rules: Rules, place: str) -> str | None:
    """What the name of a place or an audience is kept under: `key_of_chat`, or an identity.

    None where there is no one chat or person, or where `[people]` names the person already.
    """
    # A thread in a session that joins several direct chats says which one it is in.
    parts = place.rpartition(":via:")[2].split(":")
    while len(parts) > 2 and parts[-2] in ("new", "thread"):
        del parts[-2:]
    match parts:
        case [_, _, "chat", _, *_]:
            return ":".join(parts[:4])
        case ["direct", platform, sender] | [platform, "direct", sender]:
            return f"{platform}:{sender}"
        case [_, _, "direct", platform, sender]:
            return f"{platform}:{sender}"
        case [platform, account, "direct", sender, *_]:
            return rules.identity_on(*keys.split(f"{platform}:{account}:{sender}"))
    return None
