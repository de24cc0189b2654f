"""What the search index keeps of a record: the terms of each passage.

Terms are made here, so both databases find the same records.
"""

import json
from hashlib import blake2b
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

from crawler import urls
from crawler.chunks.cutting import USUAL_SIZE
from crawler.chunks.passages import Layout
from crawler.items import OUT_OF_SIGHT, is_litter, iso_time
from crawler.store.database import Row
from crawler.utils import terms
from crawler.utils.dates import moment_in

# Before a term that only a loose search finds: one of the path, or another spelling of a word.
ASIDE = "·"
PREFIX = "*"  # After a query's term that is only the start of one.
# A passage ends with so many terms of the next one, so that a phrase is found across the cut.
OVERLAP = 6
_SHORT_TEXT = 3 * USUAL_SIZE  # Such a text is about one thing, and ranks better whole.
Phrase = tuple[str, ...]
Clause = list[Phrase]  # A record must have one of them.


class Passage(NamedTuple):
    """A part of a record's `content`. The rest are terms, with spaces between them."""

    start: int
    stop: int
    body: str
    heading: str  # The nearest above it.
    title: str  # Only the first has the record's.


class Document(NamedTuple):
    """A record, ready to be indexed."""

    passages: list[Passage]
    hash: int | None  # Of its text, if it has one.
    dated: float


def prepare(row: Row) -> Document | None:
    """Returns None if the record should not be found."""
    is_hidden = row["change"] in OUT_OF_SIGHT or row["is_for_machines"]
    title = row["title"] or ""
    if (
        is_hidden
        or row["kind"] not in ("page", "file")
        or (row["kind"] == "file" and is_litter(title))
    ):
        return None
    extra = json.loads(row["extra"] or "{}")
    layout = layout_of(row, extra)
    first, *others = _passages(layout) or [Passage(0, 0, "", "", "")]
    path = unquote_to_bytes(urls.split(row["url"])[2].partition("?")[0])
    path_text = path.decode(extra.get("encoding", "utf-8"), "replace")
    names = terms.joined(path_text), terms.joined_words(f"{title} {path_text}", is_a_name=True)
    titles = f"{title} {extra.get('title') or ''}"  # A file has a name, and may have a title.
    first = first._replace(body=_with_asides(first.body, *names), title=terms.joined(titles))
    text = layout.content
    digest = int.from_bytes(blake2b(text.encode(), digest_size=7).digest()) if text else None
    return Document([first, *others], digest, moment_in(date_of(row, extra.get("published"))) or 0)


def layout_of(row: Row, extra: dict[str, Any]) -> Layout:
    name = row["title"] if row["kind"] == "file" else None
    return Layout(extra | {"content": row["content"], "name": name})


def date_of(row: Row, published: object) -> str:
    """Returns a record's own date, or nothing. That of a page may be when it was seen to change."""
    if row["kind"] == "page" and row["change"] == "changed":
        return iso_time(row["changed_at"])
    said = published if isinstance(published, str) else None
    dates = (said, row["modified"]) if row["kind"] == "page" else (row["modified"], said)
    return str(next(filter(None, dates), ""))


def _passages(layout: Layout) -> list[Passage]:
    is_short = len(layout.content) <= _SHORT_TEXT and not (layout.outline or layout.places)
    spans = list(layout.passages(_SHORT_TEXT if is_short else USUAL_SIZE))
    bodies = [terms.joined(layout.content[start:stop]) for start, stop in spans]
    heading_starts = {heading.start for heading in layout.outline}
    passages = []
    for number, (start, stop) in enumerate(spans):
        body = bodies[number]
        if number + 1 < len(spans) and stop not in heading_starts:
            body = " ".join([body, *bodies[number + 1].split(" ", OVERLAP)[:OVERLAP]])
        body = _with_asides(body, terms.joined_words(layout.content[start:stop]))
        nearest = layout.headings_at(stop - 1)[-1:]
        heading = terms.joined(nearest[0].text) if nearest else ""
        passages.append(Passage(start, stop, body, heading, ""))
    return passages


def _with_asides(body: str, *others: str) -> str:
    return " ".join([body, *(ASIDE + term for each in others for term in each.split())])
