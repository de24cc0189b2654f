"""One lease in a worker's hands."""

import asyncio
import math
import time
from dataclasses import dataclass, field

from crawler.entries import Task
from crawler.errors import Fault, FetchError, HostEffect
from crawler.frontier.queues import Lease, LeaseUpdate
from crawler.schemes import scheme_of
from crawler.worker.leasing.slot import Slot
from crawler.worker.outcomes import Continue, Discard, Done, Fail, Outcome, Park, Retry

# A URL whose lease has expired this often may be what kills its workers.
_SUSPECT_EXPIRIES = 2
_FATAL_EXPIRIES = 4
_SLOW_SECONDS = 5
_BEHIND_OTHER_TASKS = 0.001  # What waits at all returns to the end of its queue.
_LAST_RANK = 1_000_000
_LARGEST_BATCH = 25
_BATCH_SECONDS = 0.25


@dataclass(eq=False, slots=True)
class HeldLease:
    """A lease with this worker's bookkeeping. Only `Leases` and `Exchange` change it.

    A batch is several leases that were claimed for one slot, and use it in turn.
    """

    lease: Lease
    slot: Slot
    deadline: float  # On this machine's monotonic clock; never after the lease's real end.
    is_stale: bool = False  # Redis has restarted, and may have lost the links that it admitted.
    fetch: asyncio.Task[object] | None = None  # While it is fetching.
    started_at: float = math.inf
    was_slow: bool = False  # Once its fetch has ended.
    small_bytes: int = 0  # What its response has taken from the budget for small ones.

    batch: list["HeldLease"] = field(default_factory=list)  # Those that wait for its slot.
    batch_deadline: float = 0
    successor: "HeldLease | None" = None  # The one that its slot went to.
    next_batch_size: int = 1  # How many fetches as quick as this one a batch may hold.

    @property
    def verdict(self) -> FetchError | None:
        """Why it fails without a fetch, if it does."""
        if isinstance((entry := self.lease.entry).purpose, Task):
            return None  # It has no record in which to fail.
        if entry.expiries >= _FATAL_EXPIRIES:
            return FetchError(Fault.CRASH, entry.expiries)
        if self.lease.given_up:
            fault = Fault.STILL_BLOCKED if self.lease.wall else Fault.HOST_DOWN
            return FetchError(fault, self.lease.given_up)
        return None

    @property
    def is_suspect(self) -> bool:
        return self.lease.entry.expiries >= _SUSPECT_EXPIRIES and not self.verdict

    @property
    def holds_up_its_batch(self) -> bool:
        return bool(self.batch) and time.monotonic() > self.batch_deadline

    def is_slow(self, now: float) -> bool:
        return now - self.started_at - self.slot.own_seconds > _SLOW_SECONDS

    def lead(self, batch: list["HeldLease"]) -> None:
        # This bounds how long a pause that another worker has met can go unheeded.
        self.batch = batch
        self.batch_deadline = time.monotonic() + 2 * _BATCH_SECONDS

    def size_next_batch(self) -> None:
        """Sizes the next batch after a fetch.

        Only a host that is well and has no delay gets batches.
        """
        is_free = self.slot.effect is HostEffect.ANSWERED and not self.slot.delay
        entry = self.lease.entry
        if is_free and (entry.listed.kind or scheme_of(entry.url).claims_batches):
            seconds = max(time.monotonic() - self.started_at, _BATCH_SECONDS / _LARGEST_BATCH)
            self.next_batch_size = max(int(_BATCH_SECONDS / seconds), 1)

    def hand_over(self) -> "HeldLease | None":
        """Returns the next of its batch, unless the frontier must hear of the host first."""
        if (
            self.batch
            and self.next_batch_size > 1
            and not (self.is_stale or self.holds_up_its_batch)
        ):
            self.successor, *rest = self.batch
            self.successor.batch = rest
            self.successor.batch_deadline = self.batch_deadline
            self.batch = []
        return self.successor

    def release_update(self) -> LeaseUpdate:
        """Tells Redis that its fetch has ended."""
        if self.successor:
            return self.lease.hand_over(self.successor.lease)
        return self.slot.release(self.next_batch_size, self.was_slow)

    def final_update(self, outcome: Outcome) -> LeaseUpdate:
        """Tells Redis its outcome. This is the only place where a lease is acknowledged."""
        if isinstance(outcome, Done | Fail | Discard):
            return self.lease.requeue() if self.is_stale else self.lease.ack()
        if isinstance(outcome, Park):
            return self.lease.requeue() if self.is_stale else self.lease.park(outcome.label)
        if isinstance(outcome, Continue):
            if not self.is_stale:  # Otherwise this part is done again.
                self.lease.entry.purpose = outcome.rest
                self.lease.entry.expiries = 0
            return self.lease.requeue(_BEHIND_OTHER_TASKS)
        if isinstance(outcome, Retry):
            self.lease.entry.attempts = outcome.attempts
        if self.slot.effect in (HostEffect.BACK_OFF, HostEffect.DOUBT, HostEffect.SLOW_DOWN):
            # The trouble may be with this one URL, so the host is judged by its others first.
            self.lease.rank = _LAST_RANK
        return self.lease.requeue(outcome.seconds)
