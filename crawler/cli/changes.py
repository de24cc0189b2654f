"""`crawler changes`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from crawler import urls
from crawler.cli.context import open_crawl
from crawler.cli.terminal import plain
from crawler.export.jsonl import write_jsonl
from crawler.store.diffs import abridged

_LINES_SHOWN = 10
_LONGEST_LINE = 300


def changes_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--since", default="", metavar="CURSOR|TIME", help="such as 2024-03-05 or 7d"
    )
    parser.add_argument("--seed", default="", metavar="URL", help="only those of this seed")
    parser.add_argument("--tag", default="", help="only those that were found under this tag")
    parser.add_argument("--follow", action="store_true", help="wait for more, until Ctrl-C")
    parser.add_argument("--json", action="store_true", help="print a record a line, with its diff")


def changes(arguments: Namespace) -> None:
    options = {name: vars(arguments)[name] for name in ("seed", "tag", "follow")}
    cursor = None
    with open_crawl(arguments) as crawl:
        for change in crawl.changes(arguments.since, **options):
            if arguments.json:
                write_jsonl([change], sys.stdout)
            else:
                print(*map(plain, _describe(change)), sep="\n")
            sys.stdout.flush()
            cursor = change["cursor"]
    if not arguments.json:
        print(f"For later ones: --since {cursor}" if cursor else "No changes.", file=sys.stderr)


def _describe(change: dict[str, Any]) -> Iterator[str]:
    what = change["change"]
    why = ""
    if change.get("kind") == "failure":
        what = "failed"
        why = f" ({change['error']})"
    address = urls.readable(change["url"], change.get("encoding", "utf-8")) or change.get(
        "kind", "item"
    )
    yield f"{change['changed_at']}  {what:7}  {address}{why}"
    diff = abridged(change.get("diff", {}), _LINES_SHOWN, _LONGEST_LINE)
    for name, values in diff["fields"].items():
        yield f"    {name}: {values['before']} -> {values['after']}"
    yield from (f"    - {line}" for line in diff["before"])
    yield from (f"    + {line}" for line in diff["after"])
    if more := diff["more_lines"]:
        yield f"    and {more:,} more lines, which --json has"
