"""Pages that a site shows in place of its own, with status 200 or by a redirect: a notice of
maintenance, a challenge or a parked domain.

No single fetch can tell one from a page that was rewritten. So a short text that has nothing in
common with the stored one is held until its pass is over. If several pages have got the same, they
keep what they had, and count as failed. Otherwise it is stored then.
"""

import json
import re
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from urllib.parse import unquote

from crawler.entries import Requisite
from crawler.errors import Fault, FetchError
from crawler.items import DIRECTORY, UNSTORED
from crawler.store.base import Storage
from crawler.store.database import Row, placeholders
from crawler.utils import terms

_LONGEST = 10_000
_WORDS_QUOTED = 12
_SHARE_OF_AN_EDIT = 0.5
_FEWEST_PAGES = 3
_ROWS_AT_A_TIME = 200
_IN_HEX = ("key", "digest")
# Such a page may repeat its address, and give a time or a request's id.
_VARYING = re.compile(r"(?<![!-~])[!-~]*?(?:/|\d[:-]\d\d|\d\.\d+\.\d|[\da-f]{8})[!-~]*")
_TYPES_OF_A_NOTICE = "text/plain", "application/json"


def looks_like_placeholder(old: Row, new: Row) -> bool:
    """Whether the new row may be a notice in place of the old one's text."""
    if new["kind"] == "redirect":
        return bool(new["seed_id"]) and old["kind"] in ("page", "file")
    if _is_a_page_for_a_requisite(new):
        return _had_another_type(old, new)
    is_text = new["content_type"] in _TYPES_OF_A_NOTICE
    is_a_notice = new["kind"] == "page" or (
        new["kind"] == "file"
        and (new["content_type"] == "text/html" or (is_text and _had_another_type(old, new)))
    )
    if not (is_a_notice and new["seed_id"]) or len(new["content"] or "") > _LONGEST:
        return False
    if old["kind"] in (DIRECTORY, UNSTORED) or old["digest"] == new["digest"]:
        return False
    if old["sha256"] == new["sha256"] or _words(old) == _words(new):
        return False
    # By the text alone, since a site's notice may have the title that all its pages have.
    before, after = (set(terms.WORD.findall(row.get("content") or "")) for row in (old, new))
    return len(before & after) <= _SHARE_OF_AN_EDIT * len(before)


def _is_a_page_for_a_requisite(row: Row) -> bool:
    """Whether a picture or a style has come as HTML. That has no text, and is never right."""
    is_requisite = row["kind"] == "file" and row["purpose"] == Requisite.name
    return is_requisite and row["content_type"] == "text/html" and bool(row["seed_id"])


def _had_another_type(old: Row, new: Row) -> bool:
    return bool(old.get("content_type", new["content_type"]) != new["content_type"])


def hold(store: Storage, pairs: Sequence[tuple[Row, Row]]) -> None:
    """Keeps new rows until the end of their pass. Each comes with its old row."""
    rows = [
        (
            store.crawl,
            new["key"],
            new["seed_id"],
            new["sha256"],
            _fingerprint(_words(new)),
            _old_fingerprint(old),
            _pack(new),
        )
        for old, new in pairs
    ]
    columns = ("seed_id", "sha256", "mark", "old_mark", "data")
    update = ", ".join(f"{name} = excluded.{name}" for name in columns)
    store.db.insert("held", rows, f"ON CONFLICT (crawl, key) DO UPDATE SET {update}")


