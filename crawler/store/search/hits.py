"""Ranked search, with one hit for equal texts."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any
from urllib.parse import unquote

from crawler import urls
from crawler.items import DIRECTORY
from crawler.store.database import Row, placeholders
from crawler.store.filters import Condition, Filter
from crawler.store.records import Store
from crawler.store.search import loose as loosely
from crawler.store.search.index import (
    MAX_CHARACTERS,
    RANKED_MATCHES,
    Clause,
    Phrase,
    date_of,
    index_of,
)
from crawler.store.search.query import Query, parse_query
from crawler.store.search.snippets import Sought, highlights_in_name, snippet

_FOLDED_AT_A_TIME = 20
_COPIES_NAMED = 20
# A few records that happen to have all words of a question need not hold its answer.
_ENOUGH_FOR_A_QUESTION = 50


class Hits(list[dict[str, Any]]):
    """Some of the results of a search, of which there are `total`."""

    total = 0
    complete = 0  # So many of them have every word.
    empty_folder = ""  # The search was kept to this URL, and nothing is stored below it.
    read_as: dict[str, str]  # For each word that was taken for a typo, what was meant.

    def __init__(self) -> None:
        super().__init__()
        self.read_as = {}

    @property
    def note(self) -> str:
        """Says how a loose search has departed from what was typed, or why none can match."""
        if self.empty_folder:
            return f"Nothing is stored under {self.empty_folder}."
        notes = [
            f"No record has {typed}, so it was read as {meant}."
            for typed, meant in self.read_as.items()
        ]
        if self.total > self.complete == 0:
            notes.append("No record has every word. These are the best partial matches.")
        elif self.total > self.complete:
            notes.append(f"Every word is in only {self.complete}, so partial matches count too.")
        return " ".join(notes)


def search(
    store: Store,
    text: str,
    only: Filter = Filter(),  # noqa: B008
    limit: int = 10,
    offset: int = 0,
    loose: bool = False,
    since: float | None = None,
) -> Hits:
    hits = Hits()
    query = parse_query(text)
    index = index_of(store.db)
    if not query.exact:
        return hits
    where = only._replace(current=True).condition(store)
    if since is not None:
        is_recent = "(SELECT dated FROM texts WHERE texts.id = records.id) >= ?"
        where = Condition(f"{where.sql} AND {is_recent}", [*where.values, since])
    corrections = loosely.corrections(index, query, where) if loose else {}
    clauses = loosely.widened(query, corrections) if loose else query.apart
    phrases = [*query.shown, *chain(*corrections.values())]
    weights: dict[Phrase, float] = {phrase: len("".join(phrase)) for phrase in phrases}

    enough = _ENOUGH_FOR_A_QUESTION if loose and query.is_a_question else 1
    wanted = max(offset + limit, enough)
    ranked = _ranked(store, query, clauses, where)
    ids = dict[int, int]()
    while len(ids) <= wanted and (more := list(islice(ranked, _FOLDED_AT_A_TIME))):
        _fold(store, more, ids)
    hits.complete = hits.total = len(ids) if len(ids) <= wanted else index.count(clauses, where)
    partial: set[int] = set()
    if loose and len(ids) < enough:
        records = store.db.query("SELECT count(*) AS n FROM texts")[0]["n"]
        found, weights_by_rarity = loosely.partial(index, phrases, where, records)
        whole = ids
        ids = {}
        _fold(store, [*found, *whole.values()], ids)
        partial = ids.keys() - whole.keys()
        hits.total = len(ids)
        weights = weights_by_rarity or weights

    if only.under and not hits.total and not store.has_any(Filter(under=only.under)):
        folder = _in_another_case(store, only.under)
        if folder and store.has_any(Filter(under=folder)):
            return search(store, text, only._replace(under=folder), limit, offset, loose, since)
        hits.empty_folder = urls.readable(only.under)
    sought = Sought(loosely.other_spellings(query) | weights, query.literals)
    for text_hash, record in islice(ids.items(), offset, offset + limit):
        if hit := _hit(store, record, sought):
            hits.append(
                hit | _copies(store, record, text_hash, where) | {"partial": text_hash in partial}
            )
    hits.read_as = {
        query.words[word]: " or ".join(meant.values()) for word, meant in corrections.items()
    }
    return hits


def _in_another_case(store: Store, folder: str) -> str | None:
    """Windows ignores the case of all letters, and `Filter` only that of Latin ones."""
    wanted = unquote(folder).rstrip("/").casefold()
    rows = store.rows("id, url", f"kind = '{DIRECTORY}'") if urls.windows_path(folder) else ()
    stored = (row["url"].rstrip("/") for row in rows)
    return next((url for url in stored if unquote(url).casefold() == wanted), None)


def _ranked(store: Store, query: Query, widest: list[Clause], where: Condition) -> Iterator[int]:
    """Ranks first the records that have the query's signs, then its runs whole, then the rest."""
    position = "instr" if store.db.dialect == "sqlite" else "strpos"
    index = index_of(store.db)
    has = f" AND ({position}(lower(records.title), ?) > 0 OR {position}(lower(content), ?) > 0)"
    values = [*where.values, *(word for word in query.literals for _ in range(2))]
    tiers = [(query.exact, Condition(where.sql + has * len(query.literals), values))]
    if query.literals:
        tiers.append((query.exact, where))
    if query.apart != query.exact:
        tiers.append((query.apart, where))
    if widest != query.apart:
        tiers.append((widest, where))
    is_cut = False
    for clauses, condition in tiers:
        for in_title in (True, False):
            yield from (ids := index.best(clauses, in_title, condition))
            is_cut |= len(ids) == RANKED_MATCHES
    if is_cut:
        yield from index.every(widest, where)


