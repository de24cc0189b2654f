"""Cookies that all of a project's workers share."""

import json
from collections.abc import Mapping
from http.cookiejar import Cookie
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware

from crawler.bridge.components import components_of
from crawler.bridge.internals import CookieWatcher
from crawler.frontier.queues import Lease
from crawler.frontier.shared import SharedState
from crawler.worker.exchange.frontier_client import FrontierClient


class SharedCookiesMiddleware(CookieWatcher, CookiesMiddleware):
    """Scrapy's own, but a cookie that one worker gets from a host goes to that host from all."""

    _client: FrontierClient
    _leases: Mapping[Request, Lease]

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        self = super().from_crawler(crawler)
        components = components_of(crawler)
        self._client = components.worker.client
        self._leases = components.downloading
        return self

    def process_request(self, request: Request) -> None:  # type: ignore[override]
        if lease := self._leases.get(request):
            for saved in lease.cookies:
                jar, cookie = json.loads(saved)
                if jar == repr(name := request.meta.get("cookiejar")):
                    self.jars[name].set_cookie(_load(cookie))
        super().process_request(request)

    def cookies_accepted(self, cookies: list[Cookie], request: Request) -> None:
        if lease := self._leases.get(request):
            name = repr(request.meta.get("cookiejar"))
            saved = map(_save, cookies)
            changes = {f"{name} {key}": json.dumps([name, text]) for key, text in saved}
            self._client.tell(*SharedState(self._client.frontier).set_cookies(lease.host, changes))


def _load(text: str | bytes) -> Cookie:
    return Cookie(**json.loads(text), rest={})


def _save(cookie: Cookie) -> tuple[str, str]:
    fields = {name: value for name, value in vars(cookie).items() if name != "_rest"}
    return f"{cookie.domain} {cookie.path} {cookie.name}", json.dumps(fields)
