"""How a worker shares its slots between proven, untried and slow hosts."""

import random
import time
from collections import Counter
from collections.abc import Iterable

from crawler.frontier.queues import Lane
from crawler.worker.held import HeldLease

# With no more slots than this, holding some back would cost more than it gains.
_UNSHARED_SLOTS = 16
# When the worker cannot take all that is due, each lane is served first this often.
_ORDERS = [
    *[(Lane.PROVEN, Lane.UNTRIED, Lane.SLOW)] * 5,
    *[(Lane.UNTRIED, Lane.PROVEN, Lane.SLOW)] * 2,
    (Lane.SLOW, Lane.PROVEN, Lane.UNTRIED),
]


def rooms(concurrency: int, with_slot: Iterable[HeldLease]) -> dict[Lane, int]:
    """How many more slots each lane may take. Untried and slow hosts may each have half of all,
    but never so many together that none is left for proven ones.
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
    """For each claim, the lanes that have room, in the order to serve them, with its part of it."""
    left = {lane: room for lane, room in rooms.items() if room > 0}
    parts = []
    for want in wants:
        part = {lane: min(want, left[lane]) for lane in random.choice(_ORDERS) if lane in left}
        for lane, taken in part.items():
            left[lane] -= taken
        parts.append(part)
    return parts
