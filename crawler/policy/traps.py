"""What a page adds to a crawl. lua/judge.lua keeps the score that parks a pattern.

Calendars, filters and empty pages differ in their numbers and dates and in the words of their own
URL. So those are left out, and what remains is boiled down to a few 4-byte fingerprints.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import unquote_plus
from zlib import crc32

from crawler import urls
from crawler.items import Link
from crawler.utils.dates import DATE_WORDS
from crawler.utils.recent import Recent

_FINGERPRINTS = 12
# Reading stops at this many new lines of prose, or this many new lines in all.
_PROSE_LINES_READ = 2
_LINES_READ = 8
# A line this long is prose, and new as a whole. A shorter one is new only if a word of it is.
_PROSE_WORDS = 6
_NEW_NUMBERS_NEEDED = 6
_MOST_LINES = 30_000
_MOST_CHARACTERS = 20_000
_NOT_LETTERS = bytes(byte for byte in range(128) if not chr(byte).isalpha() and byte != ord("\n"))

_FOLDERS = 3
# The value of such a key says what a page does, and not which page it is.
_ACTION_KEYS = frozenset(
    {"a", "ac", "act", "action", "cmd", "command", "do", "fuseaction", "func", "method", "mod"}
    | {"mode", "op", "operation", "task", "view"}
)
_ACTION = re.compile(r"[A-Za-z][A-Za-z_.-]*2?[A-Za-z_.-]*|(?:%[0-9A-Fa-f]{2})+")
_DIGIT = re.compile(r"\d")
_DIGITS = re.compile(r"\d+")
_WORD = re.compile(r"[a-z0-9]+|[\u4e00-\u9fff]{1,2}|[^\W\d_a-z\u4e00-\u9fff]+")
_NUMBER = re.compile(r"\d{2,18}")
_CHINESE_DATE = re.compile(r"(?:星期|周)[一二三四五六日天]|[〇一二三四五六七八九十]+[年月日]")
_DOCUMENT = re.compile(r"\.(pdf|docx?|xlsx?|pptx?|od[tsp]|rtf|epub|txt|zip|rar|7z|t?gz)$", re.I)


class Evidence(NamedTuple):
    """Short hashes of what a page holds, which Redis compares with those of its host."""

    fingerprints: bytes
    needed: int  # How many fingerprints must be new to the host for the page to count as fruitful.
    has_news: bool = False  # Whether it has words or documents that this worker has not seen.
    has_prose: bool = False  # Whether those are whole lines, and several.


def family(url: str) -> str:
    """Returns the rough shape of a URL: its first directory, how much lies below, and whether it
    has a query.

    A trap may make ever new patterns, but they are of one family.
    """
    _, netloc, rest = urls.split(url)
    path, _, query = rest.partition("?")
    first, *below = path[1:].split("/")
    if not (below or query) or any(map(str.isdigit, first)):
        first = "*"
    return f"{netloc}/{first}{('', '/*', '/**')[min(len(below), 2)]}{'?*' if query else ''}"


def pattern(url: str) -> str:
    """Returns the shape of a URL: its first directories, the keys of its query, and its actions."""
    _, netloc, rest = urls.split(url)
    path, _, query = rest.partition("?")
    *folders, name = path[1:].rstrip("/").split("/")
    kept = ["*" if _DIGIT.search(folder) else folder for folder in folders[:_FOLDERS]]
    if len(folders) > _FOLDERS:
        name = "**"
    elif not query or _DIGIT.search(name) or folders[1:]:
        name = "*"
    return "/".join((netloc, *kept, name)) + query_shape(query_pairs(query))


def query_pairs(query: str) -> list[tuple[str, str]]:
    return [part.partition("=")[::2] for part in query.replace(";", "&").split("&") if part]


def is_action_key(key: str) -> bool:
    return key.lower() in _ACTION_KEYS


def query_shape(pairs: list[tuple[str, str]]) -> str:
    """Returns the shape of a query, such as `?do=edit&id`."""
    parts = {
        f"{key}={value}"
        if is_action_key(key) and _ACTION.fullmatch(value)
        else _DIGITS.sub("*", key)
        for key, value in pairs
    }
    return f"?{'&'.join(sorted(parts))}"[:200] if parts else ""


def label(url_pattern: str) -> str:
    return f"{crc32(url_pattern.encode()):x}"


def labelled(url: str) -> list[tuple[str, str]]:
    """Returns the label and the text of a URL's pattern, and of its family."""
    return [(label(text), text) for text in (pattern(url), family(url))]


class Novelty:
    """Remembers the lines that this worker has read, so that only others get fingerprints."""

    def __init__(self) -> None:
        self._lines: Recent[int, bool] = Recent(50_000)
        self._features: Recent[int, bool] = Recent(20_000)
        self._all_lines: Recent[str, set[int]] = Recent(10)  # Of hosts that have views.

    def read_whole_pages(self, host: str) -> None:
        """Takes fingerprints from all lines of this host's pages.

        A view may repeat any part of a page. Elsewhere, the first new lines are enough.
        """
        if (lines := self._all_lines.get(host)) is None or len(lines) > _MOST_LINES:
            self._all_lines[host] = set()

    def evidence(
        self, url: str, text: str, new_links: Sequence[Link], link_patterns: Iterable[str]
    ) -> Evidence:
        own = unquote_plus(url).lower()
        host = urls.host(url)
        own_words = set(_WORD.findall(own))
        features = self._text_features(host, text, own_words)
        prose = sum(" " in feature for feature in features)
        if not features:
            # A list of headlines is all links, and those are not part of a page's main text.
            labels = "\n".join(link.text for link in new_links[:200])
            features = self._text_features(host, labels, own_words)
            text = f"{labels}\n{text}"
        # Every document is an addition, and so is a new kind of link.
        features.update(link.url for link in new_links if _DOCUMENT.search(link.url))
        has_words = bool(features)
        # A line with a token in it is new each time, and its words are not.
        digest = hash((host, frozenset(features)))
        has_news = has_words and not self._features.get(digest)
        features.update(link_patterns)
        if has_words:
            self._features[digest] = True
            return Evidence(_marks(features), 1, has_news, prose >= _PROSE_LINES_READ)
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
        all_lines = self._all_lines.get(host)
        for line in text.split("\n"):
            letters = _letters(line)
            if self._lines.get(digest := hash((host, letters))) or hash(letters) in (
                all_lines or ()
            ):
                continue
            self._lines[digest] = True
            start = line[:300].lower()
            words = [
                word
                for word in _WORD.findall(
                    start if start.isascii() else _CHINESE_DATE.sub("", start)
                )
                if word.isalpha() and word not in own_words and word not in DATE_WORDS
            ]
            is_prose = len(words) >= _PROSE_WORDS
            features.update([" ".join(words)] if is_prose else words)
            lines_read = lines_read + bool(words)
            prose_read = prose_read + is_prose
            if lines_read == _LINES_READ or prose_read == _PROSE_LINES_READ:
                break
        if all_lines is not None:
            all_lines.update(map(hash, _letters(text[:_MOST_CHARACTERS]).split(b"\n")))
        return features


def _letters(text: str) -> bytes:
    return text.encode(errors="replace").translate(None, _NOT_LETTERS)


def _marks(features: set[str]) -> bytes:
    hashes = sorted(crc32(feature.encode()) for feature in features)
    return b"".join(value.to_bytes(4) for value in hashes[:_FINGERPRINTS])
