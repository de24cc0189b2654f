"""`crawler pause`, `resume`, `reset` and `retry`. Each acts on every worker of the crawl."""

import sys
from argparse import ArgumentParser, Namespace

from crawler.cli.context import open_crawl
from crawler.cli.terminal import NO_WORKER, counted
from crawler.errors import CrawlerError


def pause(arguments: Namespace) -> None:
    with open_crawl(arguments) as crawl:
        crawl.pause()
    print("Paused. Fetches under way will finish.")


def resume(arguments: Namespace) -> None:
    with open_crawl(arguments) as crawl:
        print("Resumed." if crawl.resume() else "The crawl was not paused.")


def reset_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask")


def reset(arguments: Namespace) -> None:
    with open_crawl(arguments) as crawl:
        status = crawl.status()
        records = sum(status["records"].values())
        what = f"the queue, seeds, filter and {records:,} records of crawl {crawl.name!r}"
        if not arguments.yes:
            print(f"Delete {what}? [y/N] ", end="", flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise CrawlerError("nothing was deleted; --yes skips the question")
        crawl.reset()
    print(f"Deleted {what}. The bytes of files stay in {status['files']}.")


def retry_arguments(parser: ArgumentParser) -> None:
    what = "only URLs, errors, error codes or patterns with this"
    parser.add_argument("match", nargs="?", default="", help=what)


def retry(arguments: Namespace) -> None:
    with open_crawl(arguments) as crawl:
        queued = crawl.retry(arguments.match)
    counts = {"failure": queued["failures"], "parked link": queued["parked_links"]}
    print(f"Queued again: {counted(counts)}.")
    if any(counts.values()) and not queued["workers"]:
        print(NO_WORKER)
