"""What differs between two versions of a record."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from crawler.store.database import Row, storable
from crawler.store.rows import buttons


def diff(old: Row, new: Row) -> str:
    """Returns JSON of the lines and the fields that differ, as they were before and after."""
    before, after = ((row["content"] or "").splitlines() for row in (old, new))
    lines = _difference(before, after)
    if not any(lines.values()):  # At most their order has changed.
        moved = [pair for pair in zip_longest(before, after) if pair[0] != pair[1]]
        lines = {"before": [pair[0] for pair in moved], "after": [pair[1] for pair in moved]}
    was = _fields(old)
    now = _fields(new)
    fields: dict[str, Any] = {
        name: {"before": was.get(name), "after": now.get(name)}
        for name in was | now
        if was.get(name) != now.get(name)
    }
    if (labels := buttons(old)) not in (None, new_labels := buttons(new)):
        fields["buttons"] = _difference(
            *((each or "").splitlines() for each in (labels, new_labels))
        )
    if isinstance(was.get("rows"), list) and isinstance(now.get("rows"), list) and "rows" in fields:
        rows = _difference(*([json.dumps(row) for row in each["rows"]] for each in (was, now)))
        fields["rows"] = {side: list(map(json.loads, texts)) for side, texts in rows.items()}
    found: dict[str, Any] = {"lines": lines, "fields": fields}
    if not (fields or any(lines.values())):
        targets = ([link[0] for link in json.loads(row["links"] or "[]")] for row in (old, new))
        found["links"] = _difference(*targets)
    return storable(json.dumps(found, ensure_ascii=False))


def abridged(found: dict[str, Any], most_lines: int, width: int) -> dict[str, Any]:
    """Returns a diff for a person: a few lines, each from shortly before its first difference."""
    sides = found.get("links", found.get("lines", {}))
    before, after = (list(filter(None, sides.get(side, ()))) for side in ("before", "after"))

    def cut(lines: list[str], others: list[str]) -> Iterator[str]:
        for line in lines[:most_lines]:
            same = max((_common_start(line, other) for other in others[:most_lines]), default=0)
            start = max(min(same - width // 4, len(line) - width), 0)
            yield (
                ("…" if start else "")
                + line[start : start + width]
                + ("…" if start + width < len(line) else "")
            )

    fields = {
        name: {
            side: json.dumps(value, ensure_ascii=False)[:width] for side, value in values.items()
        }
        for name, values in found.get("fields", {}).items()
        if name != "sha256"
    }
    more = len(before[most_lines:]) + len(after[most_lines:])
    return {
        "before": [*cut(before, after)],
        "after": [*cut(after, before)],
        "more_lines": more,
        "fields": fields,
    }


def for_readers(change: dict[str, Any], most_lines: int, width: int) -> dict[str, Any]:
    """Returns an abridged diff with nothing in it that the record no longer has.

    What was taken out may have been a mistake or a secret, so it is only counted.
    """
    found = change.get("diff", {})
    lines = found.get("lines", {})
    present = set((change.get("content") or "").splitlines())
    added = [line for line in lines.get("after", ()) if line in present]
    brief = abridged({"lines": lines | {"after": added}}, most_lines, width)
    brief |= {"before": [], "more_lines": len(added[most_lines:])}
    values = {"title": change.get("title"), **(change.get("fields") or {})}
    brief["fields"] = {
        name: {"after": json.dumps(sides["after"], ensure_ascii=False)[:width]}
        for name, sides in found.get("fields", {}).items()
        if name in values and sides["after"] == values[name]
    }
    return brief | {"removed_lines": len(list(filter(None, lines.get("before", ()))))}


def _common_start(one: str, other: str) -> int:
    return next((n for n, pair in enumerate(zip_longest(one, other)) if pair[0] != pair[1]), 0)


def _difference(before: list[str], after: list[str]) -> dict[str, list[str]]:
    """Returns the lines of each side alone, in linear time, which difflib would not take."""

    def only_in(these: list[str], others: list[str]) -> Iterator[str]:
        left = Counter(others)
        for line in these:
            left[line] -= 1
            if left[line] < 0:
                yield line

    return {"before": list(only_in(before, after)), "after": list(only_in(after, before))}


def _fields(row: Row) -> dict[str, Any]:
    extra = json.loads(row["extra"] or "{}")
    names = ("kind", "title", *(("size", "sha256") if row["kind"] == "file" else ()))
    picked = extra["fields"] if isinstance(extra.get("fields"), dict) else {}
    return {name: row[name] for name in names} | {"rows": extra.get("rows")} | picked
