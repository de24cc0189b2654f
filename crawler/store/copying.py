"""Copies a crawl from one store to another. A copy that was cut short can be run again."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path

from crawler.errors import CrawlerError
from crawler.store import file_marker, forgetting
from crawler.store.base import Storage, by_weight
from crawler.store.changes import ChangeLog
from crawler.store.crawls import StoredCrawl
from crawler.store.database import Row, placeholders
from crawler.store.files import Files
from crawler.store.seeds import StoredSeeds

# The other tables, each with its primary key after `crawl`. Search is indexed anew in the target.
_TABLES = {
    "seeds": ("id",),
    "passes": ("seed_id", "number"),
    "tasks": ("number",),
    "holds": ("label",),
    "held": ("key",),
    "old_bytes": ("key", "sha256"),
    "blocks": ("id",),
    "changes": ("number",),
}
_LARGE_COLUMNS = {"changes": "diff", "blocks": "data"}
_ROWS_AT_A_TIME = 200


def is_same_database(one: Storage, other: Storage) -> bool:
    """Whether two URLs name one database. Then a lock that one holds is denied to the other."""
    if one.db.dialect != other.db.dialect:
        return False
    if one.db.dialect == "sqlite":
        return Path(one.db.label).resolve() == Path(other.db.label).resolve()
    name = secrets.token_hex(8)
    with one.db.transaction(name):
        sql = "SELECT pg_try_advisory_xact_lock(hashtext(?)) AS is_free"
        return not other.db.query(sql, f"crawler:{name}")[0]["is_free"]


def has_crawl(store: Storage) -> bool:
    return any(store.rows("id")) or bool(StoredSeeds(store).after("", 1))


def check_target(source: Storage, target: Storage) -> None:
    """Raises unless the target lacks the crawl, or has an earlier copy of it."""
    if not has_crawl(target):
        return
    own = StoredCrawl(source).state()
    theirs = StoredCrawl(target).state()
    is_earlier = theirs.joins <= own.joins and theirs.revision <= own.revision
    if not (
        own.id == theirs.id
        and is_earlier
        and ChangeLog(source).has_passed(ChangeLog(target).last())
    ):
        raise CrawlerError(
            f"{target.db.label} has a crawl {target.crawl!r} that is no earlier copy of this one: "
            "give another store, add to it with --merge, or `crawler reset` it there"
        )


def copy_bytes(source: Storage, target: Files) -> Iterator[CrawlerError | None]:
    """Yields once for each file, with the error if its bytes are missing."""
    hashes = (row["sha256"] for row in source.rows("id, sha256", "has_bytes = 1"))
    earlier = (row["sha256"] for page in _pages(source, "old_bytes") for row in page)
    for sha256 in chain(hashes, filter(source.files.has, earlier)):
        if target.has(sha256):
            yield None
        elif not source.files.has(sha256):
            yield CrawlerError(f"{source.files.path(sha256)} is missing")
        else:
            with tempfile.NamedTemporaryFile(prefix="crawler-") as file:
                file.writelines(source.files.read(sha256))
                file.flush()
                os.fchmod(file.fileno(), 0o644)
                target.put(sha256, file.name)
            yield None


def mark_files(source: Storage, target: Storage) -> str:
    """Notes in the target's files that it uses them, and returns their marker's id."""
    marker = file_marker.read(target.files)
    if not marker:
        marker = file_marker.Marker(secrets.token_hex(8), {})
    others = {id_: label for id_, label in marker.stores.items() if label != target.db.label}
    if target.files.location == source.files.location:
        others[file_marker.store_id(source)] = source.db.label
    file_marker.add_user(target, marker._replace(stores=others))
    return marker.id


def copy_rows(source: Storage, target: Storage, files_id: str) -> Iterator[int]:
    """Yields the number of records in each batch. The log keeps its numbers, and so its cursors.

    The target gets them in one transaction, so it is never a mix of two moments.
    """
    forgotten = _forgotten_since(source, target)
    for start in range(0, len(forgotten), _ROWS_AT_A_TIME):
        forgetting.delete_records(target, forgotten[start : start + _ROWS_AT_A_TIME])
    if forgotten:
        forgetting.sweep(target)
    with target.db.transaction(f"control:{target.crawl}"):
        for rows in source.in_batches("*", source.rows("id, weight")):
            upsert(target, "records", ("key",), list(map(as_new_record, rows)))
            yield len(rows)
        for table, key in _TABLES.items():
            target.db.query(f"DELETE FROM {table} WHERE crawl = ?", target.crawl)
            for page in _pages(source, table):
                upsert(target, table, key, page)
        upsert(target, "logs", (), _own_row(source, "logs"))
        files = {"files_id": files_id, "files_place": file_marker.place_of(target.files)}
        upsert(target, "crawls", (), [row | files for row in _own_row(source, "crawls")])
    target.db.checkpoint()


def as_new_record(row: Row) -> Row:
    """Returns a record's row for another store, which gives it an id and indexes it."""
    return {name: value for name, value in row.items() if name != "id"} | {"stage": 0}


def upsert(store: Storage, table: str, key: tuple[str, ...], rows: list[Row]) -> None:
    if rows:
        names = list(rows[0])
        update = ", ".join(f"{name} = excluded.{name}" for name in names)
        store.db.insert(
            f"{table} ({', '.join(names)})",
            list(map(itemgetter(*names), rows)),
            f"ON CONFLICT ({', '.join(('crawl', *key))}) DO UPDATE SET {update}",
        )


def _forgotten_since(source: Storage, target: Storage) -> list[bytes]:
    """Returns the keys that only an earlier copy has. It must not bring those back."""
    copied = target.rows("id, key")
    forgotten = list[bytes]()
    while keys := {bytes(row["key"]) for row in islice(copied, _ROWS_AT_A_TIME)}:
        sql = "SELECT key FROM records WHERE crawl = ? AND key IN (...)"
        kept = source.db.query_each(sql, source.crawl, among=keys)
        forgotten += keys - {bytes(row["key"]) for row in kept}
    return forgotten


def _own_row(store: Storage, table: str) -> list[Row]:
    return store.db.query(f"SELECT * FROM {table} WHERE crawl = ?", store.crawl)


def _pages(store: Storage, table: str) -> Iterator[list[Row]]:
    key = _TABLES[table]
    columns = ", ".join(key)
    weight = f"coalesce(length({_LARGE_COLUMNS[table]}), 0)" if table in _LARGE_COLUMNS else "0"
    after = list[object]()
    while True:
        later = f"AND ({columns}) > ({placeholders(key)})" if after else ""
        rest = f"FROM {table} WHERE crawl = ? {later} ORDER BY {columns} LIMIT"
        sql = f"SELECT {weight} AS weight {rest} {_ROWS_AT_A_TIME}"
        fitting = next(by_weight(store.db.query(sql, store.crawl, *after)), [])
        if not (rows := store.db.query(f"SELECT * {rest} {len(fitting)}", store.crawl, *after)):
            return
        yield rows
        after = [rows[-1][name] for name in key]
