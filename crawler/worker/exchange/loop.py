"""The loop that trades with Redis: links and outcomes out, new leases in, in one round trip."""

import asyncio
import itertools
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from crawler.errors import CrawlerError
from crawler.frontier.commands import Command
from crawler.frontier.connection import Restarted
from crawler.frontier.queues import LeaseUpdate, Queues
from crawler.worker.exchange.frontier_client import GATHER_SECONDS, FrontierClient, Message
from crawler.worker.leasing import claims
from crawler.worker.leasing.alarm import Alarm
from crawler.worker.leasing.claims import EAGER_POLL_SECONDS, POLL_SECONDS, Claims
from crawler.worker.leasing.held import HeldLease
from crawler.worker.leasing.leases import LINGER_SECONDS, Leases, Settled
from crawler.worker.outages import RETRY_SECONDS, Outages
from crawler.worker.outcomes import Done, Fail

logger = logging.getLogger("crawler.worker")
_EAGER_SECONDS = 600  # After a job.


class _Flush(NamedTuple):
    """Who waits for Redis to have the first so many entries that the worker has admitted."""

    admitted: int
    settled: list[Settled]
    waiters: list[asyncio.Future[None]]


@dataclass(slots=True)
class _RoundTrip:
    """What is on its way to Redis. The lists that it was copied from go on growing meanwhile."""

    sent_at: float
    messages: list[Message]
    released: list[HeldLease]
    ending: list[Settled]
    renewed: list[HeldLease]
    updates: dict[str, list[LeaseUpdate]] = field(default_factory=lambda: defaultdict(list))
    claims: dict[str, int] = field(default_factory=dict)  # Leases wanted, by partition.
    flush: _Flush | None = None  # If this trip takes the last of its entries.


