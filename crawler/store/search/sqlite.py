"""The search index on FTS5.

Its table keeps no text. To remove a row, FTS5 must be given that row's terms again, so the table
`indexed_terms` has them, compressed. The text or a stemmer may have changed by then.
"""

import time
import zlib
from collections.abc import Mapping, Sequence

from crawler.store.filters import Condition
from crawler.store.search.documents import PREFIX, Clause, Passage, Phrase
from crawler.store.search.index import PARTIAL_MATCHES, RANKED_MATCHES, Index, Match, Sql

_PAGES_A_MERGE = 300
_MATCHING = (
    "FROM search CROSS JOIN passages ON passages.id = search.rowid "
    "CROSS JOIN records ON records.id = record WHERE search MATCH ?"
)
# The weights of the body, the heading and the title.
_STRICT_SCORE = "-bm25(search, 1, 2, 8)"
_LOOSE_SCORE = "-bm25(search, 1, 1, 2)"


class SqliteIndex(Index):
    """The passages of one record have ids that follow each other."""

    def best(self, clauses: list[Clause], in_title: bool, where: Condition) -> list[Match]:
        query = f"title : ({_all_of(clauses)})" if in_title else _all_of(clauses)
        scored = f"SELECT record, start, stop, {_STRICT_SCORE} AS score {_MATCHING} AND {where.sql}"
        sql = f"SELECT * FROM ({scored} LIMIT {RANKED_MATCHES}) ORDER BY score DESC, record, start"
        return [Match(**row) for row in self._db.query(sql, query, *where.values)]

    def size(self) -> int:
        return int(self._db.query("SELECT count(*) AS n FROM passages")[0]["n"])

    def frequencies(self, phrases: Sequence[Phrase], most: int) -> dict[Phrase, int]:
        sql = "SELECT count(*) AS n FROM (SELECT 1 FROM search WHERE search MATCH ? LIMIT ?)"
        return {p: n for p in phrases if (n := self._db.query(sql, _any_of([p]), most)[0]["n"])}

    def likeliest(
        self, weights: Mapping[Phrase, float], rare: Sequence[Phrase], where: Condition
    ) -> list[Match]:
        # The plus keeps FTS5 from running its query once for each of those rows.
        rows = self._db.query(
            f"SELECT record, start, stop, {_LOOSE_SCORE} AS score {_MATCHING} "
            "AND +search.rowid IN (SELECT rowid FROM search WHERE search MATCH ?) "
            f"AND {where.sql} ORDER BY score DESC, record, start LIMIT {PARTIAL_MATCHES}",
            *(_any_of(list(weights)), _any_of(rare), *where.values),
        )
        return [Match(**row) for row in rows]

    def purge(self, seconds: float, begins: bool = False) -> None:
        """Merges the index, which drops removed terms. Between two steps, workers can write."""
        db = self._db
        if begins:
            db.query("UPDATE store SET needs_purge = needs_purge + 1")
        if not (asked := db.query("SELECT needs_purge FROM store")[0]["needs_purge"]):
            return
        db.query("PRAGMA secure_delete = ON")
        deadline = time.monotonic() + seconds
        pages = -_PAGES_A_MERGE
        changes = "SELECT total_changes() AS n"
        while time.monotonic() < deadline:
            before = db.query(changes)[0]["n"]
            db.query("INSERT INTO search (search, rank) VALUES ('merge', ?)", pages)
            if db.query(changes)[0]["n"] - before < 2:
                db.query("UPDATE store SET needs_purge = 0 WHERE needs_purge = ?", asked)
                return
            pages = _PAGES_A_MERGE

    def _passages(self, clauses: list[Clause]) -> Sql:
        tables = "search CROSS JOIN passages ON passages.id = search.rowid"
        return Sql(f"SELECT record, start FROM {tables} WHERE search MATCH ?", [_all_of(clauses)])

    def _remove(self, records: list[int]) -> None:
        sql = "DELETE FROM indexed_terms WHERE record IN (...) RETURNING first_passage, terms"
        rows = sorted(
            (passage, *line.split("\t"))
            for row in self._db.query_each(sql, among=records)
            for passage, line in enumerate(_lines(row["terms"]), row["first_passage"])
        )
        sql = (
            "INSERT INTO search (search, rowid, body, heading, title) VALUES ('delete', ?, ?, ?, ?)"
        )
        self._db.run_many(sql, rows)
        self._db.query_each("DELETE FROM passages WHERE id IN (...)", among=(r[0] for r in rows))

    def _add(self, records: Mapping[int, list[Passage]]) -> None:
        last = self._db.query("SELECT max(id) AS id FROM passages")[0]["id"] or 0
        numbered: list[tuple[int, int, Passage]] = []
        kept = []
        for record, passages in records.items():
            numbered += ((id_, record, each) for id_, each in enumerate(passages, last + 1))
            lines = "\n".join(f"{each.body}\t{each.heading}\t{each.title}" for each in passages)
            kept.append((record, last + 1, zlib.compress(lines.encode())))
            last += len(passages)
        self._db.insert("indexed_terms", kept, "")
        self._db.insert("passages", [(id_, r, p.start, p.stop) for id_, r, p in numbered], "")
        # A statement of several rows would make FTS5 write a segment of its own for them.
        self._db.run_many(
            "INSERT INTO search (rowid, body, heading, title) VALUES (?, ?, ?, ?)",
            ((id_, each.body, each.heading, each.title) for id_, _, each in numbered),
        )


def _lines(packed: bytes) -> list[str]:
    return zlib.decompress(packed).decode().split("\n")


def _all_of(clauses: list[Clause]) -> str:
    return " AND ".join(f"({_any_of(either)})" for either in clauses)


def _any_of(phrases: Sequence[Phrase]) -> str:
    return " OR ".join(f'"{" ".join(p)}"'.replace(f'{PREFIX}"', '" *') for p in phrases)
