"""Finds a page's main text: a container, less the boxes in it that have a reason to go.

docs/text.md describes the method. `main_part` uses up the tree that it is given.
"""

import re
from functools import lru_cache, partial

from turbohtml import Element

from crawler.extract.main_text import edges, reasons
from crawler.extract.main_text.container import Selection
from crawler.extract.main_text.names import Name, name_of
from crawler.extract.main_text.outline import Outline, cut, has_text
from crawler.extract.main_text.reasons import title_in

_MAIN_ELEMENTS = "main, [role=main], [itemprop=articleBody]"
_ARTICLE = "article:has(h1):has(p)"
# A template names each of its boxes. A document uses the same few names again and again.
_KINDS_IN_A_DOCUMENT = 12
_CHARACTERS_FOR_ONE_MORE = 4000
_FIRST_NAME = re.compile(r"\s*([^\s\d]*)")


# The model costs time for each unit, and has seen no larger page.
_MOST_UNITS = 10_000
_NEARLY_ALL = 0.9
_LENGTH_OF_AN_ARTICLE = 300
_LITTLE = 1000


def main_part(body: Element, title: str) -> Element:
    """Returns the element that has the main text, with all else taken out of it."""
    container = marked_container(body)
    if (unwanted := _unwanted_in_a_document(container)) is None:
        outline = Outline(container)
        if 1 < len(outline) <= _MOST_UNITS and _choose_by_model(outline, title):
            return container
        unwanted = _unwanted_in(container)
    for box in unwanted:
        cut(box)
    edges.cut_menus(container, is_marked=container != body)
    return container


def marked_container(body: Element) -> Element:
    """Returns the one box that says that it has the content, with the heading. Or else `body`."""
    marked = body.select(_MAIN_ELEMENTS) or body.select("article")
    outer = [box for box in marked[:20] if not any(map(marked[:20].__contains__, box.ancestors))]
    if len(outer) != 1 or not has_text(container := outer[0]):
        return body
    if len(marked) == 2 and title_in(marked[1]):  # Its theme has put the sidebars in `main`.
        return marked[1]
    if title_in(container) and container.tag != "article":
        is_a_stub = not has_text(container, _LITTLE) and _prose(body) > 3 * _LITTLE
        return body if is_a_stub else container
    has_the_title = title_in(container) or not title_in(body)
    return container if has_the_title and _is_much_of(container, body) else body


def _unwanted_in_a_document(container: Element) -> list[Element] | None:
    """Returns what to leave out of a plain document, or None if it needs the model."""
    kinds = {box.attr("class") for box in container.iter_elements(("div", "section"))}
    most = _KINDS_IN_A_DOCUMENT
    most += _size(container) // _CHARACTERS_FOR_ONE_MORE if len(kinds) > most else 0
    if len(kinds) > most * (1.5 if container.tag == "body" else 3):
        return None
    unwanted = _unwanted_in(container)
    if len(kinds) > most:
        inside = {box for each in unwanted for box in each.iter_elements(("div", "section"), True)}
        boxes = (box for box in container.iter_elements(("div", "section")) if box not in inside)
        if len({_kind(box.attr("class") or "") for box in boxes}) > most:
            return None
        is_most_cut = sum(map(_size, unwanted)) > _size(container) / 2
        if is_most_cut and not container.select_one(_ARTICLE):
            return None
    return unwanted


@lru_cache(4096)
def _kind(classes: str) -> str:
    return _FIRST_NAME.match(classes)[1]  # type: ignore[index]


def _unwanted_in(container: Element) -> list[Element]:
    """Returns the outermost boxes that have a reason to go, and are not the text itself."""
    found = [box for box in container.iter_elements(reasons.SUSPECTS) if reasons.has_reason(box)]
    found += [p for p in container.select("p[hidden], p[style]") if reasons.has_reason(p)]
    if not found:
        return []
    whole = _size(container)
    sizes = dict[Element, int]()
    is_the_text = partial(_is_the_text, container, whole, container.select_one(_ARTICLE))
    for box in found:
        # Pages give their content names such as `left-of-menu`, or hide it until a script has run.
        if not any(map(sizes.__contains__, box.ancestors)) and not is_the_text(box):
            sizes[box] = _size(box)
    # A forum's thread is nothing but comments.
    comments = [box for box in sizes if name_of(box) is Name.CLUTTER]
    is_thread = sum(map(sizes.__getitem__, comments)) >= _NEARLY_ALL * whole
    return [] if is_thread or sum(sizes.values()) >= whole else list(sizes)


def _is_the_text(container: Element, whole: int, article: Element | None, box: Element) -> bool:
    if box.tag == "button" or not has_text(box, 2):
        return False
    if (title := title_in(box)) and title == title_in(container):
        return True
    # What stands beside an article with the page's heading is not that article, however long.
    return not (article and box not in article.ancestors and article not in box.ancestors) and (
        _is_much_of(box, container, whole)
    )


def _is_much_of(part: Element, whole: Element, whole_size: int | None = None) -> bool:
    if _size(part) > (whole_size or _size(whole)) / 2 and part.tag != "nav":
        return True
    return (prose := _prose(part)) > _LENGTH_OF_AN_ARTICLE and prose > _prose(whole) / 3


def _size(element: Element) -> int:
    text = element.text
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return size - text.count(" ") - text.count("\n") - text.count("\t")


def _prose(element: Element) -> int:
    return sum(len(paragraph.text) for paragraph in element.iter_elements("p"))


def _choose_by_model(outline: Outline, title: str) -> bool:
    """Takes out of the tree what is not its main text. Returns False if the model sees none."""
    from crawler.extract.main_text import model  # Here, so that documents need no numpy.

    selection = Selection(outline, model.rate(outline, title))
    if not any(selection.kept):
        return False
    selection.complete()
    outline.keep_only(selection.kept)
    body = outline.boxes[0][0]
    for control in list(body.iter_elements(reasons.CONTROLS)):
        if reasons.has_reason(control) and not has_text(control, _LENGTH_OF_AN_ARTICLE):
            cut(control)
    return True
