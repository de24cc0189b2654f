"""Every use of a private name of Scrapy's. This is why pyproject.toml caps its version.

tests/bridge/test_internals.py says which name has changed, and ruff keeps them out of other files.
"""

from collections.abc import Callable, Coroutine, Iterable
from http.cookiejar import Cookie
from typing import Any

from scrapy import Request
from scrapy.core.downloader import Downloader
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.http.cookies import CookieJar

Send = Callable[[Request], Coroutine[Any, Any, Response]]


class ScrapyEngine:
    """Scrapy's engine as the `Engine` that a worker runs in."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @property
    def is_stopping(self) -> bool:
        slot = self._crawler.engine._slot
        return not self._crawler.crawling or slot is None or slot.closing is not None

    @property
    def is_held_back(self) -> bool:
        return not self._crawler.engine.running or self._crawler.engine.paused

    def wake(self) -> None:
        # By itself, the engine asks an empty scheduler again only every five seconds.
        if (
            self._crawler.engine.running
            and (slot := self._crawler.engine._slot)
            and not slot.closing
        ):
            slot.nextcall.schedule()

    def begin(self, work: Any) -> None:
        assert self._crawler.engine._slot
        self._crawler.engine._slot.add_request(work)

    def end(self, work: Any) -> None:
        assert self._crawler.engine._slot
        self._crawler.engine._slot.remove_request(work)


def send_through_slots(downloader: Downloader) -> Send:
    """Returns what follows the middlewares in Scrapy's downloader: its delays, then a handler."""
    return downloader._enqueue_request


def handler_for(downloader: Downloader, scheme: str) -> Any:
    return downloader.handlers._get_handler(scheme)


def replace_sending(downloader: Downloader, send: Send) -> None:
    """Have `downloader.fetch` call `send` after the middlewares."""
    downloader._enqueue_request = send  # type: ignore[method-assign, assignment]


def has_proxy_from_environment(request: Request) -> bool:
    return bool(request.meta.get("_scheme_proxy"))


def forget_proxy(request: Request) -> None:
    """Removes the proxy, and Scrapy's note of it, which would strip the next proxy's login."""
    for name in ("proxy", "_auth_proxy", "_scheme_proxy"):
        request.meta.pop(name, None)
    request.headers.pop(b"Proxy-Authorization", None)


class CookieWatcher:
    """Mixed in before Scrapy's CookiesMiddleware, it tells of each cookie that this accepts."""

    def cookies_accepted(self, cookies: list[Cookie], request: Request) -> None:
        raise NotImplementedError

    def _process_cookies(
        self, cookies: Iterable[Cookie], *, jar: CookieJar, request: Request
    ) -> None:
        offered = list(cookies)
        super()._process_cookies(offered, jar=jar, request=request)  # type: ignore[misc]
        if offered:
            self.cookies_accepted([cookie for cookie in jar if cookie in offered], request)
