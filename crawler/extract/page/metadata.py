"""What a page says about itself: in JSON-LD, in meta tags, or in a byline."""

import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from turbohtml import Document, Element

from crawler.extract.page.calendar import day_in, find_date

# Names of meta tags, in lower case and without punctuation. The earlier wins.
_PUBLISHED = (
    *("articlepublishedtime", "datepublished", "ogpublishedtime", "ogarticlepublishedtime"),
    *("citationpublicationdate", "citationdate", "dctermsissued", "dcdateissued", "pubdate"),
    *("publishdate", "publisheddate", "publishedtime", "publishtime", "publicationdate"),
    *("parselypubdate", "sailthrudate", "firstpublishedtime", "ogreleasedate", "uploaddate"),
    *("datecreated", "dctermscreated", "dcdatecreated", "dcdate", "dctermsdate", "date"),
)
_AUTHOR = ("citationauthor", "author", "dccreator", "dctermscreator", "articleauthor")
_DESCRIPTION = ("description", "ogdescription", "twitterdescription", "dcdescription")
_LANGUAGE = ("contentlanguage", "dclanguage", "oglocale", "language")
_NOT_LETTERS = re.compile("[^a-z]")
_NOT_THE_PAGE = ("Comment", "Review", "Answer", "Organization", "Person", "WebSite", "ImageObject")
_MARKED_AUTHOR = (
    "[itemprop~=author] [itemprop=name], a[rel~=author], [itemprop~=author], .author-name"
)
_BYLINE = re.compile(
    r"(?:^|\s)(?:(?i:author|автор|written by|posted by)\s*:|作者\s*[:：]"
    r"|^(?:Written |Posted )?[Bb]y )\s*"
    r"([\u4e00-\u9fff·]{2,8}(?![\u4e00-\u9fff:：])|(?:[A-ZА-ЯЁ][\w.'’-]* ?){2,3})"
)
_OF_PUBLISHING = re.compile(
    r"publish|posted|\bdate\b|written|опубл|дата|размещ|发布|发表|發[布佈表]|时间|日期", re.I
)
_OF_SOMETHING_ELSE = re.compile(
    r"updat|modif|edited|revis|review|joined|today"
    r"|обновл|измен|регистр|сегодня|更新|修改|注册|今天",
    re.I,
)
_LONGEST_BYLINE = 120
_LINES_AROUND_A_TITLE = 14
_LONGEST_VALUE = 1000
_DATED_PATH = re.compile(r"/((?:19|20)\d\d)[/-]?([01]\d)[/-]?([0-3]\d)[/_-]")


class Metadata:
    """Made while the tree is whole. A value is None unless the page gives it."""

    def __init__(self, tree: Document, metas: list[Element], scripts: list[Element]) -> None:
        self._metas: dict[str, str] = {}
        authors: dict[str, dict[str, None]] = {}  # Each has a tag of their own.
        for meta in metas:
            name = next(
                filter(None, map(meta.attr, ("name", "property", "itemprop", "http-equiv"))), ""
            )
            if name and (content := meta.attr("content")):
                self._metas.setdefault(name := _NOT_LETTERS.sub("", name.lower()), content)
                if name in _AUTHOR and "://" not in content:
                    authors.setdefault(name, {})[content.strip()] = None
        # These tags mostly say "Surname, Name".
        self._metas |= {
            name: ("; " if "," in "".join(each) else ", ").join(each)
            for name, each in authors.items()
        }
        self._things = [thing for script in scripts for thing in things_in(script.text)]
        declared = tree.root and (tree.root.attr("lang") or tree.root.attr("xml:lang"))
        self.language = declared or self._first(_LANGUAGE)
        self.description = tidy(self._first(_DESCRIPTION) or next(self._said("description"), None))
        days = (*self._said("datePublished"), *map(self._metas.get, _PUBLISHED))
        self.published = next(filter(None, map(day_in, (*days, *self._said("dateCreated")))), None)
        names = (*map(self._name, self._said("author")), *map(self._metas.get, _AUTHOR))
        self.author = next((n for n in map(tidy, names) if n and "://" not in n), None)

    def read_byline(self, body: Element, title: str, url: str) -> None:
        """Fill in from what a reader sees."""
        if not self.author and (marked := body.select_one(_MARKED_AUTHOR)):
            name = tidy(marked.attr("content") or marked.text)
            self.author = name if name and len(name) < _LONGEST_BYLINE / 2 else None
        if not self.published and (
            marked := body.select_one("[itemprop~=datePublished], [pubdate]")
        ):
            self.published = _day_of(marked)
        lines = (
            list(_lines_around_title(body, title)) if not (self.published and self.author) else []
        )
        for text, element in lines:
            self.author = (
                self.author or ((found := _BYLINE.search(text)) and found[1].strip()) or None
            )
            if not self.published and element.tag == "time":
                is_other = _OF_SOMETHING_ELSE.search(f"{element.attr('class')} {text}")
                self.published = None if is_other else _day_of(element)
            self.published = self.published or _day_of_publishing(text)
        if not self.published and (path := _DATED_PATH.search(url)):
            self.published = day_in("-".join(path.groups()))

    def _first(self, names: tuple[str, ...]) -> str | None:
        return next(filter(None, map(self._metas.get, names)), None)

    def _said(self, name: str) -> Iterator[Any]:
        return (thing[name] for thing in self._things if thing.get(name) and _is_the_page(thing))

    def _name(self, author: Any) -> str | None:
        if isinstance(author, list):
            names = (self._name(each) for each in author if not isinstance(each, list))
            return ", ".join(filter(None, names))
        if isinstance(author, dict):  # It may only point to another thing.
            same = (t for t in self._things if "@id" in t and t["@id"] == author.get("@id"))
            author = next((thing["name"] for thing in (author, *same) if "name" in thing), None)
        return author if isinstance(author, str) else None


