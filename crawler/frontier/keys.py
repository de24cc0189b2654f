"""Every Redis key of a crawl. Times are milliseconds on Redis's clock.

    NAME:start_urls                list, set or zset   seeds that wait
    {NAME:start_urls}:taken        zset    seed -> end of its lease

Under `NAME:{crawl}:`, in one Cluster slot:

    meta            hash    format, id, partitions, Bloom parameters, paused, ...
    workers         hash    worker -> JSON heartbeat
    seeds           hash    seed id -> JSON
    changed         set     JSON of changed seeds whose parked links are not yet released
    rejected        list    JSON of the latest bad seeds
    refused         hash    reason -> links refused
    budget:SEED     set     keys of the requests that count against max_pages
    login:SEED      string  when the seed logged in, or why it could not
    lock            string  its owner, while a worker joins or leaves

Under `NAME:{N}:`, one slot for each partition N:

    counts          hash    queued, admitted, done, and the fill of the last Bloom layer
    layers          list    "shards bits hashes capacity" of each Bloom layer
    bloom:L:S       string  shard S of layer L
    ready           zset    host -> when it may be fetched; only hosts with work and a free slot
    sizes           zset    host -> entries in its queue
    host:HOST       hash    its pace and back-off (see hosts.lua)
    work:HOST       hash    seed id -> its entries that are queued, leased or wait for a retry
    paces:HOST      zset    seed id -> its pace, for the seeds in work:HOST
    ranks:HOST      zset    the ranks that have entries; the lowest goes first
    queue:RANK:HOST list    entries
    retries         zset    ticket -> when it returns to its queue
    leases          zset    lease -> its end
    leased          hash    lease -> ticket, which is "rank\\nhost\\nentry"
    slots           hash    lease -> when it took its host's slot, until the download ends
    parked          hash    label -> entries parked; a label is a seed's or a pattern's id
    parked:LABEL    list    tickets
    patterns        hash    id -> text, of the patterns judged to be traps
    spent           set     seeds that have used up max_pages
    barren:HOST     hash    pattern id -> how long its pages have added nothing
    novel:HOST      string  4-byte marks of what the host's latest pages added
    cookies:HOST    hash    cookie -> JSON
    robots:ORIGIN   string  robots.txt
"""

import re
from zlib import crc32


class Keys:
    """The prefixes of a crawl's keys."""

    def __init__(self, name: str, partitions: int = 1) -> None:
        self.crawl = f"{name}:{{crawl}}:"
        self.partitions = [f"{name}:{{{number}}}:" for number in range(partitions)]
        self.pattern = re.sub(r"[\\*?\[\]]", r"\\\g<0>", name) + ":{*"

    def partition(self, host: str) -> str:
        """The prefix of the keys of the partition that `host` lives in."""
        return self.partitions[crc32(host.encode()) % len(self.partitions)]


def taken(seeds_key: str) -> str:
    has_hash_tag = re.search(r"\{[^}]+\}", seeds_key)
    return f"{seeds_key}:taken" if has_hash_tag else f"{{{seeds_key}}}:taken"
