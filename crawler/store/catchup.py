"""Work that readers do for the records written since the last reader, so that workers need not."""

from collections.abc import Iterator

from crawler.store.database import Row
from crawler.store.duplicates import mark_duplicates
from crawler.store.index import index_of
from crawler.store.records import Store

MARKED, SEARCHABLE = 1, 2
_BATCH_ROWS = 200
_BATCH_CHARACTERS = 1_000_000


def backlog(store: Store, goal: int) -> int:
    """How many steps `catch_up` has to take."""
    sql = "SELECT sum(? - stage) AS n FROM records WHERE crawl = ? AND stage < 2 AND stage < ?"
    return int(store.db.query(sql, goal, store.crawl, goal)[0]["n"] or 0)


def catch_up(store: Store, goal: int) -> Iterator[int]:
    """Yields the steps taken after each short transaction. Workers write in between."""
    newest = store.db.query("SELECT max(id) AS id FROM records")[0]["id"] or 0
    for stage in range(goal):
        while steps := _step(store, stage, newest):
            yield steps


def _step(store: Store, stage: int, newest: int) -> int:
    # So SQLite reads the index in its order. With `stage = ?`, it would sort all that is behind.
    behind = "FROM records WHERE crawl = ? AND stage < 2 AND stage >= ? ORDER BY stage, id"

    def first(count: int, columns: str) -> list[Row]:
        rows = store.db.query(
            f"SELECT id, stage, {columns} {behind} LIMIT {count}", store.crawl, stage
        )
        return [row for row in rows if row["stage"] == stage and row["id"] <= newest]

    sizes = first(_BATCH_ROWS, "size")
    count = total = 0
    while count < len(sizes) and total < _BATCH_CHARACTERS:
        total += sizes[count]["size"] or 0
        count += 1
    if not count:
        return 0
    with store.db.transaction(exclusive=f"catch-up:{store.crawl}"):
        rows = first(count, "kind, change, digest, title, content")
        if stage == 0:
            mark_duplicates(store, rows)
        else:
            index_of(store.db).update(rows)
        # A record that a worker has changed in the meantime stays behind.
        store.db.run_many(
            "UPDATE records SET stage = ? WHERE id = ? AND digest = ? AND change = ?",
            ((stage + 1, row["id"], row["digest"], row["change"]) for row in rows),
        )
    return count
