"""A response that is a file: its name and date, and whether its seed wants it."""

from typing import Any

from scrapy.http import Response

from crawler import urls
from crawler.entries import Entry
from crawler.extract.media_types import content_type, download_name
from crawler.http.head import Head
from crawler.items import UNSTORED, Record, iso_time
from crawler.steps.read.links import Links
from crawler.steps.store.records import record_of
from crawler.steps.visit import Fetched
from crawler.utils.dates import http_date


def file_fields(response: Response) -> dict[str, Any]:
    name = download_name(response.headers.get(b"Content-Disposition") or b"", response.url)
    date = http_date(header(response, b"Last-Modified"))
    modified = None if date is None else iso_time(date)
    name = name or urls.file_name(response.url)
    unread = dict.fromkeys(("content", "path", "error", "error_code"))
    return {"name": name, "modified": modified, **unread}


def unless_wanted(fetched: Fetched, fields: dict[str, Any], links: Links) -> Record | None:
    """A file's name and size may be known only now. Returns a record without its bytes."""
    visit, response, sink = fetched.visit, fetched.response, fetched.sink
    size: int | None = sink.size if sink and sink.is_on_disk else len(response.body)
    if not visit.seed.options.download:
        length = header(response, b"Content-Length")
        size = int(length) if length.isdecimal() else None
    reason = visit.seed.rules.file_refusal(fields["name"], size)
    if visit.seed.options.download and not reason:
        return None
    if reason:
        links.skip(reason)
        return record_of(visit, UNSTORED, response.status)
    media_type = content_type(response.headers.getlist(b"Content-Type"))[0] or None
    return record_of(
        visit,
        "file",
        response.status,
        **fields,
        size=size,
        sha256=None,
        content_type=media_type,
    )


def is_a_find(entry: Entry) -> bool:
    """And not something that the crawl itself needs."""
    return entry.depth > 0 and not {"sitemap", "requisite", "request"} & entry.extra.keys()


def may_be_page(head: Head) -> bool:
    media_type = head.first(b"content-type").lower()
    return b"html" in media_type or not media_type


def header(response: Response, name: bytes) -> str:
    return (response.headers.get(name) or b"").decode("utf-8", "replace")
