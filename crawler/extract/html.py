"""A page's title, text and links, from one parse, as a browser would see them."""

import re
from typing import Any

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import HTMLTree
from w3lib.encoding import html_to_unicode

from crawler import urls
from crawler.items import Link

# Parsing holds up the worker, so anything larger is a file, read in a child process.
MAX_PAGE_BYTES = 10_000_000
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_VAGUE_TYPES = ("", "application/octet-stream", "unknown/unknown")
_STARTS_AS_HTML = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?(?:<!--.*?-->\s*)*+"
    rb"<(?:!doctype html|html|head|body)",
    re.I | re.S,
)
# Scripts send downloads as text/html, often after a stray line break.
_STARTS_AS_FILE = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:%PDF-|PK\x03\x04|\xd0\xcf\x11\xe0|\{\\rtf|\x1f\x8b|Rar!|7z\xbc\xaf"
    rb"|\x89PNG|\xff\xd8\xff|GIF8|AT&TFORM)"
)
_REFRESH = re.compile(r"""\s*[\d.]+\s*[;,\s]\s*(?:url\s*=\s*)?(['"]?)(.+?)\1\s*$""", re.I)
# Highlighted code has a span around every token. They change no text, and can be most of a tree.
_COLOURED = re.compile(r'<span class="(?:\w\w?|pre)">([^<]*)</span>')
_RARE_TAG = re.compile(r"<([aAbBfFiImM](?i:rea|ase|rame|frame|eta))\b")
_SPACE = " \t\n\f\r"


def is_html(media_type: str, body: bytes) -> bool:
    if media_type in _HTML_TYPES:
        return not _STARTS_AS_FILE.match(body, 0, 1024)
    return media_type in _VAGUE_TYPES and bool(_STARTS_AS_HTML.match(body, 0, 4096))


def _without_colours(markup: str) -> str:
    for _ in range(2):  # They are often nested once.
        markup = "".join(_COLOURED.split(markup))
    return markup


class Page:
    def __init__(self, url: str, body: bytes, content_type: str = "") -> None:
        self.url = url
        self.encoding, self.source = html_to_unicode(content_type, body, url=url)
        markup = _without_colours(self.source)
        self._tree: Any = HTMLTree.parse(markup)
        self.title = " ".join((self._tree.title or "").split())
        # Each search walks the whole tree, and most pages can be ruled out by their source.
        rare = [name.lower() for name in _RARE_TAG.findall(markup)]
        self._rare = {name: self._elements(name) for name in set(rare) - {"meta"}}
        head = self._tree.head
        self._metas = head.get_elements_by_tag_name("meta")[:] if head else []
        if len(self._metas) < rare.count("meta"):
            self._metas = self._elements("meta")
        hrefs = [base.getattr("href") for base in self._rare.get("base", ())]
        href = next((href for href in hrefs if href is not None), "")
        self.base = urls.resolve(url, href, self.encoding) or url

    def main_text(self) -> str:
        main = extract_plain_text(
            self._tree,
            main_content=True,
            alt_texts=False,
            list_bullets=False,
            comments=False,
            post_meta=False,
        )
        # An index is all links, which count as boilerplate.
        return main or self.all_text()

    def all_text(self) -> str:
        return extract_plain_text(self._tree, alt_texts=False, list_bullets=False)

    def links(self, unique: bool = True) -> list[Link]:
        """Every link that can be crawled, without fragments."""
        found: list[tuple[str, Any]] = []
        for element in self._elements("a") + self._rare.get("area", []):
            if (href := element.getattr("href")) is not None:
                found.append((href.partition("#")[0].strip(_SPACE), element))
        for frame in self._rare.get("frame", []) + self._rare.get("iframe", []):
            if source := frame.getattr("src"):
                found.append((source, None))
        if target := self.refresh_target():
            found.append((target, None))
        if not unique:
            return [link for href, element in found if (link := self._link(href, element))]

        # Most of a page's links are repeats, so they are dropped before they are resolved.
        first = {}
        for href, element in found:
            if href not in first:
                first[href] = element
        links: dict[str, Link] = {}
        for href, element in first.items():
            if link := self._link(href, element):
                links.setdefault(link.url, link)
        return list(links.values())

    def refresh_target(self) -> str | None:
        for meta in self._metas:
            is_refresh = (meta.getattr("http-equiv") or "").lower() == "refresh"
            if is_refresh and (refresh := _REFRESH.match(meta.getattr("content") or "")):
                return urls.resolve(self.base, refresh[2], self.encoding)
        return None

    def robots_tags(self, agent: str) -> list[str]:
        return [
            meta.getattr("content") or ""
            for meta in self._metas
            if (meta.getattr("name") or "").lower() in ("robots", agent)
        ]

    def _elements(self, tag: str) -> list[Any]:
        # Iterating the collection itself takes quadratic time.
        return list(self._tree.document.get_elements_by_tag_name(tag)[:])

    def _link(self, href: str, element: Any) -> Link | None:
        if not (url := urls.resolve(self.base, href, self.encoding)):
            return None
        if element is None:
            return Link(url)
        rel = element.getattr("rel")
        nofollow = bool(rel) and "nofollow" in rel.lower().replace(",", " ").split()
        return Link(url, " ".join(element.text.split())[:200], nofollow)
