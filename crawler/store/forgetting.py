"""Deletes seeds and records, with their history, their index entries and their bytes.

Each transaction does a bounded amount of work, so that workers go on storing in between.
"""

import math
from collections.abc import Sequence

from crawler.items import DIRECTORY, UNSTORED
from crawler.seeds.readers import NO_SERVER
from crawler.store import erasing
from crawler.store.base import DELETING, Storage
from crawler.store.changes import FORGOTTEN, ChangeLog, Line, new_stamp
from crawler.store.crawls import StoredCrawl
from crawler.store.database import placeholders
from crawler.store.jobs import StoredJobs
from crawler.store.passes import StoredPasses
from crawler.store.search import catchup, duplicates
from crawler.store.search.engines import index_of
from crawler.store.seeds import StoredSeeds

_LINES_AT_A_TIME = 20_000
_BLANK = "key = ?, tag = NULL, kind = '', change = '', diff = NULL"
_PURGING_SECONDS = 1
_ROWS_AT_A_TIME = 200


def forget_seeds(store: Storage, seed_ids: Sequence[str]) -> None:
    """Marks seeds as forgotten, and deletes their passes. Their later records are refused."""
    seeds = StoredSeeds(store)
    with StoredCrawl(store).change(DELETING) as state:
        forgotten = list(seeds.get(seed_ids).values())
        for seed in forgotten:
            seed.is_forgotten = 1
            seed.checked_by = seed.checked_by and NO_SERVER  # Its records are deleted only later.
            seed.lacks = ""
            seed.secrets_stamp = ""
            seed.options = seed.tag = seed.due_at = None
        seeds.save(state, forgotten)
        for table in ("passes", "tasks"):
            sql = f"DELETE FROM {table} WHERE crawl = ? AND seed_id IN (...)"
            store.db.query_each(sql, store.crawl, among=seed_ids)
    sql = "DELETE FROM held WHERE crawl = ? AND seed_id IN (...)"
    store.db.query_each(sql, store.crawl, among=seed_ids)


def delete_records(store: Storage, keys: Sequence[bytes], now: float | None = None) -> None:
    """Deletes a few records. With `now`, the log tells its readers. Call `sweep` after the last."""
    db = store.db
    own = f"crawl = ? AND key IN ({placeholders(keys)})"
    while _delete_old_bytes(store, own, store.crawl, *keys):
        pass
    with db.transaction(DELETING, catchup.LOCK + store.crawl):
        if db.dialect == "sqlite":
            db.query("PRAGMA secure_delete = ON")
        columns = "id, key, kind, url, seed_id, tag, sha256, has_bytes"
        rows = db.query(f"DELETE FROM records WHERE {own} RETURNING {columns}", store.crawl, *keys)
        if ids := [row["id"] for row in rows]:
            index_of(db).update(dict.fromkeys(ids))
            duplicates.forget(store, ids)
            db.query_each("DELETE FROM confirmations WHERE id IN (...)", among=ids)
        # A line keeps its number and its stamp, since a reader's cursor may name it.
        db.query(
            f"UPDATE changes SET {_BLANK} WHERE {own} AND diff IS NOT NULL", b"", store.crawl, *keys
        )
        hashes = [row["sha256"] for row in rows if row["has_bytes"]]
        for table in ("old_bytes", "held"):
            deleted = db.query(
                f"DELETE FROM {table} WHERE {own} RETURNING sha256", store.crawl, *keys
            )
            hashes += (row["sha256"] for row in deleted if row["sha256"])
        unused = erasing.list_unused(store, hashes)
        lines = [
            Line(b"", row["seed_id"], row["tag"], now, "", FORGOTTEN, url=row["url"])
            for row in rows
            if now is not None and row["kind"] not in (DIRECTORY, UNSTORED)
        ]
        ChangeLog(store).commit(lines)
    erasing.delete_listed(store, unused)


def blank_changes(store: Storage, seed_id: str) -> None:
    """Empties the lines of a forgotten seed whose records are deleted. They still have its tag."""
    is_left = (
        f"crawl = ? AND seed_id = ? AND number > ? AND change NOT IN ('', '{FORGOTTEN}') AND NOT "
        "EXISTS (SELECT 1 FROM records WHERE crawl = changes.crawl AND key = changes.key)"
    )
    some = f"SELECT number FROM changes WHERE {is_left} ORDER BY number LIMIT {_LINES_AT_A_TIME}"
    sql = f"UPDATE changes SET {_BLANK} WHERE crawl = ? AND number IN ({some}) RETURNING number"
    after = 0
    while rows := store.db.query(sql, b"", store.crawl, store.crawl, seed_id, after):
        after = max(row["number"] for row in rows)


def sweep(store: Storage, seconds: float = 0) -> None:
    """Clears what the search index and SQLite's log still hold of deleted records.

    A large index needs longer than these `seconds`, and `trim` then does the rest.
    """
    db = store.db
    index_of(db).purge(max(seconds, _PURGING_SECONDS), begins=True)
    if db.dialect == "sqlite":
        db.query("PRAGMA wal_checkpoint(TRUNCATE)")  # The log still has the pages as they were.


def trim(store: Storage, before: float) -> None:
    """Deletes the history from before that time: changes, passes, and files' earlier bytes."""
    ChangeLog(store).trim(before)
    StoredPasses(store).trim(before, StoredCrawl(store).state())
    while _delete_old_bytes(store, "crawl = ? AND at < ?", store.crawl, before):
        pass
    erasing.finish_abandoned(store)
    index_of(store.db).purge(seconds=math.inf)


def delete_crawl(store: Storage) -> None:
    """Deletes all of a crawl but its own row, which the caller renews."""
    db = store.db
    for seeds in StoredSeeds(store).batches():
        forget_seeds(store, [seed.id for seed in seeds])
    while _delete_old_bytes(store, "crawl = ?", store.crawl):
        pass
    sql = f"SELECT key FROM records WHERE crawl = ? LIMIT {_ROWS_AT_A_TIME}"
    while rows := db.query(sql, store.crawl):
        delete_records(store, [row["key"] for row in rows])
    jobs = StoredJobs(store)
    while some := jobs.expired(math.inf):
        jobs.delete([job.id for job in some])
    for table in ("blocks", "changes", "held", "seeds", "tasks", "holds"):
        db.query(f"DELETE FROM {table} WHERE crawl = ?", store.crawl)
    # The log's numbers go on, and skip one, so that every cursor from before is an error.
    db.query(
        "UPDATE logs SET last_change = last_change + 1, trimmed_to = last_change + 1, "
        "trimmed_stamp = ? WHERE crawl = ?",
        *(new_stamp(), store.crawl),
    )
    sweep(store, seconds=math.inf)


def _delete_old_bytes(store: Storage, where: str, *values: object) -> bool:
    """Deletes a few of the earlier versions that match, and returns whether there were any."""
    sql = f"SELECT key, sha256 FROM old_bytes WHERE {where} LIMIT {_ROWS_AT_A_TIME}"
    if not (rows := store.db.query(sql, *values)):
        return False
    with store.db.transaction(DELETING):
        sql = "DELETE FROM old_bytes WHERE crawl = ? AND key = ? AND sha256 = ?"
        store.db.run_many(sql, ((store.crawl, row["key"], row["sha256"]) for row in rows))
        unused = erasing.list_unused(store, (row["sha256"] for row in rows))
    erasing.delete_listed(store, unused)
    return True
