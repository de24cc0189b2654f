"""The main text of manuals and of simple pages, by their structure.

Only what stands around the content goes. Inside it, notes, tables and lists of links all stay.
"""

import re
from functools import lru_cache
from itertools import islice

from turbohtml import Element, Text

from crawler.extract.main_text.outline import Outline
from crawler.extract.page import layout

_MAIN = '[itemprop="articleBody"], main, [role="main"]'
_CONTROLS_IN_A_MANUAL = "nav, dialog, div > button, pre button, [role=navigation], [role=search]"
_CONTROLS = ("nav", "dialog", "button", "textarea", "audio", "video")
_ASIDES = ("aside", "footer", *_CONTROLS)
_BOXES = ("div", "section", "header", "form", "ul", "ol", "dl", "table", "td", "p", *_ASIDES)
_CONTROL_ROLES = {"navigation", "search", "dialog", "menu"}
_ASIDE_ROLES = {"banner", "contentinfo", "complementary", *_CONTROL_ROLES}
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_WORD_OF_A_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_FRAME_NAME = re.compile(
    r"\w*(nav|navbar|navigation|menu|footer|sidebar)|nav(header|links?)|foot|masthead|toolbar"
    r"|(bread)?crumbs?|pager|pagination|copyright"
)
# In a manual, such words are topics.
_CLUTTER_NAME = re.compile(
    r"cookies?|consent|modal|popup|banner|promo|ads?|advert\w*|sponsor\w*|share\w*|sharing|social"
    r"|related(posts|links|articles)?|recommended|popular|comments?|commentlist|respond|disqus"
    r"|newsletter|subscribe|signup|login|byline|meta|postmetadata|tags"
)
# These name a state or a topic of the box, and not the box.
_MODIFIER = re.compile(r"(?:(?<!\S)(?:has|is|no|with|category|tag)[-_]|--)\S*")
_LONGEST_NAMES = 300  # They are cached.
_NEAR = 20  # Cells or siblings. Looking at all of them for each would take quadratic time.
_LENGTH_OF_PROSE, _LENGTH_OF_AN_ARTICLE = 80, 300
_NEARLY_ALL, _LINK_SHARE_OF_A_MENU = 0.9, 0.6
_SEPARATORS = re.compile(r" ?[|·•/>»] ?| ")


def of_manual(body: Element) -> Element:
    """It is large and nearly all content, so this looks at few of its elements."""
    if len(marked := body.select(_MAIN)) == 1 and _has_text(marked[0]):
        return marked[0].remove(_CONTROLS_IN_A_MANUAL)
    whole = _size(body)
    for box in _outer_boxes(body, depth=3):
        is_framing = box.tag in ("footer", *_CONTROLS) or box.attr("role") in _ASIDE_ROLES
        is_named = _has_name(_FRAME_NAME, box.attr("class") or "") and not _is_inside_a_text(box)
        if (is_framing or is_named) and not _is_much_of(box, body, whole):
            _cut(box)
    return body


def of_page(body: Element) -> Element:
    marked = body.select(_MAIN)
    root = marked[0] if len(marked) == 1 and _is_much_of(marked[0], body) else body
    whole, sizes = _size(root), dict[Element, int]()
    for box in filter(_looks_like_an_aside, root.iter_elements(_BOXES)):
        # Pages give their content names such as `left-of-menu`, or hide it until a script has run.
        if not any(map(sizes.__contains__, box.ancestors)) and not _is_much_of(box, root, whole):
            sizes[box] = _size(box)
    if sum(sizes.values()) < _NEARLY_ALL * whole:  # A forum's thread is nothing but comments.
        for box in sizes:
            _cut(box)
    _cut_menus_at_the_edges(Outline(root))
    return root


def _outer_boxes(element: Element, depth: int) -> list[Element]:
    children = [child for child in element if isinstance(child, Element) and child.tag in _BOXES]
    wrappers = (child for child in children if depth > 1 and child.tag in ("div", "header"))
    return children + [box for each in wrappers for box in _outer_boxes(each, depth - 1)]


def _cut(box: Element) -> None:
    if box.parent is not None:
        box.replace_with(Element("div", children=[Text(" ")]))


def _has_text(element: Element) -> bool:
    return next(element.stripped_strings, None) is not None


def _size(element: Element) -> int:
    text = element.text
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return size - text.count(" ") - text.count("\n") - text.count("\t")


