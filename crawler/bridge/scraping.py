"""A callback's way through Scrapy's spider middlewares and item pipelines."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextvars import ContextVar
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError, HttpErrorMiddleware
from scrapy.spidermiddlewares.start import StartSpiderMiddleware
from scrapy.utils.asyncgen import as_async_generator
from twisted.python.failure import Failure

Source = Response | Failure
Callback = Callable[[Source, Request], Coroutine[Any, Any, Iterable[Any] | AsyncIterator[Any]]]
# Scrapy reports a pipeline's error by a signal. This takes it back to the URL that it belongs to.
_errors: ContextVar[list[BaseException]] = ContextVar("errors")


class Scraping:
    """Does what Scrapy's scraper does, and also tells its caller whether all of it worked."""

    def __init__(self, crawler: Crawler) -> None:
        self._scraper = crawler.engine.scraper
        self.call_spider: Callback = self._scraper.call_spider_async
        self._status_filter = crawler.get_spider_middleware(HttpErrorMiddleware)
        middlewares = self._scraper.spidermw.middlewares
        # These two do nothing to a response whose request takes every status.
        idle = HttpErrorMiddleware, StartSpiderMiddleware
        self._has_others = any(type(each) not in idle for each in middlewares)
        crawler.signals.connect(self._note_item_error, signals.item_error)

    def reaches_callback(self, response: Response) -> bool:
        """Whether its status is one that its request or the spider has asked to see."""
        try:
            if self._status_filter:
                self._status_filter.process_spider_input(response)
        except HttpError:
            return False
        return True

    async def run(
        self, callback: Callback, source: Source, request: Request, queue: Callable[[Request], None]
    ) -> list[BaseException]:
        """Returns once every item has left the pipelines, with the errors on the way."""
        errors: list[BaseException] = []
        _errors.set(errors)
        items = []
        try:
            async for output in as_async_generator(await self._call(callback, source, request)):
                if isinstance(output, Request):
                    queue(output)
                elif output is not None:
                    items.append(output)
                if len(items) >= self._scraper.concurrent_items:
                    await self._process(items, source, errors)
                    items = []
        except Exception as error:
            self._scraper.handle_spider_error(Failure(), request, source)
            errors.append(error)
        await self._process(items, source, errors)
        return errors

    def report_error(self, response: Response) -> None:
        """Give Scrapy the exception that is being handled, as if a callback had raised it."""
        assert response.request
        self._scraper.handle_spider_error(Failure(), response.request, response)

    async def _call(self, callback: Callback, source: Source, request: Request) -> Any:
        needs_middlewares = self._has_others or not request.meta.get("handle_httpstatus_all")
        if isinstance(source, Response) and needs_middlewares:
            return await self._scraper.spidermw.scrape_response_async(callback, source, request)
        return await callback(source, request)

    async def _process(self, items: list[Any], source: Source, errors: list[BaseException]) -> None:
        """Sends items through the pipelines together, since each waits for the store's next
        commit.
        """
        passes = [self._scraper.start_itemproc_async(item, response=source) for item in items]
        if len(passes) == 1:
            await passes[0]
        else:
            errors += filter(None, await asyncio.gather(*passes, return_exceptions=True))

    def _note_item_error(self, failure: Failure) -> None:
        # Even CloseSpider is only an error here: Scrapy does not heed it from a pipeline.
        error = failure.value or Exception()
        _errors.get([]).append(
            RuntimeError(repr(error)) if isinstance(error, CloseSpider) else error
        )
