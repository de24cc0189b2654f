"""Requests that a fetch makes beside its own, such as a rendered page's, under all its rules."""

import asyncio
import math
import time
from collections import OrderedDict, defaultdict
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote_plus

from scrapy import Request
from scrapy.http import Response

from crawler import urls
from crawler.bridge.archive import Archive, capture_of
from crawler.browser.jobs import LoginForm, PageRequest, PageResponse
from crawler.errors import Fault, FetchError, HostEffect, OnHold, Postponed, UrlEffect
from crawler.frontier.holds import Holds
from crawler.frontier.waits import waits_for
from crawler.holds import Hold
from crawler.http.transfer import Download
from crawler.net.sinks import Sink
from crawler.schemes import scheme_of
from crawler.steps.fetch.bodies import Bodies
from crawler.steps.fetch.robots import RobotsCheck
from crawler.steps.fetch.send import OWN_HANDLING, Sender
from crawler.steps.fetch.walls import Walls
from crawler.steps.visit import Visit
from crawler.utils.recent import Recent
from crawler.worker.exchange.frontier_client import FrontierClient

_CACHED_KINDS = ("Script", "Stylesheet")
_CACHE_BYTES = 64_000_000
_CACHE_SECONDS = 3600
_LOGINS_FOR_A_PAGE = 2
_HOLDS_SECONDS = 0.5
_READING_METHODS = ("GET", "HEAD", "POST", "OPTIONS")  # Many applications read by POST.
_OUR_HEADERS = ("user-agent", "accept-encoding", "sec-ch-", "upgrade-insecure-requests")


class _Cached(NamedTuple):
    """A script or a style sheet."""

    response: Response
    until: float


