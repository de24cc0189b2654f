"""The URLs in a sitemap, a sitemap index, a list of URLs, or an RSS or Atom feed."""

import re
import zlib
from io import BytesIO
from typing import NamedTuple

from lxml import etree

from crawler import urls
from crawler.extract.xml import mended
from crawler.schemes import PREFIXES

# The limit of the sitemap protocol.
MAX_BYTES = 50 * 1024 * 1024
_ROOT = re.compile(rb"<(?:\w+:)?(urlset|sitemapindex|rss|feed|RDF)[\s>]")
_LOCATIONS = {("url", "loc"), ("sitemap", "loc"), ("item", "link"), ("entry", "link")}


class Sitemap(NamedTuple):
    """The URLs in a sitemap or a feed. Those of an index are further sitemaps."""

    urls: list[str]
    is_index: bool = False


def read_sitemap(url: str, body: bytes) -> Sitemap:
    """Empty if `body` is none of these. Raises ValueError if it is damaged or too large."""
    if body.startswith(b"\x1f\x8b"):
        try:
            body = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(body, MAX_BYTES + 1)
        except zlib.error as error:
            raise ValueError(f"damaged gzip: {error}") from None
    root = _ROOT.search(body, 0, 4096)
    if not root and not re.match(rb"(\xef\xbb\xbf)?\s*https?://", body):
        return Sitemap([])
    if len(body) > MAX_BYTES:
        raise ValueError(f"a sitemap may hold at most {MAX_BYTES} bytes")
    if root:
        found = _xml_locations(mended(body))
    else:
        lines = map(str.strip, body.decode("utf-8-sig", "replace").splitlines())
        found = [line for line in lines if line.startswith(PREFIXES)]
    resolved = [link for href in found if (link := urls.resolve(url, href))]
    return Sitemap(resolved, is_index=bool(root and root[1] == b"sitemapindex"))


def _xml_locations(body: bytes) -> list[str]:
    found = []
    events = etree.iterparse(BytesIO(body), recover=True, resolve_entities=False)
    for _, element in events:
        parent = element.getparent()
        names = tuple(str(e.tag).rpartition("}")[2] for e in (parent, element) if e is not None)
        if names in _LOCATIONS and element.get("rel", "alternate") == "alternate":
            found.append((element.get("href") or element.text or "").strip())
        element.clear()
    return list(filter(None, found))
