"""The log of what is new, changed and gone. Each line is written in its record's transaction."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

from crawler.errors import CrawlerError
from crawler.items import iso_time
from crawler.store.database import Row, marks, storable

if TYPE_CHECKING:
    from crawler.store.records import Store

_LOGGED = ("key", "seed_id", "tag", "fetched_at", "kind", "change", "diff")
_LINES_AT_A_TIME, _TRIMMED_AT_A_TIME = 100, 5000


class Selection(NamedTuple):
    """Which changes a reader wants. What is left empty lets all through."""

    since: float = 0  # A time.
    seed_ids: Sequence[str] = ()
    tag: str = ""
    is_for_readers: bool = False  # Only pages and files, and none that is gone now.


def cursor_of(number: int) -> str:
    """Cursors sort the same as texts and as numbers."""
    return f"{number:012d}"


class ChangeLog:
    """Lines are numbered in the order of their commits, so that a cursor can skip none."""

    def __init__(self, store: "Store") -> None:
        self._store, self._db, self._crawl = store, store.db, store.crawl

    def append(self, changes: Sequence[Row]) -> None:
        """Call it last in a transaction: other writers wait from here until its commit."""
        if changes:
            [row] = self._db.query(
                "INSERT INTO passes (crawl, started, last_change) VALUES (?, 0, ?) "
                "ON CONFLICT (crawl) DO UPDATE "
                "SET last_change = passes.last_change + excluded.last_change RETURNING last_change",
                *(self._crawl, len(changes)),
            )
            numbered = enumerate(changes, row["last_change"] - len(changes) + 1)
            lines = [(self._crawl, number, *map(each.get, _LOGGED)) for number, each in numbered]
            self._db.insert("changes", lines, "")

    def span(self) -> tuple[int, int]:
        """Returns the number after which the log is whole, and its last number."""
        sql = "SELECT trimmed_to, last_change FROM passes WHERE crawl = ?"
        rows = self._db.query(sql, self._crawl)
        return (rows[0]["trimmed_to"], rows[0]["last_change"]) if rows else (0, 0)

    def check(self, after: int) -> None:
        """Raises unless the log has every change after this number."""
        first, last = self.span()
        if after < first:
            raise CrawlerError(
                f"the cursor {cursor_of(after)} is older than the history (HISTORY_DAYS, or a "
                f"reset), so take `crawler export`, and go on from {cursor_of(last)}"
            )
        if after > last:
            raise CrawlerError(
                f"the cursor {cursor_of(after)} is past this crawl's last change, "
                f"{cursor_of(last)}: it is from another crawl or store"
            )

    def may_lack(self, moment: float) -> bool:
        """Whether changes since that time may have been trimmed."""
        sql = "SELECT at FROM changes WHERE crawl = ? AND number > ? ORDER BY number LIMIT 1"
        oldest = self._db.query(sql, self._crawl, first := self.span()[0])
        return bool(first) and all(line["at"] > moment for line in oldest)

    def read(self, after: int, last: int, only: Selection) -> Iterator[dict[str, Any]]:
        """Yields those after one number and up to another, the oldest first."""
        while lines := self._lines(only, f"number > {after:d} AND number <= {last:d}", "ASC"):
            if after:
                self.check(after)  # The history may have been cut meanwhile.
            yield from self._with_records(lines)
            after = lines[-1]["number"]

    def latest(self, before: int, only: Selection, limit: int) -> list[dict[str, Any]]:
        """Returns some of those before a number, the newest first."""
        return list(self._with_records(self._lines(only, f"number < {before:d}", "DESC", limit)))

    def trim(self, before: float) -> None:
        """Deletes the lines from before that time, unless an event has yet to count them."""
        sql = "SELECT at FROM changes WHERE crawl = ? ORDER BY number LIMIT 1"
        if not any(row["at"] < before for row in self._db.query(sql, self._crawl)):
            return
        while True:
            with self._db.transaction():
                gone = self._db.query(
                    "DELETE FROM changes WHERE crawl = ? AND number IN (SELECT number FROM changes "
                    "LEFT JOIN seeds ON seeds.crawl = changes.crawl AND seeds.id = seed_id "
                    "WHERE changes.crawl = ? AND at < ? AND number <= coalesce(counted_to, number) "
                    f"ORDER BY number LIMIT {_TRIMMED_AT_A_TIME}) RETURNING number",
                    *(self._crawl, self._crawl, before),
                )
                if not gone:
                    return
                newest = max(row["number"] for row in gone)
                sql = "UPDATE passes SET trimmed_to = ? WHERE crawl = ? AND trimmed_to < ?"
                self._db.query(sql, newest, self._crawl, newest)

    def _lines(
        self, only: Selection, span: str, order: str, limit: int = _LINES_AT_A_TIME
    ) -> list[Row]:
        where, values = f"crawl = ? AND {span} AND at >= ?", [self._crawl, only.since]
        if only.tag:
            where, values = f"{where} AND changes.tag = ?", [*values, storable(only.tag)]
        if only.is_for_readers:
            where += " AND changes.kind IN ('page', 'file')"
            where += " AND 'gone' NOT IN (records.change, changes.change)"
        if ids := only.seed_ids:
            # One seed's pass may have found the change of another's record.
            where += (
                f" AND (changes.seed_id IN ({marks(ids)}) OR records.seed_id IN ({marks(ids)}))"
            )
            values += [*ids, *ids]
        return self._db.query(
            "SELECT number, id, changes.tag, at, changes.change, diff "
            f"FROM changes JOIN records USING (crawl, key) WHERE {where} "
            f"ORDER BY number {order} LIMIT {limit:d}",
            *values,
        )

    def _with_records(self, lines: list[Row]) -> Iterator[dict[str, Any]]:
        for line in lines:
            if record := self._store.find("id", line["id"]):
                record |= {"change": line["change"], "changed_at": iso_time(line["at"])}
                record |= {"tag": line["tag"]} if line["tag"] else {}
                record["cursor"] = cursor_of(line["number"])
                yield record | ({"diff": json.loads(line["diff"])} if line["diff"] else {})


def diff(old: Row, new: Row) -> str:
    """Returns JSON of the lines and the fields that differ, as they were before and after."""
    before, after = ((row["content"] or "").splitlines() for row in (old, new))
    lines = _difference(before, after)
    if not any(lines.values()):  # At most their order has changed.
        moved = [pair for pair in zip_longest(before, after) if pair[0] != pair[1]]
        lines = {"before": [pair[0] for pair in moved], "after": [pair[1] for pair in moved]}
    was, now = _fields(old), _fields(new)
    fields = {
        name: {"before": was.get(name), "after": now.get(name)}
        for name in was | now
        if was.get(name) != now.get(name)
    }
    if isinstance(was.get("rows"), list) and isinstance(now.get("rows"), list) and "rows" in fields:
        rows = _difference(*([json.dumps(row) for row in each["rows"]] for each in (was, now)))
        fields["rows"] = {side: list(map(json.loads, texts)) for side, texts in rows.items()}
    found: dict[str, Any] = {"lines": lines, "fields": fields}
    if not (fields or any(lines.values())):
        targets = ([link[0] for link in json.loads(row["links"] or "[]")] for row in (old, new))
        found["links"] = _difference(*targets)
    return storable(json.dumps(found, ensure_ascii=False))


def abridged(found: dict[str, Any], most_lines: int, width: int) -> dict[str, Any]:
    """Returns a diff for a person: a few lines, each from shortly before its first difference."""
    sides = found.get("links", found.get("lines", {}))
    before, after = (list(filter(None, sides.get(side, ()))) for side in ("before", "after"))

    def cut(lines: list[str], others: list[str]) -> Iterator[str]:
        for line in lines[:most_lines]:
            same = max((_common_start(line, other) for other in others[:most_lines]), default=0)
            start = max(min(same - width // 4, len(line) - width), 0)
            yield (
                "…" * bool(start) + line[start : start + width] + "…" * (start + width < len(line))
            )

    fields = {
        name: {
            side: json.dumps(value, ensure_ascii=False)[:width] for side, value in values.items()
        }
        for name, values in found.get("fields", {}).items()
        if name != "sha256"
    }
    more = len(before[most_lines:]) + len(after[most_lines:])
    return {
        "before": [*cut(before, after)],
        "after": [*cut(after, before)],
        "more_lines": more,
        "fields": fields,
    }


def _common_start(one: str, other: str) -> int:
    return next((n for n, pair in enumerate(zip_longest(one, other)) if pair[0] != pair[1]), 0)


def _difference(before: list[str], after: list[str]) -> dict[str, list[str]]:
    """It takes linear time, which difflib does not on a large document."""

    def only_in(these: list[str], others: list[str]) -> Iterator[str]:
        left = Counter(others)
        for line in these:
            left[line] -= 1
            if left[line] < 0:
                yield line

    return {"before": list(only_in(before, after)), "after": list(only_in(after, before))}


def _fields(row: Row) -> dict[str, Any]:
    extra = json.loads(row["extra"] or "{}")
    names = ("kind", "title", *(("size", "sha256") if row["kind"] == "file" else ()))
    picked = extra["fields"] if isinstance(extra.get("fields"), dict) else {}
    return {name: row[name] for name in names} | {"rows": extra.get("rows")} | picked
