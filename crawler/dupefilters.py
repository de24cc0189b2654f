"""Bloom filters in place of `RFPDupeFilter`: one for all workers, and one for a lone process."""

import logging
from pathlib import Path
from typing import Self

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter
from scrapy.utils.job import job_dir

from crawler import urls
from crawler.config import Config
from crawler.frontier.bloom import BloomFilter
from crawler.frontier.crawl import Frontier

logger = logging.getLogger(__name__)


class _Filter(BaseDupeFilter):
    """What the two filters share."""

    def __init__(self, crawler: Crawler) -> None:
        self._fingerprint = crawler.request_fingerprinter.fingerprint
        self._config = Config.load(crawler.settings, (crawler.spider or crawler.spidercls).name)
        self._debug = crawler.settings.getbool("DUPEFILTER_DEBUG")

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def log(self, request: Request, spider: Spider) -> None:
        if self._debug:
            logger.debug("Filtered duplicate request: %s", request)
        spider.crawler.stats.inc_value("dupefilter/filtered")


class BloomDupeFilter(_Filter):
    """The filter that the frontier admits through. Other schedulers ask it a request at a time."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._crawl = Frontier(self._config).open()
        self._bloom = BloomFilter(self._crawl)

    @classmethod
    def from_spider(cls, spider: Spider) -> Self:
        """Builds the filter, in the way that scrapy-redis's scheduler asks for one."""
        return cls(spider.crawler)

    def request_seen(self, request: Request) -> bool:
        test = self._bloom.test_and_add(urls.host(request.url), self._fingerprint(request))
        return bool(self._crawl.redis.one(test))

    def clear(self) -> None:
        self._bloom.clear()

    def close(self, reason: str) -> None:
        self._crawl.redis.close()


class LocalBloomDupeFilter(_Filter):
    """Needs no Redis. With JOBDIR, it is saved when the spider closes."""

    def __init__(self, crawler: Crawler) -> None:
        from pybloom_live import ScalableBloomFilter

        super().__init__(crawler)
        folder = job_dir(crawler.settings)
        self._path = Path(folder, "requests.bloom") if folder else None
        if self._path and self._path.exists():
            with self._path.open("rb") as file:
                self._bloom = ScalableBloomFilter.fromfile(file)
        else:
            # Its layers' rates shrink by 0.9 each, so they sum to ten times the first.
            self._bloom = ScalableBloomFilter(
                self._config.bloom_capacity,
                self._config.bloom_error_rate / 10,
                ScalableBloomFilter.SMALL_SET_GROWTH,
            )

    def request_seen(self, request: Request) -> bool:
        return bool(self._bloom.add(self._fingerprint(request).hex()))

    def close(self, reason: str) -> None:
        if self._path:
            partial = self._path.with_suffix(".part")
            with partial.open("wb") as file:
                self._bloom.tofile(file)
            partial.replace(self._path)


class Fingerprinter:
    """Gives a Scrapy request the key that `sites` gives the same link."""

    def fingerprint(self, request: Request) -> bytes:
        url = urls.resolve(request.url, request.url) or request.url
        return urls.request_key(url, request.method, request.body, request.meta.get("ftp_user", ""))
