"""Directory listings, parsed as bytes so that every name survives.

A size or a date that cannot be read is left out, and never costs its entry.
"""

import re
import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from crawler.trees.base import Kind, Listed

_MONTHS = b"jan feb mar apr may jun jul aug sep oct nov dec".split()
_MAX_LINE_BYTES = 4096
_CLOCK = rb"(?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d(?:\.\d+)?)?"
# In any language: `Mar`, `мар.`, or a number with a sign such as 月.
_MONTH = rb"(?P<month>[^\s\d]\S*|\d\d?[\x80-\xff]\S*)"
_DAY = rb"(?P<day>0?[1-9]|[12]\d|3[01])(?:\.|[\x80-\xff]\S*)?"
_YEAR = rb"(?P<year>1601|19\d\d|2\d\d\d)"  # The first is what Windows has for no date.
_YEAR_OR_CLOCK = rb" +(?:%s(?:[\x80-\xff]\S*)?|%s)" % (_YEAR, _CLOCK)
_UNIX_DATES = (
    # One space stands before a name, and any more belong to it. But AIX pads its year on the right.
    rb"%s +%s %s " % (_MONTH, _DAY, _YEAR),
    rb"%s +%s%s" % (_MONTH, _DAY, _YEAR_OR_CLOCK),
    rb"%s +%s%s" % (_DAY, _MONTH, _YEAR_OR_CLOCK),
    rb"%s[-/.](?P<month>\d\d)[-/.](?P<day>\d\d)(?: +%s(?: [-+]\d{4})?)?" % (_YEAR, _CLOCK),
    rb"(?P<day>\d\d)\.(?P<month>\d\d)\.%s(?: +%s)?" % (_YEAR, _CLOCK),
    rb"(?P<month>0?[1-9]|1[0-2])[- ] ?%s%s" % (_DAY, _YEAR_OR_CLOCK),
)
_MODE = rb"(?P<type>[-dlbcpsDFL])(?:[-a-zA-Z?]{9}\S?| \[[-A-Z]+\])"
_UNIX_START = re.compile(_MODE + rb"\s")
_UNIX_ENDS = [
    re.compile(rb"\s(?P<size>[-?\d][\w.,]*) +%s (?P<name>.+)" % date, re.S) for date in _UNIX_DATES
]
# Nearly every line is a file's, in the columns of `ls -l`. This reads it five times faster.
_USUAL_DATE = re.compile(rb"%s +%s%s" % (_MONTH, _DAY, _YEAR_OR_CLOCK))
_USUAL_FILE = re.compile(
    rb"(-[-a-zA-Z]{9}\S? +\d+ +\S+ +\S+) +(\d{1,19}) "
    rb"((?i:%s) [ 0-3]\d (?: 19[7-9]\d| 2\d{3}|\d\d:\d\d)) (.+)" % b"|".join(_MONTHS),
    re.S,
)
# A `+` says that an access list has more to say. IIS and others make their owners up.
_NO_TRUE_RIGHTS = re.compile(rb"^\S{10}[+@]|owner +group$|^\S{7}-.*ftp +ftp$")
_DOS_DATE = rb"(?P<date>\d{2,4}[-/.]\d\d?[-/.]\d{2,4})"
_HALF = rb"(?: ?(?P<half>[AaPp])[Mm])?"
_OTHERS = [
    re.compile(pattern, re.S)
    for pattern in (
        # Windows. A directory's name starts in the column where a file's does.
        rb" *%s +(?:[\x80-\xff]\S* +)?%s%s +" % (_DOS_DATE, _CLOCK, _HALF)
        + rb"(?:<(?P<type>[A-Z]+)> {1,10}|(?P<size>\S+) )(?P<name>.+)",
        # OS/2
        rb" *(?P<size>\d+) +(?:[AHRS]+ +)?(?P<type>DIR)? *%s +%s +(?P<name>.+)"
        % (_DOS_DATE, _CLOCK),
        # AS/400, whose sizes are not those of a download.
        rb"\S+ +\d+ +%s +%s +\*(?P<type>[A-Z]+) +(?P<name>.+)" % (_DOS_DATE, _CLOCK),
    )
]
_KINDS: dict[bytes, Kind | None] = {
    **dict.fromkeys((b"d", b"D", b"DIR", b"JUNCTION", b"LIB", b"FLR", b"DDIR"), "dir"),
    **dict.fromkeys((b"-", b"F", b"", b"STMF", b"DOC"), "file"),
    **dict.fromkeys((b"b", b"c", b"p", b"s")),  # Devices, pipes and sockets.
}
# In MLSD: the directory itself, its parent, devices, pipes and sockets. Any other type is tried.
_NO_ENTRY = re.compile(r"^[cp]dir$|^os\.unix=(?:blk|chr|fifo|pipe|sock|door)")
_TOTAL = re.compile(rb"[^\s\d:]+(?: [^\s\d:]+)?:? ?[\d.,]+ ?[kKMGT]?\s*")
# Links, owner, group and size, and then a date of three words. Or what ls shows when stat fails.
_BY_COLUMNS = re.compile(_MODE + rb"(?:(?: +\?){5}|(?: +\S+){7}) (?P<name>[^/]+?)(?: -> .+)?", re.S)


