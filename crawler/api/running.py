"""Running workers until the crawl is drained."""

import time
from collections.abc import Callable
from functools import partial
from itertools import chain
from os import PathLike
from typing import Any, NamedTuple, Self

from crawler.api import control, seeding
from crawler.api.context import Context
from crawler.api.runner.indexer import Indexer
from crawler.api.runner.spider_file import SpiderFile
from crawler.api.runner.supervisor import Supervisor
from crawler.api.runner.watching import Watcher
from crawler.browser.chromium import find_chromium
from crawler.errors import CrawlerError, Outage
from crawler.extract.documents.ocr import check_tesseract
from crawler.frontier.crawl import Frontier
from crawler.frontier.passes import Passes
from crawler.frontier.seeds import SeedRegistry
from crawler.seeds.seed import Seed
from crawler.store.changes import ChangeLog
from crawler.utils import extras
from crawler.worker.passes import notices

_LOOK_SECONDS = 0.25
# What the URL itself may have said.
_NOT_OPTIONS = {"url", "ftp_user", "ftp_password", "http_user", "http_pass"}
_NOTHING_TO_CRAWL = "nothing to crawl: give a seed, --seeds FILE or a crawl.toml"


class Team(NamedTuple):
    """The worker processes to run."""

    workers: int
    spider: SpiderFile | None
    forever: bool = False  # They stay up when the crawl is drained, and start passes on time.

    @classmethod
    def checked(
        cls, context: Context, workers: int, spider: str | PathLike[str] | None, fewest: int = 1
    ) -> Self:
        """With a spider, `context` turns to the crawl that `scrapy runspider` would use."""
        if not isinstance(workers, int) or workers < fewest:
            least = "above 0" if fewest else "0 or more"
            raise CrawlerError(f"workers must be a whole number {least}, not {workers!r}")
        if not spider:
            return cls(workers, None)
        found = SpiderFile.inspect(spider)
        context.configure(found.name, found.settings)
        return cls(workers, found)


def run(context: Context, given: seeding.Given, team: Team) -> dict[str, Any]:
    start_urls = team.spider.start_urls if team.spider else []
    own = {seed.id: seed for url in start_urls if (seed := seeding.read_seed(url, given.options))}
    has_reason = given.has_seeds or team.spider or team.forever or context.has_own_store
    frontier = context.paired_frontier(create=bool(has_reason))
    registry = SeedRegistry(frontier)

    own_news: list[Seed] = []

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
        chosen = [new for new, old in zip(seeds, known, strict=True) if _is_news(new, old)]
        own_news.extend(seed for seed in chosen if seed.id in own)
        return chosen

    seeding.push(context, frontier, given._replace(seeds=chain(own.values(), given.seeds)), news)
    # Or the workers would add `start_urls` again, without the options.
    registry.replace(registry.as_kept(own_news))
    if not (team.spider or team.forever) and _has_had_no_work(frontier):
        raise CrawlerError(_NOTHING_TO_CRAWL)
    check_store(context)
    Passes(frontier).ask_for_overdue()
    result = work(context, team)
    if _has_had_no_work(frontier) and not result["records"]:
        raise CrawlerError(_NOTHING_TO_CRAWL)
    return result


def check_store(context: Context) -> None:
    """Raises if Redis has done a crawl of which the store knows nothing, and has no new seeds."""
    frontier = context.frontier()
    tally = frontier.tally()
    with context.store(create=True) as store:
        is_empty = bool(store.why_empty()) and not ChangeLog(store).span()[1]
        if is_empty and tally.done and SeedRegistry(frontier).count():
            problem = (
                f"Redis has done {tally.done:,} URLs of crawl {store.crawl!r}, and the store at "
                f"{store.db.label} has no records of them: give the --dir or --store that has, or "
                "`crawler reset` to start over"
            )
            if tally.empty:
                raise CrawlerError(problem)
            context.say("warning", problem)


def work(context: Context, team: Team, is_over: Callable[[], bool] | None = None) -> dict[str, Any]:
    """Runs workers until the crawl is finished, or until what the caller waits for `is_over`."""
    frontier, started = context.frontier(), time.monotonic()
    with context.store(create=True):  # A wrong store is told here, and not by each worker.
        context.config.crawl_dir.mkdir(parents=True, exist_ok=True)
    if warning := frontier.eviction_warning():
        context.say("warning", warning)
    if team.spider:
        frontier.note("spider", team.spider.label)
    elif spider := frontier.meta.get("spider"):
        context.say("warning", f"This crawl has run with --spider {spider}, and now runs without.")
    if context.config.notify_urls:
        _provide_extra(context, "notify", "NOTIFY_URLS")
        notices.services(context.config)
    if team.spider or team.forever or not frontier.finished():
        with _supervisor(context, team) as supervisor, Indexer(context):
            try:
                ends_here = not (team.spider or team.forever)
                _watch(context, supervisor, ends_here, is_over)
            except KeyboardInterrupt:
                hurry = "Press Ctrl-C again to hurry; nothing is lost either way."
                context.say("warning", f"Stopping. {hurry}")
                raise
    return control.status(context) | {"seconds": time.monotonic() - started}


def _provide_extra(context: Context, extra: str, user: str) -> None:
    extras.provide(extra, user, partial(context.say, "warning"))


def _is_news(seed: Seed, known: Seed | None) -> bool:
    """A known seed that is given bare keeps its options, so that a short command resumes."""
    if known is None or seed.recrawl:
        return True
    if seed.model_fields_set - _NOT_OPTIONS:
        return seed.to_json() != known.to_json()
    return any(getattr(seed, name) != getattr(known, name) for name in seed.model_fields_set)


def _has_had_no_work(frontier: Frontier) -> bool:
    tally = frontier.tally()
    return not (tally.seeds or tally.admitted or SeedRegistry(frontier).count())


def _supervisor(context: Context, team: Team) -> Supervisor:
    config, embedded = context.config, context.embedded
    settings = context.settings | {"KEEPS_SCHEDULE": team.forever}
    if embedded:
        settings["REDIS_URL"] = embedded.url
    if team.forever:
        settings["MAX_IDLE_TIME_BEFORE_CLOSE"] = 0
    elif team.spider:
        # Only a subclass's own process knows when its `start` method has ended.
        settings["MAX_IDLE_TIME_BEFORE_CLOSE"] = 1
    spider = team.spider.target if team.spider else None
    inherited = [embedded.users_lock] if embedded else []
    return Supervisor(team.workers, settings, spider, config.crawl_dir / "workers.log", inherited)


def _watch(
    context: Context, supervisor: Supervisor, ends_here: bool, is_over: Callable[[], bool] | None
) -> None:
    frontier, said, watcher = context.frontier(), set[str](), Watcher(context)
    while not supervisor.all_ended:
        time.sleep(_LOOK_SECONDS)
        try:
            tally, pulse = frontier.tally(), frontier.pulse()
            if (ends_here and tally.empty and frontier.finished()) or (is_over and is_over()):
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
