"""Fetching an HTTP URL, and telling what came: a page, a file, a redirect or a failure."""

from scrapy import Request
from scrapy.http import Response
from w3lib.encoding import html_to_unicode

from crawler import urls
from crawler.entries import Entry, Known
from crawler.extract.documents.kinds import is_html
from crawler.extract.media_types import content_type
from crawler.extract.page import forms, requisites
from crawler.extract.page.html import MAX_PAGE_BYTES, Page, refresh_url
from crawler.items import UNCHANGED, Record
from crawler.policy.robots import Robots
from crawler.steps.fetch.bodies import Bodies
from crawler.steps.fetch.login import Login
from crawler.steps.fetch.rendering import Renderer
from crawler.steps.fetch.robots import RobotsCheck
from crawler.steps.fetch.send import OWN_HANDLING, Downloader, redirect_target
from crawler.steps.read import sitemaps
from crawler.steps.read.files import file_fields, header, is_a_find, may_be_page, unless_wanted
from crawler.steps.read.links import Links
from crawler.steps.read.pages import PageReader, follow_refresh
from crawler.steps.store.records import attach_bytes, record_of
from crawler.steps.visit import Fetched, Visit

_MOST_HALVINGS = 4


class Web:
    """The source of http and https URLs."""

    def __init__(
        self,
        downloader: Downloader,
        robots: RobotsCheck,
        login: Login,
        bodies: Bodies,
        pages: PageReader,
        renderer: Renderer,
    ) -> None:
        self._downloader, self._bodies, self._pages = downloader, bodies, pages
        self._robots, self._login, self._renderer = robots, login, renderer

    async def fetch(self, visit: Visit) -> Fetched:
        if visit.seed.options.renders:
            return await self._fetch_for_browser(visit)
        return await self._fetch_plainly(visit)

    async def _fetch_for_browser(self, visit: Visit) -> Fetched:
        entry = visit.entry
        if "requisite" in entry.extra:
            loaded = self._renderer.subrequests.cached(entry.seed, entry.url)
            return (
                Fetched(visit, loaded)
                if loaded and loaded.status == 200
                else await self._fetch_plainly(visit)
            )
        self._renderer.check(visit)
        fetched = await self._fetch_plainly(visit)
        if fetched.response.status >= 300 or not (page := _page_of(fetched)):
            return fetched
        fetched = await self._renderer.render_if_needed(
            fetched, page, await self._login.storage(visit)
        )
        if fetched.rendered:
            self._login.check_session(visit, fetched.response)
        return fetched

    async def _fetch_plainly(self, visit: Visit) -> Fetched:
        request, (download, sink) = _request(visit.entry), self._bodies.download_for(visit)
        request.meta["download"] = download
        if not visit.seed.options.download and is_a_find(visit.entry):
            download.wants_body = may_be_page
        try:
            fetched = await self.fetch_request(visit, request)
        except BaseException:
            self._bodies.discard(sink)
            raise
        fetched.response.meta.pop("download", None)  # A hook may copy the meta.
        if not sink.is_on_disk:
            self._bodies.discard(sink)
        return fetched._replace(sink=sink)

    async def get_leave(self, visit: Visit, url: str) -> Robots | None:
        """Raises unless robots.txt allows `url` now, and the seed has logged in."""
        robots = await self._robots.check(visit, url)
        await self._login.ensure_session(visit)
        return robots

    async def fetch_request(self, visit: Visit, request: Request) -> Fetched:
        robots = await self.get_leave(visit, request.url)
        response = await self._downloader.download(visit, request)
        if visit.cookies.may_have_caused(response):
            response = await self._with_fewer_cookies(visit, request, response)
        if response.status >= 400:  # A middleware may have answered, as from a cache.
            visit.slot.note_error(self._downloader.statuses.error(response))
        # First, since an ended session's cookies must not replace those of a newer login.
        self._login.check_session(visit, response)
        visit.cookies.publish()
        return Fetched(visit, response, robots)

    async def read(self, fetched: Fetched, links: Links) -> Record:
        visit, response = fetched.visit, fetched.response
        sitemaps.follow_those_in_robots(fetched, links)
        if response.status == 304 and visit.entry.extra.get("known"):
            return record_of(visit, UNCHANGED, 304)
        if location := redirect_target(response):
            if visit.seed.options.renders:
                location = urls.with_route(location, header(response, b"Location"))
            links.redirect(location, keep_form=response.status in (307, 308))
            return record_of(visit, "redirect", response.status, response, location=location)
        if response.status >= 300:
            raise self._downloader.statuses.error(response)
        try:
            return await self._read_body(fetched, links)
        except BaseException:
            if fetched.sink:
                self._bodies.discard(fetched.sink)
            raise

    async def _with_fewer_cookies(
        self, visit: Visit, request: Request, refusal: Response
    ) -> Response:
        """Cookies are given up only if that helps, since the session may be among them."""
        jar, response = visit.cookies.copy(), refusal
        for _ in range(_MOST_HALVINGS):
            visit.cookies.halve()
            response = await self._downloader.download_again(visit, request)
            if not visit.cookies.may_have_caused(response):
                break
        if response.status == refusal.status:
            visit.cookies.restore(jar)
        return response

    async def _read_body(self, fetched: Fetched, links: Links) -> Record:
        visit, response = fetched.visit, fetched.response
        media_type, with_charset = content_type(response.headers.getlist(b"Content-Type"))
        if page := fetched.page or _page_of(fetched):
            kind, fields = "page", self._pages.read(fetched, page, links)
        else:
            kind, fields = "file", file_fields(response)
            fields |= {"requisite": True} if "requisite" in visit.entry.extra else {}
            if refresh := _refresh_header(response):
                follow_refresh(visit, refresh, links)
            if media_type == "text/css" and visit.seed.options.requisites:
                css = html_to_unicode(with_charset, response.body)[1]
                links.requisites(requisites.in_style_sheet(css, visit.entry.url))
            if is_a_find(visit.entry) and (unread := unless_wanted(fetched, fields, links)):
                if fetched.sink:
                    self._bodies.discard(fetched.sink)
                return unread
        await sitemaps.follow_if_sitemap(fetched, with_charset, links)
        record = record_of(visit, kind, response.status, **fields, content_type=media_type or None)
        attach_bytes(record, response, fetched.sink)
        if "dataloss" in response.flags:  # Only where a project has allowed that.
            record["truncated"] = True
        else:
            record.known = _validators(response)
        return record


