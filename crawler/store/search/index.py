"""The search index, which ranks passages. engines.py has it for each database."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from crawler import urls
from crawler.store.database import Database
from crawler.store.filters import Condition
from crawler.store.search.documents import OVERLAP, Clause, Document, Passage, Phrase
from crawler.utils import terms

# Of more passages than this, the ones that match in the title are ranked and then the first others.
RANKED_MATCHES = 5000
PARTIAL_MATCHES = 1000
_SAMPLE_CHARACTERS = 6200
_FEW = 300


class Match(NamedTuple):
    """A passage that a search has found."""

    record: int
    start: int
    stop: int
    score: float = 0  # The higher, the better.


class Sql(NamedTuple):
    """A part of a statement."""

    text: str
    values: list[Any]


class Index(ABC):
    """Each `where` is a condition on the table `records`."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def update(self, documents: Mapping[int, Document | None]) -> None:
        kept = {id_: each for id_, each in documents.items() if each}
        self._remove(list(documents))
        self._db.query_each("DELETE FROM texts WHERE id IN (...)", among=documents)
        self._add({id_: each.passages for id_, each in kept.items()})
        self._db.insert(
            "texts", [(id_, each.hash or -id_, each.dated) for id_, each in kept.items()], ""
        )

    @abstractmethod
    def best(self, clauses: list[Clause], in_title: bool, where: Condition) -> list[Match]:
        """Returns the passages that meet every clause, the best first."""

    def every(self, clauses: list[Clause], where: Condition, apart: bool) -> list[int]:
        """Returns all records that match, without a rank.

        With `apart`, each clause may be met by another passage.
        """
        found = self._records(clauses, apart)
        sql = f"SELECT record {_joined(found, where)} ORDER BY 1"
        return [row["record"] for row in self._db.query_by_index(sql, *found.values, *where.values)]

    def having(self, phrase: Phrase, where: Condition) -> Iterator[int]:
        """Yields the records that have it. The first few come quickly, however many there are."""
        found = self._passages([[phrase]])
        sql = f"SELECT record {_joined(found, where)} LIMIT {_FEW}"
        rows = self._db.query_by_index(sql, *found.values, *where.values)
        yield from (first := dict.fromkeys(row["record"] for row in rows))
        if len(rows) == _FEW:
            yield from (id_ for id_ in self.every([[phrase]], where, False) if id_ not in first)

    def count(self, clauses: list[Clause], where: Condition, apart: bool) -> int:
        """Counts the records that `every` returns, with equal texts as one."""
        found = self._records(clauses, apart)
        text = "(SELECT hash FROM texts WHERE texts.id = record)"
        sql = f"SELECT count(DISTINCT {text}) AS n {_joined(found, where)}"
        return int(self._db.query_by_index(sql, *found.values, *where.values)[0]["n"])

    def samples(self, phrase: Phrase, where: Condition) -> str:
        """Returns the names, the paths and the passages of a few records that have it."""
        found = self._passages([[phrase]])
        text = f"substr(content, start + 1, {_SAMPLE_CHARACTERS}) AS text"
        sql = f"SELECT url, records.title, {text} {_joined(found, where)} LIMIT 3"
        rows = self._db.query_by_index(sql, *found.values, *where.values)
        names = " ".join(f"{row['title']} {urls.readable(row['url'])}" for row in rows)
        return " ".join([names, terms.taken_apart(names), *(row["text"] or "" for row in rows)])

    @abstractmethod
    def size(self) -> int:
        """Returns about how many passages it has."""

    @abstractmethod
    def frequencies(self, phrases: Sequence[Phrase], most: int) -> dict[Phrase, int]:
        """Counts the passages that have each phrase, up to `most`. Those in none are left out."""

    @abstractmethod
    def likeliest(
        self, weights: Mapping[Phrase, float], rare: Sequence[Phrase], where: Condition
    ) -> list[Match]:
        """Returns the passages with any `rare` phrase that are best by BM25 for all the phrases."""

    def purge(self, seconds: float, begins: bool = False) -> None:  # noqa: B027
        """Clears for so long what it still holds of removed records, if a purge has been begun."""

    def _records(self, clauses: list[Clause], apart: bool) -> Sql:
        groups = [[either] for either in in_short_phrases(clauses)] if apart else [clauses]
        parts = [self._passages(group) for group in groups]
        selects = (f"SELECT DISTINCT record FROM ({part.text}) AS own" for part in parts)
        return Sql(" INTERSECT ".join(selects), [value for part in parts for value in part.values])

    @abstractmethod
    def _passages(self, clauses: list[Clause]) -> Sql:
        """Returns a query for the `record` and the `start` of each passage that meets them all."""

    @abstractmethod
    def _remove(self, records: list[int]) -> None: ...

    @abstractmethod
    def _add(self, records: Mapping[int, list[Passage]]) -> None: ...


def in_short_phrases(clauses: list[Clause]) -> list[Clause]:
    """Replaces a long phrase by parts that overlap. Each of them lies within one passage."""
    short = []
    for either in clauses:
        if len(either) == 1 and len(phrase := either[0]) > OVERLAP + 1:
            starts = (*range(0, len(phrase) - OVERLAP - 1, OVERLAP // 2), len(phrase) - OVERLAP - 1)
            short += [[phrase[start : start + OVERLAP + 1]] for start in starts]
        elif either not in short:
            short.append(either)
    return short


def _joined(found: Sql, where: Condition) -> str:
    return (
        f"FROM ({found.text}) AS found CROSS JOIN records WHERE records.id = record AND {where.sql}"
    )
