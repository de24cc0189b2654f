"""Each seed of a crawl, with its options, its counts, and why it has stopped."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from crawler import urls
from crawler.api.context import Context
from crawler.frontier.holds import Hold, Holds
from crawler.frontier.parking import Parking, Why
from crawler.frontier.passes import Passes
from crawler.frontier.seeds import SeedRegistry
from crawler.frontier.waits import waits_for
from crawler.items import iso_time
from crawler.seeds.changes import shown_options
from crawler.seeds.seed import Seed
from crawler.store import reports


class SeedList:
    """Counts once, for all seeds."""

    def __init__(self, context: Context) -> None:
        self._frontier = frontier = context.paired_frontier()
        self._registry = SeedRegistry(frontier)
        self._waiting = {seed.id: seed for seed in self._registry.waiting()}
        self._holds, self._is_drained = Holds(frontier).all(), frontier.drained()
        self._parked = {parked.label: parked.links for parked in Parking(frontier).summary()}
        self._refused = self._registry.refused()
        self._queued, self._planned = Passes(frontier).open_entries(), Passes(frontier).planned()
        self._has_workers = bool(frontier.pulse().workers)
        with context.store(create=True) as store:
            self._records, self._errors = reports.by_seed(store), reports.seed_errors(store)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        known = (seed for seed in self._registry.all() if seed.id not in self._waiting)
        return map(self._row, chain(self._waiting.values(), known))

    def _row(self, seed: Seed) -> dict[str, Any]:
        state, why = self._state(seed)
        due = self._planned.get(seed.id, 0)
        return {
            "id": seed.id,
            "url": seed.url,
            "options": shown_options(seed),
            "state": state,
            "why": why,
            "records": self._records.get(seed.id, {}),
            "queued": self._queued[seed.id],
            "next_pass": iso_time(due) if due > 0 else None,
            "refused": self._refused.get(seed.id, {}),
        }

    def _state(self, seed: Seed) -> tuple[str, str | None]:
        if Hold(Why.DROP, "seed", seed.id) in self._holds:
            return "dropped", "`crawler retry` brings it back"
        if any(hold.covers(seed) for hold in self._holds):
            return "paused", "`crawler resume` goes on"
        has_begun = seed.id in self._records
        is_waiting = seed.id in self._waiting or self._planned.get(seed.id, 1) <= 0
        if is_waiting or self._queued[seed.id] or not (has_begun or self._is_drained):
            return self._state_with_work(seed)
        if links := self._parked.get(seed.id):
            return "stopped", f"max_pages is reached, and {links:,} more are parked: raise it"
        if seed.id in self._errors:
            return "failed", self._errors[seed.id]
        if not has_begun:
            return "finished", "its URL is stored under another seed, or is parked or forgotten"
        refused = self._refused.get(seed.id, {})
        if "nofollow" in refused and self._records[seed.id].get("page") == 1:
            return "stopped", "its page says nofollow: --no-robots-meta follows its links"
        if "depth" in refused:
            return "finished", f"depth {seed.depth} is reached"
        return "finished", None

    def _state_with_work(self, seed: Seed) -> tuple[str, str | None]:
        if "paused" in self._frontier.meta:
            return "paused", "the whole crawl is: `crawler resume` goes on"
        if not self._has_workers:
            return "waiting", "no worker is running: `crawler run` starts some"
        if not self._queued[seed.id]:
            return "waiting", None
        troubles = waits_for(self._frontier, [urls.host(seed.url)])
        return "running", troubles[0]["message"] if troubles else None
