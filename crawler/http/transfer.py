"""One request's whole answer, into a sink: within its time limits, and resumed where it breaks."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from crawler.errors import Fault, FetchError
from crawler.http.body import Body
from crawler.http.connection import Connection
from crawler.http.head import Head
from crawler.http.pool import HttpRequest, Pool
from crawler.net.sinks import Limit, Sink

# A body that comes more slowly than this, over one time-out, counts as silent.
SLOWEST_BYTES_A_SECOND = 500
# A body without a length may be a radio stream, so it gets only so many time-outs in all.
TIMEOUTS_WITHOUT_A_LENGTH = 30
_DOUBT_SECONDS = 2
# The status of a redirect or an error is its news, so its body is not worth much.
_ERROR_BODY_LIMIT = Limit(5_000_000)
_ERROR_BODY_SECONDS = 3
_GOOD_PROGRESS_BYTES = 64 * 1024
_MOST_RESUMES = 20
_BYTES_PER_FURTHER_RESUME = 10_000_000
_BROKEN = (Fault.CUT_BODY, Fault.CONNECTION_LOST)


@dataclass
class Download:
    """What a caller wants done with a body."""

    sink: Sink
    page_limit: Limit | None = None  # In place of the sink's, if the body may be HTML.
    tolerated: Sequence[Fault] = ()  # After these, what has come so far will do.
    delay: float = 0  # Before each further request to the host.
    first_byte_timeout: float | None = None  # If less than the whole time-out.
    wants_body: Callable[[Head], bool] | None = None  # If not, the connection is closed at once.
    # Whether a Content-Encoding describes the file itself, so that it must not be undone.
    keeps_coding: Callable[[Head], bool] | None = None
    # Checks the addresses of a URL that the server names for its issuer's certificate.
    addresses_of: Callable[[str], Awaitable[Sequence[str]]] | None = None
    # Gives a resume's `Authorization`, where a login holds for one request or connection.
    renew_login: Callable[[], Awaitable[bytes | None]] | None = None


class Answer(NamedTuple):
    """A response. Its body is decoded, and is empty if the sink has put it on disk."""

    head: Head
    body: bytes
    is_cut: bool  # Only for a redirect, an error status, or a fault that is tolerated.
    is_on_disk: bool
    ends_by_close: bool


class Transfer:
    """Never joins bytes from two versions of a file, and never gives a cut body as whole."""

    def __init__(
        self, pool: Pool, request: HttpRequest, download: Download, timeout: float
    ) -> None:
        self._pool = pool
        self._request = request
        self._download = download
        self._timeout = timeout
        self._sink = download.sink
        self._limit = download.sink.limit
        self._head: Head | None = None  # Of the answer that the sink's first byte came with.
        self._total: int | None = None
        self._can_resume = self._ends_by_close = False

    async def run(self) -> Answer:
        is_cut = False
        try:
            await self._exchange(self._request)
        except (FetchError, OSError) as error:
            if not self._head:
                raise
            is_cut = self._head.status >= 300 or _fault(error) in self._download.tolerated
            if not is_cut:
                await self._resume(error)
        finally:
            self._sink.limit = self._limit
        assert self._head
        body = await self._sink.finish()
        return Answer(self._head, body, is_cut, len(body) < self._sink.size, self._ends_by_close)

    async def _resume(self, error: Exception) -> None:
        """Raises the last error unless the rest of the body can be had."""
        most = 0
        stalls = 0
        for resumes in itertools.count():
            gained = self._sink.size - most
            most = max(most, self._sink.size)
            is_progress = gained >= (_GOOD_PROGRESS_BYTES if isinstance(error, TimeoutError) else 1)
            stalls = 0 if is_progress else stalls + 1
            # Much that has come is worth a short wait for a server that restarts.
            is_in_vain = stalls > (2 if most > _BYTES_PER_FURTHER_RESUME else 0)
            is_endless = resumes >= _MOST_RESUMES + most // _BYTES_PER_FURTHER_RESUME
            is_broken = isinstance(error, OSError) or _fault(error) in _BROKEN
            if is_in_vain or is_endless or not (is_broken and self._can_resume and self._head):
                raise error
            await asyncio.sleep(max(self._download.delay, stalls))
            headers = {
                **{n: v for n, v in self._request.headers.items() if not n.startswith(b"If-")},
                b"Range": [b"bytes=%d-" % self._sink.size],
                b"If-Range": [self._head.validator],
                b"Accept-Encoding": [b"identity"],
            }
            try:
                if (renew := self._download.renew_login) and (authorization := await renew()):
                    headers[b"Authorization"] = [authorization]
                await self._exchange(self._request._replace(headers=headers))
                return
            except (FetchError, OSError) as again:
                error = again

    async def _exchange(self, request: HttpRequest) -> None:
        first_byte = None if self._head else self._download.first_byte_timeout
        async with asyncio.timeout(min(first_byte or self._timeout, self._timeout)) as limit:
            connection, head = await self._pool.send(request)
            try:
                keeps_coding = self._download.keeps_coding
                if keeps_coding and head.status < 300 and keeps_coding(head):
                    head.headers.pop(b"content-encoding", None)
                body = Body(head, request.method, 0 if self._limit.is_default else self._limit.size)
                wants_body = self._download.wants_body
                if wants_body and head.status < 300 and not (self._head or wants_body(head)):
                    self._head = head
                    connection.close()
                    return
                if request is self._request or self._starts_again(head, body):
                    self._begin(head, body)
                else:
                    self._check_rest(head, body)
                await self._read(connection, body, limit, is_wanted=head.status < 300)
            except BaseException:
                connection.close()
                raise
        self._ends_by_close = body.ends_by_close
        if head.keeps_alive and body.frees_connection:
            self._pool.keep(request, connection)
        else:
            connection.close()
        if self._total is not None and self._sink.size != self._total:
            raise FetchError(Fault.CUT_BODY)  # A server may send less of a range than was asked.

    def _begin(self, head: Head, body: Body) -> None:
        request = self._request
        sink = self._sink
        self._head = head
        self._total = None
        sink.restart()
        wants_all = request.method == "GET" and b"Range" not in request.headers
        refuses_ranges = b"none" in head.tokens(b"accept-ranges")
        self._can_resume = (
            wants_all and bool(head.validator) and not (body.is_coded or refuses_ranges)
        )
        if head.status >= 300:
            sink.limit = _ERROR_BODY_LIMIT
            return
        sink.limit = (head.may_be_page and self._download.page_limit) or self._limit
        if head.status == 206 and wants_all and head.range and not body.is_coded:
            start, self._total = head.range  # Some servers send a range unasked.
            if start or self._total is None:
                self._can_resume = False
                raise FetchError(Fault.CUT_BODY)
        if Fault.TOO_LARGE not in self._download.tolerated:
            sink.expect(self._total or body.length or 0)

    @property
    def _known_size(self) -> int | None:
        assert self._head
        return self._total or Body(self._head).length

    def _starts_again(self, head: Head, body: Body) -> bool:
        """Whether the answer to a resume is the whole file. Some servers send the rest as a 200."""
        assert self._head
        is_same_file = head.validator in (b"", self._head.validator)
        is_shorter = body.length is not None and body.length < (self._known_size or 0)
        is_a_part = head.range[0] > 0 if head.range else is_same_file and is_shorter
        return head.status == 200 and not is_a_part

    def _check_rest(self, head: Head, body: Body) -> None:
        assert self._head
        if head.status >= 500:
            raise FetchError(Fault.CUT_BODY)
        start, total = head.range or (None, None)
        sizes = {total, self._known_size} - {None}  # Without one, its end could not be told.
        # Not every server heeds If-Range.
        is_same_file = len(sizes) == 1 and head.validator in (b"", self._head.validator)
        if head.status >= 300 or start != self._sink.size or body.is_coded or not is_same_file:
            self._can_resume = False
            raise FetchError(Fault.CUT_BODY)
        self._total = sizes.pop()

    async def _read(
        self, connection: Connection, body: Body, limit: asyncio.Timeout, is_wanted: bool
    ) -> None:
        now = asyncio.get_running_loop().time
        timeout = self._timeout
        end = now() + timeout * TIMEOUTS_WITHOUT_A_LENGTH
        due = 0.0  # The time limit starts anew once so many bytes have come.
        while not body.is_whole:
            if connection.is_quiet and body.received >= due:
                due = body.received + SLOWEST_BYTES_A_SECOND * timeout
                deadline = now() + (timeout if is_wanted else min(timeout, _ERROR_BODY_SECONDS))
                limit.reschedule(min(deadline, end) if body.length is None else deadline)
            data = await (_read_briefly(connection) if body.may_have_ended else connection.read())
            for piece in body.feed(data) if data else body.close(connection.has_closed_cleanly):
                await self._sink.write(piece)
            if not data:
                return


async def _read_briefly(connection: Connection) -> bytes:
    try:
        async with asyncio.timeout(_DOUBT_SECONDS):
            return await connection.read()
    except TimeoutError:
        return b""


def _fault(error: Exception) -> Fault | None:
    return error.fault if isinstance(error, FetchError) else None
