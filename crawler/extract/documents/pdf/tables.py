"""Divides a page into lines and tables. A table is known by its tags, its grid, or its columns."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from crawler.extract.documents.pdf.grids import Grid
from crawler.extract.documents.pdf.words import Line, PageText, Word

MARKER = re.compile(r"[•◦▪■●○‣⁃·∙▶►✓\uf000-\uf8ff*–—-]|\(?(?:\d{1,3}|[a-zа-я]|[ivx]{2,4})[.)]")
_NUMBER_OF_A_PART = re.compile(r"[\d.]{1,12}|[A-Z](?:\.\d+)*\.?|\[\w{1,12}\]")
LEADER = re.compile(r"(?:[.·…] ?){5}")
_LONGEST_CELL = 1500  # Characters. A larger one lays the page out.
_MOST_LINES_OF_A_CELL = 14
_NEAR = 50  # Points.
# In the height of the letters.
_GAP = 0.9
_SURE_GAP = 2.5
_SAME_LINE = 0.5
_NEXT_LINE = 2.2
_NEXT_ROW = 4
Cell = list[list[Word]]  # The words of each of its lines.
Cells = dict[tuple[int, int], Cell]  # By row and column.


class PrintedTable(NamedTuple):
    """Each cell has its printed lines."""

    rows: list[list[list[str]]]


Part = Line | PrintedTable


def parts_of(text: PageText, grids: Sequence[Grid]) -> list[Part]:
    lines = list(text.printed_lines())
    if not (grids or text.has_tags):
        return list(_with_aligned_tables(text, lines))
    places = [_places_of(line, text, grids) for line in lines]
    found: dict[int, Cells] = defaultdict(lambda: defaultdict(list))
    for line, own in zip(lines, places, strict=True):
        for place, words in groupby(zip(own, line, strict=True), key=lambda pair: pair[0]):
            if place:
                found[place[0]][place[1:]].append([word for _, word in words])
    tables = {
        number: table for number, cells in found.items() if (table := _table(cells, number > 0))
    }
    numbers = set(tables)
    parts: list[Part] = []
    loose: list[list[Word]] = []
    for line, own in zip(lines, places, strict=True):
        if rest := [w for w, at in zip(line, own, strict=True) if not at or at[0] not in numbers]:
            loose.append(rest)
        for number in dict.fromkeys(place[0] for place in own if place and place[0] in tables):
            parts += *_with_aligned_tables(text, loose), tables.pop(number)
            loose = []
    return [*parts, *_with_aligned_tables(text, loose)]


def _places_of(
    line: list[Word], text: PageText, grids: Sequence[Grid]
) -> list[tuple[int, int, int] | None]:
    y = line[0].middle
    grids = grids if any(grid.rows[0] - _NEAR < y < grid.rows[-1] + _NEAR for grid in grids) else ()
    is_outside = not grids and not text.has_tags
    return [None] * len(line) if is_outside else [_place_of(word, text, grids) for word in line]


def _place_of(word: Word, text: PageText, grids: Sequence[Grid]) -> tuple[int, int, int] | None:
    """Returns a number for its table, and its row and column."""
    for number, grid in enumerate(grids):
        # By its start, since a long word may run over into the next cell.
        if cell := grid.cell_at(min(word.left + 2, word.right), word.middle):
            return -number - 1, *cell
    tag = text.tag_of(word)
    return (tag.table, tag.row, tag.column) if tag and tag.table and tag.row else None


def _table(cells: Cells, is_tagged: bool) -> PrintedTable | None:
    rows, columns = (sorted(set(each)) for each in zip(*cells, strict=True))
    sizes = (sum(len(word.text) for line in cell for word in line) for cell in cells.values())
    if len(columns) < 2 or len(cells) < 3 or max(sizes) > _LONGEST_CELL:
        return None
    if len(rows) * len(columns) > 10 * len(cells):  # The labels of a chart.
        return None
    # Tags may leave an empty cell out, so a cell's number need not be its column's.
    by_row = ([cells[r, c] for c in columns if (r, c) in cells] for r in rows)
    if is_tagged and (table := _in_columns(list(by_row))):
        return table
    return PrintedTable([[_texts(cells.get((r, c), [])) for c in columns] for r in rows])


def _with_aligned_tables(text: PageText, printed: list[list[Word]]) -> Iterator[Part]:
    pieces = [piece for words in printed for piece in _pieces(text, words)]
    done = 0
    for start, end, rows in _runs_of_rows(pieces):
        if table := _aligned(rows):
            yield from _whole_lines(text, pieces[done:start])
            yield table
            done = end
    yield from _whole_lines(text, pieces[done:])


def _pieces(text: PageText, words: list[Word]) -> list[Line]:
    """Cuts a printed line at its wide gaps. In justified text, all gaps are wide alike."""
    whole = text.line_of(words)
    gaps = [after.left - before.right for before, after in pairwise(words)]
    size = whole.font.size
    if not gaps or max(gaps) < _GAP * size or whole.is_fixed:
        return [whole]
    least = min(max(_GAP * size, 1.8 * min(gaps)), _SURE_GAP * size) if gaps[1:] else _GAP * size
    cuts = [place for place, gap in enumerate(gaps, 1) if gap >= least]
    return [text.line_of(words[start:end]) for start, end in pairwise([0, *cuts, len(words)])]


def _whole_lines(text: PageText, pieces: list[Line]) -> Iterator[Line]:
    """Puts the pieces of each line together again. PDFium also ends a line at a raised sign."""
    run: list[Line] = []
    for piece in [*pieces, None]:
        if run and not (piece and _follows_in_line(run[-1], piece)):
            yield text.line_of([w for each in run for w in each.words]) if run[1:] else run[0]
            run = []
        if piece:
            run.append(piece)


def _follows_in_line(before: Line, after: Line) -> bool:
    size = max(before.font.size, after.font.size)
    return abs(after.y - before.y) < _SAME_LINE * size and after.left > before.right - size


Row = list[list[Line]]


def _runs_of_rows(pieces: list[Line]) -> Iterator[tuple[int, int, list[Row]]]:
    """Yields the rows that follow each other, with where they start and end among the pieces."""
    rows: list[Row] = []
    start = end = 0
    place = 1
    while place < len(pieces):
        if not _is_beside([pieces[place - 1]], pieces[place]):
            place += 1
            continue
        first, place, row = _row_at(pieces, place, end)
        if rows and (first > end or not _is_below(rows[-1], row)):
            yield start, end, rows
            rows = []
        start = start if rows else first
        end = place
        rows.append(row)
        place += 1
    if rows:
        yield start, end, rows


def _row_at(pieces: list[Line], second: int, earliest: int) -> tuple[int, int, Row]:
    """Reads the row whose second cell starts at this piece."""
    beside = pieces[second]
    first = second - 1
    while first > earliest and pieces[first - 1].right < beside.left:
        above = pieces[first - 1]
        if above.y < beside.y - _SAME_LINE * above.font.size or above.y >= pieces[first].y:
            break
        first -= 1
    row = [pieces[first:second], [beside]]
    end = second + 1
    while end < len(pieces):
        piece = pieces[end]
        is_next_line = 0 < piece.y - row[-1][-1].y < _NEXT_LINE * piece.font.size
        if _is_beside(row[-1], piece):
            row.append([piece])
        elif is_next_line and piece.left > max(line.right for line in row[-2]):
            row[-1].append(piece)
        else:
            break
        end += 1
    return first, end, row


def _is_beside(cell: list[Line], piece: Line) -> bool:
    size = piece.font.size
    is_to_the_right = piece.left > max(line.right for line in cell) + _SAME_LINE * size
    return is_to_the_right and piece.y < cell[-1].y + _SAME_LINE * size


def _is_below(above: Row, row: Row) -> bool:
    distance = min(cell[0].y for cell in row) - max(cell[-1].y for cell in above)
    return 0 < distance < _NEXT_ROW * row[0][0].font.size


def _aligned(rows: list[Row]) -> PrintedTable | None:
    """Returns the table, unless the rows are a list, a table of contents or columns of text."""
    cells = [cell for row in rows for cell in row]
    if len(rows) < 2 or len(cells) < 6 or max(map(len, cells)) > _MOST_LINES_OF_A_CELL:
        return None
    width = max(map(len, rows))
    labels = (row[0][0].text for row in rows)
    if width == 2 and all(MARKER.fullmatch(t) or _NUMBER_OF_A_PART.fullmatch(t) for t in labels):
        return None
    if any(LEADER.search(line.text) for cell in cells for line in cell):
        return None
    return _in_columns([[[line.words for line in cell] for cell in row] for row in rows])


def _in_columns(rows: list[list[Cell]]) -> PrintedTable | None:
    """Puts each cell into the column that it stands in, unless the fullest rows have no columns."""
    width = max(map(len, rows))
    fullest = [list(map(_span, row)) for row in rows if len(row) == width]
    columns = [
        (min(s[0] for s in own), max(s[1] for s in own)) for own in zip(*fullest, strict=True)
    ]
    if any(before[1] > after[0] for before, after in pairwise(columns)):
        return None
    table: list[list[list[str]]] = []
    for row in rows:
        table.append([[] for _ in columns])
        for cell in row:
            left, right = _span(cell)
            overlaps = [min(right, end) - max(left, start) for start, end in columns]
            table[-1][overlaps.index(max(overlaps))] += _texts(cell)
    return PrintedTable(table)


def _span(cell: Cell) -> tuple[float, float]:
    return min(line[0].left for line in cell), max(line[-1].right for line in cell)


def _texts(cell: Cell) -> list[str]:
    return [" ".join([word.text for word in line]) for line in cell]
