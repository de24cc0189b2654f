"""Adds one store's records to another store of the same crawl. Workers may use that meanwhile."""

import time
from collections.abc import Iterator
from dataclasses import replace

from crawler.items import HIDDEN_KINDS, OUT_OF_SIGHT, UNSTORED
from crawler.store.base import DELETING, Storage
from crawler.store.changes import ChangeLog, Line
from crawler.store.copying import as_new_record, upsert
from crawler.store.crawls import StoredCrawl
from crawler.store.database import Row
from crawler.store.passes import StoredPasses, Work
from crawler.store.seeds import StoredSeeds

_ROWS_AT_A_TIME = 200


def merge(source: Storage, target: Storage) -> Iterator[int]:
    """Yields how many records of each batch it has added or replaced. Of two, the newer is kept.

    Each seed that has got any then ends a pass, so that no later pass counts them as its own.
    """
    _merge_seeds(source, target)
    seed_ids = set[str]()
    for rows in source.in_batches("*", source.rows("id, weight")):
        with target.db.transaction(DELETING):
            taken = _merge_records(target, rows)
        seed_ids.update(row["seed_id"] for row in taken)
        yield sum(row["kind"] not in HIDDEN_KINDS for row in taken)
    ids = sorted(seed_ids - {""})
    for start in range(0, len(ids), _ROWS_AT_A_TIME):
        with StoredCrawl(target).change() as state:
            works = list(map(Work, ids[start : start + _ROWS_AT_A_TIME]))
            StoredPasses(target).ask(state, works, time.time())


def _merge_seeds(source: Storage, target: Storage) -> None:
    """Adds the seeds that the target has never had. What it has forgotten stays forgotten."""
    for batch in StoredSeeds(source).batches():
        with StoredCrawl(target).change() as state:
            known = StoredSeeds(target).get((seed.id for seed in batch), forgotten_too=True)
            new = [replace(seed) for seed in batch if seed.id not in known]
            for seed in batch:  # What a login has fetched there must not be public here.
                own = known.get(seed.id)
                if own and seed.checked_by and not (own.checked_by or own.values.get("readers")):
                    new.append(replace(own, checked_by=seed.checked_by))
            StoredSeeds(target).save(state, new)


def _merge_records(target: Storage, rows: list[Row]) -> list[Row]:
    db = target.db
    columns = "key, kind, fetched_at, first_seen, digest, change, sha256, has_bytes"
    sql = f"SELECT {columns} FROM records WHERE crawl = ? AND key IN (...)"
    found = db.query_each(sql, target.crawl, among=(row["key"] for row in rows))
    before = {bytes(old["key"]): old for old in found}
    seed_ids = {"", *StoredSeeds(target).get({row["seed_id"] for row in rows})}
    taken = []
    lines = []
    old_bytes = []
    for row in (as_new_record(row) for row in rows if row["seed_id"] in seed_ids):
        old = before.get(key := bytes(row["key"]))
        if old and not _replaces(old, row):
            continue
        if old:
            row["first_seen"] = min(row["first_seen"], old["first_seen"])
            if old["has_bytes"] and old["sha256"] != row["sha256"]:
                old_bytes.append((target.crawl, key, old["sha256"], row["fetched_at"]))
        taken.append(row)
        if change := _change(old, row):
            lines.append(Line(key, row["seed_id"], row["tag"], time.time(), row["kind"], change))
    upsert(target, "records", ("key",), taken)
    db.insert("old_bytes", old_bytes, "ON CONFLICT DO NOTHING")
    ChangeLog(target).commit(lines)
    return taken


def _replaces(old: Row, new: Row) -> bool:
    """Whether the new record wins.

    A text is never lost to a failure, or to a mere note that its URL is done.
    """
    has_text = [row["kind"] not in ("failure", UNSTORED) for row in (old, new)]
    return bool((has_text[1], new["fetched_at"]) > (has_text[0], old["fetched_at"]))


def _change(old: Row | None, new: Row) -> str | None:
    """Returns what the target's log must say of a record that it takes."""
    if new["kind"] in HIDDEN_KINDS:
        return None
    if new["change"] in OUT_OF_SIGHT:
        return None if old and old["change"] == new["change"] else str(new["change"])
    if not old or old["kind"] in (*HIDDEN_KINDS, "failure"):
        return "new"
    is_same = bytes(old["digest"]) == bytes(new["digest"]) and old["change"] not in OUT_OF_SIGHT
    return None if is_same else "changed"
