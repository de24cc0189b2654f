"""How time and memory grow. Each part runs at one size and at ten times that, on both stores.

bin/python -m benchmarks.growth [relink|large_texts|round_trips|one_url|adverts]...
"""

import os
import sys
from contextlib import closing, contextmanager

from benchmarks import measure
from crawler import Crawl
from crawler.config import Config
from crawler.entries import Entry
from crawler.items import Record
from crawler.seeds.seed import Seed
from crawler.store.records import Store
from crawler.store.search import catchup
from tests.support import servers
from tests.support.crawls import Driver
from tests.support.distance import far_away
from tests.support.site import Site, page, prose

LINKS = 20
CHANGES_VIEW = """
from crawler.api.context import Context
from crawler.store.sight import WHOLE
from crawler.ui.reader import ReaderView
assert ReaderView(Context({}, None)).latest_changes({}, WHOLE)["changes"]
"""


@contextmanager
def new_crawl(store_url, site=lambda hit: page(text=hit.path)):
    """Gives a crawl, its store, a site's seed, and a function that stores pages under that."""
    with (
        measure.fresh_redis() as redis,
        Driver(redis.folder, redis.url) as crawl,
        Site(site) as crawl.site,
    ):
        crawl.settings["STORE_URL"] = store_url
        store = crawl.enter_context(closing(Store(Config.load(crawl.settings)).open()))
        seed = Seed.parse(crawl.site.url)

        def write(numbers, text=prose, hrefs=lambda n: [], time=1, batch=500, **fields):
            for start in range(0, len(numbers), batch):
                some = numbers[start : start + batch]
                store.write(_record(seed, n, text(n), hrefs(n), time, fields) for n in some)

        measure.store_seeds(store, [seed])
        yield crawl, store, seed, write


def _record(seed, number, text, hrefs, time, fields):
    url = f"{seed.url}{number}"
    made = Record(kind="page", url=url, status=200, content=text, hrefs=hrefs, depth=1)
    made.update(fields)
    made.entry, made.time, made.seed = Entry(url, seed.id, 1, seed.url), time, seed
    return made


def _seconds_of_a_pass(crawl, seed):
    done = len(crawl.events())
    return measure.timed(lambda: (crawl.push(seed), crawl.events(done + 1)))


def relink(store_url, times):
    """A seed's options change, so the links of all its pages are judged again."""
    count = 4800 * times
    with new_crawl(store_url) as (crawl, _, seed, write):
        write(range(count), hrefs=lambda n: [f"{seed.url}{n * k % count}" for k in range(LINKS)])
        crawl.add_workers()
        seconds = _seconds_of_a_pass(crawl, {"url": seed.url, "depth": 9})
        assert len(crawl.site.hits) < 5
        return f"{count:,} pages in {seconds:.1f} s"


def large_texts(store_url, times):
    """Peak memory over texts of 4 MB, each of which has changed in every line."""
    count = 4 * times
    with new_crawl(store_url) as (crawl, _, _, write):
        for time in (1, 2):
            text = "".join(f"{n} {prose([time, n % 50], 12)}\n" for n in range(45_000))
            write(range(count), lambda n, text=text: f"{n}\n{text}", time=time, batch=1)
        (crawl.folder / "changes_view.py").write_text(CHANGES_VIEW)
        running = {
            "changes": lambda: crawl.start("changes", "--json"),
            "the view": lambda: crawl.start(module="changes_view"),
            "export": lambda: crawl.start("export", "--columns", "url"),
        }
        peaks = []
        for name, start in running.items():
            peaks.append(f"{name} {measure.finish(process := start())[1]:.0f} MB")
            assert process.returncode == 0, process.log[-2000:]
        return f"{count} texts: {', '.join(peaks)}"


def round_trips(store_url, times):
    if not store_url:
        return "none"
    count, port = 600 * times, store_url.rpartition(":")[2].partition("/")[0]
    with (
        far_away(int(port)) as (relay, trips),
        new_crawl(store_url.replace(f":{port}/", f":{relay}/")) as (crawl, _, seed, write),
        Crawl(settings=crawl.settings) as library,
    ):
        dead = range(count, count + 50)
        write(dead, kind="failure", status=404, error="HTTP 404")
        write(range(count))
        steps = {
            "changing": lambda: write(
                range(count), lambda n: prose(-n - 1), lambda _: [f"{seed.url}{n}" for n in dead], 2
            ),
            "changes": lambda: list(library.changes()),
            "broken": lambda: library.export(crawl.folder / "broken.csv", format="broken"),
        }
        spent = []
        for name, step in steps.items():
            before = trips()
            step()
            spent.append(f"{name} {trips() - before}")
        return f"{count:,} pages: {', '.join(spent)}"


def one_url(store_url, times):
    """A second seed has one page of a large site."""
    count = 3000 * times
    with new_crawl(store_url) as (crawl, store, seed, write):
        write(range(count), hrefs=lambda n: [f"{seed.url}{n * k % count}" for k in range(LINKS)])
        list(catchup.catch_up(store, catchup.SEARCHABLE))
        crawl.add_workers()
        library = crawl.enter_context(Crawl(settings=crawl.settings))
        small = {"url": f"{seed.url}small"}
        _seconds_of_a_pass(crawl, small)
        seconds = {
            "its pass": _seconds_of_a_pass(crawl, small | {"recrawl": True}),
            "the large seed, pushed again": _seconds_of_a_pass(crawl, seed.url),
            "changes": measure.timed(lambda: list(library.changes(seed=small["url"]))),
            "forget": measure.timed(lambda: library.forget(f"{seed.url}{count - 1}")),
        }
        return f"{count:,} pages: " + ", ".join(f"{n} {s:.2f} s" for n, s in seconds.items())


def adverts(store_url, times):
    """A board whose 20 adverts are replaced before each pass."""
    pages, passes = {}, 6 * times
    with new_crawl(store_url, lambda hit: pages.get(hit.path)) as (crawl, _, seed, _):
        crawl.add_workers()
        fetches = []
        for number in range(passes):
            pages.clear()
            pages |= {f"/{number}-{n}": page(text=prose([number, n])) for n in range(20)}
            pages["/"] = page(*pages, text=prose("board"))
            before = len(crawl.site.hits)
            _seconds_of_a_pass(crawl, {"url": seed.url, "recrawl": True})
            fetches.append(len(crawl.site.hits) - before)
        return f"fetches in passes {passes - 4} to {passes}: {fetches[-5:]}"


if __name__ == "__main__":
    parts = {f.__name__: f for f in (relink, large_texts, round_trips, one_url, adverts)}
    with servers.Postgres() as postgres:
        for part in sys.argv[1:] or parts:
            for store in os.environ.get("STORES", "SQLite PostgreSQL").split():
                for times in (1, 10):
                    url = None if store == "SQLite" else postgres.new_database()
                    print(f"{part}, {store}:", parts[part](url, times), flush=True)
