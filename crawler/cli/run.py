"""`crawler run`: workers, progress, and a summary."""

import os
import shlex
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from crawler import urls
from crawler.cli import seeding
from crawler.cli.context import given_settings, load_config, open_both
from crawler.cli.progress import Progress
from crawler.cli.supervisor import Supervisor
from crawler.cli.terminal import counted, plain
from crawler.errors import CrawlerError, Outage
from crawler.frontier.crawl import Frontier
from crawler.frontier.parking import Parking
from crawler.frontier.seeds import SeedRegistry
from crawler.items import KINDS
from crawler.seeds import Seed
from crawler.store.records import Store

_LOOK_SECONDS = 0.25
# What the URL itself may have said.
_NOT_OPTIONS = {"url", "ftp_user", "ftp_password", "http_user", "http_pass"}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def worker_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--workers", type=positive, default=1, metavar="N", help="processes (1)")


def run_arguments(parser: ArgumentParser) -> None:
    worker_arguments(parser)
    seeding.seed_arguments(parser)


def run(arguments: Namespace) -> int:
    return crawl_seeds(arguments, seeding.read_seeds(arguments))


def crawl_seeds(arguments: Namespace, given: seeding.Given) -> int:
    with open_both(arguments, create=bool(given.seeds)) as (crawl, store):
        had = SeedRegistry(crawl).get([seed.id for seed in given.seeds])
        news = [new for new, old in zip(given.seeds, had, strict=True) if _is_news(new, old)]
        seeding.push(crawl, given._replace(seeds=news))
        if not (tally := crawl.tally()).seeds and not tally.admitted:
            raise CrawlerError("nothing to crawl: give a seed, --seeds FILE or a crawl.toml")
        return work(arguments, crawl, store)


def _is_news(seed: Seed, known: Seed | None) -> bool:
    """A known seed that is given bare keeps its options, so that a short command resumes."""
    if known is None:
        return True
    if seed.model_fields_set - _NOT_OPTIONS:
        return seed.to_json() != known.to_json()
    return any(getattr(seed, name) != getattr(known, name) for name in seed.model_fields_set)


def work(arguments: Namespace, crawl: Frontier, store: Store) -> int:
    """Run workers until the crawl is drained, and sum up. Returns the exit status."""
    settings = given_settings(arguments)
    if crawl.config.redis_url:
        settings["REDIS_URL"] = crawl.config.redis_url
    crawl.config.crawl_dir.mkdir(parents=True, exist_ok=True)
    log, progress, started = crawl.config.crawl_dir / "workers.log", Progress(), time.monotonic()
    if warning := crawl.eviction_warning():
        progress.say(warning)
    interrupted = False
    if not crawl.drained():
        with Supervisor(arguments.workers, settings, log) as supervisor:
            try:
                _watch(crawl, supervisor, progress, load_config(arguments).redis_url)
                progress.clear()
            except KeyboardInterrupt:
                interrupted = True
                progress.say("Stopping. Press Ctrl-C again to hurry; nothing is lost either way.")
    _sum_up(arguments, crawl, store, time.monotonic() - started)
    return 130 if interrupted else 0


def _watch(
    crawl: Frontier, supervisor: Supervisor, progress: Progress, redis_given: str | None
) -> None:
    """A Redis that was given may come back. Nothing would restart the embedded one."""
    said: set[str] = set()
    done_before = crawl.tally().done
    while not supervisor.all_ended:
        time.sleep(_LOOK_SECONDS)
        try:
            tally, (meta, workers) = crawl.tally(), crawl.pulse()
            if tally.empty and crawl.drained():
                return
            problems = {worker["problem"] for worker in workers if worker["problem"]}
            problems |= {"paused; `crawler resume` goes on"} if "paused" in meta else set()
            supervisor.check(tally.done)
            rate = sum(worker["rate"] for worker in workers)
            progress.show(
                f"{tally.done - done_before:,} done, {tally.queued:,} queued, "
                f"{tally.leased:,} in progress, {rate:,.1f} a second"
            )
        except Outage as error:
            if crawl.config.redis_url != redis_given:
                raise CrawlerError(f"{error}. Nothing is lost: run again to resume.") from None
            problems = {str(error)}
        for problem in problems - said:
            progress.say(f"Waiting: {plain(problem)}")
        said = problems


def _sum_up(arguments: Namespace, crawl: Frontier, store: Store, seconds: float) -> None:
    counts, tally = store.counts(), crawl.tally()
    stored = counted({kind: counts.get(kind, 0) for kind in KINDS})
    print(f"{'Finished' if tally.empty else 'Stopped'} after {seconds:.1f} s: {stored}.")
    if not tally.empty:
        print(f"Left to do: {tally.seeds + tally.queued + tally.leased:,}. Run again to resume.")
    for failure in store.failures()[:3]:
        print(plain(f"  {failure['urls']:,} failed: {failure['error']} ({failure['example']})"))
    parked = Parking(crawl).summary()
    for trap in [entry for entry in parked if entry.pattern][:3]:
        print(plain(f"  {trap.links:,} parked as a trap: {trap.pattern}"))
    if over_budget := sum(entry.links for entry in parked if not entry.pattern):
        print(f"  {over_budget:,} left by max_pages")
    flags = {name: vars(arguments)[name] for name in ("dir", "store", "name")}
    where = "".join(f" --{n} {shlex.quote(urls.redact(v))}" for n, v in flags.items() if v)
    print(f"Records: {store.db.label}\nFiles:   {store.files.location}")
    me = os.environ.get("CRAWLER_COMMAND", "crawler")
    print(f"Next:    {me} search WORD{where}\n         {me} export{where} -o records.jsonl")