class Parsed(NamedTuple):
    """A listing's entries, and the lines that could not be read."""

    entries: list[Listed]
    unparsed: list[bytes]


def parse(data: bytes, mlsd: bool) -> Parsed:
    listing = Parsed([], [])
    for line in lines(data):
        try:
            if len(line) > _MAX_LINE_BYTES:
                raise ValueError(line)
            entry = _mlsd(line) if mlsd else _list(line)
        except ValueError:
            if line.strip() and not _TOTAL.fullmatch(line[:100]):
                listing.unparsed.append(line)
            continue
        if not entry or (name := entry.name.removesuffix(b"/")) in (b"", b".", b".."):
            continue
        if b"/" in name:
            listing.unparsed.append(line)  # It could name anything on the server.
        else:
            listing.entries.append(entry._replace(name=name))
    return listing


def guess(unparsed: list[bytes]) -> Parsed:
    """Reads Unix lines by counting their columns, as a last resort.

    A wrong name then fails in plain sight.
    """
    found = {line: _BY_COLUMNS.fullmatch(line[:_MAX_LINE_BYTES]) for line in unparsed}
    names = (columns["name"] for columns in found.values() if columns)
    entries = [Listed(name, "link") for name in names if name not in (b".", b"..")]
    return Parsed(entries, [line for line in unparsed if not found[line]])


def lines(data: bytes) -> list[bytes]:
    return [line for raw in data.split(b"\n") if (line := raw.rstrip(b"\r"))]


def timestamp(text: str) -> str | None:
    """Returns the time in a `modify` fact or in the reply to MDTM."""
    if not (digits := text.strip()[:14]).isdecimal():
        return None
    try:
        return datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}").isoformat() + "Z"
    except ValueError:
        return None


def _mlsd(line: bytes) -> Listed | None:
    head, separator, name = line.partition(b"; ")
    if not separator:  # Some servers leave out the last semicolon.
        head, _, name = line.partition(b" ")
    if not name or (head and b"=" not in head):
        raise ValueError(line)
    pairs = (fact.strip().partition("=") for fact in head.decode("latin-1").split(";"))
    facts = {key.lower(): value for key, _, value in pairs}
    kind = facts.get("type", "link").lower()
    if kind not in ("file", "dir"):
        return None if _NO_ENTRY.search(kind) else Listed(name, "link")
    size = _size(facts.get("size", "").encode()) if kind == "file" else None
    modified = timestamp(facts.get("modify", ""))
    return Listed(
        name,
        "file" if kind == "file" else "dir",
        size,
        modified,
        bool(modified),
        facts.get("unique"),
        _mlsd_rights(facts),
    )


def _mlsd_rights(facts: dict[str, str]) -> bytes | None:
    owner = facts.get("unix.uid") or facts.get("unix.owner")
    group = facts.get("unix.gid") or facts.get("unix.group")
    mode = facts.get("unix.mode")
    return f"{mode} {owner} {group}".encode("latin-1") if mode and owner and group else None