def judged(store: Storage, seed_ids: Sequence[str]) -> Iterator[list[Row]]:
    """Yields the rows that these seeds hold, a stand-in as a failure. It then deletes them."""
    groups = store.db.query(
        "SELECT held.seed_id, mark, count(DISTINCT old_mark) AS texts, min(depth) AS depth "
        "FROM held LEFT JOIN records USING (crawl, key) "
        f"WHERE crawl = ? AND held.seed_id IN ({placeholders(seed_ids)}) GROUP BY 1, 2",
        *(store.crawl, *seed_ids),
    )
    for group in groups:
        is_common = group["texts"] >= max(min(_FEWEST_PAGES, _pages(store, group["seed_id"])), 2)
        while rows := store.db.query(
            "SELECT data, last_error, last_error_code "
            "FROM held LEFT JOIN records USING (crawl, key) "
            f"WHERE crawl = ? AND held.seed_id = ? AND mark = ? LIMIT {_ROWS_AT_A_TIME}",
            *(store.crawl, group["seed_id"], group["mark"]),
        ):
            batch = [_unpack(row["data"]) for row in rows]
            error = str(FetchError(Fault.STAND_IN, quote := _quote(batch[0])))
            # Pages that are merged lead to one place too, but the seed's own is not among them.
            is_common &= batch[0]["kind"] != "redirect" or group["depth"] == 0
            # A `retry` may have asked for only one of them.
            is_notice = is_common or any(_has_met(row, quote) for row in rows)
            yield [
                _as_failure(row, error) if is_notice or _is_a_page_for_a_requisite(row) else row
                for row in batch
            ]
            keys = [row["key"] for row in batch]
            sql = f"DELETE FROM held WHERE crawl = ? AND mark = ? AND key IN ({placeholders(keys)})"
            store.db.query(sql, store.crawl, group["mark"], *keys)


def _has_met(old: Row, quote: str) -> bool:
    """Whether this record's last fetch has failed on the same notice."""
    return old["last_error_code"] == Fault.STAND_IN.code and bool(old["last_error"].endswith(quote))


def _pages(store: Storage, seed_id: str) -> int:
    """Counts only as far as it matters."""
    sql = "SELECT 1 FROM records WHERE crawl = ? AND seed_id = ? AND +kind IN ('page', 'file')"
    sql = sql if store.db.dialect == "sqlite" else sql.replace("+", "")
    return len(store.db.query(f"{sql} LIMIT {_FEWEST_PAGES}", store.crawl, seed_id))


def _as_failure(row: Row, error: str) -> Row:
    emptied = dict.fromkeys(
        ("content", "title", "links", "extra", "sha256", "size", "known", "location")
    )
    failure = {"kind": "failure", "error": error, "error_code": Fault.STAND_IN.code}
    return row | emptied | failure | {"has_bytes": 0, "reading": None}


def _words(row: Row) -> str:
    """Returns what is the same wherever a notice is shown. It may keep each page's own title."""
    if row.get("location"):
        target, _, query = str(row["location"]).partition("?")
        return target if "/" in unquote(query) else str(row["location"])  # It says where from.
    title = (row.get("title") if row["kind"] == "page" else "") or ""  # A file's is its name.
    text = (row.get("content") or "")[:_LONGEST]
    text = " ".join(line for line in text.split("\n") if line not in title) or text or title
    # One number may be an incident's, or a place in a queue.
    return " ".join(re.sub(r"\d+", "", _VARYING.sub("", text), count=1).split()) or text


def _old_fingerprint(row: Row) -> str:
    """Tells pages apart that were no copies of each other."""
    return _fingerprint(
        f"{row['title']} {row['content']}" if "content" in row else row["digest"].hex()
    )


def _fingerprint(text: str) -> str:
    return blake2b(text.encode(), digest_size=8).hexdigest()


def _quote(row: Row) -> str:
    if row["kind"] == "redirect":
        return f"they redirect to {_words(row)}"
    if _is_a_page_for_a_requisite(row):
        return "a page has come in its place"
    return f'"{" ".join(_words(row).split()[:_WORDS_QUOTED])[:100]}"'


def _pack(row: Row) -> str:
    return json.dumps(row | {name: row[name].hex() for name in _IN_HEX})


def _unpack(data: str) -> Row:
    row: Row = json.loads(data)
    return row | {name: bytes.fromhex(row[name]) for name in _IN_HEX}
