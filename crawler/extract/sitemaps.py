"""The URLs in a sitemap, a sitemap index, a list of URLs, or an RSS or Atom feed.

Sites write these with string templates, so no XML parser would do: at the first mistake, it stops
or drops text. This reads tags and text only, and a mistake costs at most its own URL.
"""

import gzip
import html
import re
import zlib
from collections.abc import Iterator
from io import BytesIO
from typing import NamedTuple

from w3lib.encoding import html_to_unicode

from crawler import urls
from crawler.schemes import PREFIXES

# The limit of the sitemap protocol.
MAX_BYTES = 50 * 1024 * 1024
# A script's warnings may stand before the XML.
_HEAD_BYTES = 65_536
_MOST_WRAPPINGS = 3
_ROOT = re.compile(r"<(?:[\w.-]{1,40}:)?(urlset|sitemapindex|rss|feed|RDF)[\s>/]")
_PAGE = re.compile(r"<(?:!doctype html|html|body)[\s>]", re.I)
_LIST = re.compile(r"\s*(?:#[^\n]*\n\s*)*+https?://")
# An item of a list in Markdown that starts with a link, as in llms.txt.
_LISTED_LINK = re.compile(
    r"^[ \t]*(?:[-*+]|\d+[.)])[ \t]+(?:\[[^\]\n]*\]\(<?((?:[^\s()<>]|\([^\s()]*\))+)"
    r"|<?(https?://[^\s>]+))",
    re.M,
)
_TOKEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<!\[CDATA\[(?P<data>.*?)(?:\]\]>|\Z)"
    r"|<(?P<end>/?)(?:(?P<prefix>[\w.-]++):)?(?P<name>[\w.-]++)"
    r'(?P<rest>(?:[^<>"]++|"[^<"]*+"|")*+)>|(?P<text>[^<]++)',
    re.S,
)
_ATTRIBUTE = re.compile(
    r"""(?<![\w:-])(href|rel|xml:base|isPermaLink)\s*=\s*(?:"([^"]*)"|'([^']*)')"""
)
# Only XML's own. In `?a=1&copy;b=2`, the rest are part of the URL.
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});")
_ITEMS = ("item", "entry")
_INNER_PARTS = ("source", "image", "video", "news", "author", "content")


class Sitemap(NamedTuple):
    """The URLs in a sitemap or a feed. Those of an index are further sitemaps."""

    urls: list[str]
    is_index: bool = False
    problem: str | None = None  # Why they may not be all.


def may_be_sitemap(start: bytes) -> bool:
    """Whether it may be a sitemap. This is a quick look, which nearly every page fails."""
    return not _PAGE.search(start[:1024].decode("latin-1"))


def read_sitemap(url: str, body: bytes, content_type: str = "") -> Sitemap:
    """Returns the URLs in a sitemap or a feed, and none if `body` is neither."""
    problem = None
    for _ in range(_MOST_WRAPPINGS):
        if body.startswith(b"\x1f\x8b"):
            body, problem = _unzip(body)
    head = html_to_unicode(content_type, body[:_HEAD_BYTES])[1]
    if not ((root := _ROOT.search(head)) or _LIST.match(head) or _LISTED_LINK.search(head)):
        return Sitemap([], problem=problem)
    if len(body) > MAX_BYTES:
        body = body[:MAX_BYTES]
        problem = f"a sitemap may hold at most {MAX_BYTES:,} bytes"
    encoding, text = html_to_unicode(content_type, body)
    if root:
        found = list(_locations(text, url, is_feed=root[1] not in ("urlset", "sitemapindex")))
        if found and not re.search(rf"</(?:[\w.-]{{1,40}}:)?{root[1]}\s*>", text):
            problem = problem or "the sitemap breaks off before its end"
    else:
        lines = text.splitlines()[: -1 if problem else None]
        found = [line for line in map(str.strip, lines) if line.lower().startswith(PREFIXES)]
        found += (linked or bare for linked, bare in _LISTED_LINK.findall("\n".join(lines)))
    encoding = "utf-8" if encoding.startswith("utf") else encoding
    resolved = [link for href in found if href and (link := urls.resolve(url, href, encoding))]
    return Sitemap(resolved, bool(root and root[1] == "sitemapindex"), problem)


def _unzip(body: bytes) -> tuple[bytes, str | None]:
    """Returns as much as can be read, to just past the limit."""
    data = bytearray()
    try:
        with gzip.open(BytesIO(body)) as file:
            while len(data) <= MAX_BYTES and (piece := file.read1(1 << 20)):
                data += piece
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        if not str(error).startswith("Not a gzipped file"):  # That is junk after the end.
            return bytes(data), "the sitemap's gzip is cut short or damaged"
    return bytes(data), None


def _locations(text: str, url: str, is_feed: bool) -> Iterator[str]:
    wanted = "link" if is_feed else "loc"
    is_in_item = not is_feed
    inner_part = None
    pieces: list[str] | None = None  # Of the text of the location that is being read.
    item = _Item(url)
    for token in _TOKEN.finditer(text):
        data, is_end, prefix, name, rest, plain = token.groups()
        if not name:
            if pieces is not None:
                pieces.append(data or _unescape(plain or ""))
            continue
        if pieces is not None and pieces is not item.guid:
            yield item.link("".join(pieces).strip())
        name = name.lower()
        is_empty = rest.endswith("/")
        pieces = None
        if is_feed and name in ("feed", "rss", "channel") and not is_end:
            url = _base(url, rest)
        elif name in _ITEMS or name in ("url", "sitemap"):
            is_in_item = not is_feed or (not is_end if name in _ITEMS else is_in_item)
            inner_part = None if name in _ITEMS or not is_feed else inner_part
            if is_feed and name in _ITEMS:
                yield from item.permalink()
                item = _Item(_base(url, rest))
        elif (
            name in _INNER_PARTS and not (is_empty or "src=" in rest) and inner_part in (None, name)
        ):
            inner_part = None if is_end else name  # Such as <image:image>, with a <loc> of its own.
        elif is_in_item and not (is_end or inner_part or prefix == "image"):
            if name == "guid" and _attributes(rest).get("isPermaLink", "true").lower() == "true":
                pieces = item.guid
            elif name == wanted and "href" not in (attributes := _attributes(rest)):
                pieces = None if is_empty else []
            elif name == wanted and attributes.get("rel", "alternate") == "alternate":
                yield item.link(attributes["href"], rest)


class _Item:
    """A feed's item, as far as it has been read."""

    def __init__(self, base: str) -> None:
        self._base = base
        self._has_link = False
        self.guid: list[str] = []

    def link(self, href: str, tag: str = "") -> str:
        """Notes a link, and returns it with any `xml:base` applied."""
        self._has_link |= bool(href)
        is_relative = href and not href.startswith(PREFIXES)
        return (urls.resolve(_base(self._base, tag), href) or "") if is_relative else href

    def permalink(self) -> Iterator[str]:
        """Yields its `guid`, if that is an address and the item has no other."""
        if not self._has_link and (guid := "".join(self.guid).strip()).startswith("http"):
            yield guid


def _attributes(tag: str) -> dict[str, str]:
    return {key: _unescape(a or b) for key, a, b in _ATTRIBUTE.findall(tag)}


def _base(outer: str, tag: str) -> str:
    own = _attributes(tag).get("xml:base") if "xml:base" in tag else None
    return (own and urls.resolve(outer, own)) or outer


def _unescape(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text) if "&" in text else text
