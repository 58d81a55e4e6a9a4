"""Who gets in: the right Host and Origin, and the token."""

import base64
import hashlib
import ipaddress
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from laneway.config.schema import Server
from laneway.web.tickets import Tickets, same, signature

LOGIN_PATH = "/api/login"
CONSOLE_PATH = "/console"

_SIGN_IN = Path(__file__).with_name("sign_in.html").read_text(encoding="utf-8")
_CHALLENGE = {"www-authenticate": "Bearer"}


def _inline(tag: str) -> str:
    """Let the sign-in page's own script or style run. It can load no files before the login."""
    (text,) = re.findall(f"<{tag}[^>]*>(.*?)</{tag}>", _SIGN_IN, re.DOTALL)
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


_HEADERS = {
    "content-security-policy": (
        f"default-src 'none'; script-src 'self' {_inline('script')}; "
        f"style-src 'self' {_inline('style')}; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "cache-control": "no-store",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


def files_cookie(token: str) -> tuple[str, str]:
    """A browser sends a cookie to every port of a host, so this one opens only static files."""
    return f"laneway-{signature(token, 'name')[:8]}", signature(token, "files")


class Guard:
    def __init__(self, app: ASGIApp, token: str, settings: Callable[[], Server]) -> None:
        self._app = app
        self._token = token
        self._settings = settings
        self._tickets = Tickets(token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        settings = self._settings()
        listed = {_host_name(f"//{name.rpartition('//')[2]}") for name in settings.hosts} - {""}
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        name = _host_name(f"//{host}")
        # DNS rebinding needs a name that the attacker owns, so a bare IP address is safe.
        own = name in listed | {"localhost", _host_name(f"//{settings.listen}")}
        if not (own or _is_address(name)):
            return _problem(403, "This Host isn't the gateway's. List it in server.hosts.")
        if origin and origin.partition("://")[2] != host and _host_name(origin) not in listed:
            return _problem(403, "Requests from other sites are refused.")
        if self._is_authorised(request):
            return None
        if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
            return HTMLResponse(_SIGN_IN, 401, _CHALLENGE)
        return _problem(401, "Send the token as `Authorization: Bearer TOKEN`.", _CHALLENGE)

    def _is_authorised(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        path = request.scope["path"]
        if scheme.lower() == "bearer":
            return same(given, self._token) or (path == LOGIN_PATH and self._tickets.redeem(given))
        name, value = files_cookie(self._token)
        is_file = path == "/" or path.startswith(f"{CONSOLE_PATH}/")
        return is_file and same(request.cookies.get(name, ""), value)


def _problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": detail}, status, headers)


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
