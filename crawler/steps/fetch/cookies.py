"""Cookies that live in Redis, so that a session begun on one worker goes on at another."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from scrapy import Request
from scrapy.http import Response

from crawler import urls
from crawler.bridge.faults import redirect_target
from crawler.entries import Entry
from crawler.frontier.commands import Command
from crawler.frontier.shared import SharedState, cookies_of
from crawler.policy.cookies import Cookie, Jar
from crawler.seeds.options import revealed
from crawler.seeds.seed import Seed
from crawler.utils.dates import http_date
from crawler.worker.exchange.frontier_client import FrontierClient

# How servers say that a request's headers are too long. Every server accepts _HARMLESS_BYTES.
_TOO_LONG = (400, 413, 431, 494)
_HARMLESS_BYTES = 1024


class Cookies:
    """A session's cookies for one host. They came with the lease; `publish` sends changes back."""

    def __init__(self, url: str, saved: list[bytes], seed: Seed, client: FrontierClient) -> None:
        """Loads one session's cookies.

        `saved` holds the cookies that all sessions have for the host of `url`.
        """
        self._url = url
        self._saved = saved
        self._seed = seed
        self._client = client
        self.host = urls.host(url)
        self._jar = self._load() if saved else None

    @contextmanager
    def added_to(self, request: Request) -> Iterator[None]:
        """Adds the cookies for this block only, since a copy of the request may go elsewhere."""
        if not (self._jar or self._seed.cookies or request.cookies):
            yield
            return
        own_header = request.headers.getlist("Cookie")
        if pairs := own_header + self._pairs(request, own_header):
            request.headers["Cookie"] = b"; ".join(pairs)
        try:
            yield
        finally:
            request.headers.pop(b"Cookie", None)
            if own_header:
                request.headers.setlist("Cookie", own_header)

    def take_from(self, response: Response, request: Request, entry: Entry) -> None:
        """Keeps the cookies that a response sets. The choices that a link makes are set aside."""
        if b"Set-Cookie" in response.headers and not request.meta.get("dont_merge_cookies"):
            self._jar = self._jar or self._load()
            date = http_date((response.headers.get(b"Date") or b"").decode("latin-1"))
            offset = time.time() - date if date else 0
            headers = response.headers.getlist(b"Set-Cookie")
            # A cookie gate sets its cookie on the way back to the URL that was asked for.
            is_a_gate = entry.redirects or redirect_target(response) == entry.url
            may_choose = entry.is_found_link and request.url == entry.url and not is_a_gate
            self._jar.take(headers, request.url, offset, may_choose)

    def set_aside_for(self, url: str) -> list[Cookie]:
        return self._jar.cookies_for(url, set_aside=True) if self._jar else []

    def take_up(self, set_aside: list[Cookie]) -> None:
        if self._jar:
            self._jar.take_up(set_aside)

    def for_scripts(self, url: str) -> list[str]:
        """Returns those that a page's scripts may read, as name=value."""
        stored = self._jar.cookies_for(url) if self._jar else []
        given = self._seed.cookies if self._seed.owns(url) else {}
        pairs = {name: f"{name}={revealed(text)}" for name, text in given.items()}
        pairs |= {c.name: "" if c.http_only else c.pair.decode(errors="replace") for c in stored}
        return list(filter(None, pairs.values()))

    def take_from_scripts(self, url: str, pairs: list[str]) -> None:
        if url := urls.resolve("about:blank", url) or "":
            self._jar = self._jar or self._load()
            self._jar.take((f"{pair}; Path=/".encode(errors="replace") for pair in pairs), url)

    def may_have_caused(self, response: Response) -> bool:
        return response.status in _TOO_LONG and self._size > _HARMLESS_BYTES

    def halve(self) -> None:
        if self._jar:
            self._jar.trim(self._size // 2)

    def copy(self) -> Jar | None:
        return deepcopy(self._jar)

    def restore(self, jar: Jar | None) -> None:
        self._jar = jar

    def publish(self) -> None:
        if self._jar and (changes := self._jar.take_changes()):
            self._client.tell(*self._saving(self.host, changes))

    def share_with(self, host: str, url: str) -> list[Command]:
        """Gives another host, which a link leads to, the cookies that hold for it too."""
        if not self._jar or host == self.host or not url.startswith("http"):
            return []
        return self._saving(host, self._jar.shared_with(url))

    @property
    def _size(self) -> int:
        return self._jar.size if self._jar else 0

    def _load(self) -> Jar:
        saved = cookies_of(self._seed.session_id, self._saved)
        return Jar(saved)

    def _saving(self, host: str, changes: Mapping[str, str | None]) -> list[Command]:
        return SharedState(self._client.frontier).set_cookies(host, changes, self._seed.session_id)

    def _pairs(self, request: Request, own_header: list[bytes]) -> list[bytes]:
        """Returns the cookies to send.

        What the site has set wins over what the seed began with, and a hook's own over both.
        """
        uses_jar = self._jar and not own_header and not request.meta.get("dont_merge_cookies")
        stored = self._jar.cookies_for(request.url) if self._jar and uses_jar else []
        given: dict[Any, Any] = {}
        if (seed := self._seed).owns(request.url):
            newer = {cookie.name for cookie in stored}
            given = {n: revealed(text) for n, text in seed.cookies.items() if n not in newer}
        own = request.cookies
        given |= own if isinstance(own, dict) else {each["name"]: each["value"] for each in own}
        pairs = [cookie.pair for cookie in stored if cookie.name not in given]
        return pairs + [b"=".join(map(_as_bytes, pair)) for pair in given.items()]


def _as_bytes(value: object) -> bytes:
    return value if isinstance(value, bytes) else str(value).encode()