def tidy(value: object) -> str | None:
    if not isinstance(value, str):
        return None
    return " ".join(html.unescape(value[:_LONGEST_VALUE]).split()) or None


def things_in(script: str) -> list[dict[str, Any]]:
    """Returns the objects of a JSON-LD script, with those that it presents as the page's
    subject.
    """
    things: list[Any] = []
    with suppress(ValueError, RecursionError):
        things.append(json.loads(script, strict=False))
    for thing in things:  # It grows meanwhile.
        if isinstance(thing, list):
            things += thing
        elif isinstance(thing, dict):
            things += (thing[name] for name in ("@graph", "mainEntity") if name in thing)
    return [thing for thing in things if isinstance(thing, dict)]


def _is_the_page(thing: dict[str, Any]) -> bool:
    return thing.get("@type") not in _NOT_THE_PAGE


def _day_of(element: Element) -> str | None:
    return day_in(element.attr("datetime") or element.attr("content")) or day_in(element.text)


def _day_of_publishing(line: str) -> str | None:
    """Returns a date that stands alone or under such a label, and not one in a sentence."""
    if not (found := find_date(line)):
        return None
    day, start = found
    label = line[max(start - 25, 0) : start]
    if _OF_SOMETHING_ELSE.search(label):
        return None
    is_sentence = line.endswith((".", "。", "!", "?")) and len(line) > 30
    return day if _OF_PUBLISHING.search(label) or not is_sentence else None


def _lines_around_title(body: Element, title: str) -> Iterator[tuple[str, Element]]:
    """Returns short texts after the page's heading, and then those just before it."""
    headings = [(h, " ".join(h.text.split())) for h in body.select("h1, h2, h3")[:40]]
    named = (h for h, text in headings if len(title) / 4 < len(text) and text in title)
    heading = next(named, None) or next((h for h, _ in headings if h.tag == "h1"), None)
    if heading:
        yield from _short_lines(heading.following, _LINES_AROUND_A_TITLE)
        yield from _short_lines(heading.preceding, _LINES_AROUND_A_TITLE // 3)
    else:
        yield from _short_lines(body.descendants, _LINES_AROUND_A_TITLE)


def _short_lines(nodes: Iterator[Any], most: int) -> Iterator[tuple[str, Element]]:
    seen: set[str] = set()
    for node, _ in zip(nodes, range(40 * most), strict=False):
        if not isinstance(node, Element) or node.tag in ("script", "style"):
            continue
        text = " ".join(node.text[: 10 * _LONGEST_BYLINE].split())
        if node.tag == "time" and not any(_OF_SOMETHING_ELSE.search(s) for s in seen if text in s):
            yield text, node
        # A part of a line has lost its label.
        elif text and len(text) < _LONGEST_BYLINE and not any(text in line for line in seen):
            seen.add(text)
            yield text, node
            if len(seen) == most:
                return
