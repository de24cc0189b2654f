"""Seeds in Redis: those that wait, those that the crawl has, and those that it rejected."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress

from crawler.errors import CrawlerError
from crawler.frontier import keys
from crawler.frontier.commands import Command, command, script
from crawler.frontier.connection import Restarted
from crawler.frontier.crawl import Frontier
from crawler.frontier.parking import Parking
from crawler.seeds import Seed, describe

_REJECTIONS_KEPT = 1000


class SeedRegistry:
    """A crawl's seeds. One that is taken comes back after its lease unless it is finished."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier
        self._redis = frontier.redis
        self._taken = keys.taken(frontier.seeds_key)

    def push(self, seeds: Sequence[Seed]) -> None:
        key = self._frontier.seeds_key
        kind = self._redis.one(command("TYPE", key))
        if kind not in (b"none", b"list"):
            raise CrawlerError(f"{key} is a {kind.decode()}, not a list: add seeds with redis-cli")
        self._redis.all([command("RPUSH", key, seed.to_json()) for seed in seeds], replicate=True)

    def take(self, most: int) -> list[bytes]:
        """Seeds, under a lease that `finish` ends."""
        lease_ms = round(self._frontier.config.lease_seconds * 1000)
        take = script("take_seeds", self._frontier.seeds_key, self._taken, most, lease_ms)
        return list(self._redis.one(take))

    def finish(self, raw_seeds: Sequence[bytes], epoch: int) -> None:
        """If Redis has restarted since `epoch`, the lease is left to run out instead."""
        with suppress(Restarted):
            self._redis.attempt([command("ZREM", self._taken, *raw_seeds)], epoch=epoch)

    def discard_waiting(self) -> None:
        self._redis.all([command("UNLINK", key) for key in (self._frontier.seeds_key, self._taken)])

    def save(self, seeds: Sequence[Seed]) -> bool:
        """Keep `seeds`, and return whether the crawl had any of them with other options."""
        calls = [script("save_seed", self._frontier.keys.crawl, s.id, s.to_json()) for s in seeds]
        replies = self._redis.all(calls, replicate=True)
        for seed in compress(seeds, replies):
            # max_pages may be among the options that changed.
            Parking(self._frontier).release(seed.id)
            self._redis.replicate()
            self._redis.one(command("SREM", self._frontier.key("changed"), seed.to_json()))
        return any(replies)

    def lookup(self, seed_id: str) -> Command:
        return command("HGET", self._frontier.key("seeds"), seed_id)

    @staticmethod
    def read(reply: bytes | None) -> Seed | None:
        return Seed.model_validate_json(reply) if reply else None

    def get(self, seed_ids: Sequence[str]) -> list[Seed | None]:
        return list(map(self.read, self._redis.all(list(map(self.lookup, seed_ids)))))

    def mentioning(self, *texts: str) -> Iterator[Seed]:
        """The seeds whose JSON holds any of `texts`. Parsing is slow, so no other is parsed."""
        wanted, cursor = re.compile(b"|".join(re.escape(text.encode()) for text in texts)), None
        while cursor != b"0":
            scan = command("HSCAN", self._frontier.key("seeds"), cursor or 0, "COUNT", 2000)
            cursor, pairs = self._redis.one(scan)
            yield from map(Seed.model_validate_json, filter(wanted.search, pairs[1::2]))

    def reject(self, raw: bytes | str, cause: str) -> list[Command]:
        key = self._frontier.key("rejected")
        return [
            command("LPUSH", key, json.dumps({"seed": describe(raw), "error": cause})),
            command("LTRIM", key, 0, _REJECTIONS_KEPT - 1),
        ]

    def rejected(self) -> list[dict[str, str]]:
        return list(map(json.loads, self._redis.items(self._frontier.key("rejected"))))
