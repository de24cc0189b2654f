"""A crawl's own row: who it is, how far it has got, and what a person has paused or dropped."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, fields

from crawler.holds import Hold
from crawler.omissions import Omission
from crawler.store.base import Storage
from crawler.store.database import Statement


@dataclass(slots=True)
class CrawlState:
    """The counters by which Redis follows the store. docs/architecture.md describes their use."""

    id: str  # Random. A copy of the store has the same, and `reset` gives a new one.
    # Each change to a seed, and each end of a pass, takes the next revision.
    revision: int = 0
    published: int = 0  # Redis has confirmed all up to this revision.
    last_task: int = 0
    queued: int = 0  # Redis has confirmed all tasks up to this one.
    steering: int = 0  # Counts the changes to pauses and drops.
    is_paused: int = 0
    # Each worker that joins adds one, with a new stamp. An earlier copy of the store lacks it.
    joins: int = 0
    join_stamp: str = ""
    # The files that belong to it: their marker's id, and where they were last used.
    files_id: str = ""
    files_place: str = ""
    # The latest `recrawl`.
    recrawl_at: float = 0
    recrawl_of_all: str = ""  # "all" or "due", if it named no seed.
    recrawl_after: str | None = None  # The last seed whose pass it has begun. None once all have.

    def next_revision(self) -> int:
        self.revision += 1
        return self.revision

    def next_task(self) -> int:
        self.last_task += 1
        return self.last_task


_COLUMNS = [field.name for field in fields(CrawlState)]


class StoredCrawl:
    """Reads and changes that row. All changes to seeds, passes and holds go through `change`."""

    def __init__(self, store: Storage) -> None:
        self._db = store.db
        self._crawl = store.crawl

    def find(self) -> CrawlState | None:
        sql = f"SELECT {', '.join(_COLUMNS)} FROM crawls WHERE crawl = ?"
        return next((CrawlState(**row) for row in self._db.query(sql, self._crawl)), None)

    def state(self) -> CrawlState:
        """Returns the row, and creates it for a new crawl."""
        while not (state := self.find()):
            row = self._crawl, *astuple(CrawlState(secrets.token_hex(8)))
            into = f"crawls (crawl, {', '.join(_COLUMNS)})"
            self._db.insert(into, [row], "ON CONFLICT DO NOTHING")
        return state

    @contextmanager
    def change(self, *more_locks: str) -> Iterator[CrawlState]:
        """Runs a short transaction, one at a time for the crawl, and saves the state at its end.

        Workers store records meanwhile.
        """
        with self._db.transaction(f"control:{self._crawl}", *more_locks):
            yield (state := self.state())
            self._db.commit(self._saving(state))

    def save(self, state: CrawlState) -> None:
        """Writes the state, within a transaction that keeps all other writers out."""
        sql, values = self._saving(state)
        self._db.query(sql, *values)

    def _saving(self, state: CrawlState) -> Statement:
        columns = ", ".join(f"{name} = ?" for name in _COLUMNS)
        return f"UPDATE crawls SET {columns} WHERE crawl = ?", (*astuple(state), self._crawl)

    def renew(self) -> None:
        """Makes it a new crawl, which keeps only its files."""
        with self.change() as state:
            fresh = CrawlState(secrets.token_hex(8))
            for name in set(_COLUMNS) - {"files_id", "files_place"}:
                setattr(state, name, getattr(fresh, name))

    def holds(self) -> list[Hold]:
        """Returns those in force. The pause of a part that is dropped waits for that to end."""
        sql = "SELECT reason, kind, target FROM holds WHERE crawl = ? ORDER BY 1, 2, 3"
        rows = self._db.query(sql, self._crawl)
        holds = [Hold(Omission(row["reason"]), row["kind"], row["target"]) for row in rows]
        waiting = {hold.as_pause for hold in holds if hold.is_drop}
        return [hold for hold in holds if hold not in waiting]

    def steer(self, state: CrawlState, add: Iterable[Hold], remove: Iterable[Hold]) -> None:
        """Adds and removes pauses and drops. Call it within `change`."""
        state.steering += 1
        self._db.insert(
            "holds (crawl, label, reason, kind, target)",
            [(self._crawl, hold.label, hold.reason.value, hold.kind, hold.target) for hold in add],
            "ON CONFLICT DO NOTHING",
        )
        sql = "DELETE FROM holds WHERE crawl = ? AND label = ?"
        self._db.run_many(sql, ((self._crawl, hold.label) for hold in remove))

    def note_lost_links(self) -> None:
        """Notes that Redis has lost what the present drops have set aside."""
        self._db.query("UPDATE holds SET has_lost_links = 1 WHERE crawl = ?", self._crawl)

    def has_lost_links(self, holds: Iterable[Hold]) -> bool:
        sql = "SELECT 1 FROM holds WHERE crawl = ? AND has_lost_links = 1 AND label IN (...)"
        return bool(self._db.query_each(sql, self._crawl, among=(hold.label for hold in holds)))
