"""The log of what is new, changed, gone and forgotten.

Each line is written in its record's transaction.
"""

import json
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import islice, tee
from operator import itemgetter
from typing import Any, NamedTuple

from crawler.errors import CrawlerError
from crawler.items import OUT_OF_SIGHT, iso_time
from crawler.store.base import Storage, by_weight
from crawler.store.database import Row, Statement, placeholders, storable
from crawler.store.filters import IS_IN_SIGHT, IS_SHOWN, Condition, Filter
from crawler.store.rows import WHOLE_RECORD, to_record
from crawler.store.schema import FROM_A_TREE, ON_THE_WEB, indexed_url
from crawler.store.sight import WHOLE, Sight

FORGOTTEN = "forgotten"
_SEALED = "x"
_STAMP_DIGITS = 6
_NUMBER_DIGITS = 12
_LINES_AT_A_TIME = 500
_LINES_PER_INSERT = 500
_TRIMMED_AT_A_TIME = 5000


class Cursor(NamedTuple):
    """A place in the log: the number of a line, and the random stamp of that line's commit.

    A restored store uses its numbers again. The stamp tells that history from the first.
    """

    number: int = 0
    stamp: str = ""

    def __str__(self) -> str:
        """Returns the cursor's digits. Cursors sort the same as texts and as numbers."""
        return f"{self.number:0{_NUMBER_DIGITS}d}{self.stamp}"

    @classmethod
    def parse(cls, digits: str) -> "Cursor":
        if len(digits) <= _NUMBER_DIGITS:
            return cls(int(digits or 0))
        return cls(int(digits[:-_STAMP_DIGITS]), digits[-_STAMP_DIGITS:])


class Line(NamedTuple):
    """A change on its way into the log."""

    key: bytes
    seed_id: str  # The seed whose pass has found it.
    tag: str | None
    at: float
    kind: str
    change: str
    diff: str | None = None
    url: str | None = None  # Only if it is forgotten, since no record has it then.
    owner_id: str | None = None  # The seed of its record, if that is another.


class Commit(NamedTuple):
    """The lines that a transaction has added."""

    after: int  # The number before its first.
    last: Cursor


class Selection(NamedTuple):
    """Which changes a reader wants. What is left empty lets all through."""

    since: float = 0  # A time.
    seed_ids: Sequence[str] = ()
    tag: str = ""
    is_for_readers: bool = False  # Only pages and files, and none that is gone now.
    until: float | None = None
    records: Filter | None = None
    sight: Sight = WHOLE


def new_stamp() -> str:
    return f"{secrets.randbelow(10**_STAMP_DIGITS):0{_STAMP_DIGITS}d}"


