"""Each seed of a crawl, with its options, its counts, and why it has stopped."""

from collections.abc import Iterator
from enum import Enum
from typing import Any, NamedTuple

from crawler import urls
from crawler.api.context import Context
from crawler.frontier.holds import Holds
from crawler.frontier.parking import Parking
from crawler.frontier.passes import Passes
from crawler.frontier.seeds import SeedRegistry
from crawler.frontier.waits import waits_for
from crawler.holds import Hold
from crawler.items import iso_time
from crawler.omissions import Omission
from crawler.seeds.changes import shown_options
from crawler.seeds.seed import Seed
from crawler.store import reports
from crawler.store.passes import Pass, PassState, StoredPasses
from crawler.store.seeds import StoredSeed, StoredSeeds
from crawler.sync.seeds import whole_seeds


class Cause(Enum):
    """Why a seed is in its state. In the words, {} stands for a detail."""

    # fmt: off
    DROPPED    = "dropped",  "`crawler retry` brings it back"
    PAUSED     = "paused",   "`crawler resume` goes on"
    ALL_PAUSED = "paused",   "the whole crawl is: `crawler resume` goes on"
    NO_WORKER  = "waiting",  "no worker is running: `crawler run` starts some"
    NO_WORK    = "waiting",  "no worker can work: {}"
    WAITING    = "waiting",  "{}"
    RUNNING    = "running",  "{}"
    MAX_PAGES  = "stopped",  "max_pages is reached, and {} more are parked: raise it"
    NOFOLLOW   = "stopped",  "its page says nofollow: --no-robots-meta follows its links"
    FAILED     = "failed",   "{}"
    OTHER_SEED = "finished", "its URL is stored under the seed {}"
    NO_RECORD  = "finished", "its URL is parked or forgotten"
    DEPTH      = "finished", "depth {} is reached"
    FINISHED   = "finished", ""
    # fmt: on

    def __init__(self, state: str, words: str) -> None:
        self.state = state
        self.words = words


class ListedSeed(NamedTuple):
    """A seed and where it stands."""

    facts: dict[str, Any]
    cause: Cause
    detail: str = ""

    def as_dict(self, words: str | None = None) -> dict[str, Any]:
        """Returns what `seeds --json` prints. `words` stand in for those of its cause."""
        why = (words or self.cause.words).format(self.detail) or None
        return self.facts | {"state": self.cause.state, "why": why}


class SeedList:
    """Counts once, for all seeds."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._frontier = frontier = context.paired_frontier()
        registry = SeedRegistry(frontier)
        self._pushed = {seed.id: seed for seed in registry.waiting()}
        self._holds = Holds(frontier).all()
        self._refused = registry.refused()
        self._parked = {parked.label: parked.links for parked in Parking(frontier).summary()}
        self._queued = Passes(frontier).open_entries()
        workers = frontier.pulse().workers
        self._problems = [worker["problem"] for worker in workers]
        self._warning = next(
            (f"a worker says: {w['warning']}" for w in workers if w["warning"]), ""
        )
        with context.store(create=True) as store:
            self._records = reports.by_seed(store)
            self._errors = reports.seed_errors(store)

    def __iter__(self) -> Iterator[ListedSeed]:
        for seed in self._pushed.values():
            yield self._listed(seed.id, seed.url, shown_options(seed), None, None)
        with self._context.store() as store:
            for batch in StoredSeeds(store).batches():
                whole = whole_seeds(self._frontier, batch)
                latest = StoredPasses(store).latest(row.id for row in batch)
                for row in (row for row in batch if row.id not in self._pushed):
                    yield self._stored(row, whole.get(row.id), latest.get(row.id))

    def _stored(self, row: StoredSeed, seed: Seed | None, latest: Pass | None) -> ListedSeed:
        if seed:
            return self._listed(row.id, row.url, shown_options(seed), latest, row.due_at)
        listed = self._listed(row.id, row.url, {}, latest, None)
        if listed.cause in (Cause.DROPPED, Cause.PAUSED):
            return listed
        return listed._replace(cause=Cause.WAITING, detail=row.why_unusable)

    def _listed(
        self,
        seed_id: str,
        url: str,
        options: dict[str, Any],
        latest: Pass | None,
        due: float | None,
    ) -> ListedSeed:
        facts = {
            "id": seed_id,
            "url": url,
            "options": options,
            "records": self._records.get(seed_id, {}),
            "queued": self._queued[seed_id],
            "pass": latest and _about(latest),
            "next_pass": iso_time(due) if due else None,
            "refused": self._refused.get(seed_id, {}),
        }
        return ListedSeed(facts, *self._cause(seed_id, url, options, latest))

    def _cause(
        self, seed_id: str, url: str, options: dict[str, Any], latest: Pass | None
    ) -> tuple[Cause, str]:
        if Hold(Omission.DROP, "seed", seed_id) in self._holds:
            return Cause.DROPPED, ""
        if any(hold.covers_seed(url, seed_id) for hold in self._holds):
            return Cause.PAUSED, ""
        if latest and latest.state == PassState.WAITING:
            return Cause.WAITING, "it was rejected: `crawler status` says why"
        if not (latest and latest.is_finished) or self._queued[seed_id]:
            return self._cause_with_work(seed_id, url)
        if links := self._parked.get(Omission.MAX_PAGES.label(seed_id)):
            return Cause.MAX_PAGES, f"{links:,}"
        if seed_id in self._errors:
            return Cause.FAILED, self._errors[seed_id]
        if latest.owner_url:
            return Cause.OTHER_SEED, latest.owner_url
        if not (records := self._records.get(seed_id)):
            return Cause.NO_RECORD, ""
        refused = self._refused.get(seed_id, {})
        if Omission.NOFOLLOW in refused and records.get("page") == 1:
            return Cause.NOFOLLOW, ""
        if Omission.DEPTH in refused:
            return Cause.DEPTH, str(options.get("depth"))
        return Cause.FINISHED, ""

    def _cause_with_work(self, seed_id: str, url: str) -> tuple[Cause, str]:
        if "paused" in self._frontier.meta:
            return Cause.ALL_PAUSED, ""
        if not self._problems:
            return Cause.NO_WORKER, ""
        if all(self._problems):
            return Cause.NO_WORK, self._problems[0]
        if not self._queued[seed_id]:
            return Cause.WAITING, "for a worker to start or end its pass"
        troubles = waits_for(self._frontier, [urls.host(url)])
        return Cause.RUNNING, troubles[0]["message"] if troubles else self._warning


def _about(latest: Pass) -> dict[str, Any] | None:
    """Returns the seed's latest pass. A finished one has the counts of its event."""
    if not latest.number:  # It only holds the place up to which changes have been counted.
        return None
    about = {
        "number": latest.number,
        "state": latest.state,
        "started_at": iso_time(latest.started_at),
    }
    if not latest.finished_at:
        return about
    counts = {name: getattr(latest, name) for name in ("new", "changed", "gone", "failed")}
    return about | {"finished_at": iso_time(latest.finished_at)} | counts
