"""A page's text, whole or without its boilerplate. Each function uses up the tree it is given.

docs/text.md says how the main text is found.
"""

import re
from collections.abc import Iterable

from turbohtml import Document, Element, Node

from crawler.extract.main_text import plain
from crawler.extract.main_text.outline import Outline
from crawler.extract.page import layout

_NEVER_TEXT = ("title", "script", "style", "svg", "iframe", "noframes", "select")
# Discuz forums strew these over their posts, against copying.
_INVISIBLE = 'span[style*="display:none"], font.jammer'
_ABOUT_SCRIPTS = re.compile(
    r"(?<![a-z])(?:java ?)?script|\bjs\b|browser|скрипт|браузер|脚本|浏览器|瀏覽器", re.I
)
_LONGEST_NOTICE = 400
_PERMALINKS = "a[href^='#']"
_BESIDE_HEADINGS = "a[href*='#'], span[class*=edit]"
_PERMALINK_OR_EDIT = re.compile(
    r"[¶§#🔗⚓\u200b\ue000-\uf8ff]|\[\s*(?:edit|править|编辑|編輯)[^\]]{0,40}\]", re.I
)
# A page with fewer names than this has no template to speak of.
_CLASSES_OF_A_TEMPLATE = 40
# The model costs time for each box, and has seen no larger page.
_MOST_BOXES = 20_000
_WHOLE_OR_NOT_AT_ALL = ("table", "dl", "pre")
_NOTE = re.compile(r"(?<![a-z])(?:(?:foot)?notes?|admonition|warning|caution|tip|callout)\b", re.I)


def all_text(document: Document) -> str:
    _drop_what_is_not_text(document)
    return layout.text_of(document)


def readable_body(document: Document, is_manual: bool = False) -> Element:
    """Without what nobody reads, and the controls that stand beside headings."""
    _drop_what_is_not_text(document)
    body = document.select_one("body") or Element("body")
    controls = (
        body.select(_PERMALINKS) if is_manual else body.remove(_INVISIBLE).select(_BESIDE_HEADINGS)
    )
    _drop(each for each in controls if _is_a_mark(each))
    return body


def _is_a_mark(control: Element) -> bool:
    if not _PERMALINK_OR_EDIT.fullmatch(words := control.text.strip()):
        return False
    # In a sentence, these two may be words.
    return words not in "#§" or getattr(control.parent, "tag", "") not in ("p", "li", "td")


def main_part(document: Document, title: str, is_manual: bool) -> Element:
    """The element that has the main text, with all else taken out of it."""
    body = readable_body(document, is_manual)
    if is_manual:
        return plain.of_manual(body)
    if not _has_a_template(body) or len(outline := Outline(body)) > _MOST_BOXES:
        return plain.of_page(body)
    if len(outline) > 1:
        # Imported here, so that a crawl of manuals or files need not load numpy.
        from crawler.extract.main_text import model

        kept = model.main_paragraphs(outline, title)
        if not any(kept):
            return plain.of_page(body)
        _complete(outline, kept)
        outline.keep_only(kept)
    return body


def selected(document: Document, css: str) -> Element:
    """One element with all that `css` selects."""
    readable_body(document)
    matches = dict.fromkeys(document.select(css))
    outermost = [each for each in matches if not any(map(matches.__contains__, each.ancestors))]
    return Element("div", children=[Element("div", children=[each]) for each in outermost])


def _has_a_template(body: Element) -> bool:
    classes = set()
    for element in body.iter_elements():
        classes.add(element.attr("class"))
        if len(classes) > _CLASSES_OF_A_TEMPLATE:
            return True
    return False


def _complete(outline: Outline, kept: list[bool]) -> None:
    """Be slow to cut inside the content: keep tables and notes whole, and a text's heading."""
    first, last = kept.index(True), len(kept) - 1 - kept[::-1].index(True)
    box = 1
    while box <= last:
        if _belongs_together(outline, box):
            inside = list(outline.paragraphs(box))
            size = sum(len(outline.texts[each]) for each in inside)
            kept_size = sum(len(outline.texts[each]) for each in inside if kept[each])
            is_between = box > first and outline.lasts[box] < last
            is_linked = sum(outline.linked[each] for each in inside) > size / 2
            if kept_size > size / 2 or (
                is_between and not is_linked and _adjoins(outline, kept, box)
            ):
                for each in inside:
                    kept[each] = True
            box = outline.lasts[box]
        box += 1
    for box in reversed(range(first, last)):
        if outline.texts[box] and outline.tag(box) in layout.HEADINGS and not kept[box]:
            following = next(n for n in range(box + 1, last + 1) if outline.texts[n])
            kept[box] = kept[following] and outline.linked[box] < len(outline.texts[box])


def _belongs_together(outline: Outline, box: int) -> bool:
    if not (element := outline.elements[box]):
        return False
    if element.tag == "table":  # Unless it lays the page out.
        return not element.select_one("table, td div div, form")
    names = f"{element.attr('class')} {element.attr('role')}"
    return element.tag in _WHOLE_OR_NOT_AT_ALL or bool(_NOTE.search(names))


def _adjoins(outline: Outline, kept: list[bool], box: int) -> bool:
    """Whether the text just before it is kept."""
    return next(kept[n] for n in reversed(range(box)) if outline.texts[n])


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


def _drop(elements: Iterable[Node]) -> None:
    for element in list(elements):
        element.extract()
