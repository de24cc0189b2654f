"""How common a word is in English or in Russian. A language's list is loaded when it is needed."""

from collections import Counter
from collections.abc import Mapping
from functools import cache

from crawler.utils import terms


def uses(word: str) -> int:
    """Returns how often a large body of text has the word. That is 0 if it is no known word."""
    word = word.lower()
    return _english().get(word, 0) if word.isascii() else _russian().get(terms.stem(word), 0)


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
