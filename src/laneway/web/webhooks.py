"""Webhooks, signed as GitHub signs them."""

import asyncio
import hashlib
import hmac
import logging
import re
import secrets
from urllib.parse import parse_qs

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from laneway.domain.errors import LanewayError
from laneway.runtime.gateway import Gateway

log = logging.getLogger(__name__)

# GitHub's own limit.
LARGEST_BODY = 25 * 2**20
_SECONDS_TO_UPLOAD = 30
_DELIVERY = re.compile(r"[!-~]{1,200}")
# No signature covers the headers, so the event's name must be no more than a name.
_EVENT = re.compile(r"[\w.:-]{0,60}", re.ASCII)


def router(gateway: Gateway) -> APIRouter:
    routes = APIRouter()
    nobodys_secret = secrets.token_hex()

    @routes.post("/webhooks/{name}")
    async def receive(name: str, request: Request) -> JSONResponse:
        # An unknown name takes the same path as a wrong signature, to the same answer.
        hook = gateway.config.webhooks.get(name)
        body = await _signed_body(
            request, hook.secret.get_secret_value() if hook else nobodys_secret
        )
        event = request.headers.get("x-github-event", "")
        delivery = request.headers.get("x-github-delivery", "")
        if event == "ping":
            return JSONResponse({"status": "pong"})
        if not _DELIVERY.fullmatch(delivery):
            raise HTTPException(400, "X-GitHub-Delivery must be an id of 1 to 200 characters.")
        if not _EVENT.fullmatch(event):
            raise HTTPException(400, "X-GitHub-Event must be one word, such as push.")
        payload = await asyncio.to_thread(_payload, body, request.headers.get("content-type", ""))
        try:
            if await gateway.webhooks.receive(name, delivery, event, payload):
                return JSONResponse({"status": "accepted"}, 202)
        except LanewayError as error:
            log.error("webhook %s was not stored: %s", name, error)
            raise HTTPException(503, "Not stored; the gateway's log says why.") from error
        return JSONResponse({"status": "duplicate"})

    return routes


async def _signed_body(request: Request, secret: str) -> bytearray:
    too_large = HTTPException(413, f"The limit is {LARGEST_BODY >> 20} MiB.")
    if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
        raise too_large
    body, mac = bytearray(), hmac.new(secret.encode(), digestmod=hashlib.sha256)
    try:
        async with asyncio.timeout(_SECONDS_TO_UPLOAD):
            async for chunk in request.stream():
                if len(body) + len(chunk) > LARGEST_BODY:
                    raise too_large
                body += chunk
                mac.update(chunk)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The body didn't arrive in time.") from None
    given = request.headers.get("x-hub-signature-256", "")
    if not hmac.compare_digest(given.encode(), f"sha256={mac.hexdigest()}".encode()):
        raise HTTPException(401, "X-Hub-Signature-256 doesn't match a webhook of this name.")
    return body


def _payload(body: bytearray, content_type: str) -> str:
    text = body.decode(errors="replace")
    # Other senders label any body as a form, as curl does.
    if content_type.startswith("application/x-www-form-urlencoded") and text.startswith("payload="):
        text = parse_qs(text.partition("&")[0]).get("payload", [""])[0]
    return text