def _list(line: bytes) -> Listed | None:
    if usual := _USUAL_FILE.fullmatch(line):
        rights, size, date, name = usual.groups()
        return Listed(
            name,
            "file",
            int(size),
            _usual_date(date, int(time.time()) // 3600),
            rights=_rights(rights),
        )
    if start := _UNIX_START.match(line):
        return _unix(line, start)
    if line.startswith(b"+") and b"\t" in line:  # EPLF
        facts, _, name = line[1:].partition(b"\t")
        return Listed(name, "dir" if b"/" in facts.split(b",") else "link")
    for dialect in _OTHERS:
        if found := dialect.fullmatch(line):
            columns = found.groupdict()
            return _entry(columns["type"] or b"", columns | _dos_date(columns))
    raise ValueError(line)


@lru_cache(4096)
def _usual_date(text: bytes, hour: int) -> str | None:
    """Reads a date. The present `hour` only ends the cache, since a missing year goes by today."""
    found = _USUAL_DATE.fullmatch(text)
    return _date(found.groupdict()) if found else None


def _rights(columns: bytes) -> bytes | None:
    return None if _NO_TRUE_RIGHTS.search(columns) else columns


def _unix(line: bytes, start: re.Match[bytes]) -> Listed | None:
    # The first date in the line is the entry's own. A later one is part of its name.
    ends = [found for pattern in _UNIX_ENDS if (found := pattern.search(line, start.end() - 1))]
    if not ends:
        raise ValueError(line)
    found = min(ends, key=lambda end: (not _is_surely_a_date(end), end.start("size")))
    columns = found.groupdict()
    if start["type"] in b"lL":
        # Ambiguous if the name or the target holds an arrow. Names do so more often.
        return Listed(columns["name"].rpartition(b" -> ")[0] or columns["name"], "link")
    return _entry(start["type"], columns)


def _is_surely_a_date(found: re.Match[bytes]) -> bool:
    """Whether these columns are a date.

    An owner, a group and a size can look like one, as in `1 ftp 20 2019`.
    """
    month = found["month"].lower()
    columns = found.groupdict()
    is_in_numbers = month.isdigit() and found.string[found.end("month")] != ord(" ")
    return bool(month[:3] in _MONTHS or not month.isascii() or columns.get("hour") or is_in_numbers)


def _entry(type_letter: bytes, columns: dict[str, bytes]) -> Listed | None:
    if not (kind := _KINDS.get(type_letter, "link")):
        return None
    if kind != "file":
        return Listed(columns["name"], kind)
    return Listed(columns["name"], kind, _size(columns.get("size") or b""), _date(columns))


def _size(text: bytes) -> int | None:
    is_exact = re.fullmatch(rb"\d{1,19}|\d{1,3}(?:[,.]\d{3}){1,5}", text)
    return int(text.translate(None, b",.")) if is_exact else None


def _dos_date(columns: dict[str, bytes]) -> dict[str, bytes]:
    first, second, third = re.split(rb"[-/.]", columns["date"])
    if len(first) == 4:
        return {"year": first, "month": second, "day": third}
    month, day = (second, first) if b"." in columns["date"] else (first, second)
    century = b"" if len(third) > 2 else b"20" if third < b"69" else b"19"
    return {"year": century + third, "month": month, "day": day}


def _date(columns: dict[str, bytes]) -> str | None:
    name = columns["month"].lower()
    hour = int(columns.get("hour") or 0)
    if half := columns.get("half"):
        hour = hour % 12 + 12 * (half in b"Pp")
    number = re.match(rb"\d+", name)
    month = int(number[0]) if number else _MONTHS.index(name) + 1 if name in _MONTHS else 0
    # Without a year, it is the latest one that does not put the date in the future.
    tomorrow = datetime.now(UTC).replace(tzinfo=None) + timedelta(days=1)
    for year in [int(columns["year"])] if columns["year"] else [tomorrow.year, tomorrow.year - 1]:
        try:
            date = datetime(year, month, int(columns["day"]), hour, int(columns.get("minute") or 0))
        except ValueError:
            continue
        if columns["year"] or date < tomorrow:
            return date.isoformat() + "Z"
    return None
