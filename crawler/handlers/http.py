"""The HTTP handler of `sites`."""

import asyncio
import time

from scrapy import Request, exceptions
from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler
from scrapy.crawler import Crawler
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes

from crawler import urls
from crawler.errors import Fault, FetchError
from crawler.http.client import HttpClient, HttpRequest
from crawler.http.connection import Answer
from crawler.recent import Recent

# What a project's middlewares and errbacks expect of a handler.
_AS_IN_SCRAPY: dict[Fault, type[Exception]] = {
    Fault.DNS: exceptions.CannotResolveHostError,
    Fault.CONNECTION_LOST: exceptions.DownloadFailedError,
    Fault.NOT_HTTP: exceptions.DownloadFailedError,
    Fault.CUT_BODY: exceptions.ResponseDataLossError,
    Fault.TOO_LARGE: exceptions.DownloadCancelledError,
}


class HTTPHandler(HTTP11DownloadHandler):
    """Gives the plain case to our own client, and leaves proxies and all else to Scrapy's.

    Twisted's client takes a fifth of a page's CPU, and keeps a connection to every host it has met.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings = crawler.settings
        self._client = HttpClient()
        self._verifies = settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES")
        self._max_size = settings.getint("DOWNLOAD_MAXSIZE")
        self._timeout = settings.getfloat("DOWNLOAD_TIMEOUT")
        wants_whole_bodies = settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")
        self._is_plain = wants_whole_bodies and not settings["DOWNLOAD_BIND_ADDRESS"]
        self._malformed: Recent[str, bool] = Recent(1000)

    async def download_request(self, request: Request) -> Response:
        meta, origin = request.meta, urls.origin(request.url)
        if not self._serves(request, origin):
            return await super().download_request(request)
        started, addresses = time.monotonic(), meta.get("checked_addresses", ())
        ours = HttpRequest(request.method, request.url, request.headers, request.body, addresses)
        try:
            async with asyncio.timeout(meta.get("download_timeout") or self._timeout):
                answer = await self._client.send(ours, meta.get("download_maxsize", self._max_size))
        except FetchError as error:
            if error.fault is Fault.NOT_HTTP:
                self._malformed[origin] = True  # The next attempt gets Scrapy's lenient parser.
            if error.fault in _AS_IN_SCRAPY:
                raise _AS_IN_SCRAPY[error.fault](str(error)) from error
            raise
        meta["download_latency"] = time.monotonic() - started
        headers, body = _headers(answer), b"".join(answer.chunks)
        kind = responsetypes.from_args(headers=headers, url=request.url, body=body)
        return kind(request.url, status=answer.status, headers=headers, body=body)

    async def close(self) -> None:
        self._client.close()
        await super().close()

    def _serves(self, request: Request, origin: str) -> bool:
        meta = request.meta
        is_special = meta.get("proxy") or meta.get("bindaddress") or self._malformed.get(origin)
        is_ours = meta.get("verbatim_url") and request.method in ("GET", "POST")
        # A crawl that does not verify is after old servers, which Scrapy's TLS settings reach.
        is_old_tls = not self._verifies and origin.startswith("https")
        return bool(self._is_plain and is_ours and not is_special and not is_old_tls)


def _headers(answer: Answer) -> Headers:
    headers = Headers()
    for name, value in answer.headers:
        headers.appendlist(name, value)
    return headers
