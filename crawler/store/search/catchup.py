"""Work that readers do for the records written since the last reader, so that workers need not."""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple

from crawler.store.base import Storage
from crawler.store.database import Row, placeholders
from crawler.store.filters import IS_REQUISITE, IS_SITEMAP
from crawler.store.search import documents, duplicates
from crawler.store.search.engines import index_of

LOCK = "catch-up:"  # With a crawl's name. Its holder may change the index and the sketches.
# The values of a record's `stage`.
_NEITHER = 0
_ONLY_MARKED = 1
_ONLY_SEARCHABLE = -1
_BOTH = 2
# A commit rewrites every page that it touches, and a few rows already touch most of an index.
_BATCH_ROWS = 2000
_BATCH_CHARACTERS = 2_000_000
_IS_FOR_MACHINES = f"({IS_REQUISITE} OR {IS_SITEMAP})"


class Goal(NamedTuple):
    """Something that every record needs once. Neither goal waits for the other."""

    stages: dict[int, int]  # Those that lack it, and what each becomes.
    prepare: Callable[[Storage, Row], Any]  # The slow part, for which nothing is locked.
    save: Callable[[Storage, dict[int, Any]], None]  # What was prepared, by record id.


MARKED = Goal(
    {_NEITHER: _ONLY_MARKED, _ONLY_SEARCHABLE: _BOTH}, duplicates.prepare, duplicates.link_copies
)
SEARCHABLE = Goal(
    {_NEITHER: _ONLY_SEARCHABLE, _ONLY_MARKED: _BOTH},
    lambda store, row: documents.prepare(row),
    lambda store, prepared: index_of(store.db).update(prepared),
)


def backlog(store: Storage, goal: Goal) -> int:
    """Returns how many records lack it."""
    sql = "SELECT count(*) AS n FROM records WHERE crawl = ? AND stage < 2 AND stage IN (?, ?)"
    return int(store.db.query(sql, store.crawl, *goal.stages)[0]["n"])


def catch_up(store: Storage, goal: Goal) -> Iterator[int]:
    """Yields the records done after each short transaction. Workers write in between."""
    newest = store.db.query("SELECT max(id) AS id FROM records")[0]["id"] or 0
    while ids := _next_batch(store, goal, newest):
        _advance(store, goal, ids)
        yield len(ids)


def _next_batch(store: Storage, goal: Goal, newest: int) -> list[int]:
    # So SQLite reads the index in its order. With `stage = ?`, it would sort all that is behind.
    sql = (
        "SELECT id, stage, weight FROM records WHERE crawl = ? AND stage < 2 AND stage >= ? "
        f"ORDER BY stage, id LIMIT {_BATCH_ROWS}"
    )
    rows = [
        row
        for stage in goal.stages
        for row in store.db.query(sql, store.crawl, stage)
        if row["stage"] == stage and row["id"] <= newest
    ]
    ids = []
    characters = 0
    for row in sorted(rows, key=itemgetter("id"))[:_BATCH_ROWS]:
        ids.append(row["id"])
        if (characters := characters + row["weight"]) > _BATCH_CHARACTERS:
            break
    return ids


def _advance(store: Storage, goal: Goal, ids: list[int]) -> None:
    chosen = f"FROM records WHERE id IN ({placeholders(ids)}) ORDER BY id"
    columns = "id, digest, change, changed_at, modified, kind, url, title, extra, content, "
    columns += f"{_IS_FOR_MACHINES} AS is_for_machines"
    rows = store.db.query(f"SELECT {columns} {chosen}", *ids)
    prepared = {_version(row): goal.prepare(store, row) for row in rows}
    with store.db.transaction(LOCK + store.crawl):
        # Meanwhile, a worker may have changed a record, or another reader may have done it.
        due = [
            row
            for row in store.db.query(f"SELECT id, digest, change, stage {chosen}", *ids)
            if row["stage"] in goal.stages and _version(row) in prepared
        ]
        if due:
            goal.save(store, {row["id"]: prepared[_version(row)] for row in due})
        store.db.run_many(
            "UPDATE records SET stage = ? WHERE id = ? AND digest = ? AND change = ?",
            ((goal.stages[row["stage"]], *_version(row)) for row in due),
        )


def _version(row: Row) -> tuple[int, bytes, str]:
    return row["id"], bytes(row["digest"]), row["change"]
