"""The search index in each database. Both get the same terms, so both find the same records."""

import json
import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

from crawler import urls
from crawler.items import OUT_OF_SIGHT, is_litter, iso_time
from crawler.store.database import Database, Row, placeholders
from crawler.store.filters import Condition
from crawler.utils import terms
from crawler.utils.dates import moment_in

MAX_CHARACTERS = 1_000_000
# Of more matches than this, the ones that match in the title are ranked and then the first others.
RANKED_MATCHES = 5000
# Before a term that only a loose search finds: one of the path, or another spelling of a word.
ASIDE = "·"
PREFIX = "*"  # After a query's term that is only the start of one.
# PostgreSQL's limit for a tsvector is 1 MB.
_MAX_VECTOR_BYTES = 900_000
_PAGES_A_MERGE = 1000
# Of BM25, as FTS5 has it.
_K1 = 1.2
_B = 0.75
_TITLE_WEIGHT = 2
_WEIGHED = 1000
_IS_UNSPACED = re.compile(f"[{terms.UNSPACED}]").match
Phrase = tuple[str, ...]
Clause = list[Phrase]  # A record must have one of them.


class Document(NamedTuple):
    """What the index keeps of a record."""

    columns: tuple[str, ...]
    hash: int | None  # Of its text, if it has one.
    dated: float


