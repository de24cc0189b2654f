"""Converts between an item and its row."""

import json
import time
import zlib
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

from crawler import urls
from crawler.entries import HookRequest
from crawler.errors import OTHER
from crawler.items import (
    ABOUT,
    DIRECTORY,
    KINDS,
    READ_FIELDS,
    UNCHANGED,
    UNSTORED,
    Findings,
    Item,
    Record,
    iso_time,
)
from crawler.schemes import PREFIXES
from crawler.seeds.read_options import ReadOptions
from crawler.store.database import Row, storable
from crawler.store.files import Files

_PLAIN = ("status", "depth", "size", "sha256", "content_type", "modified")
_TEXT = ("referrer", "location", "error", "error_code", "content")
_MAPPED = {*_PLAIN, *_TEXT, "kind", "url", "fetched_at", "title", "name", "path", "hrefs", "links"}
_FIELDS = {
    "page": ("title", "content", "hrefs", "links", "content_type", "size", "sha256"),
    "file": (
        "name",
        "content",
        "content_type",
        "size",
        "sha256",
        "modified",
        "path",
        "error",
        "error_code",
    ),
    "redirect": ("location",),
    "failure": ("error", "error_code"),
}
_OF_SCRIPTS = {"needs_js": "needed", "render_problem": "partly run", "rendered": "run"}
# The store fills these in. A subclass's own field of such a name is kept with "own_" before it.
RESERVED = ("seed", "tag", "error_code")
# The columns that `to_record` needs.
WHOLE_RECORD = """*, (
    SELECT original.url FROM sketches JOIN records AS original ON original.id = sketches.original
    WHERE sketches.id = records.id) AS duplicate_of, (
    SELECT seeds.url FROM seeds
    WHERE seeds.crawl = records.crawl AND seeds.id = seed_id) AS seed_url, (
    SELECT at FROM confirmations WHERE confirmations.id = records.id) AS confirmed_at"""
_QUICKLY = 3
_WORTH_PACKING = 2000
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


def to_row(item: Mapping[str, Any]) -> Row:
    """Returns an item's row. A subclass's own kind is kept whole, and known by its content."""
    kind = str(item.get("kind") or "item")
    url = str(item.get("url") or "")
    is_ours = isinstance(item, Record) or (kind in KINDS and url.startswith(PREFIXES))
    fields = item if is_ours else {}
    # A file's name takes the column of a title, and its own title has none.
    mapped = _MAPPED - {"title"} if "name" in fields and kind == "file" else _MAPPED
    extra = {name: item[name] for name in item if not (is_ours and name in mapped)}
    seed = item.seed if isinstance(item, Item) else None
    if isinstance(item, Record):
        extra = _without_reserved(extra, item, kind)
    if is_ours and kind in ("page", "file"):
        extra = without_unknowns(extra)
    if is_ours and kind == "page":
        extra = {n: value for n, value in extra.items() if value or n not in _OF_SCRIPTS}
    row = {name: fields.get(name) for name in (*_PLAIN, *_TEXT)}
    row |= {
        "kind": kind if is_ours or kind not in (*KINDS, DIRECTORY, UNCHANGED, UNSTORED) else "item",
        "url": url,
        "host": urls.hostname(url) if is_ours else "",
        "has_bytes": int(bool(fields.get("path"))),
        "title": fields.get("title", fields.get("name")) if mapped is _MAPPED else fields["name"],
        "links": _links(fields) if "hrefs" in fields else None,
        "extra": _to_json(extra) if extra else None,
        "fetched_at": time.time(),
        "entry": None,
        "seed_id": item.entry.seed_id if isinstance(item, Record) else seed.id if seed else "",
        "tag": None,
        "purpose": item.entry.purpose.stored_name if isinstance(item, Record) else "",
        "tree_user": item.entry.tree_user if isinstance(item, Record) else "",
        "findings": _findings(item) if isinstance(item, Record) else None,
        "scripts": next((state for n, state in _OF_SCRIPTS.items() if fields.get(n)), None),
        **dict.fromkeys(("known", "reading", "declared_type", "matched", "doubted_at")),
    }
    if "error_code" in _FIELDS.get(kind, ()):
        row["error_code"] = (row["error_code"] or OTHER) if row["error"] else None
    for name, value in row.items():
        if isinstance(value, str):
            row[name] = storable(value)
    is_read = kind == "file" and row["has_bytes"] and not fields.get("requisite")
    if isinstance(item, Record) and (kind == "page" or is_read):
        row |= how_read(item, item.read_options, kind)
        row["declared_type"] = storable(item.declared_type) if row["has_bytes"] else None
    row["digest"] = digest(row, kind)
    row["key"] = urls.request_key(url) if is_ours else row["digest"]
    if isinstance(item, Record):
        row["modified"] = row["modified"] or item.last_modified
        row |= {"key": item.entry.key, "fetched_at": item.time, "entry": entry_column(item)}
        row["known"] = json.dumps(item.known) if item.known else None
    return row