class Exchange:
    """Ends a settled lease only in a round trip after the one in which Redis and its replicas
    took all that the worker had admitted or told by the time it was settled.
    """

    def __init__(
        self, name: str, client: FrontierClient, leases: Leases, outages: Outages, alarm: Alarm
    ) -> None:
        self._client = client
        self._leases = leases
        self._outages = outages
        self._alarm = alarm
        self._frontier = client.frontier
        self._queues = Queues(self._frontier)
        self._claims = Claims(self._frontier.keys.partitions)
        self._tokens = (f"{name}.{number}." for number in itertools.count())
        self._epoch = self._frontier.redis.epoch
        self._ending: list[Settled] = []  # Their links are in Redis.
        self._flush: _Flush | None = None  # It takes several trips if there are many entries.
        self._skews: dict[str, float] = {}
        self._renew_at = self._admit_at = self._skew_said_at = self._eager_until = 0.0
        self._is_sending_messages = False
        self.peers = 1  # Workers that share each host's slots, this one included.
        self.done = 0
        self.on_restart: Callable[[], None] | None = None  # Called by `start_over`.

    @property
    def is_idle(self) -> bool:
        return not (self._leases.all or self._client.has_messages or self._is_sending_messages)

    async def run(self) -> None:
        while True:
            self._alarm.reset()
            try:
                await self._trade()
            except CrawlerError as error:
                self._outages.report(self, error)
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self._outages.clear(self)
                self._set_alarm()
                await self._alarm.wait()

    def start_over(self) -> None:
        """Marks every lease as stale.

        What Redis confirmed may be gone, so nothing begun before now may be acknowledged.
        """
        self._epoch = self._frontier.redis.epoch
        self._claims = Claims(self._frontier.keys.partitions)
        for held in self._leases.all.values():
            held.is_stale = True
        self._client.last_change = 0
        self._client.clear_caches()
        if self.on_restart:
            self.on_restart()

    async def _trade(self) -> None:
        """Makes one round trip to Redis.

        A refused command is raised only after every other reply has been acted on.
        """
        self._leases.give_back_stalled()
        trip = self._prepare()
        replies, replica_lag = await self._send(trip)
        first = len(trip.messages)
        last = len(trip.messages) + len(trip.updates)
        refusal = self._client.deliver(trip.messages, replies[:first]) or replica_lag
        self._note_updates(trip, dict(zip(trip.updates, replies[first:last], strict=True)))
        self._accept_claims(trip, dict(zip(trip.claims, replies[last:], strict=True)))
        if trip.flush and not refusal:
            self._note_flush(trip.flush)
        if refusal := refusal or next(filter(_is_refusal, replies[first:]), None):
            raise refusal

    def _prepare(self) -> _RoundTrip:
        client = self._client
        leases = self._leases
        now = time.monotonic()
        is_urgent = client.is_short_of_work or not leases.is_fetching or client.flush_waiters
        is_flush = bool(
            is_urgent or self._flush or not client.link_patience or now >= self._admit_at
        )
        trip = _RoundTrip(
            sent_at=now,
            messages=client.take(with_admissions=is_flush),
            released=leases.released[:],
            ending=self._ending[:],
            renewed=list(leases.all.values()) if now >= self._renew_at else [],
        )
        if is_flush:
            self._admit_at = now + GATHER_SECONDS
            if not (self._flush and client.backlog):
                self._flush = _Flush(client.admitted, leases.settled[:], client.flush_waiters[:])
            trip.flush = self._flush if self._flush.admitted <= client.taken else None
        for held in trip.released:
            trip.updates[held.lease.partition].append(held.release_update())
            self._claims.touch(held.lease.partition)
        for held in trip.renewed:
            trip.updates[held.lease.partition].append(held.lease.renew())
        for held, outcome in trip.ending:
            trip.updates[held.lease.partition].append(held.final_update(outcome))
            if not isinstance(outcome, Done | Fail):
                self._claims.touch(held.lease.partition)
        for command, _ in trip.messages:
            if Queues.is_admit(command):
                self._claims.touch(command.key)
        trip.claims = self._claims.plan(leases.room, now)
        return trip

    def _commands(self, trip: _RoundTrip) -> list[Command]:
        queues = self._queues
        leases = self._leases
        peers = self.peers
        slots = leases.slots() if trip.claims and peers > 1 else {}
        shares = claims.deal(leases.room_by_lane(), trip.claims.values()) if trip.claims else []
        return [
            *(message.command for message in trip.messages),
            *(queues.settle(partition, updates) for partition, updates in trip.updates.items()),
            *(
                queues.claim(part, want, next(self._tokens), slots.get(part, {}), peers, share)
                for (part, want), share in zip(trip.claims.items(), shares, strict=True)
            ),
        ]

    async def _send(self, trip: _RoundTrip) -> tuple[list[Any], CrawlerError | None]:
        """Returns the replies, and why the replicas may lack what was written."""
        redis = self._frontier.redis
        commands = self._commands(trip)

        def send() -> tuple[list[Any], CrawlerError | None]:
            replies = redis.attempt(commands, self._epoch)
            try:
                if trip.flush and (trip.flush.settled or trip.flush.waiters):
                    redis.replicate()
            except CrawlerError as error:
                return replies, error
            return replies, None

        self._is_sending_messages = bool(trip.messages)
        try:
            return await self._client.call_once(send)
        except CrawlerError as error:
            self._client.put_back(trip.messages)
            if isinstance(error, Restarted):
                await self._client.call_once(self._frontier.open)
                self.start_over()
            raise
        finally:
            self._is_sending_messages = False

    def _note_updates(self, trip: _RoundTrip, replies: dict[str, Any]) -> None:
        """Acts on the replies to lease updates.

        Updates that a partition has refused stay, and are sent again.
        """
        taken = {partition for partition, reply in replies.items() if not _is_refusal(reply)}
        unsent = [held for held in trip.released if held.lease.partition not in taken]
        self._leases.released[: len(trip.released)] = unsent
        self._ending = [one for one in trip.ending if one.held.lease.partition not in taken]
        for held, outcome in trip.ending:
            if held.lease.partition in taken:
                del self._leases.all[held.lease.id]
                self.done += isinstance(outcome, Done | Fail)
        if trip.renewed:
            seconds = self._frontier.config.lease_seconds
            lost = {name.decode() for partition in taken for name in replies[partition]}
            for held in trip.renewed:
                if held.lease.partition in taken:
                    held.deadline = 0 if held.lease.id in lost else trip.sent_at + seconds
            if len(taken) == len(replies):
                self._renew_at = trip.sent_at + seconds / 4

    def _accept_claims(self, trip: _RoundTrip, replies: dict[str, Any]) -> None:
        deadline = trip.sent_at + self._frontier.config.lease_seconds
        is_eager = time.monotonic() < self._eager_until
        beat = min(EAGER_POLL_SECONDS * self.peers, POLL_SECONDS) if is_eager else POLL_SECONDS
        for partition, reply in replies.items():
            if not _is_refusal(reply):
                batches, wait, skew = Queues.read_claim(partition, reply)
                self._note_skew(partition, skew)
                self._claims.learn(partition, wait, time.monotonic(), beat)
                for batch in batches:
                    self._leases.accept(batch, deadline)
                    if batch[0].entry.is_of_a_job:
                        self._eager_until = time.monotonic() + _EAGER_SECONDS
        has_none_due = self._claims.next_time() > time.monotonic()
        self._client.is_short_of_work = self._leases.room > 0 and has_none_due
        self._leases.start()

    def _note_skew(self, partition: str, skew: float) -> None:
        step = skew - self._skews.get(partition, skew)
        self._skews[partition] = skew
        if step > 1 and time.monotonic() > self._skew_said_at + 10:  # Each partition tells of it.
            self._skew_said_at = time.monotonic()
            logger.warning("Redis's clock has stepped back by %.0f s. The crawl goes on.", step)

    def _note_flush(self, flush: _Flush) -> None:
        self._flush = None
        self._ending += flush.settled
        del self._leases.settled[: len(flush.settled)]
        del self._client.flush_waiters[: len(flush.waiters)]
        for waiter in flush.waiters:
            if not waiter.done():
                waiter.set_result(None)

    def _set_alarm(self) -> None:
        leases = self._leases
        ring_within = self._alarm.ring_within
        next_claim = self._claims.next_time() if leases.room > 0 else math.inf
        ring_within(min(next_claim - time.monotonic(), POLL_SECONDS))
        if self._client.has_messages:
            ring_within(0 if self._flush else self._client.link_patience)
        if self._client.flush_waiters:
            ring_within(0)
        if (self._ending or leases.settled) and not leases.is_fetching:
            ring_within(LINGER_SECONDS)


def _is_refusal(reply: Any) -> bool:
    return isinstance(reply, CrawlerError)
