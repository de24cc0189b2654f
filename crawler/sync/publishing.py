"""Copies what the store owns to Redis: seeds, the events of passes, and pauses and drops.

Any process may publish, and one that is cut short leaves the rest to the next. Nothing ever goes
the other way.
"""

import logging
import time
from collections.abc import Sequence

from crawler import urls
from crawler.errors import RedisBehind, RedisOutage
from crawler.frontier.blocks import Blocks
from crawler.frontier.commands import Command, command, script
from crawler.frontier.crawl import Frontier
from crawler.frontier.holds import Holds
from crawler.frontier.parking import Parking
from crawler.frontier.passes import Passes
from crawler.frontier.progress import Progress, ProgressNotes
from crawler.frontier.seeds import SeedCopy, SeedRegistry
from crawler.frontier.shared import SharedState
from crawler.holds import labels_of_seed
from crawler.seeds.seed import Seed
from crawler.store.blocks import StoredBlocks
from crawler.store.crawls import CrawlState, StoredCrawl
from crawler.store.passes import Pass, StoredPasses
from crawler.store.records import Store
from crawler.store.seeds import StoredSeed, StoredSeeds
from crawler.sync.seeds import whole_seeds

logger = logging.getLogger("crawler.worker")
_AT_A_TIME = 1000
_TURN_SECONDS = 0.02
# An event takes about a twentieth of this, so the stream stays a small part of Redis.
_MEMORY_FOR_EACH_EVENT = 2000
_FEWEST_EVENTS = 1000


