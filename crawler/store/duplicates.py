"""Marks each text that repeats an earlier one, exactly or nearly.

A sketch keeps, for each of 64 buckets, the least hash of the text's three-word runs. Two texts
agree in about as many buckets as they share runs. Bands of four buckets find the candidates.
"""

import struct
from hashlib import blake2b
from zlib import crc32

from crawler import terms
from crawler.store.database import Row
from crawler.store.records import Store

SIMILAR = 0.8
_BUCKETS, _BANDS, _BAND_SIZE = 64, 8, 4
_CHARACTERS_READ = 200_000
_CANDIDATES = 8  # From each band: boilerplate would make one band hold a whole site.
_LAYOUT = struct.Struct(f"<{_BUCKETS}I")


def sketch(text: str) -> tuple[int, ...]:
    words = terms.WORD.findall(text[:_CHARACTERS_READ].lower())
    runs = map(" ".join, zip(words, words[1:], words[2:], strict=False)) if words[2:] else [text]
    hashes = sorted({crc32(run.encode()) for run in runs}, reverse=True)
    least = {value % _BUCKETS: value for value in hashes}
    return tuple(least.get(bucket, 0) for bucket in range(_BUCKETS))


def similarity(one: tuple[int, ...], other: tuple[int, ...]) -> float:
    used = [a == b for a, b in zip(one, other, strict=True) if a or b]
    return sum(used) / len(used) if used else 1.0


def mark_duplicates(store: Store, rows: list[Row]) -> None:
    for row in rows:
        _forget(store, row["id"])
        if row["content"] and row["change"] != "gone":
            _mark(store, row["id"], sketch(row["content"]))


def _forget(store: Store, record: int) -> None:
    """A record that has changed is no longer what its duplicates were compared with."""
    if store.db.query("DELETE FROM sketches WHERE id = ? RETURNING id", record):
        copies = store.db.query("DELETE FROM sketches WHERE original = ? RETURNING id", record)
        store.db.run_many("UPDATE records SET stage = 0 WHERE id = ?", ([c["id"]] for c in copies))


def _mark(store: Store, record: int, own: tuple[int, ...]) -> None:
    bands = _bands(store.crawl, own)
    in_band = f"SELECT id FROM (SELECT id FROM bands WHERE band = ? LIMIT {_CANDIDATES}) AS band"
    candidates = store.db.query(
        "SELECT id, sketch FROM sketches WHERE original IS NULL AND id IN "
        f"({' UNION ALL '.join([in_band] * len(bands))}) ORDER BY id",
        *bands,
    )
    alike = (c["id"] for c in candidates if similarity(own, _LAYOUT.unpack(c["sketch"])) >= SIMILAR)
    original = next(alike, None)
    store.db.query("INSERT INTO sketches VALUES (?, ?, ?)", record, original, _LAYOUT.pack(*own))
    if original is None:
        insert = "INSERT INTO bands VALUES (?, ?) ON CONFLICT DO NOTHING"
        store.db.run_many(insert, ((band, record) for band in bands))


def _bands(crawl: str, own: tuple[int, ...]) -> list[int]:
    """The whole sketch is a band too, so that an exact copy is always found."""
    parts = [own[start : start + _BAND_SIZE] for start in range(0, _BANDS * _BAND_SIZE, _BAND_SIZE)]
    texts = (f"{crawl}{part}" for part in [own, *parts] if sum(map(bool, part)) > 1 or part is own)
    digests = (blake2b(text.encode(), digest_size=7).digest() for text in texts)
    return list(map(int.from_bytes, digests))
