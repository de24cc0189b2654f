"""Which lines of a record's text are headings, tables, items of lists, code or notes.

Plain text cannot say that, and the page needs it to draw a document. A shape names its lines by
fingerprints and not by offsets, so it stays right when a hook changes other lines.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

# Its kind, and its first line's fingerprint. With several lines, also the last one's, and how many.
Shape = Sequence[Any]
# A kind is one of these, a heading's `h1` to `h6`, or an item's `li0` and so on, by its depth.
TABLE = "table"
MORE_ROWS = "rows"  # Of the table before it, as on the next page.
CODE = "code"
NOTE = "note"  # A speaker's, on a slide.
MOST_SHAPES = 3000
_MOST_TRIED = 200  # Of equal lines.


class Located(NamedTuple):
    """A shape, by the numbers of its first and its last line."""

    kind: str
    first: int
    last: int


def shape(kind: str, first_line: str, last_line: str = "", count: int = 1) -> Shape:
    first = kind, _fingerprint(first_line)
    return (*first, _fingerprint(last_line), count) if count > 1 else first


def locate(shapes: Sequence[Shape], lines: Sequence[str]) -> Iterator[Located]:
    """Yields those that the text has, the last first. Of equal lines, an early one may be part of
    a table of contents.
    """
    numbers = defaultdict(list)
    for number, line in enumerate(lines if shapes else ()):
        numbers[_fingerprint(line)].append(number)
    taken = set[int]()
    for kind, first_fingerprint, *rest in reversed(shapes):
        last_fingerprint, count = rest or (first_fingerprint, 1)
        starts = numbers[first_fingerprint]
        while starts and starts[-1] in taken:
            starts.pop()
        # A long table may repeat its head, or begin as it ends.
        fitting = (
            n for n in starts[:-_MOST_TRIED:-1] if _has(lines, n + count - 1, last_fingerprint)
        )
        if (first := next(fitting, None)) is not None:
            last = first + count - 1
        elif starts and (
            ends := [n for n in numbers[last_fingerprint][-_MOST_TRIED:] if n >= starts[-1]]
        ):
            first = starts[-1]  # A page's row may have several lines, or none.
            last = min(ends, key=lambda n: abs(n - starts[-1] - count + 1))
        else:
            continue
        if taken.isdisjoint(range(first, last + 1)):
            taken.update(range(first, last + 1))
            yield Located(kind, first, last)


def _has(lines: Sequence[str], number: int, fingerprint: int) -> bool:
    return number < len(lines) and _fingerprint(lines[number]) == fingerprint


def _fingerprint(line: str) -> int:
    return zlib.crc32("".join(line.split()).encode(errors="replace")) % 10**7
