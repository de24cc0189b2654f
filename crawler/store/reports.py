"""Counts and lists that say how a crawl has gone."""

import json
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypedDict, cast

from crawler import urls
from crawler.errors import Fault
from crawler.schemes import INDEX_TITLE
from crawler.store.database import Row, placeholders, storable
from crawler.store.filters import IS_SHOWN
from crawler.store.passes import StoredPasses
from crawler.store.records import Store
from crawler.store.rows import unpacked_links
from crawler.store.schema import ERROR, ERROR_CODE, IS_FAILING
from crawler.store.seeds import StoredSeeds

FAILURES_A_PAGE = 50
_INSIDE_SHOWN = 3
_LINKING_PAGES = 1000
_MOST_REDIRECTS = 20
_LINK_TARGET = re.compile(r'\["([^"]*)",')  # In the JSON of `links`. Parsing that takes far longer.
_FAILED = f"FROM records WHERE crawl = ? AND {IS_FAILING}"


class FailureGroup(TypedDict):
    """The records that have one error."""

    error_code: str
    error: str
    urls: int
    example: str


class StoreStatus(TypedDict):
    """The part of a crawl's status that the store knows."""

    store: str
    files: str
    records: dict[str, int]  # By kind.
    why_empty: str | None
    failures: list[FailureGroup]  # The most frequent, of those that were not refreshed too.
    failures_by_code: dict[str, int]
    not_refreshed: int
    withheld: int
    needs_ocr: int
    files_not_read: dict[str, int]  # By error code.
    never_matched: list[str]  # The selectors that have found nothing on any page.
    noindex: int
    needs_js: int
    render_problems: int
    render_problem: str | None  # One of them.
    index_seed: str | None  # A seed whose page is a directory index.
    planned_passes: int
    seeds_inside_others: dict[str, str]  # For a few seeds, the seed that has their URL's record.


def status(store: Store) -> StoreStatus:
    counts = store.counts()
    by_code = _count_by(store, ERROR_CODE, IS_FAILING, "2 DESC, 1")
    not_read = _count_by(store, "error_code", "kind = 'file' AND error_code IS NOT NULL", "1")
    scripts = _count_by(store, "scripts", "scripts IS NOT NULL", "1")
    return StoreStatus(
        store=store.db.label,
        files=store.files.location,
        records=counts,
        why_empty=store.why_empty(),
        failures=_frequent_failures(store),
        failures_by_code=by_code,
        not_refreshed=max(sum(by_code.values()) - counts.get("failure", 0), 0),
        withheld=sum(_count_by(store, "kind", "change = 'withheld'", "1").values()),
        needs_ocr=not_read.pop(Fault.NEEDS_OCR.code, 0),
        files_not_read=not_read,
        never_matched=_never_matched(store),
        noindex=_count_noindex(store),
        needs_js=scripts.get("needed", 0),
        render_problems=scripts.get("partly run", 0),
        render_problem=_first_render_problem(store),
        index_seed=_first_index(store),
        planned_passes=StoredSeeds(store).count_planned(),
        seeds_inside_others=_seeds_inside_others(store),
    )


def count_failures(store: Store) -> int:
    return int(store.db.query(f"SELECT count(*) AS n {_FAILED}", store.crawl)[0]["n"])


def _count_by(store: Store, value: str, where: str, order: str) -> dict[str, int]:
    sql = f"SELECT {value} AS name, count(*) AS n FROM records WHERE crawl = ? AND {where}"
    rows = store.db.query(f"{sql} GROUP BY 1 ORDER BY {order}", store.crawl)
    return {row["name"]: row["n"] for row in rows}


def _frequent_failures(store: Store) -> list[FailureGroup]:
    rows = store.db.query(
        f"SELECT {ERROR_CODE} AS error_code, {ERROR} AS error, count(*) AS urls, "
        f"min(url) AS example {_FAILED} GROUP BY 1, 2 ORDER BY 3 DESC, 2 LIMIT 20",
        store.crawl,
    )
    return cast(list[FailureGroup], rows)


