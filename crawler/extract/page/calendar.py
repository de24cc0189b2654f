"""Dates as English, Russian and Chinese pages write them."""

import re
from datetime import UTC, date, datetime, timedelta

_MONTHS = (
    "jan(?:uary)? feb(?:ruary)? mar(?:ch)? apr(?:il)? may june? july? aug(?:ust)? "
    "sep(?:t|tember)? oct(?:ober)? nov(?:ember)? dec(?:ember)?",
    "янв(?:ар[яь])? фев(?:рал[яь])? мар(?:та?)? апр(?:ел[яь])? ма[яй] июн[яь]? июл[яь]? "
    "авг(?:уста?)? сент?(?:ябр[яь])? окт(?:ябр[яь])? нояб?(?:р[яь])? дек(?:абр[яь])?",
)
_MONTH_NAMES = [re.compile("|".join(names)) for names in zip(*map(str.split, _MONTHS), strict=True)]
_MONTH = rf"(?P<month>{'|'.join(name.pattern for name in _MONTH_NAMES)})\b\.?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|-го)?"
_SPELLINGS = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"(?<!\d){_YEAR}\s*[-/.年]\s*(?P<month>\d\d?)\s*[-/.月]\s*(?P<day>\d\d|\d(?!\d))",
        rf"(?<!\d){_DAY}[ -]*(?:of )?{_MONTH}[, -]+{_YEAR}",
        rf"(?<![a-z]){_MONTH} ?{_DAY},? +{_YEAR}",
        # With dots, the day comes first everywhere. With others, only a day past 12 tells.
        rf"(?<![\d.])(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}",
        rf"(?<!\d)(?P<day>1[3-9]|[23]\d)[/-](?P<month>\d\d?)[/-]{_YEAR}",
        rf"(?<!\d)(?P<month>\d\d?)[/-](?P<day>1[3-9]|[23]\d)[/-]{_YEAR}",
        rf"^(?:D:)?{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",  # As in a PDF.
    )
]
_HAS_A_YEAR = re.compile(r"(?:19|20)\d\d").search
# Programs write these where they have no date.
_EARLIEST = date(1981, 1, 1)


def find_date(text: str) -> tuple[str, int] | None:
    """Returns the first day that `text` names without doubt, in ISO 8601, and where it stands."""
    if not _HAS_A_YEAR(text):
        return None
    matches = filter(None, (spelling.search(text) for spelling in _SPELLINGS))
    for found in sorted(matches, key=re.Match.start):
        try:
            day = date(int(found["year"]), _month(found["month"].lower()), int(found["day"]))
        except (ValueError, StopIteration):
            continue
        if _EARLIEST <= day <= datetime.now(UTC).date() + timedelta(days=1):
            return day.isoformat(), found.start()
    return None


def day_in(value: object) -> str | None:
    found = find_date(value[:200].strip()) if isinstance(value, str) else None
    return found[0] if found else None


def _month(name: str) -> int:
    if name.isdecimal():
        return int(name)
    return next(n for n, names in enumerate(_MONTH_NAMES, 1) if names.fullmatch(name))
