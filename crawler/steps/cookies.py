"""Cookies that live in Redis, so that a session begun on one worker goes on at another."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from scrapy import Request
from scrapy.http import Response
from scrapy.http.cookies import WrappedRequest, WrappedResponse

from crawler.frontier.commands import Command
from crawler.frontier.queues import Lease
from crawler.frontier.shared import Shared
from crawler.policy.cookies import Jar
from crawler.seeds import Seed
from crawler.steps.credentials import revealed
from crawler.worker.client import FrontierClient


class Cookies:
    """A host's cookies during a visit. They came with the lease; `publish` sends changes back."""

    def __init__(self, lease: Lease, client: FrontierClient) -> None:
        self._lease, self._client = lease, client
        self._jar = Jar(lease.cookies) if lease.cookies else None
        self._changes: dict[str, str | None] = {}

    @contextmanager
    def added_to(self, request: Request, seed: Seed) -> Iterator[None]:
        """For this block only, since a copy of the request may go to another host."""
        if not (self._jar or seed.cookies or request.cookies):
            yield
            return
        own_header = request.headers.getlist("Cookie")
        if self._jar and not request.meta.get("dont_merge_cookies"):
            self._jar.add_cookie_header(cast(Any, WrappedRequest(request)))
        if pairs := self._given_pairs(request, seed):
            request.headers["Cookie"] = b"; ".join(request.headers.getlist("Cookie") + pairs)
        try:
            yield
        finally:
            request.headers.pop(b"Cookie", None)
            if own_header:
                request.headers.setlist("Cookie", own_header)

    def take_from(self, response: Response, request: Request) -> None:
        if b"Set-Cookie" in response.headers and not request.meta.get("dont_merge_cookies"):
            jar = self._jar = self._jar or Jar(())
            before = jar.saved()
            wrapped: tuple[Any, Any] = WrappedResponse(response), WrappedRequest(request)
            jar.extract_cookies(*wrapped)
            self._changes |= jar.changes_since(before)

    def publish(self) -> None:
        if self._changes:
            shared = Shared(self._client.frontier)
            self._client.tell(*shared.set_cookies(self._lease.host, self._changes))
            self._changes = {}

    def share_with(self, host: str, url: str) -> list[Command]:
        """Gives another host, which a link leads to, the cookies that hold for it too."""
        if not self._jar or host == self._lease.host or not url.startswith("http"):
            return []
        cookies = self._jar.shared(self._lease.entry.url, url)
        return Shared(self._client.frontier).set_cookies(host, cookies)

    def _given_pairs(self, request: Request, seed: Seed) -> list[bytes]:
        """The seed's cookies, but for those that the site has set since, and a hook's own."""
        given: dict[Any, Any] = {}
        if seed.owns(request.url):
            newer = {cookie.name for cookie in self._jar or ()}
            given = {
                name: revealed(text) for name, text in seed.cookies.items() if name not in newer
            }
        own = request.cookies
        given |= own if isinstance(own, dict) else {each["name"]: each["value"] for each in own}
        return [b"=".join(map(_as_bytes, pair)) for pair in given.items()]


def _as_bytes(value: object) -> bytes:
    return value if isinstance(value, bytes) else str(value).encode()
