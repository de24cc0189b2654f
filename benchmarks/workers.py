"""Pages a second from 1 and 4 workers: 1,000 hosts, the default delay, and 50 ms of latency."""

import time

from benchmarks import measure, web
from tests.support.crawls import Driver

SECONDS = 20


def rate(url_of, workers):
    with measure.fresh_redis() as redis, Driver(redis.folder, redis.url) as crawl:
        crawl.settings |= {"DOWNLOAD_DELAY": None, "CONCURRENT_REQUESTS": 2}
        crawl.add_workers(workers)
        # Without robots.txt, whose 1,000 fetches would fall unequally into the two windows.
        crawl.push({"url": url_of(0), "scope": "any", "robots": False})
        crawl.wait_until_done(100)
        before = crawl.frontier.tally().done
        seconds = measure.timed(lambda: time.sleep(SECONDS))
        return (crawl.frontier.tally().done - before) / seconds


if __name__ == "__main__":
    with web.serving(10**9, hosts=1000, latency=0.05) as url_of:
        one, four = rate(url_of, 1), rate(url_of, 4)
    print(f"1 worker {one:.1f} pages a second, 4 workers {four:.1f}: {four / one:.2f} times")
