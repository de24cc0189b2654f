"""Jobs and what they have fetched. No search, export or log of the crawl reads these tables."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from w3lib.encoding import html_to_unicode

from crawler import urls
from crawler.entries import Sitemap
from crawler.errors import Fault
from crawler.items import DIRECTORY, KINDS, Record
from crawler.seeds.job import Job
from crawler.store.base import PAGE_ROWS, Storage, by_weight
from crawler.store.database import storable

State = Literal["running", "completed", "failed", "cancelled"]
Kind = Literal["document", "failure", "redirect"]
_NO_DOCUMENT = {
    "kind": "failure",
    "error": "it is a directory, which only a crawl can walk",
    "error_code": Fault.NOT_FOUND.code,
}
_NOT_KEPT = ("path", "links", "seed", "tag")


class StoredJob(NamedTuple):
    """A row of `jobs`."""

    id: str
    host: str  # Of its first URL.
    state: State
    started_at: float
    expires_at: float
    most: int  # It is complete with so many documents.
    documents: int
    records: int  # Of any kind. They are numbered in the order of their commits.
    asked: str  # JSON: what its client needs to present the records.


class StoredJobs:
    """The jobs of one crawl."""

    def __init__(self, store: Storage) -> None:
        self._db = store.db
        self._crawl = store.crawl

    def add(self, job: StoredJob) -> None:
        self._db.insert(f"jobs (crawl, {', '.join(job._fields)})", [(self._crawl, *job)], "")

    def get(self, job_id: str) -> StoredJob | None:
        return next(iter(self._where("id = ?", job_id)), None)

    def running(self) -> list[StoredJob]:
        return self._where("state = 'running'")

    def expired(self, now: float) -> list[StoredJob]:
        return self._where(f"expires_at < ? LIMIT {PAGE_ROWS}", now)

    def end(self, job_id: str, state: State) -> None:
        sql = "UPDATE jobs SET state = ? WHERE crawl = ? AND id = ? AND state = 'running'"
        self._db.query(sql, state, self._crawl, job_id)

    def delete(self, ids: list[str]) -> None:
        # Once they have ended, no worker adds a record. Then the rows can go in steps.
        self._db.query_each("UPDATE jobs SET state = 'cancelled' WHERE id IN (...)", among=ids)
        for job_id in ids:
            some = f"SELECT number FROM job_records WHERE job = ? LIMIT {PAGE_ROWS}"
            sql = f"DELETE FROM job_records WHERE job = ? AND number IN ({some}) RETURNING number"
            while len(self._db.query(sql, job_id, job_id)) == PAGE_ROWS:
                pass
        self._db.query_each("DELETE FROM jobs WHERE id IN (...)", among=ids)

    def write(self, records: Iterable[Record]) -> None:
        """Commits what running jobs still want of these. A second fetch of a URL adds nothing."""
        by_job = defaultdict(list)
        for record in records:
            if record["kind"] == DIRECTORY and record.seed and record.seed.depth == 0:
                record.update(_NO_DOCUMENT)  # Its client has asked for this URL alone.
            # A sitemap is no result, but one that fails may hide some.
            kinds = ("failure",) if isinstance(record.entry.purpose, Sitemap) else KINDS
            if record["kind"] in kinds:
                by_job[record.entry.seed_id].append(record)
        for job_id, own in by_job.items():
            with self._db.transaction():
                for job in self._where(f"id = ? AND state = 'running' {self._db.locking}", job_id):
                    self._add_records(job, own)

    def records(self, job_id: str, kind: Kind, after: int = 0) -> list[dict[str, Any]]:
        """Returns the next few, each with its `number`."""
        own = "FROM job_records WHERE job = ? AND"
        sql = f"SELECT number, weight {own} kind = ? AND number > ? ORDER BY 1 LIMIT {PAGE_ROWS}"
        some = next(by_weight(self._db.query(sql, job_id, kind, after)), [])
        sql = f"SELECT number, data {own} number IN (...) ORDER BY 1"
        rows = self._db.query_each(sql, job_id, among=(row["number"] for row in some))
        return [json.loads(row["data"]) | {"number": row["number"]} for row in rows]

    def has_more(self, job_id: str, kind: Kind, after: int) -> bool:
        sql = "SELECT 1 FROM job_records WHERE job = ? AND kind = ? AND number > ? LIMIT 1"
        return bool(self._db.query(sql, job_id, kind, after))

    def _add_records(self, job: StoredJob, records: list[Record]) -> None:
        sql = "SELECT key, kind FROM job_records WHERE job = ? AND key IN (...)"
        found = self._db.query_each(sql, job.id, among=map(_key_of, records))
        known = {(bytes(row["key"]), row["kind"]) for row in found}
        documents = job.documents
        rows: list[tuple[Any, ...]] = []
        for record in records:
            kind = "document" if record["kind"] in ("page", "file") else record["kind"]
            if documents < job.most and (_key_of(record), kind) not in known:
                known.add((_key_of(record), kind))
                documents += kind == "document"
                data = _as_json(record)
                number = job.records + len(rows) + 1
                rows.append((job.id, number, _key_of(record), kind, len(data), data))
        self._db.insert("job_records", rows, "")
        self._db.query(
            "UPDATE jobs SET documents = ?, records = ?, state = ? WHERE id = ?",
            *(documents, job.records + len(rows)),
            *("completed" if documents == job.most else "running", job.id),
        )

    def _where(self, condition: str, *values: Any) -> list[StoredJob]:
        sql = f"SELECT {', '.join(StoredJob._fields)} FROM jobs WHERE crawl = ? AND {condition}"
        return [StoredJob(**row) for row in self._db.query(sql, self._crawl, *values)]


def _key_of(record: Record) -> bytes:
    """In a batch, each URL gets a document, even if several redirect to one page."""
    is_in_a_batch = isinstance(record.seed, Job) and record.seed.other_urls
    asked = record.entry.asked_url if is_in_a_batch else ""
    return record.entry.key + (urls.request_key(asked) if asked else b"")


def _as_json(record: Record) -> str:
    fields = {name: value for name, value in record.items() if name not in _NOT_KEPT}
    fields["asked_url"] = record.entry.asked_url or record["url"]
    wants_source = isinstance(record.seed, Job) and record.seed.keeps_source
    if wants_source and record["kind"] == "page" and record.response:
        fields["source"] = html_to_unicode(record.declared_type, record.response.body)[1]
    return storable(json.dumps(fields, ensure_ascii=False, default=str))
