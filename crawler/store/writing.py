"""Rows into the store, with their history and their lines in the log, in one transaction."""

from collections.abc import Mapping
from operator import itemgetter
from typing import TYPE_CHECKING

from crawler.items import DIRECTORY, UNCHANGED, UNSTORED, Findings
from crawler.store import history, stand_ins
from crawler.store.changes import ChangeLog, diff
from crawler.store.database import Row, marks

if TYPE_CHECKING:
    from crawler.store.records import Store

# Writers share this lock, and whoever deletes seeds or bytes has it alone.
DELETING = "deleting"
# Of two fetches the newer wins, but a real record is never lost to a mere note that the URL is
# done. Only a failure is, once the URL has been fetched after all. `_is_superseded` says the same.
_REPLACES = f"""CASE WHEN excluded.kind = '{UNSTORED}'
    THEN records.kind = '{UNSTORED}' OR (records.kind = 'failure' AND excluded.error IS NULL)
    ELSE records.kind = '{UNSTORED}' OR records.fetched_at <= excluded.fetched_at END"""
_NOTED = (
    *("fetched_at", "status", "changed_at", "changes", "change", "stage", "tag"),
    *("last_error", "last_error_code"),
)
_BEFORE = ("id", "key", "kind", "digest", "first_seen", "reading", "seed_id", "sha256", "has_bytes")
_TEXT = "size, content_type, title, links, content, extra"
_OF_ITS_SEED = "seed_id, tag, entry, depth, referrer"


class UnknownSeed(Exception):
    """The store lacks a record's seed, which may have been forgotten while it was fetched."""

    def __init__(self, seed_id: str) -> None:
        super().__init__(f"the store has no seed {seed_id}")
        self.seed_id = seed_id


class ErasedBytes(Exception):
    """A record's bytes were there when its worker looked, and have been deleted since."""


class Batch:
    """Works out what each new row does to the old one. Use it once, within a transaction."""

    def __init__(self, store: "Store", may_hold: bool = True) -> None:
        self._store, self._db, self._crawl, self._may_hold = store, store.db, store.crawl, may_hold
        self._whole: list[Row] = []
        self._notes: list[Row] = []
        self._held: list[tuple[Row, Row]] = []
        self._changes: list[Row] = []
        self._old_bytes: list[tuple[str, bytes, str, float]] = []

    def write(self, rows: list[Row], findings: Mapping[bytes, Findings]) -> None:
        by_age = sorted(rows, key=lambda row: (row["kind"] != UNSTORED, row["fetched_at"]))
        # In the order of their keys, two writers cannot wait for each other.
        newest = dict(sorted({row["key"]: row for row in by_age}.items()))
        self._take_tags(rows)
        self._check_bytes({row["sha256"] for row in rows if row["has_bytes"]})
        found = self._db.query(
            f"SELECT {', '.join(_BEFORE + _NOTED)} FROM records "
            f"WHERE crawl = ? AND key IN ({marks(list(newest))})",
            *(self._crawl, *newest),
        )
        before = {bytes(old["key"]): old | {"digest": bytes(old["digest"])} for old in found}
        for key, row in newest.items():
            if not (old := before.get(key)):
                self._replace(None, row, Findings())
            elif not _is_superseded(old, row):
                self._compare(old, row, findings.get(key, Findings()))
        self._save()

    def _compare(self, old: Row, new: Row, findings: Findings) -> None:
        if history.needs_its_text(old, new):
            old |= self._more_of(old, _TEXT)
        is_missing = history.has_gone_missing(old, new, findings.notice)
        if is_missing or history.keeps_its_text(old, new):
            self._notes.append(note := history.noted(old, new, is_missing) | {"key": new["key"]})
            self._log(old, new | {"kind": old["kind"]}, note)
        elif self._may_hold and stand_ins.may_be_one(old, new):
            self._held.append((old, new))
            self._note_bytes(new, new)
        else:
            self._replace(old, new, findings)

    def _replace(self, old: Row | None, new: Row, findings: Findings) -> None:
        if new["kind"] == UNCHANGED:  # The record that it confirms has been deleted.
            new["kind"] = UNSTORED
        row = {"crawl": self._crawl} | new | history.replaced(old, new, findings)
        if old and history.keeps_its_seed(old, new):
            row |= self._more_of(old, _OF_ITS_SEED)
        if old and (old["sha256"], old["has_bytes"]) != (new["sha256"], new["has_bytes"]):
            self._note_bytes(old, new)
        self._whole.append(row)
        self._log(old, new, row)

    def _log(self, old: Row | None, new: Row, after: Row) -> None:
        is_news = not old or any(old[name] != after[name] for name in ("change", "changed_at"))
        if is_news and new["kind"] not in (DIRECTORY, UNSTORED):
            change = after["change"]
            if old and change == "changed" and "content" not in old:
                old |= self._more_of(old, _TEXT)
            how = diff(old, new) if old and change == "changed" else None
            self._changes.append(new | {"change": change, "diff": how})

    def _note_bytes(self, unused: Row, new: Row) -> None:
        if unused["has_bytes"]:
            self._old_bytes.append((self._crawl, new["key"], unused["sha256"], new["fetched_at"]))

    def _save(self) -> None:
        if self._whole:
            names = list(self._whole[0])
            self._db.insert(
                f"records ({', '.join(names)})",
                list(map(itemgetter(*names), self._whole)),
                "ON CONFLICT (crawl, key) DO UPDATE SET "
                f"{', '.join(f'{name} = excluded.{name}' for name in names)} WHERE {_REPLACES}",
            )
        self._db.run_many(
            f"UPDATE records SET {', '.join(f'{name} = ?' for name in _NOTED)} "
            "WHERE id = ? AND fetched_at <= ?",
            ([*map(note.get, _NOTED), note["id"], note["fetched_at"]] for note in self._notes),
        )
        stand_ins.hold(self._store, self._held)
        update = "ON CONFLICT (crawl, key, sha256) DO UPDATE SET at = excluded.at"
        self._db.insert("old_bytes", self._old_bytes, update)
        ChangeLog(self._store).append(self._changes)

    def _more_of(self, old: Row, columns: str) -> Row:
        return self._db.query(f"SELECT {columns} FROM records WHERE id = ?", old["id"])[0]

    def _take_tags(self, rows: list[Row]) -> None:
        """Gives each row its seed's tag. A worker's own copy of the seed may be a moment old."""
        if ids := list({row["seed_id"] for row in rows} - {""}):
            sql = f"SELECT id, tag FROM seeds WHERE crawl = ? AND id IN ({marks(ids)})"
            tags = {seed["id"]: seed["tag"] for seed in self._db.query(sql, self._crawl, *ids)}
            for row in rows:
                if row["seed_id"] and row["seed_id"] not in tags:
                    raise UnknownSeed(row["seed_id"])
                row["tag"] = tags.get(row["seed_id"])

    def _check_bytes(self, hashes: set[str]) -> None:
        if hashes:
            sql = f"SELECT sha256 FROM erased WHERE sha256 IN ({marks(list(hashes))})"
            if not all(
                self._store.files.has(row["sha256"]) for row in self._db.query(sql, *hashes)
            ):
                raise ErasedBytes


def _is_superseded(old: Row, new: Row) -> bool:
    if old["kind"] == UNSTORED:
        return False
    if new["kind"] == UNSTORED:
        return old["kind"] != "failure" or new["error"] is not None
    return bool(old["fetched_at"] > new["fetched_at"])
