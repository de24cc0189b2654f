"""`retry` and `recrawl`: from the store back into the frontier."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from crawler.api import control, running, steering
from crawler.api.context import Context
from crawler.entries import Entry
from crawler.errors import CrawlerError, Fault
from crawler.frontier.crawl import Frontier
from crawler.frontier.holds import Holds
from crawler.frontier.parking import Parking
from crawler.frontier.passes import Passes, PassOfAll
from crawler.frontier.queues import Admission, Queues
from crawler.frontier.seeds import SeedRegistry
from crawler.seeds.seed import Seed, describe
from crawler.store.blocks import StoredBlocks
from crawler.store.database import Row
from crawler.store.records import ERROR, ERROR_CODE, PASSED_A_CAP, Store
from crawler.store.schema import IS_FAILING
from crawler.store.seeds import StoredSeeds
from crawler.worker.exchange.packer import Packer
from crawler.worker.revisits import COLUMNS, is_wanted, readmission
from crawler.worker.seeds import CompiledSeed

# In the meta of Redis format 2, while a pass was unfinished: "queuing" or "fetching".
_IN_PASS = "in_pass"


def retry(context: Context, match: str) -> dict[str, Any]:
    frontier = context.paired_frontier()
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
        code = f"CASE WHEN {IS_FAILING} THEN {ERROR_CODE} ELSE error_code END"
        columns = f"key, url, {ERROR} AS error, {code} AS error_code, last_error, {COLUMNS}"
        rows = store.rows(columns, f"({IS_FAILING} OR {PASSED_A_CAP}) AND entry IS NOT NULL")
        seed_of = _seed_finder(frontier)
        return _queue(frontier, (_retried(row, seed_of) for row in rows if is_chosen(row)))


def _retried(row: Row, seed_of: Callable[[Entry], CompiledSeed]) -> Admission:
    seed = seed_of(entry := Entry.decode(row["entry"]))
    if row["last_error"] and row["error_code"] != Fault.PARSE_LIMIT.code:
        return readmission(row, entry, seed)  # It has a record, which a pass could not refresh.
    entry.is_retry = True
    return seed.admission(entry, entry.depth, "revive")


def recrawl(
    context: Context, named: Sequence[str], due_only: bool, team: running.Team
) -> dict[str, Any]:
    """Asks for passes. With workers of its own, it returns when those passes are over."""
    frontier = context.paired_frontier(create=context.has_own_store)
    seeds = [seed for text in named for seed in _seeds_named(context, text)]
    running.check_store(context)
    has_others = bool(frontier.pulse().workers)
    drops = Holds(frontier).drops()
    if any(not seeds or any(drop.applies_to(s.url, s.id) for s in seeds) for drop in drops):
        context.say("warning", "What is dropped is not visited: `crawler retry` brings it back.")
    with context.store(create=True) as store:
        ask = _ask_for_seeds if seeds else _ask_for_all
        is_over = ask(context, store, seeds, due_only)
    if team.workers:
        # Without other workers, nobody else would finish the rest of the crawl.
        result = running.work(context, team, is_over if seeds or has_others else None)
    else:
        result = control.status(context) | {"seconds": 0.0}
    if result["drained"]:
        frontier.switch(_IN_PASS, False)
    with context.store() as store:
        found = store.changes([seed.id for seed in seeds]) if team.workers else {}
    return result | {"changes": dict.fromkeys(("new", "changed", "gone"), 0) | found}


def _seeds_named(context: Context, text: str) -> list[Seed]:
    if not (seeds := steering.seeds_named(context.frontier(), text)):
        raise steering.unknown_seed(context, text)
    return seeds


def _ask_for_seeds(
    context: Context, store: Store, seeds: list[Seed], due_only: bool
) -> Callable[[], bool]:
    """Returns a function that says whether these passes are over."""
    frontier, ids = context.frontier(), list({seed.id for seed in seeds})
    passes, now = Passes(frontier), frontier.now()
    began = {each: state.revisit_began for each, state in zip(ids, passes.states(ids), strict=True)}
    if not any(began.values()):
        store.begin_pass(now)
    new = [each for each in ids if not began[each]]
    if new:
        _say_how_many(
            context,
            (row for each in new for row in store.rows_of_seed(each, COLUMNS)),
            now,
            due_only,
        )
    frontier.redis.all([passes.ask(each, due_only) for each in new], replicate=True)

    def is_over() -> bool:
        if not frontier.tally().seeds:  # One of them may still wait for a worker.
            for each, state in zip(list(began), passes.states(list(began)), strict=True):
                began[each] = began[each] or state.revisit_began
                if not state.expects_work and state.revisit_began != (began[each] or 0):
                    del began[each]
        return not began

    return is_over


def _ask_for_all(
    context: Context, store: Store, _: list[Seed], due_only: bool
) -> Callable[[], bool]:
    """A pass that was interrupted goes on, and so does one that is still being queued."""
    frontier = context.frontier()
    passes, old_stage = Passes(frontier), frontier.meta.get(_IN_PASS)
    request = passes.of_all()
    goes_on = request and (request.after is not None or not frontier.pulse().workers)
    if not (goes_on or (old_stage == "fetching" and not frontier.drained())):
        if old_stage != "queuing":
            store.begin_pass(frontier.now())
        frontier.switch(_IN_PASS, False)
        _warn_of_lost_seeds(context, store)
        request = PassOfAll(store.pass_started(), due_only)
        _say_how_many(context, store.rows(COLUMNS), request.started, due_only)
        passes.ask_for_all(request)
    return lambda: not (now := passes.of_all()) or now.started != (request and request.started)


def _say_how_many(context: Context, rows: Iterable[Row], started: float, due_only: bool) -> None:
    count = sum(is_wanted(row, started, due_only) for row in rows)
    context.say("note", f"Visiting {count:,} URL{'s' * (count != 1)} again.")


def _warn_of_lost_seeds(context: Context, store: Store) -> None:
    registry = SeedRegistry(context.frontier())
    waiting, lost = {seed.id for seed in registry.waiting()}, list[str]()
    for rows in StoredSeeds(store).pages():
        known = registry.get([row["id"] for row in rows])
        lost += (
            r["url"]
            for r, seed in zip(rows, known, strict=True)
            if not seed and r["id"] not in waiting
        )
    if lost:
        what = f"Redis lacks some seeds, such as {describe(lost[0])}: give them to `crawler run`"
        if not (waiting or registry.count()):
            raise CrawlerError(what)
        context.say("warning", what)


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


def _queue(frontier: Frontier, admissions: Iterator[Admission]) -> int:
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
