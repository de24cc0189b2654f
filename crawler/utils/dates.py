"""Dates in HTTP headers and cookies, and the words that dates are written with."""

from datetime import UTC, datetime, timedelta
from email.utils import parsedate_tz

_DATE_NAMES = """
    jan january feb february mar march apr april may jun june jul july aug august sep sept september
    oct october nov november dec december
    mon monday tue tues tuesday wed wednesday thu thurs thursday fri friday sat saturday sun sunday
    понедельник вторник среда среду четверг пятница пятницу суббота субботу воскресенье
    март марта марте май мая мае август августа августе
"""
_SOFT_MONTHS = ("январ", "феврал", "апрел", "июн", "июл", "сентябр", "октябр", "ноябр", "декабр")
DATE_WORDS = {*_DATE_NAMES.split(), *(stem + end for stem in _SOFT_MONTHS for end in "ьяе")}


def http_date(text: str) -> float | None:
    """Seconds since 1970, from any of HTTP's three forms. A date without a zone is in GMT."""
    try:
        parts = parsedate_tz(text)
        if not parts:
            return None
        return (datetime(*parts[:6], tzinfo=UTC) - timedelta(seconds=parts[9] or 0)).timestamp()
    except (ValueError, OverflowError, IndexError):
        return None
