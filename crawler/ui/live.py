"""What the live page can ask about a crawl, and how it can steer it."""

import json
import math
import re
import shlex
import threading
import time
from collections.abc import Callable
from functools import partial, reduce
from itertools import islice
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from crawler import urls
from crawler.api import control, revisits, steering
from crawler.api.context import Context
from crawler.api.seed_list import SeedList
from crawler.api.seeding import read_seed
from crawler.entries import Entry
from crawler.errors import CrawlerError
from crawler.frontier.commands import command
from crawler.frontier.holds import Hold, Holds
from crawler.frontier.parking import Parking, Why
from crawler.frontier.seeds import SeedRegistry
from crawler.seeds.changes import Change
from crawler.seeds.seed import Seed
from crawler.store import reports
from crawler.store.database import Row
from crawler.ui.reader import PER_PAGE, NotFound, Query, ReaderView, offset_in
from crawler.utils.recent import Recent

if TYPE_CHECKING:
    from crawler.api.crawl import Crawl

_HISTORY_SECONDS = 600
_MOST_SEEDS = 10_000
_FORM_OPTIONS = ("scope", "depth", "max_pages", "delay")
# How long a view of failures may look for the pages that link to them, and how long that holds.
_LINKING_SECONDS, _LINKING_KEPT_SECONDS = 0.2, 60
# The page has buttons for these.
_BUTTONS = {
    "`crawler resume` goes on": "press Resume",
    "`crawler retry` brings it back": "press Bring back",
}
T = TypeVar("T")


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


