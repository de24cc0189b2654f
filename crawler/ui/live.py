"""What the live page can ask and do."""

import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from crawler import urls
from crawler.api import control, revisits, steering
from crawler.api.context import Context
from crawler.api.runner.indexer import Indexer
from crawler.api.seed_list import SeedList
from crawler.api.seeding import read_seed
from crawler.errors import CrawlerError
from crawler.frontier.commands import command
from crawler.frontier.holds import Hold, Holds
from crawler.frontier.parking import Parking, Why
from crawler.frontier.seeds import SeedRegistry
from crawler.seeds.changes import Change
from crawler.seeds.seed import Seed
from crawler.store import reports
from crawler.store.browse import list_directory
from crawler.store.database import storable
from crawler.store.search import catchup
from crawler.store.search.hits import search

if TYPE_CHECKING:
    from crawler.api.crawl import Crawl

_HISTORY_SECONDS = 600
_TEXT_SHOWN = 100_000
_LINKS_SHOWN = 300
_PER_PAGE = 30
_MOST_SEEDS = 10_000
_FORM_OPTIONS = ("scope", "depth", "max_pages", "delay")
Query = Mapping[str, str]
T = TypeVar("T")


class NotFound(CrawlerError):
    """The page has asked for a record or for bytes that the store does not have."""


class _Seldom(Generic[T]):
    """Counting a large store is slow, and must not take more than a twentieth of the time."""

    def __init__(self, count: Callable[[], T]) -> None:
        self._count = count
        self._latest: tuple[float, T] | None = None

    def get(self) -> T:
        latest, started = self._latest, time.monotonic()
        if not latest or started > latest[0]:
            value = self._count()
            latest = self._latest = started + 20 * (time.monotonic() - started), value
        return latest[1]

    def forget(self) -> None:
        self._latest = None


