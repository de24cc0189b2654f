"""A crawl as a whole: its fixed parameters, its workers, and its switches."""

import json
import secrets
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any, NamedTuple

from crawler.config import Config
from crawler.errors import CrawlerError, RedisOutage
from crawler.frontier import keys
from crawler.frontier.commands import Command, allow_oom, as_dict, command, script
from crawler.frontier.connection import Connection

# Covers the keys, the entries' text, the Bloom layout and `urls.request_key`.
FORMAT = 4
# Fields of the crawl's meta.
STORE = "store"  # The id of the crawl in the store that it belongs to, or one of the next two.
NO_STORE = "none"  # Under the add-on.
HANDOVER = "handover"  # Until a store has taken over from an earlier version's Redis.
RESTORED = "restored"  # The crawl was rebuilt from a store that had records.
CACHES = "caches"  # When it goes up, workers drop what they remember.
_SILENCE_MS = 5000
_LOCK_MS = 60_000
_TURN_MS = 5000


class Tally(NamedTuple):
    """How many seeds wait, and how many entries are at each stage."""

    seeds: int
    queued: int
    leased: int
    admitted: int
    done: int
    quiet: int  # Seeds whose pass may be over, and has not had its event.
    tasks: int  # What the store has been asked to do, and has not reached the queue.

    @property
    def empty(self) -> bool:
        return not (self.seeds or self.queued or self.leased or self.tasks)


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
        # Whether Redis is of no use until it has been built from a store. Not so under the add-on.
        self.needs_store = False
        self._name = secrets.token_hex(8)
        self._lock_owner: str | None = None

    def open(self) -> "Frontier":
        """Creates the crawl, or adopts the parameters of the one that is there."""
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
            resolve_name("crawler.upgrade.redis:upgrade")(self)
        return self

    def key(self, name: str) -> str:
        return self.keys.crawl + name

    def pulse(self, worker: str | None = None, state: dict[str, Any] | None = None) -> Pulse:
        """Returns the switches and the living workers. One that gives its name is among them."""
        beat = (worker, _SILENCE_MS, json.dumps(state)) if worker else ()
        meta, workers = self.redis.one(script("heartbeat", self.keys.crawl, *beat))
        return Pulse(as_dict(meta), [json.loads(state) for state in workers])

    def leave(self, worker: str) -> None:
        self.redis.one(command("HDEL", self.key("workers"), worker))

    def switch(self, name: str, on: bool) -> bool:
        """Sets a flag in the crawl's meta. Returns whether that changed it."""
        args = ("HSET", self.key("meta"), name, 1) if on else ("HDEL", self.key("meta"), name)
        return bool(self.redis.one(allow_oom(*args)))

    def note(self, name: str, value: str) -> None:
        self.redis.one(allow_oom("HSET", self.key("meta"), name, value))

    def advance(self, counter: str) -> None:
        self.redis.one(allow_oom("HINCRBY", self.key("meta"), counter, 1))

    def now(self) -> float:
        seconds, microseconds = self.redis.one(Command(self.keys.crawl, ("TIME",)))
        return int(seconds) + int(microseconds) // 1000 / 1000

    def tally(self) -> Tally:
        seeds = script("count_seeds", self.seeds_key, keys.taken(self.seeds_key))
        partitions = [script("tally", prefix) for prefix in self.keys.partitions]
        asked = command("HMGET", self.key("meta"), STORE, "tasks", "is_recrawling")
        waiting, of_store, *counts = self.redis.all([seeds, asked, *partitions])
        store_id, last_task, is_recrawling = of_store
        *sums, heard_of = zip(*counts, strict=True)
        queued, leased, admitted, done, quiet = map(sum, sums)
        tasks = max(int(last_task or 0) - min(heard_of), 0) + bool(is_recrawling)
        if store_id in (None, NO_STORE.encode()):
            tasks = int(self.needs_store)  # Its rebuilding is still to come.
        return Tally(waiting, queued, leased, admitted, done, quiet, tasks)

    def drained(self) -> bool:
        """Whether nothing is left to do."""
        # One sweep can miss work that moves between partitions, but then `admitted` moves too.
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

    def delete(self, pattern: str | None = None, keep: Collection[str] = ()) -> None:
        """Deletes the keys that match, by default all but the seeds that wait.

        `keep` names keys of the crawl's own slot to leave.
        """
        # The meta goes last: until then, workers find the crawl as it was, paused or not.
        kept = {self.key(name) for name in ("lock", "meta", *keep)}
        for found in self.redis.scan(pattern or self.keys.pattern):
            self.renew_lock()
            self.redis.unlink(key for key in found if key not in kept)
        if pattern is None and "meta" not in keep:
            self.redis.unlink([self.key("meta")])

    @contextmanager
    def turn(self, job: str) -> Iterator[bool]:
        """Says whether this process may do a job that others would otherwise do twice.

        Only a few calls to Redis may be made during a turn, since it runs out in seconds.
        """
        key = self.key(f"turn:{job}")
        holder = secrets.token_hex(8)
        is_mine = bool(self.redis.one(script("lock", key, holder, _TURN_MS)))
        try:
            yield is_mine
        finally:
            if is_mine:
                self.redis.one(script("lock", key, holder, 0))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps others from joining, leaving or rebuilding. A dead owner's lock runs out."""
        if self._lock_owner == (owner := f"{self._name}.{threading.get_ident()}"):
            yield
            return
        while not self._hold_lock(owner, _LOCK_MS):
            time.sleep(0.05)
        self._lock_owner = owner
        try:
            yield
        finally:
            self._lock_owner = None
            self._hold_lock(owner, 0)

    def renew_lock(self) -> None:
        """Keeps the lock, and raises if it has run out. Long work under `locked` calls this."""
        if self._lock_owner and not self._hold_lock(self._lock_owner, _LOCK_MS):
            raise RedisOutage("another worker has joined while the crawl was being changed")

    def _hold_lock(self, owner: str, milliseconds: int) -> bool:
        return bool(self.redis.one(script("lock", self.key("lock"), owner, milliseconds)))