class Publisher:
    """Brings Redis up to the store's revision. pairing.py makes sure first that the two fit."""

    def __init__(self, frontier: Frontier, store: Store) -> None:
        self._frontier = frontier
        self._store = store
        self._redis = frontier.redis
        self._notes = ProgressNotes(frontier)
        self._registry = SeedRegistry(frontier)
        self._crawl = StoredCrawl(store)
        self.refused_events: str | None = None  # Why Redis has not taken the latest events.

    def publish(self, is_rebuilding: bool = False) -> None:
        """Returns once Redis has all that the store had at the call."""
        state = self._crawl.state()
        while True:
            progress = self._notes.read()
            is_unfit = progress.store_id != state.id and not is_rebuilding
            if is_unfit or progress.counter("revision") < state.published:
                raise RedisBehind("Redis has lost some of its state, and is being rebuilt")
            if not self.step(progress, state):
                return

    def step(self, progress: Progress, state: CrawlState) -> bool:
        """Publishes a batch of what is missing, and returns whether anything was."""
        if min(progress.steered, progress.counter("steering")) < state.steering:
            self._steer(state)
        elif progress.counter("revision") < state.revision:
            self._publish_batch(progress, state)
        elif progress.counter("tasks") < state.last_task:  # Last, since they need their seeds.
            self._redis.one(self._notes.advance("tasks", state.last_task))
        else:
            return False
        return True

    def _steer(self, state: CrawlState) -> None:
        """Publishes the pauses and drops.

        The holds may be newer than `state`. Then they are published once more.
        """
        Holds(self._frontier).replace(self._crawl.holds(), state.steering)
        paused = 1 if state.is_paused else ""
        self._redis.one(self._notes.advance("steering", state.steering, paused=paused))

    def _publish_batch(self, progress: Progress, state: CrawlState) -> None:
        start = progress.counter("revision")
        seeds = StoredSeeds(self._store).changed_after(start, _AT_A_TIME)
        passes = StoredPasses(self._store).finished_after(start, _AT_A_TIME)
        full = (rows[-1].revision or 0 for rows in (seeds, passes) if len(rows) == _AT_A_TIME)
        end = min([state.revision, *full])
        seeds = [seed for seed in seeds if seed.revision <= end]
        announced = progress.counter("announced")
        events = self._events([p for p in passes if announced < (p.revision or 0) <= end])
        self._clean_up_after([seed for seed in seeds if seed.is_forgotten])
        copies = self._copies(seeds, start)
        # Until its last batch, Redis must not look as if it had nothing to do.
        is_recrawling = 1 if end < state.revision or state.recrawl_after is not None else ""
        with self._frontier.turn("publish") as is_mine:
            if not is_mine or self._notes.read().counter("revision") != start:
                time.sleep(_TURN_SECONDS)
                return
            self._redis.all(copies)
            self._announce(events)
            notes = [self._notes.advance("tasks", state.last_task)] if end == state.revision else []
            notes.append(self._notes.advance("revision", end, is_recrawling=is_recrawling))
            self._redis.all(notes, replicate=True)
        with self._crawl.change() as current:
            if current.id == state.id and end <= current.revision:
                current.published = max(current.published, end)

    def _copies(self, seeds: Sequence[StoredSeed], revision: int) -> list[Command]:
        """Returns the commands that give Redis these seeds, or take them away."""
        registry = self._registry
        shared = SharedState(self._frontier)
        living = [seed for seed in seeds if not seed.is_forgotten]
        whole = whole_seeds(self._frontier, living)
        budgets = (seed.id for seed in whole.values() if seed.max_pages)
        spent = StoredSeeds(self._store).count_fetches(budgets)
        copies = [
            SeedCopy(seed.id, seed.to_json(), shared.login_key(seed), spent.get(seed.id, 0))
            for seed in whole.values()
        ]
        if copies:
            self._redis.one(script("has_room", self._frontier.keys.crawl))
        commands = registry.copy(copies, revision)
        for seed in (seed for seed in seeds if seed.id not in whole):
            commands += registry.delete(seed.id, revision)
            if not seed.is_forgotten:
                commands += registry.reject(seed.url, seed.why_unusable)
        return commands

    def _clean_up_after(self, forgotten: Sequence[StoredSeed]) -> None:
        """Deletes what Redis still has of these seeds. Workers discard any entry that they meet."""
        copies = list(filter(None, self._registry.get([seed.id for seed in forgotten])))
        blocks = Blocks(self._frontier, StoredBlocks(self._store))
        for seed in copies:
            Parking(self._frontier).discard(labels_of_seed(seed.id), blocks)
            self._redis.all(Passes(self._frontier).forget_passed(seed.id))
            if seed.session_id:
                self._end_session(seed)

    def _end_session(self, seed: Seed) -> None:
        """Deletes its login and its cookies, unless another seed has the same credentials."""
        near = StoredSeeds(self._store).mentioning(urls.site(seed.url), _AT_A_TIME)
        if any(s.session_id == seed.session_id for s in whole_seeds(self._frontier, near).values()):
            return
        shared = SharedState(self._frontier)
        cookies_key = shared.cookies_key(urls.host(seed.url))
        self._redis.unlink([shared.login_key(seed), shared.storage_key(seed)])
        names = (name for name, _ in self._redis.fields(cookies_key))
        if own := [name for name in names if name.startswith(seed.session_id.encode())]:
            self._redis.one(command("HDEL", cookies_key, *own))

    def _events(self, passes: Sequence[Pass]) -> list[Command]:
        if not passes:
            return []
        most = self._frontier.config.events_kept
        if limit := self._redis.memory().limit:
            most = min(most, max(limit // _MEMORY_FOR_EACH_EVENT, _FEWEST_EVENTS))
        seeds = StoredSeeds(self._store).get(each.seed_id for each in passes)
        return [
            self._frontier.event(event, most)
            for each in passes
            if (seed := seeds.get(each.seed_id))
            for event in each.events(seed.url, seed.tag)
        ]

    def _announce(self, events: Sequence[Command]) -> None:
        """Adds them to the stream. If Redis does not allow that, the crawl goes on without."""
        if refusal := next(filter(None, self._redis.attempt(events)), None):
            if isinstance(refusal, RedisOutage):
                raise refusal
            cause = refusal.decode() if isinstance(refusal, bytes) else refusal
            self.refused_events = f"cannot add events to {self._frontier.keys.events}: {cause}"