class Index(ABC):
    """The full-text index. Terms are made here, so both databases find the same records."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def prepare(self, row: Row) -> Document | None:
        """Returns what to index of a record, or None if it should not be found."""
        if (
            row["kind"] not in ("page", "file")
            or row["change"] in OUT_OF_SIGHT
            or row["is_for_machines"]
        ):
            return None
        if row["kind"] == "file" and is_litter(row["title"] or ""):
            return None
        title = row["title"] or ""
        text = row["content"] or ""
        extra = json.loads(row["extra"] or "{}")
        path = unquote_to_bytes(urls.split(row["url"])[2].partition("?")[0])
        path_text = path.decode(extra.get("encoding", "utf-8"), "replace")
        others = terms.joined(path_text), terms.joined_words(f"{title} {path_text}", is_a_name=True)
        asides = " ".join((*others, terms.joined_words(text[:MAX_CHARACTERS]))).split()
        body = " ".join([terms.joined(text[:MAX_CHARACTERS]), *(ASIDE + term for term in asides)])
        digest = int.from_bytes(blake2b(text.encode(), digest_size=7).digest()) if text else None
        dated = moment_in(date_of(row, extra.get("published"))) or 0
        return Document(self._columns(terms.joined(title), body), digest, dated)

    def update(self, documents: Mapping[int, Document | None]) -> None:
        ids = list(documents)
        kept = {id_: each for id_, each in documents.items() if each}
        self._remove(ids)
        self._db.query(f"DELETE FROM texts WHERE id IN ({placeholders(ids)})", *ids)
        self._add([(record, *each.columns) for record, each in kept.items()])
        self._db.insert(
            "texts", [(id_, each.hash or -id_, each.dated) for id_, each in kept.items()], ""
        )

    @abstractmethod
    def best(self, clauses: list[Clause], in_title: bool, where: Condition) -> list[int]:
        """Returns the ids of the records that meet every clause and `where`, the best first."""

    def every(self, clauses: list[Clause], where: Condition) -> list[int]:
        """Returns the ids of all records that match, without a rank or a limit."""
        matches, given = self._matches(clauses, False, where.sql)
        return sorted(
            r["id"] for r in self._db.query(f"SELECT records.id {matches}", *given, *where.values)
        )

    def samples(self, phrase: Phrase, where: Condition) -> str:
        """Returns the names, paths and texts of a few records that have it."""
        matches, given = self._matches([[phrase]], False, where.sql)
        columns = f"url, records.title, substr(content, 1, {MAX_CHARACTERS}) AS text"
        rows = self._db.query(f"SELECT {columns} {matches} LIMIT 3", *given, *where.values)
        names = " ".join(f"{row['title']} {urls.readable(row['url'])}" for row in rows)
        return " ".join([names, terms.taken_apart(names), *(row["text"] or "" for row in rows)])

    def count(self, clauses: list[Clause], where: Condition) -> int:
        """Counts the records that match, with equal texts as one."""
        matches, given = self._matches(clauses, False, where.sql)
        sql = (
            "SELECT count(DISTINCT coalesce(hash, -id)) AS n "
            f"FROM (SELECT records.id {matches}) AS matches LEFT JOIN texts USING (id)"
        )
        return int(self._db.query(sql, *given, *where.values)[0]["n"])

    @abstractmethod
    def frequencies(self, phrases: Sequence[Phrase], most: int) -> dict[Phrase, int]:
        """Counts the records that have each phrase, up to `most`. Phrases in none are left out."""

    @abstractmethod
    def likeliest(
        self, weights: Mapping[Phrase, float], rare: Sequence[Phrase], where: Condition, limit: int
    ) -> list[int]:
        """Returns the ids of records with any `rare` phrase, by their BM25 for all the phrases."""

    def purge(self) -> None:  # noqa: B027
        """Clears what the index still holds of removed records."""

    @abstractmethod
    def _matches(self, clauses: list[Clause], in_title: bool, where: str) -> tuple[str, list[str]]:
        """Returns FROM and WHERE, and the values that come before those of `where`."""

    @abstractmethod
    def _columns(self, title: str, body: str) -> tuple[str, ...]: ...

    @abstractmethod
    def _remove(self, ids: list[int]) -> None: ...

    @abstractmethod
    def _add(self, rows: list[tuple[Any, ...]]) -> None: ...


class SqliteIndex(Index):
    """On FTS5."""

    _TABLES = "search CROSS JOIN records ON records.id = search.rowid"

    def best(self, clauses: list[Clause], in_title: bool, where: Condition) -> list[int]:
        matches, given = self._matches(clauses, in_title, where.sql)
        scored = f"SELECT records.id, bm25(search, 8, 1) AS score {matches} LIMIT {RANKED_MATCHES}"
        sql = f"SELECT id FROM ({scored}) ORDER BY score, id"
        return [row["id"] for row in self._db.query(sql, *given, *where.values)]

    def frequencies(self, phrases: Sequence[Phrase], most: int) -> dict[Phrase, int]:
        sql = "SELECT count(*) AS n FROM (SELECT 1 FROM search WHERE search MATCH ? LIMIT ?)"
        return {p: n for p in phrases if (n := self._db.query(sql, _any_of([p]), most)[0]["n"])}

    def likeliest(
        self, weights: Mapping[Phrase, float], rare: Sequence[Phrase], where: Condition, limit: int
    ) -> list[int]:
        # The plus keeps FTS5 from running its query once for each of those rows.
        rows = self._db.query(
            f"SELECT records.id FROM {self._TABLES} WHERE search MATCH ? "
            "AND +search.rowid IN (SELECT rowid FROM search WHERE search MATCH ?) "
            f"AND {where.sql} ORDER BY bm25(search, {_TITLE_WEIGHT}, 1), records.id LIMIT ?",
            *(_any_of(list(weights)), _any_of(rare), *where.values, limit),
        )
        return [row["id"] for row in rows]

    def purge(self) -> None:
        # FTS5 keeps their terms until it merges. Between two steps, workers can write.
        pages = -_PAGES_A_MERGE
        changes = "SELECT total_changes() AS n"
        while True:
            before = self._db.query(changes)[0]["n"]
            self._db.query("INSERT INTO search (search, rank) VALUES ('merge', ?)", pages)
            if self._db.query(changes)[0]["n"] - before < 2:
                return
            pages = _PAGES_A_MERGE

    def _matches(self, clauses: list[Clause], in_title: bool, where: str) -> tuple[str, list[str]]:
        query = " AND ".join(f"({_any_of(either)})" for either in clauses)
        sql = f"FROM {self._TABLES} WHERE search MATCH ? AND {where}"
        return sql, [f"title : ({query})" if in_title else query]

    def _columns(self, title: str, body: str) -> tuple[str, ...]:
        return title, body

    def _remove(self, ids: list[int]) -> None:
        self._db.query(f"DELETE FROM search WHERE rowid IN ({placeholders(ids)})", *ids)

    def _add(self, rows: list[tuple[Any, ...]]) -> None:
        # A statement of several rows would make FTS5 write a segment of its own for them.
        self._db.run_many("INSERT INTO search (rowid, title, body) VALUES (?, ?, ?)", rows)


def _any_of(phrases: Sequence[Phrase]) -> str:
    return " OR ".join(f'"{" ".join(p)}"'.replace(f'{PREFIX}"', '" *') for p in phrases)


class PostgresIndex(Index):
    """A tsvector has no positions past 16,383, so phrases are checked against the terms' text."""

    def best(self, clauses: list[Clause], in_title: bool, where: Condition) -> list[int]:
        matches, given = self._matches(clauses, in_title, where.sql)
        rows = self._db.query(
            f"SELECT id FROM (SELECT id, vector {matches} LIMIT {RANKED_MATCHES}) AS matches "
            "ORDER BY ts_rank(vector, ?::tsquery, 1) DESC, id",
            *(*given, *where.values, given[0].replace("&", "|")),
        )
        return [row["id"] for row in rows]

    def frequencies(self, phrases: Sequence[Phrase], most: int) -> dict[Phrase, int]:
        with self._db.transaction():
            # With a limit, the planner would hope to get there sooner by reading the table.
            self._db.query("SET LOCAL enable_seqscan = off")
            rows = self._db.query(
                "SELECT (SELECT count(*) FROM (SELECT 1 FROM search WHERE vector @@ query::tsquery "
                "LIMIT ?) AS found) AS n FROM unnest(?::text[]) WITH ORDINALITY "
                "AS q (query, place) ORDER BY place",
                *(most, list(map(_all_of, phrases))),
            )
        return {phrase: row["n"] for phrase, row in zip(phrases, rows, strict=True) if row["n"]}

    def likeliest(
        self, weights: Mapping[Phrase, float], rare: Sequence[Phrase], where: Condition, limit: int
    ) -> list[int]:
        """Ranks by BM25 in Python. PostgreSQL's own rank does not know how rare a word is."""
        by_lexeme = {_lexemes(phrase)[-1]: weight for phrase, weight in weights.items()}
        only_those = "ts_filter(setweight({}, 'B', ?::text[]), '{{b}}')::text"
        has = " + ".join(f"(vector @@ ?::tsquery)::int * {weights[phrase]:f}" for phrase in rare)
        rows = self._db.query(
            f"SELECT id, octet_length(terms) AS length, {only_those.format('vector')} AS found, "
            f"{only_those.format('title')} AS in_title FROM search JOIN ("
            f"SELECT id FROM search JOIN records USING (id) WHERE vector @@ ?::tsquery "
            f"AND {where.sql} ORDER BY {has} DESC, id LIMIT {_WEIGHED}) AS weighed USING (id)",
            *([list(by_lexeme)] * 2),
            *(" | ".join(map(_all_of, rare)), *where.values, *map(_all_of, rare)),
        )
        usual_length = median([row["length"] for row in rows] or [1])

        def score(row: Row) -> float:
            damping = _K1 * (1 - _B + _B * row["length"] / usual_length)
            total = 0.0
            for lexeme, positions in _IN_A_VECTOR.findall(row["found"]):
                times = math.floor(1.4 * 2 ** positions.count(","))
                times += (_TITLE_WEIGHT - 1) * (f"'{lexeme}'" in row["in_title"])
                total += by_lexeme[lexeme] * times / (times + damping)
            return total

        return [row["id"] for row in sorted(rows, key=lambda row: (-score(row), row["id"]))[:limit]]

    def _matches(self, clauses: list[Clause], in_title: bool, where: str) -> tuple[str, list[str]]:
        query = " & ".join(f"({' | '.join(map(_all_of, either))})" for either in clauses)
        checked = [
            either for either in clauses if any("".join(p) not in _lexemes(p) for p in either)
        ]
        tests = [f"search.{'title' if in_title else 'vector'} @@ ?::tsquery", where]
        tests[1:1] = (
            f"({' OR '.join(['strpos(terms, ?) > 0'] * len(either))})" for either in checked
        )
        texts = (
            f" {' '.join(p)} ".removesuffix(f"{PREFIX} ") for either in checked for p in either
        )
        return f"FROM search JOIN records USING (id) WHERE {' AND '.join(tests)}", [query, *texts]

    def _columns(self, title: str, body: str) -> tuple[str, ...]:
        in_title = title.split()
        return _vector(in_title, []), _vector(in_title, body.split()), f" {title} | {body} "

    def _remove(self, ids: list[int]) -> None:
        self._db.query(f"DELETE FROM search WHERE id IN ({placeholders(ids)})", *ids)

    def _add(self, rows: list[tuple[Any, ...]]) -> None:
        self._db.run_many("INSERT INTO search VALUES (?, ?::tsvector, ?::tsvector, ?)", rows)


