"""The place in a text that a search has found, and the words around it."""

import re
from itertools import pairwise
from typing import NamedTuple

from crawler.store.search.index import Phrase
from crawler.store.search.query import Query
from crawler.utils import terms

_BEFORE, _AFTER = 60, 180
Span = tuple[int, int]


class Snippet(NamedTuple):
    """`highlights` are the offsets of the matches in `text`."""

    text: str
    highlights: list[Span]
    page: int | None  # Of a PDF, from 1.


def snippet(content: str, query: Query, page_starts: list[int] | None = None) -> Snippet:
    pages = [content[start:end] for start, end in pairwise([*(page_starts or [0]), len(content)])]
    number, text, first = _locate(pages, query)
    start, end = max(first - _BEFORE, 0), first + _AFTER
    words = text[start:end].split()
    # The window's edges may have cut a word in two.
    if start and len(words) > 3 and not text[start - 1].isspace() and len(words[0]) < _BEFORE // 2:
        words = words[1:]
    shown = "…" * bool(start) + " ".join(words) + "…" * (end < len(text))
    spans = {
        span
        for word in terms.WORD.finditer(shown)
        for phrase in query.shown
        if (span := _match(shown, word.start(), phrase))
    }
    spans |= {
        f.span() for word in query.literals for f in re.finditer(re.escape(word), shown, re.I)
    }
    return Snippet(shown, _merged(spans), number if page_starts else None)


def _merged(spans: set[Span]) -> list[Span]:
    merged: list[Span] = []
    for begin, finish in sorted(spans):
        if merged and begin <= merged[-1][1]:
            begin, earlier_finish = merged.pop()
            finish = max(finish, earlier_finish)
        merged.append((begin, finish))
    return merged


def _locate(pages: list[str], query: Query) -> tuple[int | None, str, int]:
    """A page's number; its text, as it was written if a match shows in that; and the place."""
    for literal in query.literals:
        for number, text in enumerate(pages, 1):
            if found := re.search(re.escape(literal), text, re.I):
                return number, text, found.start()
    for form in (str, terms.normalize):
        texts = list(map(form, pages))
        for phrase in sorted(query.shown, key=lambda phrase: -len("".join(phrase))):
            for number, text in enumerate(texts, 1):
                if (place := _first(text, phrase)) is not None:
                    return number, text, place
    return None, pages[0], 0


def _first(text: str, phrase: Phrase) -> int | None:
    # Stemming a whole text is slow, and a stem shares its start with its word.
    start = re.escape(phrase[0][:-1] or phrase[0]).replace("е", "[её]")
    for candidate in re.finditer(start, text, re.I):
        if _match(text, candidate.start(), phrase):
            return candidate.start()
    return None


def _match(text: str, start: int, phrase: Phrase) -> Span | None:
    if start and (before := terms.WORD.match(text, start - 1)) and before.end() > start:
        return None
    end = start
    for stem in phrase:
        word = terms.WORD.search(text, end)
        if not word or terms.stem(word[0]) != stem:
            return None
        end = word.end()
    return start, end
