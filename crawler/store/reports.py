"""Counts and lists that say how a crawl has gone."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from crawler.schemes import INDEX_TITLE
from crawler.store.database import Row, storable
from crawler.store.filters import IS_SHOWN
from crawler.store.records import ERROR, ERROR_CODE, Store
from crawler.store.schema import IS_FAILING

FAILURES_A_PAGE = 50
_LINKING_PAGES_READ = 5000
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
    """One page of those with this `error`, or of all, with the pages that link to each."""
    where = _FAILED + f" AND {ERROR} = ?" * bool(error)
    values = [store.crawl, storable(error)] if error else [store.crawl]
    rows = store.db.query(
        f"SELECT key, url, {ERROR} AS error, {ERROR_CODE} AS error_code, referrer "
        f"{where} ORDER BY id LIMIT ? OFFSET ?",
        *values,
        FAILURES_A_PAGE,
        offset,
    )
    sources = _pages_linking_to(store, [row["url"] for row in rows])
    for row in rows:
        row["key"] = bytes(row["key"]).hex()
        pages = [row.pop("referrer"), *sources[row["url"]]]
        row["linked_from"] = list(dict.fromkeys(filter(None, pages)))
    total = store.db.query(f"SELECT count(*) AS n {where}", *values)[0]["n"]
    return {"failures": rows, "total": total, "per_page": FAILURES_A_PAGE}


def _pages_linking_to(store: Store, targets: Sequence[str]) -> dict[str, list[str]]:
    """Reads every page."""
    position, found = "instr" if store.db.dialect == "sqlite" else "strpos", defaultdict(list)
    holds_one = " OR ".join([f"{position}(links, ?) > 0"] * len(targets)) or "1 = 0"
    rows: list[Row] = store.db.query(
        f"SELECT url, links FROM records WHERE crawl = ? AND kind = 'page' AND ({holds_one}) "
        f"ORDER BY id LIMIT {_LINKING_PAGES_READ}",
        store.crawl,
        *(f"[{json.dumps(url)}," for url in targets),
    )
    for row in rows:
        for url in {link[0] for link in json.loads(row["links"])}.intersection(targets):
            found[url].append(row["url"])
    return found
