"""What reading one document gives."""

from collections.abc import Sequence
from typing import NamedTuple

from crawler.errors import FetchError


class Contents(NamedTuple):
    """What it says about itself is still as it says it."""

    text: str
    markdown: str | None = None  # If it was asked for, and the document has structure.
    language: str | None = None
    author: str | None = None
    description: str | None = None
    published: str | None = None
    page_starts: list[int] | None = None
    problem: FetchError | None = None  # Why a part of its text is missing.
    attachments: Sequence[tuple[str, bytes]] = ()  # With their names.
