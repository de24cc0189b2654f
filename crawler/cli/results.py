"""`crawler search` and `crawler export`. They need only the store, and work while a crawl runs."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TextIO

from crawler.cli.context import load_config, open_store
from crawler.cli.progress import Progress
from crawler.cli.run import positive
from crawler.cli.terminal import counted, plain
from crawler.errors import CrawlerError
from crawler.store import catchup, tree
from crawler.store import export as formats
from crawler.store import search as searching
from crawler.store.records import Store

_FORMATS = ("jsonl", "csv", "links", "broken", "tree")


def search_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("query", nargs="+", help='words that must all occur, and "phrases"')
    parser.add_argument("--host", default="", help="only this host and its subdomains")
    parser.add_argument("--kind", choices=("page", "file"), default="")
    parser.add_argument("--type", default="", help="an extension or a media type, such as pdf")
    parser.add_argument("--limit", type=positive, default=10, metavar="N", help="results (10)")
    parser.add_argument("--json", action="store_true", help="print a record a line")


def search(arguments: Namespace) -> None:
    with open_store(load_config(arguments)) as store:
        _catch_up(store, catchup.SEARCHABLE, "Indexing")
        filters = arguments.host, arguments.kind, arguments.type
        hits = searching.search(store, " ".join(arguments.query), *filters, arguments.limit)
        for hit in hits:
            if arguments.json:
                found = {name: hit[name] for name in ("snippet", "highlights")}
                print(json.dumps((store.find("id", hit["id"]) or {}) | found, ensure_ascii=False))
            else:
                text = _highlighted(plain(hit["snippet"]), hit["highlights"])
                print(f"{plain(hit['title'] or hit['url'])}\n  {hit['url']}\n  {text}\n")
    if not hits:
        print("Nothing found.", file=sys.stderr)


def _highlighted(text: str, spans: list[tuple[int, int]]) -> str:
    on, off = ("\x1b[1;33m", "\x1b[0m") if sys.stdout.isatty() else ("[", "]")
    for start, end in reversed(spans):
        text = f"{text[:start]}{on}{text[start:end]}{off}{text[end:]}"
    return text


def export_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=_FORMATS, help="jsonl, or csv if -o ends in .csv")
    parser.add_argument("--kind", action="append", default=[], help="page, file, redirect, failure")
    parser.add_argument("--changed", action="store_true", help="only what the last pass changed")
    parser.add_argument("-o", "--output", type=Path, metavar="PATH", help="(standard output)")


def export(arguments: Namespace) -> None:
    output: Path | None = arguments.output
    name = arguments.format or ("csv" if output and output.suffix.lower() == ".csv" else "jsonl")
    if name == "tree" and not output:
        raise CrawlerError("--format tree needs -o FOLDER")
    with open_store(load_config(arguments)) as store:
        known = sorted({"page", "file", "redirect", "failure", *store.counts()})
        if unknown := set(arguments.kind) - set(known):
            raise CrawlerError(f"unknown --kind {unknown.pop()!r}: choose from {', '.join(known)}")
        if name in ("jsonl", "csv"):
            _catch_up(store, catchup.MARKED, "Marking duplicates")
        records = store.records(arguments.kind, arguments.changed)
        if output and name == "tree":
            count = tree.write_tree(records, store.files, output)
            print(f"{counted({'file': count})} in {output}", file=sys.stderr)
            return
        writers: dict[str, Callable[[formats.Records, TextIO], None]] = {
            "jsonl": formats.write_jsonl,
            "csv": formats.write_csv,
            "links": formats.write_links,
            "broken": partial(formats.write_broken, store),
        }
        target = output or sys.stdout.fileno()
        with open(target, "w", encoding="utf-8", newline="", closefd=bool(output)) as out:
            writers[name](records, out)


def _catch_up(store: Store, goal: int, title: str) -> None:
    total, done, progress = catchup.backlog(store, goal), 0, Progress()
    for steps in catchup.catch_up(store, goal):
        done += steps
        progress.show(f"{title}: {min(done / max(total, 1), 1):.0%}")
    progress.clear()
