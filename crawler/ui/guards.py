"""Who may ask the server, and how much. No other site can read it or drive it."""

import asyncio
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from hmac import compare_digest
from ipaddress import ip_address, ip_network
from typing import Any, NamedTuple, cast
from urllib.parse import unquote_to_bytes, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from crawler.errors import CrawlerError

_FOR_PROGRAMS = ("/v2/", "/mcp")  # API_TOKEN opens these.
_LARGEST_BODY = 65_536
_LARGEST_BODY_OF_A_PROGRAM = 1_000_000
_BODY_SECONDS = 30
_OF_A_PROXY = ("Forwarded", "X-Forwarded-Proto", "X-Real-IP", "Via")
_HAS_TRUSTED_PEER = "has_trusted_peer"  # A key of the scope.
_SAFETY = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Denied(Exception):
    """A request that gets an error status."""

    def __init__(self, status: int, reason: str, **details: Any) -> None:
        """With a `code` among its `details`, the page can say it in another language."""
        super().__init__(reason)
        self.status = status
        self.details = details


class Json(Response):
    """Any text is safe in it, even a lone surrogate."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content, ensure_ascii=False).encode(errors="backslashreplace")


def refusal(status: int, reason: str, **details: Any) -> Json:
    wait = {"Retry-After": str(details.get("seconds", 5))}
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: wait}.get(status)
    return Json({"success": False, "error": reason} | details, status, headers)


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def is_encrypted(request: Request) -> bool:
    """Whether it has left its sender by HTTPS. Not every proxy says so, but a browser does."""
    origin = request.headers.get("Origin", "")
    if origin.startswith("http:"):
        return False
    is_said = origin.startswith("https:") and request.scope[_HAS_TRUSTED_PEER]
    return bool(request.url.scheme == "https" or is_said)


def may_carry_a_password(request: Request) -> bool:
    """Whether it is encrypted, or has never left this machine."""
    if is_encrypted(request):
        return True
    headers = request.headers
    names = request.url.hostname, urlsplit(headers.get("Origin", "//localhost")).hostname
    senders = headers.get("X-Forwarded-For", "localhost").split(",")
    is_passed_on = "X-Forwarded-For" not in headers and any(map(headers.get, _OF_A_PROXY))
    is_local = all(is_loopback((name or "").strip()) for name in (*names, *senders))
    return request.scope[_HAS_TRUSTED_PEER] and is_local and not is_passed_on


class TrustedProxies:
    """A middleware. Only these, and programs on this machine, may say for whom they ask."""

    def __init__(self, app: ASGIApp, addresses: Sequence[str]) -> None:
        try:
            self._networks = [ip_network(each, False) for each in ("127.0.0.1", "::1", *addresses)]
        except ValueError as error:
            raise CrawlerError(f"--trust-proxy takes an address or a network: {error}") from None
        self._app: Any = ProxyHeadersMiddleware(cast(Any, app), list(map(str, self._networks)))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        peer = ip_address(scope["client"][0]) if scope.get("client") else None
        scope[_HAS_TRUSTED_PEER] = bool(
            peer and (peer.is_loopback or any(peer in each for each in self._networks))
        )
        await self._app(scope, receive, send)


class Tokens(NamedTuple):
    """With either, every route but the page's own files needs one."""

    ui: str | None
    api: str | None

    def ticket(self, query: Mapping[str, str]) -> str:
        """Returns a ticket for a download.

        A link cannot carry a header, so it carries this, which opens one file only.
        """
        what = [query.get("key"), query.get("url"), self.ui]
        return sha256(json.dumps(what).encode()).hexdigest()

    def check(self, request: Request) -> None:
        path = request.scope["path"]
        opening = list(filter(None, self if path.startswith(_FOR_PROGRAMS) else [self.ui]))
        if not opening:
            raise Denied(403, "API_TOKEN opens only /v2/ and /mcp: for the rest, set UI_TOKEN")
        query = request.query_params
        ticket = query.get("ticket", "").encode()
        if path == "/download" and compare_digest(ticket, self.ticket(query).encode()):
            return
        given = request.headers.get("Authorization", "").removeprefix("Bearer ").encode("latin-1")
        # A script escapes it for the header, and an address may have escaped it before.
        spellings = given, unquote_to_bytes(given), unquote_to_bytes(unquote_to_bytes(given))
        if not any(compare_digest(a, os.fsencode(b)) for a in spellings for b in opening):
            if given:
                raise Denied(401, "That token is wrong.", code="wrong_token")
            raise Denied(401, "This page needs its token.", code="needs_token")


class Guards:
    """A middleware. A request reaches its route only with its whole body, and within the limit."""

    def __init__(self, app: ASGIApp, tokens: Tokens, open_paths: set[str]) -> None:
        self._app = app
        self._tokens = tokens
        self._open_paths = open_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _SAFETY.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        request = Request(scope, receive)
        try:
            self._check_site(request)
            if any(self._tokens) and scope["path"] not in self._open_paths:
                self._tokens.check(request)
            unread: list[Message] = [{"type": "http.request", "body": await _body_of(request)}]
        except Denied as denial:
            await refusal(denial.status, str(denial), **denial.details)(scope, receive, send_safely)
        except ClientDisconnect:
            pass
        else:
            await self._app(scope, receive_again, send_safely)

    def _check_site(self, request: Request) -> None:
        host = request.headers.get("Host", "")
        origin = request.headers.get("Origin")
        try:
            name = urlsplit(f"//{host}").hostname or ""
            is_foreign = origin is not None and urlsplit(origin).netloc != host
        except ValueError:
            raise Denied(400, "the header Host or Origin is no address") from None
        # Another site can point its own name at 127.0.0.1. With a token, that gains it nothing.
        if not any(self._tokens) and not is_loopback(name):
            raise Denied(403, "without a token, the page answers only as localhost")
        # A proxy may have changed `Host`. No script can change what a browser says here.
        if is_foreign and request.headers.get("Sec-Fetch-Site") != "same-origin":
            raise Denied(403, "requests from other sites are refused")


async def _body_of(request: Request) -> bytes:
    kind = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    # A form on another site cannot send this type.
    if request.method == "POST" and kind != "application/json":
        raise Denied(415, "send the header Content-Type: application/json")
    is_a_programs = request.scope["path"].startswith(_FOR_PROGRAMS)
    most = _LARGEST_BODY_OF_A_PROGRAM if is_a_programs else _LARGEST_BODY
    too_large = Denied(413, f"send at most {most:,} bytes")
    if int(request.headers.get("Content-Length", 0)) > most:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                if len(body := body + chunk) > most:
                    raise too_large
    except TimeoutError:
        raise Denied(408, f"the body has not come within {_BODY_SECONDS} seconds") from None
    return bytes(body)
