"""`crawler fetch`."""

import json
import sys
from argparse import ArgumentParser, Namespace

from crawler.cli import seeding
from crawler.cli.context import open_crawl
from crawler.cli.terminal import plain
from crawler.errors import CrawlerError


def fetch_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s URL [options]"
    parser.add_argument("url", metavar="URL", help="of any scheme, or a file of this machine")
    parser.add_argument("--format", choices=("markdown", "text", "json"), default="markdown")
    seeding.option_arguments(parser)


def fetch(arguments: Namespace) -> None:
    with open_crawl(arguments) as crawl:
        record = crawl.fetch(arguments.url, **seeding.given_options(arguments))
    if arguments.format == "json":
        print(json.dumps(record, ensure_ascii=False))
        return
    text = (arguments.format == "markdown" and record.get("markdown")) or record["content"]
    if text is None:
        raise CrawlerError(
            plain(record.get("error") or f"it has no text: {record['content_type']}")
        )
    # On a terminal, crawled text must not act as a command.
    lines = text.rstrip("\n").split("\n")
    print(*(map(plain, lines) if sys.stdout.isatty() else lines), sep="\n")
    if record.get("error"):
        print(f"crawler: {plain(record['error'])}", file=sys.stderr)
    if record.get("needs_js"):
        print("crawler: the page looks empty without its scripts: try --render", file=sys.stderr)
