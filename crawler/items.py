"""What a fetch yields. docs/results.md lists the fields of each kind."""

import json
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from crawler.entries import Entry, Validators
from crawler.seeds.read_options import ReadOptions
from crawler.utils.dates import http_date

if TYPE_CHECKING:
    from scrapy.http import Response

    from crawler.seeds.seed import Seed

KINDS = ("page", "file", "redirect", "failure")
# What a page or a document says about itself.
ABOUT = ("language", "published", "author", "description", "canonical")
# The fields that reading gives, beside `title` and `content`.
READ_FIELDS = (*ABOUT, "markdown", "fields", "rows", "page_starts", "places", "outline")
# These kinds are for the store alone, and are never exported.
DIRECTORY = "directory"  # A recrawl starts from these.
UNCHANGED = "unchanged"  # Only updates the time of the record that is there.
UNSTORED = "unstored"  # The URL is done, and a hook, callback or pipeline kept no record of it.
HIDDEN_KINDS = (DIRECTORY, UNSTORED)  # Those of them that have rows.
# Values of a record's `change`. Such a record keeps its text, and readers no longer find it.
GONE = "gone"
WITHHELD = "withheld"  # Its server now refuses it to the crawl's account.
OUT_OF_SIGHT = (GONE, WITHHELD)
# The seed of the URL whose items are passing the pipelines in this task.
CURRENT_SEED: "ContextVar[Seed | None]" = ContextVar("seed", default=None)
_to_json = json.JSONEncoder(separators=(",", ":")).encode
_LITTER = ("thumbs.db", "ehthumbs.db", "desktop.ini", ".ds_store")


class Link(NamedTuple):
    """A link on a page, with its normal URL."""

    url: str
    text: str = ""
    nofollow: bool = False


class Findings(NamedTuple):
    """What reading has found that is no field of the record, and that later steps go by."""

    says_nofollow: bool = False  # The page says so of all its links.
    commands: Sequence[str] = ()  # Its links that are commands by their attributes.
    has_requisites: bool = False  # Those of the page have been followed.
    requisites: Sequence[str] = ()  # And these they were.
    # The links that `restrict_css` and its like have left. None unless the seed selects any.
    selected: Sequence[Link] | None = None
    lists_urls: bool = False  # It is a file that leads to URLs, such as a sitemap.
    is_skipped: bool = False  # It was fetched, and then refused by its name or size.
    is_empty: bool = False  # It is a directory without entries.
    short_text: str | None = None  # Its fingerprint, if it might be a wall's (policy/walls.py).
    buttons: str | None = None  # Their labels, a line each. None if that is not known.
    shapes: Sequence[Sequence[Any]] = ()  # Of its text: see chunks/shapes.py.
    pictures: str | None = None  # A document's `pictures_of`.
    watched: Sequence[str] = ()  # Only these of its fields make it count as changed.
    has_met_own_code: bool = False  # A project's hook or pipeline may have changed its text.
    notice: str | None = None  # On a recrawl, the text by which it says that it does not exist.
    # On a recrawl, gives every line of the page. It parses the page again, so it is seldom called.
    every_line: Callable[[], str] | None = None

    def to_json(self) -> str | None:
        """Returns what the store keeps of them, or None if that is nothing."""
        lasting = self._replace(notice=None, every_line=None)._asdict()
        kept = {name: value for name, value in lasting.items() if value}
        kept |= {n: lasting[n] for n in ("selected", "buttons") if lasting[n] is not None}
        return _to_json(kept) if kept else None

    @classmethod
    def from_json(cls, text: str | None) -> "Findings":
        kept = json.loads(text) if text else {}
        if "selected" in kept:
            kept["selected"] = list(map(Link._make, kept["selected"]))
        return cls(**kept)


class Item(dict[str, Any]):
    """What a subclass has yielded beside a record, with the seed under which it did."""

    seed: "Seed | None" = None


class Record(Item):
    """The fields are the item. The attributes are for the pipelines, and are never exported."""

    time: float
    entry: Entry
    known: Validators | None = None
    findings = Findings()
    response: "Response | None" = None
    last_modified: str | None = None  # Of a page, by its server's word.
    declared_type = ""  # The Content-Type that it is read by, with its charset.
    spooled: str | None = None  # Where a large file's bytes are. Others are the response's body.
    confirms: Sequence[int] = ()  # Of a directory, the ids of its files' unchanged records.
    receipt: object = None  # Set once the record is committed.

    @property
    def read_options(self) -> ReadOptions:
        return self.seed.read_options if self.seed else ReadOptions()


@lru_cache(64)  # Leases that are claimed together share their time.
def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")[:-6] + "Z"


def iso_date(header: str) -> str | None:
    """Returns the date in an HTTP header as a record has it."""
    return None if (seconds := http_date(header)) is None else iso_time(seconds)


def is_litter(name: str) -> bool:
    """Whether a program has left this file for its own use, as Office does with its locks."""
    name = name.rpartition("/")[2].lower()
    return name.startswith(("~$", ".~lock.", "._")) or name in _LITTER
