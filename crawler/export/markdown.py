"""Pages and documents as Markdown files with front matter."""

import json
import re
from collections import deque
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

from crawler import urls
from crawler.chunks.passages import Layout
from crawler.export.folder import File, safe_name
from crawler.export.paths import Paths, segments
from crawler.export.registry import Export
from crawler.extract.documents.blocks import Block, Heading, Paragraph, Place, contents_of
from crawler.items import ABOUT, OUT_OF_SIGHT
from crawler.store.filters import Filter
from crawler.store.stored import StoredRecord

_FRONT_MATTER = ("url", "title", "name", *ABOUT, "fields", "rows")
# JSON is YAML, but for these.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_CODE_OR_LINK = re.compile(
    r"\\.|(?P<ticks>`++).*?(?P=ticks)"
    r"|\]\((?P<target>\w+://(?:\\.|\([^\s()]*\)|[^\s()])++)|<(?P<bare>\w+://[^\s<>]+)>",
    re.S,
)


def export(job: Export) -> int:
    paths = _paths(job)
    count = 0
    plain = 0
    with job.open_folder("markdown") as folder:
        for record in job.records():
            if _has_a_file(record) and (path := paths.own(record["url"])):
                said = (f"{n}: {_yaml(record[n])}\n" for n in _FRONT_MATTER if record.get(n))
                if body := record.get("markdown"):
                    body = _with_relative_links(body, partial(paths.link, record["url"], here=path))
                else:
                    body = _from_text(record)
                data = f"---\n{''.join(said)}---\n\n{body}\n".encode()
                folder.write(path.split("/"), File([data], sha256(data).hexdigest()))
                count += 1
                plain += record["kind"] == "page" and "markdown" not in record
    warn_of_plain_text(job, plain)
    return count


def warn_of_plain_text(job: Export, pages: int) -> None:
    if pages:
        job.warn(
            f"{pages:,} of them have plain text only, since they were read without --markdown. "
            "`crawler reread --markdown` adds it, or says how to."
        )


def _from_text(record: dict[str, Any]) -> str | None:
    """Returns its text so that nothing in it becomes markup, with its headings and its places."""
    layout = Layout(record)
    levels = {heading.start: heading.level for heading in layout.outline if record.get("outline")}
    places = deque(place for place in layout.places if place[1])
    blocks: list[Block] = []
    for line in re.finditer(r"[^\n]+", layout.content):
        while places and places[0][0] <= line.start():
            blocks.append(Place(places.popleft()[1]))
        level = levels.get(line.start())
        blocks.append(Heading(level, line[0]) if level else Paragraph(line[0]))
    return contents_of(blocks, as_markdown=True).markdown


def _has_a_file(record: dict[str, Any]) -> bool:
    has_text = record["kind"] in ("page", "file") and bool(record["content"])
    return has_text and record["change"] not in OUT_OF_SIGHT


def _paths(job: Export) -> Paths:
    wanted = {
        urls.identity(record.url): "/".join(map(safe_name, _path(record)))
        for record in job.store.stored(job.only, with_text=True)
        if record.kind in ("page", "file") and record.is_in_sight
    }
    redirects = job.store.stored(Filter(kinds=["redirect"]))
    return Paths(wanted, {urls.identity(each.url): each.location or "" for each in redirects})


def _path(record: StoredRecord) -> list[str]:
    url = re.sub(r"/?#!?/", "/", record.url)  # A route is like a path.
    own_name = record.title if record.kind == "file" else ""
    *folders, name = segments(url, own_name or "", record.encoding)
    if record.kind == "page":
        name = re.sub(r"\.x?html?$", "", name) or "index"
        name += f"_{unquote(query)}" if (query := url.partition("?")[2]) else ""
    return [*folders, f"{name}.md"]


def _with_relative_links(markdown: str, link: Callable[[str], str]) -> str:
    def rewrite(found: re.Match[str]) -> str:
        if not (url := found["target"] or found["bare"]):
            return found[0]  # It is code, or an escaped sign.
        if "://" in (path := link(re.sub(r"\\([()])", r"\1", url))).partition("#")[0]:
            return found[0]
        path = path.replace("(", "%28").replace(")", "%29")
        return f"[{url}]({path})" if found["bare"] else f"]({path}"

    return _CODE_OR_LINK.sub(rewrite, markdown)


def _yaml(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
