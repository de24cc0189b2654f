"""A worker's core on a real Redis and a real store, with steps that need no network or Scrapy."""

import secrets
from contextlib import asynccontextmanager, closing

import pytest

from crawler import urls
from crawler.config import Config
from crawler.entries import Entry
from crawler.frontier.crawl import Frontier
from crawler.frontier.queues import Admission, Pace
from crawler.items import Record
from crawler.store.records import Store
from crawler.worker.life import Reading
from crawler.worker.recorder import Recorder
from crawler.worker.worker import Worker
from tests.support.in_process import until


class Engine:
    is_stopping = is_held_back = False

    def __init__(self):
        self.work = set()
        self.begin, self.end = self.work.add, self.work.remove

    def wake(self):
        pass


def admission(url):
    return Admission(urls.host(url), Entry(url).key, Entry(url), 0, Pace(0, 4))


class Steps:
    """A site given as {url: its links}. `before(step, url)` may raise."""

    def __init__(self, site, recorder, before):
        self.site, self.recorder, self.before = site, recorder, before

    async def fetch(self, slot):
        slot.pace = Pace(0, 4)
        await self.before("fetch", slot.lease.entry.url)
        slot.note_request()
        return slot.lease

    async def read(self, lease):
        await self.before("read", lease.entry.url)
        return Reading(lease, [admission(url) for url in self.site.get(lease.entry.url, ())])

    async def store(self, lease):
        await self.before("store", lease.entry.url)
        receipt = await self._write(lease, kind="page")
        await self.before("stored", lease.entry.url)
        return receipt

    async def store_failure(self, lease, error):
        await self.before("store_failure", lease.entry.url)
        return await self._write(
            lease, kind="failure", error=str(error), error_code=error.fault.code
        )

    def _write(self, lease, **fields):
        record = Record(url=lease.entry.url, **fields)
        record.entry, record.time, record.known = lease.entry, lease.claimed_at, {}
        return self.recorder.write(record)


async def nothing(step, url):
    pass


class Core:
    def __init__(self, redis_url, folder, **settings):
        where = {"REDIS_URL": redis_url, "CRAWL_DIR": folder, "CRAWL_NAME": secrets.token_hex(4)}
        self.config = Config.load(where | settings)
        self.frontier, self.store = Frontier(self.config).open(), Store(self.config)

    @asynccontextmanager
    async def worker(self, site, before=nothing):
        engine = Engine()
        worker = Worker(Frontier(self.config), engine)
        recorder = Recorder(self.store, worker.outages, lambda: False, worker.client)
        await recorder.open()
        await worker.open(Steps(site, recorder, before))
        try:
            yield worker
        finally:
            engine.is_stopping = True
            await until(lambda: not engine.work)
            await worker.close(finished=False)
            await recorder.close()

    def records(self):
        with closing(Store(self.config)) as store:
            return list(store.records())

    def close(self):
        self.frontier.delete()
        self.frontier.redis.close()


@pytest.fixture
def new_core(redis_server, tmp_path):
    return lambda **settings: closing(Core(redis_server.url, tmp_path, **settings))


@pytest.fixture
def core(new_core):
    with new_core() as core:
        yield core
