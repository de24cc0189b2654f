"""What a seed's pass has come to. These are asked once its records are committed."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from crawler import urls
from crawler.seeds.seed import Seed
from crawler.store.base import Storage
from crawler.store.changes import ChangeLog, Cursor
from crawler.store.database import Row
from crawler.store.passes import IS_OPEN
from crawler.store.rows import links_of
from crawler.store.schema import FROM_A_TREE, IS_FAILING, indexed_url
from crawler.store.seeds import ANY_SITE
from crawler.store.selections import CHANGED_RECORDS

_COUNTED = "change IN ('new', 'changed', 'gone')"


class Changes(NamedTuple):
    """A seed's changes between two cursors. New failures are not among the `new`."""

    since: Cursor
    last: Cursor
    new: int = 0
    changed: int = 0
    gone: int = 0


class Failing(NamedTuple):
    """A seed's records whose latest fetch has failed."""

    records: int
    stale: int  # Those of them that keep an earlier text.
    main_error: str


class OwnRecord(NamedTuple):
    """The record of a seed's own URL."""

    owner_url: str | None = None  # Of the seed that has it, if that is another.
    error: str | None = None


class PassCounts:
    """No query here reads the records of other seeds, or many seeds would take quadratic time."""

    def __init__(self, store: Storage) -> None:
        self._store = store
        self._db = store.db
        self._crawl = store.crawl

    def changes(self, seed_id: str, after: int) -> Changes:
        groups = self._db.query(
            "SELECT change, kind = 'failure' AS is_failure, count(*) AS n, min(number) AS first, "
            "max(number) AS last FROM changes WHERE crawl = ? AND seed_id = ? AND number > ? "
            f"AND {_COUNTED} GROUP BY 1, 2",
            *(self._crawl, seed_id, after),
        )
        log = ChangeLog(self._store)
        if not groups:
            return Changes(last := log.last(), last)
        since = log.cursor_at(min(group["first"] for group in groups) - 1)
        last = log.cursor_at(max(group["last"] for group in groups))
        counts = {group["change"]: group["n"] for group in groups if not group["is_failure"]}
        return Changes(since, last, **counts)

    def with_uncounted_changes(self, seed_ids: Iterable[str]) -> set[str]:
        """Returns those that have had a change since their last pass, or have a held row."""
        own = "crawl = seeds.crawl AND seed_id = seeds.id"
        counted_to = f"coalesce((SELECT max(counted_to) FROM passes WHERE {own}), 0)"
        sql = (
            "SELECT id FROM seeds WHERE crawl = ? AND is_forgotten = 0 AND (EXISTS ("
            f"SELECT 1 FROM changes WHERE {own} AND number > {counted_to} AND {_COUNTED}"
            f") OR EXISTS (SELECT 1 FROM held WHERE {own})) AND id IN (...)"
        )
        return {row["id"] for row in self._db.query_each(sql, self._crawl, among=seed_ids)}

    def changes_outside_seeds(self, moment: float) -> dict[str, int]:
        """Counts those of a subclass's own requests since then, which no pass counts."""
        groups = self._db.query(
            "SELECT change, count(*) AS n FROM changes WHERE crawl = ? AND seed_id = '' "
            f"AND at >= ? AND kind <> 'failure' AND {_COUNTED} GROUP BY 1",
            *(self._crawl, moment),
        )
        return {group["change"]: group["n"] for group in groups}

    def failing(self, seed_id: str) -> Failing:
        groups = self._db.query(
            # To group by the bare column, SQLite would walk the index of all the crawl's kinds.
            "SELECT kind || '' AS kind, coalesce(last_error, error) AS error, count(*) AS n "
            f"FROM records WHERE crawl = ? AND seed_id = ? AND {IS_FAILING} "
            "GROUP BY 1, 2 ORDER BY 3 DESC, 2",
            *(self._crawl, seed_id),
        )
        stale = sum(group["n"] for group in groups if group["kind"] != "failure")
        main_error = groups[0]["error"] if groups else ""
        return Failing(sum(group["n"] for group in groups), stale, main_error)

    def own_record(self, seed_id: str, key: bytes) -> OwnRecord:
        rows = self._db.query(
            "SELECT (SELECT url FROM seeds WHERE crawl = records.crawl AND id = records.seed_id "
            "AND id <> ?) AS owner_url, "
            f"CASE WHEN {IS_FAILING} THEN coalesce(last_error, error) END AS error "
            "FROM records WHERE crawl = ? AND key = ?",
            *(seed_id, self._crawl, key),
        )
        return OwnRecord(**rows[0]) if rows else OwnRecord()

    def of_other_seeds(self, seed: Seed, own_key: bytes, after: int | None) -> int:
        """Counts the URLs that this seed leads to, and that other seeds have stored first.

        With `after`, it reads only the pages that have a later line in the log.
        """
        if not self._has_neighbour(seed, "id <> ?", seed.id):
            return 0
        foreign = "SELECT count(*) AS n FROM records WHERE crawl = ? AND seed_id NOT IN ('', ?)"
        if seed.walks(seed.url):
            path = indexed_url(self._db)
            top = seed.url.rstrip("/") + "/"
            # Another user's files are other records, which keep none from this seed.
            below = f"{FROM_A_TREE} AND {path} >= ? AND {path} < ? AND tree_user = ?"
            values = self._crawl, seed.id, top, top + "\x7f", seed.ftp_user or ""
            return int(self._db.query(f"{foreign} AND {below}", *values)[0]["n"])
        keys = {own_key, *map(urls.request_key, self._links(seed.id, own_key, after))}
        groups = self._db.query_each(
            f"{foreign} AND key IN (...)", self._crawl, seed.id, among=keys
        )
        return sum(group["n"] for group in groups)

    def has_rival(self, seed: Seed, is_running: bool = False) -> bool:
        """Whether another seed may have taken pages beyond which this one reaches further."""
        running = "1 = 1"
        if is_running:
            running = (
                "EXISTS (SELECT 1 FROM passes WHERE crawl = seeds.crawl AND seed_id = seeds.id "
                f"AND {IS_OPEN})"
            )
        # Two ranges of the index, where `<>` would read every seed of the site.
        if any(self._has_neighbour(seed, f"reach {s} ? AND {running}", seed.reach) for s in "<>"):
            return True
        # Under the same rules, only a depth can differ: a page may be nearer to this seed.
        is_site_wide = seed.scope not in ("domain", "any")
        has_depth = is_site_wide and (seed.depth or 0) > 1
        return has_depth and self._has_neighbour(seed, f"id <> ? AND {running}", seed.id)

    def _has_neighbour(self, seed: Seed, condition: str, value: str) -> bool:
        sql = "SELECT 1 FROM seeds WHERE crawl = ? AND site IN (?, ?) AND is_forgotten = 0"
        sites = urls.site(seed.url), ANY_SITE
        if self._db.query(f"{sql} AND {condition} LIMIT 1", self._crawl, *sites, value):
            return True
        if seed.scope not in ("domain", "any"):
            return False
        sql = "SELECT 1 FROM seeds WHERE crawl = ? AND site > ? AND is_forgotten = 0"
        return bool(self._db.query(f"{sql} AND {condition} LIMIT 1", self._crawl, ANY_SITE, value))

    def _links(self, seed_id: str, own_key: bytes, after: int | None) -> set[str]:
        sql = "SELECT links FROM records WHERE crawl = ? AND key = ?"
        own = self._db.query(sql, self._crawl, own_key)
        others: Iterable[Row]
        if after is None:
            others = self._store.rows_of_seed(seed_id, "id, links")
        else:
            others = self._db.query(f"SELECT links {CHANGED_RECORDS}", self._crawl, seed_id, after)
        return {link[0] for page in chain(own, others) for link in links_of(page)}
