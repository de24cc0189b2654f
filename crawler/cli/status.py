"""`crawler status`."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from typing import Any

from crawler.cli.context import open_crawl
from crawler.cli.terminal import counted, plain

_ERRORS_PER_CODE = 3


def status_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--check", action="store_true", help="only fail unless a worker on this machine is well"
    )


def status(arguments: Namespace) -> None:
    with open_crawl(arguments) as crawl:
        if arguments.check:
            crawl.check()
            return
        now = crawl.status()
    if arguments.json:
        print(json.dumps(now, ensure_ascii=False))
        return
    state = "running" if now["workers"] else "no worker is running"
    state = "paused" if now["paused"] else "drained" if now["drained"] else state
    bloom = now["bloom"]
    print(f"Crawl {now['name']}: {state}")
    print(
        f"Queue    {now['queued']:,} queued, {now['leased']:,} leased, {now['done']:,} done, "
        f"{now['seeds_waiting']:,} seeds waiting, {now['over_budget']:,} past max_pages"
    )
    print(f"Rate     {now['rate']:,} a second")
    print(f"Records  {now['why_empty'] or counted(now['records'])}")
    print(
        f"Filter   {bloom['urls']:,} URLs in {bloom['bytes'] / 1e6:,.1f} MB; "
        f"expected false positives: {bloom['error_rate']:.1e} of new URLs"
    )
    _section(
        "Workers",
        (
            f"{w['name']} on {w['machine']}, pid {w['pid']}: {w['active']} active, "
            f"{w['rate']} a second{_note(w['problem'] or w.get('warning'))}"
            for w in now["workers"]
        ),
    )
    _section(
        "Busiest hosts",
        (f"{h['queued']:>8,}  {h['host']}{_note(h['trouble'])}" for h in now["hosts"]),
    )
    _section("Waiting for", (wait["message"] for wait in now["waits"]))
    _section(
        "Paused and dropped", (f"{h['links']:>8,}  {h['name']}: {h['state']}" for h in now["holds"])
    )
    _section("Failures", _failures(now))
    _section("Missing text", gaps(now))
    _section("Parked traps", (f"{t['links']:>8,}  {t['pattern']}" for t in now["traps"]))
    _section("Parked views", (f"{v['links']:>8,}  {v['pattern']}" for v in now["views"][:20]))
    _section("Refused links", (f"{n:>8,}  {reason}" for reason, n in now["refused"].items()))
    _section("Rejected seeds", (f"{r['seed']!r}: {r['error']}" for r in now["rejected_seeds"][:20]))
    _section("Warning", filter(None, [now["warning"]]))


def gaps(now: dict[str, Any]) -> Iterator[str]:
    """Returns what the stored records lack, and how to get it."""
    if hosts := now.get("slowed_hosts"):
        yield f"A firewall has slowed the crawl of {', '.join(hosts)}"
    if stale := now["not_refreshed"]:
        yield f"{counted({'record': stale})} could not be refreshed: each keeps its earlier text"
    if withheld := now["withheld"]:
        yield f"{counted({'record': withheld})} withheld from readers: the server refuses each"
    for selector in now["never_matched"]:
        yield f"No page has matched {selector}"
    if now["needs_ocr"]:
        files = counted({"file": now["needs_ocr"]})
        yield f"{files} with scanned pages, which `crawler reread --ocr LANGUAGES` reads"
    if by_code := now["files_not_read"]:
        files = counted({"file": sum(by_code.values())})
        codes = ", ".join(f"{count:,} {code}" for code, count in by_code.items())
        yield f"{files} kept without all of the text ({codes}): each record's `error` says why"


def _failures(now: dict[str, Any]) -> Iterator[str]:
    for code, urls in now["failures_by_code"].items():
        yield f"{urls:>8,}  {code}"
        for each in [f for f in now["failures"] if f["error_code"] == code][:_ERRORS_PER_CODE]:
            yield f"{each['urls']:>16,}  {each['error']} ({each['example']})"


def _note(problem: str | None) -> str:
    return f"; {problem}" if problem else ""


def _section(title: str, lines: Iterable[str]) -> None:
    if body := "".join(f"\n  {plain(line)}" for line in lines):
        print(f"\n{title}{body}")
