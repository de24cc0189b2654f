"""`crawler search`, `export` and `explain`."""

import json
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any

from crawler import urls
from crawler.cli.context import open_crawl
from crawler.cli.terminal import counted, plain, positive
from crawler.export.registry import FORMATS

_COPIES_SHOWN = 3
_HEADINGS_SHOWN = 2


def search_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("query", nargs="+", help='a question, or words, prefixes* and "phrases"')
    parser.add_argument("--host", default="", help="only this host and its subdomains")
    parser.add_argument("--kind", choices=("page", "file"), default="")
    parser.add_argument("--type", default="", help="an extension or a media type, such as pdf")
    parser.add_argument("--under", default="", metavar="URL", help="only what lies below this")
    parser.add_argument("--since", default="", metavar="TIME", help="only from 2024-03-05, or 30d")
    loose = "forgive typos and missing words (on, but off with --json)"
    parser.add_argument("--loose", action=BooleanOptionalAction, help=loose)
    parser.add_argument("--limit", type=positive, default=10, metavar="N", help="results (10)")
    parser.add_argument("--offset", type=int, default=0, metavar="N", help="results to skip")
    parser.add_argument("--json", action="store_true", help="print a record a line")


def search(arguments: Namespace) -> None:
    names = ("host", "kind", "type", "since", "limit", "offset")
    filters = {name: vars(arguments)[name] for name in names}
    filters["under"] = urls.of_folder(arguments.under) or arguments.under
    loose = not arguments.json if arguments.loose is None else arguments.loose
    with open_crawl(arguments) as crawl:
        hits = crawl.search(" ".join(arguments.query), loose=loose, **filters)
    if hits.note:
        print(f"{plain(hits.note)}\n", file=sys.stderr if arguments.json else sys.stdout)
    for hit in hits:
        print(json.dumps(hit, ensure_ascii=False) if arguments.json else _describe(hit))
    sys.stdout.flush()
    print(_which_results(arguments.offset, len(hits), hits.total), file=sys.stderr)


def _describe(hit: dict[str, Any]) -> str:
    name = plain(hit.get("name") or hit.get("title") or hit["readable_url"])
    date = f" ({plain(hit['date'])})" if hit["date"] else ""
    lines = [
        f"{_highlighted(name, hit['title_highlights'])}{date}",
        plain(hit["windows_path"] or hit["readable_url"]),
    ]
    for passage in hit["passages"]:
        headings = " > ".join(passage["headings"][-_HEADINGS_SHOWN:])
        if where := ", ".join(filter(None, (headings, passage["place_name"]))):
            lines.append(f"{plain(where)}:")
        lines.append(_highlighted(plain(passage["snippet"]), passage["highlights"]))
    named = hit["copies"][:_COPIES_SHOWN]
    for url, day in zip(named, hit["copy_dates"], strict=False):
        address = urls.windows_path(url) or urls.readable(url)
        lines.append(plain(f"Same text: {address}" + (f" ({day})" if day else "")))
    if hit["copy_count"] > len(named):
        lines.append(f"and {hit['copy_count'] - len(named):,} more")
    return "\n  ".join(lines) + "\n"


def _which_results(offset: int, shown: int, total: int) -> str:
    if not total:
        return "Nothing found."
    if shown in (0, total):
        return counted({"result": total}) + ("." if shown else f", and none past {offset:,}.")
    end = offset + shown
    more = f" For more: --offset {end}" if end < total else ""
    return f"Results {offset + 1:,} to {end:,} of {total:,}.{more}"


def _highlighted(text: str, spans: list[list[int]]) -> str:
    on, off = ("\x1b[1;33m", "\x1b[0m") if sys.stdout.isatty() else ("[", "]")
    for start, end in reversed(spans):
        text = f"{text[:start]}{on}{text[start:end]}{off}{text[end:]}"
    return text


def export_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=FORMATS, help="default: by the suffix of -o, else jsonl"
    )
    parser.add_argument("--kind", action="append", default=[], help="page, file, redirect, failure")
    parser.add_argument("--changed", action="store_true", help="only what the last pass changed")
    parser.add_argument("--match", default="", metavar="REGEX", help="only URLs that match")
    parser.add_argument("--host", default="", help="only this host and its subdomains")
    parser.add_argument("--seed", default="", metavar="URL", help="only what this seed has stored")
    parser.add_argument("--columns", default="", metavar="A,B", help="only these, in this order")
    parser.add_argument("--rows", action="store_true", help="a line for each of the pages' rows")
    parser.add_argument("--current", action="store_true", help="leave out what is gone")
    parser.add_argument("--sync", action="store_true", help="keep the folder in step")
    parser.add_argument("--chunk-size", type=positive, metavar="N", help="most characters (2000)")
    parser.add_argument("-o", "--output", type=Path, metavar="PATH", help="(standard output)")


def export(arguments: Namespace) -> None:
    names: tuple[str, ...] = (
        "format",
        "kind",
        "changed",
        "match",
        "host",
        "seed",
        "columns",
        "rows",
    )
    names += ("current", "sync", "chunk_size")
    options = {name: vars(arguments)[name] for name in names}
    with open_crawl(arguments) as crawl:
        count = crawl.export(arguments.output or sys.stdout, **options)
    if arguments.format and FORMATS[arguments.format].writes == "folder":
        print(f"{counted({'file': count})} in {arguments.output}", file=sys.stderr)


def explain_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("url")


def explain(arguments: Namespace) -> None:
    with open_crawl(arguments) as crawl:
        answer = crawl.explain(arguments.url)
    print(answer["url"], *(f"  {plain(line)}" for line in answer["story"]), sep="\n")