_IN_A_VECTOR = re.compile(r"'([^']*)':(\S+)")


def _all_of(phrase: Phrase) -> str:
    return " & ".join(f"'{each}'".replace(f"{PREFIX}'", "':*") for each in _lexemes(phrase))


def _lexemes(words: Sequence[str]) -> list[str]:
    """Returns the lexemes to index.

    With pairs of Han characters, the index alone finds a two-character word.
    """
    return [*words, *(a + b for a, b in pairwise(words) if _IS_UNSPACED(a) and _IS_UNSPACED(b))]


def _vector(title: list[str], body: list[str]) -> str:
    """Positions only say how often a lexeme occurs, and whether it is in the title."""
    in_title = set(_lexemes(title))
    parts = []
    size = 0
    for lexeme, count in Counter(_lexemes(title) + _lexemes(body)).items():
        size += len(lexeme.encode()) + 16
        if size > _MAX_VECTOR_BYTES:
            break
        positions = ",2,3,4,5,6"[: 2 * (count.bit_length() - 1)]
        parts.append(f"'{lexeme}':1{'A' if lexeme in in_title else ''}{positions}")
    return " ".join(parts)


def date_of(row: Row, published: object) -> str:
    """Returns a record's own date, or nothing. That of a page may be when it was seen to change."""
    if row["kind"] == "page" and row["change"] == "changed":
        return iso_time(row["changed_at"])
    said = published if isinstance(published, str) else None
    dates = (said, row["modified"]) if row["kind"] == "page" else (row["modified"], said)
    return str(next(filter(None, dates), ""))


def index_of(database: Database) -> Index:
    return (SqliteIndex if database.dialect == "sqlite" else PostgresIndex)(database)
