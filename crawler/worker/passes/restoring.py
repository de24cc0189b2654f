"""Gives Redis and the store the same seeds, and rebuilds an empty Redis from the store."""

import json
from itertools import islice

from crawler import urls
from crawler.frontier.bloom import BloomFilter
from crawler.frontier.commands import command
from crawler.frontier.crawl import RESTORED, UNPAIRED, Frontier
from crawler.frontier.passes import Passes
from crawler.frontier.seeds import SeedRegistry
from crawler.seeds.seed import Seed
from crawler.store.database import Row
from crawler.store.filters import IS_REQUISITE
from crawler.store.records import Store
from crawler.store.seeds import StoredSeeds, why_lost

_AT_A_TIME = 2000
_COUNT_AGAINST_A_BUDGET = f"crawl = ? AND seed_id = ? AND NOT {IS_REQUISITE}"


def pair(frontier: Frontier, store: Store, restores: bool = True) -> str | None:
    """Does that once for each Redis. Returns a note for the user if it has rebuilt the crawl."""
    if UNPAIRED not in frontier.meta:
        return None
    note = None
    with frontier.locked():
        state = frontier.open().meta.get(UNPAIRED)
        if state == "upgraded":
            seeds = SeedRegistry(frontier).all()
            while batch := list(islice(seeds, _AT_A_TIME)):
                StoredSeeds(store).save(batch)
                frontier.renew_lock()
        elif state and restores and _has_lost_seeds(frontier, store):
            note = _restore(frontier, store)
        frontier.switch(UNPAIRED, False)
    frontier.open()
    return note


def _has_lost_seeds(frontier: Frontier, store: Store) -> bool:
    """If Redis has them all, it is the one that has stored these records, as after a reset."""
    get = SeedRegistry(frontier).get
    return not all(all(get([row["id"] for row in rows])) for rows in StoredSeeds(store).pages())


def _restore(frontier: Frontier, store: Store) -> str:
    rows, records = store.rows("id, key, url", "host <> ''"), 0
    while batch := [(urls.host(row["url"]), bytes(row["key"])) for row in islice(rows, _AT_A_TIME)]:
        frontier.redis.all(BloomFilter(frontier).mark(batch, is_seen=True))
        frontier.renew_lock()
        records += len(batch)
    frontier.note(RESTORED, "1")
    restored = lacking = 0
    for page in StoredSeeds(store).pages():
        whole = _restore_seeds(frontier, store, page)
        restored, lacking = restored + whole, lacking + len(page) - whole
        frontier.renew_lock()
    note = (
        f"Redis was empty, so the crawl is rebuilt from the store (seeds: {restored:,}, "
        f"URLs: {records:,}). `crawler recrawl` visits those again."
    )
    again = " `crawler status` names the seeds that you must give again."
    return note + again * bool(lacking)


def _restore_seeds(frontier: Frontier, store: Store, rows: list[Row]) -> int:
    """One that had not finished is pushed again, and its stored pages give its queue back."""
    stored, registry, redis = StoredSeeds(store), SeedRegistry(frontier), frontier.redis
    unfinished = {row["id"] for row in rows if not _is_finished(stored, row)}
    stored.update({seed_id: {"needs_relink": 1} for seed_id in unfinished})
    seeds = []
    for row, known in zip(rows, registry.get([row["id"] for row in rows]), strict=True):
        if known:
            continue
        if cause := why_lost(row):
            redis.all(registry.reject(row["url"], cause))
            continue
        seeds.append(seed := Seed.model_validate_json(row["options"]))
        if seed.period and seed.id not in unfinished:
            redis.one(Passes(frontier).plan(seed.id, row["finished_at"] + seed.period))
        if seed.max_pages:
            sql = f"SELECT count(*) AS n FROM records WHERE {_COUNT_AGAINST_A_BUDGET}"
            spent = store.db.query(sql, store.crawl, seed.id)[0]["n"]
            redis.one(command("HSET", frontier.key("spent_pages"), seed.id, spent))
    registry.push([seed for seed in seeds if seed.id in unfinished])
    registry.save([seed for seed in seeds if seed.id not in unfinished])
    return sum(not why_lost(row) for row in rows)


def _is_finished(stored: StoredSeeds, row: Row) -> bool:
    """Whether Redis had nothing of it that the store lacks: no queue, and no parked links."""
    if not row["finished_at"] or json.loads(row["outcome"])["parked"]:
        return False
    changes = stored.count_changes(row)
    return changes["since"] == changes["last"]
