"""Notices when a pass is over. Each partition counts a seed's open entries, so that needs no scan.

The passes themselves are rows in the store.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from crawler.entries import Entry, Requeue
from crawler.frontier.blocks import LOOSE
from crawler.frontier.commands import Command, allow_oom, command, script
from crawler.frontier.crawl import Frontier
from crawler.frontier.queues import Admission, Pace
from crawler.frontier.shared import SharedState

SEEDS_A_ROUND = 200
# The queue of tasks. It stands where a host's name would.
TASKS = "(passes)"
_TASKS_AT_ONCE = Pace(0, 8)


class Quiet(NamedTuple):
    """A seed that has no entries left."""

    seed_id: str
    idle_since: dict[str, str]  # By partition, when its last entry there went.


def task_admission(task: Requeue) -> Admission:
    """Returns a task's way into the queue, where it counts as work of its seed."""
    # With the comma, no pause or drop of that seed parks it.
    entry = Entry("", f"{task.seed_id},", purpose=task, fresh=False)
    return Admission(TASKS, None, entry, 0, _TASKS_AT_ONCE)


class Passes:
    """The methods that return a command only build it. The others block."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier
        self._redis = frontier.redis

    def request_close(self, seed_id: str, now: float) -> Command:
        """Asks a worker to look whether a seed's pass is over, even if it never had an entry."""
        quiet = self._frontier.keys.partition(seed_id) + "quiet"
        return allow_oom("HSET", quiet, seed_id, round(now * 1000))

    def open_entries(self) -> Counter[str]:
        """Counts each seed's entries that are queued, leased or paused."""
        counts = Counter[str]()
        for prefix in self._frontier.keys.partitions:
            own = self._redis.fields(prefix + "open")
            counts.update({seed.decode(): int(entries) for seed, entries in own})
        return counts

    def has_room_for_tasks(self) -> bool:
        waiting = f"{self._frontier.keys.partition(TASKS)}work:{TASKS}"
        return int(self._redis.one(command("HLEN", waiting))) < SEEDS_A_ROUND

    def quiet(self) -> list[Quiet]:
        """Returns some seeds that have no entries. It clears the notes of those that have again.

        A seed has none if two sweeps find none, and no partition has fallen quiet in between.
        """
        prefixes = self._frontier.keys.partitions
        some = [command("HRANDFIELD", p + "quiet", SEEDS_A_ROUND) for p in prefixes]
        ids = list({seed.decode() for reply in self._redis.all(some) for seed in reply})
        if not (ids := ids[:SEEDS_A_ROUND]):
            return []
        first = self._sweep(ids)
        second = self._sweep(ids)
        quiet = list[Quiet]()
        busy = list[Quiet]()
        for seed_id, (is_open, idle_since) in first.items():
            if idle_since and second.get(seed_id) == (is_open, idle_since):
                (busy if is_open else quiet).append(Quiet(seed_id, idle_since))
        self.clear(busy)
        return quiet

    @contextmanager
    def claimed(self, seeds: Sequence[Quiet], holder: str) -> Iterator[list[Quiet]]:
        """Gives those of the seeds that no other worker is closing.

        That only saves work. Of two workers that close one pass, the store takes the first.
        """
        shared = SharedState(self._frontier)
        keys = {each.seed_id: self._frontier.key(f"closing:{each.seed_id}") for each in seeds}
        replies = self._redis.all([shared.lock(key, holder) for key in keys.values()])
        mine = [each for each, is_mine in zip(seeds, replies, strict=True) if is_mine]
        try:
            yield mine
        finally:
            self._redis.all([shared.unlock(keys[each.seed_id], holder) for each in mine])

    def end(self, seed_id: str) -> Command:
        return script("end_pass", self._frontier.keys.crawl, seed_id)

    def forget_passed(self, seed_id: str) -> list[Command]:
        """Deletes the notes of which other seeds' records this seed's pass has gone through."""
        return [command("UNLINK", f"{p}passed:{seed_id}") for p in self._frontier.keys.partitions]

    def clear(self, seeds: Sequence[Quiet]) -> None:
        """Takes their notes away, so that nobody looks at them until more of their entries go."""
        pairs: dict[str, list[str]] = defaultdict(list)
        for seed_id, idle_since in seeds:
            for prefix, moment in idle_since.items():
                pairs[prefix] += seed_id, moment
        self._redis.all([script("unless_changed", p + "quiet", *own) for p, own in pairs.items()])

    def _sweep(self, ids: list[str]) -> dict[str, tuple[bool, dict[str, str]]]:
        """Returns whether each seed has entries, and since when it has none in each partition.

        It returns nothing while some entries are not counted.
        """
        prefixes = self._frontier.keys.partitions
        asked = [
            each
            for prefix in prefixes
            # In this order, since an entry goes from the first to the second, and then the third.
            for each in (
                command("ZCOUNT", f"{prefix}shelf:{LOOSE}", "-inf", -1),
                command("HMGET", prefix + "open", *ids),
                command("HMGET", prefix + "quiet", *ids),
            )
        ]
        replies = self._redis.all(asked)
        if any(replies[::3]):
            return {}
        counts, moments = (zip(*replies[start::3], strict=True) for start in (1, 2))
        return {
            seed: (any(entries), {p: m.decode() for p, m in zip(prefixes, own, strict=True) if m})
            for seed, entries, own in zip(ids, counts, moments, strict=True)
        }
