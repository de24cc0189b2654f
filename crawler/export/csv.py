"""Records as CSV that is safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from crawler.export.columns import Columns, Records, as_text
from crawler.export.registry import Export

# Excel's limit, which it counts in UTF-16 units.
_CELL_UNITS = 32_767
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def export(job: Export) -> int:
    columns = job.columns()
    with job.open_text() as out:
        return write_csv(job.records(), out, columns)


def write_csv(records: Records, out: TextIO, columns: Columns | None = None) -> int:
    columns = columns or Columns([])
    return write_table(list(columns.types), (columns.of(r).values() for r in records), out)


def write_table(header: Sequence[str], rows: Iterable[Iterable[Any]], out: TextIO) -> int:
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
