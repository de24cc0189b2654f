"""Answers that would cost a record its text, and that no single fetch can vouch for.

Each waits in the table `held` until its pass is over, and the rest of the seed shows what it means:

- A new, short text is stored, unless it is a notice. Then the record fails as `stand_in`.
- An entry that a tree lacks is gone, unless its whole folder is empty. Then it has a day's grace.
- What is refused is withheld, unless the whole seed is refused. That is a failed login.
"""

import json
from collections.abc import Iterator, Sequence
from enum import StrEnum

from crawler import urls
from crawler.entries import TreeEntry
from crawler.errors import Fault, FetchError
from crawler.items import DIRECTORY, GONE, WITHHELD, Findings
from crawler.schemes import scheme_of
from crawler.store import notices
from crawler.store.base import Storage
from crawler.store.database import Row, placeholders
from crawler.store.schema import FROM_A_TREE, indexed_url

_DOUBT_SECONDS = 86_400
_FEWEST_PAGES = 3  # That must show one text, for it to be a notice.
_FEWEST_ENTRIES = 3  # That a folder must have lost, for it to be in doubt.
_ROWS_AT_A_TIME = 200
_IN_HEX = ("key", "digest")
_REFUSALS = (Fault.HTTP_REFUSAL.code, Fault.FTP_REFUSAL.code, Fault.DENIED.code)


class Doubt(StrEnum):
    """The groups of the column `mark`. A short text is in the group of its own fingerprint."""

    ABSENCE = "absence"
    REFUSAL = "refusal"


def group_of(old: Row, new: Row) -> str | None:
    """Returns the group in which a new row must wait, or None if it can be stored at once."""
    if not new["seed_id"]:
        return None
    if new["kind"] != "failure":
        return notices.fingerprint(new) if notices.looks_like_placeholder(old, new) else None
    if old["change"] == GONE or old["kind"] not in ("page", "file", DIRECTORY):
        return None
    if is_a_refusal(new):
        return Doubt.REFUSAL if old["kind"] != DIRECTORY else None
    is_in_a_tree = old["kind"] == DIRECTORY or new["purpose"] == TreeEntry.name
    is_missing = new["status"] in (404, 410) and (is_in_a_tree or scheme_of(new["url"]).is_tree)
    return Doubt.ABSENCE if is_missing else None


def is_a_refusal(row: Row) -> bool:
    return row["status"] in (401, 403) and row["error_code"] in _REFUSALS


def hold(store: Storage, pending: Sequence[tuple[str, Row, Row]]) -> None:
    """Keeps new rows until the end of their pass. Each comes with its group and its old row."""
    rows = [
        (
            *(store.crawl, new["key"], new["seed_id"], new["sha256"], str(group)),
            notices.old_fingerprint(old),
            _pack(new | {"is_a_lone_notice": notices.is_a_lone_notice(old, new)}),
        )
        for group, old, new in pending
    ]
    columns = ("seed_id", "sha256", "mark", "old_mark", "data")
    update = ", ".join(f"{name} = excluded.{name}" for name in columns)
    store.db.insert("held", rows, f"ON CONFLICT (crawl, key) DO UPDATE SET {update}")


def judged(store: Storage, own_keys: dict[str, bytes]) -> Iterator[list[Row]]:
    """Yields the rows that wait for some seeds, as they are to be stored, and then deletes them.

    `own_keys` has the key of each seed's own URL, by the seed's id.
    """
    groups = store.db.query(
        "SELECT held.seed_id, mark, count(DISTINCT old_mark) AS texts, min(depth) AS depth "
        "FROM held LEFT JOIN records USING (crawl, key) "
        f"WHERE crawl = ? AND held.seed_id IN ({placeholders(list(own_keys))}) GROUP BY 1, 2",
        *(store.crawl, *own_keys),
    )
    for group in groups:
        judge = _Judge(store, group, own_keys[group["seed_id"]])
        while rows := store.db.query(
            "SELECT data, last_error, last_error_code, doubted_at "
            "FROM held LEFT JOIN records USING (crawl, key) "
            f"WHERE crawl = ? AND held.seed_id = ? AND mark = ? LIMIT {_ROWS_AT_A_TIME}",
            *(store.crawl, group["seed_id"], group["mark"]),
        ):
            batch = [judge.verdict(unpack(old["data"]), old) for old in rows]
            yield batch
            sql = "DELETE FROM held WHERE crawl = ? AND mark = ? AND key IN (...)"
            store.db.query_each(sql, store.crawl, group["mark"], among=[r["key"] for r in batch])


