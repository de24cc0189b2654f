"""One crawl's records. Fetching is at least once, so writing twice must equal writing once."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from crawler import urls
from crawler.errors import Fault
from crawler.items import HIDDEN_KINDS, READ_FIELDS, Findings
from crawler.seeds.read_options import ReadOptions
from crawler.store import schema, writing
from crawler.store.base import Storage
from crawler.store.changes import Commit
from crawler.store.database import Row
from crawler.store.filters import Filter
from crawler.store.rows import WHOLE_RECORD, read_anew, to_record
from crawler.store.schema import FROM_A_TREE, IS_FAILING, tree_url
from crawler.store.stored import COLUMNS, PAGE_COLUMNS, Owner, StoredPage, StoredRecord

# Such a file may be read after all, once the cap is raised.
_PASSED_A_CAP = f"kind = 'file' AND coalesce(error_code, '') = '{Fault.PARSE_LIMIT.code}'"


class Store(Storage):
    """Reads and writes the records of one crawl. One thread at a time."""

    def open(self) -> "Store":
        schema.migrate(self)
        return self

    def ping(self) -> None:
        """Raises unless the database answers."""
        self.db.query("SELECT 1")

    def write(self, items: Iterable[Mapping[str, Any]]) -> Commit | None:
        """Commits all of `items` or none, and returns the lines that this has added to the log."""
        return writing.write(self, items)

    def replace_reading(
        self, record: StoredRecord, reading: Mapping[str, Any], options: ReadOptions
    ) -> None:
        """Gives a record another text, unless a worker has stored other bytes meanwhile."""
        same = "WHERE id = ? AND sha256 = ?"
        values = (record.id, record.sha256)
        with self.db.transaction():
            for row in self.db.query(f"SELECT * FROM records {same}", *values):
                new = read_anew(row, reading, options)
                columns = ", ".join(f"{name} = ?" for name in new)
                self.db.query(f"UPDATE records SET {columns} {same}", *new.values(), *values)

    # Records as users see them.

    def records(self, kinds: Sequence[str] = (), changed: bool = False) -> Iterator[dict[str, Any]]:
        return self.select(Filter(kinds, changed))

    def select(self, only: Filter) -> Iterator[dict[str, Any]]:
        return (to_record(row, self.files) for row in self._rows_of(WHOLE_RECORD, only))

    def extras(self, only: Filter) -> Iterator[dict[str, Any]]:
        """Yields the fields of each record that have no column."""
        return (json.loads(row["extra"] or "{}") for row in self._rows_of("id, url, extra", only))

    def with_id(self, record_id: int) -> dict[str, Any] | None:
        return self._find("id", record_id)

    def with_key(self, key: bytes) -> dict[str, Any] | None:
        return self._find("key", key)

    def find_url(self, url: str) -> dict[str, Any] | None:
        """Returns the record of a normal URL, also where a file server's user is in its key."""
        if record := self.with_key(urls.request_key(url)):
            return record
        sql = (
            f"SELECT id FROM records WHERE {FROM_A_TREE} AND crawl = ? AND {tree_url(self.db)} = ?"
        )
        return next((self.with_id(row["id"]) for row in self.db.query(sql, self.crawl, url)), None)

    # Records as the crawler sees them. These include the hidden kinds, unless a filter is given.

    def stored(self, only: Filter | None = None, with_text: bool = False) -> Iterator[StoredRecord]:
        """Yields all records, or those that match. `with_text` leaves out those that have none."""
        if only is None:
            return map(StoredRecord.from_row, self.rows(COLUMNS))
        more = "content <> ''" if with_text else "1 = 1"
        return map(StoredRecord.from_row, self._rows_of(COLUMNS, only, more))

    def of_seed(self, seed_id: str, after: int = 0) -> Iterator[StoredRecord]:
        return map(StoredRecord.from_row, self.rows_of_seed(seed_id, COLUMNS, after))

    def with_purpose(self, purpose: str) -> Iterator[StoredRecord]:
        return map(StoredRecord.from_row, self.rows(COLUMNS, "purpose = ?", purpose))

    def gone(self) -> Iterator[StoredRecord]:
        return map(StoredRecord.from_row, self.rows(COLUMNS, "change = 'gone'"))

    def to_retry(self) -> Iterator[StoredRecord]:
        """Yields those that have a `failure`, and that can be fetched again."""
        where = f"({IS_FAILING} OR {_PASSED_A_CAP}) AND entry IS NOT NULL"
        return map(StoredRecord.from_row, self.rows(COLUMNS, where))

    def by_keys(self, keys: Iterable[bytes]) -> dict[bytes, StoredRecord]:
        records = map(StoredRecord.from_row, self._with_keys(COLUMNS, keys))
        return {record.key: record for record in records}

    def pages(self, keys: Iterable[bytes]) -> dict[bytes, StoredPage]:
        pages = map(StoredPage.from_row, self._with_keys(f"{COLUMNS}, {PAGE_COLUMNS}", keys))
        return {page.record.key: page for page in pages}

    def owners(self, keys: Iterable[bytes]) -> dict[bytes, Owner]:
        rows = self._with_keys("key, seed_id, coalesce(depth, 0) AS depth, kind", keys)
        return {bytes(row["key"]): Owner(row["seed_id"], row["depth"], row["kind"]) for row in rows}

    def fetched_urls(self) -> Iterator[tuple[str, bytes]]:
        """Yields the URL and the key of every record that a fetch has made."""
        return ((row["url"], bytes(row["key"])) for row in self.rows("id, key, url", "host <> ''"))

    def has_any(self, only: Filter) -> bool:
        return any(self._rows_of("id, url", only))

    def page_linking_to(self, url: str) -> StoredPage | None:
        """Returns the shallowest page that links to it."""
        position = "instr" if self.db.dialect == "sqlite" else "strpos"
        rows = self.db.query(
            f"SELECT {COLUMNS}, {PAGE_COLUMNS} FROM records WHERE crawl = ? AND entry IS NOT NULL "
            f"AND {position}(links, ?) > 0 ORDER BY depth LIMIT 1",
            *(self.crawl, f"[{json.dumps(url)},"),
        )
        return next(map(StoredPage.from_row, rows), None)

    def text_of(self, sha256: str, reading: str) -> dict[str, Any] | None:
        """Returns what came of reading these bytes before, by options with this fingerprint."""
        for row in self.db.query(
            "SELECT content, content_type, error, error_code, extra, findings FROM records "
            "WHERE kind = 'file' AND sha256 = ? AND +has_bytes = 1 AND reading = ? "
            f"AND NOT ({_PASSED_A_CAP}) LIMIT 1",
            *(sha256, reading),
        ):
            extra = json.loads(row.pop("extra") or "{}")
            row["pictures"] = Findings.from_json(row.pop("findings")).pictures
            return row | {name: value for name, value in extra.items() if name in READ_FIELDS}
        return None

    def counts(self) -> dict[str, int]:
        sql = "SELECT kind, count(*) AS n FROM records WHERE crawl = ? GROUP BY kind"
        rows = self.db.query(sql, self.crawl)
        return {row["kind"]: row["n"] for row in rows if row["kind"] not in HIDDEN_KINDS}

    def why_empty(self) -> str | None:
        """Says where else to look, if the crawl has no records here."""
        if self.db.query("SELECT 1 FROM records WHERE crawl = ? LIMIT 1", self.crawl):
            return None
        others = [row["crawl"] for row in self.db.query("SELECT DISTINCT crawl FROM records")]
        hint = f"for --name, it has {', '.join(others)}" if others else "see --dir and --store"
        return f"{self.db.label} has no records of crawl {self.crawl!r}; {hint}"

    def _rows_of(self, columns: str, only: Filter, more: str = "1 = 1") -> Iterator[Row]:
        where = only.condition(self)
        rows = self.rows(columns, f"{where.sql} AND {more}", *where.values)
        return (row for row in rows if only.admits(row["url"]))

    def _with_keys(self, columns: str, keys: Iterable[bytes]) -> list[Row]:
        sql = f"SELECT {columns} FROM records WHERE crawl = ? AND key IN (...)"
        return self.db.query_each(sql, self.crawl, among=keys)

    def _find(self, column: str, value: Any) -> dict[str, Any] | None:
        sql = f"SELECT {WHOLE_RECORD} FROM records WHERE crawl = ? AND {column} = ?"
        rows = self.db.query(sql, self.crawl, value)
        return to_record(rows[0], self.files) if rows else None
