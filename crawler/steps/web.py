"""Fetching an HTTP URL, and telling what came: a page, a file, a redirect or a failure."""

import asyncio
from collections.abc import Container
from email.utils import parsedate_to_datetime
from hashlib import sha256
from typing import Any

from scrapy import Request
from scrapy.http import Response

from crawler import urls
from crawler.bridge.diagnosis import status_error
from crawler.entries import Entry, Known
from crawler.errors import Fault, FetchError
from crawler.extract import forms
from crawler.extract.html import MAX_PAGE_BYTES, Page
from crawler.extract.kinds import is_html
from crawler.extract.names import download_name
from crawler.extract.selected import SelectedLinks
from crawler.extract.sitemaps import read_sitemap
from crawler.items import UNCHANGED, Record, iso_time
from crawler.steps.download import OWN_HANDLING, Downloader, redirect_target
from crawler.steps.links import Links
from crawler.steps.login import Login
from crawler.steps.pages import PageReader
from crawler.steps.records import record_of
from crawler.steps.robots import RobotsCheck
from crawler.steps.visit import Fetched, Visit
from crawler.worker.client import FrontierClient


class Web:
    """The source of http and https URLs."""

    def __init__(
        self,
        client: FrontierClient,
        downloader: Downloader,
        pages: PageReader,
        retried_statuses: Container[int],
    ) -> None:
        self._downloader, self._pages, self.retried_statuses = downloader, pages, retried_statuses
        self._robots, self._login = RobotsCheck(client, downloader), Login(client, downloader)

    async def fetch(self, visit: Visit, request: Request | None = None) -> Fetched:
        request = request or _request(visit.entry)
        robots = await self._robots.check(visit, request.url)
        await self._login.ensure_session(visit)
        response = await self._downloader.download(visit, request)
        if response.status >= 400:  # A middleware may have answered, as from a cache.
            visit.slot.note_error(status_error(response))
        # First, since an ended session's cookies must not replace those of a newer login.
        self._login.check_session(visit, response)
        visit.cookies.publish()
        return Fetched(visit, response, robots)

    async def read(self, fetched: Fetched, links: Links) -> Record:
        visit, response = fetched.visit, fetched.response
        _follow_sitemaps_in_robots(fetched, links)
        if response.status == 304 and visit.entry.extra.get("known"):
            return record_of(visit, UNCHANGED, 304)
        if location := redirect_target(response):
            links.redirect(location, keep_form=response.status in (307, 308))
            return record_of(visit, "redirect", response.status, response, location=location)
        if response.status >= 300:
            raise status_error(response, self.retried_statuses)
        return await self._read_body(visit, response, links)

    async def _read_body(self, visit: Visit, response: Response, links: Links) -> Record:
        entry, body, content_type = visit.entry, response.body, _header(response, b"Content-Type")
        media_type = content_type.partition(";")[0].strip().lower()
        may_list_urls = entry.depth == 0 or "sitemap" in entry.extra
        is_download = _header(response, b"Content-Disposition").lower().startswith("attachment")
        if is_html(media_type, body) and len(body) <= MAX_PAGE_BYTES and not is_download:
            page = Page(entry.url, body, content_type)
            kind, fields = "page", self._pages.read(visit, response, page, links)
            # Sitemaps and feeds are often served as HTML.
            may_list_urls = may_list_urls and body.lstrip().startswith(b"<?xml")
        else:
            kind, fields = "file", _file_fields(response)
        if may_list_urls:
            await _follow_sitemap(entry, body, links)
        fields |= {"content_type": media_type or None, "size": len(body)}
        record = record_of(visit, kind, response.status, response, **fields)
        record["sha256"] = sha256(body).hexdigest()
        record.known = _validators(response)
        return record


def _request(entry: Entry) -> Request:
    headers = {}
    # As a browser does it: the whole address within an origin, and nothing outside it.
    if entry.referrer and urls.same_origin(entry.referrer, entry.url):
        headers["Referer"] = entry.referrer
    if "body" in entry.extra:
        headers["Content-Type"] = forms.FORM_TYPE
    elif known := entry.extra.get("known"):
        if "etag" in known:
            headers["If-None-Match"] = known["etag"]
        if "last_modified" in known:
            headers["If-Modified-Since"] = known["last_modified"]
    method, body = entry.extra.get("method", "GET"), entry.extra.get("body")
    return Request(entry.url, method=method, body=body, headers=headers, meta=OWN_HANDLING)


def _follow_sitemaps_in_robots(fetched: Fetched, links: Links) -> None:
    seed = fetched.visit.seed.options
    if not (fetched.robots and fetched.robots.sitemaps and seed.sitemaps):
        return
    # A sitemap leads everywhere at once, which a depth, a region or a search is meant not to.
    if seed.depth is None and not seed.search_terms and not SelectedLinks.needed_by(seed):
        for url in fetched.robots.sitemaps:
            links.sitemap(url)


async def _follow_sitemap(entry: Entry, body: bytes, links: Links) -> None:
    try:
        sitemap = await asyncio.to_thread(read_sitemap, entry.url, body)
    except ValueError as error:
        if "sitemap" in entry.extra:
            raise FetchError(Fault.BAD_SITEMAP, error) from None
        return
    for number, url in enumerate(sitemap.urls):
        if sitemap.is_index:
            links.sitemap(url)
        else:
            links.follow(entry.child(url))
        if number % 1000 == 999:
            await asyncio.sleep(0)


def _header(response: Response, name: bytes) -> str:
    return (response.headers.get(name) or b"").decode("utf-8", "replace")


def _validators(response: Response) -> Known:
    known = Known()
    if etag := _header(response, b"ETag"):
        known["etag"] = etag
    if last_modified := _header(response, b"Last-Modified"):
        known["last_modified"] = last_modified
    return known


def _file_fields(response: Response) -> dict[str, Any]:
    name = download_name(response.headers.get(b"Content-Disposition") or b"", response.url)
    try:
        modified = iso_time(parsedate_to_datetime(_header(response, b"Last-Modified")).timestamp())
    except (ValueError, OverflowError):
        modified = None
    name = name or urls.file_name(response.url)
    unread = dict.fromkeys(("content", "path", "error", "error_code"))
    return {"name": name, "modified": modified, **unread}
