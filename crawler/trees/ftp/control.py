"""The wire of a control connection: lines out, whole replies in.

Text is Latin-1 here, so that it stands for raw bytes.
"""

import asyncio
import ssl
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast

from crawler.errors import Fault, FetchError

_MAX_UNREAD_BYTES = 256 * 1024


class Control(asyncio.Protocol):
    """Hands out replies whole and in order, however the network has cut them."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._replies: deque[str] = deque()
        self._lines: list[str] = []  # Of a reply that has not ended.
        self._rest = ""
        self._unread = 0
        self._awaited = 1
        self._waiter: asyncio.Future[None] | None = None
        self._error: Exception | None = None
        self._on_error_reply: Callable[[], None] | None = None

    @property
    def has_spoken(self) -> bool:
        """Whether anything, a hang-up too, waits to be read."""
        return bool(self._replies or self._lines or self._rest or self._error)

    def send(self, line: str) -> None:
        self.transport.write(f"{line}\r\n".encode("latin-1"))

    async def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        if self.has_spoken:  # It would pass for something that came through TLS.
            raise FetchError(Fault.BAD_RESPONSE, "it sent more than its reply to AUTH TLS")
        secure = await self._loop.start_tls(self.transport, self, context, server_hostname=host)
        self.transport = cast(asyncio.Transport, secure)

    def close(self) -> None:
        if hasattr(self, "transport"):
            self.transport.abort()

    @contextmanager
    def on_error_reply(self, action: Callable[[], None]) -> Iterator[None]:
        """Do `action` if a 4xx or 5xx waits to be read at any time during the block."""
        self._on_error_reply = action
        try:
            self._wake()
            yield
        finally:
            self._on_error_reply = None

    async def reply(self) -> str:
        await self._wait_for(1)
        return self._replies.popleft()

    async def replies(self, count: int) -> list[str]:
        await self._wait_for(count)
        return [self._replies.popleft() for _ in range(count)]

    async def _wait_for(self, count: int) -> None:
        self._awaited = count
        while len(self._replies) < count:
            if self._error:
                raise self._error
            self._waiter = self._loop.create_future()
            await self._waiter
        self._unread = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        *whole, self._rest = (self._rest + data.decode("latin-1")).split("\n")
        for line in whole:
            if not (self._lines or line[:3].isdecimal()):
                continue  # A blank line, or a banner that has no code.
            self._lines.append(line.rstrip("\r"))
            first = self._lines[0]
            last = self._lines[-1]
            if first[3:4] != "-" or last[:4].rstrip() == first[:3]:
                self._replies.append("\n".join(self._lines))
                self._lines = []
        self._unread += len(data)
        if self._unread > _MAX_UNREAD_BYTES:
            self._error = FetchError(Fault.BAD_RESPONSE, "a reply has no end")
            self.transport.abort()
        self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        self._error = (
            self._error or error or ConnectionError("the FTP server closed the connection")
        )
        self._wake()

    def _wake(self) -> None:
        if self._on_error_reply and self._replies and self._replies[-1].startswith(("4", "5")):
            self._on_error_reply()
        is_due = self._error or len(self._replies) >= self._awaited
        if is_due and self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
