"""The search index in each database. Both get the same terms, so both find the same records."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from itertools import pairwise
from typing import Any

from crawler.items import is_litter
from crawler.store.database import Database, Row, marks
from crawler.utils import terms

MAX_CHARACTERS = 1_000_000
# Of more matches than this, the ones that match in the title are ranked and then the first others.
RANKED_MATCHES = 5000
# PostgreSQL's limit for a tsvector is 1 MB.
_MAX_VECTOR_BYTES = 900_000
_PAGES_A_MERGE = 1000
_IS_UNSPACED = re.compile(f"[{terms.UNSPACED}]").match
Phrase = list[str]
Clause = list[Phrase]  # A record must have one of them. If several, they are pairs of characters.
Document = tuple[str, ...]  # A record's columns in the index.


class Index(ABC):
    """The full-text index. Terms are made here, so both databases find the same records."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def prepare(self, row: Row) -> Document | None:
        """None if the record should not be found."""
        if row["kind"] not in ("page", "file") or row["change"] == "gone" or row["is_for_machines"]:
            return None
        if row["kind"] == "file" and is_litter(row["title"] or ""):
            return None
        text = (row["content"] or "")[:MAX_CHARACTERS]
        return self._document(terms.joined(row["title"] or ""), terms.joined(text))

    def update(self, documents: dict[int, Document | None]) -> None:
        self._remove(list(documents))
        self._add([(record, *document) for record, document in documents.items() if document])

    @abstractmethod
    def best(
        self, clauses: list[Clause], in_title: bool, where: str, values: list[Any]
    ) -> list[int]:
        """The ids of the records that meet every clause and `where`, the best first."""

    def purge(self) -> None:  # noqa: B027
        """Clears what the index still holds of removed records."""

    def count(self, clauses: list[Clause], where: str, values: list[Any]) -> int:
        """Of those, with each set of marked duplicates as one."""
        matches, given = self._matches(clauses, False, where)
        sql = (
            "SELECT count(DISTINCT coalesce(original, id)) AS n "
            f"FROM (SELECT records.id {matches}) AS matches LEFT JOIN sketches USING (id)"
        )
        return int(self._db.query(sql, *given, *values)[0]["n"])

    @abstractmethod
    def _matches(self, clauses: list[Clause], in_title: bool, where: str) -> tuple[str, list[str]]:
        """FROM and WHERE, and the values that come before those of `where`."""

    @abstractmethod
    def _document(self, title: str, body: str) -> Document: ...

    @abstractmethod
    def _remove(self, ids: list[int]) -> None: ...

    @abstractmethod
    def _add(self, rows: list[tuple[Any, ...]]) -> None: ...


class SqliteIndex(Index):
    """On FTS5."""

    def best(
        self, clauses: list[Clause], in_title: bool, where: str, values: list[Any]
    ) -> list[int]:
        matches, given = self._matches(clauses, in_title, where)
        scored = f"SELECT records.id, bm25(search, 8, 1) AS score {matches} LIMIT {RANKED_MATCHES}"
        rows = self._db.query(f"SELECT id FROM ({scored}) ORDER BY score, id", *given, *values)
        return [row["id"] for row in rows]

    def _matches(self, clauses: list[Clause], in_title: bool, where: str) -> tuple[str, list[str]]:
        choices = (" OR ".join(f'"{" ".join(phrase)}"' for phrase in either) for either in clauses)
        query = " AND ".join(f"({choice})" for choice in choices)
        tables = "search CROSS JOIN records ON records.id = search.rowid"
        sql = f"FROM {tables} WHERE search MATCH ? AND {where}"
        return sql, [f"title : ({query})" if in_title else query]

    def _document(self, title: str, body: str) -> Document:
        return title, body

    def purge(self) -> None:
        # FTS5 keeps their terms until it merges. Between two steps, workers can write.
        pages, changes = -_PAGES_A_MERGE, "SELECT total_changes() AS n"
        while True:
            before = self._db.query(changes)[0]["n"]
            self._db.query("INSERT INTO search (search, rank) VALUES ('merge', ?)", pages)
            if self._db.query(changes)[0]["n"] - before < 2:
                return
            pages = _PAGES_A_MERGE

    def _remove(self, ids: list[int]) -> None:
        self._db.query(f"DELETE FROM search WHERE rowid IN ({marks(ids)})", *ids)

    def _add(self, rows: list[tuple[Any, ...]]) -> None:
        # A statement of several rows would make FTS5 write a segment of its own for them.
        self._db.run_many("INSERT INTO search (rowid, title, body) VALUES (?, ?, ?)", rows)


class PostgresIndex(Index):
    """A tsvector has no positions past 16,383, so phrases are checked against the terms' text."""

    def best(
        self, clauses: list[Clause], in_title: bool, where: str, values: list[Any]
    ) -> list[int]:
        matches, given = self._matches(clauses, in_title, where)
        rows = self._db.query(
            f"SELECT id FROM (SELECT id, vector {matches} LIMIT {RANKED_MATCHES}) AS matches "
            "ORDER BY ts_rank(vector, ?::tsquery, 1) DESC, id",
            *(*given, *values, given[0].replace("&", "|")),
        )
        return [row["id"] for row in rows]

    def _matches(self, clauses: list[Clause], in_title: bool, where: str) -> tuple[str, list[str]]:
        def all_of(phrase: Phrase) -> str:
            return " & ".join(f"'{lexeme}'" for lexeme in _lexemes(phrase))

        query = " & ".join(f"({' | '.join(map(all_of, either))})" for either in clauses)
        phrases = (phrase for [phrase, *others] in clauses if not others and phrase[1:])
        checked = [f" {' '.join(p)} " for p in phrases if "".join(p) not in _lexemes(p)]
        column = "title" if in_title else "vector"
        tests = f"search.{column} @@ ?::tsquery {'AND strpos(terms, ?) > 0 ' * len(checked)}"
        return f"FROM search JOIN records USING (id) WHERE {tests} AND {where}", [query, *checked]

    def _document(self, title: str, body: str) -> Document:
        in_title = title.split()
        return _vector(in_title, []), _vector(in_title, body.split()), f" {title} | {body} "

    def _remove(self, ids: list[int]) -> None:
        self._db.query(f"DELETE FROM search WHERE id IN ({marks(ids)})", *ids)

    def _add(self, rows: list[tuple[Any, ...]]) -> None:
        self._db.run_many("INSERT INTO search VALUES (?, ?::tsvector, ?::tsvector, ?)", rows)


def _lexemes(words: list[str]) -> list[str]:
    """With pairs of Han characters, the index alone finds a two-character word."""
    return words + [a + b for a, b in pairwise(words) if _IS_UNSPACED(a) and _IS_UNSPACED(b)]


def _vector(title: list[str], body: list[str]) -> str:
    """Positions only say how often a lexeme occurs, and whether it is in the title."""
    in_title = set(_lexemes(title))
    parts, size = [], 0
    for lexeme, count in Counter(_lexemes(title) + _lexemes(body)).items():
        size += len(lexeme.encode()) + 16
        if size > _MAX_VECTOR_BYTES:
            break
        positions = ",2,3,4,5,6"[: 2 * (count.bit_length() - 1)]
        parts.append(f"'{lexeme}':1{'A' if lexeme in in_title else ''}{positions}")
    return " ".join(parts)


def index_of(database: Database) -> Index:
    return (SqliteIndex if database.dialect == "sqlite" else PostgresIndex)(database)
