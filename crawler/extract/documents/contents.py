"""What reading one document gives."""

from collections.abc import Sequence
from typing import NamedTuple

from crawler.chunks.shapes import Shape
from crawler.errors import FetchError


class Unreadable(Exception):
    """It is past a limit. The message is the record's `error`."""


class OverLimit(Unreadable):
    """Ends a whole archive, where another error only costs one member."""


class Contents(NamedTuple):
    """What it says about itself is still as it says it."""

    text: str
    markdown: str | None = None  # If it was asked for, and the document has structure.
    title: str | None = None
    language: str | None = None
    author: str | None = None
    description: str | None = None
    published: str | None = None
    page_starts: list[int] | None = None
    outline: Sequence[tuple[int, int, str]] = ()  # The start, level and text of each heading.
    places: Sequence[tuple[int, str]] = ()  # The start and the name of each slide or sheet.
    shapes: Sequence[Shape] = ()
    problem: FetchError | None = None  # Why a part of its text is missing.
    attachments: Sequence[tuple[str, bytes]] = ()  # With their names.