def _fold(store: Store, ids: list[int], kept: dict[int, int]) -> None:
    """Adds the first record of each text to `kept`, by that text's hash."""
    rows = store.db.query(
        f"SELECT id, hash FROM texts WHERE id IN ({placeholders([0, *ids])})", 0, *ids
    )
    hashes = {row["id"]: row["hash"] for row in rows}
    for record in ids:
        kept.setdefault(hashes.get(record, -record), record)


def _copies(store: Store, record: int, text_hash: int, where: Condition) -> Row:
    """Returns the other records with this text, whether or not their own names match."""
    others = "FROM texts CROSS JOIN records WHERE records.id = texts.id "
    others += f"AND hash = ? AND texts.id <> ? AND {where.sql}"
    values = text_hash, record, *where.values
    rows = store.db.query(f"SELECT url {others} ORDER BY texts.id LIMIT {_COPIES_NAMED}", *values)
    is_cut = len(rows) == _COPIES_NAMED
    count = (
        store.db.query(f"SELECT count(*) AS n {others}", *values)[0]["n"] if is_cut else len(rows)
    )
    return {"copies": [row["url"] for row in rows], "copy_count": count}


def _hit(store: Store, record: int, sought: Sought) -> Row | None:
    for row in store.db.query(
        "SELECT id, key, kind, url, title, content_type, size, modified, change, changed_at, "
        f"extra, substr(content, 1, {MAX_CHARACTERS}) AS content FROM records WHERE id = ?",
        record,
    ):
        extra = json.loads(row["extra"] or "{}")
        found = snippet(row["content"] or "", sought, extra.get("page_starts"))
        return {
            name: row[name] for name in ("id", "kind", "url", "title", "content_type", "size")
        } | {
            "key": bytes(row["key"]).hex(),
            "readable_url": urls.readable(row["url"], extra.get("encoding", "utf-8")),
            "windows_path": urls.windows_path(row["url"]),
            "date": date_of(row, extra.get("published"))[:10] or None,
            "title_highlights": highlights_in_name(row["title"] or "", sought),
            "snippet": found.text,
            "highlights": found.highlights,
            "page": found.page,
            "place": found.place,
        }
    return None  # It has just been forgotten.
