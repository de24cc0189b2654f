"""`crawler pause`, `resume`, `drop`, `retry`, `forget`, `reset` and `copy`."""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from crawler import urls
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
        was_paused = crawl.resume(arguments.part)
        now = crawl.status()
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
        records = crawl.count_records()
        what = f"the queue, seeds, filter, files and {records:,} records of crawl {crawl.name!r}"
        if not arguments.yes:
            _confirm(what)
        crawl.reset()
    print(f"Deleted {what}.")


def forget_arguments(parser: ArgumentParser) -> None:
    what = "a seed's URL, or any part of a URL"
    parser.add_argument("text", nargs="?", default="", metavar="TEXT", help=what)
    parser.add_argument("--gone", action="store_true", help="only what is gone from its server")
    reset_arguments(parser)


def forget(arguments: Namespace) -> None:
    with open_crawl(arguments) as crawl:
        if not arguments.yes:
            found = crawl.forget(arguments.text, gone=arguments.gone, dry_run=True)
            if found["seeds"] or found["records"]:
                _confirm(_describe(found))
        deleted = crawl.forget(arguments.text, gone=arguments.gone)
    print(
        f"Deleted {_describe(deleted)}."
        if deleted["seeds"] or deleted["records"]
        else "Nothing to forget."
    )
    if deleted["seeds"] and deleted["other_seeds"]:
        others = counted({"other seed": deleted["other_seeds"]})
        print(f"Some of these URLs may be in the scope of {others}. Their next pass fetches them.")
    if deleted["records"] and not (deleted["seeds"] or arguments.gone):
        drop = f"crawler drop {plain(shlex.quote(arguments.text))}"
        print(f"The next pass fetches those that still exist. `{drop}` prevents that.")


def _describe(found: dict[str, Any]) -> str:
    seeds = "".join(f"the seed {url} and " for url in dict.fromkeys(found["seeds"]))
    files = f" with the bytes of {counted({'file': found['files']})}" if found["files"] else ""
    example = "".join(
        f", such as {urls.readable(url)}" for url in found["examples"][:1] if not seeds
    )
    return plain(f"{seeds}{counted({'record': found['records']})}{files}{example}")


def _confirm(what: str) -> None:
    print(f"Delete {what}? [y/N] ", end="", flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CrawlerError("nothing was deleted; --yes skips the question")


def copy_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--to-store", required=True, metavar="URL", help="postgresql:// or sqlite:///"
    )
    parser.add_argument("--to-files", metavar="URL", help="a folder or s3:// (they stay in place)")
    merge = "add the records to another store of this crawl; of two, the newer is kept"
    parser.add_argument("--merge", action="store_true", help=merge)


def copy(arguments: Namespace) -> None:
    with open_crawl(arguments) as crawl:
        done = crawl.copy(arguments.to_store, arguments.to_files, merge=arguments.merge)
    verb = "Merged" if arguments.merge else "Copied"
    print(f"{verb} {counted({'record': done['records'], 'file': done['files']})}.")
    print(f"To use the copy: STORE_URL={done['to_store']} FILES_STORE={done['to_files']}")
    if missing := done["missing_files"]:
        raise CrawlerError(
            f"the bytes of {counted({'file': missing})} were missing: check FILES_STORE"
        )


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
