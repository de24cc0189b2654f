"""Commands on large inputs. Arguments: the names of the parts to run, by default all."""

import sys
import time
from contextlib import closing, contextmanager
from functools import partial

from benchmarks import measure
from benchmarks.search import LATIN, make_record
from crawler.api.context import Context
from crawler.config import Config
from crawler.entries import Entry
from crawler.items import Record
from crawler.seeds.seed import Seed
from crawler.store.records import Store
from crawler.ui.live import LiveView
from tests.support.crawls import Driver


@contextmanager
def new_crawl():
    with measure.fresh_redis() as redis, Driver(redis.folder, redis.url) as crawl:
        crawl.redis = redis.client
        yield crawl


def cost(crawl, *command):
    """Seconds, CPU seconds and peak megabytes."""
    started = time.perf_counter()
    cpu, megabytes = measure.finish(process := crawl.start(*command))
    assert process.returncode == 0, process.log
    return time.perf_counter() - started, cpu, megabytes


def site(number):
    return f"https://www.site-{number}.test/"


def seed_list(count=1_000_000):
    with new_crawl() as crawl:
        with (crawl.folder / "seeds.txt").open("w") as file:
            file.writelines(f"{site(number)}\n" for number in range(count))
        seconds, _, megabytes = cost(crawl, "seed", "--seeds", "seeds.txt", "--depth", 2)
        each = crawl.redis.memory_usage(crawl.frontier.seeds_key, samples=0) / count
    print(f"seed, {count:,} lines: {seconds:.0f} s, {megabytes:.0f} MB, {each:.0f} B each in Redis")


def explain(count=240_000):
    with new_crawl() as crawl:
        store = crawl.enter_context(closing(Store(Config.load(crawl.settings)).open()))
        times = []
        for numbers in (range(1), range(count)):
            for start in range(0, len(numbers), 2000):
                seeds = [Seed.parse(site(number), {}) for number in numbers[start : start + 2000]]
                measure.store_seeds(store, seeds)
            crawl.command("pause")  # This publishes them, as a worker would have.
            times.append(cost(crawl, "explain", site(0) + "page"))
    (few, *_), (many, *_) = times
    print(f"explain: {few:.1f} s with one seed, and {many:.1f} s with {count:,}")


def first_reading():
    costs = []
    for count in (20_000, 200_000):
        with new_crawl() as crawl, closing(Store(Config.load(crawl.settings)).open()) as store:
            for start in range(0, count, 200):
                store.write(map(make_record, range(start, start + 200)))
            commands = ("search", LATIN[0]), ("export", "-o", "all.jsonl")
            costs.append([cost(crawl, *command)[1] for command in commands])
    for name, few, many in zip(("search", "export"), *costs, strict=True):
        print(f"first {name}: {few:.0f} s of CPU for 20,000 records, {many:.0f} s for 200,000")


def failures(count=200_000):
    """Each page has 40 links, and every hundredth record is a failure."""

    def record(number):
        url, is_dead = f"http://a.test/{number}", number % 100 == 0
        links = [f"http://a.test/{(number * 7 + n) % count}" for n in range(40)]
        made = Record(
            kind="failure" if is_dead else "page", url=url, status=404 if is_dead else 200
        )
        made.update({"error": "HTTP 404"} if is_dead else {"content": url * 50, "hrefs": links})
        made.entry, made.time = Entry(url), 1
        return made

    with new_crawl() as crawl, closing(Store(Config.load(crawl.settings)).open()) as store:
        for start in range(0, count, 200):
            store.write(map(record, range(start, start + 200)))
        view = LiveView(Context(crawl.settings, None))
        times = [measure.timed(partial(view.failures, each)) for each in ({}, {}, {"whole": "1"})]
    print("Failures view: {:.2f} s; again {:.2f} s; with every page read {:.1f} s".format(*times))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (seed_list, explain, first_reading, failures)}
    for name in sys.argv[1:] or parts:
        parts[name]()
        sys.stdout.flush()
