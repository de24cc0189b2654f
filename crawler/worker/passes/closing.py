"""Ends passes: counts what each has found, saves that, and frees what it has used in Redis."""

import logging
import secrets
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from crawler import urls
from crawler.entries import Requeue
from crawler.frontier.blocks import Blocks
from crawler.frontier.commands import command
from crawler.frontier.crawl import Frontier
from crawler.frontier.holds import Holds
from crawler.frontier.parking import Parking
from crawler.frontier.passes import Passes, Quiet
from crawler.frontier.seeds import SeedRegistry, refusals_in
from crawler.frontier.shared import SharedState
from crawler.holds import Hold, labels_of_seed
from crawler.omissions import Omission
from crawler.seeds.seed import Seed
from crawler.store.blocks import StoredBlocks
from crawler.store.crawls import StoredCrawl
from crawler.store.pass_counts import PassCounts
from crawler.store.passes import Pass, PassState, StoredPasses, Work
from crawler.store.records import Store
from crawler.store.selections import next_records
from crawler.store.writing import write_pending
from crawler.sync.publishing import Publisher
from crawler.worker.seeds import first_entry

logger = logging.getLogger("crawler.worker")
_PASSES_LOGGED = 10  # Of those that end together.
_FEWEST_LINKS_PACKED = 20
_COOKIE_BYTES_KEPT = 1000
_FEW_RECORDS = 2000


class LeftOut(NamedTuple):
    """How many of a seed's links were not fetched."""

    refused: int
    parked: int


