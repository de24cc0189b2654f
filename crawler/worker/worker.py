"""A worker as a whole: it joins the crawl, starts a life for each lease, and leaves."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from crawler.entries import Task
from crawler.errors import CrawlerError
from crawler.frontier.crawl import CACHES, NO_STORE, RESTORED, STORE, Frontier
from crawler.frontier.seeds import SeedRegistry
from crawler.store.blocks import StoredBlocks
from crawler.worker import seeds
from crawler.worker.exchange.frontier_client import MOST_BACKLOG, FrontierClient
from crawler.worker.exchange.loop import Exchange
from crawler.worker.exchange.packer import Packer
from crawler.worker.leasing.alarm import Alarm
from crawler.worker.leasing.leases import Leases
from crawler.worker.life import Steps, live, work_on
from crawler.worker.outages import Outages
from crawler.worker.passes.keeper import PassKeeper

logger = logging.getLogger("crawler.worker")
_FINISHED = "finished"  # In the meta, once a worker has left a drained crawl.
_BEAT_SECONDS = 0.4
# How long a stopping worker waits for its fetches, and then for Redis.
_GRACE_SECONDS = 3


class Engine(Protocol):
    """The program that a worker runs in. bridge/internals.py has Scrapy's."""

    @property
    def is_stopping(self) -> bool: ...

    @property
    def is_held_back(self) -> bool:
        """Whether it has not started yet, or is paused."""

    def wake(self) -> None:
        """Makes the worker look again whether all is done."""

    def begin(self, work: object) -> None:
        """Keeps the worker open until `end` is called with the same `work`."""

    def end(self, work: object) -> None: ...


