"""What a page adds to a crawl. lua/judge.lua keeps the score that parks a pattern.

Calendars, filters and empty pages differ in their numbers and dates and in the words of their own
URL. So those are left out, and what remains is boiled down to a few 4-byte marks.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import unquote_plus
from zlib import crc32

from crawler import urls
from crawler.items import Link
from crawler.recent import Recent

_MARKS = 12
# Reading stops at this many new lines of prose, or this many new lines in all.
_PROSE_LINES_READ, _LINES_READ = 2, 8
# A line this long is prose, and new as a whole. A shorter one is new only if a word of it is.
_PROSE_WORDS = 6
_NEW_NUMBERS_NEEDED = 6

_WORD = re.compile(r"[a-z0-9]+|[\u4e00-\u9fff]{1,2}|[^\W\d_a-z\u4e00-\u9fff]+")
_NUMBER = re.compile(r"\d{2,18}")
_DATE_NAMES = """
    jan january feb february mar march apr april may jun june jul july aug august sep sept september
    oct october nov november dec december
    mon monday tue tues tuesday wed wednesday thu thurs thursday fri friday sat saturday sun sunday
    понедельник вторник среда среду четверг пятница пятницу суббота субботу воскресенье
    март марта марте май мая мае август августа августе
"""
_SOFT_MONTHS = ("январ", "феврал", "апрел", "июн", "июл", "сентябр", "октябр", "ноябр", "декабр")
_DATE_WORDS = {*_DATE_NAMES.split(), *(stem + end for stem in _SOFT_MONTHS for end in "ьяе")}
_CHINESE_DATE = re.compile(r"(?:星期|周)[一二三四五六日天]|[〇一二三四五六七八九十]+[年月日]")
_DOCUMENT = re.compile(r"\.(pdf|docx?|xlsx?|pptx?|od[tsp]|rtf|epub|txt|zip|rar|7z|t?gz)$", re.I)


class Evidence(NamedTuple):
    """Short hashes of what a page holds, which Redis compares with those of its host."""

    marks: bytes
    needed: int  # How many marks must be new to the host for the page to count as fruitful.


def pattern(url: str) -> str:
    """The shape of a URL: its first directory, how much lies below, and whether it has a query."""
    _, netloc, rest = urls.split(url)
    path, _, query = rest.partition("?")
    first, *below = path[1:].split("/")
    if not (below or query) or any(map(str.isdigit, first)):
        first = "*"
    return f"{netloc}/{first}{('', '/*', '/**')[min(len(below), 2)]}{'?*' if query else ''}"


def label(url_pattern: str) -> str:
    return f"{crc32(url_pattern.encode()):x}"


class Novelty:
    """Remembers the lines that this worker has read, so that the marks come from the others."""

    def __init__(self) -> None:
        self._lines: Recent[int, bool] = Recent(50_000)

    def evidence(
        self, url: str, text: str, new_links: Sequence[Link], link_patterns: Iterable[str]
    ) -> Evidence:
        own = unquote_plus(url).lower()
        host, own_words = urls.host(url), set(_WORD.findall(own))
        features = self._text_features(host, text, own_words)
        if not features:
            # A list of headlines is all links, and those are not part of a page's main text.
            labels = "\n".join(link.text for link in new_links[:200])
            features, text = self._text_features(host, labels, own_words), f"{labels}\n{text}"
        # Every document is an addition, and so is a new kind of link.
        features.update(link.url for link in new_links if _DOCUMENT.search(link.url))
        has_news = bool(features)
        features.update(link_patterns)
        if has_news:
            return Evidence(_marks(features), 1)
        # Without new words, many new numbers still make a table or an index worth having.
        near = [int(number) for number in _NUMBER.findall(own)]
        numbers = {
            number
            for number in _NUMBER.findall(text[:5000])
            if int(number) > 60 and all(abs(int(number) - other) > 20 for other in near)
        }
        if len(numbers) >= _NEW_NUMBERS_NEEDED:
            return Evidence(_marks(numbers), _NEW_NUMBERS_NEEDED)
        return Evidence(_marks(features), 1)

    def _text_features(self, host: str, text: str, own_words: set[str]) -> set[str]:
        features: set[str] = set()
        lines_read = prose_read = 0
        for line in text.split("\n"):
            digest = hash((host, line.encode(errors="replace").translate(None, b"0123456789")))
            if self._lines.get(digest):
                continue
            self._lines[digest] = True
            words = [
                word
                for word in _WORD.findall(_CHINESE_DATE.sub("", line[:300].lower()))
                if word.isalpha() and word not in own_words and word not in _DATE_WORDS
            ]
            is_prose = len(words) >= _PROSE_WORDS
            features.update([" ".join(words)] if is_prose else words)
            lines_read, prose_read = lines_read + bool(words), prose_read + is_prose
            if lines_read == _LINES_READ or prose_read == _PROSE_LINES_READ:
                break
        return features


def _marks(features: set[str]) -> bytes:
    hashes = sorted(crc32(feature.encode()) for feature in features)
    return b"".join(value.to_bytes(4) for value in hashes[:_MARKS])
