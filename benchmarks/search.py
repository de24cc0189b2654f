"""How well questions are answered, and the time for the top 10 of 100,000 records.

bin/python -m benchmarks.search [questions]
"""

import random
import sys
from contextlib import closing, contextmanager
from functools import partial
from itertools import accumulate
from statistics import median

from benchmarks import measure, questions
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
# Of words as they come in the records, so that no record has them all.
QUESTIONS = {
    f"{name} question": space.join(_dice.choices(words, cum_weights=ZIPF, k=10))
    for name, words, space in (("Latin", LATIN, " "), ("Cyrillic", CYRILLIC, " "), ("Han", HAN, ""))
} | {"typo": f"{LATIN[900][:-1]}x {LATIN[2]}"}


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
    store.db.query(
        "ANALYZE" if store.db.dialect == "postgresql" else "SELECT 1"
    )  # As autovacuum would.
    for name, query in (QUERIES | QUESTIONS).items():
        ask = partial(search, store, query, loose=name in QUESTIONS)
        assert len(ask()) == 10
        print(
            f"  {name:23} {1000 * median(measure.timed(ask) for _ in range(5)):5.0f} ms", flush=True
        )


@contextmanager
def new_store(postgres):
    with measure.scratch() as folder:
        settings = {"CRAWL_DIR": folder, "STORE_URL": postgres and postgres.new_database()}
        with closing(Store(Config.load(settings)).open()) as store:
            yield store


if __name__ == "__main__":
    with servers.Postgres() as server:
        for postgres in (None, server):
            questions.report(partial(new_store, postgres))
            questions.report_on_books(partial(new_store, postgres))
            if "questions" not in sys.argv:
                with new_store(postgres) as large:
                    report(large)
