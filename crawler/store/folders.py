"""Finds the folder that somebody has typed, however they have spelled it."""

import json
from collections.abc import Iterator
from urllib.parse import unquote

from crawler import urls
from crawler.items import DIRECTORY
from crawler.store.base import Storage
from crawler.store.filters import Filter
from crawler.store.sight import Sight


def find_folder(store: Storage, typed: str, sight: Sight) -> str | None:
    """Returns what `Filter.under` must be, or None if nothing that may be seen is there."""
    readings = _readings(store, typed)
    return next((each for each in readings if has_any(store, Filter(under=each), sight)), None)


def has_any(store: Storage, only: Filter, sight: Sight) -> bool:
    where = sight.narrowed(store, only.condition(store))
    ids = (row["id"] for row in store.rows("id", where.sql, *where.values))
    return any(sight.among(store, ids))


def _readings(store: Storage, typed: str) -> Iterator[str]:
    yield typed
    if typed.startswith("file:"):  # It was typed as `/HR/Policies`.
        yield (typed := unquote(typed).removeprefix("file:").strip("/"))
    # `Filter` ignores the case of Latin letters alone, and knows no names but those in UTF-8.
    if "://" not in typed or urls.windows_path(typed):
        wanted = _for_a_person(typed, "utf-8")
        for row in store.rows("id, url, extra", f"kind = '{DIRECTORY}'"):
            encoding = json.loads(row["extra"] or "{}").get("encoding", "utf-8")
            if _for_a_person(row["url"], encoding).endswith(wanted):
                yield row["url"]


def _for_a_person(url: str, encoding: str) -> str:
    """Returns a path as it is compared. That of a share has no port, as Windows writes it."""
    path = (urls.windows_path(url) or f"/{unquote(url, encoding)}").replace("\\", "/")
    return path.casefold().rstrip("/")
