"""Ends passes: counts what each has found, gives its event, and frees what it has used in Redis."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from crawler import urls
from crawler.errors import Outage
from crawler.frontier.blocks import Blocks
from crawler.frontier.commands import command
from crawler.frontier.crawl import Frontier
from crawler.frontier.holds import Hold, Holds, own_labels
from crawler.frontier.parking import Parking, Why
from crawler.frontier.passes import Ended, Passes
from crawler.frontier.seeds import SeedRegistry, refusals_in
from crawler.frontier.shared import SharedState
from crawler.seeds.seed import Seed
from crawler.store.blocks import StoredBlocks
from crawler.store.changes import cursor_of
from crawler.store.database import Row
from crawler.store.records import Store
from crawler.store.seeds import StoredSeeds
from crawler.worker.passes.notices import Notifier
from crawler.worker.seeds import first_entry

# An event takes about a twentieth of this, so the stream stays a small part of Redis.
_MEMORY_FOR_EACH_EVENT, _FEWEST_EVENTS = 2000, 1000
_FEWEST_LINKS_PACKED, _COOKIE_BYTES_KEPT = 20, 1000
# An event, and what else the next pass must know. The store keeps it with the seed.
Outcome = dict[str, Any]


class Closer:
    """Each step may be the last before a crash. The next closer then gives the same event again."""

    def __init__(
        self, frontier: Frontier, store: Store, keeps_cookies: bool, warn: Callable[[str], None]
    ) -> None:
        """A subclass may have logged in by itself, and then `keeps_cookies`."""
        self._frontier, self._store, self._keeps_cookies = frontier, store, keeps_cookies
        self._passes, self._stored, self._warn = Passes(frontier), StoredSeeds(store), warn
        self._notifier = Notifier(frontier.config, store, warn)

    def close(self) -> bool:
        """Ends some of the passes that are over, and returns whether there were any."""
        if not (ended := self._passes.ended()):
            return False
        seeds = SeedRegistry(self._frontier).get([each.seed_id for each in ended])
        if known := [(seed, each) for seed, each in zip(seeds, ended, strict=True) if seed]:
            self._sum_up(known)
        ends = (
            self._passes.end(each, seed.period if seed else 0)
            for seed, each in zip(seeds, ended, strict=True)
        )
        self._frontier.redis.all(list(ends), replicate=True)
        self._passes.clear(ended)
        return True

    def _sum_up(self, passes: Sequence[tuple[Seed, Ended]]) -> None:
        seeds = [seed for seed, _ in passes]
        rows = self._stored.get([seed.id for seed in seeds])
        if unknown := [seed for seed in seeds if seed.id not in rows]:
            still_there = SeedRegistry(self._frontier).get([seed.id for seed in unknown])
            self._stored.save(list(filter(None, still_there)))
            rows |= self._stored.get([seed.id for seed in unknown])
        self._store.write_held([seed.id for seed in seeds])
        left_out = self._left_out(seeds)
        drops = Holds(self._frontier).drops()
        outcomes = [
            (seed, ended, self._outcome(seed, ended, rows[seed.id], drops, *left_out[seed.id]))
            for seed, ended in passes
            if seed.id in rows
        ]
        self._announce(outcomes)
        self._notifier.tell([(seed, each) for seed, _, each in outcomes if each.pop("is_news", 0)])
        now = self._frontier.now()
        self._stored.update(
            {
                seed.id: {
                    "outcome": json.dumps(outcome),
                    "counted_to": int(outcome["event"]["cursor"]),
                    "finished_at": now,
                }
                for seed, _, outcome in outcomes
            }
        )
        if not self._keeps_cookies:
            # A seed that posts a form may have logged in for the seeds that follow it.
            hosts = {urls.host(seed.url) for seed in seeds if seed.method == "GET"}
            shed = partial(SharedState(self._frontier).shed, small_jar=_COOKIE_BYTES_KEPT)
            self._frontier.redis.all(list(map(shed, hosts)))

    def _outcome(
        self, seed: Seed, ended: Ended, row: Row, drops: list[Hold], refused: int, parked: int
    ) -> Outcome:
        earlier: Outcome = json.loads(row["outcome"] or "{}")
        if earlier and ended.marks.items() <= earlier["marks"].items():
            return earlier
        before = earlier.get("event", {})
        changes, key = self._stored.count_changes(row), first_entry(seed).key
        failures, own_error = (
            self._stored.count_failures(seed.id),
            self._stored.own_row(key)["error"],
        )
        failed = sum(group["n"] for group in failures) or int(bool(own_error))
        error = own_error or (failures[0]["error"] if failures else "")
        if any(drop.applies_to(seed.url, seed.id) for drop in drops):
            error = "it is dropped: `crawler retry` brings it back"
        if ended.state.revisit_began:  # It counts no refused links, and Redis may have lost them.
            refused = refused or earlier.get("refused", 0)
        event = {
            "event": "finished",
            "seed": seed.url,
            "tag": seed.tag or "",
            "pass": before.get("pass", 0) + 1,
            **{name: changes[name] for name in ("new", "changed", "gone")},
            "failed": failed,
            "left_out": refused + parked,
            "of_other_seeds": self._stored.count_foreign(seed, key),
            "error": error,
            "since": cursor_of(changes["since"]),
            "cursor": cursor_of(changes["last"]),
        }
        # A dead link that the last pass has met too is no news.
        has_failed = own_error or failed > before.get("failed", 0)
        is_stale = any(group["kind"] != "failure" for group in failures)
        is_news = has_failed or is_stale or any(event[name] for name in ("new", "changed", "gone"))
        facts = {"marks": ended.marks, "refused": refused, "parked": parked, "is_news": is_news}
        return {"event": event} | facts

    def _announce(self, outcomes: Sequence[tuple[Seed, Ended, Outcome]]) -> None:
        """Each tag that has asked for a pass gets its event."""
        frontier, most = self._frontier, self._frontier.config.events_kept
        if limit := frontier.redis.memory().limit:
            most = min(most, max(limit // _MEMORY_FOR_EACH_EVENT, _FEWEST_EVENTS))
        events = [
            frontier.event(outcome["event"] | {"tag": tag}, most)
            for _, ended, outcome in outcomes
            for tag in ended.state.tags or [outcome["event"]["tag"]]
        ]
        if refusal := next(filter(None, frontier.redis.attempt(events)), None):
            if isinstance(refusal, Outage):
                raise refusal
            cause = refusal.decode() if isinstance(refusal, bytes) else refusal
            self._warn(f"cannot add events to {frontier.keys.events}: {cause}")
        frontier.redis.replicate()

    def _left_out(self, seeds: Sequence[Seed]) -> dict[str, tuple[int, int]]:
        """Counts each seed's refused and parked links. Those past max_pages go to the store."""
        frontier, parking = self._frontier, Parking(self._frontier)
        patterns = parking.patterns_on(urls.host(seed.url) for seed in seeds)
        labels = {seed.id: [*own_labels(seed.id), *patterns[urls.host(seed.url)]] for seed in seeds}
        parked = parking.count(list({label for own in labels.values() for label in own}))
        blocks = Blocks(frontier, StoredBlocks(self._store))
        over_budget = [s.id for s in seeds if parked[Why.BUDGET.label(s.id)] > _FEWEST_LINKS_PACKED]
        while over_budget and blocks.cut(_FEWEST_LINKS_PACKED, *over_budget):
            blocks.move_out()
        refused = frontier.redis.one(command("HMGET", frontier.key("refused_by"), *labels))
        return {
            seed_id: (sum(refusals_in(counts).values()), sum(parked[label] for label in own))
            for (seed_id, own), counts in zip(labels.items(), refused, strict=True)
        }
