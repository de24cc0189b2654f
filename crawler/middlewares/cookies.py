"""Cookies that live in Redis, so that a session begun on one worker goes on at another."""

from typing import Any, cast

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response
from scrapy.http.cookies import WrappedRequest, WrappedResponse

from crawler import urls
from crawler.errors import FetchError
from crawler.middlewares.base import VisitMiddleware
from crawler.policy.cookies import Jar
from crawler.seeds import SeedError, reveal


class CookiesMiddleware(VisitMiddleware):
    def __init__(self, crawler: Crawler) -> None:
        if not crawler.settings.getbool("COOKIES_ENABLED"):
            raise NotConfigured
        super().__init__(crawler)

    def process_request(self, request: Request) -> None:
        visit = self.worker.visit_of(request)
        if not visit or urls.is_ftp(request.url):
            return
        if visit.jar is None and visit.lease.cookies:
            visit.jar = Jar(visit.lease.cookies)
        if visit.jar:
            visit.jar.add_cookie_header(cast(Any, WrappedRequest(request)))
        if visit.plan and visit.plan.seed.cookies and visit.plan.seed.owns(request.url):
            # What the site has set since wins over what the seed began with.
            own = {cookie.name for cookie in visit.jar or ()}
            given = visit.plan.seed.cookies.items()
            try:
                pairs = [
                    f"{name}={reveal(text)}".encode() for name, text in given if name not in own
                ]
            except SeedError as error:
                raise FetchError(str(error)) from None
            request.headers["Cookie"] = b"; ".join(request.headers.getlist("Cookie") + pairs)

    def process_response(self, request: Request, response: Response) -> Response:
        if b"Set-Cookie" in response.headers and (visit := self.worker.visit_of(request)):
            jar = visit.jar = visit.jar or Jar(())
            before = jar.saved()
            wrapped: tuple[Any, Any] = WrappedResponse(response), WrappedRequest(request)
            jar.extract_cookies(*wrapped)
            changes = jar.changes_since(before)
            self.worker.pump.tell(*self.shared.set_cookies(visit.lease.host, changes))
        return response
