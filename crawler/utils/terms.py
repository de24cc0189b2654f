"""Text as comparable terms: stems of English and Russian words, and single Han characters."""

import re
import threading
import unicodedata
from functools import lru_cache

import Stemmer

from crawler.utils.radicals import as_characters

# Han and kana: scripts that put no spaces between words.
UNSPACED = r"\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]{{1,64}}")
_CYRILLIC = re.compile("[а-я]")
# As in "паводок" and "паводка".
_FLEETING_VOWEL = re.compile("(?<=.[^аеиоуыэюя])[ое](?=[кц]$)")
_STRESS_AND_SOFT_HYPHENS = re.compile("[\u0301\u00ad]")

_ENGLISH, _RUSSIAN = Stemmer.Stemmer("english", 0), Stemmer.Stemmer("russian", 0)
_stemming = threading.Lock()
_LONGEST_KEPT, _MOST_KEPT = 32, 100_000


def normalize(text: str) -> str:
    return _STRESS_AND_SOFT_HYPHENS.sub("", unicodedata.normalize("NFKC", as_characters(text)))


@lru_cache(maxsize=100_000)
def stem(word: str) -> str:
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
