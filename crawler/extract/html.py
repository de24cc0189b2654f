"""A page's title, text and links, from one parse, as a browser would see them."""

import re
from collections import defaultdict
from functools import partial

from turbohtml import Document, Element, Namespace, parse
from w3lib.encoding import html_to_unicode

from crawler import urls
from crawler.extract import text
from crawler.items import Link

# Parsing holds up the worker, so anything larger is a file, read in a child process.
MAX_PAGE_BYTES = 10_000_000
_REFRESH = re.compile(r"""\s*[\d.]+\s*[;,\s]\s*(?:url\s*=\s*)?(['"]?)(.+?)\1\s*$""", re.I)
_DEEPEST = 500
_LEFT_OPEN = re.compile(r"</?(?:(div|center)|font|span|b|i|u|strong|em)(?:\s[^<>]*)?>", re.I)
_build_tree = partial(parse, positions=False, allow_declarative_shadow_roots=False)
_SPACE = " \t\n\f\r"


class Page:
    """An HTML document. Taking its text uses up the parsed tree, so ask for links first."""

    def __init__(self, url: str, body: bytes, content_type: str = "") -> None:
        self.url = url
        self.encoding, self.source = html_to_unicode(content_type, body, url=url)
        self._tree: Document | None = self._parse()
        found: dict[str, list[Element]] = defaultdict(list)
        for element in self._tree.iter_elements(("title", "base", "meta", "frame", "iframe")):
            found[element.tag].append(element)
        titles = (title.text for title in found["title"] if title.namespace is Namespace.HTML)
        self.title = " ".join(next(titles, "").split())
        self._metas, self._frames = found["meta"], found["frame"] + found["iframe"]
        hrefs = (base.attr("href") for base in found["base"])
        href = next((href for href in hrefs if href is not None), "")
        self.base = urls.resolve(url, href, self.encoding) or url

    def main_text(self) -> str:
        # An index is all links, which count as boilerplate.
        return text.main_text(self._give_up_tree()) or self.all_text()

    def all_text(self) -> str:
        return text.all_text(self._give_up_tree())

    def links(self, unique: bool = True) -> list[Link]:
        """Every link that can be crawled, without fragments. Cheapest before the text is taken."""
        found: list[tuple[str, Element | None]] = [
            (href.partition("#")[0].strip(_SPACE), element)
            for element in (self._tree or self._parse()).iter_elements(("a", "area"))
            if (href := element.attr("href")) is not None
        ]
        found += [(source, None) for frame in self._frames if (source := frame.attr("src"))]
        if target := self.refresh_target():
            found.append((target, None))
        if not unique:
            return [link for href, element in found if (link := self._link(href, element))]

        # Most of a page's links are repeats, so they are dropped before they are resolved.
        first: dict[str, Element | None] = {}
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
            is_refresh = (meta.attr("http-equiv") or "").lower() == "refresh"
            if is_refresh and (refresh := _REFRESH.match(meta.attr("content") or "")):
                return urls.resolve(self.base, refresh[2], self.encoding)
        return None

    def robots_tags(self, agent: str) -> list[str]:
        return [
            meta.attr("content") or ""
            for meta in self._metas
            if (meta.attr("name") or "").lower() in ("robots", agent)
        ]

    def _parse(self) -> Document:
        tree = _build_tree(self.source)
        # Past its limit on nesting, turbohtml leaves elements empty and spills what was in them.
        emptied = tree.select("script:empty, style:empty, a:empty")
        if any(len(list(element.ancestors)) > _DEEPEST for element in emptied):
            tree = _build_tree(_LEFT_OPEN.sub(lambda tag: "<br>" if tag[1] else "", self.source))
        for template in list(tree.iter_elements("template")):
            template.extract()
        return tree

    def _give_up_tree(self) -> Document:
        tree, self._tree = self._tree, None
        return tree or self._parse()

    def _link(self, href: str, element: Element | None) -> Link | None:
        if not (url := urls.resolve(self.base, href, self.encoding)):
            return None
        if element is None:
            return Link(url)
        rel = element.attr("rel")
        nofollow = rel is not None and "nofollow" in rel.lower().replace(",", " ").split()
        return Link(url, " ".join(element.text.split())[:200], nofollow)
