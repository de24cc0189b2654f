"""The store's copy of the seeds, and what it knows about their passes."""

import json
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Any

from crawler import urls
from crawler.seeds.changes import without_secrets
from crawler.seeds.seed import Seed
from crawler.store.changes import ChangeLog
from crawler.store.database import Row, marks
from crawler.store.records import Store
from crawler.store.schema import FROM_A_TREE, IS_FAILING, tree_url

_ANY_SITE = "*"
_AT_A_TIME = 200


def why_lost(row: Row) -> str | None:
    """Says why a seed's row is not enough to give Redis the seed again, if it is not."""
    if row["options"] is not None and not row["lacks"]:
        return None
    what = row["lacks"].replace(" ", " and ") if row["lacks"] else "options"
    return f"Redis has lost it, and the store does not keep its {what}: give it again"


class StoredSeeds:
    """With these, a backup of the store and the files is a backup of the crawl."""

    def __init__(self, store: Store) -> None:
        self._store, self._db, self._crawl = store, store.db, store.crawl

    def save(self, seeds: Sequence[Seed], have_arrived: bool = False) -> None:
        """Keeps their options, without secrets. Those that `have_arrived` are unfinished."""
        rows = []
        for seed in {seed.id: seed for seed in seeds}.values():
            values, lacking = without_secrets(seed)
            site = _ANY_SITE if seed.scope in ("domain", "any") else urls.site(seed.url)
            rows.append(
                (
                    self._crawl,
                    seed.id,
                    seed.url,
                    site,
                    seed.tag,
                    json.dumps(values),
                    " ".join(lacking),
                )
            )
        update = "url = excluded.url, site = excluded.site, options = excluded.options, "
        update += (
            "tag = excluded.tag, lacks = excluded.lacks" + ", finished_at = NULL" * have_arrived
        )
        with self._db.transaction():
            into = "seeds (crawl, id, url, site, tag, options, lacks)"
            self._db.insert(into, sorted(rows), f"ON CONFLICT (crawl, id) DO UPDATE SET {update}")

    def get(self, ids: Sequence[str]) -> dict[str, Row]:
        sql = f"SELECT * FROM seeds WHERE crawl = ? AND id IN ({marks(['', *ids])})"
        return {row["id"]: row for row in self._db.query(sql, self._crawl, "", *ids)}

    def after(self, seed_id: str) -> list[Row]:
        """Returns the next few, in the order of their ids."""
        sql = f"SELECT * FROM seeds WHERE crawl = ? AND id > ? ORDER BY id LIMIT {_AT_A_TIME}"
        return self._db.query(sql, self._crawl, seed_id)

    def pages(self) -> Iterator[list[Row]]:
        rows = self.after("")
        while rows:
            yield rows
            rows = self.after(rows[-1]["id"])

    def named(self, url: str) -> list[str]:
        """Returns their ids. A form or an FTP user is part of an id, so a URL may have several."""
        sql = "SELECT id FROM seeds WHERE crawl = ? AND site IN (?, ?) AND url = ?"
        return [
            row["id"] for row in self._db.query(sql, self._crawl, urls.site(url), _ANY_SITE, url)
        ]

    def update(self, changes: dict[str, Row]) -> None:
        """Sets the same columns of each seed, by its id."""
        if changes:
            columns = ", ".join(f"{name} = ?" for name in next(iter(changes.values())))
            rows = [(*changes[each].values(), self._crawl, each) for each in sorted(changes)]
            with self._db.transaction():
                self._db.run_many(f"UPDATE seeds SET {columns} WHERE crawl = ? AND id = ?", rows)

    def relink_later(self, sites: Collection[str]) -> None:
        """Has the next pass of each seed that may reach these sites follow its stored links."""
        where = f"crawl = ? AND needs_relink = 0 AND site IN ({marks([_ANY_SITE, *sites])})"
        with self._db.transaction():
            sql = f"UPDATE seeds SET needs_relink = 1 WHERE {where}"
            self._db.query(sql, self._crawl, _ANY_SITE, *sites)

    def count_reaching(self, sites: Collection[str]) -> int:
        sql = "SELECT site, count(*) AS n FROM seeds WHERE crawl = ? GROUP BY site"
        groups = self._db.query(sql, self._crawl) if sites else ()
        wanted = {_ANY_SITE, *sites}
        return sum(each["n"] for each in groups if each["site"] in wanted)

    def needing_relink(self, ids: Sequence[str]) -> list[str]:
        return [seed_id for seed_id, row in self.get(ids).items() if row["needs_relink"]]

    def relinked(self, ids: Sequence[str]) -> None:
        self.update({seed_id: {"needs_relink": 0} for seed_id in ids})

    # What a pass has come to. These are asked once its records are committed.

    def count_changes(self, row: Row) -> dict[str, int]:
        """Counts those that no event has. `since` is the number before the first."""
        groups = self._db.query(
            "SELECT change, kind = 'failure' AS is_failure, count(*) AS n, min(number) AS first, "
            "max(number) AS last FROM changes WHERE crawl = ? AND seed_id = ? AND number > ? "
            "GROUP BY 1, 2",
            *(self._crawl, row["id"], row["counted_to"]),
        )
        counts = {group["change"]: group["n"] for group in groups if not group["is_failure"]}
        last = (
            max((group["last"] for group in groups), default=0) or ChangeLog(self._store).span()[1]
        )
        since = min((group["first"] - 1 for group in groups), default=last)
        return (
            dict.fromkeys(("new", "changed", "gone"), 0) | counts | {"since": since, "last": last}
        )

    def count_failures(self, seed_id: str) -> list[Row]:
        """By kind and error, the most frequent first. A page or a file has kept its text."""
        return self._db.query(
            # To group by the bare column, SQLite would walk the index of all the crawl's kinds.
            "SELECT kind || '' AS kind, coalesce(last_error, error) AS error, count(*) AS n "
            "FROM records "
            f"WHERE crawl = ? AND seed_id = ? AND {IS_FAILING} GROUP BY 1, 2 ORDER BY 3 DESC, 2",
            *(self._crawl, seed_id),
        )

    def own_row(self, key: bytes) -> dict[str, Any]:
        """Returns the `seed_id` and the `error` of the record of a seed's own URL."""
        rows = self._db.query(
            f"SELECT seed_id, CASE WHEN {IS_FAILING} THEN coalesce(last_error, error) END AS error "
            "FROM records WHERE crawl = ? AND key = ?",
            *(self._crawl, key),
        )
        return rows[0] if rows else {"seed_id": None, "error": None}

    def count_foreign(self, seed: Seed, own_key: bytes) -> int:
        """Counts the URLs that this seed leads to, and that other seeds have stored first."""
        sites = "" if seed.scope in ("domain", "any") else "AND site IN (?, ?)"
        sql = f"SELECT 1 FROM seeds WHERE crawl = ? AND id <> ? {sites} LIMIT 1"
        near = (urls.site(seed.url), _ANY_SITE) if sites else ()
        if not self._db.query(sql, self._crawl, seed.id, *near):
            return 0
        foreign = "SELECT count(*) AS n FROM records WHERE crawl = ? AND seed_id NOT IN ('', ?)"
        if seed.walks(seed.url):
            path = tree_url(self._db)
            top, below = seed.url.rstrip("/") + "/", f"{FROM_A_TREE} AND {path} >= ? AND {path} < ?"
            # Another user's files are other records, which keep none from this seed.
            user = f'"ftp_user":{json.dumps(seed.ftp_user) if seed.ftp_user else ""}'
            has_it = "<>" if seed.ftp_user else "="
            sql = f"{foreign} AND {below} AND replace(entry, ?, '') {has_it} entry"
            return int(self._db.query(sql, self._crawl, seed.id, top, top + "\x7f", user)[0]["n"])
        keys = list({own_key, *map(urls.request_key, self._links(seed.id, own_key))})
        return sum(
            self._db.query(f"{foreign} AND key IN ({marks(some)})", self._crawl, seed.id, *some)[0][
                "n"
            ]
            for some in (
                keys[start : start + _AT_A_TIME] for start in range(0, len(keys), _AT_A_TIME)
            )
        )

    def _links(self, seed_id: str, own_key: bytes) -> set[str]:
        sql = "SELECT links FROM records WHERE crawl = ? AND key = ?"
        pages = chain(
            self._db.query(sql, self._crawl, own_key),
            self._store.rows_of_seed(seed_id, "id, links"),
        )
        return {link[0] for page in pages for link in json.loads(page["links"] or "[]")}
