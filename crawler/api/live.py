"""What the live page can ask and do."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from crawler.api import control
from crawler.api.indexer import Indexer
from crawler.api.session import Session
from crawler.errors import CrawlerError
from crawler.frontier.overview import overview
from crawler.store import catchup
from crawler.store.browse import list_directory
from crawler.store.database import storable
from crawler.store.search import search

if TYPE_CHECKING:
    from crawler.api.crawl import Crawl

_HISTORY_SECONDS = 600
_TEXT_SHOWN = 100_000
_LINKS_SHOWN = 300
Query = Mapping[str, str]


class NotFound(CrawlerError):
    """The page has asked for a record or for bytes that the store does not have."""


class LiveView:
    """A `Crawl` for a page that asks every second: it keeps a history, counts a large store only
    now and then, and indexes in the background. Any thread may call it.
    """

    def __init__(self, crawl: "Crawl", session: Session) -> None:
        self._crawl, self._session = crawl, session
        self._store = session.store
        self._history: deque[tuple[float, float, int]] = deque(maxlen=_HISTORY_SECONDS)
        self._stop, self._indexer = threading.Event(), Indexer(session)
        self._summary: tuple[float, dict[str, Any]] = 0, {}
        self._sampler = threading.Thread(target=self._sample)

    def __enter__(self) -> Self:
        self._session.frontier(create=True)
        self.status({})  # A wrong set-up is raised here.
        self._sampler.start()
        self._indexer.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop.set()
        self._indexer.__exit__()
        self._sampler.join()

    def status(self, query: Query) -> dict[str, Any]:
        valid_until, summary = self._summary
        if (started := time.monotonic()) > valid_until:
            summary = control.store_status(self._session)
            # Counting a large store is slow, and must not take more than a twentieth of its time.
            self._summary = started + 20 * (time.monotonic() - started), summary
        return overview(self._session.frontier()) | summary | {"history": list(self._history)}

    def search(self, query: Query) -> dict[str, Any]:
        self._indexer.hurry()
        words, host, kind, type_ = (query.get(name, "") for name in ("q", "host", "kind", "type"))
        with self._store() as store:
            behind = catchup.backlog(store, catchup.SEARCHABLE)
            hits = search(store, words, host, kind, type_, limit=30)
        return {"hits": hits, "total": hits.total, "indexing": behind > 0}

    def record(self, query: Query) -> dict[str, Any]:
        record = self._find(query)
        for name in ("hrefs", "markdown", "page_starts"):
            record.pop(name, None)
        for name, most in (("content", _TEXT_SHOWN), ("links", _LINKS_SHOWN)):
            if record.get(name):
                record[name] = record[name][:most]
        return record

    def tree(self, query: Query) -> dict[str, Any]:
        url, after = (storable(query.get(name, "")) for name in ("url", "after"))
        with self._store() as store:
            return list_directory(store, url, after)

    def download(self, query: Query) -> tuple[dict[str, Any], Iterator[bytes]]:
        if not (record := self._find(query)).get("path"):
            raise NotFound("this record has no bytes")
        with self._store() as store:
            return record, store.files.read(record["sha256"])

    def seed(self, fields: Query) -> dict[str, Any]:
        options = {
            name: fields[name] for name in ("scope", "depth", "max_pages") if fields.get(name)
        }
        return {"url": self._crawl.seed({"url": fields.get("url", ""), **options})["added"][0]}

    def pause(self, fields: Query) -> dict[str, Any]:
        return {"changed": self._crawl.pause()}

    def resume(self, fields: Query) -> dict[str, Any]:
        return {"changed": self._crawl.resume()}

    def _find(self, query: Query) -> dict[str, Any]:
        number = query.get("id", "")
        with self._store() as store:
            record = (
                store.find("id", int(number))
                if number.isdecimal() and number[:18] == number
                else None
            )
        if not record:
            raise NotFound("there is no such record")
        return record

    def _sample(self) -> None:
        while True:
            try:
                frontier = self._session.frontier()
                rate = sum(worker["rate"] for worker in frontier.pulse().workers)
                self._history.append((time.time(), rate, frontier.tally().queued))
            except CrawlerError:
                pass  # The page shows the outage itself.
            if self._stop.wait(1):
                return
