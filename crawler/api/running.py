"""Running workers until the crawl is drained."""

import time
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
from crawler.frontier.seeds import SeedRegistry
from crawler.seeds.seed import Seed
from crawler.utils import extras

_LOOK_SECONDS = 0.25
# What the URL itself may have said.
_NOT_OPTIONS = {"url", "ftp_user", "ftp_password", "http_user", "http_pass"}
_NOTHING_TO_CRAWL = "nothing to crawl: give a seed, --seeds FILE or a crawl.toml"


class Team(NamedTuple):
    """The worker processes to run."""

    workers: int
    spider: SpiderFile | None

    @classmethod
    def checked(cls, context: Context, workers: int, spider: str | PathLike[str] | None) -> Self:
        """With a spider, `context` turns to the crawl that `scrapy runspider` would use."""
        if not isinstance(workers, int) or workers < 1:
            raise CrawlerError(f"workers must be a whole number above 0, not {workers!r}")
        if not spider:
            return cls(workers, None)
        found = SpiderFile.inspect(spider)
        context.configure(found.name, found.settings)
        return cls(workers, found)


def run(context: Context, given: seeding.Given, team: Team) -> dict[str, Any]:
    start_urls = team.spider.start_urls if team.spider else []
    own = {seed.id: seed for url in start_urls if (seed := seeding.read_seed(url, given.options))}
    frontier = context.frontier(create=given.has_seeds or bool(team.spider))
    registry = SeedRegistry(frontier)

    own_news: list[Seed] = []

    def news(seeds: list[Seed]) -> list[Seed]:
        known = registry.get([seed.id for seed in seeds])
        for languages in {seed.ocr for seed in (*seeds, *known) if seed and seed.ocr}:
            check_tesseract(languages)
        for scheme in {seed.url.partition(":")[0] for seed in seeds}:
            _provide_extra(context, scheme)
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
    registry.replace(own_news)
    if not team.spider and _has_had_no_work(frontier):
        raise CrawlerError(_NOTHING_TO_CRAWL)
    result = work(context, team)
    if _has_had_no_work(frontier) and not result["records"]:
        raise CrawlerError(_NOTHING_TO_CRAWL)
    return result


def work(context: Context, team: Team) -> dict[str, Any]:
    frontier, started = context.frontier(), time.monotonic()
    with context.store(create=True):  # A wrong store is told here, and not by each worker.
        context.config.crawl_dir.mkdir(parents=True, exist_ok=True)
    if warning := frontier.eviction_warning():
        context.say("warning", warning)
    if team.spider:
        frontier.note("spider", team.spider.label)
    elif spider := frontier.meta.get("spider"):
        context.say("warning", f"This crawl has run with --spider {spider}, and now runs without.")
    if team.spider or not frontier.drained():
        with _supervisor(context, team) as supervisor, Indexer(context):
            try:
                _watch(context, supervisor, ends_itself=bool(team.spider))
            except KeyboardInterrupt:
                hurry = "Press Ctrl-C again to hurry; nothing is lost either way."
                context.say("warning", f"Stopping. {hurry}")
                raise
    return control.status(context) | {"seconds": time.monotonic() - started}


def _provide_extra(context: Context, scheme: str) -> None:
    if extras.lacks(scheme):
        if not extras.can_install():
            raise extras.missing_extra(f"{scheme}://", scheme)
        context.say("warning", f"Installing the {scheme!r} extra. This happens once.")
        extras.install(scheme)


def _is_news(seed: Seed, known: Seed | None) -> bool:
    """A known seed that is given bare keeps its options, so that a short command resumes."""
    if known is None:
        return True
    if seed.model_fields_set - _NOT_OPTIONS:
        return seed.to_json() != known.to_json()
    return any(getattr(seed, name) != getattr(known, name) for name in seed.model_fields_set)


def _has_had_no_work(frontier: Frontier) -> bool:
    tally = frontier.tally()
    return not tally.seeds and not tally.admitted


def _supervisor(context: Context, team: Team) -> Supervisor:
    config, embedded = context.config, context.embedded
    settings = dict(context.settings)
    if embedded:
        settings["REDIS_URL"] = embedded.url
    if team.spider:
        # Only a subclass's own process knows when its `start` method has ended.
        settings["MAX_IDLE_TIME_BEFORE_CLOSE"] = 1
    spider = team.spider.target if team.spider else None
    inherited = [embedded.users_lock] if embedded else []
    return Supervisor(team.workers, settings, spider, config.crawl_dir / "workers.log", inherited)


def _watch(context: Context, supervisor: Supervisor, ends_itself: bool) -> None:
    frontier, said, watcher = context.frontier(), set[str](), Watcher(context)
    while not supervisor.all_ended:
        time.sleep(_LOOK_SECONDS)
        try:
            tally, pulse = frontier.tally(), frontier.pulse()
            if not ends_itself and tally.empty and frontier.drained():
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
