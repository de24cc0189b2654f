"""The loop that trades with Redis: links and outcomes out, new leases in, in one round trip."""

import asyncio
import itertools
import math
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from crawler.errors import CrawlerError
from crawler.frontier.commands import Command
from crawler.frontier.connection import Restarted
from crawler.frontier.queues import LeaseUpdate, Queues
from crawler.worker.alarm import Alarm
from crawler.worker.claims import POLL_SECONDS, Claims
from crawler.worker.client import GATHER_SECONDS, FrontierClient, Message
from crawler.worker.held import HeldLease
from crawler.worker.leases import LINGER_SECONDS, Leases, Settled
from crawler.worker.outages import RETRY_SECONDS, Outages
from crawler.worker.outcomes import Done, Fail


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
    # These wait for the messages to be taken.
    settled: list[Settled] = field(default_factory=list)
    flush_waiters: list[asyncio.Future[None]] = field(default_factory=list)


class Exchange:
    """Ends a settled lease only in a round trip after the one in which Redis and its replicas
    took all that the worker had admitted or told by the time it was settled.
    """

    def __init__(
        self, name: str, client: FrontierClient, leases: Leases, outages: Outages, alarm: Alarm
    ) -> None:
        self._client, self._leases, self._outages, self._alarm = client, leases, outages, alarm
        self._frontier = client.frontier
        self._queues = Queues(self._frontier)
        self._claims = Claims(self._frontier.keys.partitions)
        self._tokens = (f"{name}.{number}." for number in itertools.count())
        self._epoch = self._frontier.redis.epoch
        self._ending: list[Settled] = []  # Their links are in Redis.
        self._renew_at = self._admit_at = 0.0
        self._is_sending_messages = False
        self.peers = 1  # Workers that share each host's slots, this one included.
        self.done = 0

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
        """What Redis confirmed may be gone, so nothing begun before now may be acknowledged."""
        self._epoch = self._frontier.redis.epoch
        self._claims = Claims(self._frontier.keys.partitions)
        for held in self._leases.all.values():
            held.is_stale = True
        self._client.clear_caches()

    async def _trade(self) -> None:
        """A refused command is raised only after every other reply has been acted on."""
        self._leases.give_back_stalled()
        trip = self._prepare()
        replies, replica_lag = await self._send(trip)
        first, last = len(trip.messages), len(trip.messages) + len(trip.updates)
        refusal = self._client.deliver(trip.messages, replies[:first]) or replica_lag
        self._note_updates(trip, dict(zip(trip.updates, replies[first:last], strict=True)))
        self._accept_claims(trip, dict(zip(trip.claims, replies[last:], strict=True)))
        if not refusal:
            self._note_flush(trip)
        if refusal := refusal or next(filter(_is_refusal, replies[first:]), None):
            raise refusal

    def _prepare(self) -> _RoundTrip:
        client, leases, now = self._client, self._leases, time.monotonic()
        is_urgent = client.is_short_of_work or not leases.is_fetching or client.flush_waiters
        is_flush = bool(is_urgent or now >= self._admit_at)
        trip = _RoundTrip(
            sent_at=now,
            messages=client.take(with_admissions=is_flush),
            released=leases.released[:],
            ending=self._ending[:],
            renewed=list(leases.all.values()) if now >= self._renew_at else [],
        )
        if is_flush:
            self._admit_at = now + GATHER_SECONDS
            trip.settled, trip.flush_waiters = leases.settled[:], client.flush_waiters[:]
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
        queues, slots = self._queues, self._leases.slots()
        return [
            *(message.command for message in trip.messages),
            *(queues.settle(partition, updates) for partition, updates in trip.updates.items()),
            *(
                queues.claim(partition, want, next(self._tokens), slots[partition], self.peers)
                for partition, want in trip.claims.items()
            ),
        ]

    async def _send(self, trip: _RoundTrip) -> tuple[list[Any], CrawlerError | None]:
        """The replies, and why the replicas may lack what was written."""
        redis, commands = self._frontier.redis, self._commands(trip)

        def send() -> tuple[list[Any], CrawlerError | None]:
            replies = redis.attempt(commands, self._epoch)
            try:
                if trip.settled or trip.flush_waiters:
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
        """Those to a partition that refused them stay, and are sent again."""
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
        for partition, reply in replies.items():
            if not _is_refusal(reply):
                batches, wait = Queues.read_claim(partition, reply)
                self._claims.learn(partition, wait, time.monotonic())
                for batch in batches:
                    self._leases.accept(batch, deadline)
        has_none_due = self._claims.next_time() > time.monotonic()
        self._client.is_short_of_work = self._leases.room > 0 and has_none_due
        self._leases.start()

    def _note_flush(self, trip: _RoundTrip) -> None:
        self._ending += trip.settled
        del self._leases.settled[: len(trip.settled)]
        del self._client.flush_waiters[: len(trip.flush_waiters)]
        for waiter in trip.flush_waiters:
            if not waiter.done():
                waiter.set_result(None)

    def _set_alarm(self) -> None:
        leases, ring_within = self._leases, self._alarm.ring_within
        next_claim = self._claims.next_time() if leases.room > 0 else math.inf
        ring_within(min(next_claim - time.monotonic(), POLL_SECONDS))
        if self._client.has_messages:
            ring_within(self._client.link_patience)
        if (self._ending or leases.settled) and not leases.is_fetching:
            ring_within(LINGER_SECONDS)


def _is_refusal(reply: Any) -> bool:
    return isinstance(reply, CrawlerError)
