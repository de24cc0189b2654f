"""Joins printed lines into paragraphs and blocks of code, also across columns and pages."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import median

from crawler.extract.documents.blocks import BULLET, Block, Code, Heading, Paragraph, Place, Table
from crawler.extract.documents.pdf.headings import Headings
from crawler.extract.documents.pdf.hyphens import Joiner
from crawler.extract.documents.pdf.tables import LEADER, MARKER, Part, PrintedTable
from crawler.extract.documents.pdf.words import BROKEN, Font, Line
from crawler.utils.terms import UNSPACED

_ENDS_A_SENTENCE = re.compile(r"[.!?:。！？：][\"'”’»)）]?\s?\d{0,2}$")
_STARTS_UNSPACED = re.compile(f"[{UNSPACED}]").match
_DASHES = "–—-"
_SHORTEST_FULL_LINE = 12  # In the height of its letters.
_WIDER = 1.22  # Than the usual distance between lines, for a new paragraph.
_SMALLER = 0.92
_MOST_FOOTNOTES = 30


class _Run:
    """The lines of a paragraph, or of a block of code."""

    def __init__(self, line: Line, is_full: bool) -> None:
        self.lines = [line]
        self.is_full = is_full  # Its last line has no room for a further word.
        self.is_code = line.is_fixed
        self.page_breaks: list[tuple[int, Place]] = []  # Each with the number of lines before it.


class Flow:
    """Takes a document's pages in their order, and gives its blocks."""

    def __init__(self, pages: Sequence[list[Part]], body: Font, joiner: Joiner) -> None:
        self._body = body
        self._joiner = joiner
        self._spacing = _usual_spacing(pages, body)
        self._items: list[Block | _Run] = []

    def add_page(self, number: int, parts: list[Part], headings: Headings) -> None:
        items = self._items_of(number, parts, headings)
        place = Place(f"page {number + 1}")
        before = self._open_paragraph()
        first = items[0] if items else None
        if before and isinstance(first, _Run) and self._goes_on_elsewhere(before, first.lines[0]):
            # Footnotes move before it, so that each page's text stays in one piece.
            footnotes = []
            while (last := self._items.pop()) is not before:
                footnotes.append(last)
            self._items += *reversed(footnotes), before
            before.page_breaks.append((len(before.lines), place))
            before.lines += first.lines
            before.is_full = first.is_full
            self._items += items[1:]
            return
        if self._items and isinstance(above := self._items[-1], Table) and isinstance(first, Table):
            head = above.head or above.rows[0]
            if len(head) == len(first.rows[0]) and head != first.rows[0]:
                items[0] = first._replace(head=head)
        self._items += place, *items

    def add(self, blocks: Iterable[Block]) -> None:
        self._items += blocks

    def blocks(self) -> list[Block]:
        return [b for i in self._items for b in (self._written(i) if isinstance(i, _Run) else [i])]

    def _items_of(self, number: int, parts: list[Part], headings: Headings) -> list[Block | _Run]:
        lines = [part for part in parts if isinstance(part, Line)]
        edges = _RightEdges(lines)
        items: list[Block | _Run] = []
        place = 0
        while place < len(parts):
            part = parts[place]
            if heading := headings.get((number, place)):
                own = parts[place : place + heading.lines]
                text = self._joiner.join(each.text for each in own if isinstance(each, Line))
                items.append(Heading(heading.level, text))
                place += heading.lines
                continue
            place += 1
            if isinstance(part, PrintedTable):
                items.append(Table([list(map(self._joiner.join, row)) for row in part.rows]))
                continue
            following = parts[place] if place < len(parts) else None
            is_full = edges.is_full(part, following if isinstance(following, Line) else None)
            if items and isinstance(run := items[-1], _Run) and self._goes_on(run, part):
                run.is_code = run.is_code and (part.starts_fixed or part.font.is_fixed)
                run.lines.append(part)
                run.is_full = is_full
            else:
                items.append(_Run(part, is_full))
        return items

    def _goes_on(self, run: _Run, line: Line) -> bool:
        last = run.lines[-1]
        size = max(last.font.size, line.font.size)
        distance = line.y - last.y
        if distance <= 0:  # The next column.
            return line.left > last.right and self._goes_on_elsewhere(run, line)
        if run.is_code and (line.is_fixed or (line.starts_fixed and distance < 1.4 * size)):
            return distance < 3.5 * size
        if last.tag and line.tag and last.tag.block != line.tag.block:
            return False
        if distance > _WIDER * self._spacing * size or line.left > last.right:
            # A paragraph may have a spacing of its own.
            is_in_one_block = last.tag and line.tag and line.tag.block
            is_even = run.lines[1:] and abs(last.y - run.lines[-2].y - distance) < 1
            is_a_sentence = line.text[:1].islower() and not _ends_a_sentence(last)
            if not (distance < 2.6 * size and (is_in_one_block or is_even or is_a_sentence)):
                return False
            if not run.is_full or line.is_fixed:
                return False
        return self._reads_on(run, line) and not self._is_indented(run, line)

    def _reads_on(self, run: _Run, line: Line) -> bool:
        last = run.lines[-1]
        if last.text.endswith(BROKEN):
            return True
        if _marker_of(line) and not _is_a_dash_in_a_text(run, line):
            return False
        sizes = sorted((last.font.size, line.font.size))
        is_inline_code = line.font.is_fixed or last.font.is_fixed
        if (sizes[0] < 0.85 * sizes[1] and not is_inline_code) or LEADER.search(last.text):
            return False
        if line.text[0].isdecimal() and LEADER.search(line.text):
            return False
        has_ended = _ends_a_sentence(last)
        if line.is_fixed and has_ended and last.text.endswith((":", "：")):
            return False
        is_long = last.right - last.left > 2 * _SHORTEST_FULL_LINE * last.font.size
        return run.is_full or (is_long and not has_ended and line.text[:1].islower())

    def _is_indented(self, run: _Run, line: Line) -> bool:
        """Whether a line starts where only a paragraph's first one does."""
        last = run.lines[-1]
        shift = (line.left - last.left) / line.font.size
        has_ended = _ends_a_sentence(last)
        if run.lines[1:]:
            return abs(shift) > 0.8 and (has_ended or not line.text[:1].islower())
        return has_ended and shift > 0.8 and not _marker_of(last)

    def _open_paragraph(self) -> _Run | None:
        """Returns the last paragraph so far, but for footnotes."""
        for item in reversed(self._items[-_MOST_FOOTNOTES:]):
            if not isinstance(item, _Run):
                return None
            if item.lines[-1].font.size >= _SMALLER * self._body.size or item.is_code:
                return item
        return None

    def _goes_on_elsewhere(self, run: _Run, line: Line) -> bool:
        last = run.lines[-1]
        if run.is_code or line.is_fixed or not self._reads_on(run, line):
            return False
        return line.text[:1].islower() or not _ends_a_sentence(last)

    def _written(self, run: _Run) -> list[Block]:
        if run.is_code:
            return [Code(_as_code(run.lines))]
        texts = [line.text for line in run.lines]
        marker = _marker_of(run.lines[0])
        if marker and marker not in _DASHES:
            texts[0] = texts[0][len(marker) :].lstrip()
            marker = marker if marker[-1] in ".)" else BULLET
        else:
            marker = ""
        whole = self._joiner.join(texts)
        breaks = (
            place._replace(overlap=max(len(self._joiner.join(texts[count:])), 1))
            for count, place in run.page_breaks
        )
        return [Paragraph(whole, marker), *breaks]


