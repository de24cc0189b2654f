"""Running workers until the crawl is drained."""

import time
from collections.abc import Callable
from functools import partial
from itertools import chain
from os import PathLike
from typing import Any, NamedTuple, Self

from crawler.api import seeding
from crawler.api.context import Context
from crawler.api.left_out import with_sentences
from crawler.api.runner import folders
from crawler.api.runner.indexer import Indexer
from crawler.api.runner.spider_file import SpiderFile
from crawler.api.runner.supervisor import Supervisor
from crawler.api.runner.watching import Watcher
from crawler.api.status import status
from crawler.browser.chromium import find_chromium
from crawler.errors import CrawlerError, Outage
from crawler.extract.documents.ocr import check_tesseract
from crawler.frontier.crawl import Frontier
from crawler.frontier.seeds import SeedRegistry
from crawler.seeds.changes import merged
from crawler.seeds.seed import Seed
from crawler.store.passes import PassState, StoredPasses
from crawler.utils import extras, private
from crawler.worker.passes.notices import Notifier
from crawler.worker.passes.starting import Starter

_LOOK_SECONDS = 0.25
_PLAIN_SPIDER = "sites"
_NOTHING_TO_CRAWL = "nothing to crawl: give a seed, --seeds FILE or a crawl.toml"


class WorkerOptions(NamedTuple):
    """The worker processes to run."""

    processes: int
    spider: SpiderFile | None
    forever: bool = False  # They stay up when the crawl is drained, and start passes on time.
    is_plain_on_purpose: bool = False

    @classmethod
    def checked(
        cls, context: Context, workers: int, spider: str | PathLike[str] | None, fewest: int = 1
    ) -> Self:
        """Returns the options, or raises if they cannot work.

        With a spider, `context` turns to the crawl that `scrapy runspider` would use.
        """
        if not isinstance(workers, int) or workers < fewest:
            least = "above 0" if fewest else "0 or more"
            raise CrawlerError(f"workers must be a whole number {least}, not {workers!r}")
        if not spider:
            return cls(workers, context.spider)
        if spider == _PLAIN_SPIDER:
            context.spider = None
            return cls(workers, None, is_plain_on_purpose=True)
        found = context.spider = SpiderFile.inspect(spider)
        context.configure(found.name, found.settings)
        return cls(workers, found)


def run(context: Context, given: seeding.Given, workers: WorkerOptions) -> dict[str, Any]:
    start_urls = workers.spider.start_urls if workers.spider else []
    own = {seed.id: seed for url in start_urls if (seed := seeding.read_seed(url, given.options))}
    folders.allow(context, given.folders)
    has_reason = given.has_seeds or workers.spider or workers.forever or context.has_own_store
    frontier = context.paired_frontier(bool(has_reason), to_change=True, binds=True)
    registry = SeedRegistry(frontier)

    def news(seeds: list[Seed]) -> list[Seed]:
        known = registry.get([seed.id for seed in seeds])
        for languages in {seed.ocr for seed in (*seeds, *known) if seed and seed.ocr}:
            check_tesseract(languages)
        for scheme in {seed.url.partition(":")[0] for seed in seeds}:
            _provide_extra(context, scheme, f"{scheme}://")
        given_anew = (
            new if _is_news(new, old) else old for new, old in zip(seeds, known, strict=True)
        )
        if any(seed and seed.renders for seed in given_anew):
            find_chromium(context.config.chromium_path)
        with context.store() as store:
            latest = StoredPasses(store).latest(seed.id for seed in known if seed)
        stuck = {seed_id for seed_id, each in latest.items() if each.state == PassState.WAITING}
        pairs = zip(seeds, known, strict=True)
        return [
            new if _is_news(new, old) or not old else old
            for new, old in pairs
            if _is_news(new, old) or new.id in stuck
        ]

    seeding.add(context, frontier, given._replace(seeds=chain(own.values(), given.seeds)), news)
    if not (workers.spider or workers.forever) and _has_had_no_work(frontier):
        raise CrawlerError(_NOTHING_TO_CRAWL)
    with context.store() as store:
        now = frontier.now()
        while Starter(frontier, store).ask_for_due(now):
            pass
    context.publish()
    result = work(context, workers)
    if _has_had_no_work(frontier) and not result["records"]:
        raise CrawlerError(_NOTHING_TO_CRAWL)
    return result


