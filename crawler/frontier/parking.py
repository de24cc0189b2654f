"""Links that are set aside, and never lost. Each waits under a label that says why."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from crawler.entries import Entry
from crawler.frontier.bloom import BloomFilter, bloom_hash
from crawler.frontier.commands import Command, as_dict, command, script
from crawler.frontier.crawl import Frontier


class Why(StrEnum):
    """A label is one of these and an id, with a colon between. A trap's and a budget's is bare."""

    TRAP = "trap"  # The id is its pattern's.
    VIEW = "v"  # The same.
    BUDGET = "budget"  # The id is its seed's, which has used up `max_pages`.
    RULES = "r"  # The id is its seed's, whose options have changed since it was queued.
    PAUSE = "p"  # Such links still count as queued.
    DROP = "d"

    def label(self, name: str) -> str:
        return name if self in (Why.TRAP, Why.BUDGET) else f"{self}:{name}"


class Parked(NamedTuple):
    """The links that are parked under one label."""

    label: str
    pattern: str | None  # Of a trap or a view.
    links: int

    @property
    def why(self) -> Why:
        prefix, colon, _ = self.label.partition(":")
        return Why(prefix) if colon else Why.TRAP if self.pattern else Why.BUDGET


class Parking:
    """Decides what is parked, lists it, and returns it to the host queues."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier

    def judge(self, host: str, patterns: dict[str, str], marks: bytes, needed: int) -> Command:
        """`patterns` are by their labels."""
        pairs = (part for pair in patterns.items() for part in pair)
        return script("judge", self._frontier.keys.partition(host), host, marks, needed, *pairs)

    def judge_view(
        self,
        host: str,
        pattern: tuple[str, str],
        verdict: str,
        marks: bytes = b"",
        needed: int = 1,
        link_keys: Iterable[bytes] = (),
    ) -> Command:
        """`pattern` is a label and a text."""
        partition, bloom = self._frontier.keys.partition(host), BloomFilter(self._frontier)
        page = verdict, marks, needed, *map(bloom_hash, link_keys)
        return script("judge_view", partition, *bloom.parameters, host, *pattern, *page)

    def spend(self, entry: Entry) -> Command:
        prefix, is_own = self._frontier.keys.crawl, int(entry.depth == 0)
        return script("spend", prefix, entry.seed_id, entry.key[:8], is_own)

    def count(self, labels: Sequence[str]) -> Counter[str]:
        """Returns how many links are parked under each."""
        prefixes, counts = self._frontier.keys.partitions, Counter[str]()
        asked = [command("HMGET", prefix + "parked", *labels) for prefix in prefixes]
        for reply in self._frontier.redis.all(asked) if labels else ():
            counts.update({label: int(n) for label, n in zip(labels, reply, strict=True) if n})
        return counts

    def patterns_on(self, hosts: Iterable[str]) -> dict[str, list[str]]:
        """Returns the labels of the traps and views of each host."""
        labels: dict[str, list[str]] = {host: [] for host in hosts}
        prefixes = set(map(self._frontier.keys.partition, labels))
        for reply in self._frontier.redis.all(
            [command("HGETALL", p + "patterns") for p in prefixes]
        ):
            for label, pattern in as_dict(reply).items():
                labels.get(pattern.partition("/")[0], []).append(label)
        return labels

    def summary(self) -> list[Parked]:
        prefixes = self._frontier.keys.partitions
        asked = [command("HGETALL", p + name) for p in prefixes for name in ("parked", "patterns")]
        replies = list(map(as_dict, self._frontier.redis.all(asked)))
        patterns = {label: text for reply in replies[1::2] for label, text in reply.items()}
        counts: Counter[str] = Counter()
        for reply in replies[::2]:
            counts.update({label: int(links) for label, links in reply.items()})
        return [Parked(label, patterns.get(label), n) for label, n in counts.most_common()]

    def release(self, *labels: str) -> int:
        prefixes = self._frontier.keys.partitions
        calls = [script("unpark", prefix, label) for label in labels for prefix in prefixes]
        total = 0
        while calls:
            moved = self._frontier.redis.all(calls)
            total += sum(moved)
            calls = [call for call, links in zip(calls, moved, strict=True) if links]
        return total

    def pardon(self, hosts: Iterable[str]) -> None:
        """Forget the scores of these hosts' patterns, and release their links."""
        keys, names = self._frontier.keys, set(hosts)
        self._frontier.redis.unlink(f"{keys.partition(host)}barren:{host}" for host in names)
        theirs = (p for p in self.summary() if p.pattern and p.pattern.partition("/")[0] in names)
        self.release(*(parked.label for parked in theirs))
