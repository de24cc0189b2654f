"""A leased request's way through Scrapy's downloader."""

import logging
from functools import partial

from scrapy import Request, signals
from scrapy.core.downloader import Downloader
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.defer import maybe_deferred_to_future
from scrapy.utils.log import logformatter_adapter

from crawler.bridge import internals
from crawler.bridge.faults import Statuses, diagnose
from crawler.bridge.internals import Send
from crawler.errors import Outage
from crawler.worker.leasing.slot import Slot

_ENGINE_LOGGER = logging.getLogger("scrapy.core.engine")


class ScrapyDownloader:
    """A project's downloader middlewares, handlers and signals apply as they do in Scrapy.

    Scrapy's own delays do not, since the frontier has paced the request. Nor does its engine, which
    spends several tasks on each request.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._downloader = crawler, crawler.engine.downloader
        self._signal = partial(crawler.signals.send_catch_log, spider=crawler.spider)
        self._send_through_slots = internals.send_through_slots(self._downloader)
        # A project's own DOWNLOADER and AutoThrottle count on Scrapy's slots.
        self._is_custom = type(self._downloader) is not Downloader
        self._needs_slots = self._is_custom or crawler.settings.getbool("AUTOTHROTTLE_ENABLED")
        self.statuses = Statuses(crawler.settings)
        self._senders: dict[Request, Send] = {}
        if self._is_custom:
            internals.replace_sending(self._downloader, self._send_for_custom_downloader)

    async def pass_middlewares(
        self, slot: Slot, request: Request, send: Send
    ) -> Response | Request:
        """Unless one of the middlewares answers, `send` comes after the last."""
        result: Response | Request
        if self._is_custom:
            self._senders[request] = send
            try:
                result = await maybe_deferred_to_future(self._downloader.fetch(request))
            finally:
                del self._senders[request]
        else:
            result = await self._downloader.middleware.download_async(send, request)
        if isinstance(result, Response):
            slot.received = len(result.body)
            self._announce(result, result.request or request)
        return result

    async def send(self, slot: Slot, request: Request) -> Response:
        """Give `request` to its handler, and note on `slot` how its host is."""
        try:
            send = self._send_through_slots if self._needs_slots else self._send_now
            response = await send(request)
        except Outage:
            raise
        except Exception as error:
            slot.note_request(diagnose(error))
            raise
        is_http_error = response.status >= 400 and response.url.startswith("http")
        slot.note_request(self.statuses.error(response) if is_http_error else None)
        return response

    async def _send_now(self, request: Request) -> Response:
        self._signal(signals.request_reached_downloader, request=request)
        try:
            response = await self._downloader.handlers.download_request_async(request)
            self._signal(signals.response_downloaded, request=request, response=response)
            return response
        finally:
            self._signal(signals.request_left_downloader, request=request)

    async def _send_for_custom_downloader(self, request: Request) -> Response:
        return await self._senders.get(request, self._send_through_slots)(request)

    def _announce(self, response: Response, request: Request) -> None:
        response.request, spider = request, self._crawler.spider
        assert spider
        if line := self._crawler.logformatter.crawled(request, response, spider):
            _ENGINE_LOGGER.log(*logformatter_adapter(line), extra={"spider": spider})
        self._signal(signals.response_received, request=request, response=response)
