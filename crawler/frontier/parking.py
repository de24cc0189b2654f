"""Links that are set aside, and never lost. Each waits under a label that says why."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from crawler.entries import Entry
from crawler.frontier.blocks import LOOSE, Blocks
from crawler.frontier.bloom import BloomFilter, bloom_hash
from crawler.frontier.commands import Command, as_dict, command, script
from crawler.frontier.crawl import Frontier
from crawler.omissions import Omission

_KEYS_AT_A_TIME = 2000


class Parked(NamedTuple):
    """The links that are parked under one label."""

    label: str
    pattern: str | None  # Of a trap or a view.
    links: int

    @property
    def reason(self) -> Omission:
        return Omission.of_label(self.label, has_pattern=bool(self.pattern))


class Parking:
    """Decides what is parked, lists it, and returns it to the host queues."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier

    def judge(
        self, host: str, patterns: dict[str, str], fingerprints: bytes, needed: int
    ) -> Command:
        """Scores a page's `patterns`, which are by their labels."""
        pairs = (part for pair in patterns.items() for part in pair)
        return script(
            "judge", self._frontier.keys.partition(host), host, fingerprints, needed, *pairs
        )

    def judge_view(
        self,
        host: str,
        pattern: tuple[str, str],
        verdict: str,
        fingerprints: bytes = b"",
        needed: int = 1,
        link_keys: Iterable[bytes] = (),
    ) -> Command:
        """Scores a view's `pattern`, which is a label and a text."""
        partition = self._frontier.keys.partition(host)
        bloom = BloomFilter(self._frontier)
        page = verdict, fingerprints, needed, *map(bloom_hash, link_keys)
        return script("judge_view", partition, *bloom.parameters, host, *pattern, *page)

    def spend(self, entry: Entry) -> Command:
        prefix = self._frontier.keys.crawl
        is_own = int(entry.depth == 0)
        return script("spend", prefix, entry.seed_id, entry.key[:8], is_own)

    def count(self, labels: Sequence[str]) -> Counter[str]:
        """Returns how many links are parked under each."""
        prefixes = self._frontier.keys.partitions
        counts = Counter[str]()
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

    def keys_under(self, label: str, blocks: Blocks, partition: str) -> Iterator[tuple[str, bytes]]:
        """Yields the host and the key of each link that a partition has parked under a label."""
        listed = self._frontier.redis.items(f"{partition}parked:{label}")
        tickets = (ticket.split(b"\n")[1:] for ticket in listed)
        for host, text in chain(tickets, blocks.tickets(partition, LOOSE + label)):
            yield host.decode(), Entry.decode(text.decode()).key

    def discard(self, labels: Iterable[str], blocks: Blocks) -> None:
        """Deletes the links under these labels, and makes them count as new again."""
        redis = self._frontier.redis
        bloom = BloomFilter(self._frontier)
        for label in self.count(list(labels)):
            for partition in self._frontier.keys.partitions:
                keys = self.keys_under(label, blocks, partition)
                while batch := list(islice(keys, _KEYS_AT_A_TIME)):
                    redis.all(bloom.set_seen(batch, is_seen=False), replicate=True)
                redis.one(script("discard_parked", partition, label))

    def forget_patterns(self, hosts: Iterable[str]) -> None:
        """Forgets the scores of these hosts' patterns, and releases their links."""
        keys = self._frontier.keys
        names = set(hosts)
        self._frontier.redis.unlink(f"{keys.partition(host)}barren:{host}" for host in names)
        theirs = (p for p in self.summary() if p.pattern and p.pattern.partition("/")[0] in names)
        self.release(*(parked.label for parked in theirs))
