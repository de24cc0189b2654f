"""Writes rows into the store, with their history and their lines in the log."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

from crawler.items import HIDDEN_KINDS, OUT_OF_SIGHT, UNCHANGED, UNSTORED, Findings, Record
from crawler.store import doubts, history
from crawler.store.base import DELETING, Storage, by_weight
from crawler.store.changes import FORGOTTEN, ChangeLog, Commit, Line
from crawler.store.database import Overtaken, Row
from crawler.store.diffs import diff
from crawler.store.erasing import ErasedBytes, Erasures
from crawler.store.jobs import StoredJobs
from crawler.store.rows import packed_links, to_row, unpacked_links, weight_of

_NOTED = (
    *("fetched_at", "status", "changed_at", "changes", "change", "stage", "tag"),
    *("last_error", "last_error_code", "last_status", "doubted_at"),
)
_BEFORE = (
    "id",
    "key",
    "kind",
    "digest",
    "first_seen",
    "reading",
    "seed_id",
    "sha256",
    "has_bytes",
    "weight",
)
_TEXT = ("size", "content_type", "title", "links", "content", "extra", "findings", "error")
_OF_ITS_SEED = ("seed_id", "tag", "entry", "purpose", "depth", "referrer")


class UnknownSeed(Exception):
    """A record's seed was forgotten while it was fetched."""


class RecordMissing(Exception):
    """A server has called a URL unchanged, and its record has been deleted meanwhile."""


def write(store: Storage, items: Iterable[Mapping[str, Any]]) -> Commit | None:
    """Commits all of `items` or none. Afterwards, each one's key has a row."""
    items = list(items)
    if of_jobs := [item for item in items if isinstance(item, Record) and item.entry.is_of_a_job]:
        StoredJobs(store).write(of_jobs)
        if not (items := [i for i in items if not (isinstance(i, Record) and i.entry.is_of_a_job)]):
            return None
    records = [item for item in items if isinstance(item, Record)]
    findings = {record.entry.key: record.findings for record in records}
    revisits = {record.entry.key for record in records if record.entry.known is not None}
    listings = [record for record in records if record.confirms]
    return _commit(store, list(map(to_row, items)), findings, revisits, listings)


def write_pending(store: Storage, own_keys: dict[str, bytes]) -> None:
    """Stores what has waited for the end of some seeds' passes: see `doubts.judged`."""
    for rows in doubts.judged(store, own_keys):
        # If it has been forgotten meanwhile, the next pass fetches it again.
        with suppress(ErasedBytes, UnknownSeed):
            _commit(store, rows, {}, None)


def _commit(
    store: Storage,
    rows: list[Row],
    findings: Mapping[bytes, Findings],
    revisits: set[bytes] | None,
    listings: Sequence[Record] = (),
) -> Commit | None:
    erasures = Erasures(store, {row["sha256"] for row in rows if row["has_bytes"]})
    while True:
        with suppress(Overtaken), store.db.transaction(shared=DELETING):
            if not erasures.has_unchecked():
                for directory in listings:
                    _confirm(store, directory)
                return Batch(store, findings, revisits).write(rows)
        erasures.check()  # Outside the transaction, since it may have to ask S3.


def _confirm(store: Storage, directory: Record) -> None:
    """Notes that the files which a listing has shown to be unchanged were asked for now."""
    own = "crawl || '' = ? AND id IN (...)"
    store.db.query_each(
        f"INSERT INTO confirmations SELECT id, ? FROM records WHERE {own} "
        "ON CONFLICT (id) DO UPDATE SET at = excluded.at",
        *(directory.time, store.crawl),
        among=directory.confirms,
    )
    tag = "(SELECT tag FROM seeds WHERE crawl = records.crawl AND id = records.seed_id)"
    sql = f"UPDATE records SET tag = {tag} WHERE coalesce(tag, '') <> ? AND {own}"
    store.db.query_each(sql, directory["tag"] or "", store.crawl, among=directory.confirms)


