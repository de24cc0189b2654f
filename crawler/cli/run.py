"""`crawler run`, `recrawl` and `demo`: the commands that run workers and sum up."""

import os
import shlex
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from crawler import urls
from crawler.api.crawl import Crawl
from crawler.cli import seeding
from crawler.cli.context import open_crawl, say
from crawler.cli.status import gaps
from crawler.cli.terminal import counted, plain, positive
from crawler.items import KINDS

_FAILURES_SHOWN = 3


def demo_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--workers", type=positive, default=1, metavar="N", help="processes (1)")


def demo(arguments: Namespace) -> int:
    arguments.dir = arguments.dir or "demo-data"
    return _work(arguments, lambda crawl: crawl.demo(workers=arguments.workers))


def run_arguments(parser: ArgumentParser) -> None:
    _worker_arguments(parser)
    seeding.seed_arguments(parser)


def run(arguments: Namespace) -> int:
    given = seeding.keywords(arguments) | {"workers": arguments.workers, "spider": arguments.spider}
    return _work(arguments, lambda crawl: crawl.run(*arguments.urls, **given))


def recrawl_arguments(parser: ArgumentParser) -> None:
    _worker_arguments(parser)
    parser.add_argument("--due", action="store_true", help="only what has probably changed")


def recrawl(arguments: Namespace) -> int:
    given = {name: vars(arguments)[name] for name in ("due", "workers", "spider")}
    return _work(arguments, lambda crawl: crawl.recrawl(**given))


def _worker_arguments(parser: ArgumentParser) -> None:
    demo_arguments(parser)
    parser.add_argument("--spider", metavar="FILE.py[:Class]", help="a SitesSpider subclass to run")


def _work(arguments: Namespace, method: Callable[[Crawl], dict[str, Any]]) -> int:
    with open_crawl(arguments) as crawl:
        name, started, exit_status = crawl.name, time.monotonic(), 0
        try:
            result = method(crawl)
        except KeyboardInterrupt:
            result, exit_status = crawl.status() | {"seconds": time.monotonic() - started}, 130
        _sum_up(result)
        if crawl.name != name:
            arguments.name = crawl.name
            say(f"This crawl has its spider's name: read it with --name {shlex.quote(crawl.name)}")
        _point_onward(arguments, result)
    return exit_status


def _sum_up(result: dict[str, Any]) -> None:
    stored = counted({kind: result["records"].get(kind, 0) for kind in KINDS})
    left = result["seeds_waiting"] + result["queued"] + result["leased"]
    say(f"{'Stopped' if left else 'Finished'} after {result['seconds']:.1f} s: {stored}.")
    if left:
        say(f"Left to do: {left:,}. Run again to resume.")
    for failure in result["failures"][:_FAILURES_SHOWN]:
        say(plain(f"  {failure['urls']:,} failed: {failure['error']} ({failure['example']})"))
    if failed := result["records"].get("failure", 0):
        rest = failed - sum(failure["urls"] for failure in result["failures"][:_FAILURES_SHOWN])
        others = f"{rest:,} failed in other ways. " * bool(rest)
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
