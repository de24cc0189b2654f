"""Which records a search, an export or `reread` is about."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from crawler import urls
from crawler.items import DIRECTORY, OUT_OF_SIGHT, UNSTORED
from crawler.schemes import SCHEMES
from crawler.store.base import Storage
from crawler.store.database import placeholders, storable

IS_SHOWN = f"kind NOT IN ('{DIRECTORY}', '{UNSTORED}')"
IS_IN_SIGHT = f"change NOT IN {OUT_OF_SIGHT}"
IS_REQUISITE = "(kind = 'file' AND purpose = 'requisite')"
IS_SITEMAP = "(kind = 'file' AND purpose = 'sitemap')"
# When the latest pass that visited all of a record's seed began, or 0.
REVISITED_AT = """(SELECT revisited_at FROM passes
    WHERE passes.crawl = records.crawl AND passes.seed_id = records.seed_id
    ORDER BY number DESC LIMIT 1)"""
_RECRAWL_AT = "(SELECT recrawl_at FROM crawls WHERE crawl = ?)"
_MOST_TYPES = 20
# People name a type by the program that opens it.
_OF_PROGRAMS = {
    "word": "doc docx docm dot dotx odt rtf",
    "excel": "xls xlsx xlsm xlsb ods csv",
    "powerpoint": "ppt pptx pptm pps ppsx odp",
}
_NETLOC = "CASE WHEN host LIKE '%:%' THEN '[' || host || ']' ELSE host END"


class Condition(NamedTuple):
    """For a WHERE clause on `records`."""

    sql: str
    values: list[Any]

    def __and__(self, other: "Condition") -> "Condition":
        return Condition(f"{self.sql} AND {other.sql}", self.values + other.values)


class Filter(NamedTuple):
    """What is left empty lets every record through."""

    kinds: Sequence[str] = ()
    changed: bool = False
    host: str = ""  # With its subdomains, and on any port unless it names one.
    type: str = ""  # Extensions or media types.
    seed_ids: Sequence[str] = ()
    current: bool = False  # It leaves out what is gone or withheld.
    under: str = ""  # A normal URL, or a part of a path: it and all that lies below it.
    match: re.Pattern[str] | None = None  # Not part of `condition`: see `admits`.

    def condition(self, store: Storage) -> Condition:
        kinds = list(map(storable, self.kinds))
        tests: list[tuple[Any, ...]] = [
            ("+crawl = ?" if store.db.dialect == "sqlite" else "crawl = ?", store.crawl),
            (f"kind IN ({placeholders(kinds)})", *kinds) if kinds else (IS_SHOWN,),
        ]
        if self.changed:
            tests += [(f"changed_at >= coalesce({_RECRAWL_AT}, 0)", store.crawl)]
            tests += [(f"changed_at >= coalesce({REVISITED_AT}, 0)",)]
        if self.host:
            tests += _on_host(storable(self.host))
        if types := re.findall(r"[^\s,;*.][^\s,;]*", storable(self.type).lower())[:_MOST_TYPES]:
            tests += [_of_any_type(types)]
        if self.current:
            tests += [(IS_IN_SIGHT,)]
        if self.under:
            tests += [below(self.under) if "://" in self.under else _in_any_folder(self.under)]
        if self.seed_ids:
            tests += [(f"seed_id IN ({placeholders(self.seed_ids)})", *self.seed_ids)]
        values = [value for _, *own in tests for value in own]
        return Condition(" AND ".join(sql for sql, *_ in tests), values)

    def admits(self, url: str) -> bool:
        return not self.match or any(map(self.match.search, (url, urls.readable(url))))


def _of_any_type(typed: list[str]) -> tuple[str, ...]:
    types = [each for name in typed for each in _OF_PROGRAMS.get(name, name).split()]
    media_types = [start + each for each in types for start in ("", "text/", "application/")]
    names = " OR ".join(["lower(records.title) LIKE ? ESCAPE '!'"] * len(types))
    sql = f"(content_type IN ({placeholders(media_types)}) OR (kind = 'file' AND ({names})))"
    return sql, *media_types, *(_ending_in(f".{each}") for each in types)


def below(under: str) -> tuple[str, ...]:
    """Returns the test, and its values, for a normal URL and all that lies below it."""
    top = under.rstrip("/")
    url = "records.url"
    if urls.windows_path(top):  # Windows ignores case.
        top = top.lower()
        url = "lower(records.url)"
    starts = f"substr({url}, 1, {len(top) + 1}) IN (?, ?, ?, ?)"
    return starts, top, f"{top}/", f"{top}?", f"{top}#"


def _in_any_folder(path: str) -> tuple[str, ...]:
    """Returns the test for a part of a path, such as `HR/Policies`. It may begin with a host."""
    first, slash, rest = storable(path).partition("/")
    on_the_web = urls.escape_non_ascii(slash + rest, "utf-8").replace(" ", "%20")
    spellings = quote(first + slash + rest), (urls.ascii_host(first) or quote(first)) + on_the_web
    test = "lower(url) || '/' LIKE ? ESCAPE '!'"
    return f"({test} OR {test})", *(f"{_ending_in(f'/{each.lower()}/')}%" for each in spellings)


def _on_host(typed: str) -> list[tuple[str, ...]]:
    netloc = typed.strip().lower().removeprefix("\\\\").rpartition("://")[2].partition("/")[0]
    name, port = re.split(r":(?=\d{1,5}$)|$", netloc, maxsplit=1)
    name = urls.ascii_host(name.strip("[]"))
    tests: list[tuple[str, ...]] = [
        ("(host = ? OR host LIKE ? ESCAPE '!')", name, _ending_in(f".{name}"))
    ]
    if port:
        # A normal URL leaves its scheme's own port out.
        ends = {name: "" if s.port == int(port) else f":{int(port)}" for name, s in SCHEMES.items()}
        starts = [f"'{name}://' || {_NETLOC} || '{end}/%'" for name, end in ends.items()]
        tests += [(f"({' OR '.join(f'url LIKE {start}' for start in starts)})",)]
    return tests


def _ending_in(text: str) -> str:
    """Returns a pattern for LIKE in which no character of `text` is a wildcard."""
    return "%" + re.sub("[%_!]", r"!\g<0>", text)
