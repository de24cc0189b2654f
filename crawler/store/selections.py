"""Which of a seed's records a `Requeue` goes through. No query reads the others' rows twice."""

from typing import Any

from crawler.entries import Requeue, TreeEntry
from crawler.store.base import Storage
from crawler.store.schema import IS_ABSENT, IS_FAILING
from crawler.store.stored import COLUMNS, PASSED_A_CAP, StoredRecord

# What is absent and no longer linked is asked for again when it has been so this many times longer.
_BACK_OFF = 4
# A pass meets these on its way, in a listing or as a link, so it leaves them for its end.
_IS_DEFERRED = f"((purpose = '{TreeEntry.name}' AND kind = 'file') OR {IS_ABSENT})"
_IS_LEFT = f"""{_IS_DEFERRED} AND fetched_at < ?
    AND NOT EXISTS (SELECT 1 FROM confirmations WHERE confirmations.id = records.id AND at >= ?)
    AND NOT ({IS_ABSENT} AND changed_at + {_BACK_OFF} * (fetched_at - changed_at) > ?)"""
_OF_THE_SEED = "FROM records WHERE crawl = ? AND seed_id = ?"


def next_records(store: Storage, task: Requeue, most: int) -> list[StoredRecord]:
    """Returns the next few after its cursor. The task still has to judge each."""
    own = store.crawl, task.seed_id
    values: tuple[Any, ...]
    if task.refetch == "failures":
        capped = f"SELECT id FROM records WHERE crawl = ? AND {PASSED_A_CAP} AND seed_id || '' = ?"
        where = f"id IN (SELECT id {_OF_THE_SEED} AND {IS_FAILING} UNION ALL {capped})"
        values = *own, *own
    elif task.changed_after is not None:
        where = f"id IN (SELECT id {CHANGED_RECORDS})"
        values = *own, task.changed_after
    elif task.refetch == "rest":
        where = f"crawl = ? AND seed_id = ? AND {_IS_LEFT}"
        values = *own, *[task.asked_at] * 3
    else:
        where = "crawl = ? AND seed_id = ?" + (f" AND NOT {_IS_DEFERRED}" if task.defers else "")
        values = own
    sql = f"SELECT {COLUMNS} FROM records WHERE {where} AND id > ? ORDER BY id LIMIT {most:d}"
    return list(map(StoredRecord.from_row, store.db.query(sql, *values, task.after)))


# The records of a seed that have a line in the log after some number.
CHANGED_RECORDS = """FROM changes CROSS JOIN records
    WHERE changes.crawl = ? AND changes.seed_id = ? AND number > ?
    AND records.crawl = changes.crawl AND records.key = changes.key
    AND records.seed_id = changes.seed_id"""