class Worker:
    """Puts the core together, and keeps it running."""

    def __init__(self, frontier: Frontier, engine: Engine) -> None:
        self._frontier = frontier
        self._engine = engine
        self._alarm = Alarm()
        self.outages = Outages(lambda: engine.is_stopping)
        self.leases = Leases(
            frontier.config, self._alarm, self._may_claim, self.start_ready, self._may_read
        )
        self.client = FrontierClient(frontier, self.outages, self._alarm, self.leases)
        self.name = self.client.worker_name
        self._drained_after: int | None = None  # This many admissions of ours.
        # Lately: URLs a second, and the share of a core.
        self._rate = 0.0
        self._cpu = 1.0
        self._packer: Packer | None = None
        self._keeper: PassKeeper | None = None
        self._loops: list[asyncio.Task[None]] = []
        self._lives: set[asyncio.Task[None]] = set()

    async def open(
        self,
        steps: Steps,
        persist: bool = True,
        flush: bool = False,
        vault: StoredBlocks | None = None,
        keeper: PassKeeper | None = None,
    ) -> None:
        """Joins the crawl.

        `vault` takes what Redis has no room for. A crawl with seeds needs a `keeper`.
        """
        frontier = self._frontier
        self._steps = steps
        self._persist = persist
        self._keeper = keeper
        frontier.needs_store = bool(keeper)
        if keeper:
            await self.outages.outlast(None, keeper.prepare, starting=True)
        await self.client.call(partial(self._join, flush), starting=True)
        if warning := await self.client.call(frontier.eviction_warning):
            logger.warning(warning)
        if keeper:
            keeper.start()
        self.client.is_paused = "paused" in frontier.meta
        self._exchange = Exchange(self.name, self.client, self.leases, self.outages, self._alarm)
        self._exchange.on_restart = keeper.doubt if keeper else None
        self._packer = Packer(frontier, vault).start()
        self._keep_running(self._exchange.run())
        self._keep_running(self._beat())
        logger.info("Worker %s has joined crawl %r", self.name, frontier.config.crawl_name)

    def take_seeds(self, add: seeds.AddSeeds) -> None:
        self._keep_running(seeds.take_seeds(self.client, lambda: self._is_well, add))

    def look_at_store(self) -> None:
        """Publishes and queues the store's news at once."""
        if self._keeper:
            self._keeper.wake()

    def start_ready(self) -> None:
        """Begins the life of each lease that can use its slot now."""
        retry_times = self._frontier.config.retry_times
        while self._is_running and (held := self.leases.next_ready()):
            if isinstance(purpose := held.lease.entry.purpose, Task):
                work = work_on(purpose, held, self._steps, self.leases)
            else:
                work = live(held, self._steps, self.leases, self.client, retry_times)
            self._lives.add(life := asyncio.create_task(work))
            self._engine.begin(life)
            life.add_done_callback(self._end_life)

    @property
    def is_drained(self) -> bool:
        """Whether the whole crawl was drained at the last heartbeat, and still may be."""
        return self._drained_after == self.client.admitted and self._exchange.is_idle

    async def close(self, finished: bool) -> None:
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._loops and not self._exchange.is_idle and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        for loop in self._loops:
            loop.cancel()
        await asyncio.gather(
            *(asyncio.to_thread(t.stop) for t in (self._packer, self._keeper) if t)
        )
        leave = partial(_leave, self._frontier, self.name, finished, self._persist)
        with suppress(CrawlerError):  # Leases and heartbeats run out by themselves.
            await self.client.call_once(leave)
        self.client.close()

    @property
    def _is_running(self) -> bool:
        return not (self._engine.is_held_back or self._engine.is_stopping)

    @property
    def _is_well(self) -> bool:
        return not (self._problem or self._engine.is_stopping)

    @property
    def _problem(self) -> str | None:
        return self.outages.first or (self._keeper.problem if self._keeper else None)

    def _join(self, flush: bool) -> None:
        """Joins the crawl. Its state is flushed only when no other worker can be using it."""
        crawl = self._frontier
        keeper = self._keeper
        with crawl.open().locked():
            if keeper:
                keeper.join()
            alone = not crawl.open().pulse().workers
            if alone and (crawl.switch(_FINISHED, False) and crawl.drained()):
                # Start requests are fetched once a round, however many workers yield them.
                crawl.advance("round")
                flush = flush or not self._persist
            if alone and (flush or (not self._persist and RESTORED in crawl.meta)):
                crawl.delete(keep=["secrets"])
                crawl.open()
                if keeper:
                    keeper.start_over()
            if not keeper and not SeedRegistry(crawl).count():
                crawl.note(STORE, NO_STORE)
            crawl.open().pulse(self.name, self._state())

    def _may_claim(self) -> bool:
        is_sure = self._keeper.is_sure if self._keeper else True
        return self._is_well and is_sure and not self.client.is_paused

    def _may_read(self) -> bool:
        """Whether a response may be read now.

        Reading finds links, so it waits while Redis is behind with those already found.
        """
        return self.client.backlog < MOST_BACKLOG or self._engine.is_stopping

    def _end_life(self, life: asyncio.Task[None]) -> None:
        self._lives.remove(life)
        self._die_if_failed(life)
        self.start_ready()
        self._engine.end(life)

    def _keep_running(self, loop: Coroutine[Any, Any, None]) -> None:
        self._loops.append(task := asyncio.create_task(loop))
        task.add_done_callback(self._die_if_failed)

    def _die_if_failed(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()) and not self._engine.is_stopping:
            logger.critical("The worker has failed", exc_info=error)
            # Half a worker would hold leases for good. A dead one's run out, and it is restarted.
            os._exit(1)

    def _state(self) -> dict[str, object]:
        warning, until = self.leases.warning or (None, 0)
        of_threads = (
            each.warning for each in (self._packer, self._keeper) if each and each.warning
        )
        return {
            "name": self.name,
            "machine": socket.gethostname(),
            "pid": os.getpid(),
            "active": len(self._lives),
            "rate": round(self._rate, 1),
            "cpu": round(self._cpu, 2),
            "caches": int(self._frontier.meta.get(CACHES, 0)),
            "is_paired": bool(self._keeper and self._keeper.is_paired),
            "problem": self._problem or self.leases.network.outage,
            "warning": warning if time.monotonic() < until else next(of_threads, None),
        }

    async def _beat(self) -> None:
        done = 0
        used = time.process_time()
        last = time.monotonic()
        stopping_since = None
        while True:
            try:
                await self._send_heartbeat()
            except CrawlerError as error:
                self.outages.report(self, error)
            else:
                self.outages.clear(self)
            await asyncio.sleep(_BEAT_SECONDS)
            now = time.monotonic()
            self._rate += ((self._exchange.done - done) / (now - last) - self._rate) / 5
            self._cpu += ((time.process_time() - used) / (now - last) - self._cpu) / 5
            done = self._exchange.done
            used = time.process_time()
            last = now
            if self._engine.is_stopping:
                stopping_since = stopping_since or now
                if now - stopping_since > _GRACE_SECONDS:
                    self.leases.cancel_fetches()

    async def _send_heartbeat(self) -> None:
        frontier = self._frontier
        call = self.client.call_once
        meta, workers = await call(partial(frontier.pulse, self.name, self._state()))
        self.client.is_paused = "paused" in meta
        self.client.living_workers = {worker["name"] for worker in workers}
        self._exchange.peers = max(sum(not worker["problem"] for worker in workers), 1)
        if meta.get("id") != frontier.meta["id"]:  # The crawl has been reset or rebuilt.
            await call(frontier.open)
            self._exchange.start_over()
        else:
            if meta.get(CACHES) != frontier.meta.get(CACHES):  # A seed has changed.
                self.client.clear_caches()
            frontier.meta = meta
            self.client.last_change = max(self.client.last_change, int(meta.get("changes", 0)))
        admitted = self.client.admitted
        is_drained = self._exchange.is_idle and await call(frontier.finished)
        self._drained_after = admitted if is_drained else None
        self._engine.wake()


def _leave(crawl: Frontier, name: str, finished: bool, persist: bool) -> None:
    with crawl.locked():
        crawl.leave(name)
        if finished and crawl.drained():
            crawl.switch(_FINISHED, True)
            if not persist and not crawl.pulse().workers:
                crawl.delete()
