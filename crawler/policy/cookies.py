"""Cookies by RFC 6265bis. A host's jar travels with each lease, as JSON.

Names and values are the server's own bytes. In the JSON they are UTF-8, with surrogate escapes.
"""

import json
import re
import time
from collections.abc import Iterable
from typing import NamedTuple, Self
from urllib.parse import unquote

from crawler import urls
from crawler.utils.dates import http_date

# Chromium's limits on one cookie and on a host's count. The last bounds what a lease carries.
_MAX_COOKIE_BYTES = 4096
MOST_COOKIES = 180
_MAX_JAR_BYTES = 64 * 1024
_LONGEST_LIFE_SECONDS = 400 * 86_400
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_ADDRESS = re.compile(r"[\d.]+|.*:.*")
_SHORTEST_TOKEN = 16
_CONSENT = re.compile(rb"accept|agree|consent|terms|disclaim|confirm|adult|over_?18", re.I)


class Cookie(NamedTuple):
    """One cookie. A domain that starts with a dot takes in its subdomains."""

    name: str
    value: str
    domain: str
    path: str
    secure: bool = False
    expires: float | None = None
    created: float = 0
    http_only: bool = False
    is_set_aside: bool = False  # It `is_a_choice`, so it is sent only where a page needs it.

    @classmethod
    def parse(cls, header: bytes, url: str, clock_offset: float = 0) -> Self | None:
        """Reads a Set-Cookie header.

        None if it must be ignored. The server's clock is `clock_offset` behind ours.
        """
        pair, *rest = header.split(b";")
        name, equals, value = (part.strip(b" \t") for part in pair.partition(b"="))
        name, value = (name, value) if equals else (b"", name)
        if not 0 < len(name + value) <= _MAX_COOKIE_BYTES or _CONTROL_BYTE.search(header):
            return None
        parts = (_text(part).partition("=") for part in rest if len(part) <= 1024)
        attributes = {key.strip().lower(): text.strip() for key, _, text in parts}
        if not (domain := _domain(attributes.get("domain", ""), url)):
            return None
        path = attributes.get("path", "")
        path = path if path.startswith("/") else _path_of(url).rpartition("/")[0] or "/"
        expires = _expiry(attributes, clock_offset)
        is_secure = "secure" in attributes
        http_only = "httponly" in attributes
        name_and_value = _text(name), _text(value)
        return cls(*name_and_value, domain, path, is_secure, expires, time.time(), http_only)

    @property
    def key(self) -> str:
        key = _key(self.domain, self.path, self.name)
        return f"aside:{key}" if self.is_set_aside else key

    @property
    def pair(self) -> bytes:
        text = f"{self.name}={self.value}" if self.name else self.value
        return text.encode(errors="surrogateescape")

    def is_for_host(self, host: str) -> bool:
        return f".{host}".endswith(self.domain) if self.domain[0] == "." else host == self.domain

    def is_for_path(self, path: str) -> bool:
        return f"{path}/".startswith(self.path.removesuffix("/") + "/") and path.startswith(
            self.path
        )


