"""Passes: a row for each round of work on a seed, and the tasks that bring that work to Redis."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Self

from crawler.entries import Requeue
from crawler.store.base import Storage
from crawler.store.crawls import CrawlState
from crawler.store.database import Row

_MOST_TAGS = 100
_KEPT_AT_LEAST_SECONDS = 86_400  # A `recrawl` that still runs will count them.


class PassState(StrEnum):
    """Where a pass stands."""

    RUNNING = "running"
    WAITING = "waiting"  # Redis has lost its seed's secrets, so the seed must be given again.
    FINISHED = "finished"


@dataclass(slots=True)
class Pass:
    """A stretch of time in which a seed has work. Its event, `seeds` and messages all read this."""

    seed_id: str
    number: int
    started_at: float
    state: str = PassState.RUNNING.value
    revisit: str = ""  # "all" or "due", if it fetches the seed's records again.
    revisited_at: float = 0  # When the latest pass that did so began, which may be this one.
    checks_store: int = 0  # Whether the store has the last word on which links are new.
    has_seen_all: int = 0  # Whether a task has gone through all records of its seed.
    has_asked_for_rest: int = 0  # For the records that its revisit has deferred.
    tags: str = ""  # Those that have asked for it, a line each. Each gets the event.
    last_task: int = 0
    counted_to: int = 0  # The last change that this pass, or else the one before, has counted.
    # The rest is set when it finishes.
    revision: int | None = None
    finished_at: float | None = None
    since: str = ""
    cursor: str = ""
    new: int = 0
    changed: int = 0
    gone: int = 0
    failed: int = 0
    left_out: int = 0
    parked: int = 0  # Those of the links left out that wait in Redis.
    of_other_seeds: int = 0
    owner_url: str | None = None  # The other seed that has the record of this seed's own URL.
    error: str = ""
    message_at: float | None = None  # When to try next, while a message about it is unsent.
    message_tries: int = 0
    message_sent_to: str = ""  # The places in NOTIFY_URLS of the services that have got it.

    @property
    def is_finished(self) -> bool:
        return self.state == PassState.FINISHED

    def events(self, seed_url: str, seed_tag: str | None) -> list[dict[str, object]]:
        counts = ("new", "changed", "gone", "failed", "left_out", "of_other_seeds")
        facts = {name: getattr(self, name) for name in (*counts, "error", "since", "cursor")}
        return [
            {"event": "finished", "seed": seed_url, "tag": tag, "pass": self.number} | facts
            for tag in self.tags.split("\n")[:-1] or [seed_tag or ""]
        ]


class Work(NamedTuple):
    """What a pass is asked to do. With nothing set, it only ends, and gives its event."""

    seed_id: str
    # Whether to fetch the seed's own URL: only if it is new to the crawl, or in any case.
    own_url: Literal["", "if new", "again"] = ""
    has_new_options: bool = False  # So the links that the old ones have parked are released.
    requeue: Requeue | None = None

    def to_json(self) -> str:
        return json.dumps(
            [self.own_url, self.has_new_options, self.requeue and self.requeue.fields()]
        )

    @classmethod
    def from_row(cls, row: Row) -> Self:
        own_url, has_new_options, requeue = json.loads(row["work"])
        return cls(
            row["seed_id"], own_url, has_new_options, requeue and Requeue.from_fields(requeue)
        )


_COLUMNS = [field.name for field in fields(Pass)]
_QUIET_ONES_KEPT = 10
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM passes WHERE crawl = ?"
IS_LATEST = """number = (SELECT max(number) FROM passes AS others
    WHERE others.crawl = passes.crawl AND others.seed_id = passes.seed_id)"""
IS_OPEN = f"state <> '{PassState.FINISHED}'"  # In the words of the index `passes_open`.


class StoredPasses:
    """The methods that take a `CrawlState` must be called within `StoredCrawl.change`."""

    def __init__(self, store: Storage) -> None:
        self._db = store.db
        self._crawl = store.crawl

    def ask(
        self,
        state: CrawlState,
        works: Sequence[Work],
        now: float,
        tags: Iterable[tuple[str, str]] = (),
    ) -> dict[str, Pass]:
        """Adds work to each seed's open pass, or to a new one. Returns those passes by seed.

        `tags` has a seed's id with each tag that wants the event.
        """
        latest = self.latest({w.seed_id for w in works})
        passes = dict[str, Pass]()
        tasks = []
        for work in works:
            if not work.seed_id:  # A subclass's own requests have no pass.
                tasks.append((self._crawl, state.next_task(), "", work.to_json()))
                continue
            current = passes.get(work.seed_id) or _open(work.seed_id, latest.get(work.seed_id), now)
            passes[work.seed_id] = current
            task = _joined(current, work)
            if current.state == PassState.WAITING:
                current.state = PassState.RUNNING.value
                task = task._replace(requeue=_lost_work(current, now))
            current.last_task = state.next_task()
            tasks.append((self._crawl, current.last_task, work.seed_id, task.to_json()))
        for seed_id, tag in tags:
            asking = passes[seed_id].tags.split("\n")
            if tag not in asking and len(asking) <= _MOST_TAGS:
                passes[seed_id].tags += f"{tag}\n"
        self.save(list(passes.values()))
        self._db.insert("tasks (crawl, number, seed_id, work)", tasks, "")
        revisited = (each.seed_id for each in passes.values() if each.revisit)
        sql = "UPDATE seeds SET due_at = NULL WHERE crawl = ? AND id IN (...)"
        self._db.query_each(sql, self._crawl, among=revisited)
        return passes

    def finish(self, state: CrawlState, ended: Sequence[tuple[Pass, float | None]]) -> None:
        """Saves passes with their counts, unless one has got more work since it was read.

        With each comes the time of its seed's next pass, if it has `every`.
        """
        latest = self.latest(each.seed_id for each, _ in ended)
        finished = []
        plans = []
        for each, due_at in ended:
            stored = latest.get(each.seed_id)
            if stored and not stored.is_finished and stored.last_task == each.last_task:
                each.state = PassState.FINISHED.value
                each.revision = state.next_revision()
                finished.append(each)
                plans += [(due_at, self._crawl, each.seed_id)] if due_at else []
        self.save(finished)
        # Most passes of a schedule find nothing, and would fill the table for HISTORY_DAYS.
        self._db.run_many(
            "DELETE FROM passes WHERE crawl = ? AND seed_id = ? AND number = ? AND revision <= ? "
            "AND new + changed + gone = 0 AND message_at IS NULL",
            (
                (self._crawl, each.seed_id, each.number - _QUIET_ONES_KEPT, state.published)
                for each in finished
            ),
        )
        sql = "DELETE FROM tasks WHERE crawl = ? AND seed_id IN (...)"
        self._db.query_each(sql, self._crawl, among=(each.seed_id for each in finished))
        # A retry, or the seed given again, does not put off a pass that is planned.
        sql = "UPDATE seeds SET due_at = coalesce(due_at, ?) WHERE crawl = ? AND id = ?"
        self._db.run_many(sql, plans)

    def save(self, passes: Sequence[Pass]) -> None:
        update = ", ".join(f"{name} = excluded.{name}" for name in _COLUMNS)
        self._db.insert(
            f"passes (crawl, {', '.join(_COLUMNS)})",
            [(self._crawl, *values) for values in map(attrgetter(*_COLUMNS), passes)],
            f"ON CONFLICT (crawl, seed_id, number) DO UPDATE SET {update}",
        )

    def set_waiting(self, seed_ids: Iterable[str]) -> None:
        sql = f"UPDATE passes SET state = ? WHERE crawl = ? AND {IS_OPEN} AND seed_id IN (...)"
        self._db.query_each(sql, PassState.WAITING.value, self._crawl, among=seed_ids)

    def ask_again(self, state: CrawlState, lost: Sequence[Pass], now: float) -> None:
        """Gives seeds their queue back, from the records that they have.

        An open pass keeps its tasks that fetch its seed's URL or retry, and one new task stands
        for the others. A finished pass gets a successor.
        """
        sql = "SELECT number, seed_id, work FROM tasks WHERE crawl = ? AND seed_id IN (...)"
        rows = self._db.query_each(sql, self._crawl, among=(each.seed_id for each in lost))
        self._db.run_many(
            "UPDATE tasks SET work = ? WHERE crawl = ? AND number = ?",
            (
                (_what_is_kept(Work.from_row(row)).to_json(), self._crawl, row["number"])
                for row in rows
            ),
        )
        passes = []
        tasks = []
        for each in lost:
            passes.append(current := _open(each.seed_id, each, now))
            current.has_seen_all = 1
            current.last_task = state.next_task()
            work = Work(each.seed_id, requeue=_lost_work(current, now))
            tasks.append((self._crawl, current.last_task, each.seed_id, work.to_json()))
        self.save(passes)
        self._db.insert("tasks (crawl, number, seed_id, work)", tasks, "")

    def latest(self, seed_ids: Iterable[str]) -> dict[str, Pass]:
        sql = f"{_SELECT} AND {IS_LATEST} AND seed_id IN (...)"
        rows = self._db.query_each(sql, self._crawl, among=seed_ids)
        return {row["seed_id"]: Pass(**row) for row in rows}

    def get(self, seed_id: str, number: int) -> Pass | None:
        return next(iter(self._select("seed_id = ? AND number = ?", seed_id, number)), None)

    def finished_after(self, revision: int, most: int) -> list[Pass]:
        return self._select(f"revision > ? ORDER BY revision LIMIT {most:d}", revision)

    def revision_before_latest(self, count: int) -> int:
        """Returns the revision after which so many passes have finished."""
        found = self._select(f"revision > 0 ORDER BY revision DESC LIMIT 1 OFFSET {count:d}")
        return (found[0].revision or 0) if found else 0

    def tasks_after(self, number: int, most: int) -> dict[int, Work]:
        sql = "SELECT number, seed_id, work FROM tasks WHERE crawl = ? AND number > ? "
        rows = self._db.query(f"{sql} ORDER BY number LIMIT {most:d}", self._crawl, number)
        return {row["number"]: Work.from_row(row) for row in rows}

    def count_waiting_seeds(self, queued: int) -> int:
        """Counts the seeds whose first work has not reached the queue."""
        sql = (
            "SELECT count(DISTINCT seed_id) AS n FROM tasks JOIN passes USING (crawl, seed_id) "
            "WHERE crawl = ? AND tasks.number > ? AND passes.number = 1 AND passes." + IS_OPEN
        )
        return int(self._db.query(sql, self._crawl, queued)[0]["n"])

    def is_revisiting_since(self, moment: float) -> bool:
        """Whether a revisit that began then, or earlier, still goes on."""
        running = f"{IS_OPEN} AND state = '{PassState.RUNNING}'"
        return bool(
            self._select(f"{running} AND revisit <> '' AND revisited_at <= ? LIMIT 1", moment)
        )

    def count_revisits_since(self, moment: float) -> dict[str, int]:
        """Sums up what the revisits that have ended since then have found."""
        [sums] = self._db.query(
            "SELECT sum(new) AS new, sum(changed) AS changed, sum(gone) AS gone FROM passes "
            "WHERE crawl = ? AND revisit <> '' AND finished_at >= ?",
            *(self._crawl, moment),
        )
        return {name: int(count or 0) for name, count in sums.items()}

    def inside_other_seeds(self, most: int) -> list[Pass]:
        return self._select(f"owner_url IS NOT NULL AND {IS_LATEST} LIMIT {most:d}")

    def claim_messages(self, now: float, until: float, most: int) -> list[Pass]:
        """Returns passes whose message is due. Nobody else gets them until that time."""
        if not self._select("message_at <= ? LIMIT 1", now):
            return []
        with self._db.transaction(f"messages:{self._crawl}"):
            due = self._select(f"message_at <= ? ORDER BY message_at LIMIT {most:d}", now)
            self.save([replace(each, message_at=until) for each in due])
        return due

    def next_message_at(self) -> float | None:
        due = self._select("message_at IS NOT NULL ORDER BY message_at LIMIT 1")
        return due[0].message_at if due else None

    def note_messages(self, passes: Sequence[Pass]) -> None:
        self._db.run_many(
            "UPDATE passes SET message_at = ?, message_tries = ?, message_sent_to = ? "
            "WHERE crawl = ? AND seed_id = ? AND number = ?",
            (
                (p.message_at, p.message_tries, p.message_sent_to, self._crawl, p.seed_id, p.number)
                for p in passes
            ),
        )

    def trim(self, before: float, state: CrawlState) -> None:
        """Deletes the passes that ended before that time, but for each seed's latest."""
        before = min(before, time.time() - _KEPT_AT_LEAST_SECONDS)
        self._db.query(
            "DELETE FROM passes WHERE crawl = ? AND finished_at < ? AND revision <= ? "
            f"AND message_at IS NULL AND NOT {IS_LATEST}",
            *(self._crawl, before, state.published),
        )
        sql = "DELETE FROM tasks WHERE crawl = ? AND seed_id = '' AND number <= ?"
        self._db.query(sql, self._crawl, state.queued)

    def _select(self, condition: str, *values: Any) -> list[Pass]:
        rows = self._db.query(f"{_SELECT} AND {condition}", self._crawl, *values)
        return [Pass(**row) for row in rows]


