"""A record as one of Firecrawl's documents."""

from collections.abc import Mapping, Sequence
from typing import Any

from crawler.extract.page.html import Page

_METADATA = {
    "description": "description",
    "language": "language",
    "published": "publishedTime",
    "author": "author",
    "url": "url",
    "content_type": "contentType",
    "error": "error",
}


def document(
    record: Mapping[str, Any], formats: Sequence[str], content_css: str | None = None
) -> dict[str, Any]:
    metadata = {theirs: record.get(ours) for ours, theirs in _METADATA.items()}
    metadata |= {
        "title": record.get("title") or record.get("name"),
        "sourceURL": record.get("asked_url", record["url"]),
        # Clients go by HTTP's numbers, which a file server does not have.
        "statusCode": record["status"] if record["kind"] == "failure" else 200,
        "numPages": len(record.get("page_starts") or ()) or None,
    }
    source = record.get("source")
    found = {
        "markdown": record.get("markdown") or record.get("content") or "",
        "links": record.get("hrefs") or [],
        "rawHtml": source,
    }
    if source and "html" in formats:
        page = Page(record["url"], source.encode(errors="replace"), "text/html; charset=utf-8")
        found["html"] = page.main_markup(content_css)
    answer = {name: found[name] for name in formats if found.get(name) is not None}
    if record.get("needs_js"):
        answer["warning"] = "The page looks empty without its scripts, and was not rendered."
    elif record["kind"] == "file" and not record.get("content"):
        answer["warning"] = "The file has no text that can be read."
    return answer | {"metadata": {name: v for name, v in metadata.items() if v is not None}}
