"""A page's text, whole or without its boilerplate. Both functions use up the tree they are given.

What is not known to be boilerplate stays: for a search, a stray menu is better than a lost page.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

from turbohtml import Document, Element, Node, Text

from crawler.extract import layout

_NEVER_TEXT = ("title", "script", "style", "svg", "iframe", "noframes", "select")
_ASIDES = ("nav", "aside", "footer", "dialog", "button", "textarea", "audio", "video")
_BOXES = ("div", "section", "header", "form", "ul", "ol", "dl", "table", "td", "p", *_ASIDES)
_MAIN = '[itemprop="articleBody"], main, [role="main"]'
# Discuz forums strew these over their posts, against copying.
_INVISIBLE = 'span[style*="display:none"], font.jammer'
_ABOUT_SCRIPTS = re.compile(
    r"(?<![a-z])(?:java ?)?script|\bjs\b|browser|скрипт|браузер|脚本|浏览器|瀏覽器", re.I
)
_LONGEST_NOTICE = 400

_ASIDE_ROLES = {"navigation", "banner", "contentinfo", "complementary", "search", "dialog", "menu"}
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_WORD_OF_A_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ASIDE_NAME = re.compile(
    r"\w*(nav|navbar|navigation|menu|footer|sidebar)|nav(header|links?)|foot|masthead|toolbar"
    r"|(bread)?crumbs?|pager|pagination|copyright|cookies?|consent|modal|popup|banner|promo"
    r"|ads?|advert\w*|sponsor\w*|share\w*|sharing|social|related\w*|recommend\w*|popular"
    r"|comments?|commentlist|respond|disqus|newsletter|subscribe|signup|login"
    r"|byline|meta|postmetadata|tags"
)

# These name a state or a topic of the box, and not the box.
_MODIFIER = re.compile(r"(?:(?<!\S)(?:has|is|no|with|category|tag)[-_]|--)\S*")
_LONGEST_NAMES = 300  # They are cached.
_PARAGRAPH_LENGTH = 300
_NEARLY_ALL = 0.9

_LINKS = {"a#href": ["link"]}
_LINKS_THAT_ARE_CONTENT = 'a[href^="mailto:"], a[href^="tel:"], h1 a'
_LINK_SHARE_OF_A_MENU = 0.6
_END_OF_A_SENTENCE_OR_DATA = re.compile(rf"[^.]*[.。]\s*$|\s*{layout.CELL_END}.*\d")


def all_text(document: Document) -> str:
    _drop_what_is_not_text(document)
    return layout.tidy(layout.render(document, {})[0])


def main_text(document: Document) -> str:
    _drop_what_is_not_text(document)
    _drop(document.select(_INVISIBLE))
    whole = _Part(document)
    if len(marked := document.select(_MAIN)) == 1:
        main = _Part(marked[0])
        # Most of the text is in there, and is not measured twice.
        whole.size = main.size + _size("".join(node.text for node in _outside(main.node)))
        whole = main if main.is_much_of(whole) else whole
    for aside in _asides(whole):
        aside.replace_with(Text(layout.LINE_END))
    whole.node.strip_tags(_LINKS_THAT_ARE_CONTENT)
    return layout.tidy(_without_menus(*layout.render(whole.node, _LINKS)))


def _drop_what_is_not_text(document: Document) -> None:
    found = list(document.iter_elements((*_NEVER_TEXT, "noscript")))
    _drop(element for element in found if element.tag != "noscript")
    _drop(element for element in found if element.tag == "noscript" and _is_a_notice(element))


def _is_a_notice(noscript: Element) -> bool:
    """Such as "please enable JavaScript". Any other is the page as it is without scripts."""
    if noscript.select_one("noscript") is not None:  # Or nested ones would be read over and over.
        return False
    words = " ".join(noscript.text.split())
    is_small = len(words) < _LONGEST_NOTICE and len(list(noscript.iter_elements("a"))) < 3
    return is_small and bool(_ABOUT_SCRIPTS.search(words))


def _outside(node: Node) -> Iterator[Node]:
    for each in (node, *node.ancestors):
        siblings = (*each.previous_siblings, *each.next_siblings)
        yield from (sibling for sibling in siblings if isinstance(sibling, Element | Text))


def _size(text: str) -> int:
    return len(text.encode(errors="replace").translate(None, b" \t\n"))


def _drop(elements: Iterable[Node]) -> None:
    for element in list(elements):
        element.extract()


class _Part:
    """A node, with measures of its text that are taken once."""

    def __init__(self, node: Node) -> None:
        self.node = node

    @cached_property
    def size(self) -> int:
        return _size(self.node.text)

    @cached_property
    def prose(self) -> int:
        return sum(len(paragraph.text) for paragraph in self.node.iter_elements("p"))

    def is_much_of(self, whole: "_Part") -> bool:
        if self.size > whole.size / 2:
            return True
        return self.prose > _PARAGRAPH_LENGTH and self.prose > whole.prose / 3


def _asides(whole: _Part) -> Iterable[Node]:
    sizes: dict[Node, int] = {}
    for box in filter(_looks_like_an_aside, whole.node.iter_elements(_BOXES)):
        # Pages give their content names such as `left-of-menu`, or hide it until a script has run.
        if sizes.keys().isdisjoint(box.ancestors) and not (part := _Part(box)).is_much_of(whole):
            sizes[box] = part.size
    # A forum's thread is nothing but comments.
    return sizes if sizes and sum(sizes.values()) < _NEARLY_ALL * whole.size else ()


def _looks_like_an_aside(box: Element) -> bool:
    tag = box.tag
    if tag in _ASIDES:
        return True
    for name in box.attrs:
        if name == "class" or (name == "id" and tag != "section"):  # That id is made of a heading.
            found: object = _names_an_aside((box.attr(name) or "")[:_LONGEST_NAMES])
        elif name == "style":
            found = _HIDING_STYLE.search(box.attr(name) or "")
        else:
            found = name == "hidden" or (name == "role" and box.attr(name) in _ASIDE_ROLES)
        if found:
            return True
    return False


@lru_cache(4096)
def _names_an_aside(names: str) -> bool:
    words = _WORD_OF_A_NAME.findall(_MODIFIER.sub("", names))
    return any(_ASIDE_NAME.fullmatch(word.lower()) for word in words)


def _without_menus(text: str, links: list[layout.Span]) -> str:
    """Without the lines that are mostly links. A record has their words in `links`."""
    kept, position = [], 0
    for start, end, linked, last_link_end in _lines_with_links(f"{text}\n", links):
        is_mostly_links = linked > _LINK_SHARE_OF_A_MENU * (end - start)
        if is_mostly_links and not _END_OF_A_SENTENCE_OR_DATA.match(text, last_link_end, end):
            kept.append(text[position:start])
            position = end
    return "".join(kept) + text[position:]


def _lines_with_links(text: str, links: list[layout.Span]) -> Iterator[tuple[int, int, int, int]]:
    """Start, end, how much is links or short gaps between them, and where the last link ends."""
    line_start = line_end = linked = last_end = -1
    for start, end, _ in links:
        if start > line_end:
            if line_end >= 0:
                yield line_start, line_end, linked, last_end
            line_start, line_end, linked = text.rfind("\n", 0, start) + 1, text.find("\n", start), 0
        elif start - last_end <= len(" | "):
            start = last_end
        linked, last_end = linked + end - start, end
    if links:
        yield line_start, line_end, linked, last_end
