"""A seed list that a spreadsheet has saved: one of its columns has the URLs."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from crawler.errors import CrawlerError

_URL = re.compile(r"\s*(?:[a-z]+://\S|(?:[\w-]+\.)+[^\W\d_]{2,}(?:[:/]\S*)?\s*$)", re.I)
_URL_COLUMN = re.compile(
    r"\s*(?:(?:seed|start|page|site)[ _-]?)?(?:urls?|links?|seeds?|(?:web ?)?(?:site|address)"
    r"|domain|ссылк[аи]|адрес|сайт|网址|链接|地址|網址|域名)\s*",
    re.I,
)
Line = tuple[int, str]


def is_a_heading(line: str) -> bool:
    return bool(_URL_COLUMN.fullmatch(line))


def url_column(path: Path, start: list[str], rest: Iterator[str]) -> Iterator[Line] | None:
    """None unless the file, by the lines at its `start`, is a table."""
    said = start[0].strip().removeprefix("sep=") if start and start[0].startswith("sep=") else ""
    for delimiter in said or "\t;,":
        rows = [cells for _, cells in _rows(path, start, delimiter, is_whole=False)]
        if (column := _find_column(path, rows, delimiter)) is not None:
            return _cells(_rows(path, chain(start, rest), delimiter), column)
    return None


def _find_column(path: Path, rows: list[list[str]], delimiter: str) -> int | None:
    first = next((n for n, cells in enumerate(rows) if any(map(_URL.match, cells))), None)
    if first is None or rows[first][0].lstrip().startswith("{"):
        return None
    header = next((cells for cells in reversed(rows[:first]) if len(cells) > 1), [])
    is_saved_as_table = path.suffix.lower() in (".csv", ".tsv") or delimiter == "\t"
    # A URL may hold a comma or a semicolon, so those alone prove nothing.
    if not header and not (is_saved_as_table and all(len(cells) > 1 for cells in rows[first:])):
        return None
    with_urls = sorted(
        {n for row in rows[first:] for n, cell in enumerate(row) if _URL.match(cell)}
    )
    named = [n for n in with_urls if n < len(header) and _URL_COLUMN.fullmatch(header[n])]
    plainly = [n for n in named if header[n].strip().lower() == "url"]
    whole = [n for n in with_urls if any("://" in "".join(row[n : n + 1]) for row in rows[first:])]
    if len(columns := plainly or named or whole or with_urls) > 1:
        names = (repr(header[n]) if n < len(header) else str(n + 1) for n in columns)
        raise CrawlerError(
            f"{path} has URLs in the columns {' and '.join(names)}: "
            "put the heading `url` above the one to crawl"
        )
    return columns[0]


def _rows(
    path: Path, lines: Iterable[str], delimiter: str, is_whole: bool = True
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            # A column of row numbers may have the heading "#". Any other is a comment.
            if "".join(cells).strip() and not re.match(r"\s*#.", cells[0]):
                yield reader.line_num, cells
    except csv.Error as error:
        if is_whole:
            raise CrawlerError(f"{path}, line {reader.line_num}: {error}") from None


def _cells(rows: Iterator[tuple[int, list[str]]], column: int) -> Iterator[Line]:
    has_begun = False
    for number, cells in rows:
        has_begun = has_begun or any(map(_URL.match, cells))
        cell = "".join(cells[column:][:1])
        if has_begun and cell.strip() and not is_a_heading(cell):
            yield number, cell.strip()
