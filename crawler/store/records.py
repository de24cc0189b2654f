"""One crawl's records. Fetching is at least once, so writing twice must equal writing once."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from crawler import urls
from crawler.chunks.shapes import Shape
from crawler.items import HIDDEN_KINDS, READ_FIELDS, Findings
from crawler.seeds.read_options import ReadOptions
from crawler.store import schema, writing
from crawler.store.base import PAGE_ROWS, Storage
from crawler.store.changes import Commit
from crawler.store.database import Row
from crawler.store.filters import Filter
from crawler.store.rows import WHOLE_RECORD, read_anew, to_record, unpacked_links
from crawler.store.schema import FROM_A_TREE, IS_ABSENT, IS_FAILING, ON_THE_WEB, indexed_url
from crawler.store.sight import WHOLE, Sight
from crawler.store.stored import (
    COLUMNS,
    PAGE_COLUMNS,
    PASSED_A_CAP,
    Owner,
    StoredPage,
    StoredRecord,
)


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
        return (to_record(row, self.files) for row in self._texts_of(WHOLE_RECORD, only))

    def extras(self, only: Filter) -> Iterator[dict[str, Any]]:
        """Yields the fields of each record that have no column."""
        return (json.loads(row["extra"] or "{}") for row in self._texts_of("id, url, extra", only))

    def with_id(self, record_id: int, sight: Sight = WHOLE) -> dict[str, Any] | None:
        return self._first_in_sight([record_id], sight)

    def with_key(self, key: bytes, sight: Sight = WHOLE) -> dict[str, Any] | None:
        return self._first_in_sight((row["id"] for row in self._with_keys("id", [key])), sight)

    def find_url(self, url: str, sight: Sight = WHOLE) -> dict[str, Any] | None:
        """Returns the record of a normal URL, also where a file server's user is in its key."""
        sql = f"SELECT id FROM records WHERE {FROM_A_TREE} AND crawl = ? "
        sql += f"AND {indexed_url(self.db)} = ?"
        rows = self._with_keys("id", [urls.request_key(url)]) + self.db.query(sql, self.crawl, url)
        return self._first_in_sight((row["id"] for row in rows), sight)

    def shapes_of(self, record: Mapping[str, Any]) -> Sequence[Shape]:
        """Returns those of the text that a record has."""
        own = "kind = 'file' AND sha256 = ? AND url = ?", record.get("sha256"), record["url"]
        if record["kind"] == "page":
            own = "key = ? AND url = ?", urls.request_key(record["url"]), record["url"]
        sql = f"SELECT findings FROM records WHERE {own[0]} AND crawl = ?"
        rows = self.db.query(sql, *own[1:], self.crawl)
        return next((Findings.from_json(row["findings"]).shapes for row in rows), ())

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
        where = f"({IS_FAILING} OR {PASSED_A_CAP}) AND entry IS NOT NULL"
        return map(StoredRecord.from_row, self.rows(COLUMNS, where))

    def by_keys(self, keys: Iterable[bytes]) -> dict[bytes, StoredRecord]:
        records = map(StoredRecord.from_row, self._with_keys(COLUMNS, keys))
        return {record.key: record for record in records}

    def pages(self, keys: Iterable[bytes]) -> dict[bytes, StoredPage]:
        pages = map(StoredPage.from_row, self._with_keys(f"{COLUMNS}, {PAGE_COLUMNS}", keys))
        return {page.record.key: page for page in pages}

    def owners(self, keys: Iterable[bytes]) -> dict[bytes, Owner]:
        columns = "key, seed_id, coalesce(depth, 0) AS depth, kind, "
        columns += f"CASE WHEN {IS_ABSENT} THEN fetched_at END AS absent_at"
        return {bytes(row.pop("key")): Owner(**row) for row in self._with_keys(columns, keys)}

    def fetched_urls(self) -> Iterator[tuple[str, bytes]]:
        """Yields the URL and the key of every record that a fetch has made."""
        return ((row["url"], bytes(row["key"])) for row in self.rows("id, key, url", "host <> ''"))

    def has_any_on(self, origin: str) -> bool:
        return any(self._starting_with(f"{origin}/", most=1))

    def starting_with(self, start: str) -> Iterator[StoredRecord]:
        """Yields those whose URL starts so. It reads no others."""
        ids = self._starting_with(start)
        while some := list(islice(ids, PAGE_ROWS)):
            sql = f"SELECT {COLUMNS} FROM records WHERE id IN (...)"
            records = map(StoredRecord.from_row, self.db.query_each(sql, among=some))
            yield from (record for record in records if record.url.startswith(start))

    def _starting_with(self, start: str, most: int = 2**62) -> Iterator[int]:
        url = indexed_url(self.db)
        for origin in (FROM_A_TREE, ON_THE_WEB):
            sql = (
                f"SELECT id FROM records WHERE {origin} AND crawl = ? AND {url} >= ? AND {url} < ?"
            )
            values = self.crawl, start[:2000], f"{start[:2000]}\x7f", most
            yield from (row["id"] for row in self.db.query(f"{sql} LIMIT ?", *values))

    def has_any(self, only: Filter) -> bool:
        return any(self._rows_of("id, url", only))

    def page_linking_to(self, url: str) -> StoredPage | None:
        """Returns the shallowest page that links to it."""
        sought = f"[{json.dumps(url)},"
        pages = self.rows("id, depth, links", "links IS NOT NULL AND entry IS NOT NULL")
        linking = (page for page in pages if sought in (unpacked_links(page) or ""))
        if not (nearest := min(linking, key=lambda page: page["depth"] or 0, default=None)):
            return None
        sql = f"SELECT {COLUMNS}, {PAGE_COLUMNS} FROM records WHERE id = ?"
        return next(map(StoredPage.from_row, self.db.query(sql, nearest["id"])), None)

    def text_of(self, sha256: str, reading: str) -> dict[str, Any] | None:
        """Returns what came of reading these bytes before, by options with this fingerprint."""
        for row in self.db.query(
            "SELECT content, content_type, error, error_code, extra, findings FROM records "
            "WHERE kind = 'file' AND sha256 = ? AND +has_bytes = 1 AND reading = ? "
            f"AND NOT coalesce({PASSED_A_CAP}, false) LIMIT 1",
            *(sha256, reading),
        ):
            extra = json.loads(row.pop("extra") or "{}")
            findings = Findings.from_json(row.pop("findings"))
            row |= {"pictures": findings.pictures, "shapes": findings.shapes}
            return row | {
                name: value for name, value in extra.items() if name in (*READ_FIELDS, "title")
            }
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

    def _texts_of(self, columns: str, only: Filter) -> Iterator[Row]:
        where = only.condition(self)
        found = self.rows("id, url, weight", where.sql, *where.values)
        wanted = (row for row in found if only.admits(row["url"]))
        return chain.from_iterable(self.in_batches(columns, wanted))

    def _with_keys(self, columns: str, keys: Iterable[bytes]) -> list[Row]:
        sql = f"SELECT {columns} FROM records WHERE crawl = ? AND key IN (...)"
        return self.db.query_each(sql, self.crawl, among=keys)

    def _first_in_sight(self, ids: Iterable[int], sight: Sight) -> dict[str, Any] | None:
        """Returns the first of these records that may be seen, as far as it may."""
        sql = f"SELECT {WHOLE_RECORD} FROM records WHERE id = ?"
        for record_id in sight.among(self, ids):
            for row in self.db.query(sql, record_id):
                return sight.trimmed(record_id, to_record(row, self.files))
        return None
