"""What the add-on puts into other projects, since their spiders were written for one process."""

import json
from collections.abc import AsyncIterator, Iterable
from http.cookiejar import Cookie
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http.cookies import CookieJar

from crawler.frontier.shared import Shared
from crawler.policy.cookies import load_cookie, save_cookie
from crawler.worker.worker import Worker

_STARTS_PER_BATCH = 500


class SharedCookiesMiddleware(CookiesMiddleware):
    """Scrapy's own, but a cookie that one worker gets from a host goes to that host from all."""

    def process_request(self, request: Request) -> None:  # type: ignore[override]
        if visit := Worker.of(self.crawler).running.get(request):
            for saved in visit.lease.cookies:
                jar, cookie = json.loads(saved)
                if jar == repr(name := request.meta.get("cookiejar")):
                    self.jars[name].set_cookie(load_cookie(cookie))
        super().process_request(request)

    def _process_cookies(
        self, cookies: Iterable[Cookie], *, jar: CookieJar, request: Request
    ) -> None:
        cookies, worker = list(cookies), Worker.of(self.crawler)
        super()._process_cookies(cookies, jar=jar, request=request)
        if cookies and (visit := worker.running.get(request)):
            name = repr(request.meta.get("cookiejar"))
            accepted = (save_cookie(cookie) for cookie in jar if cookie in cookies)
            changes = {f"{name} {key}": json.dumps([name, text]) for key, text in accepted}
            worker.pump.tell(*Shared(worker.crawl).set_cookies(visit.lease.host, changes))


class StartPacingMiddleware:
    """Scrapy reads start requests as fast as they come, and the worker's loop would starve."""

    def __init__(self, crawler: Crawler) -> None:
        self._worker = Worker.of(crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        count = 0
        async for request in start:
            yield request
            if (count := count + 1) % _STARTS_PER_BATCH == 0:
                await self._worker.pump.landed()