class LiveView(ReaderView):
    """A `Crawl` for a page that asks every second: it keeps a history, counts a large store only
    now and then, and indexes in the background. Any thread may call it.
    """

    reads = (*ReaderView.reads, "failures", "seeds")
    actions = ("seed", "pause", "resume", "drop", "retry")
    is_read_only = False

    def __init__(self, crawl: "Crawl", context: Context) -> None:
        super().__init__(context)
        self._crawl, self._stop = crawl, threading.Event()
        self._linking: Recent[tuple[str, bool], tuple[float, list[str], bool]] = Recent(5000)
        self._summary = _Seldom(partial(control.store_status, context))
        self._seeds = _Seldom(lambda: list(islice(SeedList(context), _MOST_SEEDS)))
        self._sampler = threading.Thread(target=self._sample)

    def __enter__(self) -> Self:
        self._context.paired_frontier(create=True)
        self.status({})  # A wrong set-up is raised here.
        self._sampler.start()
        return super().__enter__()

    def __exit__(self, *error: object) -> None:
        self._stop.set()
        super().__exit__()
        self._sampler.join()

    def status(self, query: Query) -> dict[str, Any]:
        frontier = self._context.frontier()
        samples = map(json.loads, frontier.redis.items(frontier.key("history")))
        history = [each for each in samples if each[0] > time.time() - _HISTORY_SECONDS]
        more = {"history": history, "flags": self._context.flags}
        return control.status_with(self._context, self._summary.get()) | more

    def failures(self, query: Query) -> dict[str, Any]:
        """`retried` has the keys of those whose outcome the page waits for."""
        is_patient, now = "whole" in query, time.monotonic()
        with self._store() as store:
            page = reports.failures(store, query.get("error", ""), offset_in(query))
            known = {
                row["url"]: self._linking.get((row["url"], is_patient)) for row in page["failures"]
            }
            if stale := [row for row in page["failures"] if (known[row["url"]] or [0])[0] < now]:
                seconds = math.inf if is_patient else _LINKING_SECONDS
                found, is_whole = reports.pages_linking_to(store, stale, seconds)
                until = time.monotonic() + _LINKING_KEPT_SECONDS
                for url, pages in found.items():
                    known[url] = self._linking[url, is_patient] = until, pages, is_whole
            keys = re.findall(r"(?:[\da-f]{2})+", query.get("retried", ""))[:100]
            outcomes = {key: reports.outcome_of(store, bytes.fromhex(key)) for key in keys}
        linking = {url: each[1:] for url, each in known.items() if each}
        for row in page["failures"]:
            row["linked_from"] = linking[row["url"]][0]
        return page | {
            "has_all_links": all(whole for _, whole in linking.values()),
            "outcomes": outcomes,
        }

    def seeds(self, query: Query) -> dict[str, Any]:
        part, start = query.get("match", ""), offset_in(query)
        every = sorted(self._seeds.get(), key=itemgetter("url"))
        chosen = [
            seed for seed in every if part in seed["url"] or part in urls.readable(seed["url"])
        ]
        page = {"total": len(chosen), "per_page": PER_PAGE, "is_cut": len(every) == _MOST_SEEDS}
        frontier = self._context.frontier()
        holds, is_all_paused = Holds(frontier).all(), "paused" in frontier.meta
        shown = []
        for seed in chosen[start : start + PER_PAGE]:
            own = [
                hold
                for hold in holds
                if hold.kind != "text" and hold.applies_to(seed["url"], seed["id"])
            ]
            paused_by = {
                "seed": any(hold.kind == "seed" and hold.why is Why.PAUSE for hold in own),
                "hosts": [hold.what for hold in own if hold.kind == "host"],
                "all": is_all_paused,
            }
            why = reduce(
                lambda text, pair: text.replace(*pair), _BUTTONS.items(), seed["why"] or ""
            )
            shown.append(seed | {"paused_by": paused_by, "why": why})
        return page | {"seeds": shown}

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
        workers, holds = self._crawl.seed(options)["workers"], Holds(self._context.frontier())
        if (dropped := Hold(Why.DROP, "seed", new.id)) in holds.all():
            holds.remove(dropped)
        self._seeds.forget()
        changes = Change(old, new).describe() if old and old.to_json() != new.to_json() else ""
        return {
            "url": new.url,
            "changes": changes,
            "workers": workers,
            "held": self._held([(new.url, new.id)]),
        }

    def pause(self, fields: Query) -> dict[str, Any]:
        if "id" not in fields:
            return {"changed": self._crawl.pause()}
        hold = Hold(Why.PAUSE, "seed", self._steered(fields).id)
        return {"changed": Holds(self._context.frontier()).add(hold)}

    def resume(self, fields: Query) -> dict[str, Any]:
        """Resumes the whole crawl, a `host`, or one seed. For that, it undoes a drop too."""
        self._seeds.forget()
        holds = Holds(frontier := self._context.frontier())
        if not fields.keys() & {"id", "host"}:
            return {"changed": frontier.switch("paused", False)}
        chosen = ("seed", self._steered(fields).id) if "id" in fields else ("host", fields["host"])
        return {"links": sum(holds.remove(hold) for hold in holds.all() if hold[1:] == chosen)}

    def drop(self, fields: Query) -> dict[str, Any]:
        hold = Hold(Why.DROP, "seed", self._steered(fields).id)
        return {"links": steering.drop_all(self._context.frontier(), [hold])}

    def retry(self, fields: Query) -> dict[str, Any]:
        """One failure by its `key`, those with an `error`, or all. Or else a parked `pattern`."""
        frontier, retried = self._context.frontier(), list[tuple[str, str]]()

        def is_chosen(row: Row) -> bool:
            key, error = fields.get("key"), fields.get("error")
            if (
                is_it := bytes(row["key"]).hex() == key
                if key
                else error in (None, "", row["error"])
            ):
                retried.append((row["url"], Entry.decode(row["entry"]).seed_id))
            return is_it

        if "pattern" in fields:
            parking = Parking(frontier)
            queued = parking.release(
                *(p.label for p in parking.summary() if p.pattern == fields["pattern"])
            )
        else:
            queued = revisits.retry_failures(self._context, is_chosen)
        return {
            "queued": queued,
            "workers": len(frontier.pulse().workers),
            "held": self._held(retried),
        }

    def _held(self, urls_and_seeds: list[tuple[str, str]]) -> str | None:
        """Says why some of these URLs will not be fetched now, if that is so."""
        frontier = self._context.frontier()
        for hold, name in steering.named_holds(frontier).items():
            if any(hold.applies_to(*each) for each in urls_and_seeds):
                if hold.kind == "text":
                    return f"{name} is dropped: `crawler retry {shlex.quote(name)}` undoes that"
                if hold.why is Why.DROP:
                    return f"{name} is dropped: press Bring back under Seeds"
                return f"{name} is paused: press Resume under Seeds"
        return "the whole crawl is paused: press Resume" if "paused" in frontier.meta else None

    def _steered(self, fields: Query) -> Seed:
        if not (seed := self._known_seed(fields.get("id", ""))):
            raise NotFound("there is no such seed")
        self._seeds.forget()
        return seed

    def _known_seed(self, seed_id: str) -> Seed | None:
        registry = SeedRegistry(self._context.frontier())
        waiting = {seed.id: seed for seed in registry.waiting()}
        return waiting.get(str(seed_id)) or registry.get([str(seed_id)])[0]

    def _why_not(self, query: Query) -> str:
        if "url" not in query:
            return super()._why_not(query)
        explained = self._crawl.explain(query["url"])
        return f"{explained['url']}: {' '.join(explained['story'])}"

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
