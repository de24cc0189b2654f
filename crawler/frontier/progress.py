"""Which store a crawl in Redis belongs to, and how much of that store it has heard of."""

from typing import NamedTuple

from crawler.frontier.commands import Command, allow_oom, as_dict, command, script
from crawler.frontier.crawl import STORE, Frontier


class Progress(NamedTuple):
    """Redis's side of the counters in the store's `CrawlState`."""

    meta: dict[str, str]
    queued: int | None  # The last task that every partition has. None if one has lost its state.
    steered: int  # The last change to pauses and drops that every partition has carried out.
    has_partitions: bool  # Whether any partition was built from a store.
    has_quiet_seeds: bool

    @property
    def store_id(self) -> str | None:
        return self.meta.get(STORE)

    def counter(self, name: str) -> int:
        return int(self.meta.get(name, 0))


class ProgressNotes:
    """Reads and advances them. A note for a crawl that has been rebuilt since changes nothing."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier
        self._redis = frontier.redis

    def read(self) -> Progress:
        """Takes one round trip, unless Redis has lost the crawl."""
        prefixes = self._frontier.keys.partitions
        asked = [command("HMGET", p + "counts", "crawl", "tasks", "steered") for p in prefixes]
        asked += [command("EXISTS", p + "quiet") for p in prefixes]
        pairs, *replies = self._redis.all([command("HGETALL", self._frontier.key("meta")), *asked])
        if (meta := as_dict(pairs)).get("id") != self._frontier.meta["id"]:
            self._frontier.open()
            return self.read()
        ids, tasks, steered = zip(*replies[: len(prefixes)], strict=True)
        is_whole = set(ids) == {meta["id"].encode()}
        return Progress(
            meta,
            min(map(int, tasks)) if is_whole else None,
            min(int(number or 0) for number in steered),
            any(ids),
            any(replies[len(prefixes) :]),
        )

    def advance(self, counter: str, number: int, **with_it: object) -> Command:
        """Raises a counter of the crawl, and sets other fields with it. Empty ones are deleted."""
        pairs = (str(part) for pair in with_it.items() for part in pair)
        key = self._frontier.key("meta")
        crawl_id = self._frontier.meta["id"]
        return script("advance", key, "id", crawl_id, counter, number, *pairs)

    def note_queued(self, task: int) -> list[Command]:
        crawl_id = self._frontier.meta["id"]
        prefixes = self._frontier.keys.partitions
        return [script("advance", p + "counts", "crawl", crawl_id, "tasks", task) for p in prefixes]

    def open_partitions(self, queued: int) -> None:
        """Lets workers admit and claim. Until then, the partitions refuse both."""
        fields = "crawl", self._frontier.meta["id"], "tasks", queued
        prefixes = self._frontier.keys.partitions
        self._redis.all([allow_oom("HSET", prefix + "counts", *fields) for prefix in prefixes])

    def close_partitions(self) -> None:
        prefixes = self._frontier.keys.partitions
        self._redis.all([command("HDEL", p + "counts", "crawl", "tasks") for p in prefixes])
