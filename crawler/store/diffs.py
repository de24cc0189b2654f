"""What differs between two versions of a record."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate, zip_longest
from typing import Any

from crawler.store.database import Row, storable
from crawler.store.rows import buttons
from crawler.utils.terms import WORD

Span = tuple[int, int]
_TOKEN = re.compile(f"{WORD.pattern}|.", re.S)
_MOST_COMPARED = 4000
_LINES_TRIED = 8
_LEAST_LIKENESS = 0.4
_LEAST_AROUND = 20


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
    """Returns a diff for a person: a few lines, with the words around each edit.

    `marks` has the spans of those edits, by side and line.
    """
    sides = found.get("links", found.get("lines", {}))
    before, after = (list(filter(None, sides.get(side, ()))) for side in ("before", "after"))
    shown = {
        side: [
            _around_edits(line, _counterpart(line, number, others), width)
            for number, line in enumerate(lines[:most_lines])
        ]
        for side, lines, others in (("before", before, after), ("after", after, before))
    }
    values = {
        name: {side: json.dumps(value, ensure_ascii=False) for side, value in sides.items()}
        for name, sides in found.get("fields", {}).items()
        if name != "sha256"
    }
    texts = [*before, *after, *(text for sides in values.values() for text in sides.values())]
    more = len(before[most_lines:]) + len(after[most_lines:])
    return {
        **{side: [text for text, _ in lines] for side, lines in shown.items()},
        "marks": {side: [spans for _, spans in lines] for side, lines in shown.items()},
        "more_lines": more,
        "is_cut": bool(more) or any(len(text) > width for text in texts),
        "fields": {
            n: {s: text[:width] for s, text in sides.items()} for n, sides in values.items()
        },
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
    brief["marks"]["before"] = []
    brief["is_cut"] = bool(brief["more_lines"]) or any(len(line) > width for line in added)
    values = {"title": change.get("title"), **(change.get("fields") or {})}
    brief["fields"] = {
        name: {"after": json.dumps(sides["after"], ensure_ascii=False)[:width]}
        for name, sides in found.get("fields", {}).items()
        if name in values and sides["after"] == values[name]
    }
    return brief | {"removed_lines": len(list(filter(None, lines.get("before", ()))))}


def _counterpart(line: str, number: int, others: list[str]) -> str:
    """Returns the line of the other side that this one is an edit of, or else nothing."""
    words = set(_TOKEN.findall(line[:_MOST_COMPARED])) - {" "}

    def likeness(other: str) -> float:
        own = set(_TOKEN.findall(other[:_MOST_COMPARED])) - {" "}
        return 2 * len(words & own) / (len(words) + len(own) or 1)

    near = others[number : number + _LINES_TRIED] + others[max(number - _LINES_TRIED, 0) : number]
    best = max(near, key=likeness, default="")
    return best if likeness(best) >= _LEAST_LIKENESS else ""


def _edits(line: str, other: str) -> list[Span]:
    """Returns the spans of `line` that differ from `other`. One is empty where words have gone."""
    own, others = _TOKEN.findall(line), _TOKEN.findall(other)
    starts = [0, *accumulate(map(len, own))]
    first = _common_start(own, others)
    same_end = _common_start(own[first:][::-1], others[first:][::-1])
    middle, other_middle = (each[first : len(each) - same_end] for each in (own, others))
    if len(middle) + len(other_middle) > _MOST_COMPARED:  # difflib's time grows with the square.
        return [(starts[first], starts[first + len(middle)])]
    codes = SequenceMatcher(None, middle, other_middle).get_opcodes()
    return [(starts[first + a], starts[first + b]) for how, a, b, _, _ in codes if how != "equal"]


def _common_start(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip_longest(one, other))
    return next((n for n, pair in pairs if pair[0] != pair[1]), len(one))


def _around_edits(line: str, other: str, width: int) -> tuple[str, list[Span]]:
    """Returns at most `width` characters of a line, and where its edits are in those."""
    line, other = (text.replace("\t", " | ") for text in (line, other))  # So that empty cells show.
    edits = _edits(line, other) if other else []
    around = max(width // (3 * len(edits) or 1), _LEAST_AROUND) if len(line) > width else len(line)
    text = ""
    marks = []
    taken = 0
    for start, end in edits:
        between = line[taken:start]
        kept = around if taken else 0
        if len(between) > kept + around + 1:
            between = f"{between[:kept]}…{between[-around:]}"
        text += between
        marks.append((len(text), len(text) + end - start))
        text += line[start:end]
        taken = end
    text += line[taken:]
    marks = [(start, min(end, width)) for start, end in marks if start < min(end, width)]
    return text[:width] + ("…" if len(text) > width else ""), marks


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
