"""Cross-signing: the account vouches for its device, since clients may shun one that it doesn't.

The account's master key is used once, to sign the key that signs devices, and is then dropped.
"""

import logging

from nio import Api
from nio.crypto import OlmAccount

from laneway.domain.errors import BadCredentialsError, RefusedError
from laneway.platforms.matrix.api import Homeserver, Login, path
from laneway.platforms.matrix.keyring import Keyring
from laneway.platforms.payloads import Json

log = logging.getLogger(__name__)


def is_vouched_for(login: Login, published: Json) -> bool:
    """`published` is the homeserver's answer to a query for the account's own keys."""
    device = published["device_keys"].get(login.user, {}).get(login.device, {})
    signers = device.get("signatures", {}).get(login.user, {})
    return any(key_id in signers for key_id in _signing_keys(login, published))


async def vouch_for_device(server: Homeserver, keyring: Keyring, published: Json) -> None:
    """An account that has cross-signing from another program is left as it is."""
    login = keyring.login
    if is_vouched_for(login, published):
        return
    is_new = login.user not in published.get("master_keys", {})
    signer = keyring.signing_key(renew=is_new)
    if signer is None or not (is_new or _key_id(signer) in _signing_keys(login, published)):
        log.warning("%s can't be cross-signed here; `laneway doctor` says more", login.user)
        return
    device = _signed(published["device_keys"][login.user][login.device], login, signer)
    try:
        if is_new:
            master = OlmAccount()
            keys = {
                "master_key": _public(login, master, "master"),
                "self_signing_key": _signed(_public(login, signer, "self_signing"), login, master),
                # Clients count an identity without this third key as broken.
                "user_signing_key": _signed(
                    _public(login, OlmAccount(), "user_signing"), login, master
                ),
            }
            await server.call("POST", path("keys", "device_signing", "upload"), keys)
        signatures = {login.user: {login.device: device}}
        await server.call("POST", path("keys", "signatures", "upload"), signatures)
    except (RefusedError, BadCredentialsError):  # An older homeserver wants the password for it.
        log.warning("the homeserver won't let %s set up cross-signing", login.user)


def _signing_keys(login: Login, published: Json) -> Json:
    return dict(published.get("self_signing_keys", {}).get(login.user, {}).get("keys", {}))


def _key_id(key: OlmAccount) -> str:
    return f"ed25519:{key.identity_keys['ed25519']}"


def _public(login: Login, key: OlmAccount, usage: str) -> Json:
    keys = {_key_id(key): key.identity_keys["ed25519"]}
    return {"user_id": login.user, "usage": [usage], "keys": keys}


def _signed(subject: Json, login: Login, signer: OlmAccount) -> Json:
    bare = {key: value for key, value in subject.items() if key not in ("signatures", "unsigned")}
    signature = signer.sign(Api.to_canonical_json(bare))
    return bare | {"signatures": {login.user: {_key_id(signer): signature}}}
