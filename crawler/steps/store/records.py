"""The record of a fetch."""

import re
from hashlib import sha256
from typing import Any

from scrapy.http import Response

from crawler.errors import FetchError
from crawler.frontier.queues import Lease
from crawler.items import Record, iso_time
from crawler.net.sinks import FileSink
from crawler.seeds.seed import Seed
from crawler.steps.visit import Visit

_SECRET_FIELD = re.compile(r"((?:pass|pwd|secret|token|key(?!word))[^=&]*=)[^&]*", re.I)


def record_of(
    visit: Visit, kind: str, status: int | None, response: Response | None = None, **fields: Any
) -> Record:
    return make_record(visit.lease, visit.seed.options, kind, status, response, **fields)


def attach_bytes(record: Record, response: Response, sink: FileSink | None) -> None:
    """They are the response's body, unless `sink` has put them on disk."""
    record.response = response
    if sink and sink.is_on_disk:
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
    record = Record(
        kind=kind,
        url=entry.url,
        status=status,
        fetched_at=iso_time(lease.claimed_at),
        depth=entry.depth,
        referrer=entry.referrer,
        **fields,
    )
    if "body" in entry.extra:
        record["form"] = _SECRET_FIELD.sub(r"\1***", entry.extra["body"])
    if seed and seed.ftp_encoding and seed.walks(entry.url):
        record["encoding"] = seed.ftp_encoding
    record.entry, record.time, record.response = entry, lease.claimed_at, response
    record.known, record.spooled, record.receipt = {}, None, None
    record.seed, record.warc = seed, bool(seed and seed.warc)
    return record
