"""The links of pages as CSV: all of them, or the broken ones."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TextIO

from crawler import urls
from crawler.entries import Requisite
from crawler.errors import Fault
from crawler.export.columns import Records
from crawler.export.csv import write_table
from crawler.export.registry import Export
from crawler.store.records import Store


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

    def rows() -> Iterator[tuple[Any, ...]]:
        for record in records:
            if record["kind"] in ("page", "file") and record["change"] != "gone":
                links = [(link["url"], link["text"]) for link in record.get("links", ())]
                needed = set(requisites.get(record["url"], ())) - {url for url, _ in links}
                for url, text in links + [(url, "") for url in sorted(needed)]:
                    if failure := _failure(store, url):
                        yield url, *failure, record["url"], text

    return write_table(("url", "status", "error", "page", "text"), rows(), out)


def _links(records: Records) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    for record in records:
        if record["kind"] == "page" and record["change"] != "gone":
            yield from ((record, link) for link in record["links"])


def _failure(store: Store, url: str) -> tuple[int | None, str | None] | None:
    """Returns the status and the cause if `url`, or where it redirects, could not be fetched."""
    for _ in range(10):
        key = urls.request_key(url)
        if not (record := store.by_keys([key]).get(key)):
            return None
        if record.is_gone:
            return record.status, record.last_error
        if record.kind != "redirect":
            is_broken = record.kind == "failure" and record.error_code != Fault.ROBOTS.code
            return (record.status, record.error) if is_broken else None
        url = record.location or ""
    return None
