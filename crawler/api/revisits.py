"""`retry` and `recrawl`: they ask the store for passes, and workers do the rest."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from crawler.api import running, steering
from crawler.api.context import Context
from crawler.api.left_out import with_sentences
from crawler.api.status import count_workers, status
from crawler.entries import Failures, Requeue
from crawler.errors import CrawlerError
from crawler.frontier.crawl import CACHES
from crawler.frontier.parking import Parking
from crawler.frontier.seeds import SeedRegistry
from crawler.holds import Hold
from crawler.items import DIRECTORY
from crawler.seeds.seed import describe
from crawler.store.crawls import StoredCrawl
from crawler.store.pass_counts import PassCounts
from crawler.store.passes import PassState, StoredPasses, Work
from crawler.store.records import Store
from crawler.store.seeds import StoredSeeds
from crawler.store.stored import StoredRecord
from crawler.worker.passes.starting import is_selected, revisit

_SEEDS_AT_A_TIME = 500
_FOUND = ("new", "changed", "gone")


class Retried(NamedTuple):
    """What a retry has asked for."""

    records: int
    held_by: Hold | None  # A pause or a drop that some of them must wait for.


class Recrawl(NamedTuple):
    """The passes that one `recrawl` waits for."""

    is_over: Callable[[Store], bool]
    found: Callable[[Store], Counter[str]]


def retry(context: Context, match: str) -> dict[str, Any]:
    links = release_patterns(context, lambda pattern: match in pattern)
    links += steering.undo_drops(context, match)
    failures = retry_failures(context, Failures(text=match)).records
    return {"failures": failures, "parked_links": links, "workers": count_workers(context)}


def release_patterns(context: Context, is_chosen: Callable[[str], bool]) -> int:
    """Queues the links of some traps and views again, and returns how many."""
    parking = Parking(context.paired_frontier())
    return parking.release(
        *(p.label for p in parking.summary() if p.pattern and is_chosen(p.pattern))
    )


def retry_failures(context: Context, chosen: Failures) -> Retried:
    frontier = context.paired_frontier(to_change=True)
    frontier.delete(frontier.keys.pattern + "}:login:*")
    frontier.advance(CACHES)
    holds = steering.holds(context)
    now = frontier.now()
    task = Requeue("", now, "failures", chosen)
    by_seed = Counter[str]()
    held_by = None
    with context.store(create=True) as store:
        for record in (each for each in store.to_retry() if is_selected(each, task)):
            by_seed[record.seed_id] += 1
            held_by = held_by or next(
                (h for h in holds if h.applies_to(record.url, record.seed_id)), None
            )
        ids = _usable(context, store, sorted(by_seed))
        for start in range(0, len(ids), _SEEDS_AT_A_TIME):
            some = ids[start : start + _SEEDS_AT_A_TIME]
            works = [Work(id_, requeue=Requeue(id_, now, "failures", chosen)) for id_ in some]
            with StoredCrawl(store).change() as state:
                StoredPasses(store).ask(state, works, now)
    context.publish()
    return Retried(sum(by_seed[seed_id] for seed_id in ids), held_by)


def recrawl(
    context: Context, named: Sequence[str], due_only: bool, workers: running.WorkerOptions
) -> dict[str, Any]:
    """Asks for passes. With workers of its own, it returns when those passes are over."""
    frontier = context.paired_frontier(create=context.has_own_store, to_change=True, binds=True)
    seeds = {id_: url for text in named for id_, url in _seeds_named(context, text).items()}
    has_others = bool(frontier.pulse().workers)
    drops = [hold for hold in steering.holds(context) if hold.is_drop]
    if any(not seeds or any(d.applies_to(url, id_) for id_, url in seeds.items()) for d in drops):
        context.say("warning", "What is dropped is not visited: `crawler retry` brings it back.")
    with context.store() as store:
        if seeds:
            asked = _ask_for_seeds(context, store, list(seeds), due_only)
        else:
            asked = _ask_for_all(context, store, due_only, has_others)
        context.publish()
        if not workers.processes:
            nothing = {"seconds": 0.0, "changes": dict.fromkeys(_FOUND, 0)}
            return with_sentences(status(context)) | nothing

        def is_over() -> bool:
            if has_ended := asked.is_over(store):
                context.publish()  # So that their events are there when this returns.
            return has_ended

        # Without other workers, nobody else would finish the rest of the crawl.
        result = running.work(context, workers, is_over if seeds or has_others else None)
        found = asked.found(store)
    return result | {"changes": {name: found[name] for name in _FOUND}}


def ask_for_pass(context: Context, seed_id: str) -> None:
    """Asks for a pass of one seed, and leaves it to the workers."""
    context.paired_frontier(to_change=True, binds=True)
    with context.store() as store:
        _ask_for_seeds(context, store, [seed_id], due_only=False)
    context.publish()


def _seeds_named(context: Context, text: str) -> dict[str, str]:
    if not (seeds := steering.seeds_named(context, text)):
        raise steering.unknown_seed(context, text)
    return seeds


def _ask_for_seeds(context: Context, store: Store, ids: list[str], due_only: bool) -> Recrawl:
    """Asks for a pass of each. One whose records are being visited already goes on with that."""
    passes = StoredPasses(store)
    now = context.frontier().now()
    stored = StoredSeeds(store).get(ids)
    usable = _usable(context, store, list(stored))
    going_on = {id_ for id_, p in passes.latest(usable).items() if p.revisit and not p.is_finished}
    if new := [seed_id for seed_id in usable if seed_id not in going_on]:
        _say_how_many(context, chain.from_iterable(map(store.of_seed, new)), now, due_only)
    with StoredCrawl(store).change() as state:
        if not going_on:
            state.recrawl_at = now if state.recrawl_after is None else state.recrawl_at
            state.recrawl_of_all = state.recrawl_of_all if state.recrawl_after is not None else ""
        asked = passes.ask(state, [revisit(seed_id, now, due_only) for seed_id in usable], now)
    # A seed that no worker has taken yet has its first pass to come.
    numbers = {id_: 1 for id_ in ids if id_ not in stored} | {i: p.number for i, p in asked.items()}

    def is_over(store: Store) -> bool:
        for seed_id, number in numbers.items():
            own = StoredPasses(store).get(seed_id, number)
            if own.state == PassState.RUNNING if own else context.frontier().tally().seeds:
                return False
        return True

    def found(store: Store) -> Counter[str]:
        own = filter(None, (StoredPasses(store).get(*each) for each in numbers.items()))
        return sum((Counter({n: getattr(p, n) for n in _FOUND}) for p in own), Counter())

    return Recrawl(is_over, found)


def _ask_for_all(context: Context, store: Store, due_only: bool, has_workers: bool) -> Recrawl:
    """Asks for a pass of every seed. One that was interrupted goes on."""
    crawl = StoredCrawl(store)
    now = context.frontier().now()
    state = crawl.state()
    is_unfinished = state.recrawl_of_all and StoredPasses(store).is_revisiting_since(
        state.recrawl_at
    )
    if state.recrawl_after is None and not (is_unfinished and not has_workers):
        if SeedRegistry(context.frontier()).count() < StoredSeeds(store).count():
            _usable(context, store, [s.id for some in StoredSeeds(store).batches() for s in some])
        _say_how_many(context, store.stored(), now, due_only)
        with crawl.change() as state:
            state.recrawl_at = now
            state.recrawl_after = ""
            state.recrawl_of_all = "due" if due_only else "all"
            state.next_revision()
    since = state.recrawl_at

    def is_over(store: Store) -> bool:
        current = StoredCrawl(store).state()
        is_starting = current.recrawl_at == since and current.recrawl_after is not None
        return not (is_starting or StoredPasses(store).is_revisiting_since(since))

    def found(store: Store) -> Counter[str]:
        outside_seeds = Counter(PassCounts(store).changes_outside_seeds(since))
        return Counter(StoredPasses(store).count_revisits_since(since)) + outside_seeds

    return Recrawl(is_over, found)


def _say_how_many(
    context: Context, records: Iterable[StoredRecord], now: float, due_only: bool
) -> None:
    task = Requeue("", now, "due" if due_only else "all")
    kinds = Counter(record.kind for record in records if is_selected(record, task))
    urls = "1 URL" if kinds.total() == 1 else f"{kinds.total():,} URLs"
    directories = f" Directories among them: {kinds[DIRECTORY]:,}." if kinds[DIRECTORY] else ""
    context.say("note", f"Visiting {urls} again.{directories}")


def _usable(context: Context, store: Store, ids: list[str]) -> list[str]:
    """Returns those that are not waiting for their secrets. It warns of the others, or raises."""
    copies = SeedRegistry(context.frontier()).get(ids)
    absent = (seed_id for seed_id, seed in zip(ids, copies, strict=True) if not seed)
    lost = {id_: seed for id_, seed in StoredSeeds(store).get(absent).items() if not seed.is_whole}
    if lost:
        example = next(iter(lost.values()))
        problem = f"The seed {describe(example.url)} cannot be crawled. {example.why_unusable}"
        if len(lost) == len(ids):
            raise CrawlerError(problem)
        context.say("warning", problem)
    return [seed_id for seed_id in ids if seed_id not in lost]
