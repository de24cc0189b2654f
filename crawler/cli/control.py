"""`crawler pause`, `resume` and `reset`. Each acts on every worker of the crawl."""

import sys
import time
from argparse import ArgumentParser, Namespace

from crawler.cli.context import load_config, open_both, open_crawl
from crawler.errors import CrawlerError
from crawler.frontier.seeds import SeedRegistry

# Workers learn of a pause with their next heartbeat.
_NOTICE_SECONDS = 1


def pause(arguments: Namespace) -> None:
    with open_crawl(load_config(arguments)) as crawl:
        crawl.switch("paused", True)
    print("Paused. Fetches under way will finish.")


def resume(arguments: Namespace) -> None:
    with open_crawl(load_config(arguments)) as crawl:
        print("Resumed." if crawl.switch("paused", False) else "The crawl was not paused.")


def reset_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask")


def reset(arguments: Namespace) -> None:
    with open_both(arguments) as (crawl, store):
        name, records = crawl.config.crawl_name, sum(store.counts().values())
        what = f"the queue, seeds, filter and {records:,} records of crawl {name!r}"
        if not arguments.yes:
            print(f"Delete {what}? [y/N] ", end="", flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise CrawlerError("nothing was deleted; --yes skips the question")
        crawl.switch("paused", True)
        # What workers have in hand would come back as links and records afterwards.
        deadline = time.monotonic() + crawl.config.lease_seconds
        while crawl.pulse().workers and time.monotonic() < deadline:
            time.sleep(_NOTICE_SECONDS)
            if not crawl.tally().leased:
                break
        SeedRegistry(crawl).discard_waiting()
        store.delete()
        crawl.delete()
        print(f"Deleted {what}. The bytes of files stay in {store.files.location}.")
