"""A queue larger than Redis, beside a small one. It needs root.

Arguments: the URLs to queue, their hosts, and Redis's megabytes. By default 10000000 1000 300.
"""

import sys
import time
from contextlib import closing, contextmanager
from statistics import harmonic_mean

from benchmarks import measure
from crawler.config import Config
from crawler.entries import Entry
from crawler.errors import HostEffect, Outage
from crawler.frontier.queues import Pace
from crawler.seeds.seed import Seed
from crawler.store.blocks import StoredBlocks
from crawler.store.records import Store
from crawler.worker.exchange.packer import Packer
from tests.support import wide_web
from tests.support.crawls import Driver
from tests.support.frontier import Scripts, copy_to_redis
from tests.support.network import own_network
from tests.support.processes import wait_for
from tests.support.servers import succeeds
from tests.support.site import prose

# Together, the turns draw more than the heads of the queues hold.
TURNS, DRAWN, SECONDS = 10, 50_000, 4
PACE, WORDS = Pace(0, 4), prose("slugs", 20_011).split()
SEED = Seed.parse(wide_web.url("well", 0), {"scope": "any"})


def entry(number, hosts):
    """As links arrive: a few for one host, and then another host's."""
    site = wide_web.url("well", number // 10 % hosts)
    slug = "-".join(WORDS[number * step % 20_011] for step in (3, 7, 11, 13))
    return Entry(f"{site}news/{number * 7919 % 10**8}/{slug}", SEED.id, 3, f"{site}{number // 10}")


def fill(scripts, count, hosts):
    for start in range(0, count, 2000):
        batch = [entry(number, hosts) for number in range(start, start + 2000)]
        wait_for(succeeds(lambda batch=batch: [scripts.admit(*batch, pace=PACE)], Outage))


def draw(scripts):
    """Claim and acknowledge, with no fetching: far faster than any worker could."""
    drawn, queues = 0, scripts.queues
    while drawn < DRAWN:
        partitions = scripts.frontier.keys.partitions
        claims = [queues.claim(each, 32, f"{time.time_ns()}.", {}, 1) for each in partitions]
        settles = []
        for partition, reply in zip(partitions, scripts.redis.all(claims), strict=True):
            leases = [one for batch in queues.read_claim(partition, reply).batches for one in batch]
            ends = [[one.release(HostEffect.ANSWERED, PACE), one.ack()] for one in leases]
            settles.append(queues.settle(partition, [update for end in ends for update in end]))
            drawn += len(leases)
        scripts.redis.all(settles)


@contextmanager
def queued(count, hosts, megabytes):
    with (
        measure.fresh_redis() as redis,
        Driver(redis.folder, redis.url) as crawl,
        closing(Store(Config.load(crawl.settings)).open()) as store,
    ):
        redis.client.config_set("maxmemory", megabytes * 10**6)
        redis.client.config_set("slowlog-max-len", 0)  # Its entries count as memory.
        scripts = crawl.scripts = Scripts(redis.url, CRAWL_NAME=crawl.settings["CRAWL_NAME"])
        copy_to_redis(scripts.frontier, [SEED])
        vault = StoredBlocks(Store(Config.load(crawl.settings)))
        crawl.packer = Packer(scripts.frontier, vault).start()
        seconds = measure.timed(lambda: fill(scripts, count, hosts))
        [stored] = store.db.query("SELECT coalesce(sum(length(data)), 0) AS bytes FROM blocks")
        print(
            f"{scripts.frontier.tally().queued:,} of {count:,} queued in {seconds:.0f} s: "
            f"Redis {redis.client.info()['used_memory_peak'] / 1e6:.0f} MB at most, "
            f"of which the filter has {scripts.bloom.size().bytes / 1e6:.0f}; "
            f"store {stored['bytes'] / 1e6:.0f} MB",
            flush=True,
        )
        yield crawl


def fetch(crawl):
    crawl.frontier.switch("paused", False)
    crawl.wait_until_done(crawl.frontier.tally().done + 100)
    before = crawl.frontier.tally().done
    time.sleep(SECONDS)
    done = crawl.frontier.tally().done - before
    crawl.frontier.switch("paused", True)
    wait_for(lambda: not crawl.frontier.tally().leased)
    return done / SECONDS


def compare(name, rate, crawls):
    """They take turns, since the machine's speed drifts."""
    turns = [list(map(rate, crawls)) for _ in range(TURNS)]
    large, small = map(harmonic_mean, zip(*turns, strict=True))
    print(f"{name}: {large:,.0f} a second; of the small queue {small:,.0f}; {large / small:.0%}")
    sys.stdout.flush()


if __name__ == "__main__":
    count, hosts, megabytes = map(int, sys.argv[1:] or (10_000_000, 1000, 300))
    with (
        own_network(),
        measure.scratch() as folder,
        wide_web.serving(folder),
        queued(count, hosts, megabytes) as large,
        queued(TURNS * DRAWN + 100_000, hosts, 0) as small,
    ):
        compare("Drawn", lambda c: DRAWN / measure.timed(lambda: draw(c.scripts)), (large, small))
        for crawl in (large, small):
            crawl.packer.stop()
            crawl.frontier.switch("paused", True)
            crawl.add_workers()
        compare("Fetched", fetch, (large, small))
