"""All the leases that a worker holds, and how many more it can use.

A lease goes through these stages:

    in a batch -> ready -> fetching -> unread -> reading and storing -> settled -> ended in Redis
                  \\-- has a slot --/
"""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from crawler.config import Config
from crawler.errors import FetchError
from crawler.frontier.queues import Lane, Lease
from crawler.worker.leasing import claims
from crawler.worker.leasing.alarm import Alarm
from crawler.worker.leasing.held import HeldLease
from crawler.worker.leasing.limits import ByteBudget, Turnstile, allowed_fetches
from crawler.worker.leasing.network import Network
from crawler.worker.leasing.slot import Slot
from crawler.worker.outcomes import Outcome, Wait

# Bounds what waits for the store, and what a crash makes others fetch again.
_MOST_HELD = 512
# Claims and unread responses together. A worker that is short of CPU so holds few leases.
_MOST_AHEAD = 128
_MANY_FETCHES = 16
# How long news may wait for other news to share its round trip.
LINGER_SECONDS = 0.01
_WARNING_SECONDS = 8


class Settled(NamedTuple):
    """A lease whose outcome Redis has yet to hear."""

    held: HeldLease
    outcome: Outcome


class Leases:
    """Every lease that it accepts is settled exactly once: by its life, or by being given back."""

    def __init__(
        self,
        config: Config,
        alarm: Alarm,
        may_claim: Callable[[], bool],
        start: Callable[[], None],
        may_read: Callable[[], bool] = lambda: True,
    ) -> None:
        """Starts with no leases. `start` is called when a lease may have become ready."""
        self._concurrency = allowed_fetches(config.concurrent_requests or _MOST_HELD)
        self._alarm = alarm
        self._may_claim = may_claim
        self.start = start
        self.network = Network()
        self.all: dict[str, HeldLease] = {}
        self._ready: deque[HeldLease] = deque()
        self._with_slot: set[HeldLease] = set()
        self._suspects: set[HeldLease] = set()  # Among those with a slot.
        self.unread = Turnstile(lambda: not may_read(), self._note_read)
        # Apart, so that a few large responses do not stop all other fetches.
        self._small_bodies = ByteBudget(config.scraper_slot_max_active_size)
        self._large_bodies = ByteBudget(config.scraper_slot_max_active_size)
        self.warning: tuple[str, float] | None = None  # The latest, and until when it holds.
        # The exchange takes these off, once Redis has heard of them.
        self.released: list[HeldLease] = []
        self.settled: list[Settled] = []

    @property
    def room(self) -> int:
        """How many more slots the worker can use."""
        if not self._may_claim() or self._suspects:
            return 0
        if len(self.all) == 1 and next(iter(self.all.values())).is_suspect:
            return 0
        most = max(_MOST_HELD, 2 * self._concurrency)
        free = self._concurrency - len(self._with_slot), most - len(self.all)
        ahead = len(self._ready) + len(self.unread)
        return self.network.room(min(*free, _MOST_AHEAD - ahead))

    def room_by_lane(self) -> dict[Lane, int]:
        return claims.rooms(self._concurrency, self._with_slot)

    @property
    def is_fetching(self) -> bool:
        """Whether more responses are on their way, so that it pays to wait for them."""
        stalled = len(self._ready) if self._small_bodies.is_spent else 0
        return len(self._with_slot) > stalled or len(self.unread) > 0

    @property
    def patience(self) -> float:
        """While many fetches go on, one that needs Redis waits for others to share its trip."""
        many = min(self._concurrency / 2, _MANY_FETCHES)
        return LINGER_SECONDS if len(self._with_slot) > many else 0

    def slots(self) -> dict[str, Counter[str]]:
        """Counts the slots in use, by partition and host."""
        slots: dict[str, Counter[str]] = defaultdict(Counter)
        for held in self._with_slot:
            slots[held.lease.partition][held.lease.host] += 1
        return slots

    def accept(self, batch: list[Lease], deadline: float) -> None:
        first, *rest = [HeldLease(one, Slot(one, self._large_bodies), deadline) for one in batch]
        self.all |= {held.lease.id: held for held in (first, *rest)}
        first.lead(rest)
        self.network.note_start()
        self._make_ready(first)

    def next_ready(self) -> HeldLease | None:
        """Returns a lease whose life can begin now."""
        while self._ready and time.monotonic() > self._ready[0].deadline:
            # The process was frozen, and another worker may have the host's slot by now.
            self._give_back(self._ready.popleft())
        if not self._ready or self._small_bodies.is_spent:
            return None
        if self._ready[0].is_suspect and len(self.all) > 1:
            return None
        return self._ready.popleft()

    @contextmanager
    def slot_of(self, held: HeldLease) -> Iterator[Slot]:
        """Gives the lease's slot to a block.

        However the block ends, the slot is released, and its host learns of a FetchError.
        """
        held.fetch = asyncio.current_task()
        held.started_at = time.monotonic()
        try:
            if verdict := held.verdict:
                raise verdict
            yield held.slot
        except FetchError as error:
            held.slot.note_error(error)
            raise
        finally:
            held.fetch = None
            self._release(held)
            self.start()

    def settle(self, held: HeldLease, outcome: Outcome) -> None:
        self._small_bodies.refund(held.small_bytes)
        held.slot.end_reservation()
        self.settled.append(Settled(held, outcome))
        if isinstance(outcome, Wait) and outcome.warning:
            self.warning = outcome.warning, time.monotonic() + outcome.seconds + _WARNING_SECONDS
        if not self.is_fetching:
            self._alarm.ring_within(LINGER_SECONDS)

    def give_back_stalled(self) -> None:
        """Leases that cannot start soon would keep other workers from their hosts."""
        while self._ready and not self._may_claim():
            self._give_back(self._ready.popleft())
        for held in [held for held in self._with_slot if held.holds_up_its_batch]:
            self._give_back_batch(held)

    def cancel_fetches(self) -> None:
        for held in self._with_slot:
            if held.fetch:
                held.fetch.cancel()

    def _note_read(self) -> None:
        if len(self.unread) < _MOST_AHEAD / 2:
            self._alarm.ring_within(LINGER_SECONDS)

    def _make_ready(self, held: HeldLease) -> None:
        self._with_slot.add(held)
        # A suspect runs alone, so that if it kills this worker no other URL is blamed.
        if self._ready and self._ready[0].is_suspect:
            self._give_back(held)
            return
        if held.is_suspect:
            self._suspects.add(held)
            self._give_back_batch(held)
            while self._ready:
                self._give_back(self._ready.pop())
        self._ready.append(held)

    def _release(self, held: HeldLease) -> None:
        self._with_slot.remove(held)
        self._suspects.discard(held)
        self.released.append(held)
        held.small_bytes = 0 if held.slot.reserved else held.slot.received
        self._small_bodies.spend(held.small_bytes)
        held.was_slow = held.is_slow(time.monotonic())
        held.size_next_batch()
        if self._may_claim() and (successor := held.hand_over()):
            self._make_ready(successor)
        else:
            self._give_back_batch(held)
            self._alarm.ring_within(self.patience)
        if held.slot.has_met_trouble:
            for other in [
                o for o in self._with_slot if o.batch and o.lease.host == held.lease.host
            ]:
                self._give_back_batch(other)

    def _give_back_batch(self, held: HeldLease) -> None:
        while held.batch:
            self._give_back(held.batch.pop())

    def _give_back(self, held: HeldLease) -> None:
        if held in self._with_slot:
            self._release(held)
        self.settle(held, Wait())
