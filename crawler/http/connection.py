"""One HTTP/1.1 connection: bytes to and from llhttp, the parser of Node.js."""

import asyncio
from dataclasses import dataclass, field
from typing import cast

import httptools

from crawler.errors import Fault, FetchError

_MAX_HEAD_BYTES = 256 * 1024


class Unanswered(FetchError):
    """The connection closed before a byte of the answer, as an idle one may at any time."""


@dataclass
class Answer:
    """A whole response. Its body is still compressed, if it was sent so."""

    status: int = 0
    headers: list[tuple[bytes, bytes]] = field(default_factory=list)
    chunks: list[bytes] = field(default_factory=list)
    size: int = 0


class HttpConnection(asyncio.Protocol):
    """Sends one request at a time. A body that was cut short is an error, never an answer."""

    def __init__(self) -> None:
        self.reusable = False
        self._pending: asyncio.Future[Answer] | None = None
        self._parser = httptools.HttpResponseParser(self)
        # Dangerous for a proxy, which must agree with the next one. A crawler reads as browsers do.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )

    def ask(self, request: bytes, max_size: int) -> asyncio.Future[Answer]:
        self.reusable, self._max_size, self._received = False, max_size, 0
        self._answer = Answer()
        self._pending = asyncio.get_running_loop().create_future()
        self._transport.write(request)
        return self._pending

    def close(self) -> None:
        self.reusable = False
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if not self._pending:
            return self.close()
        self._received += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._fail(FetchError(Fault.NOT_HTTP, error))
        if self._pending and not self._answer.status and self._received > _MAX_HEAD_BYTES:
            self._fail(FetchError(Fault.NOT_HTTP, "the headers have no end"))
        return None

    def connection_lost(self, error: Exception | None) -> None:
        self.reusable = False
        if not self._pending:
            return
        framing = {b"content-length", b"transfer-encoding"}
        if not self._answer.status:
            self._fail((FetchError if self._received else Unanswered)(Fault.CONNECTION_LOST))
        elif error or any(name.lower() in framing for name, _ in self._answer.headers):
            self._fail(FetchError(Fault.CUT_BODY))
        else:
            self._finish()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._answer.headers.append((name, value.strip()))

    def on_headers_complete(self) -> None:
        self._answer.status = self._parser.get_status_code()

    def on_body(self, chunk: bytes) -> None:
        self._answer.chunks.append(chunk)
        self._answer.size += len(chunk)
        if 0 < self._max_size < self._answer.size:
            self._fail(FetchError(Fault.TOO_LARGE, "DOWNLOAD_MAXSIZE"))

    def on_message_complete(self) -> None:
        if self._answer.status < 200:
            self._answer = Answer()  # Such as 103 Early Hints: the real answer follows.
        elif self._pending:
            self.reusable = self._parser.should_keep_alive()
            self._finish()

    def _finish(self) -> None:
        pending, self._pending = self._pending, None
        answer, self._answer = self._answer, Answer()
        if pending and not pending.done():
            pending.set_result(answer)

    def _fail(self, error: Exception) -> None:
        pending, self._pending = self._pending, None
        self.close()
        if pending and not pending.done():
            pending.set_exception(error)
