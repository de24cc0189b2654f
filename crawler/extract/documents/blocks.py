"""A document as a list of blocks. Its text and its Markdown are both written from those."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote

from crawler.chunks import shapes
from crawler.extract.documents.contents import Contents

BULLET = "•"
_MARKUP = re.compile(r"[\\`*\[\]<]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|~(?=~)|\{(?=#)")
_STARTS_A_BLOCK = re.compile(r"^(?:\d+(?=[.)](?:\s|$))|(?=[#>+=|-]))")
_ORDINAL = re.compile(r"\d{1,9}[.)]")
_NOT_IN_A_COMMENT = re.compile(r"-{2,}|[<>\s]+")
_SPACE_IN_A_CELL = re.compile(r"[\t\r\n]+")
_SAFE_LINK = re.compile(r"(?:https?|ftp|mailto):", re.I)
_DEEPEST = 6


class Heading(NamedTuple):
    """Its level is from 1."""

    level: int
    text: str


class Paragraph(NamedTuple):
    """With a `marker`, it is an item of a list or a numbered clause."""

    text: str
    marker: str = ""  # `BULLET`, or a number as it is shown.
    depth: int = 0
    markdown: str | None = None  # If its text has links or emphasis.
    is_a_note: bool = False  # A speaker's.


class Code(NamedTuple):
    """Lines whose spaces count."""

    text: str


class Table(NamedTuple):
    """Its first row is its head, unless it goes on from an earlier page with that one's `head`."""

    rows: list[list[str]]
    head: list[str] | None = None


class Place(NamedTuple):
    """The start of a page, a slide or a sheet."""

    name: str
    overlap: int = 0  # So many characters of the paragraph before it lie in it already.


Block = Heading | Paragraph | Code | Table | Place


def contents_of(blocks: Iterable[Block], as_markdown: bool) -> Contents:
    blocks = [block for block in blocks if not _is_empty(block)]
    parts: list[str] = []
    length = 0
    outline = []
    places = []
    found = []
    gap = ""
    for block in blocks:
        if isinstance(block, Place):
            gap = "\n\n" if length and not block.overlap else gap
            start = length - block.overlap if block.overlap else length + len(gap)
            places.append((start, _name_of(block)))
            continue
        if isinstance(block, Heading):
            outline.append(
                (length + len(gap), min(block.level, _DEEPEST), _on_one_line(block.text))
            )
        parts += gap, text_of(block)
        if kind := _kind_of(block):
            lines = parts[-1].split("\n")
            found.append(shapes.shape(kind, lines[0], lines[-1], len(lines)))
        length += len(gap) + len(parts[-1])
        gap = "\n"
    places = [(min(start, length), name) for start, name in places]
    markdown = _markdown(blocks) if as_markdown else None
    return Contents("".join(parts), markdown, outline=outline, places=places, shapes=found)


def text_of(block: Block) -> str:
    match block:
        case Paragraph(text, marker) if marker not in ("", BULLET):
            return f"{marker} {text.strip()}"
        case Paragraph(text):
            return text.strip()
        case Heading(_, text):
            return _on_one_line(text)
        case Code(text):
            return text.strip("\n")
        case Table(rows):
            return "\n".join("\t".join(map(_cell, row)).rstrip() for row in rows)
    return ""


def escaped(text: str) -> str:
    """Returns a text so that nothing within its lines becomes markup."""
    return _MARKUP.sub(r"\\\g<0>", text)


def linked(markdown: str, target: str) -> str:
    """Returns it as a link, if that leads to somewhere outside its document."""
    is_a_link = markdown.strip() and _SAFE_LINK.match(target)
    return f"[{markdown}]({quote(target, safe='%/:=&?!#@+,;~')})" if is_a_link else markdown


def with_marker(blocks: list[Block], marker: str, depth: int) -> list[Block]:
    match blocks:
        case [Paragraph() as first, *rest]:
            return [first._replace(marker=marker, depth=depth), *rest]
        case [Heading(level, text), *rest] if marker != BULLET:
            return [Heading(level, f"{marker} {text}"), *rest]
    return blocks


def _kind_of(block: Block) -> str | None:
    """Returns the kind of its shape, unless the text and the outline say all."""
    match block:
        case Table(_, head):
            return shapes.MORE_ROWS if head else shapes.TABLE
        case Code():
            return shapes.CODE
        case Paragraph(is_a_note=True):
            return shapes.NOTE
        case Paragraph(_, marker, depth) if marker == BULLET:
            return f"li{depth}"
    return None


def _is_empty(block: Block) -> bool:
    if isinstance(block, Table):
        return not any(cell.strip() for row in block.rows for cell in row)
    return not isinstance(block, Place) and not text_of(block).strip()


def _markdown(blocks: list[Block]) -> str:
    parts: list[str] = []
    depth = -1  # Of the item before.
    for block in blocks:
        if isinstance(block, Paragraph) and _is_an_item(block):
            gap = "\n" if depth >= 0 else "\n\n"
            depth = min(block.depth, depth + 1)
            marker = "-" if block.marker == BULLET else block.marker
            parts += gap, f"{'    ' * depth}{marker} {_paragraph(block._replace(marker=''))}"
        else:
            depth = -1
            parts += "\n\n", _as_markdown(block)
    return "".join(parts[1:])


def _is_an_item(block: Paragraph) -> bool:
    """Whether Markdown has a list for its marker. It has none for `1.1` or `(a)`."""
    return block.marker == BULLET or bool(_ORDINAL.fullmatch(block.marker))


def _as_markdown(block: Block) -> str:
    match block:
        case Place():
            return f"<!-- {_name_of(block)} -->"
        case Heading(level, text):
            words = re.sub(r"(?<= )#+$", r"\\\g<0>", escaped(_on_one_line(text)))
            return f"{'#' * min(level, _DEEPEST)} {words}"
        case Code(text):
            fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`+", text)), 0)
            return f"{fence}\n{text_of(block)}\n{fence}"
        case Table(rows, head):
            rows = [head, *rows] if head else rows
            width = max(map(len, rows))
            lines = ["| " + " | ".join(map(_marked_cell, row)) + " |" for row in rows]
            lines[0] += "  |" * (width - len(rows[0]))
            return "\n".join([lines[0], "|" + " --- |" * width, *lines[1:]])
    return _paragraph(block)


def _paragraph(block: Paragraph) -> str:
    text = f"{escaped(block.marker)} {block.markdown or escaped(block.text)}"
    lines = filter(None, map(str.strip, text.splitlines()))
    return "  \n".join(_STARTS_A_BLOCK.sub(r"\g<0>\\", line) for line in lines)


def _name_of(place: Place) -> str:
    return _NOT_IN_A_COMMENT.sub(" ", place.name).strip()


def _on_one_line(text: str) -> str:
    return " ".join(text.split())


def _cell(text: str) -> str:
    return text if text.isprintable() else _SPACE_IN_A_CELL.sub(" ", text.strip())


def _marked_cell(text: str) -> str:
    return escaped(_cell(text)).replace("|", r"\|")