class Jar:
    """Stays within its limits, and can say what has changed in it."""

    def __init__(self, saved: Iterable[bytes | str]) -> None:
        self._cookies: dict[str, Cookie] = {}
        self._changes: dict[str, Cookie | None] = {}
        for fields in map(json.loads, saved):
            cookie = Cookie(**fields)
            if cookie.expires is not None and cookie.expires <= time.time():
                self._changes[cookie.key] = None
            else:
                self._cookies[cookie.key] = cookie

    def take(
        self, headers: Iterable[bytes], url: str, clock_offset: float = 0, may_choose: bool = False
    ) -> None:
        """Applies a response's Set-Cookie headers. With `may_choose`, choices are set aside."""
        for header in headers:
            if not (cookie := Cookie.parse(header, url, clock_offset)):
                continue
            if may_choose and is_a_choice(header, url):
                in_use = self._cookies.get(cookie.key)
                cookie = cookie._replace(is_set_aside=not in_use or in_use.value != cookie.value)
            if old := self._cookies.get(cookie.key):
                cookie = cookie._replace(created=old.created)
            if cookie != old:
                self._put(cookie)
        self.trim(_MAX_JAR_BYTES)

    def cookies_for(self, url: str, set_aside: bool = False) -> list[Cookie]:
        """Returns the cookies for a URL, in the order in which they are sent."""
        host = urls.hostname(url)
        path = _path_of(url)
        is_secure = url.startswith("https:")
        found = (
            cookie
            for cookie in self._cookies.values()
            if cookie.is_set_aside == set_aside
            and cookie.is_for_host(host)
            and cookie.is_for_path(path)
            and is_secure >= cookie.secure
        )
        return sorted(found, key=lambda cookie: (-len(cookie.path), cookie.created))

    def take_up(self, set_aside: Iterable[Cookie]) -> None:
        """Puts these cookies to use."""
        for cookie in set_aside:
            self._put(cookie._replace(expires=0))
            self._put(cookie._replace(is_set_aside=False))

    def shared_with(self, url: str) -> dict[str, str]:
        """Returns the cookies that the jar of another host, or of another port, must hold
        as well.
        """
        host = urls.hostname(url)
        return {key: _save(each) for key, each in self._cookies.items() if each.is_for_host(host)}

    @property
    def size(self) -> int:
        return sum(len(cookie.pair) + len("; ") for cookie in self._cookies.values())

    def trim(self, size: int) -> None:
        """Drop those of middle age: the oldest may be the session, and the newest are in use."""
        by_age = sorted(self._cookies.values(), key=lambda c: c.created)
        excess = self.size - size
        while by_age and (excess > 0 or len(by_age) > MOST_COOKIES):
            dropped = by_age.pop(len(by_age) // 2)
            excess -= len(dropped.pair) + len("; ")
            del self._cookies[dropped.key]
            self._changes[dropped.key] = None

    def take_changes(self) -> dict[str, str | None]:
        """Returns the changed cookies by key, as they are saved. None stands for a deleted one."""
        changes = self._changes
        self._changes = {}
        return {key: cookie and _save(cookie) for key, cookie in changes.items()}

    def _put(self, cookie: Cookie) -> None:
        if cookie.expires is not None and cookie.expires <= time.time():
            self._cookies.pop(cookie.key, None)
            self._changes[cookie.key] = None
        else:
            self._cookies[cookie.key] = self._changes[cookie.key] = cookie


def _text(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")


def _key(domain: str, path: str, name: str) -> str:
    return f"{domain} {path} {name}".encode(errors="backslashreplace").decode()


def _save(cookie: Cookie) -> str:
    return json.dumps(cookie._asdict(), separators=(",", ":"))


def _path_of(url: str) -> str:
    return urls.split(url)[2].partition("?")[0]


def _domain(asked: str, url: str) -> str | None:
    host = urls.hostname(url)
    try:
        asked = urls.ascii_host(asked.removeprefix("."))
    except ValueError:
        return None
    if not asked or (asked == host and ("." not in host or _ADDRESS.fullmatch(host))):
        return host
    # Never wider than the host's own domain, or a cookie for `.com` would go everywhere.
    is_allowed = asked == host or (
        host.endswith(f".{asked}") and len(asked) >= len(urls.domain(url))
    )
    return f".{asked}" if is_allowed else None


def _expiry(attributes: dict[str, str], clock_offset: float) -> float | None:
    now = time.time()
    if re.fullmatch(r"-?[0-9]+", age := attributes.get("max-age", "")):
        return now + min(max(int(age), 0), _LONGEST_LIFE_SECONDS)
    if (date := http_date(attributes.get("expires", "").strip('"'))) is None:
        return None
    return min(date + clock_offset, now + _LONGEST_LIFE_SECONDS)


def is_a_choice(header: bytes, url: str) -> bool:
    """Whether a `Set-Cookie` only notes what its URL has chosen, as `?lang=en` or `/theme/dark` do.

    Such a cookie would change every later page. Its value is short, or repeats a part of the URL,
    while a session's id does neither. One that says that the visitor agrees is no choice.
    """
    value = unquote(header.partition(b";")[0].partition(b"=")[2].decode("latin-1")).strip('" ')
    if len(value) >= 2 * _SHORTEST_TOKEN or _CONSENT.search(header.partition(b";")[0]):
        return False
    path, _, query = unquote(urls.split(url)[2]).lower().partition("?")
    if query and 0 < len(value) < _SHORTEST_TOKEN:
        return True
    words = set(re.findall(r"[a-z]{2,}(?![a-z\d])", re.sub(r"\w*\d\w*", "", value.lower())))
    chosen = [pair.partition("=")[2] for pair in query.split("&")] + path.split("/")[-2:]
    return not words.isdisjoint(chosen)
