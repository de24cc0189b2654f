"""What differs between two fetches of a page that nobody has edited: tokens, clocks and menus."""

import json
import re
import time
from collections.abc import Iterator
from itertools import zip_longest

from crawler import urls
from crawler.store.database import Row
from crawler.store.rows import buttons, picked
from crawler.utils.dates import DATE_WORDS

_CLOCK_SLACK_SECONDS = 90
_DAY = 86_400
# A word of letters and digits that no person has typed. An address in hexadecimal is none.
_TOKEN = re.compile(
    r"(?<![\w+/.-])(?!0x)(?=[\w+/.-]{0,80}?(?:\d[a-z]|[a-z]\d))[a-z\d+/_.-]{16,}=*", re.I | re.A
)
_TOKEN_LINE = re.compile(
    r"token|session|nonce|csrf|(?:request|trace|ray)[ -]?id|токен|сесси|令牌|会话", re.I
)
_TIME = re.compile(r"(?<![\d:])([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:[.,]\d+)?)?(?![\d:])")
_SECONDS = re.compile(r"\d+[.,]\d+(?= ?(?:m?s|secs?|seconds?|м?с|сек\w*)\b)")
_WORD = re.compile(r"\d+|[a-zа-яё]+|(?:星期|周).|\w")
_OF_ANY_DATE = re.compile(r"st|nd|rd|th|(?:星期|周).")
_TIMER = re.compile(
    r"((?:generated|rendered|processed|served|loaded|executed|queries) in"
    r"|(?:сгенерирован\w*|генерации) ?(?:за|:)|(?:生成|执行|耗)时间?[:：]?)"
    r" ?[\d.,]+ ?(?=(?:m?s|secs?|seconds?|м?с|сек\w*)\b|毫?秒)",
    re.I,
)
_AGE = re.compile(
    r"\b(?:just now|только что|(?:an?|\d+) ?\w+\.? ago|(?:\d+ )?\w+\.? назад)"
    r"|(?<![^\t])\d+ (?:sec|min)\.(?![^\t])|刚刚|\d+ ?(?:秒|分钟|小时|天|周|个月|年)前",
    re.I,
)
_LIST_NUMBER = re.compile(r"^ *\d+\. ", re.M)
_NOISE_KEY = re.compile(
    r"_|t|ts|r|rnd|rand\w*|time\w*|nocache|from\w*|sid|expires|form_?(?:key|hash)"
    r"|.*(?:token|tok$|nonce|csrf|xsrf|(?<!as)sess).*|(?:.*[_-])?sig(?:n|nature)?",
    re.I,
)
_PARAMETER = re.compile(r"(?<=[?&;])([^=&;]*)=([^&;]*)")
_STAMP = re.compile(r"1\d{9}(?:\d{3})?|20\d{12}")


def differ_only_by_noise(old: Row, new: Row) -> bool:
    fetches = old["fetched_at"], new["fetched_at"]
    lines = zip_longest(_lines(old), _lines(new), fillvalue="\0")
    if not all(a == b or _is_same_line(a, b, *fetches) for a, b in lines):
        return False
    if buttons(old) not in (None, buttons(new)):
        return False
    before = _links(old)
    after = _links(new)
    lost = {before[url] for url in before.keys() - after.keys()}
    gained = {after[url] for url in after.keys() - before.keys()}
    if new["content"] == "":
        return not (lost or gained)  # Its links are all that it has.
    # Around the text, a site lists its latest pages, or those that this visitor has just seen.
    # What counts is a link in the text that leads elsewhere now.
    return not any(len(label) > 1 and label in (new["content"] or "") for label in lost & gained)


def without_clocks(text: str) -> str:
    """Returns a page's text without its times of day, its ages, and the numbers of its lists."""
    for pattern in (_TIMER, _AGE, _TIME, _LIST_NUMBER):
        text = pattern.sub("", text)
    return text


def _links(row: Row) -> dict[str, str]:
    links = json.loads(row["links"] or "[]")
    return {_without_noise(url): label for url, label, _ in links}


def _lines(row: Row) -> Iterator[str]:
    yield row["title"] or ""
    yield from (row["content"] or "").split("\n")
    yield from json.dumps(picked(row), ensure_ascii=False, indent=0).split("\n")


def _is_same_line(old: str, new: str, then: float, now: float) -> bool:
    old, new = (_TIMER.sub(r"\1", _AGE.sub("", line)) for line in (old, new))
    # A checksum or a commit's id that changes is news.
    if _TOKEN_LINE.search(old):
        old = _TOKEN.sub("", old)
        new = _TOKEN.sub("", new)
    if old == new:
        return True
    if not _has_moved_with_the_clock(old, new, now - then):
        return False
    # The date may have moved with it. A price beside it has not.
    before, after = (
        _WORD.findall(_SECONDS.sub("", _TIME.sub("", line).lower())) for line in (old, new)
    )
    return len(before) == len(after) and all(
        a == b or (_is_of_the_date(a, then) and _is_of_the_date(b, now))
        for a, b in zip(before, after, strict=True)
    )


def _has_moved_with_the_clock(old: str, new: str, elapsed: float) -> bool:
    """Whether a time in the text has moved with the clock. Edited opening hours have not."""
    moves = [
        (_seconds(after) - _seconds(before) - elapsed + _DAY / 2) % _DAY - _DAY / 2
        for before, after in zip(_TIME.findall(old), _TIME.findall(new), strict=False)
        if before != after
    ]
    return bool(moves) and all(abs(move) <= _CLOCK_SLACK_SECONDS for move in moves)


def _seconds(clock: tuple[str, str, str]) -> int:
    return 3600 * int(clock[0]) + 60 * int(clock[1]) + int(clock[2] or 0)


def _is_of_the_date(word: str, moment: float) -> bool:
    """Whether it may be a part of that moment's date, in some time zone."""
    days = [time.gmtime(moment + hours * 3600) for hours in (-12, 0, 14)]
    if _STAMP.fullmatch(word):
        dates = [time.strftime("%Y%m%d", day) for day in days]
        return abs(int(word[:10]) - moment) <= _CLOCK_SLACK_SECONDS or word[:8] in dates
    if not (word.isdecimal() and len(word) <= 4):
        return word in DATE_WORDS or bool(_OF_ANY_DATE.fullmatch(word))
    return any(int(word) in (*day[:3], day.tm_year % 100) for day in days)


def _without_noise(url: str) -> str:
    def kept(parameter: re.Match[str]) -> str:
        key, value = parameter.groups()
        is_noise = _NOISE_KEY.fullmatch(key) and (len(value) > 7 or "." in value)
        return key if is_noise or (_STAMP.fullmatch(value) and "id" not in key) else parameter[0]

    return _PARAMETER.sub(kept, urls.identity(url))
