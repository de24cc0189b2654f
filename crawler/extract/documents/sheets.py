"""Workbooks and CSV files, as tables with their true heads."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from io import StringIO
from typing import Any

import anydoc

from crawler.extract.documents.blocks import Block, Heading, Paragraph, Place, Table

Rows = list[list[str]]
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_MARKUP = re.compile(r"\\(.)|<br>|\*\*|~~|\[(?=[^\]]*\]\()|\]\([^\s]*\)")
_RULE = re.compile(r"\|(?: *:?-{3,}:? *\|)+")
_MOST_TITLES = 10
_SAMPLE = 20_000


def sheet(name: str, rows: Rows, is_hidden: bool) -> Iterator[Block]:
    if table := list(titled_table(rows)):
        yield Place(f"sheet {name}")
        yield Heading(2, f"{name} (hidden sheet)" if is_hidden else name)
        yield from table


def titled_table(rows: Rows) -> Iterator[Block]:
    """Yields a table. The lone cells above its head, such as a merged title, become paragraphs."""
    rows = [row for row in rows if any(row)]
    counts = [sum(map(bool, row)) for row in rows[: _MOST_TITLES + 1]]
    titles = next((place for place, count in enumerate(counts) if count > 1), 0)
    # Over a column of labels, a head has no cell. So it may have just one other.
    if titles and counts[titles] == 2 and not rows[titles - 1][0]:
        titles -= 1
    yield from (Paragraph("".join(row)) for row in rows[:titles])
    if rows := rows[titles:]:
        margin = min(next(n for n, cell in enumerate(row) if cell) for row in rows)
        end = max(len(row) - next(n for n, c in enumerate(reversed(row)) if c) for row in rows)
        yield Table([row[margin:end] for row in rows])


def read_workbook(document: Any, data: bytes) -> Iterator[Block]:
    """Takes office_oxide's `document`, which has every cell.

    anydoc shows numbers by their formats, as `00007`, but leaves out all that is hidden.
    """
    whole = _sheets_in(document.to_markdown())
    shown = None
    with suppress(anydoc.ConvertError):  # It has limits of its own.
        shown = _sheets_in(anydoc.to_markdown_bytes(data, "xlsx"))
    if shown and "" in shown:  # It gives a lone sheet no heading.
        own = shown.pop("")
        shown[min(whole, key=lambda name: abs(_cells(whole[name]) - _cells(own)), default="")] = own
    for name, rows in whole.items():
        formatted = (shown or {}).get(name, [])
        is_hidden = shown is not None and name not in shown
        yield from sheet(name, max(formatted, rows, key=_cells), is_hidden)


def read_csv(text: str) -> list[Block] | None:
    """Returns None if it is no table."""
    named = re.match(r"sep=(.)\r?\n", text)  # Excel's way to name the delimiter.
    text = text[named.end() :] if named else text
    signs = named[1] if named else ",;\t|"
    try:
        rows = _rows_of(text, max(signs, key=lambda sign: _evenness(text[:_SAMPLE], sign)))
    except csv.Error:
        return None
    if all(len(row) < 2 for row in rows):
        return None
    return list(titled_table([[cell.strip() for cell in row] for row in rows]))


def _rows_of(text: str, delimiter: str, strict: bool = True) -> Rows:
    return list(csv.reader(StringIO(text, newline=""), delimiter=delimiter, strict=strict))


def _evenness(sample: str, delimiter: str) -> tuple[int, int]:
    """Returns how many rows have the commonest number of cells, and that number."""
    widths = Counter(len(row) for row in _rows_of(sample, delimiter, strict=False) if row[1:])
    return max(((rows, width) for width, rows in widths.items()), default=(0, 0))


def _sheets_in(markdown: str) -> dict[str, Rows]:
    """Reads the libraries' Markdown, which they write far faster than they give their cells."""
    sheets: dict[str, Rows] = {}
    name = ""
    for line in filter(None, markdown.split("\n")):
        if line.startswith("## "):
            name = _plain(line[3:])
        elif not _RULE.fullmatch(line):
            cells = _CELL_BORDER.split(line)[1:-1] if line.startswith("|") else [line]
            sheets.setdefault(name, []).append(list(map(_plain, cells)))
    return sheets


def _plain(text: str) -> str:
    return _MARKUP.sub(lambda found: found[1] or (" " if found[0] == "<br>" else ""), text).strip()


def _cells(rows: Rows) -> int:
    return sum(sum(map(bool, row)) for row in rows)
