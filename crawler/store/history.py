"""Whether a record that is fetched again is new, changed, gone or the same."""

import re
from collections.abc import Sequence
from decimal import Decimal
from difflib import get_close_matches
from itertools import islice
from unicodedata import normalize

from crawler.errors import Fault
from crawler.items import DIRECTORY, GONE, OUT_OF_SIGHT, UNCHANGED, Findings
from crawler.seeds.read_options import have_same_text
from crawler.store.database import Row
from crawler.store.noise import differ_only_by_noise
from crawler.store.rows import picked

_WORTH_KEEPING = ("page", "file", DIRECTORY)
# Tokens and clocks change a page's size by less than a new sentence does.
_SIZE_OF_NOISE = 40
_MOST_LINES_COMPARED = 50
_EDIT_LINKS_AND_NUMBERS = re.compile(
    r"\[(?:edit|x)\]|^ *\d+\. ", re.M
)  # Lists are numbered by what is kept of them.
_SHARE_OF_AN_EDIT = 0.6
_LIKENESS = 0.7
_BYTES_OF_SAVING = 512
_SHARE_OF_SAVING = 0.02


def keeps_its_text(old: Row, new: Row) -> bool:
    if new["kind"] == "redirect" and new["status"] in (302, 303, 307):
        return old["kind"] in ("page", "file")  # Such as to a maintenance notice.
    if new["kind"] == "failure":
        is_gone = _is_gone(new) or old["change"] == "gone"
        if old["kind"] == "redirect":  # A loop shows only when it comes round again.
            return not is_gone and new["error_code"] != Fault.REDIRECTS.code
        # A directory has no text to keep, and a cut listing must show.
        is_absent = is_gone or bool(new["doubted_at"])
        return old["kind"] in ("page", "file") or (is_absent and old["kind"] == DIRECTORY)
    return bool(new["kind"] == UNCHANGED)


def needs_its_text(old: Row, new: Row) -> bool:
    """Whether the functions below must find it in `old`."""
    is_other = {old["kind"], new["kind"]} <= {"page", "file"} and old["digest"] != new["digest"]
    return is_other or is_read_otherwise(old, new)


def keeps_its_seed(old: Row, new: Row) -> bool:
    """Whether another seed has fetched this record, which stays with the seed that stored it."""
    is_other = old["seed_id"] not in ("", new["seed_id"])
    return is_other and old["kind"] in (*_WORTH_KEEPING, new["kind"])


def has_gone_missing(old: Row, new: Row, notice: str | None) -> bool:
    """Whether the notice has taken the place of the page's text, and is no rewording of it."""
    if notice is None or new["kind"] != "page" or not (text := old.get("content")):
        return False
    words = set(re.findall(r"\w+", text))
    return len(words.intersection(re.findall(r"\w+", notice))) < _SHARE_OF_AN_EDIT * len(words)


def noted(old: Row, new: Row, is_missing: bool = False) -> Row:
    """Returns the history of a record after a fetch that brought no new text."""
    note = old | {"fetched_at": new["fetched_at"], "last_error": new["error"]}
    note["last_error_code"] = new["error_code"]
    note["last_status"] = new["status"] if new["error"] else None
    note["doubted_at"] = new["error"] and (old["doubted_at"] or new["doubted_at"])
    if new["location"]:
        note["last_error"] = f"redirects for now to {new['location']}"
        note["last_error_code"] = Fault.REDIRECTS.code
    if new["seed_id"] == old["seed_id"]:
        note["tag"] = new["tag"]
    change = GONE if is_missing or _is_gone(new) else new.get("change")
    if change and old["change"] not in (GONE, change):
        note |= {"status": new["status"], "change": change, "changed_at": new["fetched_at"]}
        note |= {"changes": old["changes"] + 1, "stage": 0}
    return note


def is_read_otherwise(old: Row, new: Row) -> bool:
    """Whether other rules or options have read it, so that its text may differ with no change."""
    return bool(new["reading"] and old["kind"] == new["kind"] and old["reading"] != new["reading"])


def replaced(old: Row | None, new: Row, findings: Findings) -> Row:
    """Returns the history of a record after a fetch that has brought its text."""
    now = new["fetched_at"]
    history = {"first_seen": now, "changed_at": now, "changes": 0, "change": "new"}
    if old and old["change"] not in OUT_OF_SIGHT and bytes(old["digest"]) == new["digest"]:
        history = {name: old[name] for name in (*history, "stage")}
    elif (
        old
        and old["change"] not in OUT_OF_SIGHT
        and needs_its_text(old, new)
        and _is_same(old, new, findings)
    ):
        history = {name: old[name] for name in history}
    elif old and {old["kind"], new["kind"]} == {DIRECTORY, "failure"}:
        history = {name: old[name] for name in history}  # A listing has failed, or works again.
    elif old and old["kind"] in _WORTH_KEEPING:
        history |= {"first_seen": old["first_seen"], "changes": old["changes"] + 1}
        history["change"] = "changed"
    return {"stage": 0} | dict.fromkeys(("last_error", "last_error_code", "last_status")) | history


