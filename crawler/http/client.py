"""Requests in, answers out, over connections that are kept alive."""

import asyncio
import socket
import ssl
import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from crawler import urls
from crawler.errors import Fault, FetchError
from crawler.http.connection import Answer, HttpConnection, Unanswered

# Well under the usual limit of 1,024 open files.
_IDLE_ORIGINS = 128
_IDLE_SECONDS = 30


class HttpRequest(NamedTuple):
    """What to send, and where."""

    method: str
    url: str  # A normal URL, which is sent as it is written.
    headers: Mapping[bytes, list[bytes]]
    body: bytes
    addresses: Sequence[str]  # Tried in turn. Without any, the host's name is looked up.


class HttpClient:
    """Verifies every certificate, and keeps idle connections to only the latest few origins.

    It raises FetchError, or the OSError of a connection that could not be made.
    """

    def __init__(self) -> None:
        self._idle: OrderedDict[str, list[tuple[float, HttpConnection]]] = OrderedDict()

    async def send(self, request: HttpRequest, max_size: int) -> Answer:
        origin, message = urls.origin(request.url), _message(request)
        while True:
            # Only a GET may be sent again if the server has just closed an idle connection.
            idle = self._take_idle(origin) if request.method == "GET" else None
            connection = idle or await self._connect(request)
            try:
                return await connection.ask(message, max_size)
            except Unanswered:
                if not idle:
                    raise
            finally:
                self._keep_or_close(origin, connection)

    def close(self) -> None:
        while self._idle:
            self._close_oldest()

    def _take_idle(self, origin: str) -> HttpConnection | None:
        idle = self._idle.get(origin)
        while idle:
            since, connection = idle.pop()
            if connection.reusable and time.monotonic() - since < _IDLE_SECONDS:
                return connection
            connection.close()
        return None

    def _keep_or_close(self, origin: str, connection: HttpConnection) -> None:
        if not connection.reusable:
            connection.close()
            return
        self._idle.setdefault(origin, []).append((time.monotonic(), connection))
        self._idle.move_to_end(origin)
        if len(self._idle) > _IDLE_ORIGINS:
            self._close_oldest()

    def _close_oldest(self) -> None:
        for _, connection in self._idle.popitem(last=False)[1]:
            connection.close()

    async def _connect(self, request: HttpRequest) -> HttpConnection:
        name, port = urls.hostname(request.url), urls.port(request.url)
        tls = (self._tls_context, name) if request.url.startswith("https:") else (None, None)
        problem: Exception = FetchError(Fault.DNS)
        for address in request.addresses or [name]:
            try:
                _, connection = await asyncio.get_running_loop().create_connection(
                    HttpConnection, address, port, ssl=tls[0], server_hostname=tls[1]
                )
                return connection
            except (socket.gaierror, UnicodeError):
                pass
            except OSError as error:
                problem = error
        raise problem

    @cached_property
    def _tls_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        # Python 3.13 would refuse certificates that browsers take.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context


def _message(request: HttpRequest) -> bytes:
    _, netloc, target = urls.split(request.url)
    lines = [f"{request.method} {target} HTTP/1.1".encode()]
    if b"Host" not in request.headers:
        lines.append(f"Host: {netloc}".encode())
    lines += [name + b": " + value for name, values in request.headers.items() for value in values]
    if request.method == "POST":
        lines.append(b"Content-Length: %d" % len(request.body))
    head = b"\r\n".join(lines)
    if not head.count(b"\n") == head.count(b"\r") == len(lines) - 1:
        raise FetchError(Fault.BAD_REQUEST, "a header holds a line break")
    return head + b"\r\n\r\n" + request.body
