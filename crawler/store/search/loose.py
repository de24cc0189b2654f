"""What a loose search adds: the path's words, other spellings, typos, and partial matches."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from string import ascii_lowercase
from typing import NamedTuple

from crawler.store.filters import Condition, Filter
from crawler.store.records import Store
from crawler.store.search.documents import ASIDE, PREFIX, Clause, Phrase
from crawler.store.search.engines import index_of
from crawler.store.search.index import Match
from crawler.store.search.query import Query
from crawler.store.sight import WHOLE, Sight
from crawler.utils import dictionary, terms

_ALPHABETS = (ascii_lowercase, "абвгдежзийклмнопрстуфхцчшщъыьэюя")
_SHORTEST_TYPO = 4
_LONGEST_TYPO = 24
_MOST_TYPOS = 3
_GUESSES = 2
_SAMPLES = 3
_USES_CHECKED = 5
# A word that the dictionary has is a typo only for one that is so many times more common.
_RARER = 100
# A phrase that so many passages have says little, and is slow to rank by.
_COMMON = 10_000
# The rarest phrases pick the candidates, until they have about so many.
_CANDIDATES = 6000
_MOST_PHRASES = 80
PARTIAL_HITS = 100
_IS_UNSPACED = re.compile(f"[{terms.UNSPACED}]").match

# These only make a question of the rest. Few answers have them, which would make them weigh much.
_ASKING = "what which who is are does do the a что такое какой какие кто ли 什么 是 吗 么 什"
_ONLY_ASKS = {tuple(terms.split(word)) for word in _ASKING.split()}


class Partial(NamedTuple):
    """The passages that have the most telling of a query's words."""

    matches: list[Match]
    weights: dict[Phrase, float]


class Vocabulary:
    """The words of the records that somebody may see.

    A search that went by any other word would show, by what it finds or suggests, that it exists.
    """

    def __init__(self, store: Store, sight: Sight = WHOLE) -> None:
        self.index = index_of(store.db)
        self._store = store
        self._sight = sight

    def frequencies(self, phrases: Sequence[Phrase], most: int) -> dict[Phrase, int]:
        """Counts the passages that have each, in all records. Those out of sight are left out."""
        counts = self.index.frequencies(phrases, most)
        return {p: n for p, n in counts.items() if self._sight.is_whole or self._count(p, 1)}

    def uses(self, phrases: Sequence[Phrase]) -> dict[Phrase, int]:
        """Returns numbers by which to choose among phrases. Nothing out of sight counts."""
        counts = self.index.frequencies(phrases, _COMMON)
        if self._sight.is_whole:
            return counts
        return {phrase: n for phrase in counts if (n := self._count(phrase, _USES_CHECKED))}

    def samples(self, phrase: Phrase, where: Condition) -> str:
        if self._sight.asks_servers:
            where &= with_ids(islice(self._having(phrase, where), _SAMPLES))
        return self.index.samples(phrase, where)

    def _count(self, phrase: Phrase, most: int) -> int:
        anywhere = self._sight.narrowed(self._store, Filter(current=True).condition(self._store))
        return len(set(islice(self._having(phrase, anywhere), most)))

    def _having(self, phrase: Phrase, where: Condition) -> Iterator[int]:
        seen = self._sight.among(self._store, self.index.having(phrase, where))
        return (id_ for id_ in seen if not self._sight.is_outdated(id_))


def with_ids(ids: Iterable[int]) -> Condition:
    """Returns a condition for these records that leaves the choice of an index to the rest."""
    return Condition(f"records.id + 0 IN ({', '.join(map(str, [0, *ids]))})", [])


def widened(query: Query, corrections: dict[Phrase, dict[Phrase, str]]) -> list[Clause]:
    """Returns its clauses, each also met by the path, by another spelling, or by a correction."""
    clauses = []
    for either in query.apart:
        if either[0] not in query.quoted:
            own = [
                *either,
                *corrections.get(either[0], ()),
                *_spellings(query.words.get(either[0], "")),
            ]
            either = list(dict.fromkeys([*own, *map(_aside, own)]))
        clauses.append(either)
    return clauses


def other_spellings(query: Query) -> dict[Phrase, float]:
    """Returns them with weights, for marking."""
    spelled = chain.from_iterable(map(_spellings, query.words.values()))
    return dict.fromkeys(spelled, 1)


