"""Joins the lines of a paragraph, and the words that a line's end has split."""

import re
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

from crawler.extract.documents.pdf.words import BROKEN
from crawler.utils import dictionary
from crawler.utils.terms import UNSPACED

_BROKEN_WORD = re.compile(rf"([-/]?)\b(\w*){BROKEN}(?=(\w*))")
_COMPOUND = re.compile(r"\b(\w+)-(?=(\w+))")
_LINKING_WORDS = ("of", "the", "to", "and", "by", "на")  # As in state-of-the-art.
_PARTICLES = ("либо", "нибудь")
_IS_UNSPACED = re.compile(f"[{UNSPACED}\u3000-\u303f\uff00-\uffef]").match
_CUT_ADDRESS = re.compile(r"://\S*[/_-]$")
_SHORTEST_PART = 4
_LONGEST_PART = 40


class Joiner:
    """Goes by how the document itself writes a word, and only then by a dictionary."""

    def __init__(self, texts: list[str]) -> None:
        self._texts = texts

    def join(self, lines: Iterable[str]) -> str:
        parts = [""]
        for line in filter(None, lines):
            last = parts[-1]
            is_unspaced = _IS_UNSPACED(last[-1:]) and _IS_UNSPACED(line[0])
            is_one_word = last.endswith(BROKEN) or (
                last[-1:] in "/_-" and _is_cut_address(last, line)
            )
            parts += [line] if not last or is_unspaced or is_one_word else [" ", line]
        text = "".join(parts)
        if BROKEN not in text:
            return text
        pieces = text.split(BROKEN)
        joined = (before + self._hyphen(before, after) for before, after in pairwise(pieces))
        return "".join(joined) + pieces[-1]

    def _hyphen(self, before: str, after: str) -> str:
        """Returns what stands between the two parts of a broken word."""
        found = _BROKEN_WORD.search(f"{before[-_LONGEST_PART:]}{BROKEN}{after[:_LONGEST_PART]}")
        sign, start, end = found.groups() if found else ("", "", "")
        # No word is broken before a capital or a digit, nor is an address.
        is_a_part = (
            not end or end[0].isdigit() or (end[0].isupper() and not (start + end).isupper())
        )
        is_a_part |= sign == "/" or (sign == "-" and start.lower() in _LINKING_WORDS)
        return "-" if is_a_part or self._is_a_compound(start.lower(), end.lower()) else ""

    def _is_a_compound(self, start: str, end: str) -> bool:
        if (start, end) in self._compounds or end in _PARTICLES:
            return True
        whole = start + end
        if (
            min(len(start), len(end)) < _SHORTEST_PART
            or not whole.isascii()
            or whole in self._words
        ):
            return False
        return bool(dictionary.uses(start) and dictionary.uses(end) and not dictionary.uses(whole))

    @cached_property
    def _words(self) -> set[str]:
        return {word.strip(".,;:()") for text in self._texts for word in text.lower().split()}

    @cached_property
    def _compounds(self) -> set[tuple[str, str]]:
        return set(_COMPOUND.findall(" ".join(word for word in self._words if "-" in word)))


def _is_cut_address(before: str, after: str) -> bool:
    return bool(
        _CUT_ADDRESS.search(before[-300:]) and re.search(r"[/._-]\w", after.partition(" ")[0])
    )
