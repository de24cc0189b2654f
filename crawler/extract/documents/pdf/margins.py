"""Takes running heads and page numbers off the pages."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from crawler.extract.documents.pdf.headings import letters_of
from crawler.extract.documents.pdf.tables import Part
from crawler.extract.documents.pdf.words import Line

_NUMBER = re.compile(r"\d{1,5}|\b[ivxl]{1,6}\b")
_ONLY_A_NUMBER = re.compile(
    r"\W*(?:page|стр|страница|第)?\W*#\W*(?:(?:of|из|页?\W*共)?\W*\d+)?页?\W*", re.I
)
_MARGIN = 0.18  # Of a page's height.
_MOST_LINES = 3
_SAME_HEIGHT = 3  # Points.
_LARGER = 1.25
_PAGES_BEFORE = 60


class Page(NamedTuple):
    """What a page has, with the heights of its edges."""

    parts: list[Part]
    top: float
    bottom: float


class _Candidate(NamedTuple):
    page: int
    line: Line


def remove_running_lines(pages: list[Page], body_size: float, titles: Collection[str]) -> None:
    """Removes what stands at one height in the margin of most pages, and repeats itself there.

    `titles` are the letters of the document's headings, which a running head may name just once.
    """
    by_height = defaultdict(list)
    all_lines = Counter[int]()
    for number, page in enumerate(pages):
        lines = (part for part in page.parts if isinstance(part, Line))
        edges = page.top, page.bottom
        all_lines.update(round((line.y - edge) / _SAME_HEIGHT) for line in lines for edge in edges)
        for distance, line in _in_the_margins(page):
            if line.font.size <= _LARGER * body_size:
                by_height[round(distance / _SAME_HEIGHT)].append(_Candidate(number, line))
    running = set()
    for height, own in by_height.items():
        near = [each for step in (-1, 0, 1) for each in by_height.get(height + step, ())]
        if _is_a_margin(near, sum(all_lines[height + step] for step in (-1, 0, 1)), len(pages)):
            running |= {id(line) for _, line in _repeating(own, near, titles)}
    for page in pages:
        page.parts[:] = (part for part in page.parts if id(part) not in running)


def _in_the_margins(page: Page) -> Iterator[tuple[float, Line]]:
    """Yields its outermost lines that a gap sets apart, each with its distance from the edge."""
    lines = sorted((part for part in page.parts if isinstance(part, Line)), key=lambda line: line.y)
    margin = _MARGIN * (page.bottom - page.top)
    has_tables = len(lines) < len(page.parts)
    for edge, inwards in ((page.top, lines), (page.bottom, lines[::-1])):
        apart = 0
        for count, line in enumerate(inwards[:_MOST_LINES], 1):
            if abs(line.y - edge) > margin:
                break
            inner = inwards[count] if count < len(inwards) else None
            if abs(inner.y - line.y) > 1.6 * line.font.size if inner else has_tables:
                apart = count
        yield from ((line.y - edge, line) for line in inwards[:apart])


def _is_a_margin(near: list[_Candidate], lines: int, pages: int) -> bool:
    """Whether many of the `lines` at this height repeat. If not, the text begins or ends there."""
    repeating = _repeating(near, near, ())
    numbers = [each for each in repeating if _is_a_number(each.line)]
    is_enough = len({each.page for each in repeating}) >= max(2, min(pages // 4, 20))
    return len(repeating) > lines / 3 and (is_enough or len(numbers) >= min(pages, 2))


def _repeating(
    own: list[_Candidate], near: list[_Candidate], titles: Collection[str]
) -> list[_Candidate]:
    pages_with = Counter(form for form, _ in {(f, c.page) for c in near for f in _forms(c)})
    return [
        each
        for each in own
        if any(pages_with[form] > 1 for form in _forms(each))
        or _is_a_number(each.line)
        or _names_a_heading(each.line.text, titles)
    ]


def _forms(candidate: _Candidate) -> Iterator[str]:
    """Yields its text, and that with each number that may be the page's counted from the page."""
    yield (text := candidate.line.text)
    for found in _NUMBER.finditer(text):
        offset = int(found[0]) - candidate.page if found[0].isdecimal() else 0
        if abs(offset) <= _PAGES_BEFORE:  # A far higher one is an invoice's, or the like.
            yield f"{text[: found.start()]}\0{offset}{text[found.end() :]}"


def _is_a_number(line: Line) -> bool:
    return bool(_ONLY_A_NUMBER.fullmatch(_NUMBER.sub("#", line.text, count=1)))


def _names_a_heading(text: str, titles: Collection[str]) -> bool:
    """Whether it has the start of a heading, as `2.1. SETTING UP THE…` does."""
    parts = map(letters_of, _NUMBER.split(text) if titles else ())
    return any(len(part) > 1 and part[:12] in titles for part in parts)