def corrections(
    vocabulary: Vocabulary, query: Query, where: Condition
) -> dict[Phrase, dict[Phrase, str]]:
    """Returns the commonest words that are one typo away from those that no record has."""
    words = {
        p: found[0].lower()
        for p, text in query.words.items()
        if len(found := terms.WORD.findall(text)) == 1
    }
    words = {p: word for p, word in words.items() if _SHORTEST_TYPO <= len(word) <= _LONGEST_TYPO}
    known = vocabulary.frequencies([*words, *map(_aside, words)], 1) if words else {}
    unknown = [phrase for phrase in words if phrase not in known and _aside(phrase) not in known]
    guesses = {
        phrase: _guesses(vocabulary, words[phrase], where) for phrase in unknown[:_MOST_TYPOS]
    }
    return {phrase: meant for phrase, meant in guesses.items() if meant}


def _guesses(vocabulary: Vocabulary, word: str, where: Condition) -> dict[Phrase, str]:
    """Returns words as the records write them, by their terms."""
    near: dict[Phrase, list[str]] = defaultdict(list)
    uses = dictionary.uses(word)
    for each in _typos(word):
        if uses and dictionary.uses(each) < _RARER * uses:
            continue
        near[(terms.stem(each),)].append(each)
    counts = vocabulary.uses(list(near)) if near else {}
    found = {}
    if near and not counts:  # It may stand only in paths and names.
        counts = vocabulary.uses(list(map(_aside, near)))
    for indexed in sorted(counts, key=lambda each: (-counts[each], each))[: 2 * _GUESSES]:
        phrase = (indexed[0].removeprefix(ASIDE),)
        samples = vocabulary.samples(indexed, where)
        # A stem alone proves little: "miscing" has that of "misc". Only the ending may differ.
        starts = "|".join(each[: max(len(each) - 2, _SHORTEST_TYPO + 1)] for each in near[phrase])
        written = re.findall(rf"(?<![^\W_])(?:{starts})[^\W_]*", samples.lower().replace("ё", "е"))
        if meant := next((each for each in written if (terms.stem(each),) == phrase), None):
            found[phrase] = meant
    return dict(islice(found.items(), _GUESSES))


def partial(vocabulary: Vocabulary, phrases: list[Phrase], where: Condition) -> Partial:
    """Ranks by BM25."""
    index = vocabulary.index
    passages = index.size()
    parts = list(dict.fromkeys(part for phrase in phrases for part in _parts(phrase)))
    counts = vocabulary.frequencies(parts[:_MOST_PHRASES], _COMMON)
    by_rarity = sorted(counts.keys() - _ONLY_ASKS or counts, key=lambda p: (counts[p], p))
    telling = [phrase for phrase in by_rarity if counts[phrase] < _COMMON] or by_rarity[:1]
    rare = list[Phrase]()
    candidates = 0
    for phrase in telling:
        if (candidates := candidates + counts[phrase]) <= _CANDIDATES or not rare:
            rare.append(phrase)
    weights = {
        p: math.log(1 + (max(passages - counts[p], 0) + 0.5) / (counts[p] + 0.5)) for p in telling
    }
    return Partial(index.likeliest(weights, rare, where) if rare else [], weights)


def _parts(phrase: Phrase) -> list[Phrase]:
    """Returns each pair and each one of a run of Han characters, since any may be a word."""
    singles: list[Phrase] = [(term,) for term in phrase if not term.endswith(PREFIX)]
    if _IS_UNSPACED(phrase[0]):
        return [*pairwise(phrase), *singles]
    return singles


def _aside(phrase: Phrase) -> Phrase:
    return tuple(ASIDE + term for term in phrase)


def _spellings(typed: str) -> Iterator[Phrase]:
    """Yields `wifi` for wi-fi, and `travel expense` for TravelExpense."""
    if other := tuple(terms.joined_words(typed, is_a_name="-" not in typed).split()):
        yield other


def _typos(word: str) -> list[str]:
    """Returns what one letter more, less, replaced or swapped makes of it."""
    word = word.replace("ё", "е")
    letters = next((each for each in _ALPHABETS if set(word) <= set(each)), "")
    near: list[str] = []
    for start, end in ((word[:cut], word[cut:]) for cut in range(len(word) + 1) if letters):
        near += start + end[1:], start + end[1:2] + end[:1] + end[2:]
        near += (start + letter + rest for letter in letters for rest in (end, end[1:]))
    return [each for each in dict.fromkeys(near) if len(each) >= _SHORTEST_TYPO]
