"""A leased request's way through Scrapy's downloader."""

import logging
from functools import partial
from typing import Any
from urllib.request import getproxies

from pydispatch import dispatcher
from scrapy import Request, signals
from scrapy.core.downloader import Downloader
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.defaultheaders import DefaultHeadersMiddleware
from scrapy.downloadermiddlewares.downloadtimeout import DownloadTimeoutMiddleware
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.downloadermiddlewares.httpproxy import HttpProxyMiddleware
from scrapy.downloadermiddlewares.useragent import UserAgentMiddleware
from scrapy.http import Response
from scrapy.utils.defer import maybe_deferred_to_future
from scrapy.utils.log import logformatter_adapter

from crawler.bridge import internals
from crawler.bridge.faults import Statuses, diagnose
from crawler.bridge.internals import Send
from crawler.errors import Outage
from crawler.schemes import SCHEMES
from crawler.worker.leasing.slot import Slot

# A meta key. It carries the arguments of a handler's `fetch` where the request must reach that
# through Scrapy: under AutoThrottle, or if a project has subclassed the handler.
FETCH_ARGUMENTS = "crawler_fetch_arguments"
# These do nothing to a request for a file server, unless the environment names a proxy for it.
_FOR_HTTP = (
    DefaultHeadersMiddleware,
    DownloadTimeoutMiddleware,
    HttpCompressionMiddleware,
    HttpProxyMiddleware,
    UserAgentMiddleware,
)
_ENGINE_LOGGER = logging.getLogger("scrapy.core.engine")


class ScrapyDownloader:
    """A project's downloader middlewares, handlers and signals apply as they do in Scrapy.

    Scrapy's own delays do not, since the frontier has paced the request. Nor does its engine, which
    spends several tasks on each request.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._downloader = crawler.engine.downloader
        self._send_through_slots = internals.send_through_slots(self._downloader)
        # A project's own DOWNLOADER and AutoThrottle count on Scrapy's slots.
        self._is_custom = type(self._downloader) is not Downloader
        self._needs_slots = self._is_custom or crawler.settings.getbool("AUTOTHROTTLE_ENABLED")
        self.statuses = Statuses(crawler.settings)
        has_own = any(
            type(each) not in _FOR_HTTP for each in self._downloader.middleware.middlewares
        )
        trees = {name for name, scheme in SCHEMES.items() if scheme.tree_client}
        self._without_middlewares = set() if has_own else trees - getproxies().keys()
        self._senders: dict[Request, Send] = {}
        if self._is_custom:
            internals.replace_sending(self._downloader, self._send_for_custom_downloader)

    async def pass_middlewares(
        self, slot: Slot, request: Request, send: Send
    ) -> Response | Request:
        """Passes `request` through the middlewares, and then to `send` unless one has answered."""
        result: Response | Request
        if self._is_custom:
            self._senders[request] = send
            try:
                result = await maybe_deferred_to_future(self._downloader.fetch(request))
            finally:
                del self._senders[request]
        elif request.url.partition(":")[0] in self._without_middlewares:
            result = await send(request)
        else:
            result = await self._downloader.middleware.download_async(send, request)
        if isinstance(result, Response):
            slot.received = len(result.body)
            self._announce(result, result.request or request)
        return result

    async def send(self, slot: Slot, request: Request, direct: Send | None = None) -> Response:
        """Gives `request` to its handler, and notes on `slot` how its host is."""
        try:
            if self._needs_slots:
                response = await self._send_through_slots(request)
            else:
                handlers = self._downloader.handlers
                response = await self._signalled(direct or handlers.download_request_async, request)
        except Outage:
            raise
        except Exception as error:
            slot.note_request(diagnose(error))
            raise
        is_http_error = response.status >= 400 and response.url.startswith("http")
        slot.note_request(self.statuses.error(response) if is_http_error else None)
        return response

    async def call_handler(
        self, slot: Slot, request: Request, ours: type[Any], **arguments: Any
    ) -> Response:
        """Sends a request through its handler. One of our own class gets the further arguments."""
        handler = internals.handler_for(self._downloader, request.url.partition(":")[0])
        if not isinstance(handler, ours):
            return await self.send(slot, request)
        if type(handler).__module__.startswith("crawler.") and not self._needs_slots:  # As usual.
            return await self.send(slot, request, partial(handler.fetch, **arguments))
        request.meta[FETCH_ARGUMENTS] = arguments
        try:
            return await self.send(slot, request)
        finally:
            del request.meta[FETCH_ARGUMENTS]

    def _signal(self, signal: object, **details: Any) -> None:
        # Sending one that nobody hears costs as much as a small file's record.
        senders = id(self._crawler), id(dispatcher.Any)
        if any(signal in dispatcher.connections.get(sender, ()) for sender in senders):
            self._crawler.signals.send_catch_log(signal, spider=self._crawler.spider, **details)

    async def _signalled(self, send: Send, request: Request) -> Response:
        self._signal(signals.request_reached_downloader, request=request)
        try:
            response = await send(request)
            self._signal(signals.response_downloaded, request=request, response=response)
            return response
        finally:
            self._signal(signals.request_left_downloader, request=request)

    async def _send_for_custom_downloader(self, request: Request) -> Response:
        return await self._senders.get(request, self._send_through_slots)(request)

    def _announce(self, response: Response, request: Request) -> None:
        response.request = request
        spider = self._crawler.spider
        assert spider
        if line := self._crawler.logformatter.crawled(request, response, spider):
            _ENGINE_LOGGER.log(*logformatter_adapter(line), extra={"spider": spider})
        self._signal(signals.response_received, request=request, response=response)
