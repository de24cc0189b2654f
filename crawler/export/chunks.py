"""Texts in pieces for a language model, each with an address that cites it."""

from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

from crawler.chunks.cutting import USUAL_SIZE
from crawler.chunks.passages import chunks_of
from crawler.entries import Sitemap
from crawler.export.jsonl import write_jsonl
from crawler.export.markdown import warn_of_plain_text
from crawler.export.registry import Export
from crawler.items import OUT_OF_SIGHT, is_litter


def export(job: Export) -> int:
    sitemaps = {each.url for each in job.store.with_purpose(Sitemap.name) if each.kind == "file"}
    plain = 0

    def lines() -> Iterator[dict[str, Any]]:
        nonlocal plain
        for record in job.records():
            is_current = record["kind"] in ("page", "file") and record["change"] not in OUT_OF_SIGHT
            if (
                is_current
                and record["url"] not in sitemaps
                and not is_litter(record.get("name") or "")
            ):
                plain += (
                    bool(record["content"])
                    and record["kind"] == "page"
                    and "markdown" not in record
                )
                yield from _lines(record, job.chunk_size or USUAL_SIZE)

    with job.open_text() as out:
        count = write_jsonl(lines(), out)
    warn_of_plain_text(job, plain)
    return count


def _lines(record: dict[str, Any], size: int) -> Iterator[dict[str, Any]]:
    url = record["url"]
    repeats = Counter[str]()
    for anchor, headings, text, place in chunks_of(record, size):
        repeats[text] += 1
        name = f"{url} {record.get('form')} {repeats[text]} {text}"
        yield {
            "id": blake2b(name.encode(), digest_size=16).hexdigest(),
            "url": f"{url}#{anchor}" if anchor and "#" not in url else url,
            "title": record.get("title") or record.get("name"),
            "headings": headings,
            "place_name": place or None,
            "text": text,
        }
