"""One crawl's records. Fetching is at least once, so writing twice must equal writing once."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any

from crawler import urls
from crawler.config import Config
from crawler.errors import OTHER, Fault
from crawler.items import DIRECTORY, READ_FIELDS, UNCHANGED, UNSTORED, Findings
from crawler.seeds.read_options import ReadOptions
from crawler.store import database, history, schema
from crawler.store.database import Row, marks
from crawler.store.files import open_files
from crawler.store.filters import IS_REQUISITE, IS_SHOWN, SEED_ID, Filter
from crawler.store.rows import read_anew, to_record, to_row

# Such a file may be read after all, once the cap is raised.
PASSED_A_CAP = f"kind = 'file' AND coalesce(error_code, '') = '{Fault.PARSE_LIMIT.code}'"
# The columns that say whether a page was fetched as its seed now asks.
HOW_FETCHED = "entry, has_bytes, scripts, content IS NOT NULL AS has_text"
# Of two fetches the newer wins, but a real record is never lost to a mere note that the URL is
# done. Only a failure is, once the URL has been fetched after all.
_REPLACES = f"""CASE WHEN excluded.kind = '{UNSTORED}'
    THEN records.kind = '{UNSTORED}' OR (records.kind = 'failure' AND excluded.error IS NULL)
    ELSE records.kind = '{UNSTORED}' OR records.fetched_at <= excluded.fetched_at END"""
_PAGE_ROWS = 100
_TEXT = "SELECT sha256, size, title, links, content, extra FROM records"
_HISTORY = ("fetched_at", "status", "changed_at", "changes", "change", "last_error", "stage")
_WITH_ORIGINAL = """*, (
    SELECT original.url FROM sketches JOIN records AS original ON original.id = sketches.original
    WHERE sketches.id = records.id) AS duplicate_of"""


class Store:
    """Reads and writes the records of one crawl. One thread at a time."""

    def __init__(self, config: Config) -> None:
        self.crawl = config.crawl_name
        self.db = database.connect(config.store_location)
        self.files = open_files(config.files_location)

    def open(self) -> "Store":
        schema.migrate(self.db)
        return self

    def close(self) -> None:
        self.db.close()

    def write(self, items: Iterable[Mapping[str, Any]]) -> None:
        """Commit all of `items` or none. Afterwards, each one's key has a row."""
        items = list(items)
        findings = history.findings_in(items)
        by_age = sorted(map(to_row, items), key=lambda r: (r["kind"] != UNSTORED, r["fetched_at"]))
        # In the order of their keys, two writers cannot wait for each other.
        rows = dict(sorted({row["key"]: row for row in by_age}.items()))
        with self.db.transaction():
            found = self.db.query(
                f"SELECT id, key, kind, digest, first_seen, reading, {', '.join(_HISTORY)} "
                "FROM records "
                f"WHERE crawl = ? AND key IN ({marks(list(rows))})",
                self.crawl,
                *rows,
            )
            before = {bytes(old["key"]): old for old in found}
            whole, notes = [], []
            for key, row in rows.items():
                old, found_in_it = before.get(key), findings.get(key, Findings())
                if old and history.needs_its_text(old, row):
                    old |= self.db.query(f"{_TEXT} WHERE id = ?", old["id"])[0]
                is_missing = bool(old and history.has_gone_missing(old, row, found_in_it.notice))
                if old and (is_missing or history.keeps_its_text(old, row)):
                    note = history.noted(old, row, is_missing)
                    notes.append([*map(note.get, _HISTORY), self.crawl, key, row["fetched_at"]])
                else:
                    if row["kind"] == UNCHANGED:  # The record that it confirms has been deleted.
                        row["kind"] = UNSTORED
                    whole.append(
                        {"crawl": self.crawl}
                        | row
                        | history.replaced(old, row, found_in_it, self._had)
                    )
            if whole:
                self._upsert(whole)
            self.db.run_many(
                f"UPDATE records SET {', '.join(f'{name} = ?' for name in _HISTORY)} "
                "WHERE crawl = ? AND key = ? AND fetched_at <= ?",
                notes,
            )

    def _had(self, page_urls: list[str]) -> bool:
        """Whether all of these were stored before this pass."""
        keys = list({urls.request_key(url) for url in page_urls})
        if len(keys) > _PAGE_ROWS:
            return False
        sql = f"SELECT 1 FROM records WHERE crawl = ? AND first_seen < ? AND key IN ({marks(keys)})"
        return len(self.db.query(sql, self.crawl, self.pass_started(), *keys)) == len(keys)

    def _upsert(self, rows: list[Row]) -> None:
        names = list(rows[0])
        self.db.insert(
            f"records ({', '.join(names)})",
            list(map(itemgetter(*names), rows)),
            "ON CONFLICT (crawl, key) DO UPDATE SET "
            f"{', '.join(f'{name} = excluded.{name}' for name in names)} "
            f"WHERE {_REPLACES}",
        )

    def rows(self, columns: str, where: str = "1 = 1", *values: Any) -> Iterator[Row]:
        """Streams the rows that match, a page at a time, with no transaction left open."""
        last = 0
        # The unary plus keeps the planner on the primary key, or it would sort for every page.
        crawl = "+crawl" if self.db.dialect == "sqlite" else "crawl"
        while page := self.db.query(
            f"SELECT {columns} FROM records WHERE {crawl} = ? AND id > ? AND ({where}) "
            f"ORDER BY id LIMIT {_PAGE_ROWS}",
            self.crawl,
            last,
            *values,
        ):
            yield from page
            last = page[-1]["id"]

    def records(self, kinds: Sequence[str] = (), changed: bool = False) -> Iterator[dict[str, Any]]:
        return self.select(Filter(kinds, changed))

    def select(self, only: Filter) -> Iterator[dict[str, Any]]:
        return map(self._record, self.rows_of(_WITH_ORIGINAL, only))

    def extras(self, only: Filter) -> Iterator[dict[str, Any]]:
        """Of each record, the fields that have no column."""
        return (json.loads(row["extra"] or "{}") for row in self.rows_of("id, url, extra", only))

    def rows_of(self, columns: str, only: Filter) -> Iterator[Row]:
        where = only.condition(self)
        return (
            row for row in self.rows(columns, where.sql, *where.values) if only.admits(row["url"])
        )

    def replace_reading(self, read: Row, reading: Mapping[str, Any], options: ReadOptions) -> None:
        """Unless a worker has stored other bytes since the row `read` was looked at."""
        same = "WHERE id = ? AND sha256 = ?", read["id"], read["sha256"]
        with self.db.transaction():
            for row in self.db.query(f"SELECT * FROM records {same[0]}", *same[1:]):
                new = read_anew(row, reading, options)
                columns = ", ".join(f"{name} = ?" for name in new)
                self.db.query(f"UPDATE records SET {columns} {same[0]}", *new.values(), *same[1:])

    def find(self, column: str, value: Any) -> dict[str, Any] | None:
        """The record with this `id` or `key`."""
        sql = f"SELECT {_WITH_ORIGINAL} FROM records WHERE crawl = ? AND {column} = ?"
        return next(map(self._record, self.db.query(sql, self.crawl, value)), None)

    def sources(self, seed_ids: Sequence[str], after: int) -> list[Row]:
        """The next of these seeds' rows that have led to other URLs, or might."""
        columns = f"id, kind, error_code, location, title, links, content, {HOW_FETCHED}"
        is_skipped = """entry LIKE '%"skipped":1%'"""
        is_sitemap = """entry LIKE '%"sitemap":1%'"""
        where = (
            f"id > ? AND {SEED_ID} IN ({marks(list(seed_ids))}) AND change <> 'gone' "
            f"AND (kind <> '{UNSTORED}' OR {is_skipped}) "
            f"AND (kind <> 'file' OR depth = 0 OR {is_sitemap}) "
            f"AND NOT {IS_REQUISITE}"
        )
        return list(islice(self.rows(columns, where, after, *seed_ids), _PAGE_ROWS))

    def page_linking_to(self, url: str) -> Row | None:
        """The `entry` of the shallowest such page, and the link's `text` and `nofollow`."""
        position = "instr" if self.db.dialect == "sqlite" else "strpos"
        for row in self.db.query(
            "SELECT entry, links FROM records WHERE crawl = ? AND entry IS NOT NULL "
            f"AND {position}(links, ?) > 0 ORDER BY depth LIMIT 1",
            self.crawl,
            f"[{json.dumps(url)},",
        ):
            links = (link for link in json.loads(row["links"]) if link[0] == url)
            _, text, nofollow = next(links, (url, "", False))
            return row | {"text": text, "nofollow": nofollow}
        return None

    def text_of(self, sha256: str, mark: str) -> Row | None:
        """What came of reading these bytes in this way before."""
        for row in self.db.query(
            "SELECT content, content_type, error, error_code, extra FROM records "
            "WHERE kind = 'file' AND sha256 = ? AND +has_bytes = 1 AND reading = ? "
            f"AND NOT ({PASSED_A_CAP}) LIMIT 1",
            *(sha256, mark),
        ):
            extra = json.loads(row.pop("extra") or "{}")
            return row | {name: value for name, value in extra.items() if name in READ_FIELDS}
        return None

    def counts(self) -> dict[str, int]:
        sql = "SELECT kind, count(*) AS n FROM records WHERE crawl = ? GROUP BY kind"
        rows = self.db.query(sql, self.crawl)
        return {row["kind"]: row["n"] for row in rows if row["kind"] not in (DIRECTORY, UNSTORED)}

    def why_empty(self) -> str | None:
        """An empty result may come of looking in the wrong place."""
        if self.db.query("SELECT 1 FROM records WHERE crawl = ? LIMIT 1", self.crawl):
            return None
        others = [row["crawl"] for row in self.db.query("SELECT DISTINCT crawl FROM records")]
        hint = f"for --name, it has {', '.join(others)}" if others else "see --dir and --store"
        return f"{self.db.label} has no records of crawl {self.crawl!r}; {hint}"

    def failures(self) -> list[Row]:
        """The most frequent errors of `failure` records."""
        return self.db.query(
            "SELECT error_code, error, count(*) AS urls, min(url) AS example FROM records "
            "WHERE crawl = ? AND kind = 'failure' GROUP BY error_code, error "
            "ORDER BY 3 DESC, 2 LIMIT 20",
            self.crawl,
        )

    def failures_by_code(self) -> dict[str, int]:
        rows = self.db.query(
            "SELECT coalesce(error_code, ?) AS code, count(*) AS urls FROM records "
            "WHERE crawl = ? AND kind = 'failure' GROUP BY 1 ORDER BY 2 DESC, 1",
            *(OTHER, self.crawl),
        )
        return {row["code"]: row["urls"] for row in rows}

    def never_matched(self) -> list[str]:
        """In words, the selectors that have found nothing on any page."""
        sql = "SELECT DISTINCT matched FROM records WHERE crawl = ? AND matched IS NOT NULL"
        rows = self.db.query(sql, self.crawl)
        pairs = {pair for row in rows for pair in json.loads(row["matched"]).items()}
        return sorted(name for name, _ in pairs if (name, True) not in pairs)

    def summary(self) -> dict[str, Any]:
        rows = self.db.query(
            "SELECT error_code, count(*) AS n FROM records "
            "WHERE crawl = ? AND kind = 'file' AND error_code IS NOT NULL GROUP BY 1 ORDER BY 1",
            self.crawl,
        )
        not_read = {row["error_code"]: row["n"] for row in rows}
        return {
            "needs_ocr": not_read.pop(Fault.NEEDS_OCR.code, 0),
            "files_not_read": not_read,
            "never_matched": self.never_matched(),
            "records": self.counts(),
            "failures": self.failures(),
            "failures_by_code": self.failures_by_code(),
        }

    def changes(self) -> dict[str, int]:
        """What the last pass found new, changed and gone."""
        rows = self.db.query(
            "SELECT change, count(*) AS n FROM records "
            f"WHERE crawl = ? AND {IS_SHOWN} AND changed_at >= ? GROUP BY change",
            *(self.crawl, self.pass_started()),
        )
        return {row["change"]: row["n"] for row in rows}

    def begin_pass(self, now: float) -> None:
        self.db.query(
            "INSERT INTO passes VALUES (?, ?) "
            "ON CONFLICT (crawl) DO UPDATE SET started = excluded.started",
            self.crawl,
            now,
        )

    def pass_started(self) -> float:
        rows = self.db.query("SELECT started FROM passes WHERE crawl = ?", self.crawl)
        return float(rows[0]["started"]) if rows else 0.0

    def delete(self) -> None:
        """Delete the crawl's records. File bytes stay, since other crawls may share them."""
        ours = "IN (SELECT id FROM records WHERE crawl = ?)"
        search_id = "rowid" if self.db.dialect == "sqlite" else "id"
        with self.db.transaction():
            for table, column in (("search", search_id), ("bands", "id"), ("sketches", "id")):
                self.db.query(f"DELETE FROM {table} WHERE {column} {ours}", self.crawl)
            for table in ("records", "passes", "blocks"):
                self.db.query(f"DELETE FROM {table} WHERE crawl = ?", self.crawl)

    def _record(self, row: Row) -> dict[str, Any]:
        return to_record(row, self.files.path(row["sha256"]) if row["has_bytes"] else None)
