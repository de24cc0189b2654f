"""What a tagged PDF says about its text: which paragraph, heading or cell each part belongs to."""

import re
from collections.abc import Iterator
from ctypes import create_string_buffer
from itertools import count
from typing import Any, NamedTuple

from pypdfium2 import raw

_HEADING = re.compile(r"H([1-6])?|Title|Heading ?([1-6])")
_BLOCKS = ("P", "LI", "TOCI", "Caption", "Note", "TD", "TH")
_MOST_ELEMENTS = 50_000
_TYPE_BYTES = 64


class Tag(NamedTuple):
    """Its numbers mean something only within one page."""

    block: int = 0  # The paragraph, the item or the heading. It is 0 for none.
    level: int = 0  # Of a heading.
    table: int = 0
    row: int = 0
    column: int = 0


def tags_of(page: Any) -> dict[int, Tag]:
    """Returns them by the id of the marked content."""
    if not (tree := raw.FPDF_StructTree_GetForPage(page)):
        return {}
    tags = {}
    numbers = count(1)
    roots = range(raw.FPDF_StructTree_CountChildren(tree))
    waiting = [(raw.FPDF_StructTree_GetChildAtIndex(tree, n), Tag()) for n in reversed(roots)]
    while waiting and (number := next(numbers)) < _MOST_ELEMENTS:
        element, tag = waiting.pop()
        if not element:
            continue
        role = _role(element)
        if heading := _HEADING.fullmatch(role):
            tag = tag._replace(block=number, level=int(heading[1] or heading[2] or 1))
        elif role in _BLOCKS and not tag.level:
            tag = tag._replace(block=number)
        elif role == "Table" and not tag.table:
            tag = tag._replace(table=number)
        is_a_row = role == "TR" and not tag.row
        parts = []
        for place, child in enumerate(_children(element)):
            if isinstance(child, int):
                tags[child] = tag
            else:
                parts.append((child, tag._replace(row=number, column=place) if is_a_row else tag))
        waiting += reversed(parts)
    raw.FPDF_StructTree_Close(tree)
    return tags


def _children(element: Any) -> Iterator[Any]:
    """Yields its elements, and the ids of its own content on this page."""
    for place in range(raw.FPDF_StructElement_CountChildren(element)):
        content = raw.FPDF_StructElement_GetChildMarkedContentID(element, place)
        yield content if content >= 0 else raw.FPDF_StructElement_GetChildAtIndex(element, place)


def _role(element: Any) -> str:
    buffer = create_string_buffer(_TYPE_BYTES)
    raw.FPDF_StructElement_GetType(element, buffer, _TYPE_BYTES)
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0")
