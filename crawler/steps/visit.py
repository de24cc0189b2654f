"""The values that pass from one step to the next."""

import secrets
from dataclasses import dataclass, replace
from typing import NamedTuple

from scrapy.http import Response

from crawler import urls
from crawler.browser.jobs import Rendered
from crawler.entries import Entry
from crawler.extract.media_types import content_type
from crawler.extract.page.html import Page
from crawler.frontier.queues import Lease
from crawler.items import Record
from crawler.net.sinks import FileSink
from crawler.policy.robots import Robots
from crawler.seeds.seed import Seed
from crawler.steps.fetch.session import Session
from crawler.trees.job import Directory, File
from crawler.worker.leasing.slot import Slot
from crawler.worker.seeds import CompiledSeed


@dataclass(frozen=True, slots=True)
class Visit:
    """What a fetch runs under: a slot on its host, its seed, and that seed's session."""

    slot: Slot
    seed: CompiledSeed
    session: Session
    owner: CompiledSeed | None = None  # Another seed that has the URL's record.

    @property
    def reads_as(self) -> Seed:
        """The seed whose options say what is read from the response, and what is kept."""
        return (self.owner or self.seed).options

    @property
    def lease(self) -> Lease:
        return self.slot.lease

    @property
    def entry(self) -> Entry:
        return self.slot.lease.entry

    def for_subrequest(self, url: str) -> "Visit":
        """Returns a visit on the same slot that keeps its own account of how `url` has answered."""
        # Only a seed's own origin is exempt from the check on private addresses.
        entry = self.entry if urls.same_origin(url, self.entry.url) else self.entry.child(url)
        # With an id of its own, it waits while another request has the turn to fetch robots.txt.
        lease = replace(self.lease, id=secrets.token_hex(8), entry=entry, host=urls.host(url))
        return replace(self, slot=self.slot.beside(lease))


class Fetched(NamedTuple):
    """What the fetch step returns."""

    visit: Visit
    response: Response
    robots: Robots | None = None  # Of its origin, if its seed obeys them.
    sink: FileSink | None = None  # Where the body is, if it is a large one.
    in_tree: Directory | File | None = None  # What the URL has turned out to be.
    page: Page | None = None  # If it has been parsed already.
    rendered: Rendered | None = None  # If the response is what a browser has made of a page.

    @property
    def content_type(self) -> tuple[str, str]:
        """The media type alone, and with its charset."""
        return content_type(self.response.headers.getlist(b"Content-Type"))

    @property
    def size(self) -> int:
        return self.sink.size if self.sink and self.sink.is_on_disk else len(self.response.body)


class AlreadyStored(NamedTuple):
    """What the fetch step returns for a URL that has turned out to need no fetch."""

    entry: Entry
    seed: CompiledSeed
    leads_on: bool  # Whether its record's links must be followed for this seed.


class Result(NamedTuple):
    """What the read step hands to the store step."""

    fetched: Fetched
    record: Record
