"""The records from file servers, one directory at a time."""

import json
import re
from typing import Any

from crawler import urls
from crawler.store.records import Store
from crawler.store.schema import FROM_A_TREE

MAX_ENTRIES = 500


def list_directory(store: Store, url: str, after: str = "") -> dict[str, Any]:
    """The entries under `url` that sort after `after`; for no URL, the servers."""
    path = "substr(url, 1, 2000)" + (' COLLATE "C"' if store.db.dialect == "postgresql" else "")
    first_after = (
        "SELECT key, kind, url, title, size, modified, error, change, extra FROM records "
        f"WHERE {FROM_A_TREE} AND crawl = ? AND {path} > ? AND {path} < ? ORDER BY {path} LIMIT 1"
    )
    entries: list[dict[str, Any]] = []
    cursor, encoding = after or url, "utf-8"
    # One step for each entry, however much lies below it. No URL holds a DEL.
    while len(entries) < MAX_ENTRIES:
        if not (rows := store.db.query(first_after, store.crawl, cursor, url + "\x7f")):
            return {"entries": entries, "more": None, "crumbs": _crumbs(url, encoding)}
        row = rows[0]
        encoding = json.loads(row["extra"] or "{}").get("encoding", "utf-8")
        start = len(url) or row["url"].index("://") + 3
        if (slash := row["url"].find("/", start)) >= 0:
            below = row["url"][: slash + 1]
            name = urls.file_name(below, encoding) if url else below
            change = row["change"] if row["url"] == below else None
            entries.append({"kind": "directory", "url": below, "name": name, "change": change})
            cursor = below + "\x7f"
        else:
            cursor = row["url"]
            if row["kind"] in ("file", "failure"):
                shown = {
                    name: row[name]
                    for name in ("change", "kind", "url", "size", "modified", "error")
                }
                entries.append(
                    shown
                    | {
                        "key": bytes(row["key"]).hex(),
                        "name": row["title"] or urls.file_name(row["url"]),
                    }
                )
    return {"entries": entries, "more": cursor, "crumbs": _crumbs(url, encoding)}


def _crumbs(url: str, encoding: str) -> list[dict[str, str]]:
    """The server, and each directory down to `url`."""
    server, *below = [url[: slash.end()] for slash in re.finditer("/", url)][2:] or [""]
    names = [{"url": each, "name": f"{urls.file_name(each, encoding)}/"} for each in below]
    return [{"url": server, "name": server}, *names] if server else []
