"""One connection's bytes, as they arrive."""

import asyncio
import ssl
from collections import deque
from typing import cast

from crawler.errors import Fault, FetchError
from crawler.http.head import Head, HeadReader

_MOST_BUFFERED_PIECES = 4


class Connection(asyncio.Protocol):
    """Unlike a StreamReader, it hands out all that came before a reset."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self._pieces: deque[bytes] = deque()
        self._waiter: asyncio.Future[None] | None = None
        self._alert: ssl.SSLError | None = None
        self._is_closed = self.has_closed_cleanly = self._is_used = False

    @property
    def is_quiet(self) -> bool:
        """Whether the server has neither spoken nor hung up since the last read."""
        return not (self._pieces or self._is_closed)

    async def ask(self, message: bytes) -> Head:
        """Send a request and read its answer's head. The body is left for `read`."""
        reader = HeadReader(not self._is_used)
        self._is_used = True
        self.transport.write(message)
        head = None
        while not head:
            data = await self.read()
            if not data and not reader.received:
                raise self._alert or FetchError(Fault.CONNECTION_LOST)
            head = reader.feed(data) if data else reader.close()
        if reader.rest:
            self._pieces.appendleft(bytes(reader.rest))
        return head

    async def read(self) -> bytes:
        """Returns the next bytes, and none once the connection has ended."""
        while self.is_quiet:
            self.transport.resume_reading()
            self._waiter = asyncio.get_running_loop().create_future()
            await self._waiter
        return self._pieces.popleft() if self._pieces else b""

    def close(self) -> None:
        self._is_closed = True
        self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._pieces.append(data)
        if len(self._pieces) >= _MOST_BUFFERED_PIECES:
            self.transport.pause_reading()
        self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        self._is_closed = True
        self.has_closed_cleanly = error is None
        # In TLS 1.3, a server refuses a client's certificate only after the handshake.
        if isinstance(error, ssl.SSLError) and "ALERT" in (error.reason or ""):
            self._alert = error
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
