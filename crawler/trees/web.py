"""What HTTP indexes and WebDAV share: a file is read by GET, and described by HEAD."""

import re
from collections.abc import Mapping
from hashlib import blake2b
from http.client import responses
from urllib.parse import quote, unquote_to_bytes

from w3lib.http import basic_auth_header

from crawler import urls
from crawler.errors import Fault, FetchError
from crawler.http.client import HttpClient
from crawler.http.head import Head
from crawler.http.pool import HttpRequest
from crawler.http.transfer import Answer, Download
from crawler.items import iso_time
from crawler.net.route import Route
from crawler.net.sinks import Limit, Sink
from crawler.trees.base import Account, Listed, Moved, Refused, TreeClient, Write
from crawler.trees.watchdog import Watchdog
from crawler.utils.dates import http_date

_LISTING_LIMIT = Limit(64_000_000, "the limit for a listing")
_REDIRECTS = (301, 302, 303, 307, 308)


class _Forward(Sink):
    """Passes on the body of a response that is the file."""

    def __init__(self, write: Write) -> None:
        super().__init__()
        self._write, self.is_open = write, False

    async def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self.limit.check(self.size)
        if self.is_open:
            await self._write(chunk)


class WebClient(TreeClient):
    """A subclass lists directories."""

    supports_proxy = dates_come_with_reads = True

    def __init__(self, account: Account, watchdog: Watchdog) -> None:
        super().__init__(account, watchdog)
        self._http = HttpClient()
        self._latest: tuple[bytes, Head] | None = None  # The path that was last asked for.
        scheme = "https" if account.scheme.endswith("s") else "http"
        host = f"[{account.host}]" if ":" in account.host else account.host
        self.origin = urls.origin(
            str(urls.resolve("about:blank", f"{scheme}://{host}:{account.port}/"))
        )

    async def open(self, route: Route, has_worked: bool) -> None:
        self._route = route

    def begin(self, headers: Mapping[bytes, list[bytes]]) -> None:
        # Sizes and offsets are those of the file, and not of a compressed copy.
        self._headers, self._latest = {**headers, b"Accept-Encoding": [b"identity"]}, None
        if self.account.user and b"Authorization" not in headers:
            login = basic_auth_header(self.account.user, self.account.password, "utf-8")
            self._headers[b"Authorization"] = [login]

    async def read(self, path: bytes, write: Write, offset: int = 0) -> int | None:
        sink = _Forward(write)

        def check(head: Head) -> None:
            if sink.is_open:  # The transfer broke, and the server is starting again.
                raise FetchError(Fault.CUT_BODY)
            if head.status < 300 and (head.range or (0,))[0] != offset:
                raise Refused(Fault.HTTP_REFUSAL, "the server cannot resume")
            self._latest, sink.is_open = (path, head), head.status < 300

        headers = {b"Range": [b"bytes=%d-" % offset]} if offset else {}
        answer = await self._send("GET", path, Download(sink, on_head=check), headers)
        return answer.head.range[1] if answer.head.range else _length(answer.head)

    async def size(self, path: bytes) -> int | None:
        return _length(await self._head(path))

    async def modified(self, path: bytes) -> str | None:
        try:
            return iso_date((await self._head(path)).first(b"last-modified").decode("latin-1"))
        except Refused:
            return None

    def close(self) -> None:
        self._http.close()

    async def fetch_listing(
        self, method: str, path: bytes, headers: dict[bytes, list[bytes]], body: bytes = b""
    ) -> Answer:
        return await self._send(method, path, Download(Sink(_LISTING_LIMIT)), headers, body)

    def name_below(self, path: bytes, url: str | None) -> tuple[bytes, bool] | None:
        """If `url` is an entry of the directory `path`: its name, and whether it has a slash."""
        target = unquote_to_bytes(urls.split(url)[2]) if url and "?" not in url else b""
        name = target.removeprefix(path).removesuffix(b"/")
        is_entry = target.startswith(path) and name not in (b"", b".", b"..") and b"/" not in name
        return (name, target.endswith(b"/")) if is_entry else None

    async def _head(self, path: bytes) -> Head:
        if not self._latest or self._latest[0] != path:
            try:
                self._latest = path, (await self._send("HEAD", path, Download(Sink()), {})).head
            except Refused as refusal:
                if refusal.status not in (405, 501):
                    raise
                self._latest = path, Head(200, b"", {})
        return self._latest[1]

    async def _send(
        self,
        method: str,
        path: bytes,
        download: Download,
        headers: dict[bytes, list[bytes]],
        body: bytes = b"",
    ) -> Answer:
        url = self.origin + quote(path)
        request = HttpRequest(method, url, self._headers | headers, body, self._route)
        self.watchdog.rest()  # The transfer has its own limits.
        answer = await self._http.fetch(request, download, self.watchdog.seconds)
        self.watchdog.feed()
        if answer.head.status >= 300:
            raise self._error(url, answer.head)
        return answer

    def _error(self, url: str, head: Head) -> FetchError:
        status, words = head.status, f"{head.status} {responses.get(head.status, '')}".strip()
        location = urls.escape_non_ascii(head.first(b"location").decode("latin-1"), "latin-1")
        if status in _REDIRECTS and location and (target := urls.resolve(url, location)):
            if urls.path_bytes(target) == urls.path_bytes(url) + b"/":
                return Refused(Fault.NO_SIZE)  # It is a directory, which is tried next.
            is_dav = self.account.scheme.startswith("dav") and urls.site(target) == urls.site(url)
            return Moved(re.sub("^http", "dav", target) if is_dav else target, status)
        if status in (429, 503):
            wait = head.first(b"retry-after")
            is_busy = status == 429 or wait.isdigit()
            fault = Fault.HTTP_BUSY if is_busy else Fault.HTTP_OVERLOAD
            return FetchError(
                fault, words, status, min(int(wait[:9]), 3600) if wait.isdigit() else 0
            )
        if status == 401:
            ways = b" ".join(head.headers.get(b"www-authenticate", [b"basic"])).lower()
            hint = "check user and password" if b"basic" in ways else "only Basic logins are known"
            return Refused(Fault.LOGIN_REFUSED, f"HTTP {words}: {hint}", status)
        is_passing = status in (408, 500, 502, 504)
        return (
            FetchError(Fault.HTTP_ERROR, words, status)
            if is_passing
            else Refused(Fault.HTTP_REFUSAL, words, status)
        )


def fingerprint(entries: list[Listed], details: str = "") -> tuple[str, int]:
    """See `Listing`. Few names without dates may well repeat in a real tree."""
    text = repr(([entry[:4] for entry in entries], details)).encode()
    is_distinctive = len(entries) > 1 and bool(details or any(e.modified for e in entries))
    return blake2b(text, digest_size=6).hexdigest(), 1 if is_distinctive else 3


def iso_date(text: str) -> str | None:
    return None if (seconds := http_date(text)) is None else iso_time(seconds)


def _length(head: Head) -> int | None:
    if head.range:
        return head.range[1]
    return head.lengths[-1] if head.lengths and not head.first(b"content-encoding") else None
