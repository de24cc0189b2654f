"""Search under a sight that hides most of what matches."""

from contextlib import closing

from crawler.config import Config
from crawler.store.records import Store
from crawler.store.search import catchup
from crawler.store.search.hits import search
from crawler.store.sight import Sight


class Only(Sight):
    is_whole = False
    asks_servers = True

    def __init__(self, ids):
        self.ids = ids

    def among(self, store, ids):
        return (each for each in ids if each in self.ids)


def test_closed_partial_matches_crowd_out_no_open_one(any_crawl):
    texts = ["alpha beta", *(f"gamma and more {n}" for n in range(20))]
    texts += (f"alpha beta {n}" for n in range(1100))
    texts += (f"gamma and many more words {n}" for n in range(1200))
    with closing(Store(Config.load(any_crawl.settings)).open()) as store:
        pages = (
            {"kind": "page", "url": f"http://a.test/{n}", "content": t} for n, t in enumerate(texts)
        )
        store.write(pages)
        list(catchup.catch_up(store, catchup.SEARCHABLE))
        own = {record.id for record in store.stored() if int(record.url.rpartition("/")[2]) < 21}
        hits = search(store, "alpha beta gamma", limit=30, loose=True, sight=Only(own))
        assert (hits.total, {hit["id"] for hit in hits}) == (21, own)