def work(
    context: Context, workers: WorkerOptions, is_over: Callable[[], bool] | None = None
) -> dict[str, Any]:
    """Runs workers until the crawl is finished, or until what the caller waits for `is_over`."""
    frontier = context.frontier()
    started = time.monotonic()
    private.make_folder(context.config.crawl_dir)
    if warning := frontier.eviction_warning():
        context.say("warning", warning)
    if workers.spider:
        frontier.note("spider", workers.spider.label)
    elif workers.is_plain_on_purpose:
        frontier.switch("spider", False)
    elif spider := frontier.meta.get("spider"):  # Its hook may keep something out of the records.
        raise CrawlerError(
            f"this crawl has run with --spider {spider}: give that again, "
            f"or --spider {_PLAIN_SPIDER} to go on without it"
        )
    if context.config.notify_urls:
        _provide_extra(context, "notify", "NOTIFY_URLS")
    notifier = Notifier(context.config, partial(context.say, "warning"))
    if not workers.forever:  # Workers that stay up send their own messages.
        notifier.start()
    try:
        if workers.spider or workers.forever or not frontier.finished():
            _run_workers(context, workers, is_over)
    finally:
        notifier.stop()
    return with_sentences(status(context)) | {"seconds": time.monotonic() - started}


def _run_workers(
    context: Context, workers: WorkerOptions, is_over: Callable[[], bool] | None
) -> None:
    with supervisor(context, workers) as processes, Indexer(context):
        try:
            _watch(context, processes, not (workers.spider or workers.forever), is_over)
        except KeyboardInterrupt:
            hurry = "Press Ctrl-C again to hurry; nothing is lost either way."
            context.say("warning", f"Stopping. {hurry}")
            raise


def _provide_extra(context: Context, extra: str, user: str) -> None:
    extras.provide(extra, user, partial(context.say, "warning"))


def _is_news(seed: Seed, known: Seed | None) -> bool:
    """Whether this seed adds or changes anything. If not, the same command only resumes."""
    if known is None or seed.recrawl:
        return True
    if seed.reset_options:
        return merged(seed, {}).to_json() != known.to_json()
    named = seed.model_fields_set - {"recrawl", "reset_options"}
    return any(getattr(seed, name) != getattr(known, name) for name in named)


def _has_had_no_work(frontier: Frontier) -> bool:
    tally = frontier.tally()
    return not (tally.seeds or tally.tasks or tally.admitted or SeedRegistry(frontier).count())


def supervisor(context: Context, workers: WorkerOptions) -> Supervisor:
    config = context.config
    embedded = context.embedded
    settings = context.settings | {
        "STAYS_UP": workers.forever,
        "FILE_ROOTS": folders.roots(context),
    }
    if embedded:
        settings["REDIS_URL"] = embedded.url
    if workers.forever:
        settings["MAX_IDLE_TIME_BEFORE_CLOSE"] = 0
    elif workers.spider:
        # Only a subclass's own process knows when its `start` method has ended.
        settings["MAX_IDLE_TIME_BEFORE_CLOSE"] = 1
    spider = workers.spider.target if workers.spider else None
    inherited = [embedded.users_lock] if embedded else []
    return Supervisor(
        workers.processes, settings, spider, config.crawl_dir / "workers.log", inherited
    )


def _watch(
    context: Context, supervisor: Supervisor, ends_here: bool, is_over: Callable[[], bool] | None
) -> None:
    frontier = context.frontier()
    said = set[str]()
    watcher = Watcher(context)
    while not supervisor.all_ended:
        time.sleep(_LOOK_SECONDS)
        try:
            tally = frontier.tally()
            pulse = frontier.pulse()
            # A Redis that has just lost some of its state may only seem to be finished.
            seems_finished = ends_here and tally.empty and frontier.finished()
            if (seems_finished and context.paired_frontier().finished()) or (is_over and is_over()):
                return
            supervisor.check(tally.done)
            problems = watcher.report(tally, pulse)
        except Outage as error:
            # Another Redis may come back. Nothing would restart this one.
            if context.embedded and not context.embedded.is_running():
                raise CrawlerError(f"{error}. Nothing is lost: run again to resume.") from None
            problems = {str(error)}
        for problem in problems - said:
            context.say("warning", f"Waiting: {problem}")
        said = problems