def _never_matched(store: Store) -> list[str]:
    sql = "SELECT DISTINCT matched FROM records WHERE crawl = ? AND matched IS NOT NULL"
    rows = store.db.query(sql, store.crawl)
    pairs = {pair for row in rows for pair in json.loads(row["matched"]).items()}
    return sorted(name for name, _ in pairs if (name, True) not in pairs)


def _count_noindex(store: Store) -> int:
    sql = "SELECT count(*) AS n FROM records WHERE crawl = ? AND kind = 'page' AND content IS NULL"
    return int(store.db.query(sql, store.crawl)[0]["n"])


def _first_render_problem(store: Store) -> str | None:
    sql = "SELECT url, extra FROM records WHERE crawl = ? AND scripts = 'partly run' LIMIT 1"
    for row in store.db.query(sql, store.crawl):
        return f"{row['url']}: {json.loads(row['extra'])['render_problem']}"
    return None


def _first_index(store: Store) -> str | None:
    """Returns one of the first few seeds whose page is a directory index."""
    sql = "SELECT url, title, depth FROM records WHERE crawl = ? AND kind = 'page' ORDER BY id"
    pages = store.db.query(f"{sql} LIMIT 20", store.crawl)
    return next(
        (p["url"] for p in pages if not p["depth"] and INDEX_TITLE.search(p["title"] or "")), None
    )


def _seeds_inside_others(store: Store) -> dict[str, str]:
    passes = StoredPasses(store).inside_other_seeds(_INSIDE_SHOWN)
    seeds = StoredSeeds(store).get(each.seed_id for each in passes)
    return {seeds[p.seed_id].url: p.owner_url or "" for p in passes if p.seed_id in seeds}


def by_seed(store: Store) -> dict[str, dict[str, int]]:
    """Counts each seed's records by kind."""
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for row in store.db.query(
        f"SELECT seed_id AS seed, kind, count(*) AS n FROM records "
        f"WHERE crawl = ? AND {IS_SHOWN} GROUP BY 1, 2",
        store.crawl,
    ):
        counts[row["seed"]][row["kind"]] = row["n"]
    return dict(counts)


def seed_errors(store: Store) -> dict[str, str]:
    """Returns the error of each seed whose own URL has failed."""
    sql = f"""SELECT seed_id AS seed, {ERROR} AS error {_FAILED} AND depth = 0
        AND purpose NOT IN ('sitemap', 'requisite')"""
    return {row["seed"]: row["error"] for row in store.db.query(sql, store.crawl)}


def failures(store: Store, error: str = "", offset: int = 0, match: str = "") -> dict[str, Any]:
    """Returns one page of the failures with this `error`, or of all.

    `match` is a part of their URLs or errors.
    """
    where = f"{_FAILED} AND {ERROR} = ?" if error else _FAILED
    values = [store.crawl, storable(error)] if error else [store.crawl]
    if match:
        position = "instr" if store.db.dialect == "sqlite" else "strpos"
        where += f" AND ({position}(lower(url), ?) > 0 OR {position}(lower({ERROR}), ?) > 0)"
        escaped = urls.escape_non_ascii(storable(match), "utf-8").replace(" ", "%20")
        values += escaped.lower(), storable(match).lower()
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
        sql += f"AND location IN ({placeholders(targets)})"
        redirects = store.db.query(f"{sql} LIMIT {_LINKING_PAGES}", store.crawl, *targets)
        new = {r["url"]: leads_to[r["location"]] for r in redirects if r["url"] not in leads_to}
        leads_to = leads_to | new
        targets = list(new)
    is_whole = True
    for page in (
        store.rows("id, url, links", "links IS NOT NULL AND change <> 'gone'") if failed else ()
    ):
        if not (is_whole := time.monotonic() < deadline):
            break
        for url in leads_to.keys() & _LINK_TARGET.findall(unpacked_links(page) or ""):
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
