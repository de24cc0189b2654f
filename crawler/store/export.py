"""Records as JSON Lines, CSV, a link graph or a list of broken links, in constant memory.

Each writer returns how many lines or rows it has written.
"""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

from crawler import urls
from crawler.errors import Fault
from crawler.store.columns import Columns, as_text
from crawler.store.records import Store

Records = Iterable[dict[str, Any]]
# Excel's limit, which it counts in UTF-16 units.
_CELL_UNITS = 32_767
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def write_jsonl(records: Records, out: TextIO) -> int:
    count = 0
    for record in records:
        count += 1
        line = json.dumps(record, ensure_ascii=False)
        # Legal in JSON, but many readers would end a line there.
        for separator in "\x85\u2028\u2029":
            line = line.replace(separator, f"\\u{ord(separator):04x}")
        out.write(line + "\n")
    return count


def write_csv(records: Records, out: TextIO, columns: Columns | None = None) -> int:
    columns = columns or Columns([])
    return _write_table(list(columns.types), (columns.of(r).values() for r in records), out)


def write_links(records: Records, out: TextIO) -> int:
    rows = (
        (page["url"], link["url"], link["text"], link["nofollow"], link["internal"])
        for page, link in _links(records)
    )
    return _write_table(("source", "target", "text", "nofollow", "internal"), rows, out)


def write_broken(store: Store, records: Records, out: TextIO) -> int:
    rows = (
        (link["url"], *failure, page["url"], link["text"])
        for page, link in _links(records)
        if (failure := _failure(store, link["url"]))
    )
    return _write_table(("url", "status", "error", "page", "text"), rows, out)


def _links(records: Records) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    for record in records:
        if record["kind"] == "page" and record["change"] != "gone":
            yield from ((record, link) for link in record["links"])


def _failure(store: Store, url: str) -> tuple[int | None, str] | None:
    """Status and cause if `url`, or where it redirects, could not be fetched."""
    for _ in range(10):
        rows = store.db.query(
            "SELECT kind, status, change, location, error, error_code, last_error FROM records "
            "WHERE crawl = ? AND key = ?",
            store.crawl,
            urls.request_key(url),
        )
        if not rows:
            return None
        row = rows[0]
        if row["change"] == "gone":
            return row["status"], row["last_error"]
        if row["kind"] != "redirect":
            is_broken = row["kind"] == "failure" and row["error_code"] != Fault.ROBOTS.code
            return (row["status"], row["error"]) if is_broken else None
        url = row["location"]
    return None


def _write_table(header: Sequence[str], rows: Iterable[Iterable[Any]], out: TextIO) -> int:
    # Without a byte order mark, Excel reads the file in the system's code page.
    out.write("\ufeff")
    # Where Excel splits on semicolons, an unquoted cell could still hide a formula behind one.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, header))
    count = 0
    for row in rows:
        count += 1
        writer.writerow(map(_cell, row))
    return count


def _cell(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = "\n".join(value)
    if isinstance(value, list | dict):
        value = as_text(value)
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r")):
        value = f"'{value}"
    return value[:_CELL_UNITS].encode("utf-16-le")[: 2 * _CELL_UNITS].decode("utf-16-le", "ignore")
