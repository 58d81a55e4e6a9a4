"""What each of Slack's error codes means for the caller, and how the operator fixes it."""

from laneway.domain.errors import (
    BadCredentialsError,
    BadFormatError,
    PlatformError,
    RefusedError,
    UnreachableError,
)

_MAY_HAVE_WORKED = {"internal_error", "fatal_error", "service_unavailable", "request_timeout"}
_MIGRATING = {"external_channel_migrating", "org_login_required", "team_added_to_org"}
_BAD_CONTENT = {
    "block_mismatch",
    "invalid_blocks",
    "invalid_blocks_format",
    "msg_blocks_too_long",
    "msg_blocks_too_many",
    "msg_too_long",
    "no_text",
}
_DEAD_TOKEN = {
    "account_inactive",
    "invalid_auth",
    "not_allowed_token_type",
    "not_authed",
    "token_expired",
    "token_revoked",
}
_SHUT_OUT = {
    "channel_not_found",
    "is_archived",
    "messages_tab_disabled",
    "not_in_channel",
    "restricted_action",
    "restricted_action_read_only_channel",
    "restricted_action_thread_locked",
}
_LOGINS = {"auth.test", "apps.connections.open"}

_TOKEN_FIXES = {
    "bot_token": "use the xoxb- token from the app's OAuth & Permissions page",
    "app_token": "use an xapp- token with the scope connections:write, from Basic Information",
}
_FIXES = {
    "channel_not_found": "check the chat's id, and if it is private, /invite the bot there",
    "not_in_channel": "/invite the bot to the channel",
    "is_archived": "unarchive the channel",
    "messages_tab_disabled": "switch on the Messages tab on the app's App Home page",
    "restricted_action": "ask a workspace admin to let the bot post there",
    "restricted_action_read_only_channel": "ask a channel manager to let the bot post there",
    "restricted_action_thread_locked": "the thread is locked, so ask again in another",
    "file_not_found": "share the file again",
    "file_deleted": "share the file again",
}


def failure(method: str, error: str, *, token: str, needed: str | None = None) -> PlatformError:
    if error in _MAY_HAVE_WORKED:
        return UnreachableError(f"{method} failed inside Slack ({error})")
    if error in _MIGRATING:
        return UnreachableError(f"{method} must wait until Slack ends a migration ({error})")
    if (method, error) == ("conversations.replies", "not_allowed_token_type"):
        # The token is good for all else, so the account must go on.
        fix = "give the agent what it needs in the message that mentions it"
        return RefusedError(f"Slack doesn't let this bot read threads here ({error})", fix)
    if error in _DEAD_TOKEN or method in _LOGINS:
        return BadCredentialsError(f"Slack refused {token} ({error}): {_TOKEN_FIXES[token]}")

    refusal = f"Slack refused {method} ({error})"
    if error in _BAD_CONTENT:
        return BadFormatError(refusal)
    if error == "missing_scope":
        scope = f"the bot scope {needed}" if needed else "the manifest's bot scopes"
        return RefusedError(refusal, f"add {scope} under OAuth & Permissions, then reinstall")
    return RefusedError(refusal, _FIXES.get(error, ""), shut_out=error in _SHUT_OUT)
