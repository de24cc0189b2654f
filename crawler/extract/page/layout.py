"""A tree as lines of text. turbohtml does it, once the tree is rid of what it gets wrong."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from turbohtml import Element, Node, PlainText, Text

from crawler.chunks.shapes import TABLE, Shape, shape

# Marks that are not white space to HTML, and so come through as they are.
_LINE_END = "\x1e"
_CELL_END = "\x1f"
_ROW_START = "\x1c"
_ROW_END = "\x1d"

_OPTIONS = PlainText(layout="strict", bullet="")
# It would run these together, indent them, or put a whole page that is a table on one line.
_TABLE = ("table", "tbody", "thead", "tfoot", "caption", "tr")
AS_DIV = (*_TABLE, "center", "form", "fieldset", "legend", "blockquote")
HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_SECTIONS = ("main", "article", "section", "aside", "nav", "header", "footer", "address")
_FIGURES = ("figure", "figcaption", "details", "summary")
BLOCKS = {"div", "p", "hr", "ul", "ol", "li", "dl", "dt", "dd", *HEADINGS, *_SECTIONS, *_FIGURES}
_PARENTS = {*BLOCKS, "body"}
_OF_LINES = (*BLOCKS, *AS_DIV, "pre", "td", "th")
_OF_A_LAYOUT = ("table", "pre", "form", *HEADINGS)
# No parser gives a tag that starts so, and so a page cannot pass its own text off as this.
VERBATIM = "_verbatim"
_LONGEST_CELL = 1500
_WIDEST_SPAN = 50
_ROW = re.compile(f"{_ROW_START}([^{_ROW_START}{_ROW_END}]*){_ROW_END}")


def verbatim(text: str) -> Element:
    """Returns text that Markdown must not escape, since it means the same there."""
    return Element(VERBATIM, children=[Text(text)])


def text_of(root: Node, shapes: list[Shape] | None = None) -> str:
    """Returns a line for each paragraph, and for each row of data, with tabs between its cells.

    Changes the tree. Its headings and tables are added to `shapes`.
    """
    # Each walk over a large tree costs as much as rendering a third of it.
    found = defaultdict[str, list[Element]](list)
    for element in root.iter_elements(_OF_LINES):
        found[element.tag].append(element)
    cells = found.pop("td", []) + found.pop("th", [])
    for table in found["table"]:
        if table.select_one("th") and not table.select_one("table"):
            cells += fill_spans(table)
    tables = _mark_rows(found["tr"])
    if shapes is not None:
        shapes += (shape(tag, each.text) for tag in HEADINGS for each in found[tag])
        shapes += (shape(TABLE, t[0].text, t[-1].text, len(t)) for t in tables if t[1:])
    for cell in cells:
        cell.append(Text(_CELL_END))
    for tag in AS_DIV:
        for block in found.get(tag, ()):
            block.tag = "div"
    # In an inline element, and anywhere in <pre>, it would break no line for a block.
    blocks = chain.from_iterable(found.values())
    unheeded = {block for block in blocks if getattr(block.parent, "tag", "") not in _PARENTS}
    for pre in found["pre"]:
        unheeded.update(pre.iter_elements((*BLOCKS, "pre", "br")))
    for block in unheeded:
        block.insert_before(Text(_LINE_END))
        block.insert_after(Text(_LINE_END))
    text = _ROW.sub(_on_one_line, root.to_text(_OPTIONS))
    for separator, meaning in (_LINE_END, "\n"), (_CELL_END, "\t"), ("\xa0", " "):
        text = text.replace(separator, meaning)
    return "\n".join(filter(None, map(str.rstrip, text.split("\n")))).lstrip(" ").rstrip()


def _mark_rows(rows: list[Element]) -> Iterable[list[Element]]:
    """Marks the rows of data, each of which becomes one line. Returns those of each table."""
    tables = defaultdict[Node | None, list[Element]](list)
    for row in [row for row in rows if is_a_row_of_data(row)]:
        if len(cells := list(row.iter_elements(("td", "th")))) > 1:
            tables[getattr(row.parent, "parent", None)].append(row)
            cells[0].insert(0, Text(_ROW_START))
            cells[-1].append(Text(_ROW_END))
    return tables.values()


def is_a_row_of_data(row: Node) -> bool:
    """Whether a table's row holds data, and does not lay a page out."""
    if next(row.iter_elements(_OF_A_LAYOUT), None) is not None:
        return False
    is_short = len(row.text) < _LONGEST_CELL
    return is_short or all(len(cell.text) < _LONGEST_CELL for cell in row.iter_elements("td"))


def _on_one_line(row: re.Match[str]) -> str:
    return _CELL_END.join(" ".join(cell.split()) for cell in row[1].split(_CELL_END))


def fill_spans(table: Element) -> list[Element]:
    """Adds empty cells, so that each value stays in its column, and returns those."""
    # By column, of a cell from above.
    added = list[Element]()
    rows_left = dict[int, int]()
    for row in list(table.iter_elements("tr")) if table.select_one("[colspan], [rowspan]") else ():
        column = 0
        for cell in list(row.iter_elements(("td", "th"))):
            while rows_left.get(column):
                added.append(Element("td"))
                cell.insert_before(added[-1])
                column += 1
            width = _take_span(cell, "colspan")
            height = _take_span(cell, "rowspan")
            added += (beside := [Element("td") for _ in range(width - 1)])
            cell.insert_after(*beside)
            rows_left |= dict.fromkeys(range(column, column + width), height)
            column += width
        rows_left = {each: left - 1 for each, left in rows_left.items() if left > 1}
    return added


def _take_span(cell: Element, name: str) -> int:
    if (span := cell.attr(name)) is None:
        return 1
    del cell.attrs[name]
    return min(max(int(span[:3]), 1), _WIDEST_SPAN) if span[:3].isdecimal() else 1
