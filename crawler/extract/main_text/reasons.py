"""Why a box in a page's container may go: it frames the text, or is named as clutter, or hidden.

Without such a reason, a box stays. One that has a reason goes whole.
"""

import re
from itertools import islice

from turbohtml import Element

from crawler.extract.main_text.names import Name, name_of
from crawler.extract.main_text.outline import BOXES, has_text, linked_size
from crawler.extract.page import layout

CONTROLS = ("nav", "dialog", "button", "textarea", "audio", "video")
SUSPECTS = (*BOXES, *CONTROLS, "ul", "ol", "table")
LENGTH_OF_PROSE = 80
_LINKS_OF_A_MENU = 3
_CONTROL_ROLES = {"navigation", "search", "dialog", "menu", "menubar", "toolbar"}
_FRAME_ROLES = {"banner", "contentinfo", "complementary"}
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_NEAR = 20  # Cells or siblings. Looking at all of them for each would take quadratic time.
_HOME = re.compile(r"(?:(?:\w+:)?//[^/]+|[./]*)/?(?:(?:index|default)\.\w+)?")
_TEXT_BLOCKS = {"p", "pre", *layout.HEADINGS}
_NOT_IN_PROSE = "div, article, time, img, svg, iframe, form, input, button, table, h1, h2, h3"
_ENDS_A_SENTENCE = re.compile(r"[.!?:。！？：][\"'”»)）]?$")
_LENGTH_OF_A_SENTENCE = 30
_LABELS = {"button", "dt", "summary", "label", *layout.HEADINGS}


def has_reason(box: Element) -> bool:
    tag = box.tag
    role = box.attr("role")
    if tag == "button":
        return not _is_text(box)
    if tag in CONTROLS or role in _CONTROL_ROLES:
        return True
    name = name_of(box)
    if name is Name.NOTE or (name and _is_in_the_flow(box)):
        return False
    if name is Name.CLUTTER:
        return not (_is_data(box) and is_inside_a_text(box) and not _is_mostly_links(box))
    if name is Name.FRAME or tag in ("aside", "footer") or role in _FRAME_ROLES:
        if tag == "footer":
            return not box.closest("blockquote, figure")  # There it names a source.
        return _is_mostly_links(box) or not (is_inside_a_text(box) or _is_mostly_code(box))
    return is_hidden(box) and not _is_folded(box)


def _is_in_the_flow(box: Element) -> bool:
    """Whether it is a part of the running text, so that its name alone is no reason to cut it.

    That is bare sentences between two paragraphs, or a plain list that is named after its heading.
    """
    if box.tag not in ("div", "ul", "ol") or box.select_one(_NOT_IN_PROSE):
        return False
    if not (before := _beside(box, "previous_siblings")) or is_hidden(box):
        return False
    if before.tag in layout.HEADINGS and box.tag in ("ul", "ol"):
        is_its_topic = (box.attr("id") or "\0").lower() in before.text.lower().split()
        return is_its_topic and _is_bare(box)
    if box.tag != "div" or not _is_a_paragraph(before) or not _is_bare(box):
        return False
    after = _beside(box, "next_siblings")
    is_before_more = after and (after.tag in layout.HEADINGS or _is_a_paragraph(after))
    return bool(is_before_more and _ENDS_A_SENTENCE.search(box.text.rstrip()))


def _is_a_paragraph(block: Element) -> bool:
    if block.tag in ("p", "pre", "blockquote"):
        return True
    is_plain = block.tag == "div" and not name_of(block) and _is_bare(block)
    return is_plain and has_text(block, _LENGTH_OF_A_SENTENCE)


def _is_bare(box: Element) -> bool:
    """Whether it has only text, with none of the parts that adverts, forms and comments have."""
    return not box.select_one(_NOT_IN_PROSE) and linked_size(box) < len(box.text.strip()) / 10


def is_hidden(box: Element) -> bool:
    style = box.attr("style")
    return box.attr("hidden") is not None or bool(style and _HIDING_STYLE.search(style))


def is_inside_a_text(box: Element) -> bool:
    """Whether it is a cell of a table of data, or a boxed note among a section's paragraphs."""
    if box.tag in ("td", "table") and is_of_data(box):
        return True
    if getattr(box.parent, "tag", "body") == "body" and box.tag != "aside":
        return False
    earlier = islice(box.previous_siblings, _NEAR)
    return any(getattr(each, "tag", "") in _TEXT_BLOCKS for each in earlier) or bool(
        box.closest("dd, li, blockquote") and not _is_mostly_links(box)
    )


def is_of_data(part: Element) -> bool:
    """Whether its table has header cells, as one that lays a page out has not."""
    table = part.closest("table")
    cells = islice(table.iter_elements(("th", "td")), _NEAR) if table else ()
    return any(cell.tag == "th" for cell in cells)


def _is_data(box: Element) -> bool:
    return box.tag in ("td", "table") or bool(box.select_one("h2, h3, h4, table, dl, pre"))


def _is_mostly_code(box: Element) -> bool:
    return (code := box.select_one("pre")) is not None and len(code.text) > len(
        box.text.strip()
    ) / 2


def _is_mostly_links(box: Element) -> bool:
    return linked_size(box) > len(" ".join(box.text.split())) / 2


def _is_text(button: Element) -> bool:
    """Whether it is a word of a sentence, or the question or title that unfolds something."""
    parent = button.parent
    words = button.text.strip()
    if not words or not isinstance(parent, Element) or button.closest("pre"):
        return False
    if parent.tag in _LABELS:
        return words == parent.text.strip()
    if parent.tag in ("p", "li", "td", "th", "dd") or words.endswith(("?", "？")):
        return True
    after = _beside(button, "next_siblings") or _beside(parent, "next_siblings")
    unfolds = button.attr("aria-expanded") is not None or (after and is_hidden(after))
    return bool(unfolds and after and has_text(after) and not _is_mostly_links(after))


def _is_folded(box: Element) -> bool:
    """Whether one click shows it: it is an answer, a tab's panel, or the rest of a text."""
    if box.attr("role") in ("tabpanel", "region") or box.attr("hidden") == "until-found":
        return True
    if not (label := _beside(box, "previous_siblings")) or box.select_one("form, input[type=text]"):
        return False
    if label.text.strip().endswith(("?", "？")):
        return len(box.select("a")) < _LINKS_OF_A_MENU or not _is_mostly_links(box)
    is_label = label.tag in _LABELS or not has_text(label, LENGTH_OF_PROSE)
    is_label = is_label and not is_hidden(label)
    return (is_label or has_text(box, LENGTH_OF_PROSE)) and not _is_mostly_links(box)


def _beside(box: Element, side: str) -> Element | None:
    """Returns the nearest sibling on that side that has text."""
    siblings = islice(getattr(box, side), _NEAR)
    return next((each for each in siblings if isinstance(each, Element) and has_text(each)), None)


def title_in(box: Element) -> Element | None:
    """Returns its first `h1` that is not the site's name, which leads to the home page."""
    for heading in box.iter_elements("h1", include_self=True):
        link = heading.select_one("a[href]") or heading.closest("a[href]")
        if has_text(heading) and not (link and _HOME.fullmatch(link.attr("href") or "")):
            return heading
    return None
