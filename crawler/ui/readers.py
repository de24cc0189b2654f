"""Who is asking: a reader's sign-in, its cookie, and what that reader may see."""

import asyncio
import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import AfterValidator, BaseModel, Field

from crawler.rights.guesses import TooManyGuesses
from crawler.rights.pool import ServerTrouble
from crawler.rights.sign_ins import SignIns, WrongPassword
from crawler.rights.web import NeverAsks
from crawler.store.database import storable
from crawler.store.sight import Sight
from crawler.ui.guards import Denied, Json, is_encrypted, may_carry_a_password

T = TypeVar("T")
# Each has a thread and a connection to the store while it waits for a file server.
_READERS_AT_ONCE = 8
_SIGN_INS_AT_ONCE = 8
# With a colon or a second backslash, one account would have names without end, each with its tries.
_USER = re.compile(r"(?:[^\\@:]+\\)?[^\\:]+")


def _one_line(text: str) -> str:
    if re.search(r"[\x00-\x1f]", text) or storable(text) != text:
        raise ValueError("holds a line break or another control character")
    return text


def _user(text: str) -> str:
    if not _USER.fullmatch(name := _one_line(text.strip())):
        raise ValueError(r"write it as name, DOMAIN\name or name@domain")
    return name


class SignIn(BaseModel):
    """A reader's own account on a file server or a site."""

    user: Annotated[str, Field(max_length=256), AfterValidator(_user)]
    # Some servers take an empty password for a guest's.
    password: Annotated[str, Field(min_length=1, max_length=1024), AfterValidator(_one_line)]
    server: str | None = Field(None, description="One of `servers` in `status`, if it has several")


class Readers:
    """Gives each request its reader's sight."""

    def __init__(self, sign_ins: SignIns, port: int) -> None:
        self.sign_ins = sign_ins
        self._cookie = f"crawler-reader-{port}"  # A host's ports share their cookies.
        self.turns = asyncio.Semaphore(_READERS_AT_ONCE)
        self._sign_in_turns = asyncio.Semaphore(_SIGN_INS_AT_ONCE)

    def session_of(self, request: Request) -> str:
        return request.cookies.get(self._cookie, "")

    async def show(self, request: Request, view: Callable[[Sight], T]) -> T:
        """Runs a view in a thread, with what the request's reader may see."""
        async with self.turns:
            session = self.session_of(request)
            return await run_in_threadpool(lambda: view(self.sign_ins.sight(session)))

    def about(self, request: Request) -> dict[str, Any]:
        servers = self.sign_ins.servers(self.session_of(request))
        return {"servers": servers, "takes_passwords": may_carry_a_password(request)}

    def add_routes(self, router: APIRouter) -> None:
        router.post("/api/v1/sign-in")(self.sign_in)
        router.post("/api/v1/sign-out")(self.sign_out)

    async def sign_in(self, given: SignIn, request: Request) -> Json:
        """Tries the password once on its server, and sets a cookie."""
        if not may_carry_a_password(request):
            reason = (
                "no password is taken over plain HTTP from another machine: use HTTPS "
                "(--tls-cert, or a proxy; one on another machine needs --trust-proxy)"
            )
            raise Denied(403, reason, code="plain_http")
        async with self._sign_in_turns:
            return await run_in_threadpool(self._sign_in, given, request)

    def sign_out(self, request: Request) -> Json:
        """Ends the sign-ins of this cookie."""
        self.sign_ins.sign_out(self.session_of(request))
        answer = Json({"success": True} | self.about(request))
        answer.delete_cookie(self._cookie)
        return answer

    def _sign_in(self, given: SignIn, request: Request) -> Json:
        address = request.client.host if request.client else ""
        account = given.user, given.password, storable(given.server or "")
        try:
            session = self.sign_ins.sign_in(self.session_of(request), address, *account)
        except TooManyGuesses as error:
            raise Denied(429, str(error), code="too_many", seconds=error.seconds) from None
        except NeverAsks as error:
            raise Denied(409, str(error), code="never_asks") from None
        except WrongPassword as error:
            details = {"tries_left": error.tries_left, "has_parts": error.has_parts}
            raise Denied(401, str(error), code="refused", **details) from None
        except ServerTrouble as error:
            raise Denied(503, str(error), code=error.trouble.name.lower()) from None
        answer = Json({"success": True, "servers": self.sign_ins.servers(session)})
        secure = is_encrypted(request)
        answer.set_cookie(self._cookie, session, secure=secure, httponly=True, samesite="strict")
        return answer
