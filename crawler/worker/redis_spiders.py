"""scrapy-redis's spiders under the frontier: their own seed format, with leased intake."""

import time
from collections.abc import Iterable
from typing import Any

from scrapy import Request, signals

from crawler.worker import intake
from crawler.worker.worker import Worker


def adopt(spider: Any, worker: Worker) -> None:
    """By itself, the spider would pop seeds without a lease, and only when idle."""

    async def plant(seeds: list[bytes]) -> None:
        for raw in seeds:
            try:
                made = spider.make_request_from_data(raw)
                requests: list[Request] = list(made if isinstance(made, Iterable) else [made])
                if not any(requests):
                    raise ValueError("make_request_from_data made no request of it")
                for request in requests:
                    spider.crawler.engine.crawl(request)
            except Exception as error:
                intake.reject(worker, raw, f"{type(error).__name__}: {error}")

    spider.fetch_data = lambda key, most: []
    spider.count_size = lambda key: 0

    def begin() -> None:
        worker.keep_running(intake.take_seeds(worker, getattr(spider, "plant_seeds", plant)))

    # Not before: `make_request_from_data` may need what is set up when the spider opens.
    spider.crawler.signals.connect(begin, signals.engine_started, weak=False)


def note_busy(spider: Any) -> None:
    """MAX_IDLE_TIME_BEFORE_CLOSE counts only while the whole crawl is drained."""
    spider.spider_idle_start_time = int(time.time()) + 1
