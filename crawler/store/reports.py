"""Counts and lists that say how a crawl has gone."""

import json
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from crawler import urls
from crawler.schemes import INDEX_TITLE
from crawler.store.database import Row, marks, storable
from crawler.store.filters import IS_SHOWN
from crawler.store.records import ERROR, ERROR_CODE, Store
from crawler.store.schema import IS_FAILING

FAILURES_A_PAGE = 50
_LINKING_PAGES, _MOST_REDIRECTS = 1000, 20
_LINK_TARGET = re.compile(r'\["([^"]*)",')  # In the JSON of `links`. Parsing that takes far longer.
_FAILED = f"FROM records WHERE crawl = ? AND {IS_FAILING}"


def count_failures(store: Store) -> int:
    return int(store.db.query(f"SELECT count(*) AS n {_FAILED}", store.crawl)[0]["n"])


def count_noindex(store: Store) -> int:
    sql = "SELECT count(*) AS n FROM records WHERE crawl = ? AND kind = 'page' AND content IS NULL"
    return int(store.db.query(sql, store.crawl)[0]["n"])


def count_scripts(store: Store) -> dict[str, Any]:
    """The pages whose scripts were needed and not run, and those rendered only in part."""
    where = "FROM records WHERE crawl = ? AND scripts = ?"
    needed, partly = (
        store.db.query(f"SELECT count(*) AS n {where}", store.crawl, state)[0]["n"]
        for state in ("needed", "partly run")
    )
    first = store.db.query(f"SELECT url, extra {where} LIMIT 1", store.crawl, "partly run")
    example = next((f"{r['url']}: {json.loads(r['extra'])['render_problem']}" for r in first), None)
    return {"needs_js": needed, "render_problems": partly, "render_problem": example}


def first_index(store: Store) -> str | None:
    """Of the first few seeds, one whose page is a directory index."""
    sql = "SELECT url, title, depth FROM records WHERE crawl = ? AND kind = 'page' ORDER BY id"
    pages = store.db.query(f"{sql} LIMIT 20", store.crawl)
    return next(
        (p["url"] for p in pages if not p["depth"] and INDEX_TITLE.search(p["title"] or "")), None
    )


def by_seed(store: Store) -> dict[str, dict[str, int]]:
    """How many records of each kind."""
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for row in store.db.query(
        f"SELECT seed_id AS seed, kind, count(*) AS n FROM records "
        f"WHERE crawl = ? AND {IS_SHOWN} GROUP BY 1, 2",
        store.crawl,
    ):
        counts[row["seed"]][row["kind"]] = row["n"]
    return dict(counts)


def seed_errors(store: Store) -> dict[str, str]:
    """Of the seeds whose own URL has failed."""
    sql = f"""SELECT seed_id AS seed, {ERROR} AS error {_FAILED} AND depth = 0
        AND entry NOT LIKE '%"sitemap":1%' AND entry NOT LIKE '%"requisite":1%'"""
    return {row["seed"]: row["error"] for row in store.db.query(sql, store.crawl)}


def failures(store: Store, error: str = "", offset: int = 0) -> dict[str, Any]:
    """One page of those with this `error`, or of all."""
    where = _FAILED + f" AND {ERROR} = ?" * bool(error)
    values = [store.crawl, storable(error)] if error else [store.crawl]
    # With the sum, no planner reads the whole table in the order of its ids.
    rows = store.db.query(
        f"SELECT key, url, {ERROR} AS error, {ERROR_CODE} AS error_code, referrer, fetched_at "
        f"FROM records WHERE id IN (SELECT id {where} ORDER BY id + 0 LIMIT ? OFFSET ?) "
        "ORDER BY id",
        *(*values, FAILURES_A_PAGE, offset),
    )
    total = store.db.query(f"SELECT count(*) AS n {where}", *values)[0]["n"]
    found = [row | {"key": bytes(row["key"]).hex()} for row in rows]
    return {"failures": found, "total": total, "per_page": FAILURES_A_PAGE}


def outcome_of(store: Store, key: bytes) -> Row | None:
    """Returns a record's `url`, when it was `fetched_at`, and its `error` if that fetch failed."""
    error = f"CASE WHEN {IS_FAILING} OR change = 'gone' THEN {ERROR} END"
    sql = f"SELECT url, fetched_at, {error} AS error FROM records WHERE crawl = ? AND key = ?"
    return next(iter(store.db.query(sql, store.crawl, key)), None)


def pages_linking_to(
    store: Store, failed: Sequence[Row], seconds: float
) -> tuple[dict[str, list[str]], bool]:
    """Returns them by each failure's URL, also through redirects, and whether those are all.

    The page on which a link was first found is known. For the others, it reads pages for so long.
    """
    deadline = time.monotonic() + seconds
    leads_to = {row["url"]: row["url"] for row in failed}
    found = {row["url"]: dict.fromkeys(_first_page(store, row["referrer"])) for row in failed}
    targets = list(leads_to)
    while targets:
        sql = "SELECT url, location FROM records WHERE crawl = ? AND kind = 'redirect' "
        sql += f"AND location IN ({marks(targets)})"
        redirects = store.db.query(f"{sql} LIMIT {_LINKING_PAGES}", store.crawl, *targets)
        new = {r["url"]: leads_to[r["location"]] for r in redirects if r["url"] not in leads_to}
        leads_to, targets = leads_to | new, list(new)
    is_whole = True
    for page in (
        store.rows("id, url, links", "links IS NOT NULL AND change <> 'gone'") if failed else ()
    ):
        if not (is_whole := time.monotonic() < deadline):
            break
        for url in leads_to.keys() & _LINK_TARGET.findall(page["links"]):
            if len(pages := found[leads_to[url]]) < _LINKING_PAGES:
                pages[page["url"]] = None
    return {url: list(pages) for url, pages in found.items()}, is_whole


def _first_page(store: Store, referrer: str | None) -> list[str]:
    """Follows referrers back through redirects."""
    sql = "SELECT referrer FROM records WHERE crawl = ? AND key = ? AND kind = 'redirect'"
    for _ in range(_MOST_REDIRECTS):
        if not (
            referrer and (rows := store.db.query(sql, store.crawl, urls.request_key(referrer)))
        ):
            break
        referrer = rows[0]["referrer"]
    return [referrer] if referrer else []
