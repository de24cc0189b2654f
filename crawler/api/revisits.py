"""`retry` and `recrawl`: from the store back into the frontier."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from crawler.api import steering
from crawler.api.context import Context
from crawler.api.running import Team, work
from crawler.entries import Entry, Known
from crawler.errors import CrawlerError
from crawler.frontier.crawl import Frontier
from crawler.frontier.holds import Holds
from crawler.frontier.parking import Parking, Why
from crawler.frontier.queues import Queues
from crawler.frontier.seeds import SeedRegistry
from crawler.items import DIRECTORY
from crawler.policy.revisit import is_due
from crawler.schemes import scheme_of
from crawler.seeds.read_options import ReadOptions
from crawler.store.blocks import StoredBlocks
from crawler.store.database import Row
from crawler.store.records import HOW_FETCHED, PASSED_A_CAP, Store
from crawler.worker.exchange.packer import Packer
from crawler.worker.seeds import CompiledSeed

# In the crawl's meta, while a pass is unfinished: "queuing" or "fetching".
_IN_PASS = "in_pass"


def retry(context: Context, match: str) -> dict[str, Any]:
    frontier = context.frontier()
    failures = retry_failures(
        context, lambda row: match == row["error_code"] or match in f"{row['url']} {row['error']}"
    )
    parking = Parking(frontier)
    links = parking.release(
        *(p.label for p in parking.summary() if p.pattern and match in p.pattern)
    )
    links += steering.undo_drops(frontier, match)
    return {"failures": failures, "parked_links": links, "workers": len(frontier.pulse().workers)}


def retry_failures(context: Context, is_chosen: Callable[[Row], bool]) -> int:
    frontier = context.frontier()
    frontier.delete(frontier.keys.pattern + "}:login:*")
    frontier.advance("revision")
    with context.store(create=True) as store:
        failed = f"(kind = 'failure' OR {PASSED_A_CAP}) AND entry IS NOT NULL"
        rows = filter(is_chosen, store.rows("id, key, url, error, error_code, entry", failed))
        return _queue(frontier, (Entry.decode(row["entry"]) for row in rows))


def recrawl(context: Context, due_only: bool, team: Team) -> dict[str, Any]:
    frontier = context.frontier()
    stage = frontier.meta.get(_IN_PASS)
    with context.store(create=True) as store:
        if frontier.drained() or stage == "queuing":
            if stage != "queuing":
                _delete_old_blocks(frontier, store)
                store.begin_pass(frontier.now())
            frontier.note(_IN_PASS, "queuing")
            count = _queue(frontier, _to_revisit(frontier, store, due_only))
            frontier.note(_IN_PASS, "fetching")
            context.say("note", f"Visiting {count:,} URL{'s' * (count != 1)} again.")
        elif not stage:
            raise CrawlerError("the crawl is not finished: `crawler run` finishes it")
    result = work(context, team)
    if result["drained"]:
        frontier.switch(_IN_PASS, False)
    with context.store() as store:
        return result | {"changes": dict.fromkeys(("new", "changed", "gone"), 0) | store.changes()}


def _delete_old_blocks(frontier: Frontier, store: Store) -> None:
    """A whole pass lies between those and now, so Redis cannot step back to them."""
    if not Parking(frontier).summary():  # Parked links may be in a block of any age.
        StoredBlocks(store).delete_before(store.pass_started())


def _to_revisit(frontier: Frontier, store: Store, due_only: bool) -> Iterator[Entry]:
    now, seed_of = store.pass_started(), _seed_finder(frontier)
    columns = f"id, kind, known, change, first_seen, fetched_at, changes, reading, {HOW_FETCHED}"
    drops = [hold for hold in Holds(frontier).all() if hold.why is Why.DROP]
    for row in store.rows(columns, "entry IS NOT NULL AND fetched_at < ?", now):
        # Only its listing can show what is new in a directory, and listing is cheap.
        history = row["first_seen"], row["fetched_at"], row["changes"]
        if not due_only or row["kind"] == DIRECTORY or is_due(*history, now):
            seed = seed_of(entry := Entry.decode(row["entry"]))
            is_dropped = any(hold.applies_to(entry.url, entry.seed_id) for hold in drops)
            # Otherwise it would be parked once more with each pass.
            if not (is_dropped or seed.rules.refuses_queued(entry)):
                entry.known = _validators(row, entry, seed)
                yield entry


def _validators(row: Row, entry: Entry, seed: CompiledSeed) -> Known:
    """Returns none where an answer of "not modified" would not do."""
    known: Known = json.loads(row["known"]) if row["known"] and row["change"] != "gone" else {}
    if row["kind"] == "page":
        mark = seed.options.read_options.mark("page")
        if (row["reading"] or ReadOptions().mark("page")) != mark or seed.needs_fetching_again(row):
            return {}
    # A revisit record needs a response to refer to.
    needs_a_capture = seed.options.warc and scheme_of(entry.url).http_scheme
    return {} if needs_a_capture and "archived" not in known else known


def _seed_finder(frontier: Frontier) -> Callable[[Entry], CompiledSeed]:
    @lru_cache(maxsize=2000)
    def compiled(seed_id: str) -> CompiledSeed:
        [seed] = SeedRegistry(frontier).get([seed_id])
        if not seed:
            raise CrawlerError("Redis lacks the seeds of these records: give them to `crawler run`")
        return CompiledSeed(seed, frontier.config)

    def seed_of(entry: Entry) -> CompiledSeed:
        return (
            compiled(entry.seed_id)
            if entry.seed_id
            else CompiledSeed.standing_in(entry, frontier.config)
        )

    return seed_of


def _queue(frontier: Frontier, entries: Iterable[Entry]) -> int:
    seed_of = _seed_finder(frontier)
    admissions = (seed_of(entry).admission(entry, entry.depth, "revive") for entry in entries)
    count, batch = 0, list(islice(admissions, 1000))
    if not batch:  # As with the add-on, whose workers could not read blocks from a store.
        return 0
    packer = Packer(frontier, StoredBlocks(Store(frontier.config))).start()  # No worker may run.
    try:
        while batch:
            count += sum(frontier.redis.all(Queues(frontier).admit(batch), replicate=True))
            batch = list(islice(admissions, 1000))
    finally:
        packer.stop()
    return count
