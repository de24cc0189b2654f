"""Which pages are rendered, and how a rendered page takes the place of its response."""

import asyncio
import time
from collections.abc import Awaitable, Callable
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
from crawler.extract.page.reading import is_heavy
from crawler.steps.fetch.subrequests import Subrequests, answer_of, owner_of
from crawler.steps.fetch.tab_line import TabLine
from crawler.steps.read.pages import is_page, parse_page
from crawler.steps.visit import Fetched, Visit
from crawler.utils.recent import Recent

# After so many pages of a host to which scripts add nothing, only clearly empty ones are rendered.
_MISSES = 3
_GAIN_CHARACTERS = 20
_TEXT_OF_A_SIGNPOST = 200
_HAS_GAINED = -1


class Renderer:
    """Under `auto`, it learns for each host whether scripts add anything."""

    def __init__(
        self, config: Config, pool: BrowserPool, subrequests: Subrequests, archive: Archive
    ) -> None:
        self._config = config
        self._pool = pool
        self._archive = archive
        self.subrequests = subrequests
        self._misses: Recent[str, int] = Recent(5000)
        self._has_found_chromium = False
        self._line = TabLine(config.render_tabs)

    async def close(self) -> None:
        await self._pool.close()

    async def fetch(
        self, visit: Visit, fetch_plainly: Callable[[Visit], Awaitable[Fetched]]
    ) -> Fetched:
        """Fetches a page, and renders it if it needs that. Raises Postponed if tabs are scarce."""
        host = visit.lease.host
        is_always = _is_always_rendered(visit)
        if is_always and not self._has_found_chromium:  # Or the fetch would be of no use.
            self._has_found_chromium = bool(find_chromium(self._config.chromium_path))
        try:
            if is_always or self._misses.get(host) == _HAS_GAINED or self._line.has_refused(host):
                self._line.reserve(visit.slot)
            fetched = await fetch_plainly(visit)
            if fetched.response.status >= 300 or not is_page(fetched):
                return fetched
            plain_text = None
            if not is_always:
                if is_heavy(fetched.response.body):  # As with a large inline script.
                    plain_text = await asyncio.to_thread(
                        lambda: self._text_if_shell(host, parse_page(fetched))
                    )
                else:
                    fetched = fetched._replace(page=(page := parse_page(fetched)))
                    plain_text = self._text_if_shell(host, page)
                if plain_text is None:
                    return fetched
            self._line.enter(visit.slot)
            fetched = await self._render_fetched(fetched)
        finally:
            self._line.leave(visit.slot)
        if plain_text is not None and self._misses.get(host) != _HAS_GAINED:
            body = fetched.response.body
            text = None if is_heavy(body) else Page(visit.entry.url, body).main_text()
            has_gained = text is None or len(text) > len(plain_text) + _GAIN_CHARACTERS
            self._misses[host] = _HAS_GAINED if has_gained else (self._misses.get(host) or 0) + 1
        visit.session.check_login(fetched.response)
        return fetched

    async def log_in(self, visit: Visit, response: Response, url: str, login: LoginForm) -> None:
        rendered = await self._render(visit, response, url, login=login)
        visit.session.keep_browser_storage(rendered.storage)

    def _text_if_shell(self, host: str, page: Page) -> str | None:
        """Returns the page's text without scripts, unless the page looks whole."""
        misses = self._misses.get(host) or 0
        if is_plainly_whole(page, misses == _HAS_GAINED):
            return None
        found = emptiness(page, text := page.main_text(), misses == _HAS_GAINED)
        return (
            text if found >= (Emptiness.PLAIN if misses >= _MISSES else Emptiness.FAINT) else None
        )

    async def _render_fetched(self, fetched: Fetched) -> Fetched:
        visit = fetched.visit
        seed = fetched.visit.seed.options
        if seed.warc:
            await self._archive.write(capture_of(fetched.response, visit.lease.claimed_at, seed))
        rendered = await self._render(
            visit,
            fetched.response,
            visit.entry.url,
            storage=await visit.session.browser_storage(),
            wait_for=seed.wait_for,
            scrolls=seed.scrolls,
            click=seed.click,
        )
        response = _response_of(fetched.response, visit.entry.url, rendered)
        return Fetched(visit, response, fetched.robots, rendered=rendered)

    async def _render(self, visit: Visit, response: Response, url: str, **more: Any) -> Rendered:
        problems = list[str]()
        cookies = visit.session.cookies
        started = time.monotonic()
        fetch = partial(self.subrequests.answer, visit, problems, more.get("login"))
        job = Job(
            url,
            answer_of(response),
            fetch,
            cookies.take_from_scripts,
            cookies.for_scripts(url),
            **more,
        )
        try:
            rendered = await self._pool.render(owner_of(visit), job)
        finally:
            visit.slot.own_seconds += time.monotonic() - started
            cookies.publish()
        return rendered._replace(problems=list(dict.fromkeys(rendered.problems + problems)))


def _is_always_rendered(visit: Visit) -> bool:
    return visit.seed.options.renders_all or "#" in visit.entry.url


def _response_of(plain: Response, url: str, rendered: Rendered) -> Response:
    """Returns a rendered page as a response.

    A page that only sends the browser on is a redirect.
    """
    headers = plain.headers.copy()
    for name in (b"Content-Length", b"Refresh", b"ETag", b"Last-Modified"):
        headers.pop(name.title(), None)
    headers[b"Content-Type"] = b"text/html; charset=utf-8"
    status = plain.status
    body = rendered.html.encode(errors="replace")
    target = rendered.moved_to and urls.resolve(url, rendered.moved_to)
    is_signpost = (
        target and not is_heavy(body) and len(Page(url, body).all_text()) < _TEXT_OF_A_SIGNPOST
    )
    if is_signpost and target != url.partition("#")[0]:
        status = 302
        headers[b"Location"] = rendered.moved_to
    elif route := _other_route(url, rendered.address):
        status = 302
        headers[b"Location"] = route
    return HtmlResponse(url, status, headers, body, ["rendered"], plain.request, encoding="utf-8")


def _other_route(url: str, address: str) -> str | None:
    """Returns where a router has gone within the same document.

    Only that is sure to load by itself.
    """
    page = url.partition("#")[0]
    target = urls.with_route(page, address)
    old, new = (urls.identity(each).partition("#")[2].partition("?")[0] for each in (url, target))
    return (
        target if address.partition("#")[0] == page and old.rstrip("/") != new.rstrip("/") else None
    )
