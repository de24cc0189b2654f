"""A seed list that a spreadsheet has saved: one of its columns has the URLs."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, takewhile
from pathlib import Path

from crawler.errors import CrawlerError

_URL = re.compile(r"\s*(?:[a-z]+://\S|(?:[\w-]+\.)+[^\W\d_]{2,}(?:[:/]\S*)?\s*$)", re.I)
_URL_COLUMN = re.compile(
    r"\s*(?:(?:seed|start|page|site)[ _-]?)?(?:urls?|links?|seeds?|(?:web ?)?(?:site|address)"
    r"|domain|ссылк[аи]|адрес|сайт|网址|链接|地址|網址|域名)\s*",
    re.I,
)
Line = tuple[int, str]
_Row = tuple[int, list[str]]  # With the number of its line.


def is_a_heading(line: str) -> bool:
    return bool(_URL_COLUMN.fullmatch(line))


def url_column(path: Path, start: list[str], rest: Iterator[str]) -> Iterator[Line] | None:
    """Returns None unless the file, by the lines at its `start`, is a table."""
    said = start[0].strip().removeprefix("sep=") if start and start[0].startswith("sep=") else ""
    tables = [(each, list(_rows(path, start, each, is_whole=False))) for each in said or "\t;,"]
    # Another column may hold any delimiter, but seldom does the header.
    for delimiter, rows in sorted(tables, key=lambda table: not _header(table[1])[1]):
        after, header = _header(rows)
        data = [cells for number, cells in rows if number > after]
        if _is_a_table(path, header, data, delimiter):
            column = _url_column(path, header, data)
            return _cells(_rows(path, chain(start, rest), delimiter), column, after)
    return None


def _header(rows: list[_Row]) -> _Row:
    """Returns the last row of several cells before the first URL, or one that has a heading for
    URLs.
    """
    before = list(takewhile(lambda row: not any(map(_URL.match, row[1])), rows))
    wide = [row for row in before if len(row[1]) > 1 and not _is_a_comment(row[1])]
    named = [row for row in wide if any(map(is_a_heading, row[1]))]
    return (named or wide or [(0, [])])[-1]


def _is_a_table(path: Path, header: list[str], data: list[list[str]], delimiter: str) -> bool:
    data = [cells for cells in data if not _is_a_comment(cells)]
    if not any(_URL.match(cell) for cells in data for cell in cells):
        return False
    if any(cell.lstrip().startswith("{") for cell in (*header[:1], data[0][0])):
        return False
    if header or not all(len(cells) > 1 for cells in data):
        return bool(header)
    # A URL may hold a comma or a semicolon, above all in its query.
    could_be_urls = all("?" in cells[0] and " " not in "".join(cells) for cells in data)
    return delimiter == "\t" or (path.suffix.lower() == ".csv" and not could_be_urls)


def _url_column(path: Path, header: list[str], rows: list[list[str]]) -> int:
    with_urls = sorted({n for row in rows for n, cell in enumerate(row) if _URL.match(cell)})
    named = [n for n in with_urls if n < len(header) and _URL_COLUMN.fullmatch(header[n])]
    plainly = [n for n in named if header[n].strip().lower() == "url"]
    whole = [n for n in with_urls if any("://" in "".join(row[n : n + 1]) for row in rows)]
    if len(columns := plainly or named or whole or with_urls) > 1:
        names = (repr(header[n]) if n < len(header) else str(n + 1) for n in columns)
        raise CrawlerError(
            f"{path} has URLs in the columns {' and '.join(names)}: "
            "put the heading `url` above the one to crawl"
        )
    return columns[0]


def _rows(
    path: Path, lines: Iterable[str], delimiter: str, is_whole: bool = True
) -> Iterator[_Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield reader.line_num, cells
    except csv.Error as error:
        if is_whole:
            raise CrawlerError(f"{path}, line {reader.line_num}: {error}") from None


def _is_a_comment(cells: list[str]) -> bool:
    """Whether the row is a comment.

    A column of row numbers may have the heading "#", and a name may be "#1".
    """
    return bool(re.match(r"\s*#\D", cells[0]))


def _cells(rows: Iterator[_Row], column: int, after: int) -> Iterator[Line]:
    for number, cells in rows:
        cell = "".join(cells[column : column + 1]).strip()
        if number > after and cell and not (_is_a_comment(cells) or is_a_heading(cell)):
            yield number, cell
