"""A queued URL, and the line of text that stands for it in Redis."""

import json
from dataclasses import dataclass, field
from typing import Any, Self, TypedDict

from crawler import urls

_to_json = json.JSONEncoder(separators=(",", ":")).encode
# Nearly every link has one of these, and the encoder is slow to start.
_USUAL_EXTRAS = {(): "{}", ("private",): '{"private":1}'}


class Known(TypedDict, total=False):
    """What an earlier fetch learnt, by which a server can say "unchanged"."""

    etag: str
    last_modified: str
    size: int
    modified: str | None
    archived: list[str]  # The digest and the date of its WARC record.


class View(TypedDict):
    """Why a link may be only another view of the page that holds it (policy/views.py)."""

    pattern: str
    is_marked: bool
    trusts_noindex: bool  # The page that holds it does not say noindex too.
    source_text: int  # That page's `text_mark`.


class Extra(TypedDict, total=False):
    """What few entries need."""

    attempts: int
    error: str  # Only from format 1. It is out of attempts: its next claim only records this.
    private: int  # Its seed is on a private address. Links inherit this.
    home: str  # Where its seed redirected to, out of scope. Links inherit this.
    redirects: list[str]  # The keys of the redirects that led here.
    sitemap: int
    nofollow: int  # Its link says so.
    acts: int  # The text of its link is a command, which counts if its seed gets credentials.
    commands: list[str]  # Its links that are commands by their attributes, which no record keeps.
    meta_nofollow: int  # It has said so of all its links, when it was last fetched.
    notice: str  # On a recrawl, the text by which it has said that there is no such page.
    view: View
    skipped: int  # It was fetched, and then refused by its name or size.
    requisite: int  # A page or a style sheet needs it.
    has_requisites: int  # Those of this page were followed when it was last fetched.
    relink: list[str]  # It is no URL, but the task to follow these seeds' stored links again.
    method: str
    body: str
    known: Known
    ftp_user: str  # Part of its key.
    file_type: str
    listed: list[Any]  # Size, date and whether the date is exact, from a listing.
    parents: list[str]  # MLSD `unique` facts of this directory and those above it.
    request: dict[str, Any]  # A whole Scrapy request, in place of a seed's link.
    key: str  # In hex, for such a request if its method or body is part of its key.


@dataclass(slots=True)
class Entry:
    """The Lua scripts read the head, `<fresh><expiries> seed pattern source`, and not the JSON."""

    url: str
    seed: str = ""
    depth: int = 0
    referrer: str | None = None
    extra: Extra = field(default_factory=Extra)
    # What traps and views are parked by: the ids "PATTERN,FAMILY,VIEW" of its own URL, and
    # "PATTERN,FAMILY" of its referrer's. Any may be missing.
    pattern: str = ""
    source: str = ""
    # Only an entry that was never claimed can be parked.
    fresh: bool = True
    expiries: int = 0

    def encode(self) -> str:
        referrer = self.referrer
        if referrer and referrer.startswith(f"{(origin := urls.origin(self.url))}/"):
            referrer = referrer[len(origin) :]
        extra = _USUAL_EXTRAS.get(tuple(self.extra)) or _to_json(self.extra)
        body = f"[{_to_json(self.url)},{self.depth},{_to_json(referrer)},{extra}]"
        return f"{self.fresh:d}{self.expiries} {self.seed} {self.pattern} {self.source} {body}"

    @classmethod
    def decode(cls, text: str) -> Self:
        state, seed, pattern, source, body = text.split(" ", 4)
        url, depth, referrer, extra = json.loads(body)
        if referrer and referrer[0] == "/":
            referrer = urls.origin(url) + referrer
        fresh, expiries = state[0] == "1", int(state[1:])
        return cls(url, seed, depth, referrer, extra, pattern, source, fresh, expiries)

    def child(self, url: str, hops: int = 1) -> "Entry":
        extra = Extra()
        if "private" in self.extra:
            extra["private"] = 1
        if "home" in self.extra:
            extra["home"] = self.extra["home"]
        return Entry(url, self.seed, self.depth + hops, self.url, extra)

    @property
    def key(self) -> bytes:
        """What the Bloom filter and the store know it by."""
        if "key" in self.extra:
            return bytes.fromhex(self.extra["key"])
        method, body = self.extra.get("method", "GET"), self.extra.get("body", "")
        return urls.request_key(self.url, method, body.encode(), self.extra.get("ftp_user", ""))

    @property
    def attempts(self) -> int:
        return self.extra.get("attempts", 0)

    @property
    def is_seed(self) -> bool:
        return self.referrer is None
