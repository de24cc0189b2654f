"""Deletes records with their history, their index entries, and the bytes that nothing else uses."""

import time
from collections.abc import Iterable, Sequence

from crawler.store.changes import ChangeLog
from crawler.store.database import Row, marks
from crawler.store.records import Store
from crawler.store.search import catchup, duplicates
from crawler.store.search.index import index_of
from crawler.store.writing import DELETING

# By then, every worker has stored or dropped what it had in hand.
_ERASED_SECONDS = 7 * 86_400
_LINES_AT_A_TIME, _BYTES_AT_A_TIME = 20_000, 200


def delete_seed(store: Store, seed_id: str) -> bool:
    """Does nothing, and returns False, while it has records. Later ones are refused."""
    own = "WHERE crawl = ? AND seed_id = ?", store.crawl, seed_id
    with store.db.transaction(DELETING):
        if store.db.query(f"SELECT 1 FROM records {own[0]} LIMIT 1", *own[1:]):
            return False
        store.db.query(f"DELETE FROM held {own[0]}", *own[1:])
        store.db.query("DELETE FROM seeds WHERE crawl = ? AND id = ?", *own[1:])
    return True


def delete_records(store: Store, rows: Sequence[Row]) -> int:
    """Takes rows with `id` and `key`, and returns how many files' bytes have gone with them.

    Call `sweep` after the last. The bytes go before the commit, so that no crash can leave them
    behind where nothing names them.
    """
    db, ids, keys = store.db, [row["id"] for row in rows], [row["key"] for row in rows]
    with db.transaction(DELETING, catchup.LOCK + store.crawl):
        if db.dialect == "sqlite":
            db.query("PRAGMA secure_delete = ON")
        index_of(db).update(dict.fromkeys(ids))
        duplicates.forget(db, ids)
        sql = f"DELETE FROM records WHERE id IN ({marks(ids)}) RETURNING sha256, has_bytes"
        hashes = [row["sha256"] for row in db.query(sql, *ids) if row["has_bytes"]]
        for table in ("old_bytes", "held"):
            sql = f"DELETE FROM {table} WHERE crawl = ? AND key IN ({marks(keys)}) RETURNING sha256"
            hashes += (row["sha256"] for row in db.query(sql, store.crawl, *keys) if row["sha256"])
        return _erase_unused(store, hashes)


def sweep(store: Store) -> None:
    """Deletes what has belonged to deleted records, and cannot be found by their keys."""
    db = store.db
    oldest = db.query("SELECT min(number) AS n FROM changes WHERE crawl = ?", store.crawl)[0]["n"]
    for start in range(oldest, ChangeLog(store).span()[1] + 1, _LINES_AT_A_TIME) if oldest else ():
        db.query(
            "DELETE FROM changes WHERE crawl = ? AND number >= ? AND number < ? AND NOT EXISTS "
            "(SELECT 1 FROM records WHERE crawl = changes.crawl AND key = changes.key)",
            *(store.crawl, start, start + _LINES_AT_A_TIME),
        )
    db.query(
        "DELETE FROM bands WHERE NOT EXISTS (SELECT 1 FROM sketches WHERE sketches.id = bands.id)"
    )
    index_of(db).purge()
    if db.dialect == "sqlite":
        db.query("PRAGMA wal_checkpoint(TRUNCATE)")  # The log still has the pages as they were.


def erase_unused(store: Store, hashes: Iterable[str]) -> int:
    with store.db.transaction(DELETING):
        return _erase_unused(store, hashes)


def trim(store: Store, before: float) -> None:
    """Deletes the history from before that time: changes, and the bytes that files had earlier."""
    ChangeLog(store).trim(before)
    old = f"SELECT key, sha256 FROM old_bytes WHERE crawl = ? AND at < ? LIMIT {_BYTES_AT_A_TIME}"
    while rows := store.db.query(old, store.crawl, before):
        with store.db.transaction(DELETING):
            sql = "DELETE FROM old_bytes WHERE crawl = ? AND key = ? AND sha256 = ?"
            store.db.run_many(sql, ((store.crawl, row["key"], row["sha256"]) for row in rows))
            _erase_unused(store, (row["sha256"] for row in rows))
    store.db.query("DELETE FROM erased WHERE at < ?", time.time() - _ERASED_SECONDS)


def _erase_unused(store: Store, hashes: Iterable[str]) -> int:
    """A record of any crawl in the store keeps its bytes."""
    if not (unused := set(hashes)):
        return 0
    given, among = list(unused), f"sha256 IN ({marks(list(unused))})"
    for users in (
        "records WHERE kind = 'file' AND has_bytes = 1 AND",
        "records WHERE kind = 'page' AND has_bytes = 1 AND",
        "held WHERE",
    ):
        unused -= {
            row["sha256"] for row in store.db.query(f"SELECT sha256 FROM {users} {among}", *given)
        }
    erased = [(sha256, time.time()) for sha256 in sorted(unused)]
    store.db.insert("erased", erased, "ON CONFLICT (sha256) DO UPDATE SET at = excluded.at")
    for sha256 in unused:
        store.files.delete(sha256)
    return len(unused)
