"""A crawl as a whole: its fixed parameters, its workers, and its switches."""

import json
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from crawler.config import Config
from crawler.errors import CrawlerError, Outage
from crawler.frontier import keys
from crawler.frontier.commands import Command, anyway, as_dict, command, script
from crawler.frontier.connection import Connection

# Covers the keys, the entries' text, the Bloom layout and `urls.request_key`.
FORMAT = 3
# Fields of the crawl's meta.
UNPAIRED = "unpaired"  # It says "new" or "upgraded" until Redis and the store have compared seeds.
RESTORED = "restored"  # The crawl was rebuilt from the store.
PASS_OF_ALL = "pass_of_all"  # While `recrawl` of all seeds goes on.
_SILENCE_MS = 5000
_LOCK_MS = 60_000


class Tally(NamedTuple):
    """How many seeds wait, and how many entries are at each stage."""

    seeds: int
    queued: int
    leased: int
    admitted: int
    done: int
    quiet: int  # Seeds whose pass may be over, and has not had its event.
    passes: int  # Those that are asked for, and have not begun.

    @property
    def empty(self) -> bool:
        return not (self.seeds or self.queued or self.leased or self.passes)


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
            UNPAIRED: "new",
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
        return bool(self.redis.one(anyway(*args)))

    def note(self, name: str, value: str) -> None:
        self.redis.one(anyway("HSET", self.key("meta"), name, value))

    def advance(self, counter: str) -> None:
        self.redis.one(anyway("HINCRBY", self.key("meta"), counter, 1))

    def now(self) -> float:
        seconds, microseconds = self.redis.one(Command(self.keys.crawl, ("TIME",)))
        return int(seconds) + int(microseconds) // 1000 / 1000

    def tally(self) -> Tally:
        seeds = script("count_seeds", self.seeds_key, keys.taken(self.seeds_key))
        partitions = [script("tally", prefix) for prefix in self.keys.partitions]
        asked = command("ZCOUNT", self.key("due"), "-inf", 0)
        of_all = command("HEXISTS", self.key("meta"), PASS_OF_ALL)
        waiting, some, every, *counts = self.redis.all([seeds, asked, of_all, *partitions])
        queued, leased, admitted, done, quiet = map(sum, zip(*counts, strict=True))
        return Tally(waiting, queued, leased, admitted, done, quiet, some + every)

    def drained(self) -> bool:
        """One sweep can miss work that moves between partitions, but then `admitted` moves too."""
        first = self.tally()
        return first.empty and self.tally() == first

    def finished(self) -> bool:
        """Whether it is drained, and every pass has had its event."""
        first = self.tally()
        return first.empty and not first.quiet and self.tally() == first

    def event(self, fields: Mapping[str, object], most: int | None = None) -> Command:
        """Adds to `NAME:events`. Its reply is None, or why Redis has refused."""
        pairs = (str(part) for pair in fields.items() for part in pair)
        return script("event", self.keys.events, most or self.config.events_kept, *pairs)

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
            self.renew_lock()
            # The meta goes last: until then, workers find the crawl as it was, paused or not.
            kept = self.key("lock"), self.key("meta")
            self.redis.unlink(key for key in found if key not in kept)
        if pattern is None:
            self.redis.unlink([self.key("meta")])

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

    def renew_lock(self) -> None:
        """Long work under `locked` calls this now and then."""
        if self._lock_owner and not self._hold_lock(self._lock_owner, _LOCK_MS):
            raise Outage("another worker has joined while the crawl was being changed")

    def _hold_lock(self, owner: str, milliseconds: int) -> bool:
        return bool(self.redis.one(script("lock", self.key("lock"), owner, milliseconds)))
