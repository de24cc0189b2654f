"""Scrapy's scheduler interface, on the shared frontier."""

import logging
import os
from collections import deque
from pathlib import Path
from typing import Any

from scrapy import Request, Spider
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.misc import build_from_crawler, load_object
from scrapy_redis.spiders import RedisMixin
from twisted.internet.defer import Deferred

from crawler.bridge import redis_spiders
from crawler.bridge.components import components_of
from crawler.bridge.project import ProjectSteps
from crawler.bridge.requests import RequestQueue
from crawler.dupefilters import BloomDupeFilter
from crawler.errors import SetupError
from crawler.store.blocks import StoredBlocks
from crawler.store.records import Store
from crawler.worker.passes.keeper import PassKeeper
from crawler.worker.worker import Worker

logger = logging.getLogger(__name__)


class Scheduler(BaseScheduler):
    """Opens and closes the worker, and queues what the engine is given.

    The worker runs leased requests itself (worker/life.py), so the engine gets back only those that
    could not be queued in Redis. A spider with `make_steps` has its own way of running them.
    """

    def __init__(self, crawler: Crawler, worker: Worker) -> None:
        self._crawler = crawler
        self._worker = worker
        self._spider: Any = crawler.spider
        self._own_filter = _own_filter(crawler)
        self._queue = RequestQueue(crawler, worker.client, self._own_filter)
        if make_steps := getattr(self._spider, "make_steps", None):
            self._steps = make_steps(self._queue)
            store = Store(components_of(crawler).config, shares_connection=True)
            self._vault: StoredBlocks | None = StoredBlocks(store)
            restores = crawler.settings.getbool("SCHEDULER_PERSIST")
            keeps_cookies = getattr(self._spider, "may_log_in_itself", True)
            self._keeper: PassKeeper | None = PassKeeper(
                worker.client.frontier, keeps_cookies, restores
            )
        else:
            self._vault = self._keeper = None
            self._steps = ProjectSteps(crawler, self._queue)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Any:
        if _is_one_off(crawler):
            return OneOffScheduler()
        return cls(crawler, components_of(crawler).worker)

    def open(self, spider: Spider) -> Deferred[None]:
        return deferred_from_coro(self._open())

    def close(self, reason: str) -> Deferred[None]:
        return deferred_from_coro(self._close(reason))

    def has_pending_requests(self) -> bool:
        return bool(self._queue.local) or not self._worker.is_drained

    def enqueue_request(self, request: Request) -> bool:
        # An exception from here would hang the engine.
        try:
            return self._queue.add(request)
        except Exception:
            logger.exception("Could not queue %s", request)
            return False

    def next_request(self) -> Request | None:
        if isinstance(self._spider, RedisMixin) and self.has_pending_requests():
            redis_spiders.note_busy(self._spider)
        self._worker.start_ready()
        return self._queue.local.popleft() if self._queue.local else None

    async def _open(self) -> None:
        settings = self._crawler.settings
        persist, flush = (settings.getbool(f"SCHEDULER_{n}") for n in ("PERSIST", "FLUSH_ON_START"))
        try:
            await self._refuse_to_overwrite_feeds(flush)
            await self._worker.open(self._steps, persist, flush, self._vault, self._keeper)
        except SetupError as error:
            # Nothing has started yet, and Scrapy would bury this line under four tracebacks.
            logger.critical("This worker cannot join the crawl: %s", error)
            logging.shutdown()
            os._exit(1)
        await self._steps.open()
        if self._own_filter:
            self._own_filter.open()
        if isinstance(self._spider, RedisMixin):
            redis_spiders.take_over_intake(self._spider, self._worker)

    async def _close(self, reason: str) -> None:
        # scrapy-redis's filters delete their shared key on closing.
        if self._own_filter and not hasattr(self._own_filter, "from_spider"):
            self._own_filter.close(reason)
        if self._queue.local:
            logger.warning("Lost %d requests that could not be serialised", len(self._queue.local))
        await self._worker.close(finished=reason == "finished")
        await self._steps.close()

    async def _refuse_to_overwrite_feeds(self, flush: bool) -> None:
        """Raises if `-O` would replace the items of requests that will not be repeated."""
        client = self._worker.client
        if not (files := _overwritten_files(self._crawler.settings)):
            return
        frontier = await client.call(client.frontier.open, starting=True)
        starts_over = flush and not (await client.call(frontier.pulse)).workers
        if not starts_over and (done := (await client.call(frontier.tally)).done):
            raise SetupError(
                f"-O would empty {', '.join(files)}, but this crawl has already done {done:,} "
                "requests and will not repeat them. To keep their items, use -o or another file. "
                "To crawl all again, add -s SCHEDULER_FLUSH_ON_START=1."
            )


class OneOffScheduler(BaseScheduler):
    """For `scrapy shell`, `fetch` and the like, which must not join a crawl or take its work."""

    def __init__(self) -> None:
        self._requests: deque[Request] = deque()

    def open(self, spider: Spider) -> None:
        if isinstance(spider, RedisMixin):
            redis_spiders.detach(spider)

    def has_pending_requests(self) -> bool:
        return bool(self._requests)

    def enqueue_request(self, request: Request) -> bool:
        self._requests.append(request)
        return True

    def next_request(self) -> Request | None:
        return self._requests.popleft() if self._requests else None


def _is_one_off(crawler: Crawler) -> bool:
    """Whether Scrapy runs one of its commands that do not crawl.

    The shell runs an engine without crawling. `fetch`, `view` and `parse` replace `start`.
    """
    return not crawler.crawling or crawler.spidercls.start.__module__.startswith("scrapy.commands")


def _own_filter(crawler: Crawler) -> Any:
    """Returns the project's own dupefilter, if it has one.

    The Bloom filter is part of admitting. A project's own filter is asked in its place.
    """
    chosen = load_object(crawler.settings["DUPEFILTER_CLASS"])
    if chosen is BloomDupeFilter:
        return None
    if hasattr(chosen, "from_spider"):  # scrapy-redis's way, which names a shared key.
        return chosen.from_spider(crawler.spider)
    return build_from_crawler(chosen, crawler)


def _overwritten_files(settings: BaseSettings) -> list[str]:
    """Returns the local feeds that hold something now, and that Scrapy will empty."""
    feeds = settings.getdict("FEEDS").items()
    paths = (Path(str(uri).removeprefix("file://")) for uri, feed in feeds if feed.get("overwrite"))
    return [str(path) for path in paths if path.is_file() and path.stat().st_size]
