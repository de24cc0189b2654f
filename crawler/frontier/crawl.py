"""A crawl as a whole: its fixed parameters, its workers, and its switches."""

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from crawler.config import Config
from crawler.errors import CrawlerError, Outage
from crawler.frontier import keys
from crawler.frontier.commands import Command, as_dict, command, script
from crawler.frontier.connection import Connection

# Covers the keys, the entries' text, the Bloom layout and `urls.request_key`.
FORMAT = 3
_SILENCE_MS = 5000
_LOCK_MS = 60_000


class Tally(NamedTuple):
    """How many seeds wait, and how many entries are at each stage."""

    seeds: int
    queued: int
    leased: int
    admitted: int
    done: int

    @property
    def empty(self) -> bool:
        return not (self.seeds or self.queued or self.leased)


class Pulse(NamedTuple):
    """The crawl's switches, and the latest heartbeat of each living worker."""

    meta: dict[str, str]
    workers: list[dict[str, Any]]


class Frontier:
    """One crawl's state in Redis. Every method blocks, and raises Outage while Redis is away."""

    def __init__(self, config: Config, seeds_key: str | None = None) -> None:
        self.config = config
        self.redis = Connection(config)
        self.seeds_key = seeds_key or config.seeds_key
        self.keys = keys.Keys(config.crawl_name)
        self.meta: dict[str, str] = {}
        self._lock_owner: str | None = None

    def open(self) -> "Frontier":
        """Create the crawl, or adopt the parameters of the one that is there."""
        wanted = {
            "format": FORMAT,
            "id": secrets.token_hex(8),
            "partitions": self.config.partitions,
            "bloom_capacity": self.config.bloom_capacity,
            "bloom_error_rate": self.config.bloom_error_rate,
        }
        pairs = [part for pair in wanted.items() for part in pair]
        meta = as_dict(self.redis.one(script("create", self.key("meta"), *pairs)))
        if int(meta["format"]) > FORMAT:
            raise CrawlerError(
                f"crawl {self.config.crawl_name!r} has format {meta['format']} in Redis, and "
                f"this version reads up to {FORMAT}: upgrade crawler"
            )
        self.keys = keys.Keys(self.config.crawl_name, int(meta["partitions"]))
        self.meta = meta
        if int(meta["format"]) < FORMAT:
            from crawler.frontier.upgrade import upgrade

            upgrade(self)
        return self

    def key(self, name: str) -> str:
        return self.keys.crawl + name

    def pulse(self, worker: str | None = None, state: dict[str, Any] | None = None) -> Pulse:
        """The switches and the living workers; a worker that gives its name counts as one."""
        beat = (worker, _SILENCE_MS, json.dumps(state)) if worker else ()
        meta, workers = self.redis.one(script("heartbeat", self.keys.crawl, *beat))
        return Pulse(as_dict(meta), [json.loads(state) for state in workers])

    def leave(self, worker: str) -> None:
        self.redis.one(command("HDEL", self.key("workers"), worker))

    def switch(self, name: str, on: bool) -> bool:
        """Set a flag in the crawl's meta. Returns whether that changed it."""
        args = ("HSET", self.key("meta"), name, 1) if on else ("HDEL", self.key("meta"), name)
        return bool(self.redis.one(command(*args)))

    def note(self, name: str, value: str) -> None:
        self.redis.one(command("HSET", self.key("meta"), name, value))

    def advance(self, counter: str) -> None:
        self.redis.one(command("HINCRBY", self.key("meta"), counter, 1))

    def now(self) -> float:
        seconds, microseconds = self.redis.one(Command(self.keys.crawl, ("TIME",)))
        return int(seconds) + int(microseconds) // 1000 / 1000

    def tally(self) -> Tally:
        seeds = script("count_seeds", self.seeds_key, keys.taken(self.seeds_key))
        partitions = [script("tally", prefix) for prefix in self.keys.partitions]
        waiting, *counts = self.redis.all([seeds, *partitions])
        return Tally(waiting, *map(sum, zip(*counts, strict=True)))

    def drained(self) -> bool:
        """One sweep can miss work that moves between partitions, but then `admitted` moves too."""
        first = self.tally()
        return first.empty and self.tally() == first

    def eviction_warning(self) -> str | None:
        for server in self.redis.servers():
            policy = server.get("maxmemory_policy", "noeviction")
            if policy != "noeviction":
                return (
                    f"Redis has maxmemory-policy {policy}, so it may drop the crawl's keys "
                    "when it is full: set it to noeviction"
                )
        return None

    def delete(self, pattern: str | None = None) -> None:
        """Delete the keys that match, by default all but the seeds that wait."""
        for found in self.redis.scan(pattern or self.keys.pattern):
            if self._lock_owner and not self._hold_lock(self._lock_owner, _LOCK_MS):
                raise Outage("another worker has joined while the crawl was being deleted")
            # The meta goes last: until then, workers find the crawl as it was, paused or not.
            kept = self.key("lock"), self.key("meta")
            self.redis.unlink(key for key in found if key not in kept)
        if pattern is None:
            self.redis.one(command("UNLINK", self.key("meta")))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other workers from joining or leaving. A dead owner's lock runs out."""
        owner = secrets.token_hex(8)
        while not self._hold_lock(owner, _LOCK_MS):
            time.sleep(0.05)
        self._lock_owner = owner
        try:
            yield
        finally:
            self._lock_owner = None
            self._hold_lock(owner, 0)

    def _hold_lock(self, owner: str, milliseconds: int) -> bool:
        return bool(self.redis.one(script("lock", self.key("lock"), owner, milliseconds)))