class _Judge:
    """Judges the rows of one group of one seed."""

    def __init__(self, store: Storage, group: Row, own_key: bytes) -> None:
        self._store = store
        self._group = group
        self._empty_folders: dict[str, bool] = {}
        self._is_seed_refused = group["mark"] == Doubt.REFUSAL and self._is_refused(own_key)
        self._pages = _count_pages(store, group["seed_id"])

    def verdict(self, new: Row, old: Row) -> Row:
        is_a_lone_notice = new.pop("is_a_lone_notice", False)
        new = {"doubted_at": None} | new
        has_lasted = (old["doubted_at"] or new["fetched_at"]) + _DOUBT_SECONDS <= new["fetched_at"]
        if self._group["mark"] == Doubt.REFUSAL:
            return new if self._is_seed_refused else new | {"change": WITHHELD}
        if self._group["mark"] == Doubt.ABSENCE:
            if has_lasted or not self._is_in_an_empty_folder(new):
                return new
            return _in_doubt(new, FetchError(Fault.UNAVAILABLE)) | {"status": None}
        quote = notices.quote(new)
        if self._pages < _FEWEST_PAGES and self._group["texts"] == 1:
            is_notice = is_a_lone_notice and not has_lasted
        else:
            # A `retry` may have asked for only one of the pages that have shown it.
            is_notice = self._is_common(new) or _has_met(old, quote)
        if is_notice or notices.is_a_page_for_a_requisite(new):
            return _in_doubt(new, FetchError(Fault.STAND_IN, quote))
        return new

    def _is_common(self, new: Row) -> bool:
        # Pages that are merged lead to one place too, but the seed's own is not among them.
        if new["kind"] == "redirect" and self._group["depth"] != 0:
            return False
        return bool(self._group["texts"] >= max(min(_FEWEST_PAGES, self._pages), 2))

    def _is_refused(self, key: bytes) -> bool:
        if self._pending_group(key) == Doubt.REFUSAL:
            return True
        if not (own := self._record(key)):
            return False
        if own["last_error"]:
            own = {"status": own["last_status"], "error_code": own["last_error_code"]}
        return own["error_code"] == Fault.LOGIN_REFUSED.code or is_a_refusal(own)

    def _is_in_an_empty_folder(self, missing: Row) -> bool:
        """Whether the nearest folder above that is still there has lost all of several entries.

        The seed's own folder has no parent to say that it was deleted, so it counts as empty.
        """
        url = missing["url"]
        parent = missing["referrer"]
        if parent and parent in self._empty_folders:
            return self._empty_folders[parent]
        while parent:
            key = urls.request_key(parent, ftp_user=missing["tree_user"])
            if not (above := self._record(key)):
                return False
            is_missing = above["change"] == GONE or above["doubted_at"]
            if not (is_missing or self._pending_group(key) == Doubt.ABSENCE):
                is_empty = Findings.from_json(above["findings"]).is_empty
                folder = url.rstrip("/").rpartition("/")[0]
                break
            url = parent
            parent = above["referrer"]
        else:
            is_empty = True
            folder = url.rstrip("/")
        in_doubt = is_empty and self._count_below(folder, missing) >= _FEWEST_ENTRIES
        self._empty_folders[missing["referrer"]] = in_doubt
        return in_doubt

    def _count_below(self, folder: str, missing: Row) -> int:
        """Counts the entries that are not gone yet, but only as far as it matters."""
        path = indexed_url(self._store.db)
        sql = (
            f"SELECT 1 FROM records WHERE {FROM_A_TREE} AND crawl = ? AND {path} > ? "
            f"AND {path} < ? AND tree_user = ? AND change <> '{GONE}' LIMIT {_FEWEST_ENTRIES}"
        )
        values = self._store.crawl, f"{folder}/", f"{folder}/\x7f", missing["tree_user"]
        return len(self._store.db.query(sql, *values))

    def _record(self, key: bytes) -> Row | None:
        columns = "kind, referrer, change, findings, doubted_at, status, error_code, "
        columns += "last_error, last_error_code, last_status"
        sql = f"SELECT {columns} FROM records WHERE crawl = ? AND key = ?"
        return next(iter(self._store.db.query(sql, self._store.crawl, key)), None)

    def _pending_group(self, key: bytes) -> str | None:
        sql = "SELECT mark FROM held WHERE crawl = ? AND key = ?"
        return next(
            (row["mark"] for row in self._store.db.query(sql, self._store.crawl, key)), None
        )


def _has_met(old: Row, quote: str) -> bool:
    """Whether this record's last fetch has failed on the same notice."""
    return old["last_error_code"] == Fault.STAND_IN.code and bool(old["last_error"].endswith(quote))


def _count_pages(store: Storage, seed_id: str) -> int:
    """Counts only as far as it matters."""
    sql = "SELECT 1 FROM records WHERE crawl = ? AND seed_id = ? AND +kind IN ('page', 'file')"
    sql = sql if store.db.dialect == "sqlite" else sql.replace("+", "")
    return len(store.db.query(f"{sql} LIMIT {_FEWEST_PAGES}", store.crawl, seed_id))


def _in_doubt(row: Row, error: FetchError) -> Row:
    """Returns the row as a failure, which leaves the record its text."""
    emptied = dict.fromkeys(
        ("content", "title", "links", "extra", "sha256", "size", "known", "location", "reading")
    )
    failure = {"kind": "failure", "error": str(error), "error_code": error.fault.code}
    return row | emptied | failure | {"has_bytes": 0, "doubted_at": row["fetched_at"]}


def _pack(row: Row) -> str:
    return json.dumps(row | {name: row[name].hex() for name in _IN_HEX})


def unpack(data: str) -> Row:
    row: Row = json.loads(data)
    return row | {name: bytes.fromhex(row[name]) for name in _IN_HEX}
