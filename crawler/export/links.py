"""The links of pages as CSV: all of them, or the broken ones."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any, TextIO

from crawler import urls
from crawler.entries import Requisite
from crawler.errors import Fault
from crawler.export.columns import Records
from crawler.export.csv import write_table
from crawler.export.registry import Export
from crawler.store.records import Store

_LINKS_AT_A_TIME = 10_000
_MOST_REDIRECTS = 10


def export_links(job: Export) -> int:
    with job.open_text() as out:
        return write_links(job.records(), out)


def export_broken(job: Export) -> int:
    with job.open_text() as out:
        return write_broken(job.store, job.records(), out)


def write_links(records: Records, out: TextIO) -> int:
    rows = (
        (page["url"], link["url"], link["text"], link["nofollow"], link["internal"])
        for page, link in _links(records)
    )
    return write_table(("source", "target", "text", "nofollow", "internal"), rows, out)


def write_broken(store: Store, records: Records, out: TextIO) -> int:
    requisites = defaultdict(list)  # By the first page or style sheet that needed each.
    for each in store.with_purpose(Requisite.name):
        if each.kind != "file" or each.is_gone:
            requisites[each.referrer].append(each.url)

    def links() -> Iterator[tuple[str, str, str]]:
        for record in records:
            if record["kind"] in ("page", "file") and record["change"] != "gone":
                own = [(link["url"], link["text"]) for link in record.get("links", ())]
                needed = set(requisites.get(record["url"], ())) - {url for url, _ in own}
                for url, text in own + [(url, "") for url in sorted(needed)]:
                    yield url, record["url"], text

    def rows() -> Iterator[tuple[Any, ...]]:
        rest = links()
        while some := list(islice(rest, _LINKS_AT_A_TIME)):
            failures = _failures(store, {url for url, _, _ in some})
            yield from (
                (url, *failures[url], page, text) for url, page, text in some if url in failures
            )

    return write_table(("url", "status", "error", "page", "text"), rows(), out)


def _links(records: Records) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    for record in records:
        if record["kind"] == "page" and record["change"] != "gone":
            yield from ((record, link) for link in record["links"])


def _failures(store: Store, targets: set[str]) -> dict[str, tuple[int | None, str | None]]:
    """Returns the status and the cause of each that could not be fetched, also after redirects."""
    failures = {}
    leads_to = {url: urls.request_key(url) for url in targets}
    for _ in range(_MOST_REDIRECTS):
        records = store.by_keys(set(leads_to.values()))
        further = {}
        for url, key in leads_to.items():
            if not (record := records.get(key)):
                continue
            if record.is_gone:
                failures[url] = record.status, record.last_error
            elif record.kind == "redirect":
                further[url] = urls.request_key(record.location or "")
            elif record.kind == "failure" and record.error_code != Fault.ROBOTS.code:
                failures[url] = record.status, record.error
        leads_to = further
    return failures
