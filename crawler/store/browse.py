"""The records from file servers, one directory at a time."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from crawler import urls
from crawler.items import OUT_OF_SIGHT
from crawler.store.database import Row
from crawler.store.filters import IS_IN_SIGHT, REVISITED_AT, Condition
from crawler.store.records import Store
from crawler.store.schema import ERROR, ERROR_CODE, FROM_A_TREE, IS_FAILING, indexed_url
from crawler.store.seeds import ANY_SITE
from crawler.store.sight import WHOLE, Sight

PER_PAGE = 500
_PER_PAGE_IF_ASKED = 100  # Each entry costs a question to its server.
# Folders are marked by so many of the latest changes of each of so many seeds.
_MOST_CHANGES = 20_000
_MOST_SEEDS = 200
_MOST_ENTRIES = 100_000
_MOST_ROWS_A_STEP = 1000
_COLUMNS = (
    f"id, key, kind, url, title, size, modified, change, extra, {ERROR} AS error, "
    f"CASE WHEN {IS_FAILING} THEN {ERROR_CODE} ELSE error_code END AS error_code, "
    f"changed_at >= nullif({REVISITED_AT}, 0) AS is_recent"
)


class Browser:
    """Lists directories as one person may see them."""

    def __init__(self, store: Store, with_gone: bool = True, sight: Sight = WHOLE) -> None:
        self._store = store
        self._db = store.db
        self._sight = sight
        self._where = sight.narrowed(store, Condition("1 = 1" if with_gone else IS_IN_SIGHT, []))

    def page(self, url: str, offset: int = 0, match: str = "") -> dict[str, Any]:
        """Returns one page of the entries under `url`, with folders first. For no URL, the servers.

        `match` is a part of their names.
        """
        rows = islice(self._first_rows(url), _MOST_ENTRIES)
        entries = [entry for row, folder in rows if (entry := _entry(row, folder, url))]
        is_cut = len(entries) == _MOST_ENTRIES and not self._sight.asks_servers
        entries = [entry for entry in entries if match.casefold() in entry["name"].casefold()]
        entries.sort(key=lambda entry: (entry["kind"] != "directory", _natural(entry["name"])))
        per_page = _PER_PAGE_IF_ASKED if self._sight.asks_servers else PER_PAGE
        if self._sight.asks_servers:
            entries = list(islice(self._in_sight(entries), offset + per_page + 1))
        shown = entries[offset : offset + per_page]
        self._mark_folders(url, shown)
        itself = self._own_row(url)
        encoding = _encoding(itself) if itself else entries[0]["encoding"] if entries else "utf-8"
        return {
            "entries": [self._as_seen(entry) for entry in shown],
            "total": len(entries),
            "has_uncounted": self._sight.asks_servers and len(entries) > offset + per_page,
            "folders": sum(entry["kind"] == "directory" for entry in entries),
            "per_page": per_page,
            "is_cut": is_cut,
            "crumbs": _crumbs(url, encoding),
            "itself": self._as_seen(_state(itself) | {"id": itself["id"]}) if itself else {},
        }

    def _own_row(self, url: str) -> Row | None:
        rows = self._db.query(
            f"SELECT {_COLUMNS} FROM records WHERE {FROM_A_TREE} AND crawl = ? "
            f"AND {indexed_url(self._db)} IN (?, ?) AND {self._where.sql}",
            *(self._store.crawl, url, url.removesuffix("/"), *self._where.values),
        )
        by_id = {row["id"]: row for row in rows}
        return next(map(by_id.get, self._sight.among(self._store, by_id)), None)

    def _as_seen(self, entry: Row) -> Row:
        entry = self._sight.trimmed(entry["id"], entry) if entry["id"] else entry
        return {name: value for name, value in entry.items() if name not in ("id", "encoding")}

    def _in_sight(self, entries: list[Row]) -> Iterator[Row]:
        """Yields those that may be seen. A folder above the seeds goes by what it leads to."""
        entry_of = dict[int, Row]()

        def ids() -> Iterator[int]:
            for entry in entries:
                for record_id in [entry["id"]] if entry["id"] else self._tops_in(entry["url"]):
                    entry_of[record_id] = entry
                    yield record_id

        seen = map(entry_of.__getitem__, self._sight.among(self._store, ids()))
        return (next(alike) for _, alike in groupby(seen, itemgetter("url")))

    def _tops_in(self, url: str) -> Iterator[int]:
        for row, folder in self._first_rows(url):
            yield from self._tops_in(folder) if folder and folder != row["url"] else [row["id"]]

    def _mark_folders(self, url: str, entries: list[Row]) -> None:
        """Marks each folder below which the latest pass has found a change."""
        folders = {entry["url"]: entry for entry in entries if entry["kind"] == "directory"}
        changed = defaultdict(list)
        for row in self._latest_changes(url) if url and folders else ():
            changed[row["url"][: row["url"].find("/", len(url)) + 1]].append(row["id"])
        for folder, entry in folders.items():
            if entry.get("change") in (None, "changed"):
                has_news = any(self._sight.among(self._store, changed[folder]))
                entry["change"] = "changed" if has_news else None

    def _latest_changes(self, url: str) -> list[Row]:
        crawl = self._store.crawl
        seeds = self._db.query(
            "SELECT seed_id, max(revisited_at) AS since FROM passes WHERE crawl = ? AND seed_id IN "
            "(SELECT id FROM seeds WHERE crawl = ? AND site IN (?, ?) "
            f"LIMIT {_MOST_SEEDS}) AND revisited_at > 0 GROUP BY seed_id",
            *(crawl, crawl, urls.site(url), ANY_SITE),
        )
        lines = "SELECT key FROM changes WHERE crawl = ? AND seed_id = ? ORDER BY number DESC"
        sql = (
            f"SELECT id, url FROM ({lines} LIMIT {_MOST_CHANGES}) AS lines CROSS JOIN records "
            "WHERE crawl = ? AND records.key = lines.key AND kind = 'file' AND changed_at >= ? "
            f"AND substr(url, 1, {len(url)}) = ? AND {self._where.sql}"
        )
        values = ((crawl, seed["seed_id"], crawl, seed["since"], url) for seed in seeds)
        return [row for own in values for row in self._db.query(sql, *own, *self._where.values)]

    def _first_rows(self, url: str) -> Iterator[tuple[Row, str | None]]:
        """Yields each file's row, and the first row in each folder with that folder's URL."""
        path = indexed_url(self._db)
        sql = (
            f"SELECT {_COLUMNS} FROM records WHERE {FROM_A_TREE} AND crawl = ? "
            f"AND {path} > ? AND {path} < ? AND {self._where.sql} ORDER BY {path} LIMIT ?"
        )
        # It steps over a folder, however much lies below that. No URL holds a DEL.
        cursor = url
        step = 2
        crawl = self._store.crawl
        while rows := self._db.query(sql, crawl, cursor, url + "\x7f", *self._where.values, step):
            step = 0
            for row in (row for row in rows if row["url"] > cursor):
                slash = row["url"].find("/", len(url) or row["url"].index("://") + 3)
                folder = row["url"][: slash + 1] or None
                cursor = f"{folder}\x7f" if folder else row["url"]
                step = min(step + 2, _MOST_ROWS_A_STEP)
                yield row, folder


def _entry(row: Row, folder: str | None, parent: str) -> Row | None:
    encoding = _encoding(row)
    own = _state(row) | {"id": row["id"], "encoding": encoding}
    if folder:
        own = own if row["url"] == folder else {"id": None, "encoding": encoding}
        name = urls.file_name(folder, encoding) if parent else folder
        return own | {"kind": "directory", "url": folder, "name": name}
    if row["kind"] not in ("file", "failure"):
        return None
    name = row["title"] or urls.file_name(row["url"], encoding)
    facts = {name: row[name] for name in ("kind", "url", "size", "modified")}
    return own | facts | {"key": bytes(row["key"]).hex(), "name": name}


def _encoding(row: Row) -> str:
    return str(json.loads(row["extra"] or "{}").get("encoding", "utf-8"))


def _state(row: Row) -> dict[str, Any]:
    """Returns how a record is labelled.

    It is new or changed only if its seed's latest revisit has found that.
    """
    is_marked = row["change"] in OUT_OF_SIGHT or (row["is_recent"] and row["kind"] != "failure")
    error = {} if row["change"] == "gone" else {name: row[name] for name in ("error", "error_code")}
    return {"change": row["change"] if is_marked else None} | error


def _natural(name: str) -> list[Any]:
    """Puts `2.txt` before `10.txt`, and `ё` beside `е`."""
    parts = re.split(r"(\d{1,30})", name.casefold().replace("ё", "е"))
    # A name's end comes before a number: `long.txt`, and then `long2.txt`.
    parts[:-1:2] = (part + "0" for part in parts[:-1:2])
    return [int(part) if number % 2 else part for number, part in enumerate(parts)]


def _crumbs(url: str, encoding: str) -> list[dict[str, str]]:
    """Returns the server, and each directory down to `url`."""
    server, *below = [url[: slash.end()] for slash in re.finditer("/", url)][2:] or [""]
    names = [{"url": each, "name": f"{urls.file_name(each, encoding)}/"} for each in below]
    return [{"url": server, "name": server}, *names] if server else []
