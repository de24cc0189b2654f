"""Fetches an HTTP URL: after robots.txt and the login, and in a browser if it needs one."""

import re
from copy import deepcopy
from functools import partial

from scrapy import Request
from scrapy.http import Response

from crawler import urls
from crawler.bridge.faults import redirect_target
from crawler.entries import Entry, Requisite
from crawler.extract.page import forms
from crawler.http.transfer import Download
from crawler.policy.cookies import Cookie
from crawler.policy.robots import Robots
from crawler.schemes import scheme_of
from crawler.steps.fetch.bodies import Bodies
from crawler.steps.fetch.login import log_in
from crawler.steps.fetch.rendering import Renderer
from crawler.steps.fetch.robots import RobotsCheck
from crawler.steps.fetch.send import OWN_HANDLING, Sender
from crawler.steps.fetch.walls import Walls, answer_of
from crawler.steps.visit import Fetched, Visit

_CODING_IN_A_TAG = re.compile(r'-(?:gzip|br|zstd|deflate)"$')
_MOST_HALVINGS = 4
_MOST_CHOICES_TRIED = 10
_REFUSALS = (401, 403, 451)


class WebFetcher:
    """Indexes, WebDAV and a hook's requests use its `prepare` and `request` too."""

    def __init__(
        self, sender: Sender, robots: RobotsCheck, bodies: Bodies, renderer: Renderer, walls: Walls
    ) -> None:
        self._sender = sender
        self._robots = robots
        self._bodies = bodies
        self._renderer = renderer
        self._walls = walls
        self.statuses = sender.statuses

    async def fetch(self, visit: Visit) -> Fetched:
        if not visit.seed.options.renders:
            return await self._fetch_plainly(visit)
        if not isinstance(visit.entry.purpose, Requisite):
            return await self._renderer.fetch(visit, self._fetch_plainly)
        loaded = self._renderer.subrequests.cached(visit, visit.entry.url)
        if loaded and loaded.status == 200:
            return Fetched(visit, loaded)
        return await self._fetch_plainly(visit)

    async def prepare(self, visit: Visit, url: str) -> Robots | None:
        """Raises unless robots.txt allows `url` now, and the seed has logged in."""
        robots = None if scheme_of(url).is_tree else await self._robots.check(visit, url)
        await visit.session.ensure_login(partial(log_in, visit, self._sender, self._renderer))
        return robots

    async def request(
        self, visit: Visit, request: Request, download: Download | None = None
    ) -> Response:
        """Sends `request`, and raises if its answer is a wall's, or the session has ended."""
        cookies = visit.session.cookies
        await self._walls.wait_for_verdict(visit)
        response = await self._sender.http(visit, request, download)
        if cookies.may_have_caused(response):
            response = await self._with_fewer_cookies(visit, request, download, response)
        if cookies.set_aside_for(request.url) and _may_be_a_gate(request, response):
            response = await self._with_choices(visit, request, download, response)
        await self._walls.check(visit, request, response, partial(self._sender.http, visit))
        if response.status >= 400:  # A middleware may have answered, as from a cache.
            visit.slot.note_error(self.statuses.error(response))
        # First, since an ended session's cookies must not replace those of a newer login.
        visit.session.check_login(response)
        cookies.publish()
        return response

    async def _fetch_plainly(self, visit: Visit) -> Fetched:
        robots = await self.prepare(visit, visit.entry.url.partition("#")[0])
        download, sink = self._bodies.download_for(visit)
        if not visit.seed.options.download and visit.entry.is_found_link:
            download.wants_body = lambda head: head.may_be_page
        try:
            response = await self.request(visit, _request_for(visit.entry), download)
        except BaseException:
            self._bodies.discard(sink)
            raise
        if not sink.is_on_disk:
            self._bodies.discard(sink)
        return Fetched(visit, response, robots, sink)

    async def _with_fewer_cookies(
        self, visit: Visit, request: Request, download: Download | None, refusal: Response
    ) -> Response:
        """Gives cookies up only if that helps, since the session may be among them."""
        cookies = visit.session.cookies
        jar = cookies.copy()
        response = refusal
        for _ in range(_MOST_HALVINGS):
            cookies.halve()
            await visit.slot.wait_for_delay()
            response = await self._sender.http(visit, request.copy(), download)
            if not cookies.may_have_caused(response):
                break
        if response.status == refusal.status:
            cookies.restore(jar)
        return response

    async def _with_choices(
        self, visit: Visit, request: Request, download: Download | None, first: Response
    ) -> Response:
        """Takes up the cookies that links have set, but only those without which it stays shut.

        So `?accept=1` opens a site, and `?lang=en` changes none of its pages.
        """
        cookies = visit.session.cookies
        jar = cookies.copy()

        async def send_with(choices: list[Cookie]) -> Response:
            cookies.restore(deepcopy(jar))
            cookies.take_up(choices)
            await visit.slot.wait_for_delay()
            return await self._sender.http(visit, request.copy(), download)

        def is_open(response: Response) -> bool:
            is_no_better = first.status == 200 and _may_be_a_gate(request, response)
            return response.status in (200, 304) and not is_no_better

        needed = cookies.set_aside_for(request.url)
        if not is_open(response := await send_with(needed)):
            cookies.restore(jar)
            return first
        if len(needed) == 1:
            return response
        for choice in needed[:_MOST_CHOICES_TRIED]:
            others = [each for each in needed if each != choice]
            if others and is_open(await send_with(others)):
                needed = others
        return await send_with(needed)


def _may_be_a_gate(request: Request, response: Response) -> bool:
    """Whether it refuses, sends the visitor elsewhere, or shows next to nothing."""
    if request.method != "GET":
        return False
    if target := redirect_target(response):
        # From /start to /de/start, a site only picks a language for its visitor.
        own, other = (urls.split(urls.without_query(url))[2] for url in (request.url, target))
        return not other.rstrip("/").endswith(own.rstrip("/"))
    return response.status in _REFUSALS or answer_of(response) is not None


def _either_tag(etag: str) -> str:
    """Adds the tag without its coding. Apache sends `"abc-gzip"`, and compares with `"abc"`."""
    plain = _CODING_IN_A_TAG.sub('"', etag)
    return etag if plain == etag else f"{plain}, {etag}"


def _request_for(entry: Entry) -> Request:
    headers = {}
    form = entry.link.form
    known = entry.known or {}
    # As a browser does it: the whole address within an origin, and nothing outside it.
    if entry.referrer and urls.same_origin(entry.referrer, entry.url):
        headers["Referer"] = entry.referrer.partition("#")[0]
    if form:
        headers["Content-Type"] = forms.FORM_TYPE
    else:
        if "etag" in known:
            headers["If-None-Match"] = _either_tag(known["etag"])
        if "last_modified" in known:
            headers["If-Modified-Since"] = known["last_modified"]
    method, body = form or ("GET", "")
    url = entry.url.partition("#")[0]
    return Request(url, method=method, body=body, headers=headers, meta=OWN_HANDLING)
