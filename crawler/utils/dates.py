"""Dates in HTTP headers and cookies, lengths of time, and the words that dates are written with."""

import re
import time
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_tz
from functools import lru_cache

_DATE_NAMES = """
    jan january feb february mar march apr april may jun june jul july aug august sep sept september
    oct october nov november dec december
    mon monday tue tues tuesday wed wednesday thu thurs thursday fri friday sat saturday sun sunday
    понедельник вторник среда среду четверг пятница пятницу суббота субботу воскресенье
    март марта марте май мая мае август августа августе
"""
_SOFT_MONTHS = ("январ", "феврал", "апрел", "июн", "июл", "сентябр", "октябр", "ноябр", "декабр")
DATE_WORDS = {*_DATE_NAMES.split(), *(stem + end for stem in _SOFT_MONTHS for end in "ьяе")}
MOMENTS = "a time such as 2024-03-05, 2024-03-05T12:00Z or 7d for so long ago"
_DURATION = r"(\d{1,12}(?:\.\d+)?) ?([smhdw]) ?"
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}


@lru_cache(64)  # The files of a site are often of one date.
def http_date(text: str) -> float | None:
    """Seconds since 1970, from any of HTTP's three forms. A date without a zone is in GMT."""
    try:
        parts = parsedate_tz(text)
        if not parts:
            return None
        return (datetime(*parts[:6], tzinfo=UTC) - timedelta(seconds=parts[9] or 0)).timestamp()
    except (ValueError, OverflowError, IndexError):
        return None


def seconds_in(duration: str) -> float | None:
    """Reads a length of time such as `90m` or `1h 30m`. `1M` is none: it may mean a month."""
    text = duration.strip().lower()
    if "M" in duration or not re.fullmatch(f"(?:{_DURATION})+", text, re.A):
        return None
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_DURATION, text))


def moment_in(text: str) -> float | None:
    """Reads a time as `MOMENTS` says. One without a zone is in this machine's."""
    if (ago := seconds_in(text)) is not None:
        return time.time() - ago
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError):
        return None
