"""Blocks of queued URLs for which Redis has no room."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from crawler.store.database import Database
from crawler.store.records import Store

_KEPT_SECONDS = 2 * 86_400


class StoredBlocks:
    """A block stays after its URLs have returned, since Redis may step back to before that: to its
    last second on disk, or to a backup. It takes far less room than its URLs' records.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._crawl = store.crawl
        self._is_open = False

    def put(self, blocks: Mapping[str, bytes]) -> None:
        rows = [(self._crawl, name, time.time(), blocks[name]) for name in sorted(blocks)]
        with self._db.transaction():
            self._db.insert(
                "blocks", rows, "ON CONFLICT (crawl, id) DO UPDATE SET data = excluded.data"
            )

    def get(self, ids: Sequence[str]) -> dict[str, bytes]:
        sql = "SELECT id, data FROM blocks WHERE crawl = ? AND id IN (...)"
        rows = self._db.query_each(sql, self._crawl, among=ids)
        return {row["id"]: bytes(row["data"]) for row in rows}

    def tidy(self, listed: Callable[[], Iterator[str]]) -> None:
        """Deletes the blocks that Redis has not listed for a day or two."""
        now = time.time()
        old = "FROM blocks WHERE crawl = ? AND stored_at < ?"
        if self._db.query(f"SELECT 1 {old} LIMIT 1", self._crawl, now - _KEPT_SECONDS / 2):
            in_use = [(now, self._crawl, name) for name in sorted(listed())]
            with self._db.transaction():
                self._db.run_many(
                    "UPDATE blocks SET stored_at = ? WHERE crawl = ? AND id = ?", in_use
                )
                self._db.query(f"DELETE {old}", self._crawl, now - _KEPT_SECONDS)

    def close(self) -> None:
        self._store.close()

    @property
    def _db(self) -> Database:
        self._is_open = self._is_open or bool(self._store.open())
        return self._store.db
