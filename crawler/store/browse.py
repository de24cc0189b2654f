"""The records from file servers, one directory at a time."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from crawler import urls
from crawler.items import OUT_OF_SIGHT
from crawler.store.database import Row
from crawler.store.filters import IS_IN_SIGHT, REVISITED_AT
from crawler.store.records import Store
from crawler.store.schema import ERROR, ERROR_CODE, FROM_A_TREE, IS_FAILING, indexed_url

PER_PAGE = 500
_MOST_ENTRIES = 100_000
_MOST_ROWS_A_STEP = 1000
_COLUMNS = (
    f"key, kind, url, title, size, modified, change, extra, {ERROR} AS error, "
    f"CASE WHEN {IS_FAILING} THEN {ERROR_CODE} ELSE error_code END AS error_code, "
    f"changed_at >= nullif({REVISITED_AT}, 0) AS is_recent"
)


def list_directory(
    store: Store, url: str, offset: int = 0, with_gone: bool = True
) -> dict[str, Any]:
    """Returns one page of the entries under `url`, with folders first. For no URL, the servers."""
    entries = []
    encoding = "utf-8"
    for row, folder in islice(_first_rows(store, url, with_gone), _MOST_ENTRIES):
        encoding = json.loads(row["extra"] or "{}").get("encoding", "utf-8")
        if folder:
            name = urls.file_name(folder, encoding) if url else folder
            own = _state(row) if row["url"] == folder else {}
            entries.append(own | {"kind": "directory", "url": folder, "name": name})
        elif row["kind"] in ("file", "failure"):
            name = row["title"] or urls.file_name(row["url"], encoding)
            facts = {name: row[name] for name in ("kind", "url", "size", "modified")}
            entries.append(_state(row) | facts | {"key": bytes(row["key"]).hex(), "name": name})
    entries.sort(key=lambda entry: (entry["kind"] != "directory", _natural(entry["name"])))
    itself = store.db.query(
        f"SELECT {_COLUMNS} FROM records WHERE {FROM_A_TREE} AND crawl = ? "
        f"AND {indexed_url(store.db)} IN (?, ?)",
        *(store.crawl, url, url.removesuffix("/")),
    )
    return {
        "entries": entries[offset : offset + PER_PAGE],
        "total": len(entries),
        "folders": sum(entry["kind"] == "directory" for entry in entries),
        "per_page": PER_PAGE,
        "is_cut": len(entries) == _MOST_ENTRIES,
        "crumbs": _crumbs(url, encoding),
        "itself": next((_state(row) for row in itself if with_gone or row["change"] != "gone"), {}),
    }


def _first_rows(store: Store, url: str, with_gone: bool) -> Iterator[tuple[Row, str | None]]:
    """Yields each file's row, and the first row in each folder with that folder's URL."""
    path = indexed_url(store.db)
    current = "" if with_gone else f"AND {IS_IN_SIGHT}"
    sql = (
        f"SELECT {_COLUMNS} FROM records WHERE {FROM_A_TREE} AND crawl = ? "
        f"AND {path} > ? AND {path} < ? {current} ORDER BY {path} LIMIT ?"
    )
    # It steps over a folder, however much lies below that. No URL holds a DEL.
    cursor = url
    step = 2
    while rows := store.db.query(sql, store.crawl, cursor, url + "\x7f", step):
        step = 0
        for row in (row for row in rows if row["url"] > cursor):
            slash = row["url"].find("/", len(url) or row["url"].index("://") + 3)
            folder = row["url"][: slash + 1] or None
            cursor = f"{folder}\x7f" if folder else row["url"]
            step = min(step + 2, _MOST_ROWS_A_STEP)
            yield row, folder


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
