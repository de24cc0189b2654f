"""Text as comparable terms: stems of English and Russian words, and single Han characters."""

import re
import threading
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import islice
from typing import Any

import Stemmer

from crawler.utils.radicals import as_characters

# Han and kana: scripts that put no spaces between words.
UNSPACED = r"\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]{{1,64}}")
_HAN = re.compile(r"[\u3400-\u9fff\U00020000-\U000323af]")
_CYRILLIC = re.compile("[а-я]")
# As in "паводок" and "паводка".
_FLEETING_VOWEL = re.compile("(?<=.[^аеиоуыэюя])[ое](?=[кц]$)")
_STRESS_AND_SOFT_HYPHENS = re.compile("[\u0301\u00ad]")

HYPHENS = "-\u2010\u2011"
_HYPHEN = re.compile(r"-(?<=[^\W\d_]-)[^\W_]{1,20}")
_LAST_WORD = re.compile(r"\b[^\W\d_]+\Z")
_MOST_HYPHENS = 20_000

_ENGLISH = Stemmer.Stemmer("english", 0)
_RUSSIAN = Stemmer.Stemmer("russian", 0)
_stemming = threading.Lock()
_LONGEST_KEPT = 32
_MOST_KEPT = 100_000


def normalize(text: str) -> str:
    return _STRESS_AND_SOFT_HYPHENS.sub("", unicodedata.normalize("NFKC", as_characters(text)))


class _Simplified(dict[int, int]):
    """A table for `str.translate`, which is filled as characters are met."""

    def __missing__(self, code: int) -> int:
        other = _converter().convert(chr(code)) if _HAN.match(chr(code)) else chr(code)
        self[code] = ord(other) if len(other) == 1 else code
        return self[code]


_simplified = _Simplified()


@cache
def _converter() -> Any:
    from opencc import OpenCC

    return OpenCC("t2s")


def simplified(text: str) -> str:
    """Returns a text of the same length, with each traditional character in its simplified form."""
    return text.translate(_simplified) if not text.isascii() and _HAN.search(text) else text


@lru_cache(maxsize=100_000)
def stem(word: str) -> str:
    if _HAN.match(word):
        return simplified(word)
    word = word.casefold().replace("ё", "е")
    with _stemming:
        if not _CYRILLIC.match(word):
            return str(_ENGLISH.stemWord(word))
        # Snowball makes "вулканов" into "вулкан", but "вулкан" into "вулка". Repeated, they meet.
        word = _RUSSIAN.stemWord(word)
        while len(shorter := _RUSSIAN.stemWord(word)) > 2 and shorter != word:
            word = shorter
    return _FLEETING_VOWEL.sub("", word)


class _Terms(dict[str, str]):
    """By what stands between two spaces: its terms, each with a space after it."""

    def __missing__(self, chunk: str) -> str:
        found = " ".join([*map(stem, WORD.findall(normalize(chunk))), ""])
        if len(chunk) <= _LONGEST_KEPT:
            if len(self) >= _MOST_KEPT:
                self.clear()
            self[chunk] = found
        return found


_terms = _Terms()


def joined(text: str) -> str:
    return "".join(map(_terms.__getitem__, text.split()))[:-1]


def split(text: str) -> list[str]:
    return joined(text).split()


def joined_words(text: str, is_a_name: bool = False) -> str:
    """Returns the terms of other ways to write its words: `wifi` for Wi-Fi, and in a name
    `travel expense form` for TravelExpenseForm.
    """
    words = [word.replace("-", "") for word in dict.fromkeys(_hyphenated(text))]
    if is_a_name:
        words += (apart for word in WORD.findall(text) if (apart := _take_apart(word)) != word)
    return joined(" ".join(words))


def _hyphenated(text: str) -> Iterator[str]:
    text = text.replace(HYPHENS[1], "-").replace(HYPHENS[2], "-")
    # Looking for the hyphen first is many times faster than a pattern that starts with a word.
    for hyphen in islice(_HYPHEN.finditer(text), _MOST_HYPHENS):
        if before := _LAST_WORD.search(text, max(hyphen.start() - 20, 0), hyphen.start()):
            yield before[0] + hyphen[0]


def taken_apart(name: str) -> str:
    """Adds spaces to a name: `Travel Expense Form.docx` for TravelExpenseForm.docx."""
    return WORD.sub(lambda word: _take_apart(word[0]), name)


def _take_apart(word: str) -> str:
    """Puts a space before each capital that starts a part, and around numbers."""
    parts = word[:1]
    for before, letter, after in zip(word, word[1:], f"{word[2:]} ", strict=False):
        starts_a_part = letter.isupper() and (before.islower() or after.islower())
        parts += " " * (starts_a_part or before.isdigit() != letter.isdigit()) + letter
    return parts
