"""The record of a visit."""

import re
from typing import Any

from scrapy.http import Response

from crawler import urls
from crawler.items import Record, iso_time
from crawler.spiders.plan import Plan
from crawler.worker.visit import Visit

_SECRET_FIELD = re.compile(r"((?:pass|pwd|secret|token|key(?!word))[^=&]*=)[^&]*", re.I)


def make_record(
    visit: Visit, kind: str, status: int | None, response: Response | None = None, **fields: Any
) -> Record:
    entry, time = visit.lease.entry, visit.lease.claimed_at
    record = Record(
        kind=kind,
        url=entry.url,
        status=status,
        fetched_at=iso_time(time),
        depth=entry.depth,
        referrer=entry.referrer,
        **fields,
    )
    if "body" in entry.extra:
        record["form"] = _SECRET_FIELD.sub(r"\1***", entry.extra["body"])
    if visit.plan and visit.plan.seed.ftp_encoding and urls.is_ftp(entry.url):
        record["encoding"] = visit.plan.seed.ftp_encoding
    record.entry, record.time = entry, time
    record.response, record.known = response, {}
    record.warc = bool(visit.plan and visit.plan.seed.warc)
    return record


def plan_of(visit: Visit) -> Plan:
    assert visit.plan, "SeedMiddleware gives every fetched visit its plan"
    return visit.plan
