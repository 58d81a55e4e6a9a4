"""A failed platform call, as something for the operator to fix."""

from laneway.domain.errors import (
    BadCredentialsError,
    PlatformError,
    RateLimitedError,
    RefusedError,
)
from laneway.domain.findings import Finding

# The last three come from an adapter that reads the answer of some other server.
FAILURES = (PlatformError, TimeoutError, LookupError, TypeError, AttributeError)

_CHECK_THE_NETWORK = "Check the network, any proxy, and the server's address in the config."


def diagnose(error: Exception, label: str, if_refused: str = _CHECK_THE_NETWORK) -> Finding:
    """`if_refused` is the fix for a refusal that names none."""
    match error:
        case BadCredentialsError():
            return Finding("problem", "the bot can't log in", str(error))
        case RateLimitedError():
            return Finding("warning", f"not checked: {error}", "Try again after that.")
        case RefusedError(fix=fix):
            return Finding(
                "problem", error.fault, f"{fix[0].upper()}{fix[1:]}." if fix else if_refused
            )
        case PlatformError():
            return Finding("problem", str(error), _CHECK_THE_NETWORK)
        case TimeoutError():
            return Finding("problem", f"{label} took too long to answer", _CHECK_THE_NETWORK)
    return Finding("problem", f"what answered is not {label}", _CHECK_THE_NETWORK)
