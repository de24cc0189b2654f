"""How common a word is in English or in Russian. A language's list is loaded when it is needed."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cache

from crawler.utils import terms

_SHARE_OF_A_FILLER = 0.0015


def uses(word: str) -> int:
    """Returns how often a large body of text has the word. That is 0 if it is no known word."""
    word = word.lower()
    return _english().get(word, 0) if word.isascii() else _russian().get(terms.stem(word), 0)


def is_a_filler(word: str) -> bool:
    """Whether it is as common as "the" or "как". In capitals it may be a name, as IT is."""
    if re.fullmatch(f"[{terms.UNSPACED}]", word):  # One character is seldom a whole word.
        return True
    if not re.fullmatch(r"[a-zа-яё]+|[A-ZА-ЯЁ][a-zа-яё]+", word):
        return False
    return len(word) == 1 or uses(word) > _SHARE_OF_A_FILLER * _all_uses(word.isascii())


@cache
def _all_uses(is_english: bool) -> int:
    return sum((_english() if is_english else _russian()).values())


@cache
def _english() -> Mapping[str, int]:
    from spellchecker import SpellChecker

    return SpellChecker("en").word_frequency.dictionary


@cache
def _russian() -> Mapping[str, int]:
    """Returns the counts by stem, since the list has too few of each word's forms."""
    from spellchecker import SpellChecker

    by_stem = Counter[str]()
    for word, count in SpellChecker("ru").word_frequency.dictionary.items():
        by_stem[terms.stem(word)] += count
    return by_stem
