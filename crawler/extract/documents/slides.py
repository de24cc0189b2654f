"""A deck of slides, from office_oxide's model of it."""

import json
import zipfile
from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import Any

from crawler.extract.documents.blocks import BULLET, Block, Heading, Paragraph, Place, Table

_NOT_SHOWN = ("page_setup", "data")


def slide(number: int, blocks: Iterable[Block], notes: Iterable[Block]) -> Iterator[Block]:
    """Yields a slide with its title first, wherever its author has put that."""
    yield Place(f"slide {number}")
    own = list(blocks)
    title = next((block for block in own if isinstance(block, Heading)), None)
    if title:
        yield Heading(2, title.text)
    for block in own:
        if block is not title:
            yield Paragraph(block.text) if isinstance(block, Heading) else block
    for block in notes:
        block = Paragraph(block.text) if isinstance(block, Heading) else block
        yield block._replace(is_a_note=True) if isinstance(block, Paragraph) else block


def read_deck(document: Any) -> Iterator[Block]:
    for number, section in enumerate(json.loads(document.to_ir_json())["sections"], 1):
        notes = _blocks(section.get("speaker_notes"))
        yield from slide(number, _blocks(section.get("elements")), notes)


def without_media(data: bytes) -> bytes:
    """Returns a zipped deck with its pictures and films emptied. The model would hold them all."""
    source = zipfile.ZipFile(BytesIO(data))
    with zipfile.ZipFile(copy := BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, b"" if "/media/" in name else source.read(name))
    return copy.getvalue()


def _blocks(node: Any, depth: int = -1) -> Iterator[Block]:
    """Yields the blocks in any part of the model. `depth` is that of the list around it."""
    kind = node.get("type") if isinstance(node, dict) else None
    if kind == "heading":
        yield Heading(2, _text(node))
    elif kind == "paragraph":
        yield Paragraph(_text(node), BULLET, depth) if depth >= 0 else Paragraph(_text(node))
    elif kind == "table":
        rows = ([c for cell in row["cells"] for c in _spread(cell)] for row in node["rows"])
        yield Table(list(rows))
    elif kind == "image":
        yield Paragraph(node.get("alt_text") or "")
    elif isinstance(node, dict):
        parts = [value for name, value in node.items() if name not in _NOT_SHOWN]
        yield from _blocks(parts, depth + ("items" in node))
    elif isinstance(node, list):
        for part in node:
            yield from _blocks(part, depth)


def _spread(cell: dict[str, Any]) -> list[str]:
    paragraphs = map(_text, cell["content"])
    return [" ".join(paragraphs), *[""] * (min(cell.get("col_span") or 1, 100) - 1)]


def _text(node: Any) -> str:
    if isinstance(node, list):
        return "".join(map(_text, node))
    if not isinstance(node, dict):
        return ""
    if node.get("type") == "line_break":
        return "\n"
    return node.get("text") or _text(node.get("content") or node.get("items"))
