"""Dates in HTTP headers and cookies."""

from datetime import UTC, datetime, timedelta
from email.utils import parsedate_tz


def http_date(text: str) -> float | None:
    """Seconds since 1970, from any of HTTP's three forms. A date without a zone is in GMT."""
    try:
        parts = parsedate_tz(text)
        if not parts:
            return None
        return (datetime(*parts[:6], tzinfo=UTC) - timedelta(seconds=parts[9] or 0)).timestamp()
    except (ValueError, OverflowError, IndexError):
        return None
