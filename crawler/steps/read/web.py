"""Tells what an HTTP response is (a page, a file, a redirect or a failure) and makes its record."""

import time
from typing import Any

from scrapy.http import Response
from w3lib.encoding import html_to_unicode

from crawler import urls
from crawler.bridge.faults import Statuses, header, redirect_target
from crawler.entries import Requisite, Validators
from crawler.extract.media_types import download_name
from crawler.extract.page import requisites
from crawler.items import UNCHANGED, Findings, Record, iso_date, iso_time
from crawler.steps.fetch.bodies import Bodies
from crawler.steps.read import sitemaps
from crawler.steps.read.links import Links
from crawler.steps.read.pages import PageReader, has_seed_moved, is_page, refresh_header
from crawler.steps.read.stored import StoredLinks, follow_stored
from crawler.steps.store.records import attach_bytes, record_of, skipped_record
from crawler.steps.visit import Fetched
from crawler.utils.dates import http_date

_FRESH_SECONDS = 60


class WebReader:
    """Reads the responses of http and https URLs, other than those of an index."""

    def __init__(
        self, pages: PageReader, stored: StoredLinks, statuses: Statuses, bodies: Bodies
    ) -> None:
        self._stored = stored
        self._pages = pages
        self._statuses = statuses
        self._bodies = bodies

    async def read(self, fetched: Fetched, links: Links) -> Record:
        record = None
        try:
            return (record := await self._read(fetched, links))
        finally:
            if not (record and record.spooled):
                self._bodies.discard(fetched.sink)

    async def _read(self, fetched: Fetched, links: Links) -> Record:
        visit = fetched.visit
        response = fetched.response
        sitemaps.follow_those_in_robots(fetched, links)
        if response.status == 304 and visit.entry.known:
            # Its links may lack records, or the rules for them may have changed.
            if page := await self._stored.pages.one(visit.entry.key):
                await follow_stored(page, visit.entry, visit.seed, links)
            return record_of(visit, UNCHANGED, 304)
        if location := redirect_target(response):
            if visit.seed.options.renders:
                location = urls.with_route(location, header(response, b"Location"))
            links.redirect(location, keeps_form=response.status in (307, 308))
            return record_of(visit, "redirect", response.status, response, location=location)
        if response.status >= 300:
            raise self._statuses.error(response)
        media_type, with_charset = fetched.content_type
        if is_page(fetched):
            kind, (fields, findings) = "page", await self._pages.read(fetched, links)
        else:
            kind = "file"
            fields = _file_fields(fetched)
            findings = Findings(lists_urls=_follow_links_of_file(fetched, links))
            if visit.entry.is_found_link and (record := _unwanted_file(fetched, fields, links)):
                return record
        if await sitemaps.follow_if_sitemap(fetched, with_charset, links):
            findings = findings._replace(lists_urls=True)
        record = record_of(visit, kind, response.status, **fields, content_type=media_type or None)
        record.findings = findings
        record.declared_type = (response.headers.get(b"Content-Type") or b"").decode("latin-1")
        attach_bytes(record, fetched)
        if "dataloss" in response.flags:  # Only where a project has allowed that.
            record["truncated"] = True
        else:
            record.known = _validators(response)
            record.last_modified = _own_date(record.known, response) if kind == "page" else None
        return record


def _file_fields(fetched: Fetched) -> dict[str, Any]:
    response = fetched.response
    name = download_name(response.headers.get(b"Content-Disposition") or b"", response.url)
    return {
        "name": name or urls.file_name(response.url),
        "modified": iso_date(header(response, b"Last-Modified")),
        **dict.fromkeys(("content", "path", "error", "error_code")),
        **({"requisite": True} if isinstance(fetched.visit.entry.purpose, Requisite) else {}),
    }


def _follow_links_of_file(fetched: Fetched, links: Links) -> bool:
    """Returns whether it has any."""
    visit = fetched.visit
    response = fetched.response
    if (target := refresh_header(response)) and has_seed_moved(visit, target):
        links.redirect(target)
    elif target:
        links.follow(visit.entry.child(target))
    media_type, with_charset = fetched.content_type
    if visit.seed.options.requisites and media_type.endswith(("/css", "javascript")):
        find = requisites.in_style_sheet if media_type == "text/css" else requisites.in_script
        needed = list(find(html_to_unicode(with_charset, response.body)[1], visit.entry.url))
        links.requisites(needed)
        return bool(target or needed)
    return bool(target)


def _unwanted_file(fetched: Fetched, fields: dict[str, Any], links: Links) -> Record | None:
    """Returns a record without bytes if its name or size is refused, or `download` is off."""
    visit = fetched.visit
    response = fetched.response
    size: int | None = fetched.size
    if not (is_downloaded := visit.seed.options.download):
        length = header(response, b"Content-Length")
        size = int(length) if length.isdecimal() else None
    if reason := visit.seed.rules.file_refusal(fields["name"], size):
        links.refuse(reason)
        return skipped_record(visit, response.status)
    if is_downloaded:
        return None
    media_type = fetched.content_type[0] or None
    fields |= {"size": size, "sha256": None, "content_type": media_type}
    return record_of(visit, "file", response.status, **fields)


def _own_date(known: Validators, response: Response) -> str | None:
    """Returns its `Last-Modified`, unless that only says when a script has made this response."""
    if not (modified := http_date(known.get("last_modified", ""))):
        return None
    if "etag" not in known:
        sent = http_date(header(response, b"Date")) or time.time()
        return iso_time(modified) if modified < sent - _FRESH_SECONDS else None
    return iso_time(modified)


def _validators(response: Response) -> Validators:
    known = Validators()
    if etag := header(response, b"ETag"):
        known["etag"] = etag
    if last_modified := header(response, b"Last-Modified"):
        known["last_modified"] = last_modified
    return known