def _findings(record: Record) -> str | None:
    if record.seed and record.seed.watch and (record.get("fields") or "rows" in record):
        return record.findings._replace(watched=record.seed.watched).to_json()
    return record.findings.to_json()


def _without_reserved(extra: dict[str, Any], record: Record, kind: str) -> dict[str, Any]:
    ours = {"seed": record.seed and record.seed.url, "tag": record.seed and record.seed.tag}
    if "error_code" in _FIELDS.get(kind, ()):
        ours["error_code"] = record.get("error_code")
    own = {f"own_{n}": record[n] for n in RESERVED if record.get(n) not in (None, ours.get(n))}
    return {name: value for name, value in extra.items() if name not in RESERVED} | own


def entry_column(record: Record) -> str | None:
    """Returns the entry that would fetch it again.

    That is None for a request whose callback has had its response, and must not get another.
    """
    if record["kind"] == UNSTORED and isinstance(record.entry.purpose, HookRequest):
        return None
    return record.entry.for_store().encode()


def without_unknowns(extra: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in extra.items() if value is not None or name not in ABOUT}


def how_read(fields: Mapping[str, Any], options: ReadOptions, kind: str) -> Row:
    matched = {}
    if (kind == "page" and fields.get("content") is not None) or "fields" in fields:
        if options.fields and isinstance(found := fields.get("fields"), dict):
            matched = {
                f"the field {name}": value not in (None, []) for name, value in found.items()
            }
        if options.rows and isinstance(rows := fields.get("rows"), list):
            matched[f"rows {options.rows}"] = bool(rows)
            for name in (each.removesuffix("[]") for each in options.fields or () if rows):
                values = (row.get(name) for row in rows if isinstance(row, dict))
                matched[f"the field {name}"] = any(value not in (None, []) for value in values)
        if "clicks" in fields and fields.get("rendered"):
            matched["the selector of click"] = bool(fields["clicks"])
        if options.content_css and kind == "page":
            matched[f"content_css {options.content_css}"] = bool(fields["content"])
    return {
        "reading": options.fingerprint(kind),
        "matched": storable(_to_json(matched)) if matched else None,
    }


def digest(row: Row, kind: str) -> bytes:
    """Returns a hash of what must differ for a record to count as changed."""
    # A page's bytes may change with every advert, and its text is what was asked for.
    if kind == "page":
        what = [
            row["title"],
            row["content"],
            row["links"],
            *([picked(row)] if row["matched"] else []),
            *filter(None, [buttons(row)]),
        ]
    else:
        what = [row["sha256"], row["location"], row["extra"], row["error"]]
    what_else = (kind, row["size"], row["modified"]) if not row["sha256"] else (kind,)
    text = "\0".join(map(str, (*what_else, *what)))
    return blake2b(text.encode(errors="replace"), digest_size=16).digest()


def buttons(row: Row) -> str | None:
    """Returns the labels of a page's buttons, or None if they are not known."""
    labels: str | None = json.loads(row.get("findings") or "{}").get("buttons")
    return labels


def picked(row: Row) -> Any:
    """Returns the values that `fields` and `rows` have picked from a page."""
    extra = json.loads(row["extra"] or "{}")
    return extra.get("fields", extra.get("rows"))


