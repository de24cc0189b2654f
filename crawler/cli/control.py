"""`crawler pause`, `resume`, `drop`, `reset` and `retry`. Each acts on every worker."""

import shlex
import sys
from argparse import ArgumentParser, Namespace

from crawler.cli.context import open_crawl
from crawler.cli.terminal import NO_WORKER, counted, plain
from crawler.errors import CrawlerError


def pause_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("part", nargs="?", default="", metavar="SEED|HOST", help="only this")


resume_arguments = pause_arguments


def pause(arguments: Namespace) -> None:
    with open_crawl(arguments) as crawl:
        crawl.pause(arguments.part)
    print("Paused. Fetches under way will finish.")


def resume(arguments: Namespace) -> None:
    with open_crawl(arguments) as crawl:
        was_paused, now = crawl.resume(arguments.part), crawl.status()
    print("Resumed." if was_paused else f"{plain(arguments.part) or 'The crawl'} was not paused.")
    paused = [hold["name"] for hold in now["holds"] if hold["state"] == "paused"]
    if paused := ["the whole crawl"] * now["paused"] + paused:
        print(f"Still paused: {plain(', '.join(paused))}. `crawler resume` goes on.")


def drop_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help="a seed's URL, or any part of a URL")


def drop(arguments: Namespace) -> None:
    with open_crawl(arguments) as crawl:
        dropped = crawl.drop(arguments.text)
    what = "of this seed" if dropped["seeds"] else "with this text"
    links = counted({"queued URL": dropped["links"]})
    print(f"Dropped {links} {what}, and any that come or return later.")
    print(f"`crawler retry {plain(shlex.quote(arguments.text))}` undoes it.")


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
