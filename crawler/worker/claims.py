"""Which partitions to ask for work, and for how much."""

import math
from collections import deque

# How often a partition is looked at when nothing is known to be due in it.
POLL_SECONDS = 0.25
_LEASES_PER_CALL = 16


class Claims:
    """Asks the partitions in turn, and leaves out those that have said when they will have work."""

    def __init__(self, partitions: list[str]) -> None:
        self._turn = deque(partitions)
        self._due = dict.fromkeys(partitions, 0.0)
        self._poll = dict.fromkeys(partitions, 0.0)

    def touch(self, partition: str) -> None:
        """This worker has done something that may have made work in `partition`."""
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

    def learn(self, partition: str, wait: float | None, now: float) -> None:
        self._due[partition] = math.inf if wait is None else now + wait
        # On a common beat, the looks share a round trip.
        self._poll[partition] = (now // POLL_SECONDS + 1) * POLL_SECONDS

    def next_time(self) -> float:
        return min(*self._due.values(), *self._poll.values())