def read_anew(row: Row, reading: Mapping[str, Any], options: ReadOptions) -> Row:
    """Returns the columns that change when a stored page or file is read again."""
    extra = json.loads(row["extra"] or "{}")
    extra = {name: value for name, value in extra.items() if name not in READ_FIELDS}
    extra |= without_unknowns({name: reading[name] for name in reading if name in READ_FIELDS})
    new = {n: reading[n] for n in ("title", "content", "error", "error_code") if n in reading}
    if row["kind"] == "file" and (title := new.pop("title", None)):
        extra["title"] = title
    new["extra"] = _to_json(extra) if extra else None
    new = {name: text and storable(text) for name, text in new.items()}
    new |= how_read(reading, options, row["kind"])
    findings = Findings.from_json(row["findings"])
    new["findings"] = findings._replace(shapes=reading.get("shapes", ())).to_json()
    whole = row | {"links": unpacked_links(row)} | new
    return new | {"digest": digest(whole, row["kind"]), "weight": weight_of(whole), "stage": 0}


def _links(item: Mapping[str, Any]) -> str:
    links = [(link["url"], link["text"], link["nofollow"]) for link in item.get("links", ())]
    if [link[0] for link in links] != item["hrefs"]:
        # A subclass has changed `hrefs`, which has the last word.
        details = {link[0]: link for link in links}
        links = [details.get(url, (url, "", False)) for url in item["hrefs"]]
    return _to_json(links)


def packed_links(text: str | None) -> bytes | None:
    """Returns the JSON of a page's links as the column `links` has it: a long one compressed."""
    if text is None:
        return None
    return text.encode() if len(text) < _WORTH_PACKING else zlib.compress(text.encode(), _QUICKLY)


def unpacked_links(row: Row) -> str | None:
    if row["links"] is None:
        return None
    data = bytes(row["links"])
    return (data if data.startswith(b"[") else zlib.decompress(data)).decode()


def links_of(row: Row) -> list[list[Any]]:
    """Returns the URL, the text and `nofollow` of each link in a stored row."""
    links: list[list[Any]] = json.loads(unpacked_links(row) or "[]")
    return links


def weight_of(row: Row) -> int:
    return len(row["content"] or "") + len(row["extra"] or "") + len(row["links"] or "")


def link_fields(page_url: str, links: list[Any]) -> dict[str, Any]:
    """Returns a page's `hrefs` and `links`. A link is internal if it stays on the page's host."""
    site = urls.site(page_url)
    starts = tuple(f"{scheme}{www}{site}/" for scheme in PREFIXES for www in ("", "www."))
    return {
        "hrefs": [link[0] for link in links],
        "links": [
            {"url": url, "text": text, "nofollow": nofollow, "internal": url.startswith(starts)}
            for url, text, nofollow in links
        ],
    }


def to_record(row: Row, files: Files) -> dict[str, Any]:
    """Returns the record as `export` writes it."""
    path = files.path(row["sha256"]) if row["has_bytes"] else None
    extra = json.loads(row["extra"] or "{}")
    fetched_at = iso_time(max(row["fetched_at"], row["confirmed_at"] or 0))
    record = {"kind": row["kind"], "url": row["url"], "fetched_at": fetched_at}
    history = {name: iso_time(row[name]) for name in ("first_seen", "changed_at")}
    extra = {"seed": row["seed_url"], "tag": row["tag"]} | history | extra
    if row["kind"] not in _FIELDS:
        return record | extra  # type: ignore[no-any-return]
    values = row | {"name": row["title"], "path": path}
    if row["kind"] == "page":
        values |= link_fields(row["url"], links_of(row))
        extra = {"needs_js": False} | extra
    names = ("status", "depth", "referrer", *_FIELDS[row["kind"]], "change", "last_error")
    record |= {name: values[name] for name in names}
    if row["kind"] in ("page", "file"):
        record |= {"duplicate_of": row.get("duplicate_of")} | dict.fromkeys(ABOUT)
        record |= {"path": path} if path else {}
    return {**record, **extra}