class ChangeLog:
    """Lines are numbered in the order of their commits, so that a cursor can skip none."""

    def __init__(self, store: Storage) -> None:
        self._store = store
        self._db = store.db
        self._crawl = store.crawl

    def commit(self, lines: Sequence[Line]) -> Commit | None:
        """Appends lines, and commits the open transaction with them."""
        if not lines:
            return None
        lines = [*lines, *self._namesakes(lines)]
        crawl = self._crawl
        stamp = new_stamp()
        # This locks the crawl's counter, so it is sent last, in one message with the commit.
        count = (
            "INSERT INTO logs (crawl, last_change) VALUES (?, ?) ON CONFLICT (crawl) "
            "DO UPDATE SET last_change = logs.last_change + excluded.last_change"
        )
        last_number = "SELECT last_change FROM logs WHERE crawl = ?"
        statements: list[Statement] = [(count, (crawl, len(lines)))]
        one_line = f"(?, ({last_number}) - ?, ?, {placeholders(Line._fields)})"
        rows = [
            (crawl, crawl, len(lines) - place, stamp, *line) for place, line in enumerate(lines, 1)
        ]
        for start in range(0, len(rows), _LINES_PER_INSERT):
            some = rows[start : start + _LINES_PER_INSERT]
            insert = f"INSERT INTO changes (crawl, number, stamp, {', '.join(Line._fields)}) VALUES"
            values = [value for row in some for value in row]
            statements.append((f"{insert} {', '.join([one_line] * len(some))}", values))
        [row] = self._db.commit(*statements, (last_number, [crawl]))
        return Commit(row["last_change"] - len(lines), Cursor(row["last_change"], stamp))

    def span(self) -> tuple[int, int]:
        """Returns the number after which the log is whole, and its last number."""
        sql = "SELECT trimmed_to, last_change FROM logs WHERE crawl = ?"
        rows = self._db.query(sql, self._crawl)
        return (rows[0]["trimmed_to"], rows[0]["last_change"]) if rows else (0, 0)

    def last(self) -> Cursor:
        return self.cursor_at(self.span()[1])

    def cursor_at(self, number: int) -> Cursor:
        rows = self._db.query(
            "SELECT stamp FROM changes WHERE crawl = ? AND number = ? UNION ALL "
            "SELECT trimmed_stamp FROM logs WHERE crawl = ? AND trimmed_to = ?",
            *(self._crawl, number, self._crawl, number),
        )
        return Cursor(number, rows[0]["stamp"] if rows else "")

    def has_passed(self, cursor: Cursor) -> bool:
        """Whether this log has been at that place, as far as its trimmed lines let it tell."""
        if cursor.number and self.cursor_at(cursor.number) == cursor:
            return cursor.number <= self.span()[1]
        return cursor.number == 0 or cursor.number < self.span()[0]

    def has(self, digits: str) -> bool:
        """Whether `check` accepts the cursor."""
        cursor = Cursor.parse(digits)
        return cursor.number >= self.span()[0] and self.has_passed(cursor)

    def read_cursor(self, digits: str) -> Cursor:
        """Returns the cursor that a reader has given, and raises unless `check` accepts it."""
        cursor = Cursor.parse(digits)
        if not cursor.stamp and cursor.number > max(self.span()[1], 10**_STAMP_DIGITS):
            # The reader has kept it as a number, without its leading zeros.
            cursor = Cursor.parse(digits.zfill(_NUMBER_DIGITS + _STAMP_DIGITS))
        self.check(cursor)
        return cursor

    def check(self, cursor: Cursor) -> None:
        """Raises unless the cursor is of this history, and the log has every change after it."""
        first, last = self.span()
        if cursor.number < first:
            problem = "is older than the history (HISTORY_DAYS, or a reset)"
        elif cursor.number > last:
            problem = "is past this crawl's last change: it is from another crawl or history"
        elif self.cursor_at(cursor.number) != cursor:
            problem = "is from another history: another crawl, or this one before it was restored"
        else:
            return
        raise CrawlerError(
            f"the cursor {cursor} {problem}. Take `crawler export`, and go on from {self.last()}"
        )

    def may_lack(self, moment: float) -> bool:
        """Whether changes since that time may have been trimmed."""
        sql = "SELECT at FROM changes WHERE crawl = ? AND number > ? ORDER BY number LIMIT 1"
        oldest = self._db.query(sql, self._crawl, first := self.span()[0])
        return bool(first) and all(line["at"] > moment for line in oldest)

    def read(self, after: Cursor, last: int, only: Selection) -> Iterator[dict[str, Any]]:
        """Yields the changes after a cursor and up to a number, the oldest first."""
        while True:
            lines = self._lines(only, f"number > {after.number:d} AND number <= {last:d}", "ASC")
            if after.number:
                self.check(after)  # The history may have been cut or replaced meanwhile.
            if not lines:
                return
            yield from self._with_records(self._in_sight(lines, only.sight), only.sight)
            after = Cursor(lines[-1]["number"], lines[-1]["stamp"])

    def latest(self, before: int, only: Selection, limit: int) -> Iterator[dict[str, Any]]:
        """Yields some of the changes before a number, the newest first."""

        def newest_first(before: int) -> Iterator[Row]:
            while lines := self._lines(only, f"number < {before:d}", "DESC", limit):
                yield from lines
                before = lines[-1]["number"]

        lines = islice(self._in_sight(newest_first(before), only.sight), limit)
        return self._with_records(lines, only.sight)

    def sealed(self, cursor: str) -> str:
        """Returns a cursor for a reader. Its plain number would count the changes out of sight."""
        return _SEALED + str(self._cipher().encrypt(cursor.encode(), None).hex())

    def unsealed(self, text: str) -> str | None:
        """Returns the cursor that `sealed` was given, or None if the text is no such thing."""
        from cryptography.exceptions import InvalidTag

        with suppress(ValueError, InvalidTag):
            data = bytes.fromhex(text.removeprefix(_SEALED))
            return str(self._cipher().decrypt(data, None).decode())
        return None

    def _cipher(self) -> Any:
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        store_id = self._db.query("SELECT id FROM store")[0]["id"]  # Random, and never shown.
        return AESSIV(sha256(f"cursors {store_id}".encode()).digest())

    def _in_sight(self, lines: Iterable[Row], sight: Sight) -> Iterator[Row]:
        if sight.is_whole:
            yield from lines
            return
        lines, ahead = tee(line for line in lines if line["id"])
        for record_id in sight.among(self._store, (line["id"] for line in ahead)):
            yield next(line for line in lines if line["id"] == record_id)

    def trim(self, before: float) -> None:
        """Deletes the lines from before that time, unless a pass has yet to count them."""
        sql = "SELECT at FROM changes WHERE crawl = ? ORDER BY number LIMIT 1"
        if not any(row["at"] < before for row in self._db.query(sql, self._crawl)):
            return
        counted_to = (
            "SELECT max(counted_to) FROM passes "
            "WHERE passes.crawl = changes.crawl AND passes.seed_id = changes.seed_id"
        )
        while True:
            with self._db.transaction():
                deleted = self._db.query(
                    "DELETE FROM changes WHERE crawl = ? AND number IN (SELECT number FROM changes "
                    "WHERE crawl = ? AND at < ? "
                    f"AND (change = '{FORGOTTEN}' OR number <= coalesce(({counted_to}), number)) "
                    f"ORDER BY number LIMIT {_TRIMMED_AT_A_TIME}) RETURNING number, stamp",
                    *(self._crawl, self._crawl, before),
                )
                if not deleted:
                    return
                number, stamp = max((row["number"], row["stamp"]) for row in deleted)
                sql = "UPDATE logs SET trimmed_to = ?, trimmed_stamp = ? "
                sql += "WHERE crawl = ? AND trimmed_to < ?"
                self._db.commit((sql, (number, stamp, self._crawl, number)))

    def _namesakes(self, lines: Sequence[Line]) -> list[Line]:
        """Returns a line for each record that still has a URL which is being forgotten.

        Two users of a file server, or two POSTs, make two records of one URL. A reader deletes
        both, since it is told only the URL, so it is given the one that stays again.
        """
        forgotten = {line.url: line.at for line in lines if line.url}
        select = "SELECT key, url, seed_id, tag, kind, change FROM records "
        select += f"WHERE crawl = ? AND {IS_SHOWN}"
        starts = [url[:2000] for url in forgotten]
        found = {
            bytes(row["key"]): row
            for origin in (FROM_A_TREE, ON_THE_WEB)
            for row in self._db.query_each(
                f"{select} AND {origin} AND {indexed_url(self._db)} IN (...)",
                self._crawl,
                among=starts,
            )
            if row["url"] in forgotten
        }
        # They name no seed, so that no pass counts them.
        return [
            Line(
                key,
                "",
                row["tag"],
                forgotten[row["url"]],
                row["kind"],
                row["change"],
                owner_id=row["seed_id"],
            )
            for key, row in found.items()
        ]

    def _lines(
        self, only: Selection, span: str, order: str, limit: int = _LINES_AT_A_TIME
    ) -> list[Row]:
        has_record = IS_SHOWN.replace("kind", "records.kind")
        # An earlier line is about a record that was forgotten since.
        has_record += " AND (at >= first_seen OR changes.kind <> records.kind)"
        tests = ["crawl = ?", span, "at >= ?", f"(changes.change = '{FORGOTTEN}' OR {has_record})"]
        values: list[Any] = [self._crawl, only.since]
        if only.tag:
            tests.append("changes.tag = ?")
            values.append(storable(only.tag))
        if only.until is not None:
            tests.append("at < ?")
            values.append(only.until)
        where = only.sight.narrowed(self._store, Condition("1 = 1", []))
        if only.records:
            own = only.records.condition(self._store)
            same = "records.crawl = changes.crawl AND records.key = changes.key"
            where &= Condition(
                f"EXISTS (SELECT 1 FROM records WHERE {same} AND {own.sql})", own.values
            )
        tests.append(where.sql)
        values += where.values
        if only.is_for_readers:
            tests.append(f"changes.kind IN ('page', 'file') AND changes.change <> '{FORGOTTEN}'")
            tests += (f"{table}.{IS_IN_SIGHT}" for table in ("records", "changes"))
        sql = (
            "SELECT number, stamp, id, changes.tag, at, changes.change, changes.url, "
            "coalesce(length(diff), 0) + coalesce(weight, 0) AS weight "
            f"FROM changes LEFT JOIN records USING (crawl, key) WHERE {' AND '.join(tests)}"
        )
        ordered = f"ORDER BY number {order} LIMIT {limit:d}"
        if not only.seed_ids:
            return self._db.query(f"{sql} {ordered}", *values)
        # One seed's pass may have found the change of another's record. Each way has its index.
        found = {
            line["number"]: line
            for column in ("changes.seed_id", "owner_id")
            for seed_id in only.seed_ids
            for line in self._db.query(f"{sql} AND {column} = ? {ordered}", *values, seed_id)
        }
        return sorted(found.values(), key=itemgetter("number"), reverse=order == "DESC")[:limit]

    def _with_records(self, lines: Iterable[Row], sight: Sight) -> Iterator[dict[str, Any]]:
        for batch in by_weight(lines):
            sql = f"SELECT {WHOLE_RECORD} FROM records WHERE id IN (...)"
            rows = self._db.query_each(sql, among={line["id"] for line in batch} - {None})
            records = {row["id"]: row for row in rows}
            sql = "SELECT number, diff FROM changes WHERE crawl = ? AND number IN (...)"
            changed = (line["number"] for line in batch if line["change"] == "changed")
            diffs = {
                r["number"]: r["diff"] for r in self._db.query_each(sql, self._crawl, among=changed)
            }
            for line in batch:
                change = {"change": line["change"], "changed_at": iso_time(line["at"])}
                cursor = {"cursor": str(Cursor(line["number"], line["stamp"]))}
                if line["change"] == FORGOTTEN:
                    yield {"url": line["url"]} | change | cursor
                elif row := records.get(line["id"]):
                    if line["tag"]:
                        change["tag"] = line["tag"]
                    if row["change"] in OUT_OF_SIGHT:
                        change["out_of_sight"] = True
                    diff = diffs.get(line["number"])
                    details = {"diff": json.loads(diff)} if diff else {}
                    record = sight.trimmed(row["id"], to_record(row, self._store.files))
                    yield record | change | cursor | details
