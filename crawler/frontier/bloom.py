"""The shared Bloom filter, seen from Python. Its layout is in lua/bloom.lua."""

import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

import mmh3

from crawler.frontier.commands import Command, command, script
from crawler.frontier.crawl import Frontier

_KEYS_A_CALL = 100


class BloomSize(NamedTuple):
    """How full the filter is."""

    urls: int
    bytes: int
    error_rate: float  # The chance that a new URL is taken for a seen one, as things stand.


def bloom_hash(key: bytes) -> bytes:
    return mmh3.mmh3_x64_128_digest(key)


class BloomFilter:
    """Calls a new URL seen at most at the crawl's error rate. Once URLs have been forgotten, it
    may call a seen one new as seldom, and otherwise never.
    """

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier

    @property
    def parameters(self) -> tuple[float, str]:
        meta = self._frontier.meta
        return int(meta["bloom_capacity"]) / int(meta["partitions"]), meta["bloom_error_rate"]

    def test_and_add(self, host: str, key: bytes) -> Command:
        return script(
            "seen", self._frontier.keys.partition(host), *self.parameters, bloom_hash(key)
        )

    def set_seen(self, hosts_and_keys: Iterable[tuple[str, bytes]], is_seen: bool) -> list[Command]:
        """Makes these keys count as seen, or as new again."""
        hashes: dict[str, list[bytes]] = defaultdict(list)
        for host, key in hosts_and_keys:
            hashes[self._frontier.keys.partition(host)].append(bloom_hash(key))
        name = "seen" if is_seen else "unsee"
        return [
            script(name, partition, *self.parameters, *own[start : start + _KEYS_A_CALL])
            for partition, own in hashes.items()
            for start in range(0, len(own), _KEYS_A_CALL)
        ]

    def clear(self) -> None:
        keys = self._frontier.keys
        self._frontier.delete(keys.pattern + "}:bloom:*")
        for prefix in keys.partitions:
            forget = command("DEL", prefix + "layers"), command("HDEL", prefix + "counts", "fill")
            self._frontier.redis.all(forget)

    def size(self) -> BloomSize:
        asked = []
        for prefix in self._frontier.keys.partitions:
            asked += [command("LRANGE", prefix + "layers", 0, -1)]
            asked += [command("HGET", prefix + "counts", "fill")]
        replies = self._frontier.redis.all(asked)
        total = size = 0
        weighted_rate = 0.0
        for layers, last_fill in zip(replies[::2], replies[1::2], strict=True):
            keys_in_it = 0
            rate = 0.0
            for number, layer in enumerate(layers, 1):
                blocks, bits, hashes, capacity = map(int, layer.split())
                fill = int(last_fill) if number == len(layers) else capacity
                keys_in_it += fill
                size += blocks * bits // 8
                rate += _error_rate(fill / blocks, bits, hashes)
            total += keys_in_it
            weighted_rate += keys_in_it * rate
        return BloomSize(total, size, weighted_rate / total if total else 0.0)


def _error_rate(keys: float, bits: int, hashes: int) -> float:
    """Returns the error rate of blocks with so many keys on average.

    Three loads stand for their spread.
    """
    spread = math.sqrt(3 * keys)
    loads = max(keys - spread, 0), *[keys] * 4, keys + spread
    return fmean((1 - math.exp(-hashes * load / bits)) ** hashes for load in loads)
