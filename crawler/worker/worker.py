"""One worker's life: it joins the crawl, beats, notices when all is done, and leaves."""

import asyncio
import logging
import os
import secrets
import socket
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from scrapy import Request
from scrapy.crawler import Crawler

from crawler.config import Config
from crawler.errors import CrawlerError
from crawler.frontier.crawl import Frontier
from crawler.worker import engine, membership
from crawler.worker.pump import Pump
from crawler.worker.troubles import Troubles
from crawler.worker.visit import Visit

logger = logging.getLogger("crawler.worker")
T = TypeVar("T")
_BEAT_SECONDS = 0.4
# How long a stopping worker waits for its downloads, and then for Redis.
_GRACE_SECONDS = 3


class Worker:
    pump: Pump

    def __init__(self, crawler: Crawler) -> None:
        assert crawler.spider
        self._crawler = crawler
        self.config = Config.load(crawler.settings, crawler.spider.name)
        self.crawl = Frontier(self.config, getattr(crawler.spider, "redis_key", None))
        self.name = secrets.token_hex(4)
        self.troubles = Troubles(self.is_stopping)
        self.redis_thread: Executor = ThreadPoolExecutor(1, "redis")
        self.running: dict[Request, Visit] = {}
        self.peers = 1
        self.cuts_downloads = False  # On stopping. Only a spider that knows Postponed may ask.
        self.caches: list[Callable[[], None]] = []  # Cleared when Redis may have changed.
        self.start_express: Callable[[], None] = lambda: None  # The scheduler's.
        self._persist = crawler.settings.getbool("SCHEDULER_PERSIST")
        self._paused = False
        self._drained_after: int | None = None  # This many admissions of ours.
        self._rate = 0.0
        self._tasks: list[asyncio.Task[None]] = []

    @classmethod
    def of(cls, crawler: Crawler) -> "Worker":
        """The crawler's one worker, which all its components share."""
        if "_worker" not in vars(crawler):
            vars(crawler)["_worker"] = cls(crawler)
        worker: Worker = vars(crawler)["_worker"]
        return worker

    async def open(self) -> None:
        flush = self._crawler.settings.getbool("SCHEDULER_FLUSH_ON_START")
        join = partial(membership.join, self.crawl, self.name, self._state(), self._persist, flush)
        await self.troubles.outlast(self.redis_thread, join, starting=True)
        if warning := await self.in_redis(self.crawl.eviction_warning):
            logger.warning(warning)
        self._paused = "paused" in self.crawl.meta
        self.pump = Pump(self.crawl, self)
        self.keep_running(self.pump.run())
        self.keep_running(self._beat())
        logger.info("Worker %s has joined crawl %r", self.name, self.config.crawl_name)

    async def close(self, reason: str) -> None:
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._tasks and not self.pump.is_idle and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        for task in self._tasks:
            task.cancel()
        leave = partial(
            membership.leave, self.crawl, self.name, reason == "finished", self._persist
        )
        with suppress(CrawlerError):  # Leases and heartbeats run out by themselves.
            await asyncio.get_running_loop().run_in_executor(self.redis_thread, leave)
        self.crawl.redis.close()
        self.redis_thread.shutdown(wait=False)

    def keep_running(self, loop: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(task := asyncio.create_task(loop))
        task.add_done_callback(self._crashed)

    async def in_redis(self, work: Callable[[], T]) -> T:
        return await self.troubles.outlast(self.redis_thread, work)

    def visit_of(self, request: Request) -> Visit | None:
        """Also for a request that is sent aside on a visit's slot, as for robots.txt."""
        return self.running.get(request) or request.meta.get("aside")

    @property
    def drained(self) -> bool:
        return self._drained_after == self.pump.admissions and self.pump.is_idle

    def is_stopping(self) -> bool:
        return engine.is_stopping(self._crawler)

    def may_claim(self) -> bool:
        return not (self._paused or self.troubles.first or self.is_stopping())

    def finished_visits(self) -> list[Visit]:
        busy = engine.in_progress(self._crawler)
        return [self.running.pop(r) for r in list(self.running) if r not in busy]

    def forget(self) -> None:
        for clear in self.caches:
            clear()

    def wake_for_ready(self) -> None:
        if self.pump.held.ready:
            self.start_express()
        if self.pump.held.ready:
            engine.wake(self._crawler)

    def _state(self) -> dict[str, object]:
        return {
            "name": self.name,
            "machine": socket.gethostname(),
            "pid": os.getpid(),
            "active": len(self.running),
            "rate": round(self._rate, 1),
            "problem": self.troubles.first,
        }

    async def _beat(self) -> None:
        done, last, stopping_since = 0, time.monotonic(), None
        while True:
            try:
                await self._exchange_pulse()
            except CrawlerError as error:
                self.troubles.report(self, error)
            else:
                self.troubles.clear(self)
            await asyncio.sleep(_BEAT_SECONDS)
            now = time.monotonic()
            self._rate += ((self.pump.done - done) / (now - last) - self._rate) / 5
            done, last = self.pump.done, now
            if (
                self.is_stopping()
                and now - (stopping_since := stopping_since or now) > _GRACE_SECONDS
            ):
                self._cut_downloads()

    async def _exchange_pulse(self) -> None:
        in_thread = partial(asyncio.get_running_loop().run_in_executor, self.redis_thread)
        meta, workers = await in_thread(partial(self.crawl.pulse, self.name, self._state()))
        self._paused = "paused" in meta
        self.peers = max(sum(not worker["problem"] for worker in workers), 1)
        if meta.get("id") != self.crawl.meta["id"]:
            await in_thread(self.crawl.open)
            self.pump.start_over()
        elif meta.get("revision") != self.crawl.meta.get("revision"):
            self.crawl.meta = meta
            self.forget()
        admissions = self.pump.admissions
        drained = self.pump.is_idle and await in_thread(self.crawl.drained)
        self._drained_after = admissions if drained else None
        engine.wake(self._crawler)

    def _cut_downloads(self) -> None:
        if self.cuts_downloads:
            self.pump.dismiss_askers()
            for visit in self.running.values():
                if visit.download:
                    visit.download.cancel()

    def _crashed(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and not self.is_stopping():
            logger.critical("The worker has failed", exc_info=task.exception())
            # Half a worker would hold leases for good. A dead one's run out, and it is restarted.
            os._exit(1)
