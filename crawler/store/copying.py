"""Copies a crawl from one store to another. A copy that was cut short can be run again."""

import os
import tempfile
from collections.abc import Iterator
from itertools import chain, islice
from operator import itemgetter

from crawler.errors import CrawlerError
from crawler.store import forgetting
from crawler.store.changes import ChangeLog
from crawler.store.database import Row, marks
from crawler.store.files import Files
from crawler.store.records import Store

# The other tables, each with its primary key after `crawl`. Search is indexed anew in the target.
_TABLES = {
    "seeds": ("id",),
    "held": ("key",),
    "old_bytes": ("key", "sha256"),
    "blocks": ("id",),
    "changes": ("number",),
}
_ROWS_AT_A_TIME = 200


def check_target(source: Store, target: Store) -> None:
    """Raises unless the target lacks the crawl, or has an earlier copy of it."""
    newest = "SELECT number, at FROM changes WHERE crawl = ? ORDER BY number DESC LIMIT 1"
    is_a_copy = True
    for theirs in target.db.query(newest, target.crawl):
        # The two logs must agree on the last line that both still have.
        sql = newest.replace("ORDER", "AND number <= ? ORDER")
        own = source.db.query(sql, source.crawl, theirs["number"])
        is_shared = bool(own) and own == target.db.query(sql, target.crawl, own[0]["number"])
        is_a_copy = is_shared and theirs["number"] <= ChangeLog(source).span()[1]
    if not is_a_copy:
        raise CrawlerError(
            f"{target.db.label} has a crawl {target.crawl!r} that is no earlier copy of this one: "
            "give another store, or `crawler reset` it there"
        )


def copy_bytes(source: Store, target: Files) -> Iterator[CrawlerError | None]:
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


def copy_rows(source: Store, target: Store) -> Iterator[int]:
    """Yields the number of records in each batch. The log keeps its numbers, and so its cursors."""
    passes = source.db.query("SELECT * FROM passes WHERE crawl = ?", source.crawl)
    _drop_forgotten(source, target)
    records = source.rows("*")
    while rows := list(islice(records, _ROWS_AT_A_TIME)):
        without_ids = [{n: v for n, v in row.items() if n != "id"} | {"stage": 0} for row in rows]
        _upsert(target, "records", ("key",), without_ids)
        yield len(rows)
    last = passes[0]["last_change"] if passes else 0
    for table, key in _TABLES.items():
        target.db.query(f"DELETE FROM {table} WHERE crawl = ?", target.crawl)
        for page in _pages(source, table):
            _upsert(target, table, key, [row for row in page if row.get("number", 0) <= last])
    _upsert(target, "passes", (), passes)


def _drop_forgotten(source: Store, target: Store) -> None:
    """An earlier copy must not bring back what has been forgotten since."""
    copied, has_deleted = target.rows("id, key"), False
    while rows := list(islice(copied, _ROWS_AT_A_TIME)):
        sql = f"SELECT key FROM records WHERE crawl = ? AND key IN ({marks(rows)})"
        found = source.db.query(sql, source.crawl, *(row["key"] for row in rows))
        kept = {bytes(row["key"]) for row in found}
        if forgotten := [row for row in rows if bytes(row["key"]) not in kept]:
            forgetting.delete_records(target, forgotten)
            has_deleted = True
    if has_deleted:
        forgetting.sweep(target)


def _pages(store: Store, table: str) -> Iterator[list[Row]]:
    key = _TABLES[table]
    columns, after = ", ".join(key), list[object]()
    while rows := store.db.query(
        f"SELECT * FROM {table} WHERE crawl = ? "
        + f"AND ({columns}) > ({marks(key)}) " * bool(after)
        + f"ORDER BY {columns} LIMIT {_ROWS_AT_A_TIME}",
        *(store.crawl, *after),
    ):
        yield rows
        after = [rows[-1][name] for name in key]


def _upsert(store: Store, table: str, key: tuple[str, ...], rows: list[Row]) -> None:
    if rows:
        names = list(rows[0])
        update = ", ".join(f"{name} = excluded.{name}" for name in names)
        with store.db.transaction():
            store.db.insert(
                f"{table} ({', '.join(names)})",
                list(map(itemgetter(*names), rows)),
                f"ON CONFLICT ({', '.join(('crawl', *key))}) DO UPDATE SET {update}",
            )
