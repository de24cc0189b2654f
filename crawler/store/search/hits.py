"""Ranked search, with one hit for each set of duplicates."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from crawler import urls
from crawler.store.database import Row, marks
from crawler.store.filters import Condition, Filter
from crawler.store.records import Store
from crawler.store.search import catchup, duplicates
from crawler.store.search.index import MAX_CHARACTERS, index_of
from crawler.store.search.query import Query, parse_query
from crawler.store.search.snippets import snippet

_FOLDED_AT_A_TIME = 20


class Hits(list[dict[str, Any]]):
    """Some of the results of a search, of which there are `total`."""

    total = 0


def search(
    store: Store,
    text: str,
    host: str = "",
    kind: str = "",
    type_: str = "",
    limit: int = 10,
    offset: int = 0,
) -> Hits:
    hits, query = Hits(), parse_query(text)
    if not query.phrases:
        return hits
    where = Filter(kinds=[kind] if kind else [], host=host, type=type_).condition(store)
    ranked, folder = _ranked(store, query, where), _Folder(store)
    while len(folder.ids) < offset + limit and (ids := list(islice(ranked, _FOLDED_AT_A_TIME))):
        folder.add(ids)
    hits.total = len(folder.ids)
    if next(ranked, None) is not None:
        hits.total = index_of(store.db).count(query.loose, *where) - folder.unmarked_copies
    hits += (_hit(store, query, record) for record in folder.ids[offset : offset + limit])
    return hits


def _ranked(store: Store, query: Query, where: Condition) -> Iterator[int]:
    """First the records that have the query's signs, then its runs whole, then the rest."""
    position = "instr" if store.db.dialect == "sqlite" else "strpos"
    has = f" AND ({position}(lower(records.title), ?) > 0 OR {position}(lower(content), ?) > 0)"
    values = [*where.values, *(word for word in query.literals for _ in range(2))]
    tiers = [(query.exact, Condition(where.sql + has * len(query.literals), values))]
    tiers += [(query.exact, where)] * bool(query.literals)
    tiers += [(query.loose, where)] * (query.loose != query.exact)
    seen = set()
    for clauses, condition in tiers:
        for in_title in (True, False):
            for record in index_of(store.db).best(clauses, in_title, *condition):
                if record not in seen:
                    seen.add(record)
                    yield record


class _Folder:
    """Keeps the first record of each text. What is not marked yet, it compares on the spot."""

    def __init__(self, store: Store) -> None:
        self._store, self._originals = store, set[int]()
        self._unmarked: dict[int, duplicates.Prepared] = {}
        self.ids: list[int] = []
        self.unmarked_copies = 0

    def add(self, ids: list[int]) -> None:
        rows = self._store.db.query(
            "SELECT id, original, change, CASE WHEN stage IN (?, ?) THEN content END AS content "
            f"FROM records LEFT JOIN sketches USING (id) WHERE id IN ({marks(ids)})",
            *catchup.MARKED.stages,
            *ids,
        )
        new = {r["id"]: text for r in rows if (text := duplicates.prepare(self._store, r))}
        self._unmarked |= new
        found = duplicates.compare(self._store.db, self._unmarked)[0] if new else {}
        originals = {row["id"]: found.get(row["id"], row["original"]) or row["id"] for row in rows}
        for record in filter(originals.__contains__, ids):
            if originals[record] not in self._originals:
                self._originals.add(originals[record])
                self.ids.append(record)
            elif record in new:
                self.unmarked_copies += 1


def _hit(store: Store, query: Query, record: int) -> Row:
    [row] = store.db.query(
        "SELECT id, key, kind, url, title, content_type, size, extra, "
        f"substr(content, 1, {MAX_CHARACTERS}) AS content FROM records WHERE id = ?",
        record,
    )
    extra = json.loads(row.pop("extra") or "{}")
    found = snippet(row.pop("content") or "", query, extra.get("page_starts"))
    return row | {
        "key": bytes(row["key"]).hex(),
        "readable_url": urls.readable(row["url"], extra.get("encoding", "utf-8")),
        "snippet": found.text,
        "highlights": found.highlights,
        "page": found.page,
    }
