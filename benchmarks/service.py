"""The HTTP service: a scrape's time, what many scrapes leave, and `fetch` beside `scrapy fetch`.

bin/python -m benchmarks.service [latency|many|fetch]...
"""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from statistics import median

from benchmarks import corpus, measure, pages
from crawler.config import Config
from crawler.store.records import Store
from tests.service.conftest import Service
from tests.support import servers
from tests.support.crawls import Driver, clean_environment
from tests.support.processes import wait_for
from tests.support.site import Reply, Site, page

SCRAPES = 10_000


def _real_pages(stack):
    folder = stack.enter_context(servers.public_folder())
    real = [case for case in corpus.cases() if case.is_held_out and len(case.body) <= 200_000]
    root = pages.write_site(folder / "site", real)
    base, _ = stack.enter_context(servers.nginx(folder, root))
    names = sorted(path.name for path in root.glob("*.html") if path.name != "index.html")
    return base, [f"{base}/{name}" for name in names]


def _service(stack, **settings):
    redis = stack.enter_context(measure.fresh_redis())
    crawl = stack.enter_context(Driver(redis.folder, redis.url))
    crawl.settings |= settings
    service = Service(crawl, "serve", "--allow-private")
    wait_for(lambda: crawl.frontier.pulse().workers)
    return crawl, service, redis


def latency(stack):
    """At the default delay, which has passed before each scrape of the idle crawl."""
    base, urls = _real_pages(stack)
    crawl, service, _ = _service(stack, DOWNLOAD_DELAY=None)

    def report(name, some):
        times = []
        for url in some:
            time.sleep(0.6)
            times.append(measure.timed(lambda url=url: service.ask("/v2/scrape", {"url": url})))
        print(f"{name}: median {median(times):.3f} s, slowest {max(times):.3f} s", flush=True)

    report("the first scrape", urls[:1])
    report("idle", urls[1:31])
    crawl.push({"url": f"{base}/index.html", "allow": r"\.html$", "robots_meta": False})
    wait_for(lambda: crawl.frontier.tally().queued > 300)
    report("behind a seed's queue of 300 on that host", urls[31:46])


def many(stack):
    """Each page sets a cookie."""
    answer = Reply(page(text="Words."), headers={"Set-Cookie": "visit=1"})
    site = stack.enter_context(Site(lambda hit: None if "robots" in hit.path else answer))
    crawl, service, redis = _service(stack, CONCURRENT_REQUESTS_PER_DOMAIN=16)
    store = stack.enter_context(closing(Store(Config.load(crawl.settings))))

    def scrape(number):
        service.ask("/v2/scrape", {"url": f"{site.url}/{number}", "timeout": 10_000})

    for count in (SCRAPES // 100, SCRAPES):
        with ThreadPoolExecutor(16) as pool:
            seconds = measure.timed(lambda n=count, pool=pool: list(pool.map(scrape, range(n))))
        wait_for(lambda: not store.db.query("SELECT 1 FROM jobs LIMIT 1"), seconds=300)
        keys = redis.client.keys()
        in_redis = sum(redis.client.memory_usage(key, samples=0) or 0 for key in keys)
        [size] = store.db.query(
            "SELECT (page_count - freelist_count) * page_size AS n "
            "FROM pragma_page_count, pragma_page_size, pragma_freelist_count"
        )
        print(
            f"{count:,} scrapes, {count / seconds:.0f} a second. Expired: {len(keys)} keys and "
            f"{in_redis / 1e3:.0f} KB in Redis, {crawl.status()['bloom']['urls']} URLs in the "
            f"filter, {size['n'] / 1e3:.0f} KB in the store",
            flush=True,
        )


def fetch(stack):
    url, folder = _real_pages(stack)[1][0], stack.enter_context(measure.scratch())

    def seconds(module):
        command = [sys.executable, "-m", module, "fetch", url]
        quietly = {"env": clean_environment(), "cwd": folder, "capture_output": True}
        return measure.timed(lambda: subprocess.run(command, check=True, **quietly))

    turns = [(seconds("crawler"), seconds("scrapy")) for _ in range(7)]
    ours, peer = map(median, zip(*turns, strict=True))
    print(f"fetch: {ours:.2f} s, scrapy fetch {peer:.2f} s ({ours / peer:.2f} times)")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (latency, many, fetch)}
    for part in sys.argv[1:] or parts:
        with ExitStack() as stack:
            parts[part](stack)
