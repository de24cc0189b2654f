"""A record's `content` as passages, and what stands above each place in it."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from crawler.chunks import markdown
from crawler.chunks.cutting import cut, grouped
from crawler.chunks.markdown import Chunk, anchor_of

_AFTER_A_BLOCK = re.compile(r"(?<=\n\n)(?!\n)")
_NO_LETTER = re.compile(r"[\W_]+")
_LONGEST_HEADING = 500


class Heading(NamedTuple):
    """An entry of a record's `outline`."""

    start: int  # In `content`.
    level: int
    text: str
    id: str | None = None


class Layout:
    """The headings and the places of one record. A place is a page, a slide or a sheet."""

    def __init__(self, record: Mapping[str, Any]) -> None:
        self.content: str = record["content"] or ""
        self.page_starts: list[int] = record.get("page_starts") or []
        pages = [(start, f"page {n}") for n, start in enumerate(self.page_starts, 1)]
        self.places: list[tuple[int, str]] = pages or [*map(tuple, record.get("places") or ())]
        if record.get("outline"):
            self.outline = [Heading(*each) for each in record["outline"]]
        else:
            self.outline = list(_outline_in(markdown.of(record) or "", self.content))
        self._heading_starts = [heading.start for heading in self.outline]
        self._place_starts = [start for start, _ in self.places]
        self._paths = list(_paths(self.outline))

    def passages(self, size: int) -> Iterator[tuple[int, int]]:
        """Yields where each starts and ends. None reaches over a heading, or into another place."""
        for start, end in pairwise(self._section_starts()):
            section = self.content[start:end]
            if len(section) <= size:
                yield from [(start, end)] if section.strip() else []
                continue
            blocks = _AFTER_A_BLOCK.split(section)
            pieces = (p for b in blocks for p in (cut(b, size) if len(b) > size else [b]))
            for group in grouped(pieces, size, gap=0):
                text = "".join(group)
                if text.strip():
                    yield start, start + len(text)
                start += len(text)

    def chunk(self, start: int, end: int) -> Chunk:
        text = self.content[start:end].lstrip("\n").rstrip()
        headings = self.headings_at(end - 1)
        place = self.place_at(start)
        return Chunk(anchor_of(place, headings), [h.text for h in headings], text, place)

    def headings_at(self, offset: int) -> list[Heading]:
        count = bisect_right(self._heading_starts, offset)
        path = self._paths[count - 1] if count else []
        if self.page_starts or not (places := bisect_right(self._place_starts, offset)):
            return path
        # A heading goes on over pages, but not to the next slide or sheet.
        return [heading for heading in path if heading.start >= self._place_starts[places - 1]]

    def place_at(self, offset: int) -> str:
        count = bisect_right(self._place_starts, offset)
        return self.places[max(count - 1, 0)][1] if self.places else ""

    def _section_starts(self) -> list[int]:
        content = self.content
        starts = {0, len(content)}
        for start, later in pairwise([*self._place_starts, len(content)]):
            # A paragraph that goes on over a page's end stays with its beginning.
            is_inside = start and content[start - 1 : start] != "\n"
            line_end = content.find("\n", start, later) if is_inside else -1
            starts.add(line_end + 1 if line_end >= 0 else start)
        above = None
        for heading in self.outline:
            # A heading without text of its own goes with the next.
            is_bare = above and above.level < heading.level
            if not (above and is_bare and "\n" not in content[above.start : heading.start].strip()):
                starts.add(heading.start)
            above = heading
        return sorted(start for start in starts if start <= len(content))


def chunks_of(record: Mapping[str, Any], size: int) -> Iterator[Chunk]:
    """Cuts a record's Markdown, or else its text, into chunks of up to `size` characters."""
    if text := markdown.of(record):
        return markdown.chunks_in(text, size)
    layout = Layout(record)
    return (layout.chunk(start, end) for start, end in layout.passages(size))


def _paths(outline: list[Heading]) -> Iterator[list[Heading]]:
    path: list[Heading] = []
    for heading in outline:
        path = [*(above for above in path if above.level < heading.level), heading]
        yield path


def _outline_in(text: str, content: str) -> Iterator[Heading]:
    """Finds the headings of some Markdown among the lines of its plain text."""
    if "#" not in text:
        return
    starts = defaultdict(list)
    for line in re.finditer(r"[^\n]+", content):
        if len(line[0]) <= _LONGEST_HEADING:
            starts[_letters(line[0])].append(line.start())
    seen = Counter[str]()  # A table of contents has the same lines.
    after = -1
    for block in markdown.blocks_of(text):
        if not (heading := markdown.heading_in(block)):
            short = (line for line in block.split("\n") if len(line) <= _LONGEST_HEADING)
            seen.update(_letters(markdown.words_of(line)) for line in short)
            continue
        own = starts[letters := _letters(heading.text)]
        number = max(min(seen[letters], len(own) - 1), bisect_right(own, after))
        seen[letters] += 1
        if number < len(own):
            yield Heading(after := own[number], *heading)


def _letters(line: str) -> str:
    return _NO_LETTER.sub("", line)
