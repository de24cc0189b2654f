"""Seed lists and crawl.toml, as people save them."""

import io
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from w3lib.encoding import html_to_unicode, read_bom

from crawler import urls
from crawler.errors import CrawlerError
from crawler.seeds import tables
from crawler.seeds.options import Options, SeedError
from crawler.seeds.seed import Seed

_LINES_THAT_TELL = 30


def _read(path: Path) -> str:
    try:
        # UTF-8, or what a byte order mark says. Other bytes become U+FFFD, which no seed may hold.
        return html_to_unicode("charset=utf-8", path.read_bytes())[1]
    except OSError as error:
        raise CrawlerError(f"cannot read {path}: {error.strerror}") from None


def _lines(path: Path) -> Iterator[str]:
    """Yields the lines of a file, without holding it in memory."""
    try:
        with path.open("rb") as file:
            encoding = read_bom(file.peek(4)[:4])[0] or "utf-8"
            for line in io.TextIOWrapper(file, encoding, errors="replace"):
                yield from line.splitlines()
    except OSError as error:
        raise CrawlerError(f"cannot read {path}: {error.strerror}") from None


def read_list(path: Path) -> Iterator[tuple[int, str]]:
    """Yields the seeds in a file with one a line, or in a table, each with its line number."""
    lines = _lines(path)
    start = [line.lstrip("\ufeff") for line in islice(lines, _LINES_THAT_TELL)]
    return tables.url_column(path, start, lines) or _one_a_line(chain(start, lines))


def _one_a_line(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, 1):
        line = line.strip().lstrip("\ufeff")
        if not line.startswith("{") and ("#" in line or '"' in line):
            line = re.sub(r"(^|\s)#.*", "", line).strip()
            # A spreadsheet quotes a cell that holds a comma.
            line = re.sub(r'^"(.*)"$', r"\1", line)
        if line and not (number < _LINES_THAT_TELL and tables.is_a_heading(line)):
            yield number, line


def read_toml(path: Path, overrides: Mapping[str, Any]) -> tuple[dict[str, Any], list[Seed]]:
    """Returns the file's defaults and its seeds.

    A seed has just what the file says. `overrides` win over that.
    """
    text = _read(path)
    if "\ufffd" in text:
        raise CrawlerError(f"{path} is not UTF-8 text: save it as UTF-8")
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise CrawlerError(f"{path}: {error}") from None
    except (ValueError, RecursionError):
        raise CrawlerError(f"{path}: a number is too long, or a value nested too deeply") from None
    defaults = document.pop("defaults", {})
    listed = document.pop("seeds", [])
    if document:
        unknown = next(iter(document))
        raise CrawlerError(f"{path}: unknown key {unknown!r}; write [defaults] and [[seeds]]")
    if not isinstance(defaults, dict) or not isinstance(listed, list):
        raise CrawlerError(f"{path}: write [defaults] once, and [[seeds]] before each seed")
    where = "[defaults]"
    try:
        Options.checked(defaults)
        seeds = []
        for number, seed in enumerate(listed, 1):
            where = f"seed {number}"
            own = seed if isinstance(seed, dict) else {"url": seed}
            if folder := urls.of_folder(str(own.get("url", "")), beside=path):
                own = own | {"url": folder}
            seeds.append(Seed.checked({"reset_options": True, **defaults, **own, **overrides}))
    except SeedError as error:
        raise CrawlerError(f"{path}, {where}: {error}") from None
    return defaults, seeds
