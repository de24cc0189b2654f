"""Redis memory for each queued and each seen URL, beside scrapy-redis."""

from itertools import islice

from scrapy import Request, Spider
from scrapy_redis.dupefilter import RFPDupeFilter
from scrapy_redis.queue import PriorityQueue

from benchmarks import measure
from crawler import urls
from crawler.entries import LINK, Entry
from crawler.policy import traps
from tests.support.frontier import Scripts

QUEUED = 200_000


def url(number, hosts=1000):
    return (
        f"https://www.site{number % hosts:04}.test/news/2020/{number:09}/".ljust(75, "x") + ".html"
    )


def used(redis):
    redis.client.slowlog_reset()  # It keeps the arguments of slow commands.
    info = redis.client.info("memory")
    return info["used_memory"] - info["mem_clients_normal"] - info["mem_aof_buffer"]


def batches(values, size=5000):
    values = iter(values)
    return iter(lambda: list(islice(values, size)), [])


def queued():
    label = traps.label(traps.pattern(url(0)))
    entries = (
        Entry(url(n), "seed-id-10", 3, url(n + 1000), LINK, label, label) for n in range(QUEUED)
    )
    with measure.fresh_redis() as redis, Scripts(redis.url) as frontier:
        before = used(redis)
        for batch in batches(entries):
            frontier.admit(*batch)
        frontier.bloom.clear()
        ours = (used(redis) - before) / QUEUED
    with measure.fresh_redis() as redis:
        before, queue = used(redis), PriorityQueue(redis.client, Spider("textbook"), "queue")
        for n in range(QUEUED):
            queue.push(Request(url(n), headers={"Referer": url(n + 1000)}, meta={"depth": 3}))
        theirs = (used(redis) - before) / QUEUED
    print(f"Queued 80-byte URL with its referrer: {ours:.0f} B; scrapy-redis {theirs:.0f} B")


def seen(hosts, marks):
    with measure.fresh_redis() as redis, Scripts(redis.url) as frontier:
        redis.client.config_set("appendonly", "no")
        before, count, taken_for_seen = used(redis), 0, 0
        for mark in marks:
            for batch in batches(url(n, hosts) for n in range(count, mark)):
                tests = [
                    frontier.bloom.test_and_add(urls.host(u), urls.request_key(u)) for u in batch
                ]
                taken_for_seen += sum(frontier.redis.all(tests))
            count = mark
            size = (used(redis) - before) / count
            print(
                f"Seen URL, {count:,} on {hosts:,} hosts: {size:.2f} B; "
                f"{taken_for_seen} false positives",
                flush=True,
            )


def seen_by_scrapy_redis(count=200_000):
    with measure.fresh_redis() as redis:
        before, stock = used(redis), RFPDupeFilter(redis.client, "seen")
        for batch in batches(range(count)):
            redis.client.sadd("seen", *(stock.request_fingerprint(Request(url(n))) for n in batch))
        print(f"Seen URL, scrapy-redis: {(used(redis) - before) / count:.0f} B")


if __name__ == "__main__":
    queued()
    seen_by_scrapy_redis()
    seen(1, [1_000_000])
    seen(1000, [1_000_000, 10_000_000])
