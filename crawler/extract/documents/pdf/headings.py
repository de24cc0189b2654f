"""Finds a PDF's headings: by its tags and its outline, and only then by their looks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from unicodedata import normalize

from crawler.extract.documents.pdf.tables import LEADER, Part
from crawler.extract.documents.pdf.words import Font, Line

_NO_LETTER = re.compile(r"[\W_]+")
# What a page prints before the words that the outline has.
_LABEL = re.compile(
    r"(?:chapter|part|appendix|section|глава|часть|приложение|раздел|附录|第)?"
    r"(?:[a-zа-я]?\d*|[ivxlc]+|[一二三四五六七八九十]+|one|two|three|four|five|six|seven|eight|nine|ten)"
    r"(?:章|节|部分)?"
)
_NUMBERED = re.compile(r"(?:\d{1,2}|[A-Z])((?:\.\d{1,2}){0,5})\.? +\D")
_ENDS_LIKE_TEXT = re.compile(r"[,;:，；：。]$|\s\d+$|\w{4}\.$")
_MOST_LINES = 4
_LONGEST = 160
_LARGER = 1.12
_MUCH_LARGER = 1.3
_MOST_ENTRIES = 20_000


class Bookmark(NamedTuple):
    """An entry of the outline."""

    page: int
    level: int
    title: str


class Found(NamedTuple):
    """A heading, by the parts of its page."""

    lines: int
    level: int


Headings = dict[tuple[int, int], Found]  # By its page, and the place of its first line there.


def letters_of(text: str) -> str:
    return _NO_LETTER.sub("", normalize("NFKC", text)).casefold()


def bookmarks_of(document: Any) -> list[Bookmark]:
    found = []
    for entry, _ in zip(document.get_toc(), range(_MOST_ENTRIES), strict=False):
        if (target := entry.get_dest()) and (page := target.get_index()) is not None:
            found.append(Bookmark(page, entry.level + 1, entry.get_title()))
    return found


def find_headings(pages: Sequence[list[Part]], bookmarks: list[Bookmark], body: Font) -> Headings:
    headings = dict(_by_tags(pages))
    is_tagged = bool(headings)
    taken = {(page, place + n) for (page, place), own in headings.items() for n in range(own.lines)}
    letters: dict[int, list[str]] = {}
    for bookmark in (each for each in bookmarks if each.page < len(pages)):
        # One at the very end of a page may point just before its heading.
        for page in range(bookmark.page, min(bookmark.page + 2, len(pages))):
            parts = pages[page]
            if page not in letters:
                letters[page] = [letters_of(p.text) if isinstance(p, Line) else "" for p in parts]
            saying_it = _with_title(letters[page], letters_of(bookmark.title))
            if runs := [_without_text_before(parts, run) for run in saying_it]:
                free = [run for run in runs if taken.isdisjoint((page, n) for n in run)]
                if free and not (is_tagged and len(free) < len(runs)):
                    best = max(free, key=lambda run: _prominence(parts, run))
                    headings[page, best[0]] = Found(len(best), bookmark.level)
                    taken.update((page, place) for place in best)
                break
    if not is_tagged:
        headings |= _by_looks(pages, headings, taken, body)
    return headings


def _by_tags(pages: Sequence[list[Part]]) -> Iterator[tuple[tuple[int, int], Found]]:
    for page, parts in enumerate(pages):
        places = defaultdict(list)
        for place, part in enumerate(parts):
            if isinstance(part, Line) and part.tag and part.tag.level:
                places[part.tag].append(place)
        for tag, own in places.items():
            if len(own) <= _MOST_LINES and own[-1] - own[0] < len(own):
                yield (page, own[0]), Found(len(own), tag.level)


def _with_title(lines: list[str], title: str) -> Iterator[range]:
    """Yields the runs of lines that say just this, perhaps after a number or a label."""
    bare = title.lstrip("0123456789")
    for last, line in enumerate(lines):
        if not (line and title and (line.endswith(bare[-8:]) or title.endswith(line))):
            continue
        text = ""
        best = None
        for first in range(last, max(last - _MOST_LINES, -1), -1):
            text = lines[first] + text
            is_the_title = any(
                text.endswith(own) and _LABEL.fullmatch(text.removesuffix(own))
                for own in (title, bare)
                if own
            )
            if is_the_title and lines[first] and not (best and lines[first].isdecimal()):
                best = range(first, last + 1)
        if best:
            yield best


def _without_text_before(parts: list[Part], run: range) -> range:
    """Leaves out a line above that only reads like a label, as `Section 6.3.` does."""
    first = parts[run[0]]
    is_text = run[1:] and isinstance(first, Line) and first.text.endswith(".")
    return run[1:] if is_text and _prominence(parts, run[:1]) < _prominence(parts, run) else run


def _prominence(parts: list[Part], run: range) -> tuple[float, bool]:
    line = parts[run[-1]]
    return (line.font.size, line.is_bold) if isinstance(line, Line) else (0, False)


def _by_looks(
    pages: Sequence[list[Part]], known: Headings, taken: set[tuple[int, int]], body: Font
) -> Headings:
    """With an outline, this adds only numbered headings, and those that look like its own."""
    levels: dict[Font, Counter[int]] = defaultdict(Counter)
    for (page, place), own in known.items():
        if isinstance(line := pages[page][place + own.lines - 1], Line):
            levels[line.font][own.level] += 1
    has_outline = len(known) > 2
    candidates = [
        (page, place, lines)
        for page, parts in enumerate(pages)
        for place, lines in _standing_out(parts, body)
        if taken.isdisjoint((page, place + n) for n in range(len(lines)))
    ]
    sizes = sorted({round(lines[0].font.size) for _, _, lines in candidates}, reverse=True)
    pages_with = Counter(
        font for font, _ in {(lines[0].font, page) for page, _, lines in candidates}
    )
    found = {}
    for page, place, lines in candidates:
        font = lines[0].font
        number = _NUMBERED.match(lines[0].text)
        is_larger = font.size >= _LARGER * body.size
        if number and number[1]:
            level = number[1].count(".") + 1
        elif has_outline:
            if not (is_larger and font in levels):
                continue
            level = levels[font].most_common(1)[0][0]
        elif font.is_bold or pages_with[font] > 1 or font.size >= _MUCH_LARGER * body.size:
            level = sizes.index(round(font.size)) + 1
        else:
            continue  # Such as the authors below a title.
        found[page, place] = Found(len(lines), level)
    return found


def _standing_out(parts: list[Part], body: Font) -> Iterator[tuple[int, list[Line]]]:
    """Yields the short runs of large or bold lines that stand alone."""
    place = 0
    while place < len(parts):
        start = place
        place += 1
        if not (isinstance(first := parts[start], Line) and _is_prominent(first, body)):
            continue
        lines = [first]
        while place < len(parts) and isinstance(line := parts[place], Line):
            is_close = 0 < line.y - lines[-1].y < 1.5 * line.font.size
            is_alike = line.font.size == first.font.size and _is_prominent(line, body)
            if not (is_close and is_alike) or _NUMBERED.match(line.text):
                break
            lines.append(line)
            place += 1
        text = " ".join(line.text for line in lines)
        above = parts[start - 1] if start else None
        is_in_a_text = isinstance(above, Line) and 0 < first.y - above.y < 1.3 * first.font.size
        is_short = len(lines) < _MOST_LINES and 1 < len(letters_of(text)) <= _LONGEST
        is_like_text = _ENDS_LIKE_TEXT.search(text) and first.font.size < 1.5 * body.size
        if is_short and not (is_in_a_text or is_like_text or LEADER.search(text)):
            yield start, lines


def _is_prominent(line: Line, body: Font) -> bool:
    if line.font.size >= _LARGER * body.size:
        return True
    is_bold = line.is_bold and line.font.is_bold and not body.is_bold
    return is_bold and line.font.size >= 0.98 * body.size and not line.is_fixed
