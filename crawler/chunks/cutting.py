"""Where a section is cut. Chunks of Markdown and passages of plain text go by the same rules."""

import re
from collections.abc import Iterable, Iterator, Sequence
from zlib import crc32

USUAL_SIZE = 2000
# Where a block that is too long is cut: after a line, else after a sentence, else after a word.
_CUTS = [re.compile(pattern) for pattern in (r"(?<=\n)", r"(?<=[.!?] )|(?<=[。！？；])", r"(?<= )")]


def grouped(blocks: Iterable[str], size: int, gap: int) -> Iterator[list[str]]:
    """Puts blocks together up to `size` characters, with `gap` characters between two."""
    group: list[str] = []
    length = 0
    is_only_headings = True
    for block in blocks:
        if group and length + gap + len(block) > size:
            yield group
            group = []
        length = length + gap + len(block) if group else len(block)
        group.append(block)
        is_only_headings = is_only_headings and block.startswith("#")
        # Some cuts depend on a block alone. After an edit, the later chunks so stay the same.
        if not is_only_headings and 2 * length > size and crc32(block.strip().encode()) % 3 == 0:
            yield group
            group = []
    if group:
        yield group


def cut(text: str, size: int, cuts: Sequence[re.Pattern[str]] = _CUTS) -> Iterator[str]:
    """Yields all of a text, in pieces that have up to `size` characters but for closing space."""
    if not cuts:
        yield from (text[start : start + size] for start in range(0, len(text), size))
        return
    piece = ""
    for part in cuts[0].split(text):
        if piece and len(piece) + len(part.rstrip()) > size:
            yield piece
            piece = ""
        if len(part.rstrip()) > size:
            yield from cut(part, size, cuts[1:])
            continue
        piece += part
        if 2 * len(piece) > size and cuts is _CUTS and crc32(part.encode()) % 5 == 0:
            yield piece
            piece = ""
    yield piece
