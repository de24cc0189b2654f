"""Links that are set aside and never dropped: suspected traps, and those past `max_pages`."""

from collections import Counter
from typing import NamedTuple

from crawler.frontier.commands import Command, as_dict, command, script
from crawler.frontier.crawl import Frontier


class Parked(NamedTuple):
    """The links that are parked under one label."""

    label: str
    pattern: str | None  # None where the label is a seed that is over its budget.
    links: int


class Parking:
    """Decides what is parked, lists it, and returns it to the host queues."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier

    def judge(self, host: str, label: str, pattern: str, marks: bytes, needed: int) -> Command:
        partition = self._frontier.keys.partition(host)
        return script("judge", partition, host, label, pattern, marks, needed)

    def spend(self, seed: str, key: bytes) -> Command:
        return script("spend", self._frontier.keys.crawl, seed, key[:8])

    def summary(self) -> list[Parked]:
        prefixes = self._frontier.keys.partitions
        asked = [command("HGETALL", p + name) for p in prefixes for name in ("parked", "patterns")]
        replies = list(map(as_dict, self._frontier.redis.all(asked)))
        patterns = {label: text for reply in replies[1::2] for label, text in reply.items()}
        counts: Counter[str] = Counter()
        for reply in replies[::2]:
            counts.update({label: int(links) for label, links in reply.items()})
        return [Parked(label, patterns.get(label), n) for label, n in counts.most_common()]

    def release(self, label: str) -> int:
        calls = [script("unpark", prefix, label) for prefix in self._frontier.keys.partitions]
        total = 0
        while moved := sum(self._frontier.redis.all(calls)):
            total += moved
        return total