def _page_of(fetched: Fetched) -> Page | None:
    (entry, response), body = (fetched.visit.entry, fetched.response), fetched.response.body
    media_type, with_charset = content_type(response.headers.getlist(b"Content-Type"))
    is_download = header(response, b"Content-Disposition").lower().startswith("attachment")
    is_small = len(body) <= MAX_PAGE_BYTES and not (fetched.sink and fetched.sink.is_on_disk)
    if is_download or not ((is_small or fetched.rendered) and is_html(media_type, body)):
        return None
    # A broken `src` may name a real page, which must not be lost for it.
    as_link = Entry(entry.url, entry.seed, entry.depth, entry.referrer)
    if "requisite" in entry.extra and fetched.visit.seed.rules.refusal(as_link):
        return None
    return Page(entry.url, body, with_charset, _refresh_header(response))


def _request(entry: Entry) -> Request:
    headers = {}
    # As a browser does it: the whole address within an origin, and nothing outside it.
    if entry.referrer and urls.same_origin(entry.referrer, entry.url):
        headers["Referer"] = entry.referrer.partition("#")[0]
    if "body" in entry.extra:
        headers["Content-Type"] = forms.FORM_TYPE
    elif known := entry.extra.get("known"):
        if "etag" in known:
            headers["If-None-Match"] = known["etag"]
        if "last_modified" in known:
            headers["If-Modified-Since"] = known["last_modified"]
    method, body = entry.extra.get("method", "GET"), entry.extra.get("body")
    url = entry.url.partition("#")[0]
    return Request(url, method=method, body=body, headers=headers, meta=OWN_HANDLING)


def _refresh_header(response: Response) -> str | None:
    if not (value := response.headers.get(b"Refresh")):
        return None
    # As in Location, the bytes go back to the server as they came.
    return refresh_url(urls.escape_non_ascii(value.decode("latin-1"), "latin-1"), response.url)


def _validators(response: Response) -> Known:
    known = Known()
    if etag := header(response, b"ETag"):
        known["etag"] = etag
    if last_modified := header(response, b"Last-Modified"):
        known["last_modified"] = last_modified
    return known
