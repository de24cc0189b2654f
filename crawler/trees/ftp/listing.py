"""MLSD, Unix and IIS listings, parsed as bytes so that every name survives."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from crawler.trees.client import Kind, Listed

_MONTHS = b"jan feb mar apr may jun jul aug sep oct nov dec"
# Exactly one space stands before the name: any more belong to it.
_UNIX = re.compile(
    rb"(?P<type>[-dlbcps])[-rwxsStTlL]{9}\S?\s.*?\s(?P<size>\d+) +"
    rb"(?:(?P<month>[^\s\d]\S*|\d\d?[\x80-\xff]+) +(?P<day>\d\d?)|(?P<iso>\d{4}-\d\d-\d\d)) +"
    rb"(?:(?P<year>\d{4})|(?P<clock>\d\d?:\d\d)) (?P<name>.+)",
    re.S,
)
# A directory's name starts in the column where a file's does.
_IIS = re.compile(
    rb"(?P<date>\d\d-\d\d-\d{2,4}) +(?P<clock>\d\d:\d\d)(?P<half>[AP]M)? +"
    rb"(?:<(?:DIR|JUNCTION)> {1,10}|(?P<size>\d[\d,]*) )(?P<name>.+)",
    re.S,
)
_TOTAL = re.compile(rb"[^\s\d]+ \d+[kKMG]?")


class Parsed(NamedTuple):
    """A listing's entries, and the lines that could not be read."""

    entries: list[Listed]
    unparsed: list[bytes]


def parse(data: bytes, mlsd: bool) -> Parsed:
    listing = Parsed([], [])
    for line in data.split(b"\n"):
        line = line.removesuffix(b"\r")
        if not line or (not mlsd and _TOTAL.fullmatch(line)):
            continue
        try:
            entry = _mlsd(line) if mlsd else _list(line)
        except ValueError:
            listing.unparsed.append(line)
            continue
        if not entry or (name := entry.name.removesuffix(b"/")) in (b"", b".", b".."):
            continue
        if b"/" in name:
            listing.unparsed.append(line)  # It could name anything on the server.
        else:
            listing.entries.append(entry._replace(name=name))
    return listing


def facts(text: str) -> dict[str, str]:
    pairs = (fact.partition("=") for fact in text.split(";"))
    return {name.lower(): value for name, _, value in pairs}


def timestamp(text: str) -> str | None:
    """The time in a `modify` fact or in the reply to MDTM."""
    try:
        return datetime.fromisoformat(f"{text[:8]}T{text[8:14]}").isoformat() + "Z"
    except ValueError:
        return None


@lru_cache(1024)  # Files of one directory share their dates, and strptime is slow.
def _iso(text: str, layout: str) -> str | None:
    try:
        return datetime.strptime(text, layout).isoformat() + "Z"
    except ValueError:
        return None


def _mlsd(line: bytes) -> Listed | None:
    head, separator, name = line.partition(b"; ")
    known = facts(head.decode("latin-1"))
    if not separator or not name or "type" not in known:
        raise ValueError(line)
    kinds: dict[str, Kind] = {"file": "file", "dir": "dir"}
    kind = "link" if "link" in known["type"].lower() else kinds.get(known["type"].lower())
    if kind is None:
        return None
    size = int(known["size"]) if kind == "file" and "size" in known else None
    modified = timestamp(known.get("modify", "")) if kind != "link" else None
    return Listed(name, kind, size, modified, modified is not None, known.get("unique"))


def _list(line: bytes) -> Listed | None:
    if unix := _UNIX.fullmatch(line):
        if unix["type"] == b"l":
            # Ambiguous if the name or the target holds an arrow. Names do so more often.
            return Listed(unix["name"].rpartition(b" -> ")[0] or unix["name"], "link")
        if unix["type"] == b"d":
            return Listed(unix["name"], "dir")
        is_file = unix["type"] == b"-"
        return Listed(unix["name"], "file", int(unix["size"]), _date(unix)) if is_file else None
    if iis := _IIS.fullmatch(line):
        if iis["size"] is None:
            return Listed(iis["name"], "dir")
        text = (iis["date"] + b" " + iis["clock"] + (iis["half"] or b"")).decode()
        day = "%m-%d-%y" if len(iis["date"]) == 8 else "%m-%d-%Y"
        modified = _iso(text, f"{day} %I:%M%p" if iis["half"] else f"{day} %H:%M")
        return Listed(iis["name"], "file", int(iis["size"].replace(b",", b"")), modified)
    raise ValueError(line)


def _date(unix: re.Match[bytes]) -> str | None:
    clock = (unix["clock"] or b"00:00").decode()
    if unix["iso"]:
        return _iso(f"{unix['iso'].decode()} {clock}", "%Y-%m-%d %H:%M")
    months = _MONTHS.split()
    if unix["month"].lower() not in months:
        return None
    day = f"{months.index(unix['month'].lower()) + 1}-{int(unix['day'])} {clock}"
    # Without a year, it is the latest one that does not put the date in the future.
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    years = [int(unix["year"])] if unix["year"] else [tomorrow.year, tomorrow.year - 1]
    dates = (_iso(f"{year}-{day}", "%Y-%m-%d %H:%M") for year in years)
    return next((d for d in dates if d and (unix["year"] or d < tomorrow.isoformat())), None)
