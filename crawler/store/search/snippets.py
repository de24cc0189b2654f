"""The place in a text where the most words of a search stand together, and the words around it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from heapq import nlargest
from itertools import chain, islice
from typing import NamedTuple

from crawler.store.search.documents import PREFIX, Phrase
from crawler.store.search.query import Query
from crawler.utils import dictionary, terms

_BEFORE = 60
_AFTER = 180
_PLACES_SEEN = 1000
_PLACES_TRIED = 150
_WORDS_WITH_FILLERS = 3
_JOINED = re.compile(f"[^\\W_]+[{terms.HYPHENS}][^\\W_]+")
_LETTER = re.compile(".[\u0300-\u036f\u3099\u309a]*", re.S)  # With the marks that belong to it.
Span = tuple[int, int]


class Sought(NamedTuple):
    """What is marked in a text."""

    weights: Mapping[Phrase, float]  # How much it says that a place has each.
    literals: Sequence[str] = ()  # Words with their signs.


class Snippet(NamedTuple):
    """`highlights` are the offsets of the matches in `text`."""

    text: str
    highlights: list[Span]
    place: int  # In the whole text.


def snippet(content: str, passage: Span, sought: Sought) -> Snippet:
    """Returns the words around a passage's best match, or else its beginning."""
    offset, stop = passage
    text = content[offset:stop]
    first = _best_place(text, sought)
    if first is None:  # A phrase may go on in the next passage.
        first = _best_place(text := content[offset : stop + _AFTER], sought)
    place = offset + (first or 0)
    start = max((first or 0) - _BEFORE, 0)
    end = min((first or 0) + _AFTER, len(text))
    words = text[start:end].split()
    # The window's edges may have cut a word in two.
    is_cut = start > 0 and not text[start - 1].isspace()
    if is_cut and len(words) > 3 and len(words[0]) < _BEFORE // 2:
        words = words[1:]
    shown = ("…" if start else "") + " ".join(words) + ("…" if end < len(text) else "")
    return Snippet(shown, highlights(shown, sought), place)


def highlights(text: str, sought: Sought) -> list[Span]:
    indexed = _AsIndexed(text)
    found = (span for phrase in sought.weights for span in _occurrences(indexed.text, phrase))
    spans = {(indexed.original(start), indexed.original(end)) for start, end in found}
    spans |= {
        f.span() for word in sought.literals for f in re.finditer(re.escape(word), text, re.I)
    }
    return _merged(spans)


def telling(text: str, spans: list[Span], query: Query) -> list[Span]:
    """Leaves out the marks on words such as "the", if the query has better ones."""
    if len(query.apart) < _WORDS_WITH_FILLERS:
        return spans
    return [(a, b) for a, b in spans if not dictionary.is_a_filler(text[a:b])] or spans[:1]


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


class _AsIndexed:
    """A text as its terms are made from it, such as with `fl` for a ligature."""

    def __init__(self, text: str) -> None:
        self.text = terms.simplified(text)
        self._places: Sequence[int] = range(len(text) + 1)
        if not text.isascii() and terms.normalize(text) != text:
            letters = [(each.start(), terms.normalize(each[0])) for each in _LETTER.finditer(text)]
            self.text = terms.simplified("".join(letter for _, letter in letters))
            self._places = [*(place for place, letter in letters for _ in letter), len(text)]

    def original(self, place: int) -> int:
        return self._places[place]


def _best_place(text: str, sought: Sought) -> int | None:
    indexed = _AsIndexed(text)
    place = _best_place_in(indexed.text, sought)
    return None if place is None else indexed.original(place)


def _best_place_in(text: str, sought: Sought) -> int | None:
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