def _prose(element: Element) -> int:
    return sum(len(paragraph.text) for paragraph in element.iter_elements("p"))


def _is_much_of(part: Element, whole: Element, whole_size: int | None = None) -> bool:
    if _size(part) > (whole_size or _size(whole)) / 2:
        return True
    return (prose := _prose(part)) > _LENGTH_OF_AN_ARTICLE and prose > _prose(whole) / 3


def _looks_like_an_aside(box: Element) -> bool:
    if box.tag == "button" and getattr(box.parent, "tag", "") == "p":  # A word of a sentence.
        return False
    if box.tag in _CONTROLS or box.attr("role") in _CONTROL_ROLES or box.attr("hidden") is not None:
        return True
    if _HIDING_STYLE.search(box.attr("style") or ""):
        return True
    # The id of a section is made of its heading.
    names = f"{box.attr('class') or ''} {(box.tag != 'section' and box.attr('id')) or ''}"
    if box.tag in _ASIDES or box.attr("role") in _ASIDE_ROLES or _has_name(_FRAME_NAME, names):
        return not _is_inside_a_text(box)
    return _has_name(_CLUTTER_NAME, names) and not (_is_data(box) and _is_inside_a_text(box))


def _is_data(box: Element) -> bool:
    return box.tag in ("td", "table", "dl") or bool(box.select_one("h2, h3, h4, table, dl, pre"))


def _is_of_data(part: Element) -> bool:
    """Whether its table has header cells, as one that lays a page out has not."""
    return bool((table := part.closest("table")) and _has_header_cells(table))


def _has_header_cells(table: Element) -> bool:
    return any(cell.tag == "th" for cell in islice(table.iter_elements(("th", "td")), _NEAR))


def _is_inside_a_text(box: Element) -> bool:
    """As a cell of a table of data is, or a boxed note among a section's paragraphs."""
    if box.tag in ("td", "table"):
        return _is_of_data(box)
    linked = sum(len(link.text) for link in box.iter_elements("a"))
    is_in_a_section = getattr(box.parent, "tag", "body") != "body" or box.tag == "aside"
    if linked > len(box.text) / 2 or box.tag == "footer" or not is_in_a_section:
        return False
    earlier = (each for each in islice(box.previous_siblings, _NEAR) if isinstance(each, Element))
    return any(each.tag in ("p", "pre", *layout.HEADINGS) for each in earlier)


def _has_name(pattern: re.Pattern[str], names: str) -> bool:
    return _has_word(pattern, names[:_LONGEST_NAMES])


@lru_cache(4096)
def _has_word(pattern: re.Pattern[str], names: str) -> bool:
    words = _WORD_OF_A_NAME.findall(_MODIFIER.sub("", names))
    return any(pattern.fullmatch(word.lower()) for word in words)


def _cut_menus_at_the_edges(outline: Outline) -> None:
    """Lines of links before the first prose and after the last. An index has no prose."""
    texts, linked = outline.texts, outline.linked
    prose = [n for n in outline.paragraphs() if len(texts[n]) - linked[n] >= _LENGTH_OF_PROSE]
    unlinked = prose or [n for n in outline.paragraphs() if not _is_a_menu(outline, n)]
    if not unlinked or not any(outline.tag(n) not in layout.HEADINGS for n in unlinked):
        return
    kept = [bool(text) for text in texts]
    for box in outline.paragraphs():
        kept[box] = unlinked[0] <= box <= unlinked[-1] or not _is_a_menu(outline, box)
    outline.keep_only(kept)


def _is_a_menu(outline: Outline, box: int) -> bool:
    text, linked = outline.texts[box], outline.linked[box]
    if not linked or text.endswith((".", "。")) or "@" in text:
        return False
    if linked <= _LINK_SHARE_OF_A_MENU * len(_SEPARATORS.sub(" ", text)):
        return False
    for each in outline.around(box):
        if (tag := outline.tag(each)) in (*layout.HEADINGS, "dt", "dd", "pre"):
            return False
        if tag in ("td", "th") and (cell := outline.elements[each]) and _is_of_data(cell):
            return False
        if tag == "tr":  # A row of data has cells that are not links, and none that is a page.
            cells = list(islice(outline.paragraphs(each), _NEAR))
            is_short = all(len(outline.texts[n]) < _LENGTH_OF_AN_ARTICLE for n in cells)
            return not (is_short and any(not outline.linked[n] for n in cells))
    return True
