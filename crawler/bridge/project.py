"""The steps of a URL's life for a project's own spider, under the add-on."""

import logging
from functools import partial
from typing import NamedTuple

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.python.failure import Failure

from crawler.bridge.downloader import ScrapyDownloader
from crawler.bridge.requests import RequestQueue
from crawler.errors import FetchError
from crawler.frontier.queues import Lease
from crawler.worker.leasing.slot import Slot
from crawler.worker.life import Reading
from crawler.worker.outcomes import Receipt

logger = logging.getLogger("crawler.scheduler")


class Downloaded(NamedTuple):
    """A request, and what Scrapy's downloader made of it."""

    request: Request
    result: Response | Request | Failure


class ProjectSteps:
    """Retries, redirects and errors are the project's own affair, as in Scrapy. There is no store
    of ours, so a request is done once its callback or errback and the pipelines have run.
    """

    def __init__(
        self, crawler: Crawler, queue: RequestQueue, downloading: dict[Request, Lease]
    ) -> None:
        self._stats, self._scraper = crawler.stats, crawler.engine.scraper
        self._queue, self._downloading = queue, downloading
        self._scrapy = ScrapyDownloader(crawler)

    async def open(self) -> None:
        pass

    async def close(self) -> None:
        pass

    async def fetch(self, slot: Slot) -> Downloaded:
        # If this raises, the request is retried: another worker may have the code for it.
        request = self._queue.unpack(slot.lease.entry.extra["request"])
        self._stats.inc_value("scheduler/dequeued")
        slot.pace, self._downloading[request] = self._queue.pace(request), slot.lease
        try:
            send = partial(self._scrapy.send, slot)
            return Downloaded(request, await self._scrapy.pass_middlewares(slot, request, send))
        except Exception:
            return Downloaded(request, Failure())
        finally:
            del self._downloading[request]

    async def read(self, fetched: Downloaded) -> Reading:
        return Reading(fetched)  # The callback finds the links, while its items are stored.

    async def store(self, downloaded: Downloaded) -> Receipt:
        request, result = downloaded
        if isinstance(result, Request):
            self._queue.crawl(result)
        else:
            await maybe_deferred_to_future(self._scraper.enqueue_scrape(result, request))
        return Receipt()

    async def store_failure(self, lease: Lease, error: FetchError) -> Receipt:
        try:
            request = self._queue.unpack(lease.entry.extra["request"])
        except Exception as cause:
            logger.error("Cannot rebuild the request for %s: %r", lease.entry.url, cause)
            return Receipt()
        return await self.store(Downloaded(request, Failure(error)))
