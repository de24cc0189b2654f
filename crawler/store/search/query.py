"""What someone has typed, as conditions on terms. Any text is a valid query."""

import re
from itertools import pairwise
from typing import NamedTuple

from crawler.errors import CrawlerError
from crawler.store.database import storable
from crawler.store.search.documents import PREFIX, Clause, Phrase
from crawler.utils import terms

MAX_CHARACTERS = 1000
_PART = re.compile(r'["“”«»「」]([^"“”«»「」]*)["“”«»「」]|([^\s"“”«»「」,;，；、]+)')
_UNSPACED_RUN = re.compile(f"([{terms.UNSPACED}]+)")
# Between two words, these say no more than a space would.
_PARTICLE = re.compile("(?<=..)[的和与及](?=..)")
# Such as C++, __init__ and .NET, whose signs no term has.
_WITH_SIGNS = re.compile(r"(?<![\w.])\.[a-z]\w*|[a-z\d]+[+#]+|[a-z\d]*_\w*", re.A)
_PREFIX = re.compile(r"\W*([^\W_]{3,64})\*\W*")
_SHORTEST_OF_TWO_WORDS = 4
_SHORTEST_STEM = 6
_WORDS_OF_A_QUESTION = 5


class Query(NamedTuple):
    """A record matches if it meets all of `apart`. One that has more of the rest ranks higher."""

    exact: list[Clause]  # One for each word, quoted phrase and run of Han characters.
    apart: list[Clause]  # The same, but a run may be words that stand apart.
    literals: list[str]  # Words with their signs, in lower case.
    words: dict[Phrase, str]  # What was typed outside quotes, by its terms. A prefix is not here.
    quoted: list[Phrase]
    has_question_mark: bool

    @property
    def is_a_question(self) -> bool:
        if self.has_question_mark:  # Quotes in it may only set a term off.
            return len(self.apart) > 1
        return len(self.apart) >= _WORDS_OF_A_QUESTION and not self.quoted

    @property
    def shown(self) -> list[Phrase]:
        """What to mark in a snippet."""
        return list(dict.fromkeys(p for either in self.exact + self.apart for p in either))


def parse_query(text: str) -> Query:
    if len(text) > MAX_CHARACTERS:
        raise CrawlerError(f"a query may have at most {MAX_CHARACTERS} characters")
    text = terms.normalize(storable(text))
    query = Query([], [], _WITH_SIGNS.findall(text.lower()), {}, [], text.rstrip().endswith("?"))
    for quoted, bare in _PART.findall(text):
        # In "Redis集群" the two scripts are two words.
        for piece in [quoted] if quoted else _UNSPACED_RUN.split(bare):
            if not (phrase := tuple(terms.split(piece))):
                continue
            clause = [phrase]
            if quoted:
                query.quoted.append(phrase)
            elif start := _PREFIX.fullmatch(piece):
                clause = _starting_with(start[1])
            else:
                query.words[phrase] = piece
            query.exact.append(clause)
            is_run = not quoted and _UNSPACED_RUN.match(piece)
            for run in _PARTICLE.split(piece) if is_run else ():
                query.apart.extend(_as_words(run))
            query.apart.extend([] if is_run else [clause])
    return query


def _starting_with(start: str) -> Clause:
    """Returns the phrases for the start of a word.

    The index has stems, and what was typed may reach into an ending.
    """
    start = start.casefold().replace("ё", "е")
    shorter = (start[:length] for length in range(max(len(start) - 3, _SHORTEST_STEM), len(start)))
    return [(term,) for term in dict.fromkeys((start + PREFIX, terms.stem(start), *shorter))]


def _as_words(run: str) -> list[Clause]:
    """Returns a run of Han characters as the words that it may hold.

    Wherever its words begin, each character stands beside one of its two neighbours.
    """
    if len(run) < _SHORTEST_OF_TWO_WORDS:
        return [[tuple(run)]]
    pairs: list[Phrase] = list(pairwise(run))
    return [[pairs[0]], [pairs[-1]], *map(list, pairwise(pairs[1:-1]))]
