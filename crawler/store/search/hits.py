"""Ranked search, with one hit for equal texts."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any
from urllib.parse import unquote

from crawler import urls
from crawler.chunks.markdown import anchor_of
from crawler.chunks.passages import Layout
from crawler.items import iso_time
from crawler.store.database import Row
from crawler.store.filters import Condition, Filter
from crawler.store.folders import find_folder
from crawler.store.records import Store
from crawler.store.search import loose as loosely
from crawler.store.search.documents import Phrase, date_of, layout_of
from crawler.store.search.index import PARTIAL_MATCHES, Match
from crawler.store.search.query import parse_query
from crawler.store.search.ranking import Ranking, by_record
from crawler.store.search.snippets import Sought, highlights_in_name, snippet
from crawler.store.sight import WHOLE, Sight

_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_START_SHOWN = 2000
_FOLDED_AT_A_TIME = 20
_COPIES_NAMED = 20
# A few records that happen to have all words of a question need not hold its answer.
_ENOUGH_FOR_A_QUESTION = 50


class Hits(list[dict[str, Any]]):
    """Some of the results of a search, of which there are `total`."""

    total = 0
    has_uncounted = False  # There are more than `total`, which only their server could count.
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
            notes.append("No passage has every word. These are the best partial matches.")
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
    sight: Sight = WHOLE,
) -> Hits:
    hits = Hits()
    query = parse_query(text)
    vocabulary = loosely.Vocabulary(store, sight)
    if not query.exact:
        return hits
    where = sight.narrowed(store, only._replace(current=True).condition(store))
    if since is not None:
        where &= Condition("(SELECT dated FROM texts WHERE texts.id = records.id) >= ?", [since])
    corrections = loosely.corrections(vocabulary, query, where) if loose else {}
    clauses = loosely.widened(query, corrections) if loose else query.apart
    phrases = [*query.shown, *chain(*corrections.values())]
    weights: dict[Phrase, float] = {phrase: len("".join(phrase)) for phrase in phrases}

    # Somewhere in a book stand all words of any question, so those must stand together.
    is_a_question = loose and query.is_a_question
    enough = _ENOUGH_FOR_A_QUESTION if is_a_question else 1
    wanted = max(offset + limit, enough)
    ranking = Ranking(store, query, clauses, where)
    ids = _first_texts(store, ranking.records(apart=not is_a_question), wanted + 1, sight)
    hits.complete = hits.total = len(ids)
    if len(ids) > wanted and sight.asks_servers:
        hits.has_uncounted = True
    elif len(ids) > wanted:
        hits.complete = hits.total = vocabulary.index.count(clauses, where, not is_a_question)
    passages = ranking.passages
    partial: set[int] = set()
    if loose and len(ids) < enough:
        most = loosely.PARTIAL_HITS
        most = min(most, offset + limit + 1) if sight.asks_servers else most
        matches, weights_by_rarity = _partial(store, vocabulary, phrases, where, sight, most)
        passages = passages | (likeliest := by_record(matches))
        whole = ids
        ids = _first_texts(store, iter(likeliest), most, sight)
        hits.has_uncounted = len(ids) == most < loosely.PARTIAL_HITS
        ids |= {text_hash: record for text_hash, record in whole.items() if text_hash not in ids}
        partial = ids.keys() - whole.keys()
        hits.total = len(ids)
        weights = weights_by_rarity or weights

    if only.under and not hits.total:
        if not (folder := find_folder(store, only.under, sight)):
            hits.empty_folder = urls.readable(only.under)
        elif folder != only.under:
            only = only._replace(under=folder)
            return search(store, text, only, limit, offset, loose, since, sight)
    sought = Sought(loosely.other_spellings(query) | weights, query.literals)
    for text_hash, record in islice(ids.items(), offset, offset + limit):
        newest, copies = _newest_copy(store, record, text_hash, where, sought, sight)
        if hit := _hit(store, newest, passages.get(record, []), sought, sight):
            hits.append(hit | copies | {"partial": text_hash in partial})
    hits.read_as = {
        query.words[word]: " or ".join(meant.values()) for word, meant in corrections.items()
    }
    return hits


def _partial(
    store: Store,
    vocabulary: loosely.Vocabulary,
    phrases: list[Phrase],
    where: Condition,
    sight: Sight,
    wanted: int,
) -> loosely.Partial:
    """Returns the best partial matches. If too few of those may be seen, it adds the next best."""
    matches: list[Match] = []
    while True:
        found = loosely.partial(vocabulary, phrases, where)
        matches += found.matches
        is_all = len(found.matches) < PARTIAL_MATCHES or not sight.asks_servers
        if is_all or len(_first_texts(store, iter(by_record(matches)), wanted, sight)) == wanted:
            return found._replace(matches=matches)
        where &= Condition(f"NOT {loosely.with_ids(by_record(found.matches)).sql}", [])


def _first_texts(store: Store, ranked: Iterator[int], most: int, sight: Sight) -> dict[int, int]:
    """Returns the first record of each text that may be seen, by that text's hash."""
    kept = dict[int, int]()
    hashes = dict[int, int]()

    def of_other_texts() -> Iterator[int]:
        while ids := list(islice(ranked, _FOLDED_AT_A_TIME)):
            rows = store.db.query_each("SELECT id, hash FROM texts WHERE id IN (...)", among=ids)
            hashes.update({id_: -id_ for id_ in ids} | {row["id"]: row["hash"] for row in rows})
            yield from (id_ for id_ in ids if hashes[id_] not in kept)

    for record in sight.among(store, of_other_texts()):
        kept.setdefault(hashes[record], record)
        if len(kept) == most:
            break
    return kept


