"""Seeds in Redis: those that are pushed, the copies of the store's, and those that are rejected."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from crawler.errors import CrawlerError
from crawler.frontier import keys
from crawler.frontier.commands import Command, command, script
from crawler.frontier.connection import Restarted
from crawler.frontier.crawl import Frontier
from crawler.frontier.shared import MISREAD_NAME, SharedState
from crawler.seeds.options import SeedError
from crawler.seeds.seed import Seed, describe, url_and_tag

T = TypeVar("T")
REJECTIONS_KEPT = 1000
_SEEDS_A_CALL = 250


class Secrets(NamedTuple):
    """The options of a seed that the store must not hold."""

    stamp: str  # The seed's row has the same, so that the secrets of another version are not used.
    options: dict[str, Any]


class SeedCopy(NamedTuple):
    """A seed as workers read it."""

    id: str
    json: str
    login_key: str
    spent_pages: int = 0


class SeedRegistry:
    """Every method blocks, but for those that return commands."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier
        self._redis = frontier.redis
        self._taken = keys.taken(frontier.seeds_key)
        self._options = keys.waiting_options(frontier.seeds_key)

    def push(self, seeds: Sequence[Seed]) -> None:
        key = self._frontier.seeds_key
        kind = self._redis.one(command("TYPE", key))
        if kind not in (b"none", b"list"):
            raise CrawlerError(f"{key} is a {kind.decode()}, not a list: add seeds with redis-cli")
        batches = _batches([seed.model_dump_json(exclude_unset=True) for seed in seeds])
        calls = [script("push_seeds", key, self._options, *batch) for batch in batches]
        self._redis.all(calls, replicate=True)

    def take(self, most: int) -> list[bytes]:
        """Takes pushed seeds under a lease. They come back unless `finish` ends it."""
        lease_ms = round(self._frontier.config.lease_seconds * 1000)
        key = self._frontier.seeds_key
        take = script("take_seeds", key, self._taken, most, lease_ms, self._options)
        return list(self._redis.one(take))

    def finish(self, raw_seeds: Sequence[bytes], epoch: int) -> None:
        """Ends their lease, unless Redis has restarted since `epoch`."""
        with suppress(Restarted):
            self._redis.attempt([command("ZREM", self._taken, *raw_seeds)], epoch=epoch)

    def discard_waiting(self) -> None:
        self._redis.unlink([self._frontier.seeds_key, self._taken, self._options])

    def discard_pushed(self, seed_ids: Sequence[str]) -> None:
        """Takes seeds out of the last thousand that wait."""
        key = self._frontier.seeds_key
        if self._redis.one(command("TYPE", key)) == b"list":
            raw = command("LRANGE", key, -1000, -1)
            peek = script("peek_seeds", key, 1000, self._options)
            for kept, whole in zip(*self._redis.all([raw, peek]), strict=False):
                with suppress(SeedError):
                    if Seed.parse(whole).id in seed_ids:
                        self._redis.one(command("LREM", key, 0, kept))

    def secrets(self, seed_ids: Sequence[str]) -> dict[str, Secrets]:
        key = self._frontier.key("secrets")
        replies = self._redis.all([command("HGET", key, seed_id) for seed_id in seed_ids])
        pairs = zip(seed_ids, replies, strict=True)
        return {seed_id: Secrets(*json.loads(text)) for seed_id, text in pairs if text}

    def keep_secrets(self, secrets: Mapping[str, Secrets | None]) -> None:
        """Keeps them by seed. None deletes a seed's."""
        key = self._frontier.key("secrets")
        calls = [
            command("HSET", key, id_, json.dumps(own)) if own else command("HDEL", key, id_)
            for id_, own in secrets.items()
        ]
        if calls:
            self._redis.all(calls, replicate=True)

    def copy(self, seeds: Sequence[SeedCopy], revision: int) -> list[Command]:
        """Keeps copies that are as of this revision of the store, unless Redis has passed it."""
        prefix = self._frontier.keys.crawl
        crawl_id = self._frontier.meta["id"]
        return [
            script("copy_seeds", prefix, crawl_id, revision, *(v for seed in some for v in seed))
            for some in _batches(seeds)
        ]

    def delete(self, seed_id: str, revision: int) -> list[Command]:
        """Deletes a seed's copy and its counts, as `copy` keeps one."""
        frontier = self._frontier
        forget = script("forget_seed", frontier.keys.crawl, frontier.meta["id"], revision, seed_id)
        return [forget, SharedState(frontier).forget_refused(seed_id)]

    def count(self) -> int:
        return int(self._redis.one(command("HLEN", self._frontier.key("seeds"))))

    def lookup(self, *seed_ids: str) -> Command:
        return script("get_seeds", self._frontier.keys.crawl, *seed_ids)

    @staticmethod
    def read(reply: list[bytes | None]) -> list[Seed | None]:
        return [Seed.model_validate_json(text) if text else None for text in reply]

    def get(self, seed_ids: Sequence[str]) -> list[Seed | None]:
        replies = self._redis.all([self.lookup(*batch) for batch in _batches(seed_ids)])
        return [seed for reply in replies for seed in self.read(reply)]

    def waiting(self) -> Iterator[Seed]:
        """Yields the last thousand of the pushed seeds that no worker has taken yet."""
        for raw in self._redis.one(
            script("peek_seeds", self._frontier.seeds_key, 1000, self._options)
        ):
            with suppress(SeedError):
                yield Seed.parse(raw)

    def busy_hosts(self) -> Iterator[str]:
        """Yields each host on which a seed has entries."""
        for names in self._redis.scan(self._frontier.keys.pattern + "}:work:*"):
            yield from (name.partition("}:work:")[2] for name in names)

    def refused(self) -> dict[str, dict[str, int]]:
        """Counts the refused links by seed and reason."""
        return {seed.decode(): refusals_in(counts) for seed, counts in self._scan("refused_by")}

    def _scan(self, name: str) -> Iterator[tuple[bytes, bytes]]:
        return self._redis.fields(self._frontier.key(name))

    def reject(self, raw: bytes | str, cause: str) -> list[Command]:
        key = self._frontier.key("rejected")
        return [
            command("LPUSH", key, json.dumps({"seed": describe(raw), "error": cause})),
            command("LTRIM", key, 0, REJECTIONS_KEPT - 1),
            self._frontier.event({"event": "rejected", **url_and_tag(raw), "cause": cause}),
        ]

    def rejected(self) -> list[dict[str, str]]:
        return list(map(json.loads, self._redis.items(self._frontier.key("rejected"))))


def refusals_in(counts: bytes | None) -> dict[str, int]:
    """Reads a seed's field of `refused_by`."""
    return {why: links for why, links in json.loads(counts or "{}").items() if why != MISREAD_NAME}


def _batches(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[start : start + _SEEDS_A_CALL] for start in range(0, len(items), _SEEDS_A_CALL)]
