"""Plans claims: which partitions and lanes to ask for work, and for how much."""

import math
import random
import time
from collections import Counter, deque
from collections.abc import Iterable

from crawler.frontier.queues import Lane
from crawler.worker.leasing.held import HeldLease

# How often a partition is looked at when nothing is known to be due in it.
POLL_SECONDS = 0.25
# How often one of the workers looks while jobs are in use, since somebody waits for those.
EAGER_POLL_SECONDS = 0.04
_LEASES_PER_CALL = 16


class Claims:
    """Asks the partitions in turn, and leaves out those that have said when they will have work."""

    def __init__(self, partitions: list[str]) -> None:
        self._turn = deque(partitions)
        self._due = dict.fromkeys(partitions, 0.0)
        self._poll = dict.fromkeys(partitions, 0.0)

    def touch(self, partition: str) -> None:
        """Notes that this worker may have made work in `partition`."""
        self._due[partition] = 0

    def plan(self, want: int, now: float) -> dict[str, int]:
        """Leases to ask of each partition. Asking for none shows when it will have some."""
        if want <= 0:
            return {}
        due = [partition for partition in self._turn if self._due[partition] <= now]
        del due[math.ceil(want / _LEASES_PER_CALL) :]
        for partition in due:
            self._turn.remove(partition)
            self._turn.append(partition)
        shares = {partition: (want + n) // len(due) for n, partition in enumerate(due)}
        looks = {partition: 0 for partition, at in self._poll.items() if at <= now}
        return looks | shares

    def learn(
        self, partition: str, wait: float | None, now: float, beat: float = POLL_SECONDS
    ) -> None:
        self._due[partition] = math.inf if wait is None else now + wait
        # On a common beat, the looks share a round trip.
        self._poll[partition] = (now // beat + 1) * beat

    def next_time(self) -> float:
        return min(*self._due.values(), *self._poll.values())


# With no more slots than this, holding some back would cost more than it gains.
_UNSHARED_SLOTS = 16
# When the worker cannot take all that is due, each lane is served first this often.
_ORDERS = [
    *[(Lane.PROVEN, Lane.UNTRIED, Lane.SLOW)] * 5,
    *[(Lane.UNTRIED, Lane.PROVEN, Lane.SLOW)] * 2,
    (Lane.SLOW, Lane.PROVEN, Lane.UNTRIED),
]


def rooms(concurrency: int, with_slot: Iterable[HeldLease]) -> dict[Lane, int]:
    """Returns how many more slots each lane may take.

    Untried and slow hosts may each have half of all, but never so many together that none is left
    for proven ones.
    """
    now = time.monotonic()
    used = Counter(Lane.SLOW if held.is_slow(now) else held.lease.lane for held in with_slot)
    doubtful = used[Lane.UNTRIED] + used[Lane.SLOW]

    def left(share: float, taken: int) -> int:
        return max(int(share * concurrency), _UNSHARED_SLOTS) - taken

    return {
        Lane.PROVEN: concurrency,
        Lane.UNTRIED: min(left(1 / 2, used[Lane.UNTRIED]), left(7 / 8, doubtful)),
        Lane.SLOW: min(left(1 / 2, used[Lane.SLOW]), left(3 / 4, doubtful)),
    }


def deal(rooms: dict[Lane, int], wants: Iterable[int]) -> list[dict[Lane, int]]:
    """Returns for each claim the lanes that have room, in the order to serve them, with its
    part.
    """
    left = {lane: room for lane, room in rooms.items() if room > 0}
    parts = []
    for want in wants:
        part = {lane: min(want, left[lane]) for lane in random.choice(_ORDERS) if lane in left}
        for lane, taken in part.items():
            left[lane] -= taken
        parts.append(part)
    return parts
