"""Time for the top 10 of 100,000 records, beside a scan of the same table with LIKE."""

import random
from contextlib import closing
from itertools import accumulate
from statistics import median

from benchmarks import measure
from crawler.config import Config
from crawler.store.records import Store
from crawler.store.search import catchup
from crawler.store.search.hits import search
from tests.support import servers
from tests.support.site import prose

RECORDS, WORDS = 100_000, 150
_dice = random.Random(0)
LATIN = prose("latin", 20_000).split()
CYRILLIC = ["".join(_dice.choices("бвгдклмнпрстаеиоу", k=7)) for _ in range(20_000)]
HAN = ["".join(chr(0x4E00 + int(3000 * _dice.random() ** 3)) for _ in "ab") for _ in range(20_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, 20_001)))
QUERIES = {
    "commonest word": LATIN[0],
    "rare word": LATIN[15_000],
    "two common words": f"{LATIN[1]} {LATIN[2]}",
    "phrase of common words": f'"{LATIN[3]} {LATIN[4]}"',
    "Russian word": CYRILLIC[5],
    "one Han character": chr(0x4E00),
    "two-character word": HAN[3],
    "four characters": HAN[0] + HAN[1],
}


def make_record(number):
    vocabulary, space = [(LATIN, " "), (LATIN, " "), (CYRILLIC, " "), (HAN, "")][number % 4]
    words = _dice.choices(vocabulary, cum_weights=ZIPF, k=WORDS)
    text = {"title": space.join(words[:4]), "content": space.join(words), "size": 1000}
    return {"kind": "page", "url": f"http://site{number % 100}.test/{number}", **text}


def report(store):
    for start in range(0, RECORDS, 200):
        store.write(map(make_record, range(start, start + 200)))
    indexing = measure.timed(lambda: list(catchup.catch_up(store, catchup.SEARCHABLE)))
    scan = measure.timed(
        lambda: store.db.query(
            "SELECT count(*) FROM records WHERE content LIKE ?", f"%{LATIN[15_000]}%"
        )
    )
    print(
        f"{store.db.dialect}: indexed in {indexing:.0f} s; a LIKE scan takes {1000 * scan:.0f} ms"
    )
    for name, query in QUERIES.items():
        assert len(search(store, query)) == 10
        seconds = median(measure.timed(lambda query=query: search(store, query)) for _ in range(5))
        print(f"  {name:23} {1000 * seconds:5.0f} ms", flush=True)


if __name__ == "__main__":
    with measure.scratch() as folder, servers.Postgres() as postgres:
        for url in (None, postgres.new_database()):
            with closing(
                Store(Config.load({"CRAWL_DIR": folder, "STORE_URL": url})).open()
            ) as store:
                report(store)
