"""What a fetch yields. docs/results.md lists the fields of each kind."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from crawler.entries import Entry, Known
from crawler.seeds.read_options import ReadOptions

if TYPE_CHECKING:
    from scrapy.http import Response

    from crawler.seeds.seed import Seed

KINDS = ("page", "file", "redirect", "failure")
# What a page or a document says about itself.
ABOUT = ("language", "published", "author", "description", "canonical")
# The fields that reading gives, beside `title` and `content`.
READ_FIELDS = (*ABOUT, "markdown", "fields", "page_starts")
# These kinds are for the store alone, and are never exported.
DIRECTORY = "directory"  # A recrawl starts from these.
UNCHANGED = "unchanged"  # Only updates the time of the record that is there.
UNSTORED = "unstored"  # The URL is done, and a hook, callback or pipeline kept no record of it.


class Link(NamedTuple):
    """A link on a page, with its normal URL."""

    url: str
    text: str = ""
    nofollow: bool = False


class Record(dict[str, Any]):
    """The fields are the item. The attributes are for the pipelines, and are never exported."""

    __slots__ = ("entry", "known", "receipt", "response", "seed", "spooled", "time", "warc")

    time: float
    entry: Entry
    known: Known
    warc: bool
    seed: "Seed | None"
    response: "Response | None"
    spooled: str | None  # Where a large file's bytes are. Otherwise they are the response's body.
    receipt: object  # Set once the record is committed.


@lru_cache(64)  # Leases that are claimed together share their time.
def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")[:-6] + "Z"


def read_options_of(record: Record) -> ReadOptions:
    seed = getattr(record, "seed", None)  # A subclass may make a record of its own.
    return seed.read_options if seed else ReadOptions()


def declared_type(record: Record) -> str:
    """The Content-Type that it came with, charset and all."""
    response = getattr(record, "response", None)
    return ((response and response.headers.get(b"Content-Type")) or b"").decode("latin-1")