def _lost_work(current: Pass, now: float) -> Requeue:
    refetch: Any = current.revisit
    asked_at = current.revisited_at if refetch else now
    checks_store = bool(current.checks_store)
    return Requeue(current.seed_id, asked_at, refetch, relink=True, checks_store=checks_store)


def _open(seed_id: str, latest: Pass | None, now: float) -> Pass:
    if not latest:
        return Pass(seed_id, 1, now)
    if not latest.is_finished:
        return latest
    number = latest.number + 1
    counted_to = latest.counted_to
    return Pass(seed_id, number, now, revisited_at=latest.revisited_at, counted_to=counted_to)


def _joined(current: Pass, work: Work) -> Work:
    """Notes the work in its pass, and returns what is left of it. Two revisits are one."""
    if not (requeue := work.requeue):
        return work
    current.checks_store |= requeue.checks_store
    current.has_asked_for_rest |= requeue.refetch == "rest"
    current.has_seen_all |= requeue.refetch != "failures" and requeue.changed_after is None
    if requeue.refetch not in ("all", "due"):
        return work
    if current.revisit in ("all", requeue.refetch):
        return work._replace(requeue=replace(requeue, refetch="") if requeue.relink else None)
    current.revisit = requeue.refetch
    current.revisited_at = requeue.asked_at
    return work


def _what_is_kept(work: Work) -> Work:
    is_a_retry = work.requeue and work.requeue.refetch == "failures"
    return work if is_a_retry else work._replace(requeue=None)
