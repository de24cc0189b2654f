"""`crawler changes`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from crawler import urls
from crawler.cli.context import open_crawl
from crawler.cli.terminal import plain
from crawler.export.jsonl import write_jsonl

_LINES_SHOWN, _LONGEST_LINE = 10, 300


def changes_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--since", default="", metavar="CURSOR|TIME", help="such as 2024-03-05 or 7d"
    )
    parser.add_argument("--seed", default="", metavar="URL", help="only those of this seed")
    parser.add_argument("--tag", default="", help="only those that were found under this tag")
    parser.add_argument("--follow", action="store_true", help="wait for more, until Ctrl-C")
    parser.add_argument("--json", action="store_true", help="print a record a line, with its diff")


def changes(arguments: Namespace) -> None:
    options, cursor = {name: vars(arguments)[name] for name in ("seed", "tag", "follow")}, None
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
    what, why = change["change"], ""
    if change["kind"] == "failure":
        what, why = "failed", f" ({change['error']})"
    address = urls.readable(change["url"], change.get("encoding", "utf-8")) or change["kind"]
    yield f"{change['changed_at']}  {what:7}  {address}{why}"
    diff = change.get("diff", {})
    for name, values in diff.get("fields", {}).items():
        before, after = (
            json.dumps(values[side], ensure_ascii=False) for side in ("before", "after")
        )
        if name != "sha256":
            yield f"    {name}: {before[:_LONGEST_LINE]} -> {after[:_LONGEST_LINE]}"
    for sign, side in (("-", "before"), ("+", "after")):
        lines = [line for line in diff.get("links", diff.get("lines", {})).get(side, ()) if line]
        yield from (f"    {sign} {_cut(line)}" for line in lines[:_LINES_SHOWN])
        if more := len(lines[_LINES_SHOWN:]):
            yield f"    {sign} and {more:,} more lines, which --json has"


def _cut(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…"
