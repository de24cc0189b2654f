"""Makes sure that Redis, the store and the files belong together, before any of them is used.

| Redis                                       | What happens                               |
|---------------------------------------------|--------------------------------------------|
| fits the store                              | Nothing.                                   |
| has lost its latest state                   | The store publishes that again.            |
| is empty                                    | It is rebuilt from the store.              |
| knows of more than the store, as of a backup| It is emptied, and rebuilt from the store. |
| belongs to another store                    | This one is refused.                       |
"""

import time
from enum import Enum, auto
from pkgutil import resolve_name

from crawler.errors import Mismatch
from crawler.frontier.crawl import HANDOVER, NO_STORE, STORE, Frontier
from crawler.frontier.progress import Progress, ProgressNotes
from crawler.frontier.seeds import SeedRegistry
from crawler.store import file_marker
from crawler.store.changes import ChangeLog, Cursor, new_stamp
from crawler.store.crawls import CrawlState, StoredCrawl
from crawler.store.records import Store
from crawler.sync import rebuilding

_LOOK_SECONDS = 0.02
# How long to wait for a worker's word that it has this store: if all looks well, and if not.
_QUICK_SECONDS = 1
_PATIENT_SECONDS = 15
_HOW_TO_SHARE = (
    "All nodes and commands of a crawl need the same STORE_URL and FILES_STORE: PostgreSQL and a "
    "shared folder or S3, or on one machine the same CRAWL_DIR. `crawler copy --merge` adds one "
    "store's records to another, and `crawler reset` starts over"
)


class Fit(Enum):
    """How Redis stands to a store."""

    GOOD = auto()
    REDIS_BEHIND = auto()
    REDIS_EMPTY = auto()  # Or a part of it is.
    STORE_BEHIND = auto()  # Or it has had another history since it was copied.
    OTHER_STORE = auto()


class Pairing:
    """Compares Redis with a store, and mends what can be mended."""

    def __init__(self, frontier: Frontier, store: Store) -> None:
        self._frontier = frontier
        self._store = store
        self._notes = ProgressNotes(frontier)
        self._crawl = StoredCrawl(store)
        frontier.needs_store = True

    def examine(self) -> tuple[Fit, Progress, CrawlState]:
        # Each goes on while it is read. So the one that seems to lag is always read last.
        progress = self._notes.read()
        state = self._crawl.state()
        if progress.store_id not in (None, NO_STORE, state.id):
            return Fit.OTHER_STORE, progress, state
        if progress.store_id == state.id and self._is_ahead(progress, state):
            return Fit.STORE_BEHIND, progress, state
        if _lags(progress, state):
            progress = self._notes.read()
        if progress.store_id != state.id or progress.queued is None:
            return Fit.REDIS_EMPTY, progress, state
        return (Fit.REDIS_BEHIND if _lags(progress, state) else Fit.GOOD), progress, state

    def mend(self, starts_over: bool = False) -> str | None:
        """Makes Redis fit the store, or raises Mismatch. Returns a note if that has lost anything.

        With `starts_over`, an empty Redis gets nothing of what the store has crawled.
        """
        if self.examine()[0] is Fit.GOOD:
            return None
        frontier = self._frontier
        store = self._store
        with frontier.locked():
            fit, progress, _ = self.examine()
            if progress.store_id == HANDOVER:
                if resolve_name("crawler.upgrade.handover:hand_over")(frontier, store):
                    return None
                fit, progress, _ = self.examine()
            if fit in (Fit.OTHER_STORE, Fit.STORE_BEHIND):
                self._check_takeover(fit)
            if fit is Fit.REDIS_BEHIND:
                return rebuilding.catch_up(frontier, store, progress)
            if fit is Fit.GOOD:
                return None
            if starts_over:
                rebuilding.start_over(frontier, store, progress)
                return None
            return rebuilding.rebuild(frontier, store, progress, fit is Fit.STORE_BEHIND)

    def check_files(self) -> None:
        has_workers = bool(self._frontier.pulse().workers)
        file_marker.check_files(self._store, has_workers)

    def note_join(self) -> None:
        """Leaves a trace in the store and in Redis, which an earlier copy of the store lacks."""
        with self._crawl.change() as state:
            state.joins += 1
            state.join_stamp = new_stamp()
        note = self._notes.advance("joins", state.joins, join_stamp=state.join_stamp, probe="")
        self._frontier.redis.one(note)

    def probe(self, seconds: float = _QUICK_SECONDS) -> bool:
        """Asks a running worker to leave a trace in its store, so that a mere copy of that shows.

        Returns whether any worker that is paired with its own store is still running.
        """
        deadline = time.monotonic() + seconds
        joins = None
        while True:
            meta, workers = self._frontier.pulse()
            if not any(worker.get("is_paired") for worker in workers):
                return False
            if joins is None:
                joins = meta.get("joins", "")
                self._frontier.switch("probe", True)
            elif meta.get("joins", "") != joins or time.monotonic() > deadline:
                return True
            time.sleep(_LOOK_SECONDS)

    def _is_ahead(self, progress: Progress, state: CrawlState) -> bool:
        """Whether Redis knows of something that this store has never had."""
        own = {"revision": state.revision, "tasks": state.last_task, "steering": state.steering}
        if any(progress.counter(name) > number for name, number in own.items()):
            return True
        joins = progress.counter("joins")
        stamp = progress.meta.get("join_stamp", "")
        if joins > state.joins or (joins == state.joins and stamp != state.join_stamp):
            return True
        cursor = Cursor(progress.counter("changes"), progress.meta.get("changes_stamp", ""))
        return not ChangeLog(self._store).has_passed(cursor)

    def _check_takeover(self, fit: Fit) -> None:
        """Raises unless Redis may be given to this store, at the cost of what it has."""
        frontier = self._frontier
        if fit is Fit.OTHER_STORE and (is_in_use(frontier.open()) or self.probe(_PATIENT_SECONDS)):
            raise other_store(frontier, self._store.db.label)
        if fit is Fit.STORE_BEHIND and self.probe(_PATIENT_SECONDS):
            raise Mismatch(
                f"the store at {self._store.db.label} is only a copy of the one that the running "
                f"workers of crawl {self._store.crawl!r} use. {_HOW_TO_SHARE}"
            )


def is_in_use(frontier: Frontier) -> bool:
    """Whether Redis belongs to a store, and has had seeds or URLs from it."""
    is_bound = frontier.meta.get(STORE) not in (None, NO_STORE, HANDOVER)
    return is_bound and bool(SeedRegistry(frontier).count() or frontier.tally().admitted)


def other_store(frontier: Frontier, label: str) -> Mismatch:
    """Returns the error for a store that is not the one that Redis belongs to."""
    crawl = frontier.config.crawl_name
    done = frontier.tally().done
    its_own = frontier.meta.get("store_label", "the one that its workers have used")
    lacking = (
        f" Redis has done {done:,} URLs, and this store has no records of them." if done else ""
    )
    return Mismatch(
        f"the store at {label} is not the store of crawl {crawl!r}, which is {its_own}.{lacking} "
        f"{_HOW_TO_SHARE}"
    )


def _lags(progress: Progress, state: CrawlState) -> bool:
    """Whether Redis lacks something that it has once confirmed."""
    return progress.counter("revision") < state.published or (progress.queued or 0) < state.queued
