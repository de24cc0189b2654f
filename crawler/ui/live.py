"""What the live page can ask about a crawl, and how it can steer it."""

import math
import re
import shlex
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from typing import Any, Generic, Self, TypeVar
from urllib.parse import unquote

from crawler import urls
from crawler.api import explaining, forgetting, reading, revisits, seeding, status, steering
from crawler.api.context import Context
from crawler.api.left_out import with_sentences
from crawler.api.seed_list import Cause, SeedList
from crawler.entries import Failures
from crawler.errors import CrawlerError
from crawler.frontier.history import History
from crawler.holds import Hold
from crawler.omissions import Omission
from crawler.seeds.changes import Change
from crawler.seeds.options import Options
from crawler.seeds.seed import Seed
from crawler.store import reports
from crawler.store.passes import StoredPasses
from crawler.store.seeds import StoredSeeds
from crawler.ui.reader import PER_PAGE, NotFound, Query, ReaderView, offset_in
from crawler.utils.recent import Recent

_CHANGES_A_CALL = 200
_CHARACTERS_A_CALL = 4_000_000
_MOST_SEEDS = 10_000
_FORM_OPTIONS = ("scope", "depth", "max_pages", "delay", "every", "readers")
# How long a view of failures may look for the pages that link to them, and how long that holds.
_LINKING_SECONDS = 0.2
_LINKING_KEPT_SECONDS = 60
# The page has buttons for these.
_WORDS_FOR_THE_PAGE = {
    Cause.PAUSED: "press Resume",
    Cause.ALL_PAUSED: "the whole crawl is: press Resume",
    Cause.DROPPED: "press Bring back",
}
T = TypeVar("T")


class Conflict(CrawlerError):
    """Somebody else has changed the same thing meanwhile."""


class ThrottledCache(Generic[T]):
    """Keeps a slow count, so that counting takes no more than a twentieth of the time."""

    def __init__(self, count: Callable[[], T]) -> None:
        self._count = count
        self._latest: tuple[float, T] | None = None

    def get(self) -> T:
        latest = self._latest
        started = time.monotonic()
        if not latest or started > latest[0]:
            value = self._count()
            latest = self._latest = started + 20 * (time.monotonic() - started), value
        return latest[1]

    def forget(self) -> None:
        self._latest = None


