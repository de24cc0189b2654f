"""The words of a page with their places, in the order in which the file draws them.

Programs draw text in the order in which it is read: column by column, and cell by cell. All
coordinates are in points, and grow to the right and downwards as the text stands.
"""

import re
from collections.abc import Callable, Iterator
from ctypes import byref, c_double, c_ulong, create_string_buffer
from dataclasses import dataclass
from functools import lru_cache
from math import hypot
from typing import Any, NamedTuple

from pypdfium2 import raw

from crawler.extract.documents.pdf import calls
from crawler.extract.documents.pdf.tags import Tag, tags_of
from crawler.utils.radicals import as_characters

BROKEN = "\ufffe"  # PDFium writes this for a hyphen at the end of a line.
_PRINTED_LINE = re.compile(f"[^\r\n{BROKEN}]+{BROKEN}?|{BROKEN}")
_WORD = re.compile(r"\S+")
_BOLD = re.compile(r"bold|black|heavy|demi|[-,]medi|(?:cm|sf|lm|ec)\w{0,3}bx|-bd", re.I)
_FIXED_WIDTH = re.compile(
    r"mono(?!type)|mon[ol]|couri|consol|menlo|typewriter|tt\d{1,4}$|code", re.I
)
_FONT_NAME_BYTES = 200
_ROOM_FOR_A_NAME = c_ulong(_FONT_NAME_BYTES)
Span = tuple[int, int]
Box = tuple[float, float, float, float]  # Left, top, right and bottom.


@dataclass(slots=True)
class Word:
    """What stands between two spaces."""

    text: str
    left: float
    right: float
    middle: float  # Its height on the page.
    first: int  # The indexes of its first and its last character.
    last: int


class Font(NamedTuple):
    """A typeface in one size."""

    name: str
    size: float
    is_bold: bool
    is_fixed: bool


@dataclass(slots=True)
class Line:
    """A printed line, or a part of one that a wide gap sets apart."""

    words: list[Word]
    text: str
    left: float
    right: float
    y: float  # Of its baseline.
    font: Font  # Of most of it.
    is_bold: bool  # Both at its start and at its end, and so is the next.
    is_fixed: bool
    starts_fixed: bool
    tag: Tag | None


class PageText:
    """Answers questions about the characters of one open page."""

    def __init__(self, page: Any, is_tagged: bool) -> None:
        self._page = page.get_textpage()
        self._handle = self._page.raw
        self.text: str = as_characters(self._page.get_text_range())
        self._tags = tags_of(page) if is_tagged else {}
        self._rect = raw.FS_RECTF()
        self._matrix = raw.FS_MATRIX()
        self._name = create_string_buffer(_FONT_NAME_BYTES)
        self._index_of = self._indexer()
        self._turn = self._direction()

    def printed_lines(self) -> Iterator[list[Word]]:
        is_usual = self._turn == (1, 0) and not self._index_of
        for line in _PRINTED_LINE.finditer(self.text):
            if spans := [found.span() for found in _WORD.finditer(self.text, *line.span())]:
                yield self._measure_upright(spans) if is_usual else list(map(self._measure, spans))

    def _measure(self, span: Span) -> Word:
        first, last = map(self._index_of or int, (span[0], span[1] - 1))
        left, top, _, bottom = self._box(first)
        text = self.text[slice(*span)]
        return Word(text, left, self._box(last)[2], (top + bottom) / 2, first, last)

    def _measure_upright(self, spans: list[Span]) -> list[Word]:
        """Does what `_measure` does, for the usual page and in half the time."""
        measure = calls.character_box
        handle = self._handle
        rect = self._rect
        pointer = byref(rect)
        words = []
        for first, end in spans:
            measure(handle, first, pointer)
            left = rect.left
            measure(handle, end - 1, pointer)
            middle = (rect.top + rect.bottom) / -2
            words.append(Word(self.text[first:end], left, rect.right, middle, first, end - 1))
        return words

    def _box(self, index: int) -> Box:
        rect = self._rect
        calls.character_box(self._handle, index, byref(rect))
        return self.turned(rect.left, rect.bottom, rect.right, rect.top)

    def line_of(self, words: list[Word]) -> Line:
        texts = [word.text for word in words]
        longest = words[texts.index(max(texts, key=len))]
        font = self._font_at(longest.first)
        start = font if longest is words[0] else self._font_at(words[0].first)
        end = self._font_at(words[-1].last) if start.is_bold or start.is_fixed else start
        x = c_double()
        y = c_double()
        calls.character_origin(self._handle, longest.first, byref(x), byref(y))
        return Line(
            *(words, " ".join(texts), words[0].left, words[-1].right),
            y=self.turned(x.value, y.value, x.value, y.value)[1],
            font=font,
            is_bold=start.is_bold and end.is_bold,
            is_fixed=start.is_fixed and font.is_fixed and end.is_fixed,
            starts_fixed=start.is_fixed,
            tag=self.tag_of(longest),
        )

    def tag_of(self, word: Word) -> Tag | None:
        if not self._tags or not (drawn := raw.FPDFText_GetTextObject(self._handle, word.first)):
            return None
        return self._tags.get(raw.FPDFPageObj_GetMarkedContentID(drawn))

    @property
    def has_tags(self) -> bool:
        return bool(self._tags)

    def turned(self, left: float, bottom: float, right: float, top: float) -> Box:
        """Returns a box of the page in the coordinates of its text."""
        cos, sin = self._turn
        if cos == 1:
            return left, -top, right, -bottom
        if cos == -1:
            return -right, bottom, -left, top
        return (bottom, left, top, right) if sin == 1 else (-top, -right, -bottom, -left)

    def _font_at(self, index: int) -> Font:
        self._name.value = b""
        calls.font_info(self._handle, index, self._name, _ROOM_FOR_A_NAME, None)
        calls.character_matrix(self._handle, index, byref(self._matrix))
        size = calls.font_size(self._handle, index) * hypot(self._matrix.c, self._matrix.d)
        return _font(self._name.value, round(abs(size), 1) or 1)

    def _indexer(self) -> Callable[[int], int] | None:
        """Returns what turns a place in the text into a character's index, if they differ."""
        if len(self.text) == self._page.count_chars():
            return None
        units = [0]  # PDFium counts as UTF-16 does.
        for character in self.text:
            units.append(units[-1] + 1 + (character > "\uffff"))
        return lambda place: raw.FPDFText_GetCharIndexFromTextIndex(self._handle, units[place])

    def _direction(self) -> tuple[int, int]:
        """Returns the cosine and the sine of the way in which most of the text runs."""
        count = self._page.count_chars()
        ways = []
        for step in range(1, 10):
            if calls.character_matrix(self._handle, count * step // 10, byref(self._matrix)):
                a = self._matrix.a
                b = self._matrix.b
                ways.append(
                    (1 if a > 0 else -1, 0) if abs(a) >= abs(b) else (0, 1 if b > 0 else -1)
                )
        return max(ways, key=ways.count, default=(1, 0))


@lru_cache(1024)
def _font(full_name: bytes, size: float) -> Font:
    name = full_name.decode("latin-1").rpartition("+")[2]
    # Its flags are no help: fonts for Chinese call themselves fixed, and most true ones do not.
    is_fixed = bool(_FIXED_WIDTH.search(name.removesuffix("-Identity-H").replace("Unicode", "")))
    return Font(name, size, bool(_BOLD.search(name)), is_fixed)