class Subrequests:
    """Keeps scripts and styles for the next pages of the same seed."""

    def __init__(
        self,
        client: FrontierClient,
        sender: Sender,
        robots: RobotsCheck,
        bodies: Bodies,
        archive: Archive,
        walls: Walls,
    ) -> None:
        self._client = client
        self._sender = sender
        self._robots = robots
        self._bodies = bodies
        self._archive = archive
        self._walls = walls
        self._holds: list[Hold] = []
        self._holds_read_at = -math.inf
        self._cache: OrderedDict[tuple[str, str], _Cached] = OrderedDict()
        self._cache_bytes = 0
        self._loading: defaultdict[tuple[str, str], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._paused_until: Recent[str, float] = Recent(1000)
        self._checked_at: Recent[str, float] = Recent(1000)
        client.add_cache(self._forget)

    async def answer(
        self, visit: Visit, problems: list[str], login: LoginForm | None, asked: PageRequest
    ) -> PageResponse | None:
        """Raises if the page is better tried again. What it has to do without is in `problems`."""
        url = urls.resolve("about:blank", asked.url) or ""
        # Counters and adverts fail all the time, and no page is the worse for it.
        is_own = url.startswith("http") and urls.domain(url) == urls.domain(visit.entry.url)
        try:
            if not (url.startswith("http") and _is_allowed(visit, url, asked, login)):
                return None
            response = await self._cached_or_fetched(visit, asked._replace(url=url), bool(login))
            # A page may well load the markup of the login form, so only a status counts here.
            if not login and response.status >= 300 and visit.session.is_turned_away(response):
                # A 401, or a refusal that a new login has not cured, is about this one URL.
                if response.status != 401 and visit.entry.attempts < _LOGINS_FOR_A_PAGE:
                    visit.session.check_login(response)
                problems.append("one of its requests is asked to log in")
            if response.status >= 400 and is_own and asked.kind != "Other":
                error = self._sender.statuses.error(response)
                if error.fault.url is not UrlEffect.FAIL:
                    raise error
                if asked.kind == "Script":
                    problems.append(f"a script gets {error}")
        except FetchError as error:
            retries = self._client.frontier.config.retry_times
            if is_own and not error.is_final(visit.entry.attempts, retries):
                raise
            if is_own or asked.kind == "Script":
                problems.append(f"a request to {urls.host(url)} fails: {error}")
            return None
        return answer_of(response)

    async def check(self, page: Visit, url: str, obeys_robots: bool = True) -> None:
        """Raises unless `url` may be asked for now: by pauses, drops and robots.txt."""
        await self._check_holds(page, url)
        if (host := urls.host(url)) != page.lease.host:
            await self._check_pause(host)
        if (
            obeys_robots
            and not scheme_of(page.entry.url).is_tree
            and not await self._robots.allows_subrequest(page.for_subrequest(url), url)
        ):
            raise FetchError(Fault.ROBOTS)

    def cached(self, visit: Visit, url: str) -> Response | None:
        found = self._cache.get((owner_of(visit), url))
        return found.response if found and found.until > time.monotonic() else None

    async def _cached_or_fetched(
        self, visit: Visit, asked: PageRequest, is_login: bool
    ) -> Response:
        if asked.kind not in _CACHED_KINDS or is_login:
            return await self._fetch(visit, asked, is_login)
        key = owner_of(visit), asked.url
        async with self._loading[key]:  # Pages that load together need the same ones.
            try:
                if not (response := self.cached(visit, asked.url)):
                    response = await self._fetch(visit, asked, is_login)
                if response.status < 400 and not visit.session.is_turned_away(response):
                    self._keep(key, response)
                return response
            finally:
                self._loading.pop(key, None)

    async def _fetch(self, page: Visit, asked: PageRequest, is_login: bool) -> Response:
        host = urls.host(asked.url)
        visit = page.for_subrequest(asked.url)
        await self.check(page, asked.url, obeys_robots=not is_login)
        headers = {n: value for n, value in asked.headers.items() if not n.startswith(_OUR_HEADERS)}
        download = Download(Sink(self._bodies.limit_in_memory(page)))
        request = Request(
            asked.url, method=asked.method, headers=headers, body=asked.body, meta=OWN_HANDLING
        )
        try:
            response = await self._sender.http(visit, request, download)
        finally:
            if visit.slot.has_met_trouble and host == page.lease.host:
                page.slot.take_trouble(visit.slot)
            elif visit.slot.effect is HostEffect.BACK_OFF:
                self._paused_until[host] = time.monotonic() + max(visit.slot.pause, 1)
        if host == page.lease.host and not is_login:  # A script may show a wall's text as data.
            await self._walls.check(page, request, response, partial(self._sender.http, visit))
        if page.seed.options.warc and not is_login:
            await self._archive.write(
                capture_of(response, page.lease.claimed_at, page.seed.options)
            )
        return response

    async def _check_holds(self, page: Visit, url: str) -> None:
        """Raises if a page's request is dropped or paused.

        A page goes without a URL that is dropped. It waits for one that is paused.
        """
        if self._client.is_paused:
            raise Postponed("the crawl is paused")
        if time.monotonic() > self._holds_read_at + _HOLDS_SECONDS:
            self._holds = await self._client.call(Holds(self._client.frontier).all)
            self._holds_read_at = time.monotonic()
        for hold in self._holds:
            if hold.applies_to(page.entry.url, page.entry.seed_id):
                raise OnHold(hold.label)
            if hold.applies_to(url, page.entry.seed_id):
                raise FetchError(Fault.DROPPED) if hold.is_drop else OnHold(hold.label)

    async def _check_pause(self, host: str) -> None:
        """Raises if the host is paused.

        Another host's pause holds for a page's requests too, though its delay does not.
        """
        if time.monotonic() > (self._checked_at.get(host) or -math.inf) + 1:
            self._checked_at[host] = time.monotonic()
            for wait in await self._client.call(partial(waits_for, self._client.frontier, [host])):
                self._paused_until[host] = time.monotonic() + wait["next_try"]
        if (seconds := (self._paused_until.get(host) or 0) - time.monotonic()) > 0:
            raise FetchError(Fault.PAUSED_HOST, host, retry_after=seconds)

    def _keep(self, key: tuple[str, str], response: Response) -> None:
        old = self._cache.pop(key, None)
        is_same = old and old.response is response
        self._cache[key] = (
            old if old and is_same else _Cached(response, time.monotonic() + _CACHE_SECONDS)
        )
        self._cache_bytes += len(response.body) - (len(old.response.body) if old else 0)
        while self._cache_bytes > _CACHE_BYTES:
            self._cache_bytes -= len(self._cache.popitem(last=False)[1].response.body)

    def _forget(self) -> None:
        self._cache.clear()
        self._cache_bytes = 0


def owner_of(visit: Visit) -> str:
    """Names who may share a tab and a cache: the pages of one seed, in one session."""
    return f"{visit.entry.seed_id} {visit.seed.options.session_id}"


def answer_of(response: Response) -> PageResponse:
    headers = [(name, value) for name, values in response.headers.items() for value in values]
    return PageResponse(response.status, headers, response.body)


def _is_allowed(visit: Visit, url: str, asked: PageRequest, login: LoginForm | None) -> bool:
    seed = visit.seed.options
    if login and (seed.owns(url) or urls.same_origin(url, str(seed.login_url))):
        return True
    # What is typed into a login form must reach no other host.
    if login and (asked.kind not in (*_CACHED_KINDS, "Document") or _holds_any(asked, login)):
        return False
    return asked.method in _READING_METHODS and not visit.session.refusal_of(url)


def _holds_any(asked: PageRequest, login: LoginForm) -> bool:
    sent = unquote_plus(asked.url)
    return bool(asked.body) or any(len(text) > 3 and text in sent for text in login.fields.values())
