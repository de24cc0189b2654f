"""The frontier's scripts, one call at a time."""

import secrets

from crawler import urls
from crawler.config import Config
from crawler.entries import Entry
from crawler.frontier.bloom import BloomFilter
from crawler.frontier.crawl import Frontier
from crawler.frontier.queues import Admission, Pace, Queues
from crawler.frontier.seeds import SeedCopy, SeedRegistry

FREE = Pace(0, 1000)


class Scripts:
    def __init__(self, url, **settings):
        settings = {"REDIS_URL": url, "CRAWL_NAME": secrets.token_hex(4)} | settings
        self.frontier = Frontier(Config.load(settings)).open()
        self.redis, self.queues = self.frontier.redis, Queues(self.frontier)
        self.bloom = BloomFilter(self.frontier)

    def admit(self, *links, rank=0, pace=FREE, mode="new"):
        entries = (Entry(link) if isinstance(link, str) else link for link in links)
        admissions = [Admission(urls.host(e.url), e.key, e, rank, pace, mode) for e in entries]
        return sum(self.redis.all(self.queues.admit(admissions)))

    def claim(self, want=100, held=(), workers=1):
        leases = []
        for partition in self.frontier.keys.partitions:
            call = self.queues.claim(
                partition, want - len(leases), secrets.token_hex(4), dict(held), workers
            )
            batches = self.queues.read_claim(partition, self.redis.one(call)).batches
            leases += [lease for batch in batches for lease in batch]
        return leases

    def settle(self, lease, *updates):
        return self.redis.one(self.queues.settle(lease.partition, list(updates)))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.frontier.delete()
        self.redis.close()


def copy_to_redis(frontier, seeds):
    """Gives workers these seeds, with no store and no pass."""
    copies = [SeedCopy(seed.id, seed.to_json(), frontier.key("login:")) for seed in seeds]
    frontier.redis.all(SeedRegistry(frontier).copy(copies, revision=10**9))
