"""`crawler retry` and `crawler recrawl`: from the store back into the frontier."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice

from crawler.cli.context import open_both
from crawler.cli.run import work, worker_arguments
from crawler.cli.terminal import counted
from crawler.entries import Entry
from crawler.errors import CrawlerError
from crawler.frontier.crawl import Frontier
from crawler.frontier.parking import Parking
from crawler.frontier.queues import Queues
from crawler.frontier.seeds import SeedRegistry
from crawler.items import DIRECTORY
from crawler.policy.revisit import is_due
from crawler.store.records import PASSED_A_CAP, Store
from crawler.worker.seeds import CompiledSeed

# In the crawl's meta, while a pass is unfinished: "queuing" or "fetching".
_IN_PASS = "in_pass"


def retry_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "match", nargs="?", default="", help="only URLs, causes or patterns with this"
    )


def retry(arguments: Namespace) -> None:
    with open_both(arguments) as (crawl, store):
        crawl.delete(crawl.keys.pattern + "}:login:*")
        crawl.advance("revision")
        failed = f"(kind = 'failure' OR {PASSED_A_CAP}) AND entry IS NOT NULL"
        rows = store.rows("id, url, error, entry", failed)
        chosen = (row for row in rows if arguments.match in f"{row['url']} {row['error']}")
        failures = _queue(crawl, (Entry.decode(row["entry"]) for row in chosen))
        parking = Parking(crawl)
        traps = [p for p in parking.summary() if p.pattern and arguments.match in p.pattern]
        links = sum(parking.release(trap.label) for trap in traps)
        print(f"Queued again: {counted({'failure': failures, 'parked link': links})}.")
        if (failures or links) and not crawl.pulse().workers:
            print("No worker is running; `crawler run` starts some.")


def recrawl_arguments(parser: ArgumentParser) -> None:
    worker_arguments(parser)
    parser.add_argument("--due", action="store_true", help="only what has probably changed")


def recrawl(arguments: Namespace) -> int:
    with open_both(arguments) as (crawl, store):
        stage = crawl.meta.get(_IN_PASS)
        if crawl.drained() or stage == "queuing":
            if stage != "queuing":
                store.begin_pass(crawl.now())
            crawl.note(_IN_PASS, "queuing")
            count = _queue(crawl, _to_revisit(store, arguments.due))
            crawl.note(_IN_PASS, "fetching")
            print(f"Visiting {counted({'URL': count})} again.")
        elif not stage:
            raise CrawlerError("the crawl is not finished: `crawler run` finishes it")
        exit_status = work(arguments, crawl, store)
        if crawl.drained():
            crawl.switch(_IN_PASS, False)
        changes = dict.fromkeys(("new", "changed", "gone"), 0) | store.changes()
        print(f"This pass: {counted(changes, plural='')}. `crawler export --changed` lists them.")
        return exit_status


def _to_revisit(store: Store, due_only: bool) -> Iterator[Entry]:
    now = store.pass_started()
    columns = "id, kind, entry, known, change, first_seen, fetched_at, changes"
    for row in store.rows(columns, "entry IS NOT NULL AND fetched_at < ?", now):
        # Only its listing can show what is new in a directory, and listing is cheap.
        history = row["first_seen"], row["fetched_at"], row["changes"]
        if not due_only or row["kind"] == DIRECTORY or is_due(*history, now):
            entry = Entry.decode(row["entry"])
            has_validators = row["known"] and row["change"] != "gone"
            entry.extra["known"] = json.loads(row["known"]) if has_validators else {}
            yield entry


def _queue(crawl: Frontier, entries: Iterable[Entry]) -> int:
    @lru_cache(maxsize=2000)
    def plan_of(seed_id: str) -> CompiledSeed:
        [seed] = SeedRegistry(crawl).get([seed_id])
        if not seed:
            raise CrawlerError("Redis lacks the seeds of these records: give them to `crawler run`")
        return CompiledSeed(seed, crawl.config)

    admissions = (plan_of(e.seed).admission(e, e.depth, "revive") for e in entries)
    count = 0
    while batch := list(islice(admissions, 1000)):
        count += sum(crawl.redis.all(Queues(crawl).admit(batch), replicate=True))
    return count
