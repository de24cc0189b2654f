"""Pages and documents as Markdown files with front matter."""

import json
import re
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

from crawler.export import tree
from crawler.export.registry import Export
from crawler.extract.page.markdown import markdown_of_text
from crawler.items import ABOUT

_FRONT_MATTER = ("url", "title", "name", *ABOUT, "fields", "rows")
# JSON is YAML, but for these.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def export(job: Export) -> int:
    job.path.mkdir(parents=True, exist_ok=True)
    count = plain = 0
    for record in job.records():
        if record["kind"] in ("page", "file") and record["content"] and record["change"] != "gone":
            said = (f"{n}: {_yaml(record[n])}\n" for n in _FRONT_MATTER if record.get(n))
            body = record.get("markdown") or markdown_of_text(
                record["content"], record.get("page_starts")
            )
            data = f"---\n{''.join(said)}---\n\n{body}\n".encode()
            file = tree.File([data], sha256(data).hexdigest())
            tree.write_file(job.path, _path(record), file)
            count += 1
            plain += record["kind"] == "page" and "markdown" not in record
    if plain:
        job.warn(
            f"{plain:,} of them have plain text only, since they were read without --markdown. "
            "`crawler reread --markdown` adds it, or says how to."
        )
    return count


def _path(record: dict[str, Any]) -> list[str]:
    url, encoding = record["url"], record.get("encoding", "utf-8")
    url = re.sub(r"/?#!?/", "/", url)  # A route is like a path.
    *folders, name = tree.segments(url, record.get("name") or "", encoding)
    if record["kind"] == "page":
        name = re.sub(r"\.x?html?$", "", name) or "index"
        name += f"_{unquote(query)}" if (query := url.partition("?")[2]) else ""
    return [*folders, f"{name}.md"]


def _yaml(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