class LiveView:
    """A `Crawl` for a page that asks every second: it keeps a history, counts a large store only
    now and then, and indexes in the background. Any thread may call it.
    """

    def __init__(self, crawl: "Crawl", context: Context) -> None:
        self._crawl, self._context = crawl, context
        self._store = context.store
        self._stop, self._indexer = threading.Event(), Indexer(context)
        self._summary = _Seldom(partial(control.store_status, context))
        self._seeds = _Seldom(lambda: list(islice(SeedList(context), _MOST_SEEDS)))
        self._sampler = threading.Thread(target=self._sample)

    def __enter__(self) -> Self:
        self._context.frontier(create=True)
        self.status({})  # A wrong set-up is raised here.
        self._sampler.start()
        self._indexer.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop.set()
        self._indexer.__exit__()
        self._sampler.join()

    def status(self, query: Query) -> dict[str, Any]:
        frontier = self._context.frontier()
        samples = map(json.loads, frontier.redis.items(frontier.key("history")))
        history = [each for each in samples if each[0] > time.time() - _HISTORY_SECONDS]
        return control.status_with(self._context, self._summary.get()) | {"history": history}

    def search(self, query: Query) -> dict[str, Any]:
        self._indexer.hurry()
        words, host, kind, type_ = (query.get(name, "") for name in ("q", "host", "kind", "type"))
        with self._store() as store:
            behind = catchup.backlog(store, catchup.SEARCHABLE)
            hits = search(store, words, host, kind, type_, _PER_PAGE, _offset(query))
        return {"hits": hits, "total": hits.total, "per_page": _PER_PAGE, "indexing": behind > 0}

    def record(self, query: Query) -> dict[str, Any]:
        record, cut = self._find(query), {}
        for name in ("hrefs", "markdown", "page_starts"):
            record.pop(name, None)
        for name, most in (("content", _TEXT_SHOWN), ("links", _LINKS_SHOWN)):
            if "whole" not in query and len(record.get(name) or ()) > most:
                record[name], cut[name] = record[name][:most], len(record[name]) - most
        return record | {"cut": cut}

    def failures(self, query: Query) -> dict[str, Any]:
        with self._store() as store:
            return reports.failures(store, query.get("error", ""), _offset(query))

    def seeds(self, query: Query) -> dict[str, Any]:
        part, start = query.get("match", ""), _offset(query)
        every = sorted(self._seeds.get(), key=itemgetter("url"))
        chosen = [
            seed for seed in every if part in seed["url"] or part in urls.readable(seed["url"])
        ]
        page = {"total": len(chosen), "per_page": _PER_PAGE, "is_cut": len(every) == _MOST_SEEDS}
        return page | {"seeds": chosen[start : start + _PER_PAGE]}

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
        """A seed that the crawl has keeps the options that the form leaves alone. If it is being
        `edited`, the form has shown them, so an empty field takes its option away.
        """
        new = read_seed({"url": fields.get("url", "")}, {})
        old = self._known_seed(fields.get("edited") or new.id)
        options = old.model_dump(exclude_defaults=True) if old else {}
        options |= {} if fields.get("edited") else new.model_dump(exclude_defaults=True)
        for name in _FORM_OPTIONS:
            if fields.get(name) not in (None, ""):
                options[name] = fields[name]
            elif fields.get("edited"):
                options.pop(name, None)
        new = read_seed(options, {})
        workers = self._crawl.seed(options)["workers"]
        self._seeds.forget()
        changes = Change(old, new).describe() if old and old.to_json() != new.to_json() else ""
        return {"url": new.url, "changes": changes, "workers": workers}

    def pause(self, fields: Query) -> dict[str, Any]:
        if "id" not in fields:
            return {"changed": self._crawl.pause()}
        hold = Hold(Why.PAUSE, "seed", self._steered(fields).id)
        return {"changed": Holds(self._context.frontier()).add(hold)}

    def resume(self, fields: Query) -> dict[str, Any]:
        """For one seed, this undoes a drop too."""
        if "id" not in fields:
            return {"changed": self._crawl.resume()}
        holds, seed = Holds(self._context.frontier()), self._steered(fields)
        return {"links": sum(holds.remove(hold) for hold in holds.all() if hold.covers(seed))}

    def drop(self, fields: Query) -> dict[str, Any]:
        hold = Hold(Why.DROP, "seed", self._steered(fields).id)
        return {"links": steering.drop_all(self._context.frontier(), [hold])}

    def retry(self, fields: Query) -> dict[str, Any]:
        """One failure by its `key`, those with an `error`, or all. Or else a parked `pattern`."""
        frontier = self._context.frontier()
        if "pattern" in fields:
            parking = Parking(frontier)
            queued = parking.release(
                *(p.label for p in parking.summary() if p.pattern == fields["pattern"])
            )
        else:
            key, error = fields.get("key"), fields.get("error")
            queued = revisits.retry_failures(
                self._context,
                lambda row: (
                    bytes(row["key"]).hex() == key if key else error in (None, "", row["error"])
                ),
            )
        return {"queued": queued, "workers": len(frontier.pulse().workers)}

    def _steered(self, fields: Query) -> Seed:
        if not (seed := self._known_seed(fields.get("id", ""))):
            raise NotFound("there is no such seed")
        self._seeds.forget()
        return seed

    def _known_seed(self, seed_id: str) -> Seed | None:
        registry = SeedRegistry(self._context.frontier())
        waiting = {seed.id: seed for seed in registry.waiting()}
        return waiting.get(str(seed_id)) or registry.get([str(seed_id)])[0]

    def _find(self, query: Query) -> dict[str, Any]:
        """By its key or its URL, which stay the same when a crawl is reset and run again."""
        if "url" in query:
            explained = self._crawl.explain(query["url"])
            if not explained["record"]:
                raise NotFound(f"{explained['url']}: {' '.join(explained['story'])}")
            return dict(explained["record"])
        with self._store() as store:
            if record := store.find("key", bytes.fromhex(query.get("key", ""))):
                return record
        raise NotFound("there is no such record")

    def _sample(self) -> None:
        while True:
            try:
                frontier = self._context.frontier()
                rate = sum(worker["rate"] for worker in frontier.pulse().workers)
                sample = json.dumps(
                    [round(time.time(), 1), round(rate, 1), frontier.tally().queued]
                )
                key = frontier.key("history")
                frontier.redis.all(
                    [command("RPUSH", key, sample), command("LTRIM", key, -_HISTORY_SECONDS, -1)]
                )
            except CrawlerError:
                pass  # The page shows the outage itself.
            if self._stop.wait(1):
                return


def _offset(query: Query) -> int:
    offset = query.get("offset", "")
    return int(offset) if offset.isdecimal() and len(offset) < 10 else 0
