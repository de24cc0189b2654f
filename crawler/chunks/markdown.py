"""Markdown as chunks. None reaches over a heading, or into another page, slide or sheet."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from crawler.chunks.cutting import cut, grouped

_HEADING = re.compile(r"(#{1,6}) +(.*?)(?: \{#([^{}\s]+)\})?")
_PLACE = re.compile(r"<!-- (page \d+|slide \d+|sheet .+) -->")
_FENCE = re.compile(r"[\s>]*(?:[-*+] |\d+\. )?(`{3,}(?!.*`)|~{3,})")
_TABLE_RULE = re.compile(r"[\s>]*\|[-:| ]+\|")
_LINK = re.compile(r"!?\[([^\[\]]*)\]\([^\s]*(?: \"[^\"]*\")?\)")


class Chunk(NamedTuple):
    """A piece of a text."""

    anchor: str  # Of its heading, or one such as `page=3`. It may be empty.
    headings: list[str]
    text: str
    place: str = ""  # Such as "page 3", "slide 13" or "sheet Budget".


class MarkdownHeading(NamedTuple):
    """A heading, with its words as a reader sees them."""

    level: int
    text: str
    id: str | None


def of(record: Mapping[str, Any]) -> str | None:
    """Returns a record's Markdown. A file may be written in it."""
    is_written_so = (record.get("name") or "").lower().endswith((".md", ".markdown"))
    text: str | None = record["content"] if is_written_so else record.get("markdown")
    return text


def chunks_in(markdown: str, size: int) -> Iterator[Chunk]:
    for section, blocks in _sections(markdown):
        pieces = (piece for block in blocks for piece in _pieces(block, size))
        for group in grouped(pieces, size, gap=2):
            yield section._replace(text="\n\n".join(group))


def anchor_of(place: str, headings: Sequence[Any]) -> str:
    """Returns the fragment that leads to a place, or else to the nearest heading with an id."""
    if place:
        kind, _, name = place.partition(" ")
        return f"{kind}={quote(name)}"
    return next((heading.id for heading in reversed(headings) if heading.id), "")


def heading_in(block: str) -> MarkdownHeading | None:
    found = _HEADING.fullmatch(block)
    return MarkdownHeading(len(found[1]), words_of(found[2]), found[3]) if found else None


def words_of(line: str) -> str:
    return re.sub(r"\\(.)|\*\*|`", r"\1", _LINK.sub(r"\1", line))


def _sections(markdown: str) -> Iterator[tuple[Chunk, list[str]]]:
    """Yields each with its blocks. A heading without text of its own goes with the next."""
    above: list[MarkdownHeading] = []
    place = ""
    blocks: list[str] = []
    has_text = False

    def section() -> Chunk:
        return Chunk(anchor_of(place, above), [heading.text for heading in above], "", place)

    for block in blocks_of(markdown):
        heading = heading_in(block)
        new_place = _PLACE.fullmatch(block)
        is_no_child = heading and above and heading.level <= above[-1].level
        if blocks and (new_place or (heading and (has_text or is_no_child))):
            yield section(), blocks
            blocks = []
            has_text = False
        if new_place:
            place = new_place[1]
            above = above if place.startswith("page") else []
        elif heading:
            above = [*(each for each in above if each.level < heading.level), heading]
            blocks.append(block.rpartition(" {#")[0] if heading.id else block)
        else:
            blocks.append(block)
            has_text = True
    yield section(), blocks


def blocks_of(markdown: str) -> Iterator[str]:
    """Yields its paragraphs, lists, tables and headings. Each block of code is one of its own."""
    lines = list[str]()
    fence = ""
    for line in re.split(r"\r?\n", markdown):
        found = _FENCE.match(line)
        if fence:
            lines.append(line)
            if found and found[1].startswith(fence) and found.end() == len(line.rstrip()):
                yield "\n".join(lines)
                lines = []
                fence = ""
            continue
        stands_alone = _HEADING.fullmatch(line) or _PLACE.fullmatch(line)
        if lines and (found or stands_alone or not line.strip()):
            yield "\n".join(lines)
            lines = []
        if stands_alone:
            yield line
        elif line.strip():
            lines.append(line)
            fence = found[1] if found else ""
    if lines:
        yield "\n".join(lines)


def _pieces(block: str, size: int) -> Iterator[str]:
    """Cuts a block that is too long. Each piece of a table has its head, and of code its fences."""
    if len(block) <= size:
        yield block
        return
    lines = block.split("\n")
    head = ""
    foot = ""
    if _FENCE.match(lines[0]) and _FENCE.match(lines[-1]) and lines[2:]:
        head = f"{lines[0]}\n"
        foot = f"\n{lines[-1]}"
        body = lines[1:-1]
    elif lines[2:] and _TABLE_RULE.fullmatch(lines[1]):
        head = f"{lines[0]}\n{lines[1]}\n"
        body = lines[2:]
    # A line that fits only without them is worth more than they are.
    room = size - len(head + foot)
    if not head or 2 * room < size or any(room < len(line) <= size for line in body):
        head = ""
        foot = ""
        body = lines
        room = size
    for piece in cut("\n".join(body), room):
        if piece.strip():
            yield head + piece.strip("\n").rstrip() + foot
