"""Plain words for the errors that agents report, and the kind of trouble behind each."""

import json
import re

from laneway.agents.acp.rpc import RpcError, table, text_of
from laneway.domain.trouble import Trouble

_SHORTEST_REPEAT = 10
_BY_CODE: dict[str, Trouble] = {"-32000": "login", "401": "login", "-32003": "usage_limit"}
# Most agents pass on only the provider's words. The first that matches decides.
_BY_WORDS: dict[Trouble, str] = {
    "overflow": r"prompt is too long|context[ _](window|length)|token count.{0,20} exceeds",
    "usage_limit": r"usage ?limit|credit balance|billing|(current|daily|insufficient)[ _]quota",
    "rate_limit": r"\b429\b|rate[ _-]?limit|too many requests|resource_exhausted",
    "login": r"\b401\b|unauthori[sz]ed|api[ _-]?key|authenticat",
    "outage": r"overloaded|\b5(00|02|03|04|29)\b|server[ _]error|service unavailable",
    "rejected": r"\b(400|413)\b|invalid_(request|argument)|APIError",
}


def needs_login(error: RpcError) -> bool:
    return _BY_CODE.get(str(error.code)) == "login"


def cause_of(error: RpcError) -> str:
    data = table(error.data)
    details = text_of(data.get("details") or data.get("message") or error.data)
    message = text_of(error.message).removeprefix("Internal error").lstrip(": ")
    if details not in message:
        message = f"{message}: {details}" if message else details
    return message or f"error {error.code}"


def trouble_of(error: RpcError | str) -> Trouble | None:
    if isinstance(error, RpcError):
        data = table(error.data)
        words = f"{error.code} {cause_of(error)} {data.get('errorKind')} {data.get('errorName')}"
        return _BY_CODE.get(str(error.code)) or trouble_of(words)
    kinds = (kind for kind, words in _BY_WORDS.items() if re.search(words, error, re.IGNORECASE))
    return next(kinds, None)


def repeats(said: str, error: RpcError) -> bool:
    """Whether something that the agent said is this very error."""
    if needs_login(error):
        return "API Error" in said or "/login" in said
    return len(said) > _SHORTEST_REPEAT and said in cause_of(error)


def unwrapped(cause: str) -> str:
    """Replace a provider's JSON error body with the message inside it."""
    before, brace, rest = cause.partition("{")
    try:
        body = json.loads(brace + rest)
    except ValueError:
        return cause.strip()
    message = text_of(table(body, "error").get("message") or body.get("message"))
    return (before + message if message else cause).strip()
