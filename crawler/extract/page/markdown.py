"""A part of a page as Markdown."""

from collections.abc import Callable
from functools import partial

from turbohtml import Element, Markdown, Text

from crawler.extract.page import layout

_WIDEST_SPAN = 50
_OF_A_TABLE = ("tbody", "thead", "tfoot", "caption", "tr", "td", "th")


def markdown_of(root: Element, resolve: Callable[[str], str | None]) -> str:
    """`resolve` gives a link's absolute URL, or None if it must not be a link. Changes the tree."""
    for element, name in [
        *((link, "href") for link in root.iter_elements("a")),
        *((picture, "src") for picture in root.iter_elements("img")),
    ]:
        if url := (target := element.attr(name)) and resolve(target):
            element.attrs[name] = url
        elif name == "href":
            element.unwrap()
        else:
            element.replace_with(Text(element.attr("alt") or ""))
    for table in list(root.iter_elements("table", include_self=True)):
        if not all(map(layout.is_a_row_of_data, table.iter_elements("tr"))):
            _make_boxes_of(table)
        elif table.select_one("[colspan], [rowspan]"):
            _fill_spans(table)
    for emphasis in list(root.iter_elements(_MARKS)):
        is_beside_another = getattr(emphasis.previous_sibling, "tag", "") in _MARKS
        if is_beside_another or not emphasis.text.strip():
            emphasis.unwrap()
    # What holds a term and its definition would otherwise run them together.
    for term in list(root.iter_elements(("dt", "dd"))):
        term.tag = "div"
    for node in root.descendants:
        if isinstance(node, Text) and "\xa0" in node.data:  # It would become an entity.
            node.data = node.data.replace("\xa0", " ")
    return root.to_markdown(_OPTIONS)


def _make_boxes_of(table: Element) -> None:
    """It lays a page out, or holds code, which no cell in Markdown can."""
    parts = [part for part in table.iter_elements(_OF_A_TABLE) if part.closest("table") == table]
    for part in (table, *parts):
        part.tag = "div"


def _fill_spans(table: Element) -> None:
    """With empty cells. Markdown has no spans, and turbohtml would write such a table as HTML."""
    rows_left: dict[int, int] = {}  # By column, of a cell from above.
    for row in list(table.iter_elements("tr")):
        column = 0
        for cell in list(row.iter_elements(("td", "th"))):
            while rows_left.get(column):
                cell.insert_before(Element("td"))
                column += 1
            width, height = _take_span(cell, "colspan"), _take_span(cell, "rowspan")
            cell.insert_after(*(Element("td") for _ in range(width - 1)))
            rows_left |= dict.fromkeys(range(column, column + width), height)
            column += width
        rows_left = {each: left - 1 for each, left in rows_left.items() if left > 1}


def _take_span(cell: Element, name: str) -> int:
    if (span := cell.attr(name)) is None:
        return 1
    del cell.attrs[name]
    return min(max(int(span[:3]), 1), _WIDEST_SPAN) if span[:3].isdecimal() else 1


def _emphasis(mark: str, _: Element, text: str) -> str:
    """turbohtml would write HTML around Chinese and Russian. Beside a sign, marks may not count."""
    words = text.strip()
    is_safe = words[:1].isalnum() and words[-1:].isalnum() and "\n" not in words
    return text.replace(words, f"{mark}{words}{mark}", 1) if is_safe else text


_MARKS = {"strong": "**", "b": "**", "em": "*", "i": "*"}
_OPTIONS = Markdown(
    tables=Markdown.Tables(cell_blocks="text"),
    converters={tag: partial(_emphasis, mark) for tag, mark in _MARKS.items()},
)
