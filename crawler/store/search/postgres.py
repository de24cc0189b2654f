"""The search index on PostgreSQL: a GIN index over each passage's terms.

It has no positions, so phrases are checked against the terms' text. Passages are ranked here, since
PostgreSQL's own rank does not know how rare a word is.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import harmonic_mean

from crawler.store.database import Row
from crawler.store.filters import Condition
from crawler.store.schema import BY_TERMS, BY_TITLE
from crawler.store.search.documents import PREFIX, Clause, Passage, Phrase
from crawler.store.search.index import PARTIAL_MATCHES, RANKED_MATCHES, Index, Match, Sql
from crawler.utils import terms

# Of BM25, as FTS5 has it.
_K1 = 1.2
_B = 0.75
# After it come the pairs of Han characters, with which the index alone finds a word of two.
_PAIRS = "¦"
_IS_UNSPACED = re.compile(f"[{terms.UNSPACED}]").match
_SCORED = f"record, start, stop, found.title, split_part(terms, '{_PAIRS}', 1) AS terms"


class PostgresIndex(Index):
    """The column `terms` has the title, the heading and the body."""

    def best(self, clauses: list[Clause], in_title: bool, where: Condition) -> list[Match]:
        found = self._passages(clauses, in_title)
        rows = self._db.query_by_index(
            f"SELECT {_SCORED} FROM ({found.text}) AS found JOIN records ON records.id = record "
            f"WHERE {where.sql} LIMIT {RANKED_MATCHES}",
            *(*found.values, *where.values),
        )
        return _ranked(rows, {phrase: 1 for either in clauses for phrase in either}, title_weight=8)

    def size(self) -> int:
        sql = "SELECT reltuples AS n FROM pg_class WHERE oid = 'passages'::regclass"
        if (estimate := self._db.query(sql)[0]["n"]) > RANKED_MATCHES:
            return int(estimate)
        return int(self._db.query("SELECT count(*) AS n FROM passages")[0]["n"])

    def frequencies(self, phrases: Sequence[Phrase], most: int) -> dict[Phrase, int]:
        rows = self._db.query_by_index(
            f"SELECT (SELECT count(*) FROM (SELECT 1 FROM passages WHERE {BY_TERMS} @@ "
            "query::tsquery LIMIT ?) AS found) AS n FROM unnest(?::text[]) WITH ORDINALITY "
            "AS q (query, place) ORDER BY place",
            *(most, list(map(_all_of, phrases))),
        )
        return {phrase: row["n"] for phrase, row in zip(phrases, rows, strict=True) if row["n"]}

    def likeliest(
        self, weights: Mapping[Phrase, float], rare: Sequence[Phrase], where: Condition
    ) -> list[Match]:
        """Scores only the passages whose rare phrases weigh the most."""
        weighed = (
            "SELECT id, record, sum(worth) AS worth FROM unnest(?::text[], ?::float[]) "
            "AS q (query, worth), LATERAL (SELECT id, record FROM passages "
            f"WHERE {BY_TERMS} @@ query::tsquery OFFSET 0) AS having_it GROUP BY 1, 2"
        )
        rows = self._db.query_by_index(
            f"SELECT {_SCORED} FROM passages AS found WHERE id IN (SELECT weighed.id "
            f"FROM ({weighed}) AS weighed JOIN records ON records.id = record WHERE {where.sql} "
            f"ORDER BY worth DESC, 1 LIMIT {PARTIAL_MATCHES})",
            *(list(map(_all_of, rare)), [float(weights[p]) for p in rare], *where.values),
        )
        return _ranked(rows, weights, title_weight=2)

    def _passages(self, clauses: list[Clause], in_title: bool = False) -> Sql:
        query = " & ".join(f"({' | '.join(map(_all_of, either))})" for either in clauses)
        vector = f"title IS NOT NULL AND {BY_TITLE}" if in_title else BY_TERMS
        checked = [c for c in clauses if any("".join(p) not in _lexemes(p) for p in c)]
        tests = [f"({' OR '.join(['strpos(terms, ?) > 0'] * len(either))})" for either in checked]
        # With the offset, no join can make the planner work the vector out for each row.
        sql = f"SELECT * FROM passages WHERE {' AND '.join([f'{vector} @@ ?::tsquery', *tests])}"
        return Sql(f"{sql} OFFSET 0", [query, *(_needle(p) for either in checked for p in either)])

    def _remove(self, records: list[int]) -> None:
        self._db.query_each("DELETE FROM passages WHERE record IN (...)", among=records)

    def _add(self, records: Mapping[int, list[Passage]]) -> None:
        rows = [
            (
                *(record, each.start, each.stop),
                _with_pairs(each.title) if each.title else None,
                _with_pairs(f"{each.title} | {each.heading} | {each.body}"),
            )
            for record, passages in records.items()
            for each in passages
        ]
        self._db.insert("passages (record, start, stop, title, terms)", rows, "")


def _ranked(rows: list[Row], weights: Mapping[Phrase, float], title_weight: int) -> list[Match]:
    needles = [(_needle(phrase), weight) for phrase, weight in weights.items()]
    lengths = [row["terms"].count(" ") for row in rows]
    # A long passage is more likely to match, and this mean takes that out.
    usual_length = harmonic_mean(lengths or [1])
    matches = []
    for row, length in zip(rows, lengths, strict=True):
        damping = _K1 * (1 - _B + _B * length / usual_length)
        score = 0.0
        for needle, weight in needles:
            if times := row["terms"].count(needle):
                times += (title_weight - 1) * (row["title"] or "").count(needle)
                score += weight * times / (times + damping)
        matches.append(Match(row["record"], row["start"], row["stop"], score))
    return sorted(matches, key=lambda match: (-match.score, match.record, match.start))


def _needle(phrase: Phrase) -> str:
    return f" {' '.join(phrase)} ".removesuffix(f"{PREFIX} ")


def _all_of(phrase: Phrase) -> str:
    return " & ".join(f"'{each}'".replace(f"{PREFIX}'", "':*") for each in _lexemes(phrase))


def _lexemes(words: Sequence[str]) -> list[str]:
    return [*words, *_pairs(words)]


def _pairs(words: Sequence[str]) -> list[str]:
    return [a + b for a, b in pairwise(words) if _IS_UNSPACED(a) and _IS_UNSPACED(b)]


def _with_pairs(text: str) -> str:
    pairs = [] if text.isascii() else dict.fromkeys(_pairs(text.split()))
    return f" {text} {_PAIRS} {' '.join(pairs)}" if pairs else f" {text} "
