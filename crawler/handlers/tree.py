"""The download handler for every kind of file server."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from html import escape
from typing import Any
from urllib.parse import unquote, urlsplit

from scrapy import Request
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response
from scrapy.responsetypes import responsetypes
from scrapy.utils.asyncio import create_looping_call

from crawler import urls
from crawler.bridge.downloader import FETCH_ARGUMENTS
from crawler.errors import FetchError, UrlEffect
from crawler.handlers.routes import Routes
from crawler.net.route import Route
from crawler.net.sinks import FileSink, Limit, Sink
from crawler.schemes import SCHEMES
from crawler.trees.base import Account
from crawler.trees.job import Directory, File, TreeJob
from crawler.trees.pool import IDLE_SECONDS, Guard, Pool


class TreeHandler(BaseDownloadHandler):
    """Answers as Scrapy's FTP handler does, and gives a directory as a page of links."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._settings = settings = crawler.settings
        self._timeout = settings.getfloat("DOWNLOAD_TIMEOUT")
        self._is_passive = settings.getbool("FTP_PASSIVE_MODE")
        self.default_user = settings["FTP_USER"]
        self.default_password = settings["FTP_PASSWORD"]
        self._known_hosts = settings.get("SSH_KNOWN_HOSTS") or Account.known_hosts
        self._pool = Pool()
        self._routes = Routes(settings)
        self._sweeper = create_looping_call(self._pool.close_idle)

    async def download_request(self, request: Request) -> Response:
        return await self.fetch(request, **request.meta.get(FETCH_ARGUMENTS, {}))

    async def fetch(
        self,
        request: Request,
        job: TreeJob | None = None,
        login: Mapping[str, Any] | None = None,
        addresses: tuple[str, ...] = (),
        verifies: bool = True,
        logging_in: Guard | None = None,
    ) -> Response:
        """Runs `job`, which keeps its result. `login` has defaults for the request's meta."""
        options = {**(login or {}), **request.meta}
        account = self._account(request.url, options)
        route = self._routes.of(request, addresses, verifies)
        route = route if route.host == account.host else replace(route, host=account.host)
        if not job:
            return await self._answer_as_scrapy_does(request, account, route)
        await self._run(job, request, account, route, logging_in)
        return Response(request.url, body=await job.sink.finish() if job.sink else b"")

    async def close(self) -> None:
        if self._sweeper.running:
            self._sweeper.stop()
        self._pool.close_idle(0)

    async def _answer_as_scrapy_does(
        self, request: Request, account: Account, route: Route
    ) -> Response:
        meta = request.meta
        if local := meta.get("ftp_local_filename"):
            local = local if isinstance(local, bytes) else str(local).encode()
        limit = meta.get("download_maxsize", self._settings.getint("DOWNLOAD_MAXSIZE"))
        sink = FileSink(local.decode()) if local else Sink(Limit(limit, "DOWNLOAD_MAXSIZE"))
        try:
            job = TreeJob(urls.path_bytes(request.url), meta.get("file_type"), sink)
            result = await self._run(job, request, account, route)
        except FetchError as error:
            # As Scrapy's handler has it: 550 is 404, and any other refusal 503, which is retried.
            status = error.status if error.fault.url is UrlEffect.FAIL else 503
            if status is None:
                raise
            status = 404 if status == 403 else status
            return Response(request.url, status=status, body=str(error).encode())
        if isinstance(result, Directory):
            return index_page(request, result, account.encoding)
        if isinstance(sink, FileSink):
            await sink.flush()
        body = local or bytes(sink.buffer)
        headers = {"local filename": local or b"", "size": sink.size}
        kind = responsetypes.from_args(url=request.url, body=body)
        return kind(url=request.url, body=body, headers=headers)

    async def _run(
        self,
        job: TreeJob,
        request: Request,
        account: Account,
        route: Route,
        logging_in: Guard | None = None,
    ) -> Directory | File:
        if not self._sweeper.running:
            self._sweeper.start(IDLE_SECONDS / 4, now=False)
        timeout = request.meta.get("download_timeout") or self._timeout
        result = await self._pool.run(job, account, route, float(timeout), logging_in)
        request.meta["file_type"] = "dir" if isinstance(result, Directory) else "file"
        return result

    def _account(self, url: str, meta: Mapping[str, Any]) -> Account:
        scheme, host, port, user, password = _server(urls.origin(f"{url}/"))
        if scheme.startswith("ftp"):
            user = user or self.default_user
            password = password or self.default_password
        return Account(
            scheme=scheme,
            host=host,
            port=port,
            user=meta.get("ftp_user", user),
            password=meta.get("ftp_password", password),
            tls=None if meta.get("ftp_tls") is None else bool(meta["ftp_tls"]),
            passive=bool(meta.get("ftp_passive", self._is_passive)),
            encoding=meta.get("ftp_encoding", "utf-8"),
            key=meta.get("ssh_key", ""),
            known_hosts=self._known_hosts,
        )


@lru_cache(256)
def _server(origin: str) -> tuple[str, str, int, str, str]:
    url = urlsplit(origin)
    user = unquote(url.username or "")
    password = unquote(url.password or "")
    return url.scheme, url.hostname or "", url.port or SCHEMES[url.scheme].port, user, password


def index_page(request: Request, directory: Directory, encoding: str = "utf-8") -> Response:
    """Returns a listing as a page of links, which any link extractor can follow."""
    lines = ["<!doctype html><html><body>"]
    for entry in directory.entries:
        path = directory.path + entry.name + (b"/" if entry.kind == "dir" else b"")
        name = escape(entry.name.decode(encoding, "replace"))
        href = escape(urls.tree_url(request.url, path))
        lines.append(f'<a class="{entry.kind}" href="{href}">{name}</a><br>')
    return HtmlResponse(request.url, body="\n".join(lines), encoding="utf-8")