def _newest_copy(
    store: Store, record: int, text_hash: int, where: Condition, sought: Sought, sight: Sight
) -> tuple[int, Row]:
    """Returns the record that stands for all with this text, and the hit's fields for the others.

    That is the newest, unless the query names another. Equal dates go by the years in the URLs.
    """
    if len(store.db.query("SELECT 1 FROM texts WHERE hash = ? LIMIT 2", text_hash)) < 2:
        return record, {"copies": [], "copy_dates": [], "copy_count": 0}
    alike = "FROM texts CROSS JOIN records WHERE records.id = texts.id AND hash = ? AND"
    order = "ORDER BY texts.id = ? DESC, dated DESC, texts.id"
    if sight.asks_servers:
        sql = f"SELECT texts.id {alike} {where.sql} {order}"
        ids = (row["id"] for row in store.db.query(sql, text_hash, *where.values, record))
        where &= loosely.with_ids(islice(sight.among(store, ids), _COPIES_NAMED + 1))
    values = text_hash, *where.values
    rows = store.db.query(
        f"SELECT texts.id, url, dated {alike} {where.sql} {order} LIMIT {_COPIES_NAMED + 1}",
        *(*values, record),
    )
    rows.sort(key=lambda row: (row["dated"], _YEAR.findall(row["url"])), reverse=True)
    count = len(rows)
    if count > _COPIES_NAMED:
        count = store.db.query(f"SELECT count(*) AS n {alike} {where.sql}", *values)[0]["n"]
    if count > 1:
        named = max(rows, key=lambda r: len(highlights_in_name(unquote(r["url"]), sought)))
        record = named["id"]
    others = [row for row in rows if row["id"] != record]
    return record, {
        "copies": [row["url"] for row in others],
        "copy_dates": [iso_time(row["dated"])[:10] if row["dated"] else None for row in others],
        "copy_count": max(count - 1, 0),
    }


def _hit(
    store: Store, record: int, matches: list[Match], sought: Sought, sight: Sight
) -> Row | None:
    for row in store.db.query(
        "SELECT id, key, kind, url, title, content_type, size, modified, change, changed_at, "
        "extra, content FROM records WHERE id = ?",
        record,
    ):
        extra = json.loads(row["extra"] or "{}")
        if is_outdated := sight.is_outdated(record):
            row |= dict.fromkeys(("content", "size", "modified"))
            row["title"] = row["title"] if row["kind"] == "file" else None
            extra = {name: extra[name] for name in extra.keys() & {"encoding"}}
        layout = layout_of(row, extra)
        spans = [(match.start, match.stop) for match in matches] or [(0, _START_SHOWN)]
        best, *others = (_passage(layout, span, sought) for span in spans)
        further = {p["place"]: p for p in others if p["highlights"] and p["place"] != best["place"]}
        return {
            **{name: row[name] for name in ("id", "kind", "url", "title", "content_type", "size")},
            "key": bytes(row["key"]).hex(),
            "readable_url": urls.readable(row["url"], extra.get("encoding", "utf-8")),
            "windows_path": urls.windows_path(row["url"]),
            "date": date_of(row, extra.get("published"))[:10] or None,
            "title_highlights": highlights_in_name(row["title"] or "", sought),
            "is_outdated": is_outdated,
            **best,
            "passages": [best, *further.values()],
        }
    return None  # It has just been forgotten.


def _passage(layout: Layout, span: tuple[int, int], sought: Sought) -> Row:
    found = snippet(layout.content, span, sought)
    passage: Row = {"snippet": found.text, "highlights": found.highlights, "place": found.place}
    if not found.highlights:  # The match is in its name.
        return passage | {"headings": []} | dict.fromkeys(("page", "place_name", "anchor"))
    # A match may begin in a heading that has others right below it.
    headings = layout.headings_at(max(found.place, span[1] - 1))
    place = layout.place_at(found.place)
    return passage | {
        "headings": [heading.text for heading in headings],
        "page": max(bisect_right(layout.page_starts, found.place), 1)
        if layout.page_starts
        else None,
        "place_name": place or None,
        "anchor": anchor_of(place, headings) or None,
    }
