"""The loop that trades with the frontier: links and news out, leases in, in one round trip.

Invariant: a lease is acknowledged only in a round trip after the one in which Redis took everything
that was in the outbox when the lease's request finished.
"""

import asyncio
import itertools
import math
import time
from concurrent.futures import Executor
from functools import partial
from typing import Any, Protocol

from crawler.errors import CrawlerError
from crawler.frontier.commands import Command
from crawler.frontier.connection import Restarted
from crawler.frontier.crawl import Frontier
from crawler.frontier.queues import Admission, Queues
from crawler.worker.claims import POLL_SECONDS, Claims
from crawler.worker.holdings import LINGER_SECONDS, Holdings
from crawler.worker.outbox import Outbox
from crawler.worker.trip import Trip
from crawler.worker.troubles import RETRY_SECONDS, Troubles
from crawler.worker.visit import Visit

# New links wait this long while there is work enough, and LINGER_SECONDS otherwise.
_GATHER_SECONDS = 0.1


class Client(Protocol):
    """What the pump needs of its worker."""

    name: str
    peers: int
    troubles: Troubles
    redis_thread: Executor

    def may_claim(self) -> bool: ...
    def finished_visits(self) -> list[Visit]: ...
    def forget(self) -> None: ...
    def wake_for_ready(self) -> None: ...


