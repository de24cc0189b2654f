"""The place in a text where the most words of a search stand together, and the words around it."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from heapq import nlargest
from itertools import accumulate, chain, islice, pairwise
from typing import NamedTuple

from crawler.store.search.index import PREFIX, Phrase
from crawler.utils import terms

_BEFORE = 60
_AFTER = 180
_PLACES_SEEN = 1000
_PLACES_TRIED = 150
_JOINED = re.compile(f"[^\\W_]+[{terms.HYPHENS}][^\\W_]+")
Span = tuple[int, int]


class Sought(NamedTuple):
    """What is marked in a text."""

    weights: Mapping[Phrase, float]  # How much it says that a place has each.
    literals: Sequence[str] = ()  # Words with their signs.


class Snippet(NamedTuple):
    """`highlights` are the offsets of the matches in `text`."""

    text: str
    highlights: list[Span]
    page: int | None  # Of a PDF, from 1.
    place: int  # In the whole text.


def snippet(content: str, sought: Sought, page_starts: list[int] | None = None) -> Snippet:
    starts = page_starts or [0]
    text = content
    first = _best_place(content, sought)
    if first is None and terms.normalize(content) != content:
        # No match shows in the text as it was written, so each page is shown as it is indexed.
        pages = [terms.normalize(content[a:b]) for a, b in pairwise([*starts, len(content)])]
        text = "".join(pages)
        starts = [0, *accumulate(map(len, pages[:-1]))]
        first = _best_place(text, sought)
    page = max(bisect_right(starts, first or 0), 1)
    page_start, page_end = [*starts, len(text)][page - 1 : page + 1]
    start = max((first or 0) - _BEFORE, page_start)
    end = min((first or 0) + _AFTER, page_end)
    words = text[start:end].split()
    # The window's edges may have cut a word in two.
    is_cut = start > page_start and not text[start - 1].isspace()
    if is_cut and len(words) > 3 and len(words[0]) < _BEFORE // 2:
        words = words[1:]
    shown = ("…" if start > page_start else "") + " ".join(words) + ("…" if end < page_end else "")
    number = page if page_starts and first is not None else None
    return Snippet(shown, highlights(shown, sought), number, first or 0)


def highlights(text: str, sought: Sought) -> list[Span]:
    spans = {span for phrase in sought.weights for span in _occurrences(text, phrase)}
    spans |= {
        f.span() for word in sought.literals for f in re.finditer(re.escape(word), text, re.I)
    }
    return _merged(spans)


def highlights_in_name(name: str, sought: Sought) -> list[Span]:
    """Returns what to highlight in a name, with the parts of a word such as TravelExpenseForm."""
    apart = terms.taken_apart(name)
    places = [0]
    for character in apart:
        places.append(places[-1] + name.startswith(character, places[-1]))
    whole = highlights(name, sought)
    parts = ((places[start], places[end]) for start, end in highlights(apart, sought))
    return _merged({*whole, *parts})


def _merged(spans: set[Span]) -> list[Span]:
    merged: list[Span] = []
    for begin, finish in sorted(spans):
        if merged and begin <= merged[-1][1]:
            begin, earlier_finish = merged.pop()
            finish = max(finish, earlier_finish)
        merged.append((begin, finish))
    return merged


def _best_place(text: str, sought: Sought) -> int | None:
    """Tries the places around the rarest words, and returns the start of the first match there."""
    lower = text.lower()
    by_rarity = sorted(
        sought.weights,
        key=lambda p: lower.count("".join(p[:2]) if len(p[0]) == 1 else _start_of(p)),
    )
    with_signs = (f.span() for w in sought.literals for f in re.finditer(re.escape(w), text, re.I))
    spans = chain(with_signs, *(_occurrences(text, phrase) for phrase in by_rarity))
    needles = {f" {' '.join(p)} ".removesuffix(f"{PREFIX} "): w for p, w in sought.weights.items()}
    most = sum(needles.values()) + 1

    def score(start: int) -> float:
        window = text[start : start + _AFTER]
        has = f" {terms.joined(window)} "
        signs = most * sum(word in window.lower() for word in sought.literals)
        return signs + sum(weight for needle, weight in needles.items() if needle in has)

    beginnings = [_start_of(phrase) for phrase in sought.weights]

    def roughly(anchor: int) -> int:
        around = lower[max(anchor - _AFTER // 2, 0) : anchor + _AFTER // 2]
        return sum(each in around for each in beginnings)

    seen = islice(spans, _PLACES_SEEN if beginnings[1:] else _PLACES_TRIED)
    anchors = sorted(nlargest(_PLACES_TRIED, dict.fromkeys(start for start, _ in seen), roughly))
    starts = (max(anchor - back, 0) for anchor in anchors for back in (0, _AFTER // 2, _AFTER - 30))
    if (best := max(starts, key=score, default=None)) is None:
        return None
    found = highlights(text[best : best + _AFTER], sought)
    return best + found[0][0] if found else anchors[0]


def _start_of(phrase: Phrase) -> str:
    """Returns the letters with which any form of the phrase begins.

    Stemming a whole text is slow, and a stem shares its start with its word.
    """
    return phrase[0][:-1] or phrase[0]


def _occurrences(text: str, phrase: Phrase) -> Iterator[Span]:
    """Finds a phrase in a text.

    Only a text that lacks the phrase is searched for it with hyphens, which is slower.
    """
    letters = ["[её]" if c == "е" else re.escape(c) for c in _start_of(phrase)]
    is_found = False
    for between in ("", f"[{terms.HYPHENS}]?"):
        for candidate in re.finditer(between.join(letters), text, re.I) if not is_found else ():
            if span := _match(text, candidate.start(), phrase):
                is_found = True
                yield span


def _match(text: str, start: int, phrase: Phrase) -> Span | None:
    if start and (before := terms.WORD.match(text, start - 1)) and before.end() > start:
        return None
    end = start
    for stem in phrase:
        if not (word := terms.WORD.search(text, end)):
            return None
        if not stem.endswith(PREFIX) and terms.stem(word[0]) != stem:
            word = _JOINED.match(text, word.start(), word.start() + 50)
            if not word or terms.joined_words(word[0]) != stem:
                return None
        end = word.end()
    return start, end
