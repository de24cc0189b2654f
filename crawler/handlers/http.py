"""The HTTP handler of `sites`."""

import time
from dataclasses import replace
from typing import Any

from scrapy import Request, exceptions
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.crawler import Crawler
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes

from crawler import urls
from crawler.bridge.downloader import FETCH_ARGUMENTS
from crawler.bridge.faults import diagnose
from crawler.errors import Fault, FetchError
from crawler.handlers.routes import Routes, proxy_of
from crawler.http.client import HttpClient
from crawler.http.pool import HttpRequest
from crawler.http.transfer import Answer, Download
from crawler.net.route import Identity, Route
from crawler.net.sinks import Limit, Sink

# What a project's middlewares and errbacks expect of a handler.
_AS_IN_SCRAPY: dict[Fault, type[Exception]] = {
    Fault.DNS: exceptions.CannotResolveHostError,
    Fault.NO_NAME_SERVER: exceptions.CannotResolveHostError,
    Fault.CONNECT_TIMEOUT: exceptions.DownloadTimeoutError,
    Fault.REFUSED: exceptions.DownloadConnectionRefusedError,
    Fault.TIMEOUT: exceptions.DownloadTimeoutError,
    Fault.CONNECTION_LOST: exceptions.DownloadFailedError,
    Fault.NOT_HTTP: exceptions.DownloadFailedError,
    Fault.CUT_BODY: exceptions.ResponseDataLossError,
    Fault.TOO_LARGE: exceptions.DownloadCancelledError,
}


class HTTPHandler(BaseDownloadHandler):
    """Fetches with our own client, which is faster than Twisted's and more lenient."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings = crawler.settings
        self._client = HttpClient()
        self._routes = Routes(settings)
        self._scrapys: BaseDownloadHandler | None = None
        self._max_size = settings.getint("DOWNLOAD_MAXSIZE")
        self._timeout = settings.getfloat("DOWNLOAD_TIMEOUT")
        self._wants_whole_bodies = settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")

    async def download_request(self, request: Request) -> Response:
        return await self.fetch(request, **request.meta.get(FETCH_ARGUMENTS, {}))

    async def fetch(
        self,
        request: Request,
        download: Download | None = None,
        addresses: tuple[str, ...] = (),
        verifies: bool = True,
        identity: Identity | None = None,
        **options: Any,
    ) -> Response:
        """Sends `request` to one of `addresses`, if any. `options` replace those of `download`."""
        meta = request.meta
        started = time.monotonic()
        if _needs_scrapys_client(request):
            return await self._download_as_scrapy_does(request)
        limit = Limit(int(meta.get("download_maxsize", self._max_size)), "DOWNLOAD_MAXSIZE")
        download = replace(download or Download(Sink(limit)), **options)
        if not meta.get("download_fail_on_dataloss", self._wants_whole_bodies):
            download.tolerated = (*download.tolerated, Fault.CUT_BODY)
        try:
            route = self._routes.of(request, addresses, verifies)
            route = replace(route, identity=identity) if identity else route
            timeout = float(meta.get("download_timeout") or self._timeout)
            answer = await self._client.fetch(_http_request(request, route), download, timeout)
        except (FetchError, OSError) as error:
            if (known := diagnose(error)) and known.fault in _AS_IN_SCRAPY:
                raise _AS_IN_SCRAPY[known.fault](str(known)) from known
            raise
        meta["download_latency"] = time.monotonic() - started
        if answer.is_on_disk or download.wants_body:
            meta["dont_cache"] = True
        return _response(request, answer)

    async def close(self) -> None:
        self._client.close()
        if self._scrapys:
            await self._scrapys.close()

    async def _download_as_scrapy_does(self, request: Request) -> Response:
        # Few crawls need it, and importing it takes a fifth of a worker's start.
        from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler

        self._scrapys = self._scrapys or HTTP11DownloadHandler.from_crawler(self.crawler)
        return await self._scrapys.download_request(request)


def _http_request(request: Request, route: Route) -> HttpRequest:
    url = urls.resolve(request.url, request.url)
    # The checks on its host must have been about the host that we connect to.
    if not url or ("@" in request.url and urls.site(url) != urls.site(request.url).lower()):
        raise FetchError(Fault.BAD_REQUEST, "not a valid URL")
    if route.host != urls.hostname(url):
        route = replace(route, host=urls.hostname(url))
    return HttpRequest(request.method, url, request.headers, request.body, route)


def _needs_scrapys_client(request: Request) -> bool:
    """Whether the proxy is itself reached by TLS, or wants another login than Basic."""
    if not (proxy := proxy_of(request)):
        return False
    login = request.headers.get(b"Proxy-Authorization") or b"basic"
    return bool(proxy.startswith("https:")) or not login.lower().startswith(b"basic")


def _response(request: Request, answer: Answer) -> Response:
    head = answer.head
    body = answer.body
    if request.method != "HEAD":
        head.headers.pop(b"content-encoding", None)  # The body is decoded.
    headers = Headers(head.headers)
    flags = (["dataloss"] if answer.is_cut else []) + (["partial"] if answer.ends_by_close else [])
    kind = responsetypes.from_args(headers=headers, url=request.url, body=body)
    protocol = f"HTTP/{head.version.decode()}"
    return kind(request.url, head.status, headers, body, flags, protocol=protocol)
