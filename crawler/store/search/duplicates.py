"""Marks each text that repeats an earlier one, exactly or nearly.

A sketch keeps, for each of 64 buckets, the least hash of the text's three-word runs. Two texts
agree in about as many buckets as they share runs. Bands of four buckets find the candidates.
"""

import struct
from collections import defaultdict
from hashlib import blake2b
from itertools import repeat
from typing import NamedTuple
from zlib import crc32

from crawler.items import OUT_OF_SIGHT
from crawler.store.base import Storage
from crawler.store.database import Database, Row, placeholders
from crawler.utils import terms

SIMILAR = 0.8
_BUCKETS = 64
_BANDS = 8
_BAND_SIZE = 4
_CHARACTERS_READ = 200_000
_CANDIDATES = 8  # In each band: boilerplate would make one band hold a whole site.
_LAYOUT = struct.Struct(f"<{_BUCKETS}I")
Sketch = tuple[int, ...]


class Prepared(NamedTuple):
    """What is known of a text before it is compared with others."""

    sketch: Sketch
    bands: list[int]


def sketch(text: str) -> Sketch:
    words = " ".join(terms.WORD.findall(text[:_CHARACTERS_READ].lower())).encode().split()
    runs = map(b" ".join, zip(words, words[1:], words[2:], strict=False))
    hashes = sorted(map(crc32, runs), reverse=True) or [crc32(text.encode())]
    least = {value % _BUCKETS: value for value in hashes}
    return tuple(map(least.get, range(_BUCKETS), repeat(0)))


def similarity(one: Sketch, other: Sketch) -> float:
    used = [a == b for a, b in zip(one, other, strict=True) if a or b]
    return sum(used) / len(used) if used else 1.0


def prepare(store: Storage, row: Row) -> Prepared | None:
    if not row["content"] or row["change"] in OUT_OF_SIGHT:
        return None
    own = sketch(row["content"])
    return Prepared(own, _bands(store.crawl, own))


def link_copies(store: Storage, records: dict[int, Prepared | None]) -> None:
    """Finds the original of each record that is a near copy.

    Each is compared with the originals in the store, and with those before it in `records`.
    """
    forget(store, list(records))
    texts = {record: text for record, text in records.items() if text}
    found, members = compare(store.db, texts)
    sketches = [(record, found[record], _LAYOUT.pack(*texts[record].sketch)) for record in texts]
    store.db.insert("sketches", sketches, "")
    store.db.insert("bands", sorted(members), "ON CONFLICT DO NOTHING")


def compare(
    database: Database, texts: dict[int, Prepared]
) -> tuple[dict[int, int | None], list[tuple[int, int]]]:
    """Returns the original of each that has one, and the rows that the others would add to
    `bands`.
    """
    originals = _originals_in(database, sorted({b for text in texts.values() for b in text.bands}))
    found = {}
    members = []
    for record, (own, bands) in texts.items():
        candidates = {each for band in bands for each in originals.get(band, ())}
        alike = (other for other, its in sorted(candidates) if similarity(own, its) >= SIMILAR)
        found[record] = next(alike, None)
        for band in bands if found[record] is None else ():
            if len(originals[band]) < _CANDIDATES:
                originals[band].append((record, own))
                members.append((band, record))
    return found, members


def forget(store: Storage, ids: list[int]) -> None:
    """Deletes what is known about these records' copies.

    A record that has changed is no longer what its duplicates were compared with.
    """
    database = store.db
    changed = database.query(
        f"DELETE FROM sketches WHERE id IN ({placeholders(ids)}) RETURNING id, sketch", *ids
    )
    members = (
        (band, row["id"])
        for row in changed
        for band in _bands(store.crawl, _LAYOUT.unpack(row["sketch"]))
    )
    database.run_many("DELETE FROM bands WHERE band = ? AND id = ?", members)
    if ids := [row["id"] for row in changed]:
        sql = f"DELETE FROM sketches WHERE original IN ({placeholders(ids)}) RETURNING id"
        copies = ([row["id"]] for row in database.query(sql, *ids))
        database.run_many("UPDATE records SET stage = 0 WHERE id = ?", copies)


def _originals_in(database: Database, bands: list[int]) -> dict[int, list[tuple[int, Sketch]]]:
    found = defaultdict(list)
    for row in database.query(
        "SELECT band, id, sketch FROM (SELECT band, id, row_number() OVER "
        "(PARTITION BY band ORDER BY id) AS place "
        f"FROM bands WHERE band IN ({placeholders([0, *bands])})"
        ") AS members JOIN sketches USING (id) "
        f"WHERE original IS NULL AND place <= {_CANDIDATES}",
        0,
        *bands,
    ):
        found[row["band"]].append((row["id"], _LAYOUT.unpack(row["sketch"])))
    return found


def _bands(crawl: str, own: Sketch) -> list[int]:
    """Returns the bands of a sketch.

    The whole sketch is a band too, so that an exact copy is always found.
    """
    parts = [own[start : start + _BAND_SIZE] for start in range(0, _BANDS * _BAND_SIZE, _BAND_SIZE)]
    used = [own, *(part for part in parts if part.count(0) < _BAND_SIZE - 1)]
    return [
        int.from_bytes(blake2b(f"{crawl}{part}".encode(), digest_size=7).digest()) for part in used
    ]