class LiveView(ReaderView):
    """Serves a page that asks every second, with the functions that the commands use.

    It keeps a history, counts a large store only now and then, and indexes in the background. Any
    thread may call it.
    """

    is_read_only = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._stop = threading.Event()
        self._linking: Recent[tuple[str, bool], tuple[float, list[str], bool]] = Recent(5000)
        self._summary = ThrottledCache(partial(status.store_status, context))
        self._seeds = ThrottledCache(lambda: list(islice(SeedList(context), _MOST_SEEDS)))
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
        found = with_sentences(status.status(self._context, self._summary.get()))
        # Paused links still count as queued, so only the seeds can tell that nothing goes on.
        states = {seed.cause.state for seed in self._seeds.get()} if found["holds"] else set()
        return found | {
            "is_all_held": "paused" in states and not states & {"running", "waiting"},
            "history": History(self._context.frontier()).samples(),
            "flags": self._context.flags,
        }

    def changes(self, query: Query) -> dict[str, Any]:
        """Returns the next changes after a cursor or a time, the oldest first."""
        since = query.get("since", "")
        asked = since, query.get("seed", ""), query.get("tag", "")
        found: list[dict[str, Any]] = []
        size = 0
        for change in reading.changes(self._context, *asked, follow=False):
            if len(found) == _CHANGES_A_CALL or size > _CHARACTERS_A_CALL:
                return {"changes": found, "cursor": found[-1]["cursor"], "has_more": True}
            found.append(change)
            size += len(str(found[-1]))
        return {
            "changes": found,
            "cursor": found[-1]["cursor"] if found else since,
            "has_more": False,
        }

    def failures(self, query: Query) -> dict[str, Any]:
        """Returns a page of failures.

        `retried` has the keys of those whose outcome the page waits for.
        """
        is_patient = "whole" in query
        now = time.monotonic()
        with self._store() as store:
            page = reports.failures(
                store, query.get("error", ""), offset_in(query), query.get("match", "").strip()
            )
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
        part = query.get("match", "").strip().casefold()
        start = offset_in(query)
        every = [seed.as_dict(_WORDS_FOR_THE_PAGE.get(seed.cause)) for seed in self._seeds.get()]
        chosen = [seed for seed in every if part in _words_of(seed).casefold()]
        chosen.sort(key=lambda seed: seed["url"])
        holds = steering.holds(self._context)
        is_all_paused = steering.is_paused(self._context)
        shown = []
        for seed in chosen[start : start + PER_PAGE]:
            own = [hold for hold in holds if hold.covers_seed(seed["url"], seed["id"])]
            paused_by = {
                "seed": any(hold.kind == "seed" and not hold.is_drop for hold in own),
                "hosts": [hold.target for hold in own if hold.kind == "host"],
                "all": is_all_paused,
            }
            shown.append(seed | {"paused_by": paused_by})
        page = {"total": len(chosen), "per_page": PER_PAGE, "is_cut": len(every) == _MOST_SEEDS}
        return page | {"seeds": shown}

    def add_seed(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Adds a seed as `crawler seed` does."""
        seed = Seed.checked(options)
        given = seeding.Given(iter([seed]), True, {}, [], [])
        if rejected := (result := seeding.seed(self._context, given))["rejected"]:
            raise CrawlerError(rejected[0]["error"])
        self._seeds.forget()
        return {"id": seed.id, "url": seed.url, "workers": result["workers"]}

    def seed_form(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Adds a seed, or saves one that is `edited`. Its `outcome` says what has come of that."""
        context = self._context
        typed = {name: fields[name] for name in _FORM_OPTIONS if fields.get(name) not in (None, "")}
        if is_edited := bool(fields.get("edited")):
            old: Seed | None = self._steered({"id": fields["edited"]})
            assert old
            asked = _edits_of(old, typed, fields.get("was", {}))
        else:
            given = seeding.read_seed({"url": fields.get("url", "")} | typed, {})
            old = seeding.find_seed(context, given.id)
            asked = given.model_dump(include=given.model_fields_set)
        new = seeding.read_seed((old.model_dump(exclude_defaults=True) if old else {}) | asked, {})
        changes = Change(old, new).describe() if old else ""
        outcome = "saved" if is_edited else "added"
        if old and not is_edited:  # Whoever adds it again wants it crawled.
            outcome = "again" if self._has_finished(old) else "under way"
        if changes or not old:
            self.add_seed(new.model_dump(include=new.model_fields_set))
        if not is_edited:
            drop = Hold(Omission.DROP, "seed", new.id)
            steering.remove_holds(context, [h for h in steering.holds(context) if h == drop])
        if outcome == "again":
            revisits.ask_for_pass(context, new.id)
        return self._prospects(new) | {"outcome": outcome, "changes": changes}

    def recrawl(self, fields: Query) -> dict[str, Any]:
        revisits.ask_for_pass(self._context, (seed := self._steered(fields)).id)
        return self._prospects(seed)

    def forget(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        url = self._url_of(seed_id := fields["id"])
        found = forgetting.forget(self._context, url, False, fields.get("dry_run", False), seed_id)
        self._seeds.forget()
        self._summary.forget()
        return {"url": url, "records": found["records"], "files": found["files"]}

    def pause(self, fields: Query) -> dict[str, Any]:
        if "id" not in fields:
            self._seeds.forget()
            return {"changed": steering.set_paused(self._context, True)}
        hold = Hold(Omission.PAUSE, "seed", self._steered(fields).id)
        return {"changed": steering.add_holds(self._context, [hold])}

    def resume(self, fields: Query) -> dict[str, Any]:
        """Resumes the whole crawl, a `host`, or one seed. For that, it undoes a drop too."""
        self._seeds.forget()
        if not fields.keys() & {"id", "host"}:
            return {"changed": steering.set_paused(self._context, False)}
        chosen = ("seed", self._steered(fields).id) if "id" in fields else ("host", fields["host"])
        lifted = [h for h in steering.holds(self._context) if (h.kind, h.target) == chosen]
        return {"links": steering.remove_holds(self._context, lifted)}

    def drop(self, fields: Query) -> dict[str, Any]:
        hold = Hold(Omission.DROP, "seed", self._steered(fields).id)
        return {"links": steering.add_drops(self._context, [hold])}

    def retry(self, fields: Query) -> dict[str, Any]:
        """Retries one failure by its `key`, those with an `error`, all, or a parked `pattern`."""
        context = self._context
        hold = None
        if "pattern" in fields:
            queued = revisits.release_patterns(context, lambda text: text == fields["pattern"])
        else:
            key = str(fields.get("key") or "")
            error = str(fields.get("error") or "")
            chosen = Failures(key=key) if key else Failures(error=error)
            queued, hold = revisits.retry_failures(context, chosen)
        return {
            "queued": queued,
            "workers": status.count_workers(context),
            "held": self._hold_on(hold),
        }

    def _prospects(self, seed: Seed) -> dict[str, Any]:
        """Says whether the seed's URLs will be fetched now."""
        self._seeds.forget()
        holds = steering.holds(self._context)
        hold = next((each for each in holds if each.applies_to(seed.url, seed.id)), None)
        workers = status.count_workers(self._context)
        return {"url": seed.url, "workers": workers, "held": self._hold_on(hold)}

    def _has_finished(self, seed: Seed) -> bool:
        with self._store() as store:
            return any(each.is_finished for each in StoredPasses(store).latest([seed.id]).values())

    def _url_of(self, seed_id: str) -> str:
        """Finds a seed even if Redis has lost its password."""
        with self._store() as store:
            row = StoredSeeds(store).get([seed_id]).get(seed_id)
        return row.url if row else self._steered({"id": seed_id}).url

    def _hold_on(self, hold: Hold | None) -> str | None:
        """Says why some URLs will not be fetched now, if that is so."""
        if not (hold and (name := steering.named_holds(self._context).get(hold))):
            is_paused = steering.is_paused(self._context)
            return "the whole crawl is paused: press Resume" if is_paused else None
        if hold.kind == "text":
            return f"{name} is dropped: `crawler retry {shlex.quote(name)}` undoes that"
        if hold.is_drop:
            return f"{name} is dropped: press Bring back under Seeds"
        return f"{name} is paused: press Resume under Seeds"

    def _steered(self, fields: Query) -> Seed:
        if not (seed := seeding.find_seed(self._context, str(fields.get("id", "")))):
            raise NotFound("there is no such seed")
        self._seeds.forget()
        return seed

    def _why_not(self, query: Query) -> str:
        if "url" not in query:
            return super()._why_not(query)
        explained = explaining.explain(self._context, query["url"])
        return f"{explained['url']}: {' '.join(explained['story'])}"

    def _sample(self) -> None:
        history = History(self._context.frontier())
        while not self._stop.wait(0.5):
            history.take_sample_if_due()


def _edits_of(seed: Seed, typed: Mapping[str, Any], was: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options that a person has changed in a form which showed them as they `was`."""
    new, shown = (Options.checked({n: v.get(n) for n in _FORM_OPTIONS}) for v in (typed, was))
    edited = [name for name in _FORM_OPTIONS if getattr(new, name) != getattr(shown, name)]
    for name in edited:
        if (now := getattr(seed, name)) not in (getattr(shown, name), getattr(new, name)):
            raise Conflict(
                f"Nothing was saved: meanwhile, {name} has been set to "
                f"{'its default' if now is None else now}. Press Edit to see the seed as it is now."
            )
    return {name: getattr(new, name) for name in edited}


def _words_of(seed: Mapping[str, Any]) -> str:
    """Returns what the filter of seeds looks at."""
    spellings = seed["url"], unquote(urls.readable(seed["url"]))
    return " ".join([*spellings, seed["state"], seed["options"].get("tag", "")])
