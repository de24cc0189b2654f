"""The grids that are drawn on a page."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from ctypes import byref, c_float, c_int
from typing import Any, NamedTuple

from pypdfium2 import raw

from crawler.extract.documents.pdf import calls
from crawler.extract.documents.pdf.words import Box, PageText

_THIN = 3  # Points. Lines that are so close are one, or meet.
_MOST_OBJECTS = 20_000  # More are a drawing.
_MOST_RULES = 3000
_MOST_SEGMENTS = 500


class Grid(NamedTuple):
    """Rules that touch each other."""

    columns: list[float]  # Their borders, from the left.
    rows: list[float]
    # For each row, the column to which the text in each column belongs. A cell may span several.
    spans: list[list[int]]

    def cell_at(self, x: float, y: float) -> tuple[int, int] | None:
        if not (self.rows[0] < y < self.rows[-1] and self.columns[0] < x < self.columns[-1]):
            return None
        row = bisect(self.rows, y) - 1
        return row, self.spans[row][bisect(self.columns, x) - 1]


def grids_on(page: Any, text: PageText) -> list[Grid]:
    rules = [text.turned(*box) for box in _rules(page)]
    if len(rules) > _MOST_RULES:
        return []
    grids = map(_grid, _touching(rules))
    return [grid for grid in grids if grid]


def _rules(page: Any) -> Iterator[Box]:
    """Yields the thin boxes of its straight lines, as the page has them."""
    handle = page.raw
    sides = [c_float() for _ in range(4)]
    pointers = list(map(byref, sides))
    for number in range(min(raw.FPDFPage_CountObjects(handle), _MOST_OBJECTS)):
        drawn = calls.page_object(handle, number)
        if calls.object_type(drawn) != raw.FPDF_PAGEOBJ_PATH:
            continue
        calls.object_bounds(drawn, *pointers)
        left, bottom, right, top = (side.value for side in sides)
        if min(right - left, top - bottom) > _THIN:
            yield from _sides_of(drawn)
        elif max(right - left, top - bottom) > _THIN:
            yield left, bottom, right, top


def _sides_of(path: Any) -> Iterator[Box]:
    is_stroked = c_int()
    raw.FPDFPath_GetDrawMode(path, byref(c_int()), byref(is_stroked))
    if not is_stroked or (count := raw.FPDFPath_CountSegments(path)) > _MOST_SEGMENTS:
        return
    matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(path, byref(matrix))
    own_x = c_float()
    own_y = c_float()
    x = y = 0.0
    for number in range(count):
        segment = raw.FPDFPath_GetPathSegment(path, number)
        raw.FPDFPathSegment_GetPoint(segment, byref(own_x), byref(own_y))
        to_x = matrix.a * own_x.value + matrix.c * own_y.value + matrix.e
        to_y = matrix.b * own_x.value + matrix.d * own_y.value + matrix.f
        is_a_line = raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_LINETO
        if is_a_line and (abs(to_x - x) < 1) != (abs(to_y - y) < 1):
            yield min(x, to_x), min(y, to_y), max(x, to_x), max(y, to_y)
        x = to_x
        y = to_y


def _touching(rules: list[Box]) -> Iterator[list[Box]]:
    """Groups rules from top to bottom. Grids that stand side by side are then told apart."""
    for band in _overlapping(rules, start=1):
        if len(band) > 4:
            yield from _overlapping(band, start=0)


def _overlapping(boxes: list[Box], start: int) -> Iterator[list[Box]]:
    group: list[Box] = []
    end = 0.0
    for box in sorted(boxes, key=lambda box: box[start]):
        if group and box[start] > end + _THIN:
            yield group
            group = []
        end = max(end, box[start + 2]) if group else box[start + 2]
        group.append(box)
    yield group


def _grid(rules: list[Box]) -> Grid | None:
    upright = [box for box in rules if box[3] - box[1] > box[2] - box[0]]
    level = [box for box in rules if box[3] - box[1] <= box[2] - box[0]]
    if not (upright and level):
        return None
    left, top = (min(box[side] for box in rules) for side in (0, 1))
    right, bottom = (max(box[side] for box in rules) for side in (2, 3))
    columns = _distinct([left, right, *((box[0] + box[2]) / 2 for box in upright)])
    # A link's underline is no border of a row: it meets no column's.
    borders = (box for box in level if _is_near(box[0], columns) and _is_near(box[2], columns))
    rows = _distinct([top, bottom, *((box[1] + box[3]) / 2 for box in borders)])
    if len(columns) < 3 or len(rows) < 2:
        return None
    is_drawn = set()
    for box in upright:
        column = bisect(columns, (box[0] + box[2]) / 2) - 1
        for row in range(
            max(bisect(rows, box[1]) - 1, 0), min(bisect(rows, box[3]), len(rows) - 1)
        ):
            if box[1] <= (rows[row] + rows[row + 1]) / 2 <= box[3]:
                is_drawn.add((row, column))
    spans = []
    for row in range(len(rows) - 1):
        own = [0]
        for column in range(1, len(columns) - 1):
            own.append(column if (row, column) in is_drawn else own[-1])
        spans.append(own)
    return Grid(columns, rows, spans)


def _distinct(values: Iterable[float]) -> list[float]:
    kept: list[float] = []
    for value in sorted(values):
        if not kept or value - kept[-1] > _THIN + 1:
            kept.append(value)
    return kept


def _is_near(x: float, columns: list[float]) -> bool:
    return any(abs(x - column) <= _THIN + 1 for column in columns)