class Pump:
    def __init__(self, crawl: Frontier, client: Client) -> None:
        self._crawl, self._client = crawl, client
        self._queues = Queues(crawl)
        self._outbox = Outbox(self._queues)
        self._claims = Claims(crawl.keys.partitions)
        self._tokens = (f"{client.name}.{number}." for number in itertools.count())
        self.epoch = crawl.redis.epoch
        self.done = self.admissions = 0

        self.held = Holdings(crawl.config.concurrent_requests, client.may_claim, self._hurry)
        self._ending: list[Visit] = []  # Finished, and their links have landed.
        self._landings: list[asyncio.Future[None]] = []

        self._renew_at = self._flush_at = 0.0
        self._is_hungry = True
        self._in_flight = 0  # Letters.
        self._alarm: asyncio.TimerHandle | None = None
        self._awake = asyncio.Event()

    @property
    def is_idle(self) -> bool:
        return not (self.held.all or self._outbox or self._in_flight)

    def admit(self, admission: Admission) -> None:
        if not self._outbox.has_admissions:
            self._hurry(self._link_patience() if self.held.on_hosts else 0)
        self._outbox.admit(admission)
        self.admissions += 1

    def _link_patience(self) -> float:
        return LINGER_SECONDS if self._is_hungry else _GATHER_SECONDS

    def tell(self, *commands: Command) -> None:
        for command in commands:
            self._outbox.post(command)

    async def ask(self, command: Command) -> Any:
        reply = asyncio.get_running_loop().create_future()
        self._outbox.post(command, reply)
        self._hurry(self.held.patience)
        return await reply

    async def landed(self) -> None:
        """Return once Redis has taken all that is in the outbox now."""
        self._landings.append(landing := asyncio.get_running_loop().create_future())
        self._hurry(0)
        await landing

    def dismiss_askers(self) -> None:
        self._outbox.dismiss_askers()

    def start_over(self) -> None:
        """What Redis confirmed may be gone, so nothing begun before now may be acknowledged."""
        self.epoch = self._crawl.redis.epoch
        self._claims = Claims(self._crawl.keys.partitions)
        for visit in self.held.all.values():
            visit.stale = True
        self._client.forget()

    async def run(self) -> None:
        while True:
            self._awake.clear()
            try:
                await self._trade()
            except CrawlerError as error:
                self._client.troubles.report(self, error)
                await asyncio.sleep(RETRY_SECONDS)
                continue
            self._client.troubles.clear(self)
            soonest = self._claims.next_time() if self.held.room > 0 else math.inf
            self._hurry(min(soonest - time.monotonic(), POLL_SECONDS))
            if self._outbox:
                self._hurry(self._link_patience())
            if self._ending or self.held.finished:
                self._hurry(POLL_SECONDS if self.held.on_hosts else LINGER_SECONDS)
            await self._awake.wait()

    def _hurry(self, seconds: float) -> None:
        """Have the next round trip start within `seconds`."""
        loop = asyncio.get_running_loop()
        if seconds <= 0:
            self._awake.set()
        elif self._alarm is None or self._alarm.when() > loop.time() + seconds:
            if self._alarm:
                self._alarm.cancel()
            self._alarm = loop.call_later(seconds, self._awake.set)

    async def _trade(self) -> None:
        if self._alarm:
            self._alarm.cancel()
            self._alarm = None
        for visit in self._client.finished_visits():
            self.held.finish(visit)
        self.held.give_back_what_waits_in_vain()

        trip = self._pack()
        commands = [command for command, _ in trip.letters]
        commands += [
            self._queues.settle(partition, news) for partition, news in trip.news().items()
        ]
        commands += self._claim_commands(trip.wanted)
        self._in_flight = len(trip.letters)
        try:
            replies, lag = await self._send(commands)
        except BaseException:
            self._outbox.put_back(trip.letters)
            raise
        finally:
            self._in_flight = 0
        refusal = self._outbox.deliver(trip.letters, replies) or lag
        self._unpack(trip, replies[len(trip.letters) :])
        if refusal:
            raise refusal
        self._ending += trip.finished
        del self.held.finished[: len(trip.finished)], self._landings[: len(trip.landings)]
        for landing in trip.landings:
            if not landing.done():
                landing.set_result(None)

    def _pack(self) -> Trip:
        now = time.monotonic()
        trip = Trip(now, released=self.held.released[:], ending=self._ending[:])
        # With work enough, links gather for a while: a script call costs more than a link.
        whole = bool(
            self._is_hungry or not self.held.on_hosts or self._landings or now >= self._flush_at
        )
        trip.letters = self._outbox.take(with_admissions=whole)
        if whole:
            self._flush_at = now + _GATHER_SECONDS
            trip.finished, trip.landings = self.held.finished[:], self._landings[:]
        if now >= self._renew_at:
            trip.renewed = list(self.held.all.values())
        for partition in trip.stirred_partitions():
            self._claims.touch(partition)
        trip.wanted = self._claims.plan(self.held.room, now)
        return trip

    def _unpack(self, trip: Trip, replies: list[Any]) -> None:
        """`replies` are those to the news, and then those to the claims."""
        for reply in replies:
            if isinstance(reply, CrawlerError):
                raise reply
        del self.held.released[: len(trip.released)], self._ending[: len(trip.ending)]
        for visit in trip.ending:
            del self.held.all[visit.lease.id]
            self.done += visit.outcome == "ack"
        first_claim = len(replies) - len(trip.wanted)
        if trip.renewed:
            lost = {name.decode() for reply in replies[:first_claim] for name in reply}
            self._note_renewal(trip.renewed, lost, trip.left_at)
        for partition, reply in zip(trip.wanted, replies[first_claim:], strict=True):
            lines, wait = Queues.read_claim(partition, reply)
            self._claims.learn(partition, wait, time.monotonic())
            for line in lines:
                self.held.accept(line, trip.left_at + self._crawl.config.lease_seconds)
        self._is_hungry = self.held.room > 0 and self._claims.next_time() > time.monotonic()
        self._client.wake_for_ready()

    def _claim_commands(self, wanted: dict[str, int]) -> list[Command]:
        slots, peers = self.held.slots(), self._client.peers
        return [
            self._queues.claim(partition, want, next(self._tokens), slots.get(partition, {}), peers)
            for partition, want in wanted.items()
        ]

    async def _send(self, commands: list[Command]) -> tuple[list[Any], CrawlerError | None]:
        """The replies, and why the replicas may lack what was written."""
        redis, confirm = self._crawl.redis, bool(self.held.finished or self._landings)

        def send() -> tuple[list[Any], CrawlerError | None]:
            replies = redis.attempt(commands, self.epoch)
            try:
                if confirm:
                    redis.replicate()
            except CrawlerError as error:
                return replies, error
            return replies, None

        in_thread = partial(asyncio.get_running_loop().run_in_executor, self._client.redis_thread)
        try:
            return await in_thread(send)
        except Restarted:
            await in_thread(self._crawl.open)
            self.start_over()
            raise

    def _note_renewal(self, renewed: list[Visit], lost: set[str], sent_at: float) -> None:
        seconds = self._crawl.config.lease_seconds
        self._renew_at = sent_at + seconds / 4
        for visit in renewed:
            visit.deadline = 0 if visit.lease.id in lost else sent_at + seconds