class Batch:
    """Works out what each new row does to the old one. Use it once, within a transaction."""

    def __init__(
        self, store: Storage, findings: Mapping[bytes, Findings], revisits: set[bytes] | None
    ) -> None:
        """Prepares a batch. `findings` and `revisits` are by key.

        Without `revisits`, no row waits for the end of its pass.
        """
        self._store = store
        self._db = store.db
        self._crawl = store.crawl
        self._findings = findings
        self._revisits = revisits
        self._more: dict[int, Row] = {}  # Further columns of some old rows, by id.
        self._added: list[Row] = []
        self._replaced: list[Row] = []
        self._notes: list[Row] = []
        self._pending: list[tuple[str, Row, Row]] = []
        self._lines: list[Line] = []
        self._old_bytes: list[tuple[str, bytes, str, float]] = []

    def write(self, rows: list[Row]) -> Commit | None:
        by_age = sorted(rows, key=lambda row: (row["kind"] != UNSTORED, row["fetched_at"]))
        # In the order of their keys, two writers cannot wait for each other.
        newest = dict(sorted({row["key"]: row for row in by_age}.items()))
        self._take_tags(rows)
        sql = f"SELECT {', '.join(_BEFORE + _NOTED)} FROM records WHERE crawl = ? AND key IN (...)"
        # Of two workers that have fetched one URL, the second must compare with the first's row.
        sql += f" ORDER BY key {self._db.locking}"
        found = self._db.query_each(sql, self._crawl, among=newest)
        before = {bytes(old["key"]): old | {"digest": bytes(old["digest"])} for old in found}
        compared = []
        for key, row in newest.items():
            if not (old := before.get(key)):
                if row["kind"] == UNCHANGED:
                    raise RecordMissing
                self._replace(None, row, Findings())
            elif not _is_superseded(old, row):
                compared.append(old | {"key": key})
        for group in by_weight(compared):
            self._load_more([old for old in group if _may_need_more(old, newest[old["key"]])])
            for old in group:
                key = old["key"]
                self._compare(dict(old), newest[key], self._findings.get(key, Findings()))
        self._save()
        return ChangeLog(self._store).commit(self._lines)

    def _compare(self, old: Row, new: Row, findings: Findings) -> None:
        if history.keeps_its_seed(old, new) and history.is_read_otherwise(old, new):
            return  # Only its owner's options may say how it is read.
        if history.needs_its_text(old, new):
            old |= self._more_of(old, _TEXT)
        is_missing = history.has_gone_missing(old, new, findings.notice)
        keeps_its_text = is_missing or history.keeps_its_text(old, new)
        may_hold = self._may_hold(old, new) and (new["kind"] == "failure" or not keeps_its_text)
        if may_hold and (group := doubts.group_of(old, new)):
            self._pending.append((group, old, new))
            self._note_bytes(new, new)
        elif keeps_its_text:
            self._notes.append(note := history.noted(old, new, is_missing) | {"key": new["key"]})
            self._log(old, new | {"kind": old["kind"]}, note)
        else:
            self._replace(old, new, findings)

    def _may_hold(self, old: Row, new: Row) -> bool:
        """Whether it may wait. A failure has no text to protect, so its retry never does."""
        if self._revisits is None:
            return False
        return old["kind"] != "failure" or new["key"] in self._revisits

    def _replace(self, old: Row | None, new: Row, findings: Findings) -> None:
        row = {"crawl": self._crawl} | new | history.replaced(old, new, findings)
        if old and history.keeps_its_seed(old, new):
            row |= self._more_of(old, _OF_ITS_SEED)
        if old and (old["sha256"], old["has_bytes"]) != (new["sha256"], new["has_bytes"]):
            self._note_bytes(old, new)
        whole = row | {"links": packed_links(row["links"]), "weight": weight_of(row)}
        (self._replaced if old else self._added).append(whole)
        self._log(old, new, row)

    def _log(self, old: Row | None, new: Row, after: Row) -> None:
        line = Line(new["key"], new["seed_id"], new["tag"], new["fetched_at"], new["kind"], "new")
        if after["seed_id"] != new["seed_id"]:
            line = line._replace(owner_id=after["seed_id"])
        was_shown = old is not None and old["kind"] not in HIDDEN_KINDS
        if new["kind"] in HIDDEN_KINDS:
            if was_shown:  # As when a directory that has failed is listed after all.
                self._lines.append(line._replace(change=FORGOTTEN, url=new["url"]))
        elif not (old and was_shown):
            self._lines.append(line._replace(change=after["change"]))
        elif any(old[name] != after[name] for name in ("change", "changed_at")):
            line = line._replace(change=after["change"])
            if line.change == "changed":
                text = {} if "content" in old else self._more_of(old, _TEXT)
                line = line._replace(diff=diff(old | text, new))
            self._lines.append(line)

    def _note_bytes(self, unused: Row, new: Row) -> None:
        if unused["has_bytes"]:
            self._old_bytes.append((self._crawl, new["key"], unused["sha256"], new["fetched_at"]))

    def _save(self) -> None:
        if written := self._added or self._replaced:
            names = list(written[0])
            into, values = f"records ({', '.join(names)})", itemgetter(*names)
            self._db.insert_new(into, list(map(values, self._added)))
            update = ", ".join(f"{name} = excluded.{name}" for name in names)
            on_conflict = f"ON CONFLICT (crawl, key) DO UPDATE SET {update}"
            self._db.insert(into, list(map(values, self._replaced)), on_conflict)
        self._db.run_many(
            f"UPDATE records SET {', '.join(f'{name} = ?' for name in _NOTED)} "
            "WHERE id = ? AND fetched_at <= ?",
            ([*map(note.get, _NOTED), note["id"], note["fetched_at"]] for note in self._notes),
        )
        doubts.hold(self._store, self._pending)
        update = "ON CONFLICT (crawl, key, sha256) DO UPDATE SET at = excluded.at"
        self._db.insert("old_bytes", self._old_bytes, update)

    def _load_more(self, olds: list[Row]) -> None:
        sql = f"SELECT id, {', '.join(_TEXT + _OF_ITS_SEED)} FROM records WHERE id IN (...)"
        rows = self._db.query_each(sql, among=(old["id"] for old in olds))
        self._more = {row["id"]: row | {"links": unpacked_links(row)} for row in rows}

    def _more_of(self, old: Row, columns: Sequence[str]) -> Row:
        return {name: self._more[old["id"]][name] for name in columns}

    def _take_tags(self, rows: list[Row]) -> None:
        """Gives each row its seed's tag. A worker's own copy of the seed may be a moment old."""
        sql = "SELECT id, tag FROM seeds WHERE crawl = ? AND is_forgotten = 0 AND id IN (...)"
        seeds = self._db.query_each(sql, self._crawl, among={row["seed_id"] for row in rows} - {""})
        tags = {seed["id"]: seed["tag"] for seed in seeds}
        for row in rows:
            if row["seed_id"] and row["seed_id"] not in tags:
                raise UnknownSeed
            row["tag"] = tags.get(row["seed_id"])


def _may_need_more(old: Row, new: Row) -> bool:
    """Whether anything may be compared with the old row's text, or be taken from its seed."""
    if new["kind"] == UNCHANGED:
        return False
    is_the_same = (old["digest"], old["seed_id"]) == (new["digest"], new["seed_id"])
    return not is_the_same or old["change"] in OUT_OF_SIGHT or history.needs_its_text(old, new)


def _is_superseded(old: Row, new: Row) -> bool:
    """Whether the old row stays. Of two fetches, the newer wins.

    But a real record is never lost to a mere note that the URL is done. Only a failure is, once the
    URL has been fetched after all.
    """
    if old["kind"] == UNSTORED:
        return False
    if new["kind"] == UNSTORED:
        return old["kind"] != "failure" or new["error"] is not None
    return bool(old["fetched_at"] > new["fetched_at"])
