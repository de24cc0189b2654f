"""Which pages are rendered, and how a rendered page takes the place of its response."""

import json
from functools import partial
from typing import Any

from scrapy.http import HtmlResponse, Response

from crawler import urls
from crawler.bridge.archive import Archive, capture_of
from crawler.browser.chromium import find_chromium
from crawler.browser.jobs import Job, LoginForm, Rendered
from crawler.browser.pool import BrowserPool
from crawler.config import Config
from crawler.extract.page.emptiness import Emptiness, emptiness, is_plainly_whole
from crawler.extract.page.html import Page
from crawler.steps.fetch.subrequests import Subrequests, answer_of
from crawler.steps.visit import Fetched, Visit
from crawler.utils.recent import Recent

# After so many pages of a host that scripts have added nothing to, only plain shells are rendered.
_MISSES = 3
_GAIN_CHARACTERS = 20
_TEXT_OF_A_SIGNPOST = 200
_HAS_GAINED = -1


class Renderer:
    """Under `auto`, it learns for each host whether scripts add anything."""

    def __init__(
        self, config: Config, pool: BrowserPool, subrequests: Subrequests, archive: Archive
    ) -> None:
        self._config, self._pool, self._archive = config, pool, archive
        self.subrequests = subrequests
        self._misses: Recent[str, int] = Recent(5000)
        self._has_found_chromium = False

    async def close(self) -> None:
        await self._pool.close()

    def check(self, visit: Visit) -> None:
        """Before a fetch that would be of no use without a browser."""
        if not self._has_found_chromium and _is_always_rendered(visit):
            self._has_found_chromium = bool(find_chromium(self._config.chromium_path))

    async def render_if_needed(self, fetched: Fetched, page: Page, storage: str | None) -> Fetched:
        visit, host = fetched.visit, fetched.visit.lease.host
        plain = None
        if not _is_always_rendered(visit):
            misses = self._misses.get(host) or 0
            if is_plainly_whole(page, misses == _HAS_GAINED):
                return fetched._replace(page=page)
            found = emptiness(page, plain := page.main_text(), misses == _HAS_GAINED)
            if found < (Emptiness.PLAIN if misses >= _MISSES else Emptiness.FAINT):
                return fetched._replace(page=page)
        seed = visit.seed.options
        if seed.warc:
            await self._archive.write(capture_of(fetched.response, visit.lease.claimed_at, seed))
        asked: dict[str, Any] = {
            "wait_for": seed.wait_for,
            "scrolls": seed.scrolls,
            "click": seed.click,
        }
        rendered = await self._render(
            visit, fetched.response, storage=json.loads(storage or "null"), **asked
        )
        response = _response_of(fetched.response, visit.entry.url, rendered)
        if plain is not None and self._misses.get(host) != _HAS_GAINED:
            text = Page(page.url, response.body).main_text()
            has_gained = len(text) > len(plain) + _GAIN_CHARACTERS
            self._misses[host] = _HAS_GAINED if has_gained else (self._misses.get(host) or 0) + 1
        return fetched._replace(response=response, sink=None, rendered=rendered)

    async def log_in(self, visit: Visit, response: Response, url: str, login: LoginForm) -> str:
        """Returns the page's storage, as JSON."""
        rendered = await self._render(visit, response, url, login=login)
        return json.dumps(rendered.storage)

    async def _render(
        self, visit: Visit, response: Response, url: str = "", **more: Any
    ) -> Rendered:
        url, problems = url or visit.entry.url, list[str]()
        fetch = partial(self.subrequests.answer, visit, problems, more.get("login"))
        cookies = visit.cookies.for_scripts(url, visit.seed.options)
        job = Job(url, answer_of(response), fetch, visit.cookies.take_from_scripts, cookies, **more)
        try:
            rendered = await self._pool.render(visit.entry.seed, job)
        finally:
            visit.cookies.publish()
        return rendered._replace(problems=list(dict.fromkeys(rendered.problems + problems)))


def _is_always_rendered(visit: Visit) -> bool:
    return visit.seed.options.renders_all or "#" in visit.entry.url


def _response_of(plain: Response, url: str, rendered: Rendered) -> Response:
    """A page that only sends the browser on is a redirect."""
    headers = plain.headers.copy()
    for name in (b"Content-Length", b"Refresh", b"ETag", b"Last-Modified"):
        headers.pop(name.title(), None)
    headers[b"Content-Type"] = b"text/html; charset=utf-8"
    status, body = plain.status, rendered.html.encode(errors="replace")
    target = rendered.moved_to and urls.resolve(url, rendered.moved_to)
    is_signpost = target and len(Page(url, body).all_text()) < _TEXT_OF_A_SIGNPOST
    if is_signpost and target != url.partition("#")[0]:
        status, headers[b"Location"] = 302, rendered.moved_to
    elif route := _other_route(url, rendered.address):
        status, headers[b"Location"] = 302, route
    return HtmlResponse(url, status, headers, body, ["rendered"], plain.request, encoding="utf-8")


def _other_route(url: str, address: str) -> str | None:
    """Where a router has gone within the same document. Only that is sure to load by itself."""
    page = url.partition("#")[0]
    target = urls.with_route(page, address)
    old, new = (urls.identity(each).partition("#")[2].partition("?")[0] for each in (url, target))
    return (
        target if address.partition("#")[0] == page and old.rstrip("/") != new.rstrip("/") else None
    )
