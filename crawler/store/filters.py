"""Which records a search, an export or `reread` is about."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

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
_NETLOC = "CASE WHEN host LIKE '%:%' THEN '[' || host || ']' ELSE host END"


class Condition(NamedTuple):
    """For a WHERE clause on `records`."""

    sql: str
    values: list[Any]


class Filter(NamedTuple):
    """What is left empty lets every record through."""

    kinds: Sequence[str] = ()
    changed: bool = False
    host: str = ""  # With its subdomains, and on any port unless it names one.
    type: str = ""  # An extension or a media type.
    seed_ids: Sequence[str] = ()
    current: bool = False  # It leaves out what is gone or withheld.
    under: str = ""  # A normal URL: it and all that lies below it.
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
        if type_ := storable(self.type).lower().lstrip("."):
            by_name = "kind = 'file' AND lower(records.title) LIKE ? ESCAPE '!'"
            types = type_, f"text/{type_}", f"application/{type_}", _ending_in(f".{type_}")
            tests += [(f"(content_type IN (?, ?, ?) OR {by_name})", *types)]
        if self.current:
            tests += [(IS_IN_SIGHT,)]
        if self.under:
            top = self.under.rstrip("/")
            url = "url"
            if urls.windows_path(top):  # Windows ignores case.
                top = top.lower()
                url = "lower(url)"
            starts = f"substr({url}, 1, {len(top) + 1}) IN (?, ?, ?, ?)"
            tests += [(starts, top, f"{top}/", f"{top}?", f"{top}#")]
        if self.seed_ids:
            tests += [(f"seed_id IN ({placeholders(self.seed_ids)})", *self.seed_ids)]
        values = [value for _, *own in tests for value in own]
        return Condition(" AND ".join(sql for sql, *_ in tests), values)

    def admits(self, url: str) -> bool:
        return not self.match or any(map(self.match.search, (url, urls.readable(url))))


def _on_host(typed: str) -> list[tuple[str, ...]]:
    netloc = typed.strip().lower().rpartition("://")[2].partition("/")[0]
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
