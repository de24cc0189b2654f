"""scrapy-redis's spiders under the frontier: their own seed format, with leased intake."""

import time
from collections.abc import Iterable
from typing import Any

from scrapy import Request, signals

from crawler.errors import CrawlerError
from crawler.worker.seeds import reject
from crawler.worker.worker import Worker


def take_over_intake(spider: Any, worker: Worker) -> None:
    """Makes the worker take a scrapy-redis spider's seeds.

    By itself, the spider would pop seeds without a lease, and only when idle.
    """

    async def add_seeds(seeds: list[bytes]) -> None:
        for raw in seeds:
            try:
                made = spider.make_request_from_data(raw)
                requests: list[Request] = list(made if isinstance(made, Iterable) else [made])
                if not any(requests):
                    raise CrawlerError("make_request_from_data made no request of it")
                for request in requests:
                    spider.crawler.engine.crawl(request)
            except Exception as error:
                reject(worker.client, raw, error)

    def begin() -> None:
        worker.take_seeds(getattr(spider, "add_raw_seeds", add_seeds))

    _stop_popping(spider)
    note_busy(spider)
    # Not before: `make_request_from_data` may need what is set up when the spider opens.
    spider.crawler.signals.connect(begin, signals.engine_started, weak=False)


def detach(spider: Any) -> None:
    """Have it take no seed, and close when it is idle."""
    _stop_popping(spider)
    spider.crawler.signals.disconnect(spider.spider_idle, signals.spider_idle)


def note_busy(spider: Any) -> None:
    """Restarts the spider's idle time.

    MAX_IDLE_TIME_BEFORE_CLOSE counts only while the whole crawl is drained.
    """
    spider.spider_idle_start_time = int(time.time()) + 1


def _stop_popping(spider: Any) -> None:
    spider.fetch_data = lambda key, most: []
    spider.count_size = lambda key: 0
