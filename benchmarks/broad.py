"""Broad crawls at the default settings, on a web with every kind of bad host. It needs root.

Arguments: the names of the parts to run, by default all.
"""

import json
import sys
import time
from contextlib import closing, contextmanager

from benchmarks import measure
from crawler.config import Config
from crawler.store.records import Store
from tests.support import wide_web
from tests.support.crawls import Driver
from tests.support.network import own_network
from tests.support.processes import peak_mb, wait_for

SECONDS = 90
# From "Broad Crawls" in Scrapy's documentation. Its queue class does not work with scrapy-redis.
TUNED = {
    "CONCURRENT_REQUESTS": 100,
    "REACTOR_THREADPOOL_MAXSIZE": 20,
    "COOKIES_ENABLED": False,
    "RETRY_ENABLED": False,
    "DOWNLOAD_TIMEOUT": 15,
    "REDIRECT_ENABLED": False,
    "DEPTH_PRIORITY": 1,
}


@contextmanager
def crawling(seeds, maxmemory=0, **web):
    """A crawl whose one worker has just been given the seeds."""
    with (
        measure.fresh_redis() as redis,
        wide_web.serving(redis.folder, **web),
        Driver(redis.folder, redis.url) as crawl,
    ):
        redis.client.config_set("maxmemory", maxmemory)
        del crawl.settings["DOWNLOAD_DELAY"]
        crawl.add_workers()
        with closing(Store(Config.load(crawl.settings))) as store:
            crawl.push(*seeds)
            crawl.redis, crawl.pages = redis.client, lambda: store.counts().get("page", 0)
            yield crawl


def seconds_until(condition):
    return measure.timed(lambda: wait_for(lambda: time.sleep(0.1) or condition(), seconds=900))


def _beside_bad_hosts(well, **bad):
    times = []
    for others in ({}, bad):
        with crawling(wide_web.urls(well=well, **others)) as crawl:
            times.append(seconds_until(lambda crawl=crawl: crawl.pages() == 5 * well))
    alone, mixed = times
    print(f"{well:,} good hosts: {alone:.1f} s alone, and {mixed:.1f} s among {bad}")


def bad_hosts():
    _beside_bad_hosts(600, refuses=200, hangs=100, trickles=100)


def bad_names():
    _beside_bad_hosts(1200, nameless=100)


def sitemaps():
    for maxmemory in (0, "100mb"):
        with crawling(wide_web.urls(mapped=32), maxmemory, pages=1) as crawl:
            seconds = seconds_until(lambda c=crawl: c.frontier.tally().admitted >= 1_600_000)
            print(
                f"32 sitemaps of 50,000 URLs, maxmemory {maxmemory}: queued in {seconds:.0f} s, "
                f"with {crawl.pages():,} pages fetched meanwhile; "
                f"worker {peak_mb(crawl.workers[0]):.0f} MB, "
                f"Redis {crawl.redis.info()['used_memory_peak'] / 1e6:.0f} MB"
            )


def large_bodies():
    with crawling(wide_web.urls(heavy=32)) as crawl:
        crawl.wait_until_done(32)
        print(f"32 bodies of 60 MB at once: worker {peak_mb(crawl.workers[0]):.0f} MB")


def useful_pages():
    """Pages stored in a fixed time, from 2,000 seeds on a web of 50,000 hosts."""
    seeds = [wide_web.mixed_url(number) for number in range(2000)]
    web = {"pages": 1000, "latency": 0.2, "hosts": 50_000}
    with crawling([{"url": seed, "scope": "any"} for seed in seeds], **web) as crawl:
        time.sleep(SECONDS)
        ours, memory = crawl.pages() / SECONDS, peak_mb(crawl.workers[0])
    with (
        measure.fresh_redis() as redis,
        wide_web.serving(redis.folder, **web),
        Driver(redis.folder, redis.url) as crawl,
    ):
        flags = [f"-s{name}={value}" for name, value in (TUNED | {"REDIS_URL": redis.url}).items()]
        flags += [r"-afollow=\.test", "-sMAX_IDLE_TIME_BEFORE_CLOSE=0", "-o", "items.jsonl"]
        spider = crawl.start("runspider", measure.PEERS / "textbook.py", *flags, module="scrapy")
        wait_for(lambda: "Spider opened" in spider.log)
        redis.client.lpush("textbook:start_urls", *(json.dumps({"url": seed}) for seed in seeds))
        time.sleep(SECONDS)
        theirs = len((redis.folder / "items.jsonl").read_bytes().splitlines()) / SECONDS
    print(
        f"Useful pages a second: crawler {ours:.0f}, in {memory:.0f} MB; "
        f"scrapy-redis {theirs:.0f}; {ours / theirs:.1f} times"
    )


if __name__ == "__main__":
    parts = {f.__name__: f for f in (useful_pages, bad_hosts, bad_names, sitemaps, large_bodies)}
    with own_network():
        for name in sys.argv[1:] or parts:
            parts[name]()
            sys.stdout.flush()
