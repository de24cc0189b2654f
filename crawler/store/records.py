"""One crawl's records. Fetching is at least once, so writing twice must equal writing once."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from crawler import urls
from crawler.config import Config
from crawler.errors import OTHER, Fault
from crawler.items import DIRECTORY, READ_FIELDS, UNSTORED
from crawler.seeds.read_options import ReadOptions
from crawler.store import database, history, schema, stand_ins
from crawler.store.database import Row, marks
from crawler.store.files import open_files
from crawler.store.filters import IS_REQUISITE, Filter
from crawler.store.rows import read_anew, to_record, to_row
from crawler.store.schema import FROM_A_TREE, IS_FAILING, tree_url
from crawler.store.writing import DELETING, Batch, ErasedBytes

# Such a file may be read after all, once the cap is raised.
PASSED_A_CAP = f"kind = 'file' AND coalesce(error_code, '') = '{Fault.PARSE_LIMIT.code}'"
# The columns that say whether a page was fetched as its seed now asks.
HOW_FETCHED = "entry, has_bytes, scripts, content IS NOT NULL AS has_text"
_PAGE_ROWS = 100
_WHOLE = """*, (
    SELECT original.url FROM sketches JOIN records AS original ON original.id = sketches.original
    WHERE sketches.id = records.id) AS duplicate_of, (
    SELECT seeds.url FROM seeds
    WHERE seeds.crawl = records.crawl AND seeds.id = seed_id) AS seed_url"""
# Of a row that `IS_FAILING`.
ERROR = "coalesce(last_error, error)"
ERROR_CODE = (
    f"coalesce(CASE WHEN kind = 'failure' THEN error_code ELSE last_error_code END, '{OTHER}')"
)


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
        rows = list(map(to_row, items))
        with self.db.transaction(shared=DELETING):
            Batch(self).write(rows, history.findings_in(items))

    def write_held(self, seed_ids: Sequence[str]) -> None:
        """Stores what has waited for the end of these seeds' passes (stand_ins.py)."""
        for rows in stand_ins.judged(self, seed_ids):
            # If its bytes have been forgotten meanwhile, the next pass fetches it again.
            with suppress(ErasedBytes), self.db.transaction(shared=DELETING):
                Batch(self, may_hold=False).write(rows, {})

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

    def rows_of_seed(self, seed_id: str, columns: str, after: int = 0) -> Iterator[Row]:
        """Streams them as `rows` does, from the id after `after` on."""
        while page := self.db.query(
            f"SELECT {columns} FROM records WHERE crawl = ? AND seed_id = ? AND id > ? "
            f"ORDER BY id LIMIT {_PAGE_ROWS}",
            *(self.crawl, seed_id, after),
        ):
            yield from page
            if len(page) < _PAGE_ROWS:
                return
            after = page[-1]["id"]

    def records(self, kinds: Sequence[str] = (), changed: bool = False) -> Iterator[dict[str, Any]]:
        return self.select(Filter(kinds, changed))

    def select(self, only: Filter) -> Iterator[dict[str, Any]]:
        return map(self._record, self.rows_of(_WHOLE, only))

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
        sql = f"SELECT {_WHOLE} FROM records WHERE crawl = ? AND {column} = ?"
        return next(map(self._record, self.db.query(sql, self.crawl, value)), None)

    def find_url(self, url: str) -> dict[str, Any] | None:
        """The record of a normal URL, also where a file server's user is a part of its key."""
        if record := self.find("key", urls.request_key(url)):
            return record
        sql = (
            f"SELECT id FROM records WHERE {FROM_A_TREE} AND crawl = ? AND {tree_url(self.db)} = ?"
        )
        return next(
            (self.find("id", row["id"]) for row in self.db.query(sql, self.crawl, url)), None
        )

    def sources(self, seed_ids: Sequence[str], after: int) -> list[Row]:
        """The next of these seeds' rows that have led to other URLs, or might."""
        columns = f"id, kind, error_code, location, title, links, content, {HOW_FETCHED}"
        is_skipped = """entry LIKE '%"skipped":1%'"""
        is_sitemap = """entry LIKE '%"sitemap":1%'"""
        where = (
            f"id > ? AND seed_id IN ({marks(list(seed_ids))}) AND change <> 'gone' "
            f"AND entry IS NOT NULL AND (kind <> '{UNSTORED}' OR {is_skipped}) "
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
        """The most frequent errors, of `failure` records and of those that were not refreshed."""
        return self.db.query(
            f"SELECT {ERROR_CODE} AS error_code, {ERROR} AS error, count(*) AS urls, "
            f"min(url) AS example FROM records WHERE crawl = ? AND {IS_FAILING} "
            "GROUP BY 1, 2 ORDER BY 3 DESC, 2 LIMIT 20",
            self.crawl,
        )

    def failures_by_code(self) -> dict[str, int]:
        rows = self.db.query(
            f"SELECT {ERROR_CODE} AS code, count(*) AS urls FROM records "
            f"WHERE crawl = ? AND {IS_FAILING} GROUP BY 1 ORDER BY 2 DESC, 1",
            self.crawl,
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
        counts, by_code = self.counts(), self.failures_by_code()
        return {
            "not_refreshed": max(sum(by_code.values()) - counts.get("failure", 0), 0),
            "needs_ocr": not_read.pop(Fault.NEEDS_OCR.code, 0),
            "files_not_read": not_read,
            "never_matched": self.never_matched(),
            "records": counts,
            "failures": self.failures(),
            "failures_by_code": by_code,
        }

    def changes(self, seed_ids: Sequence[str] = ()) -> dict[str, int]:
        """What the last pass found new, changed and gone."""
        where = Filter(changed=True, seed_ids=seed_ids).condition(self)
        sql = f"SELECT change, count(*) AS n FROM records WHERE {where.sql} GROUP BY change"
        return {row["change"]: row["n"] for row in self.db.query(sql, *where.values)}

    def begin_pass(self, now: float) -> None:
        """Notes when `recrawl` was last given. Nothing from before counts as just changed."""
        self.db.query(
            "INSERT INTO passes (crawl, started) VALUES (?, ?) "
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
        columns = dict.fromkeys(("bands", "sketches", "texts"), "id")
        columns["search"] = "rowid" if self.db.dialect == "sqlite" else "id"
        with self.db.transaction(DELETING):
            for table, column in columns.items():
                self.db.query(f"DELETE FROM {table} WHERE {column} {ours}", self.crawl)
            for table in ("records", "blocks", "seeds", "changes", "held", "old_bytes"):
                self.db.query(f"DELETE FROM {table} WHERE crawl = ?", self.crawl)
            # The log's numbers go on, so that no old cursor can skip a new change.
            sql = "UPDATE passes SET started = 0, trimmed_to = last_change WHERE crawl = ?"
            self.db.query(sql, self.crawl)

    def _record(self, row: Row) -> dict[str, Any]:
        return to_record(row, self.files.path(row["sha256"]) if row["has_bytes"] else None)
