"""OpenDocument's texts, sheets and slides, by OASIS's specification of the format."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator
from io import BytesIO
from typing import Any

from crawler.extract.documents import sheets
from crawler.extract.documents.blocks import (
    BULLET,
    Block,
    Heading,
    Paragraph,
    Table,
    escaped,
    linked,
    text_of,
    with_marker,
)
from crawler.extract.documents.contents import OverLimit
from crawler.extract.documents.numbering import numeral
from crawler.extract.documents.slides import slide
from crawler.extract.xml import local_name, parse

# A sheet fills its million rows with one empty row that is repeated.
_MOST_REPEATS = 1000
_MOST_CELLS = 5_000_000
_SPACES = {"tab": "\t", "line-break": "\n", "s": " "}
_NOT_SHOWN = (
    "tracked-changes",
    "notes",
    "note-citation",
    "binary-data",
    "creator",
    "date",
    "number",
)
# Their paragraphs follow the one that they are in.
_APART = ("note", "annotation", "frame", "custom-shape")


def read_opendocument(data: bytes) -> Iterator[Block]:
    archive = zipfile.ZipFile(BytesIO(data))
    names = (name for name in ("styles.xml", "content.xml") if name in archive.namelist())
    roots = [parse(archive.read(name)) for name in names]
    reader = _Reader(roots)
    body = roots[-1].find("{*}body")
    if (workbook := body.find("{*}spreadsheet")) is not None:
        for table in workbook.iterfind("{*}table"):
            is_hidden = _attribute(table, "style-name") in reader.hidden_styles
            yield from sheets.sheet(_attribute(table, "name"), reader.rows(table), is_hidden)
    elif pages := body.findall("*/{*}page"):
        for number, page in enumerate(pages, 1):
            notes = (block for each in page.iterfind("{*}notes") for block in reader.blocks(each))
            yield from slide(number, reader.blocks(page), notes)
    else:
        yield from reader.blocks(body)


class _Reader:
    """Counts the items of lists as it goes, since the file has no numbers."""

    def __init__(self, roots: list[Any]) -> None:
        lists = (each for root in roots for each in root.iter("{*}list-style", "{*}outline-style"))
        self._levels = {
            _attribute(style, "name") if local_name(style) == "list-style" else "": list(style)
            for style in lists
        }
        self._counts: dict[str, list[int]] = defaultdict(list)
        self._cells = 0
        tables = (each for root in roots for each in root.iter("{*}table-properties"))
        hidden = (each.getparent() for each in tables if _attribute(each, "display") == "false")
        self.hidden_styles = {_attribute(style, "name") for style in hidden}

    def blocks(self, parent: Any, style: str | None = None, depth: int = 0) -> Iterator[Block]:
        """Yields what an element holds. `style` and `depth` are those of the list around it."""
        for element in parent.iterchildren("{*}*"):
            name = local_name(element)
            role = _attribute(element, "class") if name == "frame" else ""
            if name in ("p", "h"):
                yield from self._paragraph(element, is_in_a_list=style is not None)
            elif name == "list":
                yield from self._list(element, style, depth)
            elif name == "table":
                yield Table(self.rows(element))
            elif role == "title":
                yield Heading(2, " ".join(map(text_of, self.blocks(element))))
            elif name not in _NOT_SHOWN and role != "page-number":
                yield from self.blocks(element, style, depth)

    def rows(self, table: Any) -> sheets.Rows:
        rows = []
        for row in table.iter("{*}table-row"):
            if next(row.iterancestors("{*}table")) is not table:
                continue
            cells = []
            for cell in row.iterchildren("{*}*"):
                text = " ".join(map(text_of, self.blocks(cell))) if len(cell) else ""
                cells += [text] * _repeats(cell, "number-columns-repeated")
            while cells and not cells[-1]:
                cells.pop()
            repeats = _repeats(row, "number-rows-repeated") if cells else 0
            rows += [cells] * repeats
            self._cells += repeats * len(cells)
            if self._cells > _MOST_CELLS:
                raise OverLimit(f"more cells than the limit of {_MOST_CELLS}")
        return rows

    def _paragraph(self, element: Any, is_in_a_list: bool) -> Iterator[Block]:
        apart: list[Any] = []
        text, markdown = _inline(element, apart)
        if local_name(element) == "p":
            yield Paragraph(text, markdown=markdown)
        else:
            level = _number(element, "outline-level", 1)
            is_numbered = not is_in_a_list and _attribute(element, "is-list-header") != "true"
            marker = self._next_marker("", level - 1) if is_numbered else BULLET
            yield Heading(level, text if marker == BULLET else f"{marker} {text}")
        for each in apart:
            yield from self.blocks(each)

    def _list(self, element: Any, outer_style: str | None, depth: int) -> Iterator[Block]:
        style = _attribute(element, "style-name") or outer_style or "-"
        goes_on = _attribute(element, "continue-numbering") or _attribute(element, "continue-list")
        if not (depth or goes_on):
            self._counts[style] = []
        for item in element.iterchildren("{*}*"):
            has_a_marker = (
                local_name(item) == "list-item" and len(item) and local_name(item[0]) != "list"
            )
            start = _number(item, "start-value", 0)
            marker = self._next_marker(style, depth, start) if has_a_marker else ""
            blocks = list(self.blocks(item, style, depth + 1))
            yield from with_marker(blocks, marker, depth) if marker else blocks

    def _next_marker(self, style: str, depth: int, start: int = 0) -> str:
        levels = self._levels.get(style, [])
        if depth >= len(levels):
            return BULLET
        counts = self._counts[style]
        is_first = len(counts) <= depth
        counts += (_number(level, "start-value", 1) for level in levels[len(counts) : depth + 1])
        counts[depth:] = [start or counts[depth] + (not is_first)]
        if not _attribute(level := levels[depth], "num-format"):
            return BULLET
        shown = range(max(depth + 1 - _number(level, "display-levels", 1), 0), depth + 1)
        numerals = (numeral(counts[n], _attribute(levels[n], "num-format")[:1]) for n in shown)
        return (
            _attribute(level, "num-prefix") + ".".join(numerals) + _attribute(level, "num-suffix")
        )


def _inline(element: Any, apart: list[Any]) -> tuple[str, str]:
    """Returns its text and its Markdown, and adds to `apart` what has paragraphs of its own."""
    pairs = [_run(element.text)]
    for child in element:
        name = local_name(child)
        if name in _APART:
            apart.append(child)
        elif name in _SPACES:
            pairs.append((_SPACES[name], _SPACES[name]))
        elif name:
            text, markdown = _inline(child, apart)
            pairs.append((text, linked(markdown, _attribute(child, "href"))))
        pairs.append(_run(child.tail))
    return "".join(text for text, _ in pairs), "".join(markdown for _, markdown in pairs)


def _run(text: str | None) -> tuple[str, str]:
    text = (text or "").replace("\n", " ")
    return text, escaped(text)


def _attribute(element: Any, name: str) -> str:
    """Returns it by its name without a namespace. No two that matter here share one."""
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), "")


def _number(element: Any, name: str, default: int) -> int:
    return int(text) if (text := _attribute(element, name)).isdecimal() else default


def _repeats(element: Any, name: str) -> int:
    return min(_number(element, name, 1), _MOST_REPEATS)
