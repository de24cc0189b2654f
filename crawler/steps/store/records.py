"""The record of a fetch."""

from hashlib import sha256
from typing import Any

from scrapy.http import Response

from crawler.errors import FetchError
from crawler.frontier.queues import Lease
from crawler.items import UNSTORED, Findings, Record, iso_time
from crawler.seeds.changes import masked_form
from crawler.seeds.seed import Seed
from crawler.steps.visit import Fetched, Visit


def record_of(
    visit: Visit, kind: str, status: int | None, response: Response | None = None, **fields: Any
) -> Record:
    return make_record(visit.lease, visit.reads_as, kind, status, response, **fields)


def skipped_record(visit: Visit, status: int) -> Record:
    """Returns the hidden record of a file that was refused by its name or size, once fetched."""
    record = record_of(visit, UNSTORED, status)
    record.findings = Findings(is_skipped=True)
    return record


def attach_bytes(record: Record, fetched: Fetched) -> None:
    """Gives `record` the response's body, or the file that its sink has put on disk."""
    response = record.response = fetched.response
    if short_text := fetched.visit.slot.short_text:
        record.findings = record.findings._replace(short_text=short_text)
    if (sink := fetched.sink) and sink.is_on_disk:
        record.spooled = sink.path
        record.update(size=sink.size, sha256=sink.sha256)
    else:
        record.update(size=len(response.body), sha256=sha256(response.body).hexdigest())


def failure_record(lease: Lease, seed: Seed | None, error: FetchError) -> Record:
    fields = {"error": str(error), "error_code": error.fault.code}
    return make_record(lease, seed, "failure", error.status, error.response, **fields)


def make_record(
    lease: Lease,
    seed: Seed | None,
    kind: str,
    status: int | None,
    response: Response | None = None,
    **fields: Any,
) -> Record:
    entry = lease.entry
    own = seed if entry.seed_id else None  # A request outside any seed has only a stand-in.
    record = Record(
        kind=kind,
        url=entry.url,
        status=status,
        fetched_at=iso_time(lease.claimed_at),
        depth=entry.depth,
        referrer=entry.referrer,
        seed=own and own.url,
        tag=own and own.tag,
        **fields,
    )
    if form := entry.link.form:
        record["form"] = masked_form(form.body, seed.search_terms if seed else ())
    if seed and seed.ftp_encoding and seed.walks(entry.url):
        record["encoding"] = seed.ftp_encoding
    record.entry = entry
    record.time = lease.claimed_at
    record.response = response
    record.seed = seed
    return record