class _RightEdges:
    """Knows how far the lines of each column of a page may reach."""

    def __init__(self, lines: list[Line]) -> None:
        self._lines = [line for line in lines if not line.is_fixed]
        self._edges: dict[int, float] = {}

    def is_full(self, line: Line, following: Line | None) -> bool:
        size = line.font.size
        if line.right - line.left < _SHORTEST_FULL_LINE * size:
            return False
        needed = 3 * size
        if following:
            word = following.words[0]
            needed = 2 * size if _STARTS_UNSPACED(word.text) else word.right - word.left + size
            # A paragraph may be narrower than its column, and be justified all the same.
            if (
                abs(following.right - line.right) < 0.5
                and abs(following.left - line.left) < 2 * size
            ):
                return True
        return line.right + needed > self._edge(line)

    def _edge(self, line: Line) -> float:
        start = round(line.left / 10)
        if start not in self._edges:
            reach = 4 * line.font.size
            rights = sorted(o.right for o in self._lines if abs(o.left - line.left) < reach)
            # A few lines may reach further, as a title above two columns does.
            self._edges[start] = rights[-1 - len(rights) // 8] if rights else line.right
        return self._edges[start]


def _ends_a_sentence(line: Line) -> bool:
    return bool(_ENDS_A_SENTENCE.search(line.text[-5:]))


def _marker_of(line: Line) -> str:
    first = line.words[0].text
    if line.words[1:] and MARKER.fullmatch(first):
        return first
    return first[0] if first[0] in "•◦▪●" else ""


def _is_a_dash_in_a_text(run: _Run, line: Line) -> bool:
    """Whether what looks like an item's marker only happens to start a line of a sentence."""
    last = run.lines[-1]
    is_aligned = abs(line.left - last.left) < 1 and not _marker_of(last)
    is_open = not re.search(r"[.!?:;。：；]$", last.text)
    return is_aligned and is_open and line.text[0] not in "•◦▪●"


def _as_code(lines: list[Line]) -> str:
    """Returns lines of a fixed width with their indents and their empty lines."""
    widths = [
        (w.right - w.left) / len(w.text) for each in lines for w in each.words if w.text.isascii()
    ]
    width = median(widths or [1]) or 1
    margin = min(line.left for line in lines)
    texts = []
    for above, line in pairwise([lines[0], *lines]):
        text = "\n" if line.y - above.y > 1.8 * line.font.size else ""
        end = margin
        for word in line.words:
            spaces = min(round((word.left - end) / width), 80)
            text += " " * max(spaces, word is not line.words[0]) + word.text
            end = word.right
        texts.append(text.replace(BROKEN, "-"))
    return "\n".join(texts)


def _usual_spacing(pages: Sequence[list[Part]], body: Font) -> float:
    """Returns the distance between two lines of a paragraph, in the height of their letters."""
    distances = Counter(
        round((below.y - above.y) / body.size, 1)
        for parts in pages
        for above, below in pairwise(parts)
        if isinstance(above, Line) and isinstance(below, Line)
        if above.font.size == body.size and not _ends_a_sentence(above)
        if above.right - above.left > _SHORTEST_FULL_LINE * body.size
    )
    return next((each for each, _ in distances.most_common() if 0.9 <= each <= 2.6), 1.2)
