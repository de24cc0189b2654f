"""The records from file servers, one directory at a time."""

import json
from typing import Any

from crawler import urls
from crawler.store.records import Store
from crawler.store.schema import FROM_A_TREE

MAX_ENTRIES = 500


def list_directory(store: Store, url: str, after: str = "") -> dict[str, Any]:
    """The entries under `url` that sort after `after`; for no URL, the servers."""
    path = "substr(url, 1, 2000)" + (' COLLATE "C"' if store.db.dialect == "postgresql" else "")
    first_after = (
        "SELECT id, kind, url, title, size, modified, error, extra FROM records "
        f"WHERE {FROM_A_TREE} AND crawl = ? AND {path} > ? AND {path} < ? ORDER BY {path} LIMIT 1"
    )
    entries: list[dict[str, Any]] = []
    cursor = after or url
    # One step for each entry, however much lies below it. No URL holds a DEL.
    while len(entries) < MAX_ENTRIES:
        if not (rows := store.db.query(first_after, store.crawl, cursor, url + "\x7f")):
            return {"entries": entries, "more": None}
        row = rows[0]
        start = len(url) or row["url"].index("://") + 3
        if (slash := row["url"].find("/", start)) >= 0:
            below = row["url"][: slash + 1]
            encoding = json.loads(row["extra"] or "{}").get("encoding", "utf-8")
            name = urls.file_name(below, encoding) if url else below
            entries.append({"kind": "directory", "url": below, "name": name})
            cursor = below + "\x7f"
        else:
            cursor = row["url"]
            if row["kind"] in ("file", "failure"):
                shown = {
                    name: row[name] for name in ("id", "kind", "url", "size", "modified", "error")
                }
                entries.append(shown | {"name": row["title"] or urls.file_name(row["url"])})
    return {"entries": entries, "more": cursor}
