"""A worker of `sites` in the test's own process and event loop, on a real Redis and store."""

import asyncio
import json
import time
from contextlib import asynccontextmanager, closing

from scrapy.crawler import AsyncCrawlerRunner
from scrapy.settings import Settings

from crawler import urls
from crawler.addon import change_base
from crawler.bridge.components import components_of
from crawler.entries import LINK, Entry
from crawler.frontier.queues import Lease, Pace
from crawler.spiders.sites import SitesSpider
from crawler.store.records import Store
from crawler.worker.leasing.limits import ByteBudget
from crawler.worker.leasing.slot import Slot
from tests.support.frontier import copy_to_redis


async def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        await asyncio.sleep(0.01)


class Spider(SitesSpider):
    steps = None

    @classmethod
    def update_settings(cls, settings):
        super().update_settings(settings)
        # Scrapy's FTP handler, which ours extends, insists on a Twisted reactor.
        change_base(settings, "DOWNLOAD_HANDLERS", {"ftp": "crawler.handlers.tree.TreeHandler"})

    def make_steps(self, queue):
        self.steps = super().make_steps(queue)
        return self.steps

    def _tune_process(self):
        pass


class Worker:
    def __init__(self, crawler):
        self.steps, self.components = crawler.spider.steps, components_of(crawler)
        self.client = self.components.worker.client

    async def crawl(self, *seeds):
        """Adds seeds, and returns all records by path once the crawl is drained."""
        raw = [json.dumps(seed) if isinstance(seed, dict) else seed for seed in seeds]
        await self.components.seeds.add([text.encode() for text in raw])
        await self.client.flush()
        await until(self.client.frontier.finished)
        with closing(Store(self.components.config)) as store:
            return {urls.split(record["url"])[2]: record for record in store.records()}

    async def fetch(self, seed, url, purpose=LINK, known=None):
        """Runs the fetch step alone."""
        copy_to_redis(self.client.frontier, [seed])
        self.client.clear_caches()
        entry = Entry(url, seed.id, 1, seed.url, purpose, known=known, is_private=True)
        lease = Lease("lease", "", urls.host(url), 0, entry, time.time(), Pace(0, 4), "", [])
        return await self.steps.fetch(Slot(lease, ByteBudget(10**9)))


@asynccontextmanager
async def worker(settings, spider=Spider):
    everything = Settings({"TWISTED_REACTOR_ENABLED": False})
    everything.setdict({n: value for n, value in settings.items() if value is not None}, "cmdline")
    runner = AsyncCrawlerRunner(everything)
    crawler = runner.create_crawler(spider)
    crawler._apply_reactorless_default_settings = lambda: None  # It would replace our handlers.
    running = runner.crawl(crawler)
    await until(
        lambda: running.done() or (crawler.spider and getattr(crawler.engine, "running", 0))
    )
    if running.done():
        running.result()
    try:
        yield Worker(crawler)
    finally:
        await crawler.stop_async()
        await running


def crawl_in_turn(crawl, *seeds):
    """Returns the records by path, as they stand after each seed."""

    async def run():
        async with worker(crawl.settings) as running:
            return [await running.crawl(seed) for seed in seeds]

    return asyncio.run(run())