class Closer:
    """Any step may be the last before a crash. Another worker then goes on from there."""

    def __init__(
        self, frontier: Frontier, store: Store, publisher: Publisher, keeps_cookies: bool
    ) -> None:
        """Prepares to close passes. `keeps_cookies` is for a subclass, which may have logged in."""
        self._frontier = frontier
        self._store = store
        self._publisher = publisher
        self._in_redis = Passes(frontier)
        self._passes = StoredPasses(store)
        self._counts = PassCounts(store)
        self._keeps_cookies = keeps_cookies
        self._name = secrets.token_hex(8)

    def close(self, queued: int) -> bool:
        """Ends some of the passes that are over, and returns whether any seed has moved on.

        Redis had all tasks up to the one numbered `queued` before this was called.
        """
        with self._in_redis.claimed(self._in_redis.quiet(), self._name) as quiet:
            if not quiet:
                return False
            ids = [each.seed_id for each in quiet]
            seeds = {seed.id: seed for seed in SeedRegistry(self._frontier).get(ids) if seed}
            has_asked = self._finish(seeds, queued)
            self._publisher.publish()
            latest = self._passes.latest(seeds)
            running = {id_ for id_, each in latest.items() if each.state == PassState.RUNNING}
            ended = [each for each in quiet if each.seed_id not in running]
            self._free(ended, seeds, latest)
        return has_asked or bool(ended)

    def _finish(self, seeds: dict[str, Seed], queued: int) -> bool:
        """Saves the passes that are over. Returns whether it has given some others more to do."""
        latest = self._passes.latest(seeds)
        now = self._frontier.now()
        over = [
            p for p in latest.values() if p.state == PassState.RUNNING and p.last_task <= queued
        ]
        # Links that were released from parking are fetched without anybody asking for a pass.
        idle = (id_ for id_ in seeds if id_ not in latest or latest[id_].is_finished)
        more = list(map(Work, self._counts.with_uncounted_changes(idle)))
        rests = {p.seed_id: rest for p in over if (rest := self._rest_of(p))}
        more += (Work(seed_id, requeue=rest) for seed_id, rest in rests.items())
        over = [each for each in over if each.seed_id not in rests]
        ended: list[tuple[Pass, float | None]] = []
        if over:
            own_keys = {each.seed_id: first_entry(seeds[each.seed_id]).key for each in over}
            write_pending(self._store, own_keys)
            left_out = self._left_out([seeds[each.seed_id] for each in over])
            drops = Holds(self._frontier).drops()
            for each in over:
                seed = seeds[each.seed_id]
                after = self._only_after(each)
                foreign = self._counts.of_other_seeds(seed, own_keys[seed.id], after)
                if self._may_reach_further(each, seed, foreign):
                    look_again = Requeue(
                        seed.id, now, relink=True, checks_store=True, changed_after=after
                    )
                    more.append(Work(seed.id, requeue=look_again))
                else:
                    counted = self._counted(each, seed, left_out[seed.id], drops, now)
                    before = after is not None and self._passes.get(seed.id, each.number - 1)
                    counted.of_other_seeds = max(foreign, before.of_other_seeds if before else 0)
                    ended.append((counted, now + seed.period if seed.period else None))
        if more or ended:
            with StoredCrawl(self._store).change() as state:
                self._passes.ask(state, more, now)
                self._passes.finish(state, ended)
        for each, _ in ended[:_PASSES_LOGGED]:
            logger.info(
                "Pass %d of %s has ended: %d new, %d changed, %d gone, %d failed",
                *(each.number, seeds[each.seed_id].url),
                *(each.new, each.changed, each.gone, each.failed),
            )
        return bool(more)

    def _rest_of(self, running: Pass) -> Requeue | None:
        """Returns the task for the deferred records that no listing or link has led to."""
        if running.revisit != "all" or running.has_asked_for_rest:
            return None
        task = Requeue(running.seed_id, running.revisited_at, "rest", checks_store=True)
        return task if next_records(self._store, task, most=1) else None

    def _only_after(self, running: Pass) -> int | None:
        """Returns where its lines begin in the log, if it has touched only a few records."""
        if running.has_seen_all or running.number == 1:
            return None
        changes = self._counts.changes(running.seed_id, running.counted_to)
        return running.counted_to if changes.new + changes.changed <= _FEW_RECORDS else None

    def _counted(
        self, running: Pass, seed: Seed, left_out: LeftOut, drops: list[Hold], now: float
    ) -> Pass:
        """Returns the pass with its counts."""
        counts = self._counts
        key = first_entry(seed).key
        changes = counts.changes(seed.id, running.counted_to)
        failing = counts.failing(seed.id)
        own = counts.own_record(seed.id, key)
        error = own.error or failing.main_error
        if any(drop.applies_to(seed.url, seed.id) for drop in drops):
            error = "it is dropped: `crawler retry` brings it back"
        counted = replace(
            running,
            finished_at=now,
            counted_to=changes.last.number,
            since=str(changes.since),
            cursor=str(changes.last),
            new=changes.new,
            changed=changes.changed,
            gone=changes.gone,
            failed=failing.records or int(bool(own.error)),
            left_out=left_out.refused + left_out.parked,
            parked=left_out.parked,
            owner_url=own.owner_url,
            error=error,
        )
        if self._frontier.config.notify_urls:
            # A dead link that the last pass has met too is no news.
            before = self._passes.get(seed.id, running.number - 1)
            has_failed = (
                own.error or failing.stale or counted.failed > (before.failed if before else 0)
            )
            if has_failed or changes.new or changes.changed or changes.gone:
                counted.message_at = time.time()
        return counted

    def _may_reach_further(self, running: Pass, seed: Seed, foreign: int) -> bool:
        """Whether the filter may have stopped this pass at pages that another seed has taken."""
        if running.checks_store or seed.depth == 0:
            return False
        if foreign:
            return self._counts.has_rival(seed)
        # A page that the other has only queued so far has no record to count.
        return not seed.walks(seed.url) and self._counts.has_rival(seed, is_running=True)

    def _left_out(self, seeds: Sequence[Seed]) -> dict[str, LeftOut]:
        """Counts each seed's refused and parked links. Those past max_pages go to the store."""
        frontier = self._frontier
        parking = Parking(self._frontier)
        patterns = parking.patterns_on(urls.host(seed.url) for seed in seeds)
        labels = {s.id: [*labels_of_seed(s.id), *patterns[urls.host(s.url)]] for s in seeds}
        parked = parking.count(list({label for own in labels.values() for label in own}))
        blocks = Blocks(frontier, StoredBlocks(self._store))
        budgets = (Omission.MAX_PAGES.label(seed.id) for seed in seeds)
        over_budget = [label for label in budgets if parked[label] > _FEWEST_LINKS_PACKED]
        while over_budget and blocks.cut(_FEWEST_LINKS_PACKED, *over_budget):
            blocks.move_out()
        refused = frontier.redis.one(command("HMGET", frontier.key("refused_by"), *labels))
        return {
            seed_id: LeftOut(sum(refusals_in(counts).values()), sum(parked[label] for label in own))
            for (seed_id, own), counts in zip(labels.items(), refused, strict=True)
        }

    def _free(self, ended: list[Quiet], seeds: dict[str, Seed], latest: dict[str, Pass]) -> None:
        shared = SharedState(self._frontier)
        commands = []
        for seed in (seeds[each.seed_id] for each in ended if each.seed_id in seeds):
            commands.append(self._in_redis.end(seed.id))
            if seed.id in latest and latest[seed.id].of_other_seeds:
                commands += self._in_redis.forget_passed(seed.id)
            # A seed that posts a form may have logged in for the seeds that follow it.
            if not self._keeps_cookies and seed.method == "GET":
                commands.append(shared.shed(urls.host(seed.url), small_jar=_COOKIE_BYTES_KEPT))
        self._frontier.redis.all(commands, replicate=True)
        self._in_redis.clear(ended)
