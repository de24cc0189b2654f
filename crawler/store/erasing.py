"""Deletes the bytes that no record uses, with no lock held while the files are asked.

A transaction first lists them in the table `erased`. From then on, no writer may name them. They
are then deleted, and their rows are marked as done. After that, a writer may name them again once
it has seen that they are back.
"""

import time
from collections.abc import Iterable

from crawler.store import file_marker
from crawler.store.base import DELETING, Storage

_AT_A_TIME = 200
# After this long, whoever began to delete some bytes is taken for dead.
_ABANDONED_SECONDS = 600
# By then, every worker has stored or dropped what it had in hand.
_KEPT_SECONDS = 7 * 86_400


class ErasedBytes(Exception):
    """A record's bytes were there when its worker looked, and are deleted or about to be."""


class Erasures:
    """Tells a writer whether the bytes that its rows name are safe to name."""

    def __init__(self, store: Storage, hashes: set[str]) -> None:
        self._store = store
        self._hashes = hashes
        self._checked: set[tuple[str, float, int]] = set()
        self._unchecked: set[tuple[str, float, int]] = set()

    def has_unchecked(self) -> bool:
        """Whether some have been erased since the last `check`. Call it under DELETING."""
        sql = "SELECT sha256, at, is_done FROM erased WHERE sha256 IN (...)"
        rows = self._store.db.query_each(sql, among=self._hashes)
        self._unchecked = {(r["sha256"], r["at"], r["is_done"]) for r in rows} - self._checked
        return bool(self._unchecked)

    def check(self) -> None:
        """Raises ErasedBytes unless they have been deleted, and put there again since."""
        for sha256, at, is_done in self._unchecked:
            if not is_done and at < time.time() - _ABANDONED_SECONDS:
                delete_listed(self._store, [sha256])
            if not (is_done and self._store.files.has(sha256)):
                raise ErasedBytes
        self._checked |= self._unchecked


def erase_unused(store: Storage, hashes: Iterable[str]) -> None:
    with store.db.transaction(DELETING):
        unused = list_unused(store, hashes)
    delete_listed(store, unused)


def list_unused(store: Storage, hashes: Iterable[str]) -> list[str]:
    """Lists those that no record of any crawl uses. Call it with DELETING held alone."""
    unused = set(hashes)
    for users in (
        "records WHERE kind = 'file' AND has_bytes = 1 AND",
        "records WHERE kind = 'page' AND has_bytes = 1 AND",
        "held WHERE",
    ):
        sql = f"SELECT DISTINCT sha256 FROM {users} sha256 IN (...)"
        unused -= {row["sha256"] for row in store.db.query_each(sql, among=unused)}
    store.db.insert(
        "erased (sha256, at, is_done)",
        [(sha256, time.time(), 0) for sha256 in sorted(unused)],
        "ON CONFLICT (sha256) DO UPDATE SET at = excluded.at, is_done = 0",
    )
    return sorted(unused)


def delete_listed(store: Storage, hashes: list[str]) -> None:
    """Deletes bytes that `list_unused` has listed, unless another store uses these files too."""
    if not hashes:
        return
    if not file_marker.other_users(store):
        for sha256 in hashes:
            store.files.delete(sha256)
    store.db.query_each("UPDATE erased SET is_done = 1 WHERE sha256 IN (...)", among=hashes)


def finish_abandoned(store: Storage, seconds: float = _ABANDONED_SECONDS) -> None:
    """Deletes the bytes that were listed so long ago by a process that was then cut short."""
    sql = f"SELECT sha256 FROM erased WHERE is_done = 0 AND at <= ? LIMIT {_AT_A_TIME}"
    while rows := store.db.query(sql, time.time() - seconds):
        delete_listed(store, [row["sha256"] for row in rows])
    store.db.query("DELETE FROM erased WHERE at < ?", time.time() - _KEPT_SECONDS)
