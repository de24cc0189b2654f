"""`crawler run`, `recrawl` and `demo`: the commands that run workers and sum up."""

import os
import shlex
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from crawler import urls
from crawler.cli import seeding
from crawler.cli.context import open_crawl, say
from crawler.cli.status import gaps
from crawler.cli.terminal import NO_WORKER, counted, plain, positive
from crawler.crawl import Crawl
from crawler.errors import Outage
from crawler.items import KINDS

_FAILURES_SHOWN = 3


def demo_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--workers", type=positive, default=1, metavar="N", help="processes (1)")


def demo(arguments: Namespace) -> int:
    arguments.dir = arguments.dir or "demo-data"
    return _work(arguments, lambda crawl: crawl.demo(workers=arguments.workers))


def run_arguments(parser: ArgumentParser) -> None:
    _worker_arguments(parser)
    parser.add_argument(
        "--forever", action="store_true", help="stay up for new seeds, and for --every"
    )
    seeding.seed_arguments(parser)


def run(arguments: Namespace) -> int:
    given = {name: vars(arguments)[name] for name in ("workers", "spider", "forever")}
    given |= seeding.keywords(arguments)
    return _work(arguments, lambda crawl: crawl.run(*arguments.urls, **given))


def recrawl_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("seeds", nargs="*", metavar="SEED", help="only these")
    what = "processes (1); 0 leaves the pass to the workers that are running"
    parser.add_argument("--workers", type=_whole, default=1, metavar="N", help=what)
    _spider_argument(parser)
    parser.add_argument("--due", action="store_true", help="only what has probably changed")


def recrawl(arguments: Namespace) -> int:
    given = {name: vars(arguments)[name] for name in ("due", "workers", "spider")}
    if arguments.workers:
        return _work(arguments, lambda crawl: crawl.recrawl(*arguments.seeds, **given))
    with open_crawl(arguments) as crawl:
        workers = crawl.recrawl(*arguments.seeds, **given)["workers"]
    say("The pass is left to the running workers." if workers else f"The pass waits. {NO_WORKER}")
    return 0


def _whole(text: str) -> int:
    return 0 if text == "0" else positive(text)


def _worker_arguments(parser: ArgumentParser) -> None:
    demo_arguments(parser)
    _spider_argument(parser)


def _spider_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--spider", metavar="FILE.py[:Class]", help="a SitesSpider subclass to run")


def _work(arguments: Namespace, method: Callable[[Crawl], dict[str, Any]]) -> int:
    with open_crawl(arguments) as crawl:
        name = crawl.name
        started = time.monotonic()
        exit_status = 0
        try:
            result = method(crawl)
        except KeyboardInterrupt:
            exit_status = 130
            try:
                result = crawl.status() | {"seconds": time.monotonic() - started}
            except Outage:  # A service manager may have stopped its Redis at the same time.
                say("Stopped. Run again to resume.")
                return exit_status
        _sum_up(result, is_over=not exit_status and "changes" in result)
        if crawl.name != name:
            arguments.name = crawl.name
            say(f"This crawl has its spider's name: read it with --name {shlex.quote(crawl.name)}")
        _point_onward(arguments, result)
    return exit_status


def _sum_up(result: dict[str, Any], is_over: bool) -> None:
    """Prints the summary of a run. A pass `is_over` even while the crawl has other work."""
    failed = result["records"].get("failure", 0) + result["not_refreshed"]
    stored = counted({kind: result["records"].get(kind, 0) for kind in KINDS} | {"failure": failed})
    left = sum(result[name] for name in ("seeds_waiting", "passes_waiting", "queued", "leased"))
    state = "Stopped" if left and not is_over else "Finished"
    say(f"{state} after {result['seconds']:.1f} s: {stored}.")
    if left:
        say(
            "Other seeds still have work."
            if is_over
            else f"Left to do: {left:,}. Run again to resume."
        )
    for failure in result["failures"][:_FAILURES_SHOWN]:
        say(plain(f"  {failure['urls']:,} failed: {failure['error']} ({failure['example']})"))
    if failed:
        rest = failed - sum(failure["urls"] for failure in result["failures"][:_FAILURES_SHOWN])
        others = f"{rest:,} failed in other ways. " if rest else ""
        say(f"  {others}`crawler retry` tries again; `crawler export --format broken` lists them.")
    for line in gaps(result):
        say(f"  {plain(line)}")
    if result["left_out"]:
        say("Left out:" + "".join(f"\n  {plain(line)}" for line in result["left_out"]))


def _point_onward(arguments: Namespace, result: dict[str, Any]) -> None:
    flags = {name: vars(arguments)[name] for name in ("dir", "store", "name")}
    where = "".join(f" --{n} {shlex.quote(urls.redact(v))}" for n, v in flags.items() if v)
    me = os.environ.get("CRAWLER_COMMAND", "crawler")
    say(f"Records: {result['store']}\nFiles:   {result['files']}")
    say(f"Next:    {me} search WORD{where}\n         {me} export{where} -o records.jsonl")
    if changes := result.get("changes"):
        say(f"This pass: {counted(changes, plural='')}. `crawler export --changed` lists them.")
    if result["planned_passes"] and not (vars(arguments).get("forever") or result["workers"]):
        say("Seeds with `every` get their next passes from `crawler run --forever`.")
