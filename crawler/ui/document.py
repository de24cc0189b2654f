"""A record's text as the blocks that the page draws: places, headings, tables and paragraphs.

Each piece is its start in `content` and its text, so that matches can be marked by their offsets.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from crawler.chunks.passages import Layout
from crawler.chunks.shapes import CODE, MORE_ROWS, TABLE, Located, Shape, locate

Block = dict[str, Any]
Style = tuple[int, int, str]  # A span, and how it is drawn.
_MOST_IN_CONTENTS = 500
_STRUCK = re.compile(r"(~~)(?P<struck>[^~\n]+)(~~)")
_MARKDOWN_STYLE = re.compile(
    rf"(`)(?P<code>[^`\n]+)(`)|(\*\*)(?P<bold>[^*\n]+)(\*\*)|{_STRUCK.pattern}"
    r"|(!?\[)(?P<link>[^\[\]\n]+)(\])(?=\()"
)
_MARKDOWN_FENCE = re.compile(r"\s*(?:```|~~~)")
_MARKDOWN_ROW = re.compile(r"\s*\|.*\|\s*")
_MARKDOWN_CELL = re.compile(r"(?<=\|)(?:\\.|[^|\\])*(?=\|)")
_MARKDOWN_MARKER = re.compile(r"#{1,6} +|( *)[-*+] +")


class Piece(NamedTuple):
    """A line or a cell."""

    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Document:
    """In `content`, each paragraph is a line, and a table's row has tabs between its cells."""

    def __init__(self, record: Mapping[str, Any], shapes: Sequence[Shape] = ()) -> None:
        self._layout = layout = Layout({"content": None, **record})
        self._lines = list(_split(Piece(0, layout.content), "\n")) if layout.content else []
        self._is_markdown = (record.get("name") or "").lower().endswith((".md", ".markdown"))
        # In a text file, a line is no paragraph, and a tab is only a tab.
        is_text = record["kind"] == "file" and (record.get("content_type") or "").startswith(
            "text/"
        )
        self.is_plain = is_text and not (shapes or layout.outline or self._is_markdown)
        texts = [line.text for line in self._lines]
        found = _shapes_in_markdown(texts) if self._is_markdown else locate(shapes, texts)
        self._shapes = {n: each for each in found for n in range(each.first, each.last + 1)}
        levels = {heading.start: heading.level for heading in layout.outline}
        for number, line in enumerate(self._lines):
            if line.start in levels:
                self._shapes[number] = Located(f"h{levels[line.start]}", number, number)
        if not (self.is_plain or self._is_markdown):
            self._add_tables_by_tabs()

    def blocks(self, start: int, end: int) -> list[Block]:
        """Returns those between two offsets. A table that is cut keeps its head."""
        shown = []
        for block in self._all_blocks():
            if block["start"] > end:
                break
            if block["type"] == TABLE:
                rows = [row for row in block["rows"] if row.end >= start and row.start < end]
                if rows or start <= block["start"] < end:
                    head = self._cells(block["head"])
                    shown.append(block | {"head": head, "rows": list(map(self._cells, rows))})
            elif "name" in block:
                shown += [block] if block["start"] >= start else []
            elif block["start"] + len(block["text"]) >= start and block["start"] < end:
                skipped = max(start - block["start"], 0)
                text = block["text"][skipped : end - block["start"]]
                shown.append(block | {"start": block["start"] + skipped, "text": text})
        return shown

    def styles(self, start: int, end: int) -> list[Style]:
        """Returns the words that are struck out, and Markdown's other marks, which are `hidden`."""
        pattern = _MARKDOWN_STYLE if self._is_markdown else _STRUCK
        styles: list[Style] = []
        for number, line in enumerate(() if self.is_plain else self._lines):
            if start <= line.end and line.start < end and self._kind_of(number) != CODE:
                for found in pattern.finditer(self._layout.content, line.start, line.end):
                    [name] = (name for name, text in found.groupdict().items() if text)
                    inner_start, inner_end = found.span(name)
                    styles.append((found.start(), inner_start, "hidden"))
                    styles.append((inner_start, inner_end, name))
                    styles.append((inner_end, found.end(), "hidden"))
        return styles

    def contents(self) -> list[Block]:
        """Returns its sheets or slides, or else its upper headings."""
        if not self._layout.page_starts and (named := [p for p in self._layout.places if p[1]]):
            return [_place(*place) for place in named[:_MOST_IN_CONTENTS]]
        headings = sorted(n for n, each in self._shapes.items() if each.kind.startswith("h"))
        upper = sorted(set(map(self._kind_of, headings)))[:2]
        chosen = [number for number in headings if self._kind_of(number) in upper]
        return list(map(self._line_block, chosen[:_MOST_IN_CONTENTS]))

    def _add_tables_by_tabs(self) -> None:
        """Finds the tables that have no shape, as in a text that an earlier version has read."""

        def is_a_row(number: int) -> bool:
            return number not in self._shapes and "\t" in self._lines[number].text

        runs = [list(run) for is_one, run in groupby(range(len(self._lines)), is_a_row) if is_one]
        for run in runs:
            # Tabs at the start of each line are only an indent.
            if run[1:] and any("\t" in self._lines[number].text.lstrip() for number in run):
                self._shapes |= dict.fromkeys(run, Located(TABLE, run[0], run[-1]))

    def _all_blocks(self) -> Iterator[Block]:
        places = [place for place in reversed(self._layout.places) if place[1]]
        head = None
        for number, line in enumerate(self._lines):
            kind = self._kind_of(number)
            if kind in (TABLE, MORE_ROWS) and number > self._shapes[number].first:
                continue
            while places and places[-1][0] <= line.start:
                yield _place(*places.pop())
            if kind in (TABLE, MORE_ROWS):
                rows = self._lines[number : self._shapes[number].last + 1]
                if kind == TABLE or not head:
                    head = rows[0]
                    rows = rows[2 if self._is_markdown else 1 :]
                yield {"type": TABLE, "start": line.start, "head": head, "rows": rows}
            elif kind != "fence" and (line.text.strip() or self.is_plain or kind == CODE):
                yield self._line_block(number)

    def _line_block(self, number: int) -> Block:
        line = self._lines[number]
        kind = self._kind_of(number)
        marker = self._is_markdown and kind != CODE and _MARKDOWN_MARKER.match(line.text)
        text = line.text[marker.end() :] if marker else line.text
        block = {"type": kind.rstrip("0123456789"), "start": line.end - len(text), "text": text}
        return block | ({"level": int(kind.lstrip("hli"))} if kind[-1].isdigit() else {})

    def _kind_of(self, number: int) -> str:
        return self._shapes[number].kind if number in self._shapes else "text"

    def _cells(self, row: Piece) -> list[Piece]:
        if self._is_markdown:
            return [Piece(row.start + c.start(), c[0]) for c in _MARKDOWN_CELL.finditer(row.text)]
        return list(_split(row, "\t"))


def _split(piece: Piece, separator: str) -> Iterator[Piece]:
    start = piece.start
    for text in piece.text.split(separator):
        yield Piece(start, text)
        start += len(text) + 1


def _place(start: int, name: str) -> Block:
    kind, _, own_name = name.partition(" ")
    return {"type": kind, "start": start, "name": own_name}


def _shapes_in_markdown(lines: list[str]) -> Iterator[Located]:
    is_code = False
    rows = []
    for number, line in enumerate(lines):
        if _MARKDOWN_FENCE.match(line):
            is_code = not is_code
            yield Located("fence", number, number)
        elif is_code:
            yield Located(CODE, number, number)
        elif _MARKDOWN_ROW.fullmatch(line):
            rows.append(number)
        elif (marker := _MARKDOWN_MARKER.match(line)) and marker[1] is not None:
            yield Located(f"li{len(marker[1]) // 2}", number, number)
    for _, run in groupby(enumerate(rows), lambda pair: pair[1] - pair[0]):
        first, *others = (number for _, number in run)
        if others and not lines[others[0]].strip("-:| \r"):
            yield Located(TABLE, first, others[-1])
