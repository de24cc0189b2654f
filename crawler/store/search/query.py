"""What someone has typed, as conditions on terms. Any text is a valid query."""

import re
from itertools import pairwise
from typing import NamedTuple

from crawler.errors import CrawlerError
from crawler.store.database import storable
from crawler.store.search.index import Clause, Phrase
from crawler.utils import terms

MAX_CHARACTERS = 1000
_PART = re.compile(r'["“”«»「」]([^"“”«»「」]*)["“”«»「」]|([^\s"“”«»「」,;，；、]+)')
_UNSPACED_RUN = re.compile(f"([{terms.UNSPACED}]+)")
# Between two words, these say no more than a space would.
_PARTICLE = re.compile("(?<=..)[的和与及](?=..)")
# Such as C++, __init__ and .NET, whose signs no term has.
_WITH_SIGNS = re.compile(r"(?<![\w.])\.[a-z]\w*|[a-z\d]+[+#]+|[a-z\d]*_\w*", re.A)
_SHORTEST_OF_TWO_WORDS = 4


class Query(NamedTuple):
    """A record matches if it meets all of `loose`. One that has more of the rest ranks higher."""

    phrases: list[Phrase]  # Each word, quoted phrase and run of Han characters.
    loose: list[Clause]  # The same, but a run may be words that stand apart.
    literals: list[str]  # Words with their signs, in lower case.

    @property
    def exact(self) -> list[Clause]:
        return [[phrase] for phrase in self.phrases]

    @property
    def shown(self) -> list[Phrase]:
        """What to mark in a snippet."""
        return self.phrases + [p for either in self.loose for p in either if p not in self.phrases]


def parse_query(text: str) -> Query:
    if len(text) > MAX_CHARACTERS:
        raise CrawlerError(f"a query may have at most {MAX_CHARACTERS} characters")
    text = terms.normalize(storable(text))
    query = Query([], [], _WITH_SIGNS.findall(text.lower()))
    for quoted, bare in _PART.findall(text):
        # In "Redis集群" the two scripts are two words.
        for piece in [quoted] if quoted else _UNSPACED_RUN.split(bare):
            if phrase := terms.split(piece):
                is_run = not quoted and _UNSPACED_RUN.match(piece)
                query.phrases.append(phrase)
                for run in _PARTICLE.split(piece) if is_run else ():
                    query.loose.extend(_as_words(run))
                query.loose.extend([] if is_run else [[phrase]])
    return query


def _as_words(run: str) -> list[Clause]:
    """Wherever its words begin, each character stands beside one of its two neighbours."""
    if len(run) < _SHORTEST_OF_TWO_WORDS:
        return [[list(run)]]
    pairs = [list(pair) for pair in pairwise(run)]
    return [[pairs[0]], [pairs[-1]], *map(list, pairwise(pairs[1:-1]))]
