"""A record's text as the blocks that the page draws: places, headings, tables and paragraphs.

Each piece is its start in `content` and its text, so that matches can be marked by their offsets.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from crawler.chunks.passages import Layout
from crawler.items import heading_fingerprint

Block = dict[str, Any]
_MOST_IN_CONTENTS = 500
_MARKDOWN_ROW = re.compile(r"\s*\|.*\|\s*")
_MARKDOWN_RULE = re.compile(r"[-:|\s]+")
_MARKDOWN_CELL = re.compile(r"(?<=\|)(?:\\.|[^|\\])*(?=\|)")


class Piece(NamedTuple):
    """A line or a cell."""

    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Document:
    """In `content`, each paragraph is a line, and a table's row has tabs between its cells."""

    def __init__(self, record: Mapping[str, Any], headings: Sequence[Sequence[int]] = ()) -> None:
        """Reads a record. `headings` are the `Findings` of a page, which may have no outline."""
        self._layout = layout = Layout({"content": None, **record})
        self._is_markdown = (record.get("name") or "").lower().endswith((".md", ".markdown"))
        is_typed = (record.get("content_type") or "").startswith("text/") and not layout.places
        is_a_table = re.search(r"\.[ct]sv$", record.get("name") or "", re.I)
        # In such a file, a line is no paragraph, and a tab is only a tab.
        self.is_plain = record["kind"] == "file" and is_typed and not (is_a_table or layout.outline)
        self.is_plain &= not re.search(
            "html|csv|tab-separated|rtf", record.get("content_type") or ""
        )
        self._lines = list(_lines_of(layout.content))
        self._levels = {heading.start: heading.level for heading in layout.outline}
        if not self._levels:
            self._levels = dict(_find_headings(self._lines, headings))

    def blocks(self, start: int, end: int) -> list[Block]:
        """Returns those between two offsets. A table that is cut keeps its head."""
        shown = []
        for block in self._all_blocks():
            if block["start"] > end:
                break
            if block["type"] == "table":
                rows = [row for row in block["rows"] if row.end >= start and row.start < end]
                if rows or start <= block["start"] < end:
                    head = self._cells(block["head"])
                    shown.append(block | {"head": head, "rows": list(map(self._cells, rows))})
            elif block["start"] + len(block["text"]) >= start:
                skipped = max(start - block["start"], 0)
                text = block["text"][skipped : end - block["start"]]
                is_a_place = block["type"] in ("page", "slide", "sheet")
                if is_a_place and block["start"] >= start:
                    shown.append(block)
                elif not is_a_place and (text or block["start"] < end):
                    shown.append(block | {"start": block["start"] + skipped, "text": text})
        return shown

    def contents(self) -> list[Block]:
        """Returns its sheets or slides, or else its upper headings."""
        if self._layout.places and not self._layout.page_starts:
            return [_place(*place) for place in self._layout.places[:_MOST_IN_CONTENTS]]
        upper = sorted(set(self._levels.values()))[:2]
        lines = (line for line in self._lines if self._levels.get(line.start) in upper)
        return list(map(self._line_block, lines))[:_MOST_IN_CONTENTS]

    def _all_blocks(self) -> Iterator[Block]:
        places = self._layout.places[::-1]
        head = None  # Of the table that ends the last page.
        for is_a_row, group in groupby(self._lines, self._is_a_row):
            lines = list(group)
            if is_a_row:
                while places and places[-1][0] <= lines[0].start:
                    yield _place(*places.pop())
            # Tabs at the start of each line are only an indent.
            has_cells = is_a_row and any(
                self._is_markdown or "\t" in p.text.lstrip() for p in lines
            )
            if has_cells and head and _goes_on(lines, head):
                yield {"type": "table", "start": lines[0].start, "head": head, "rows": lines}
            elif has_cells and lines[1:]:
                head, *rows = lines
                rows = [
                    r for r in rows if not (self._is_markdown and _MARKDOWN_RULE.fullmatch(r.text))
                ]
                yield {"type": "table", "start": head.start, "head": head, "rows": rows}
            else:
                if any(line.text for line in lines) or not self._layout.page_starts:
                    head = None
                for line in lines:
                    while places and places[-1][0] <= line.start:
                        yield _place(*places.pop())
                    if line.text.strip() or self.is_plain:
                        yield self._line_block(line)

    def _line_block(self, line: Piece) -> Block:
        if not (level := self._levels.get(line.start)):
            return {"type": "text", "start": line.start, "text": line.text}
        text = line.text.lstrip("# ") if self._is_markdown else line.text
        return {"type": "heading", "level": level, "start": line.end - len(text), "text": text}

    def _is_a_row(self, line: Piece) -> bool:
        if self._is_markdown:
            return bool(_MARKDOWN_ROW.fullmatch(line.text))
        return "\t" in line.text and not self.is_plain and line.start not in self._levels

    def _cells(self, row: Piece) -> list[Piece]:
        if self._is_markdown:
            return [Piece(row.start + c.start(), c[0]) for c in _MARKDOWN_CELL.finditer(row.text)]
        return list(_split(row, "\t"))


def _lines_of(content: str) -> Iterator[Piece]:
    return _split(Piece(0, content), "\n") if content else iter(())


def _split(piece: Piece, separator: str) -> Iterator[Piece]:
    start = piece.start
    for text in piece.text.split(separator):
        yield Piece(start, text)
        start += len(text) + 1


def _goes_on(rows: list[Piece], head: Piece) -> bool:
    """Whether the rows at the top of a page belong to the table that ends the page before."""
    width = max(row.text.count("\t") for row in rows)
    return rows[0].text != head.text and width == head.text.count("\t")


def _place(start: int, name: str) -> Block:
    kind, _, own_name = name.partition(" ")
    return {"type": kind, "start": start, "text": own_name}


def _find_headings(
    lines: list[Piece], headings: Sequence[Sequence[int]]
) -> Iterator[tuple[int, int]]:
    """Yields the start and the level of each. Of equal lines, the first is a table of contents."""
    left: dict[int, list[int]] = {}
    for level, fingerprint in headings:
        left.setdefault(fingerprint, []).append(level)
    for line in reversed(lines) if left else ():
        if levels := left.get(heading_fingerprint(line.text)):
            yield line.start, levels.pop()
