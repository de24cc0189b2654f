"""Sending a request, on a connection that has been kept alive or on a new one."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Mapping
from typing import NamedTuple

from crawler import urls
from crawler.errors import Fault, FetchError
from crawler.http.connection import Connection
from crawler.http.head import Head
from crawler.net.route import Route

# Well under the usual limit of 1,024 open files.
_MOST_IDLE = 256
_IDLE_SECONDS = 30
# Only these may be sent again if the server has just closed an idle connection.
_REPEATABLE = ("GET", "HEAD", "PROPFIND")
_FRAMING_HEADERS = (b"content-length", b"transfer-encoding", b"proxy-authorization")


class HttpRequest(NamedTuple):
    """What to send, and by which way."""

    method: str
    url: str  # A normal URL, which is sent as it is written.
    headers: Mapping[bytes, list[bytes]]  # With names in title case.
    body: bytes
    route: Route

    @property
    def may_reuse(self) -> bool:
        """Whether it may go on an idle connection. One that is part of a login must."""
        identity = self.route.identity
        return self.method in _REPEATABLE or bool(identity and identity.connection)

    @property
    def is_forwarded(self) -> bool:
        """Whether an HTTP proxy gets the request itself, where otherwise it gets a tunnel."""
        return bool(self.route.proxy and self.route.proxy.is_http and self.url.startswith("http:"))


class Pool:
    """Keeps a bounded number of idle connections, to the origins that it has used last."""

    def __init__(self) -> None:
        self._idle: OrderedDict[tuple[str, Route], list[tuple[float, Connection]]] = OrderedDict()
        self._idle_count = 0

    async def send(self, request: HttpRequest) -> tuple[Connection, Head]:
        """Sends a request on a connection of the pool.

        The caller reads the body, and then calls `keep` or closes the connection.
        """
        message = _message(request)
        while True:
            idle = self._take_idle(request) if request.may_reuse else None
            connection = idle or await self.connect(request)
            try:
                head = await connection.ask(message)
                # A 408 on an idle connection is the server's goodbye, and not an answer.
                if not (idle and head.status == 408):
                    return connection, head
            except BaseException as error:
                if not (idle and isinstance(error, FetchError) and request.method in _REPEATABLE):
                    connection.close()
                    raise
            connection.close()

    def keep(self, request: HttpRequest, connection: Connection) -> None:
        # After any other method, connections would pile up here: the next one makes its own.
        if not request.may_reuse or not connection.is_quiet:
            connection.close()
            return
        key = urls.origin(request.url), request.route
        self._idle.setdefault(key, []).append((time.monotonic(), connection))
        self._idle.move_to_end(key)
        self._idle_count += 1
        while max(self._idle_count, len(self._idle)) > _MOST_IDLE:
            self._close_oldest()

    def close(self) -> None:
        while self._idle:
            self._close_oldest()

    async def connect(self, request: HttpRequest) -> Connection:
        route = request.route
        loop = asyncio.get_running_loop()
        context = route.tls_context if request.url.startswith("https:") else None
        if route.proxy and request.is_forwarded:
            sock = await route.proxy.connect()
        else:
            sock = await route.connect(urls.port(request.url))
        name = route.tls_name if context else None
        transport, connection = await loop.create_connection(
            Connection, sock=sock, ssl=context, server_hostname=name
        )
        if context:
            route.check_name(transport)
        return connection

    def _take_idle(self, request: HttpRequest) -> Connection | None:
        idle = self._idle.get((urls.origin(request.url), request.route))
        while idle:
            since, connection = idle.pop()
            self._idle_count -= 1
            if connection.is_quiet and time.monotonic() - since < _IDLE_SECONDS:
                return connection
            connection.close()
        return None

    def _close_oldest(self) -> None:
        for _, connection in self._idle.popitem(last=False)[1]:
            self._idle_count -= 1
            connection.close()


def _message(request: HttpRequest) -> bytes:
    _, netloc, target = urls.split(request.url)
    lines = [
        f"{request.method} {request.url if request.is_forwarded else target} HTTP/1.1".encode()
    ]
    if b"Host" not in request.headers:
        lines.append(f"Host: {netloc}".encode())
    for name, values in request.headers.items():
        if name.lower() not in _FRAMING_HEADERS:
            lines += [name + b": " + value for value in values]
    if (
        request.is_forwarded
        and request.route.proxy
        and (login := request.route.proxy.authorization)
    ):
        lines.append(b"Proxy-Authorization: " + login)
    if request.body or request.method in ("POST", "PUT", "PATCH"):
        lines.append(b"Content-Length: %d" % len(request.body))
    head = b"\r\n".join(lines)
    if not head.count(b"\n") == head.count(b"\r") == len(lines) - 1:
        raise FetchError(Fault.BAD_REQUEST, "a header holds a line break")
    return head + b"\r\n\r\n" + request.body
