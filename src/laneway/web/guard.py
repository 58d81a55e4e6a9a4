"""Who gets in: the right Host and Origin, and the token or a browser's login."""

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
from laneway.domain.errors import StoreError
from laneway.web.logins import Logins
from laneway.web.tickets import same, signature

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


def bearer(request: Request) -> str:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return given if scheme.lower() == "bearer" else ""


class Guard:
    def __init__(
        self, app: ASGIApp, token: str, logins: Logins, settings: Callable[[], Server]
    ) -> None:
        self._app = app
        self._token = token
        self._logins = logins
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, is_stream, is_cut_off = Request(scope), False, False

        async def guarded_send(message: Message) -> None:
            nonlocal is_stream, is_cut_off
            if is_cut_off:
                return
            if message["type"] == "http.response.start":
                (headers := MutableHeaders(scope=message)).update(_HEADERS)
                is_stream = headers.get("content-type", "").startswith("text/event-stream")
            elif is_stream and await self._has_lapsed(request):
                message, is_cut_off = {"type": "http.response.body"}, True
            await send(message)

        try:
            refusal = await self._refusal(request)
        except StoreError as error:
            refusal = _problem(503, str(error))
        await (refusal or self._app)(scope, receive, guarded_send)

    async def _has_lapsed(self, request: Request) -> bool:
        """A stream ends with the login that opened it."""
        try:
            return not await self._is_authorised(request)
        except StoreError:
            return True

    async def _refusal(self, request: Request) -> Response | None:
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
        if await self._is_authorised(request):
            return None
        if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
            return HTMLResponse(_SIGN_IN, 401, _CHALLENGE)
        return _problem(401, "Send the token as `Authorization: Bearer TOKEN`.", _CHALLENGE)

    async def _is_authorised(self, request: Request) -> bool:
        path = request.scope["path"]
        if given := bearer(request):
            if same(given, self._token) or await self._logins.holds(given):
                return True
            is_signing_in = (request.method, path) == ("POST", LOGIN_PATH)
            return is_signing_in and await self._logins.redeem(given)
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
