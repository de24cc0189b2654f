"""Word documents, RTF and EPUB, from anydoc's model of them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import anydoc

from crawler.extract.documents.blocks import (
    BULLET,
    Block,
    Code,
    Heading,
    Paragraph,
    Table,
    escaped,
    linked,
    text_of,
    with_marker,
)
from crawler.extract.documents.numbering import numeral

_FIRST_NUMERALS = {"decimal": "1", "lower_alpha": "a", "upper_alpha": "A"}
_FIRST_NUMERALS |= {"lower_roman": "i", "upper_roman": "I"}
_NO_LETTER = re.compile(r"[\W\d_]+")  # Numbers and the marks of notes differ between libraries.
_LINE_END = re.compile("[\t\n]")
_MOST_LINES_SOUGHT = 2000


def read_writing(data: bytes, kind: Any) -> list[Block]:
    document = anydoc.to_document(data, kind)
    notes = document.notes
    reader = _Reader({note.id: number for number, note in enumerate(notes, 1)})
    blocks = list(reader.blocks(document.blocks))
    for number, note in enumerate(notes, 1):
        blocks += with_marker(list(reader.blocks(note.blocks)), f"[{number}]", 0)
    return blocks


def with_missing_lines(blocks: list[Block], plain_text: str) -> list[Block]:
    """Adds what only another library's reading has, such as a page's header and footer."""
    lines = [_letters(line) for block in blocks for line in _LINE_END.split(text_of(block))]
    known = {*lines, *(_letters(getattr(block, "text", "")) for block in blocks)}
    whole = "".join(lines)
    others = [
        line for line in dict.fromkeys(_LINE_END.split(plain_text)) if _letters(line) not in known
    ]
    missing = (line for line in others[:_MOST_LINES_SOUGHT] if _letters(line) not in whole)
    return [*blocks, *map(Paragraph, (*missing, *others[_MOST_LINES_SOUGHT:]))]


class _Reader:
    """Turns the model's blocks into ours."""

    def __init__(self, notes: dict[str, int]) -> None:
        self._notes = notes  # The number of each, by its id.

    def blocks(self, blocks: Sequence[Any], depth: int = 0) -> Iterator[Block]:
        for block in blocks:
            kind = block.kind
            if kind in ("paragraph", "heading"):
                text, markdown = self._inline(block.content)
                is_heading = kind == "heading"
                yield (
                    Heading(block.level, text) if is_heading else Paragraph(text, markdown=markdown)
                )
            elif kind == "list":
                yield from self._list(block.list, depth)
            elif kind == "table":
                yield from self._table(block.table)
            elif kind == "block_quote":
                yield from self.blocks(block.blocks, depth)
            elif kind in ("code_block", "math"):
                yield (
                    Code(block.text or "") if kind == "code_block" else Paragraph(block.text or "")
                )

    def _list(self, items: Any, depth: int) -> Iterator[Block]:
        first = _FIRST_NUMERALS.get(items.marker)
        for number, item in enumerate(items.items, items.start):
            own = item.blocks
            blocks = list(self.blocks(own, depth + 1))
            marker = item.marker_label or (f"{numeral(number, first)}." if first else BULLET)
            # An item that only holds a list is there for that list's depth.
            yield from (
                blocks if own and own[0].kind == "list" else with_marker(blocks, marker, depth)
            )

    def _table(self, table: Any) -> Iterator[Block]:
        rows = [
            [list(self.blocks(slot.cell.blocks)) if slot.cell else [] for slot in row]
            for row in table.grid
        ]
        if table.kind == "layout":
            yield from (block for row in rows for cell in row for block in cell)
        else:
            yield Table([[" ".join(map(text_of, cell)) for cell in row] for row in rows])

    def _inline(self, parts: Sequence[Any]) -> tuple[str, str]:
        """Returns their text and their Markdown."""
        pairs = list(map(self._part, parts))
        return "".join(text for text, _ in pairs), "".join(markdown for _, markdown in pairs)

    def _part(self, part: Any) -> tuple[str, str]:
        kind = part.kind
        if kind == "link":
            text, markdown = self._inline(part.content)
            return text, linked(markdown, part.target.value)
        if kind == "note_ref":
            text = f"[{self._notes.get(part.note_id, '')}]"
        elif kind == "checkbox":
            text = "[x] " if part.checked else "[ ] "
        else:
            text = "\n" if kind == "line_break" else part.text or ""
        markdown = escaped(text)
        words = markdown.strip()
        if (style := part.style) and words[:1].isalnum() and words[-1].isalnum():
            marks = "~~" if style.strike else "**" if style.bold else "*" if style.italic else ""
            markdown = markdown.replace(words, f"{marks}{words}{marks}", 1)
        if style and style.strike and (struck := text.strip()):
            text = text.replace(struck, f"~~{struck}~~", 1)  # Or it would read as if it still held.
        return text, markdown


def _letters(text: str) -> str:
    return _NO_LETTER.sub("", text)
