"""The worker that `scrapy crawl sites` runs."""

import gc
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from functools import partial
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy_redis.spiders import RedisSpider
from twisted.python.failure import Failure

from crawler import urls
from crawler.config import Config
from crawler.errors import FetchError, HostBusy, LoggedOut, Outage, Postponed, Transient
from crawler.frontier.seeds import SeedRegistry
from crawler.items import KINDS, Link, Record
from crawler.middlewares.base import OWN_HANDLING
from crawler.pipelines.files import FilePipeline
from crawler.pipelines.store import StorePipeline
from crawler.seeds import Seed, SeedError
from crawler.spiders import web, wiring
from crawler.spiders.ftp import FtpReader
from crawler.spiders.links import Follower
from crawler.spiders.plan import Plan
from crawler.spiders.records import make_record
from crawler.worker import health, intake
from crawler.worker.visit import Visit
from crawler.worker.worker import Worker

_RETRIES_AFTER_LOGOUT = 8


class SitesSpider(RedisSpider):  # type: ignore[misc]
    """Crawls the web and FTP seeds in `NAME:start_urls`. Subclasses may override three hooks."""

    name = "sites"

    #: As LinkExtractor's: takes each link's URL, and returns the one to follow or None.
    process_value: Callable[[str], str | None] | None = None

    def filter_link(self, link: Link) -> bool:
        """Whether to follow a page's link, if the seed's rules allow it."""
        return True

    def parse_record(self, response: Response, record: Record) -> Iterable[Any]:
        """Yield `record`, changed in place or not, and any further items."""
        yield record

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        super().update_settings(settings)
        wiring.wire(settings)

    def setup_redis(self, crawler: Crawler) -> None:
        """In place of scrapy-redis's client, which knows neither Sentinel nor Cluster."""
        self.redis_key: str = self.redis_key or Config.load(crawler.settings, self.name).seeds_key
        self.redis_key %= {"name": self.name}
        self.max_idle_time = crawler.settings.getint("MAX_IDLE_TIME_BEFORE_CLOSE")
        crawler.signals.connect(self._opened, signals.spider_opened)
        crawler.signals.connect(self.spider_idle, signals.spider_idle)
        crawler.signals.connect(self._on_crash, signals.spider_error)
        crawler.signals.connect(self._on_crash, signals.item_error)

    def _opened(self) -> None:
        self._worker = worker = Worker.of(self.crawler)
        worker.cuts_downloads = True
        # By default, collections walk the imported modules and the caches many times a second.
        gc.freeze()
        gc.set_threshold(20_000)
        # Scrapy builds two debug records for every page, only for its handler to drop them.
        logging.getLogger("scrapy").setLevel(self.settings["LOG_LEVEL"])
        self._store = self.crawler.get_item_pipeline(StorePipeline)
        self._files = self.crawler.get_item_pipeline(FilePipeline)
        self._follower = Follower(worker, self.filter_link)
        retried = set(map(int, self.settings.getlist("RETRY_HTTP_CODES")))
        self._web = web.WebReader(worker.config, self._follower, retried, self.process_value)
        self._ftp = FtpReader(self._follower, self._files.spool)

    async def start(self) -> AsyncIterator[Request]:
        """A subclass's `start_urls` are seeds, unless the crawl has them already."""
        registry, seeds = SeedRegistry(self._worker.crawl), list(map(Seed.parse, self.start_urls))
        known = await self._worker.in_redis(partial(registry.get, [seed.id for seed in seeds]))
        if new := [seed for seed, had in zip(seeds, known, strict=True) if not had]:
            await self._worker.in_redis(partial(registry.push, new))
        return
        yield

    async def plant_seeds(self, raw_seeds: list[bytes]) -> None:
        worker, seeds = Worker.of(self.crawler), []
        for raw in raw_seeds:
            try:
                seeds.append(Seed.parse(raw))
            except SeedError as error:
                intake.reject(worker, raw, str(error))
        if await worker.in_redis(partial(SeedRegistry(worker.crawl).save, seeds)):
            worker.forget()
        for seed in seeds:
            worker.pump.admit(Plan(seed, worker.config).start())

    def request_for(self, visit: Visit) -> Request:
        entry = visit.lease.entry
        is_ftp = urls.is_ftp(entry.url)
        return Request(
            entry.url,
            callback=self._on_response,
            errback=self._on_failure,
            method=entry.extra.get("method", "GET"),
            body=entry.extra.get("body"),
            headers=None if is_ftp else web.request_headers(entry),
            meta=OWN_HANDLING | self._ftp.request_meta(entry) if is_ftp else OWN_HANDLING,
        )

    async def _on_response(self, response: Response) -> AsyncIterator[Any]:
        assert response.request
        visit = self._worker.running[response.request]
        try:
            if urls.is_ftp(response.url):
                record: Record | None = self._ftp.read(visit, response)
            else:
                record = await self._web.read(visit, response)
        except FetchError as error:
            record = self._retry_or_fail(visit, error, response)
        self._follower.report_refusals()
        if record and record["kind"] in KINDS:
            for item in self._parse_record(visit, response, record):
                yield item
        elif record and self._store:
            await self._store.write(record)

    def _parse_record(self, visit: Visit, response: Response, record: Record) -> Iterator[Any]:
        is_yielded = False
        try:
            for item in self.parse_record(response, record):
                is_yielded |= item is record
                if isinstance(item, Request) and not item.errback:
                    item.errback = self._on_failure
                yield item
        except CloseSpider:
            if not is_yielded:
                visit.postpone()
            raise

    async def _on_failure(self, failure: Any) -> AsyncIterator[Record]:
        request, error, record = failure.request, failure.value, None
        if not (visit := self._worker.running.get(request)):
            raise error  # A hook's request that could not be queued in Redis.
        if not isinstance(error, Postponed | Outage):
            record = self._retry_or_fail(visit, health.as_fetch_error(error))
        elif visit.outcome == "ack":
            visit.postpone()
        if "ftp_fetch" in request.meta:
            self._ftp.after_failure(visit, request.meta)
        if isinstance(error, Outage):
            await self._files.wait_for_room()
        if record:
            yield record

    def _retry_or_fail(
        self, visit: Visit, error: FetchError, response: Response | None = None
    ) -> Record | None:
        if isinstance(error, HostBusy):
            visit.postpone(visit.pause or 0.5)
            return None
        retries = self._worker.config.retry_times
        retries = _RETRIES_AFTER_LOGOUT if isinstance(error, LoggedOut) else retries
        if isinstance(error, Transient) and visit.spend_attempt(retries):
            return None
        return make_record(visit, "failure", error.status, response, error=str(error))

    def _on_crash(self, failure: Failure, response: Any) -> None:
        """A callback or a pipeline has raised. That spends an attempt, and an outage does not."""
        visit = self._worker.running.get(getattr(response, "request", None))  # type: ignore[arg-type]
        if not visit or not visit.lease.entry.seed or visit.outcome != "ack":
            return
        if isinstance(failure.value, Postponed):
            visit.postpone()
        elif not visit.doom and not visit.spend_attempt(self._worker.config.retry_times):
            error = failure.value
            visit.lease.entry.extra["error"] = f"{type(error).__name__}: {str(error)[:200]}"
            visit.postpone()
