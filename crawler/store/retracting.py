"""Takes back what was stored before a firewall was known for one (steps/fetch/walls.py)."""

import time

from crawler.entries import Entry
from crawler.items import Findings
from crawler.store import doubts, forgetting
from crawler.store.base import Storage
from crawler.store.database import Row
from crawler.utils.notices import REFUSAL

_LINES_READ = 5000


def retract(store: Storage, seed_id: str, hostname: str, answer: str, since: float) -> list[Entry]:
    """Returns the entries of the seed that have lately got this answer, to be fetched again.

    A challenge that was stored as a new page is deleted. A failure stays until it is replaced.
    """
    db = store.db
    lines = db.query(
        "SELECT number, at, key, host, records.kind, status, error_code, findings, changes, entry "
        "FROM changes JOIN records USING (crawl, key) WHERE crawl = ? AND changes.seed_id = ? "
        f"AND changes.change = 'new' ORDER BY number DESC LIMIT {_LINES_READ}",
        *(store.crawl, seed_id),
    )
    sql = "SELECT data FROM held WHERE crawl = ? AND seed_id = ? AND mark <> ?"
    waiting = db.query(sql, store.crawl, seed_id, doubts.Doubt.ABSENCE.value)

    def is_the_walls(row: Row, fetched_at: float) -> bool:
        is_near = row["host"] == hostname and fetched_at >= since
        return is_near and bool(row["entry"]) and _answer_of(row) == answer

    stored = [line for line in lines if not line["changes"] and is_the_walls(line, line["at"])]
    pending = (doubts.unpack(row["data"]) for row in waiting)
    held = [row for row in pending if is_the_walls(row, row["fetched_at"])]
    sql = "DELETE FROM held WHERE crawl = ? AND key IN (...)"
    db.query_each(sql, store.crawl, among=[row["key"] for row in held])
    if pages := [line for line in stored if line["kind"] != "failure"]:
        forgetting.delete_records(store, [bytes(line["key"]) for line in pages], time.time())
        # So that their pass does not count them as new.
        sql = "UPDATE changes SET change = '', key = ? WHERE crawl = ? AND number IN (...)"
        db.query_each(sql, b"", store.crawl, among=[line["number"] for line in pages])
    entries = [Entry.decode(row["entry"]) for row in (*stored, *held)]
    for entry in entries[len(stored) :]:
        entry.known = {}  # It is a revisit.
    return entries


def _answer_of(row: Row) -> str | None:
    if row["kind"] == "failure":
        return REFUSAL if row["status"] == 403 and doubts.is_a_refusal(row) else None
    return Findings.from_json(row["findings"]).short_text
