"""Puts the records that meet a query in order, each with its best passages."""

from collections.abc import Iterable, Iterator
from itertools import chain

from crawler.store.filters import Condition
from crawler.store.records import Store
from crawler.store.search import loose
from crawler.store.search.documents import Clause
from crawler.store.search.engines import index_of
from crawler.store.search.index import RANKED_MATCHES, Match, in_short_phrases
from crawler.store.search.query import Query

_PASSAGES_A_RECORD = 3
# A further passage is shown only if it has this share of the best one's score.
_NEARLY_AS_GOOD = 0.6
Passages = dict[int, list[Match]]  # By record, in the order of their best ones.


def by_record(matches: Iterable[Match]) -> Passages:
    passages: Passages = {}
    for match in matches:
        own = passages.setdefault(match.record, [])
        if not own or (
            len(own) < _PASSAGES_A_RECORD and match.score >= _NEARLY_AS_GOOD * own[0].score
        ):
            own.append(match)
    return passages


class Ranking:
    """Does only as much work as is needed for the records that are taken from it."""

    def __init__(self, store: Store, query: Query, widest: list[Clause], where: Condition) -> None:
        self._db = store.db
        self._index = index_of(store.db)
        self._vocabulary = loose.Vocabulary(store)
        self._query = query
        self._widest = widest
        self._where = where
        self.passages: Passages = {}  # Of the records so far.

    def records(self, apart: bool) -> Iterator[int]:
        """Yields first those that have the query's signs, then its runs whole, then the rest.

        With `apart`, those follow whose words stand in several passages. A record may come twice.
        """
        query = self._query
        tiers = [query.exact]
        for clauses in (query.apart, self._widest):
            tiers += [clauses] if clauses != tiers[-1] else []
        is_cut = False
        for clauses in tiers:
            anywhere, in_title = (self._index.best(clauses, t, self._where) for t in (False, True))
            is_cut |= len(anywhere) == RANKED_MATCHES
            passages = by_record(in_title) | by_record(anywhere)
            if clauses is query.exact and any(match.start for match in anywhere):
                passages |= by_record(self._as_typed())
            self.passages = passages | self.passages
            found = list(dict.fromkeys(match.record for match in chain(in_title, anywhere)))
            if query.literals and clauses is query.exact:
                yield from self._with_signs(found)
            yield from found
        if is_cut or (apart and len(in_short_phrases(self._widest)) > 1):
            rest = [
                r
                for r in self._index.every(self._widest, self._where, apart)
                if r not in self.passages
            ]
            for start in range(0, len(rest), RANKED_MATCHES // 5):
                yield from self._by_best_passage(rest[start : start + RANKED_MATCHES // 5])

    def _as_typed(self) -> list[Match]:
        """Returns the passages that have the query's words side by side."""
        clauses = self._query.exact
        if len(clauses) < 2 or any(len(either) > 1 for either in clauses):
            return []
        phrase = tuple(term for [part] in clauses for term in part)
        return self._index.best([[phrase]], False, self._where)

    def _with_signs(self, records: list[int]) -> list[int]:
        position = "instr" if self._db.dialect == "sqlite" else "strpos"
        has = f"({position}(lower(title), ?) > 0 OR {position}(lower(content), ?) > 0) AND "
        words = self._query.literals
        sql = f"SELECT id FROM records WHERE {has * len(words)} id IN (...)"
        rows = self._db.query_each(sql, *(w for word in words for w in (word, word)), among=records)
        found = {row["id"] for row in rows}
        return [record for record in records if record in found]

    def _by_best_passage(self, records: list[int]) -> list[int]:
        phrases = list(chain.from_iterable(in_short_phrases(self._widest)))
        best = by_record(loose.partial(self._vocabulary, phrases, loose.with_ids(records)).matches)
        self.passages |= best
        return [*best, *records]