def _is_gone(failure: Row) -> bool:
    return failure["status"] in (404, 410)


def _is_same(old: Row, new: Row, findings: Findings) -> bool:
    """Whether two readings differ only by how they were read.

    Other rules keep or drop whole lines. An edit rewords one, or changes the page's size.
    """
    watched = Findings.from_json(new["findings"]).watched
    if watched and new["kind"] == old["kind"] and not is_read_otherwise(old, new):
        return _values(old, watched) == _values(new, watched)
    if new["kind"] == "page" and differ_only_by_noise(old, new):
        return True
    if new["kind"] == old["kind"] == "file" and _is_saved_again(old, new):
        return True
    if not is_read_otherwise(old, new):
        return False
    if old["sha256"] == new["sha256"] or new["kind"] != "page":
        return bool(old["sha256"] == new["sha256"])
    if (old["title"], old["links"]) != (new["title"], new["links"]):
        return False
    if have_same_text(old["reading"], new["reading"]):
        return bool(old["content"] == new["content"])
    if abs((old["size"] or 0) - (new["size"] or 0)) > _SIZE_OF_NOISE:
        return False
    before = _lines(old["content"])
    after = _lines(new["content"])
    lost = _missing(before, after)
    gained = _missing(after, before)
    # A line that other rules have only let in was there before, and has not made the page longer.
    growth = (new["size"] or 0) - (old["size"] or 0)
    if any(len(f"<p>{line}".encode()) <= growth for line in gained):
        return False
    if findings.every_line:
        still_there = _lines(f"{findings.every_line()}\n{new['content']}".replace("\t", "\n"))
        if set(_lines((old["content"] or "").replace("\t", "\n"))) <= set(still_there):
            return True
    if _neighbours(before, lost) & _neighbours(after, gained):
        return False
    # A line that has only grown or shrunk is missing on one side alone.
    only_before = set(before) - set(after)
    only_after = set(after) - set(before)
    return not (_has_a_likeness(lost, only_after) or _has_a_likeness(gained, only_before))


def _values(row: Row, names: Sequence[str]) -> list[list[object]]:
    """Returns these fields of the record, or of each of its rows."""
    found = picked(row) or {}
    items = found if isinstance(found, list) else [found]
    return [[_amount(item.get(n)) for n in names] for item in items if isinstance(item, dict)]


def _amount(value: object) -> object:
    """Returns 200 for "200.00". A code such as "007" stays a text."""
    is_a_number = isinstance(value, int | float) and not isinstance(value, bool)
    is_written_so = isinstance(value, str) and re.fullmatch(
        r"(?:0|[1-9]\d*)(?:\.00?|\.\d\d)?", value
    )
    return Decimal(str(value)) if is_a_number or is_written_so else value


def _is_saved_again(old: Row, new: Row) -> bool:
    """Whether a file has the same whole text and the same pictures."""
    if not new["content"] or old["content"] != new["content"] or old["error"] or new["error"]:
        return False
    if (new["content_type"] or "").startswith(("text/plain", "text/csv")):
        return True
    before, after = (Findings.from_json(row["findings"]).pictures for row in (old, new))
    # Shapes are drawn in a document's markup, where only its size gives them away.
    slack = _BYTES_OF_SAVING + _SHARE_OF_SAVING * new["size"]
    return bool(after and before == after and abs(old["size"] - new["size"]) <= slack)


def _has_a_likeness(lines: list[str], others: set[str]) -> bool:
    starts = [line[:300] for line in sorted(others)[: 4 * _MOST_LINES_COMPARED]]
    return any(get_close_matches(line, starts, 1, _LIKENESS) for line in lines)


def _lines(text: str | None) -> list[str]:
    """Returns the letters and digits of each line.

    Rules also decide how those are spaced and raised.
    """
    lines = _EDIT_LINKS_AND_NUMBERS.sub("", normalize("NFKC", text or "")).splitlines()
    return list(filter(None, ("".join(re.findall(r"[^\W_]+", line)) for line in lines)))


def _missing(lines: list[str], others: list[str]) -> list[str]:
    """Returns those that the others lack, however those are cut into lines."""
    whole = "".join(others)
    known = set(others)
    missing = (line for line in lines if line not in known and line not in whole)
    return [line[:300] for line in islice(missing, _MOST_LINES_COMPARED)]


def _neighbours(lines: list[str], odd: list[str]) -> set[tuple[str, str]]:
    """Returns the lines on both sides of each odd one. Where they are the same, it was replaced."""
    framed = ["", *lines, ""]
    triples = zip(framed, framed[1:], framed[2:], strict=False)
    return {(above, below) for above, line, below in triples if line[:300] in odd}
