"""Signing a browser in and out."""

from dataclasses import dataclass

from fastapi import APIRouter, Request, Response

from laneway.web.api.common import Here
from laneway.web.guard import LOGIN_PATH, bearer, files_cookie
from laneway.web.logins import LIFETIME

router = APIRouter(tags=["login"])


@dataclass(frozen=True, slots=True)
class Login:
    token: str
    """It is sent as the gateway's own token is, for 30 days or until it is ended."""


@router.post(LOGIN_PATH)
async def log_in(here: Here, request: Request, response: Response) -> Login:
    """For the console: trade a ticket, or the token, for a login and a cookie for its files."""
    response.set_cookie(*files_cookie(here.token), LIFETIME, httponly=True, samesite="strict")
    # A login makes no second one, which would outlast its sign-out.
    given = bearer(request)
    return Login(given if await here.logins.holds(given) else await here.logins.begin())


@router.delete(LOGIN_PATH, status_code=204)
async def log_out(
    here: Here, request: Request, response: Response, everywhere: bool = False
) -> None:
    """End the login that this is sent with, or those of all browsers."""
    await here.logins.end(None if everywhere else bearer(request))
    response.delete_cookie(files_cookie(here.token)[0])
