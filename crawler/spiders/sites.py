"""The worker that `scrapy crawl sites` runs."""

import gc
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy_redis.spiders import RedisSpider

from crawler.bridge.components import components_of
from crawler.bridge.requests import RequestQueue
from crawler.config import Config
from crawler.items import Link, Record
from crawler.seeds.seed import Seed
from crawler.spiders import wiring
from crawler.steps.sites import SiteSteps


class SitesSpider(RedisSpider):  # type: ignore[misc]
    """Crawls the web and FTP seeds in `NAME:start_urls`. Subclasses may override three hooks.

    It has no `parse`: worker/life.py takes each URL through the steps in steps/sites.py.
    """

    name = "sites"

    #: As LinkExtractor's: takes each link's URL, and returns the one to follow or None.
    process_value: Callable[[str], str | None] | None = None

    def filter_link(self, link: Link) -> bool:
        """Whether to follow a page's link, if the seed's rules allow it."""
        return True

    def parse_record(self, response: Response, record: Record) -> Iterable[Any]:
        """Yield `record`, changed in place or not, and any further items and requests."""
        yield record

    async def start(self) -> AsyncIterator[Request]:
        """Adds a subclass's `start_urls` as seeds, unless the crawl has them already."""
        await components_of(self.crawler).seeds.push_unknown(list(map(Seed.parse, self.start_urls)))
        return
        yield

    # Scrapy and our scheduler call the rest.

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        super().update_settings(settings)
        wiring.wire_settings(settings)

    def setup_redis(self, crawler: Crawler) -> None:
        """Connects to Redis in place of scrapy-redis's client, which knows no Sentinel or
        Cluster.
        """
        self.redis_key: str = self.redis_key or Config.load(crawler.settings, self.name).seeds_key
        self.redis_key %= {"name": self.name}
        self.max_idle_time = crawler.settings.getint("MAX_IDLE_TIME_BEFORE_CLOSE")
        crawler.signals.connect(self._tune_process, signals.spider_opened)
        crawler.signals.connect(self.spider_idle, signals.spider_idle)

    @property
    def has_own_hook(self) -> bool:
        return type(self).parse_record is not SitesSpider.parse_record

    @property
    def may_log_in_itself(self) -> bool:
        return self.has_own_hook or type(self).start is not SitesSpider.start

    def make_steps(self, queue: RequestQueue) -> SiteSteps:
        return SiteSteps(self, queue)

    async def add_raw_seeds(self, raw_seeds: list[bytes]) -> None:
        await components_of(self.crawler).seeds.add(raw_seeds)

    def _tune_process(self) -> None:
        # By default, collections walk the imported modules and the caches many times a second.
        gc.freeze()
        gc.set_threshold(20_000)
        # Scrapy builds two debug records for every page, only for its handler to drop them.
        logging.getLogger("scrapy").setLevel(self.settings["LOG_LEVEL"])
