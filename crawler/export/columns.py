"""Records as rows of a table, with a column for each of `fields` and of a subclass's own."""

import json
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

from crawler.errors import CrawlerError
from crawler.items import ABOUT

Records = Iterable[dict[str, Any]]
USUAL = (
    *("kind", "url", "status", "fetched_at", "depth", "referrer", "title", "name", "content_type"),
    *("size", "sha256", "modified", "path", "location", "error", "change", "duplicate_of"),
    *("content", "error_code", *ABOUT),
)
# They come last, and yield their names to a field or a subclass.
_OF_HISTORY = ("seed", "tag", "first_seen", "changed_at")
_ON_REQUEST = {"hrefs": list, "links": dict, "last_error": str, "fields": dict}
_ON_REQUEST |= dict.fromkeys(("page_starts", "places", "outline"), dict)
_OF_SCRIPTS = {"needs_js": bool, "rendered": bool, "render_problem": str, "requisite": bool}
_NUMBERS = ("status", "depth", "size")
_PREFIX = "fields."
_MOST_COLUMNS = 1000


class Columns:
    """`types` has the type of each: str, int, float, bool, list for texts, or dict for JSON."""

    def __init__(self, extras: Iterable[dict[str, Any]], chosen: Sequence[str] = ()) -> None:
        """Works out the columns of a table.

        `extras` are what the records have beside the usual fields.
        """
        own: dict[str, set[type]] = {}
        for extra in extras:
            fields = extra.get("fields") if isinstance(extra.get("fields"), dict) else None
            values = {_PREFIX + name: value for name, value in (fields or {}).items()} | extra
            for name, value in values.items():
                if name not in _ON_REQUEST or (name == "fields" and fields is None):
                    own.setdefault(name, set()).update(() if value is None else [_type(value)])
            if len(own) > _MOST_COLUMNS:
                raise CrawlerError(f"the records have over {_MOST_COLUMNS} fields: export jsonl")
        types: dict[str, type] = {name: int if name in _NUMBERS else str for name in USUAL}
        self._sources = {}
        for source in sorted(
            own, key=lambda name: (name != "markdown", not name.startswith(_PREFIX))
        ):
            short = source.removeprefix(_PREFIX)
            name = source if short in (*USUAL, *_ON_REQUEST, *own) else short
            self._sources[name] = source
            types[name] = _common(own[source] | ({types[name]} if name in types else set()))
        types |= {name: str for name in _OF_HISTORY if name not in types}
        self.picked = [name for name, source in self._sources.items() if source.startswith(_PREFIX)]
        # After `--fields name=h1`, `name` is that field in a record that has no name of its own.
        self._shared = {name: _PREFIX + name for name in chosen if _PREFIX + name in types}
        types |= {n: _common({types.get(n, dict), types[s]}) for n, s in self._shared.items()}
        known = {
            **_OF_SCRIPTS,
            **_ON_REQUEST,
            **{s: types[n] for n, s in self._sources.items()},
            **types,
        }
        for name in chosen:
            if name not in known:
                nearest = get_close_matches(name, known, n=1, cutoff=0)[0]
                hint = f"the nearest is {nearest!r}" + (
                    ", and a row's needs --rows" if "rows" in own else ""
                )
                raise CrawlerError(f"no record has the column {name!r}; {hint}")
        self.types = {name: known[name] for name in chosen} or types

    def of(self, record: dict[str, Any]) -> dict[str, Any]:
        sources = self._sources | {n: each for n, each in self._shared.items() if n not in record}
        return {name: _value(record, sources.get(name, name)) for name in self.types}


def as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def _value(record: dict[str, Any], source: str) -> Any:
    if source.startswith(_PREFIX) and isinstance(fields := record.get("fields"), dict):
        return fields.get(source.removeprefix(_PREFIX))
    return record.get(source)


def _type(value: Any) -> type:
    if isinstance(value, list):
        return list if all(isinstance(each, str) for each in value) else dict
    return dict if isinstance(value, int) and abs(value) >= 2**63 else type(value)


def _common(types: set[type]) -> type:
    return float if types == {int, float} else types.pop() if len(types) == 1 else str
