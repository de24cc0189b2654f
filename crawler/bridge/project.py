"""The steps of a URL's life for a project's own spider, under the add-on."""

import logging
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.python.failure import Failure

from crawler import urls
from crawler.bridge.components import components_of
from crawler.bridge.downloader import ScrapyDownloader
from crawler.bridge.requests import RequestQueue
from crawler.entries import Task
from crawler.errors import FetchError, Postponed
from crawler.frontier.commands import command
from crawler.frontier.queues import Admission, Lease
from crawler.frontier.shared import SharedState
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

    def __init__(self, crawler: Crawler, queue: RequestQueue) -> None:
        components = components_of(crawler)
        self._stats = crawler.stats
        self._scraper = crawler.engine.scraper
        self._queue = queue
        self._downloading = components.downloading
        self._client = components.worker.client
        self._scrapy = ScrapyDownloader(crawler)

    async def open(self) -> None:
        pass

    async def close(self) -> None:
        pass

    async def fetch(self, slot: Slot) -> Downloaded | None:
        """Returns None for a request that it has moved on to the queue of its `download_slot`."""
        lease = slot.lease
        client = self._client
        # If this raises, the request is retried: another worker may have the code for it.
        request = self._queue.unpack(lease.entry)
        queue = self._queue.queue_of(request)
        slot.pace = self._queue.pace(request)
        if queue != lease.host:
            client.admit(Admission(queue, None, lease.entry, lease.rank, slot.pace, "again"))
            return None
        if queue != (host := urls.host(request.url)):
            cookies = command("HVALS", SharedState(client.frontier).cookies_key(host))
            lease = replace(lease, host=host, cookies=await client.ask(cookies))
        self._stats.inc_value("scheduler/dequeued")
        self._downloading[request] = lease
        try:
            send = partial(self._scrapy.send, slot)
            return Downloaded(request, await self._scrapy.pass_middlewares(slot, request, send))
        except Exception:
            return Downloaded(request, Failure())
        finally:
            del self._downloading[request]

    async def read(self, fetched: Downloaded | None) -> Reading:
        return Reading(fetched)  # The callback finds the links, while its items are stored.

    async def store(self, downloaded: Downloaded | None) -> Receipt:
        if not downloaded:
            return Receipt()
        request, result = downloaded
        if isinstance(result, Request):
            self._queue.crawl(result)
        else:
            await maybe_deferred_to_future(self._scraper.enqueue_scrape(result, request))
        return Receipt()

    async def advance(self, task: Task, now: float) -> Task | None:
        raise Postponed("only a worker of `sites` can do it")

    async def store_failure(self, lease: Lease, error: FetchError) -> Receipt:
        try:
            request = self._queue.unpack(lease.entry)
        except Exception as cause:
            logger.error("Cannot rebuild the request for %s: %r", lease.entry.url, cause)
            return Receipt()
        return await self.store(Downloaded(request, Failure(error)))
