"""Texts in pieces for a language model, each with an address that cites it."""

import re
from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b
from itertools import pairwise
from typing import Any, NamedTuple
from zlib import crc32

from crawler.entries import Sitemap
from crawler.export.jsonl import write_jsonl
from crawler.export.markdown import warn_of_plain_text
from crawler.export.registry import Export
from crawler.extract.media_types import type_of_name
from crawler.items import OUT_OF_SIGHT, is_litter

USUAL_SIZE = 2000
_HEADING = re.compile(r"(#{1,6}) +(.*?)(?: \{#([^{}\s]+)\})?")
_PAGE = re.compile(r"<!-- page (\d+) -->")
_FENCE = re.compile(r"[\s>]*(?:[-*+] |\d+\. )?(`{3,}(?!.*`)|~{3,})")
_TABLE_RULE = re.compile(r"[\s>]*\|[-:| ]+\|")
_LINK = re.compile(r"!?\[([^\[\]]*)\]\([^\s]*(?: \"[^\"]*\")?\)")
# Where a block that is too long is cut: after a line, else after a sentence, else after a word.
_CUTS = [re.compile(pattern) for pattern in (r"(?<=\n)", r"(?<=[.!?] )|(?<=[。！？；])", r"(?<= )")]


class Chunk(NamedTuple):
    """A piece of a text."""

    anchor: str  # Of its heading, or `page=N`. It may be empty.
    headings: list[str]
    text: str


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
    for anchor, headings, text in chunks_of(record, size):
        repeats[text] += 1
        name = f"{url} {record.get('form')} {repeats[text]} {text}"
        yield {
            "id": blake2b(name.encode(), digest_size=16).hexdigest(),
            "url": f"{url}#{anchor}" if anchor and "#" not in url else url,
            "title": record.get("title") or record.get("name"),
            "headings": headings,
            "text": text,
        }


def chunks_of(record: dict[str, Any], size: int) -> Iterator[Chunk]:
    """Cuts a record's text into chunks.

    No chunk has more than `size` characters, or reaches over a heading or a PDF's page.
    """
    for section, blocks in _sections(record):
        text = ""
        is_only_headings = True
        for block in (piece for whole in blocks for piece in _pieces(whole, size)):
            if text and len(text) + 2 + len(block) > size:
                yield section._replace(text=text)
                text = ""
            text = f"{text}\n\n{block}" if text else block
            is_only_headings = is_only_headings and block.startswith("#")
            # Some cuts depend on a block alone. After an edit, the later chunks so stay the same.
            if not is_only_headings and 2 * len(text) > size and crc32(block.encode()) % 3 == 0:
                yield section._replace(text=text)
                text = ""
        if text:
            yield section._replace(text=text)


def _sections(record: dict[str, Any]) -> Iterator[tuple[Chunk, list[str]]]:
    """Yields each with its blocks. A heading without text of its own goes with the next."""
    is_written_so = type_of_name(record.get("name") or "") == "text/markdown"
    if not (markdown := record["content"] if is_written_so else record.get("markdown")):
        content = record["content"] or ""
        starts = record.get("page_starts")
        for number, (start, end) in enumerate(pairwise([*(starts or [0]), len(content)]), 1):
            blocks = [
                block.strip("\n") for block in content[start:end].split("\n\n") if block.strip()
            ]
            yield Chunk(f"page={number}" if starts else "", [], ""), blocks
        return
    above: dict[int, tuple[str, str | None]] = {}  # By level: a heading and its id.
    page = ""
    blocks = []
    has_text = False

    def section() -> Chunk:
        ids = [name for _, name in above.values() if name]
        return Chunk(page or (ids[-1] if ids else ""), [words for words, _ in above.values()], "")

    for block in _blocks(markdown):
        heading = _HEADING.fullmatch(block)
        new_page = _PAGE.fullmatch(block)
        ends_a_section = new_page or (
            heading and (has_text or len(heading[1]) <= max(above, default=0))
        )
        if ends_a_section and blocks:
            yield section(), blocks
            blocks = []
            has_text = False
        if new_page:
            page = f"page={new_page[1]}"
        elif heading:
            level = len(heading[1])
            words = re.sub(r"\\(.)|\*\*|`", r"\1", _LINK.sub(r"\1", heading[2]))
            above = {n: each for n, each in above.items() if n < level} | {
                level: (words, heading[3])
            }
            blocks.append(f"{heading[1]} {heading[2]}")
        else:
            blocks.append(block)
            has_text = True
    yield section(), blocks


def _blocks(markdown: str) -> Iterator[str]:
    """Yields its paragraphs, lists, tables and headings. Each block of code is one of its own."""
    lines = list[str]()
    fence = ""
    for line in re.split(r"\r?\n", markdown):
        found = _FENCE.match(line)
        if fence:
            lines.append(line)
            if found and found[1].startswith(fence) and found.end() == len(line.rstrip()):
                yield "\n".join(lines)
                lines = []
                fence = ""
            continue
        stands_alone = _HEADING.fullmatch(line) or _PAGE.fullmatch(line)
        if lines and (found or stands_alone or not line.strip()):
            yield "\n".join(lines)
            lines = []
        if stands_alone:
            yield line
        elif line.strip():
            lines.append(line)
            fence = found[1] if found else ""
    if lines:
        yield "\n".join(lines)


def _pieces(block: str, size: int) -> Iterator[str]:
    """Cuts a block that is too long. Each piece of a table has its head, and of code its fences."""
    if len(block) <= size:
        yield block
        return
    lines = block.split("\n")
    head = ""
    foot = ""
    if _FENCE.match(lines[0]) and _FENCE.match(lines[-1]) and lines[2:]:
        head = f"{lines[0]}\n"
        foot = f"\n{lines[-1]}"
        body = lines[1:-1]
    elif lines[2:] and _TABLE_RULE.fullmatch(lines[1]):
        head = f"{lines[0]}\n{lines[1]}\n"
        body = lines[2:]
    # A line that fits only without them is worth more than they are.
    room = size - len(head + foot)
    if not head or 2 * room < size or any(room < len(line) <= size for line in body):
        head = ""
        foot = ""
        body = lines
        room = size
    for piece in _cut("\n".join(body), room, _CUTS):
        if piece.strip():
            yield head + piece.strip("\n").rstrip() + foot


def _cut(text: str, size: int, cuts: list[re.Pattern[str]]) -> Iterator[str]:
    if not cuts:
        yield from (text[start : start + size] for start in range(0, len(text), size))
        return
    piece = ""
    for part in cuts[0].split(text):
        if piece and len(piece) + len(part.rstrip()) > size:
            yield piece
            piece = ""
        if len(part.rstrip()) > size:
            yield from _cut(part, size, cuts[1:])
        elif (
            2 * len(piece := piece + part) > size
            and cuts is _CUTS
            and crc32(part.encode()) % 5 == 0
        ):
            yield piece
            piece = ""
    yield piece
