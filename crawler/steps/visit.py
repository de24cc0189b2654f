"""The values that pass from one step to the next."""

from dataclasses import dataclass
from typing import NamedTuple

from scrapy.http import Response

from crawler.browser.jobs import Rendered
from crawler.entries import Entry
from crawler.extract.page.html import Page
from crawler.frontier.queues import Lease
from crawler.items import Record
from crawler.net.sinks import FileSink
from crawler.policy.robots import Robots
from crawler.steps.fetch.cookies import Cookies
from crawler.trees.fetch import Fetch
from crawler.worker.leasing.slot import Slot
from crawler.worker.seeds import CompiledSeed


@dataclass(frozen=True, slots=True)
class Visit:
    """What a fetch runs under: a slot on its host, its seed, and the host's cookies."""

    slot: Slot
    seed: CompiledSeed
    cookies: Cookies

    @property
    def lease(self) -> Lease:
        return self.slot.lease

    @property
    def entry(self) -> Entry:
        return self.slot.lease.entry


class Fetched(NamedTuple):
    """What the fetch step returns."""

    visit: Visit
    response: Response
    robots: Robots | None = None  # Of its origin, if its seed obeys them.
    tree: Fetch | None = None  # From a file server: the listing, or where the file's bytes are.
    sink: FileSink | None = None  # From the web: where the body is, if it is a large one.
    page: Page | None = None  # If it has been parsed already.
    rendered: Rendered | None = None  # If the response is what a browser has made of a page.


class Result(NamedTuple):
    """What the read step hands to the store step."""

    fetched: Fetched
    record: Record
