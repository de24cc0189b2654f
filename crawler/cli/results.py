"""`crawler search`, `export` and `explain`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from crawler.api.reading import FORMATS
from crawler.cli.context import open_crawl
from crawler.cli.terminal import counted, plain, positive


def search_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("query", nargs="+", help='words that must all occur, and "phrases"')
    parser.add_argument("--host", default="", help="only this host and its subdomains")
    parser.add_argument("--kind", choices=("page", "file"), default="")
    parser.add_argument("--type", default="", help="an extension or a media type, such as pdf")
    parser.add_argument("--limit", type=positive, default=10, metavar="N", help="results (10)")
    parser.add_argument("--json", action="store_true", help="print a record a line")


def search(arguments: Namespace) -> None:
    filters = {name: vars(arguments)[name] for name in ("host", "kind", "type", "limit")}
    with open_crawl(arguments) as crawl:
        hits = crawl.search(" ".join(arguments.query), **filters)
    for hit in hits:
        if arguments.json:
            print(json.dumps(hit, ensure_ascii=False))
        else:
            title = hit.get("title") or hit.get("name") or hit["url"]
            text = _highlighted(plain(hit["snippet"]), hit["highlights"])
            print(f"{plain(title)}\n  {hit['url']}\n  {text}\n")
    if not hits:
        print("Nothing found.", file=sys.stderr)


def _highlighted(text: str, spans: list[list[int]]) -> str:
    on, off = ("\x1b[1;33m", "\x1b[0m") if sys.stdout.isatty() else ("[", "]")
    for start, end in reversed(spans):
        text = f"{text[:start]}{on}{text[start:end]}{off}{text[end:]}"
    return text


def export_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=FORMATS, help="jsonl, or csv if -o ends in .csv")
    parser.add_argument("--kind", action="append", default=[], help="page, file, redirect, failure")
    parser.add_argument("--changed", action="store_true", help="only what the last pass changed")
    parser.add_argument("-o", "--output", type=Path, metavar="PATH", help="(standard output)")


def export(arguments: Namespace) -> None:
    options = {name: vars(arguments)[name] for name in ("format", "kind", "changed")}
    with open_crawl(arguments) as crawl:
        count = crawl.export(arguments.output or sys.stdout, **options)
    if arguments.format == "tree":
        print(f"{counted({'file': count})} in {arguments.output}", file=sys.stderr)


def explain_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("url")


def explain(arguments: Namespace) -> None:
    with open_crawl(arguments) as crawl:
        answer = crawl.explain(arguments.url)
    print(answer["url"], *(f"  {plain(line)}" for line in answer["story"]), sep="\n")
