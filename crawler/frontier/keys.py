"""Every Redis key of a crawl. Times are milliseconds on Redis's clock.

    NAME:start_urls                list, set or zset   seeds that wait
    {NAME:start_urls}:taken        zset    seed -> end of its lease
    {NAME:start_urls}:options      hash    the options that waiting seeds share (see options.lua)
    NAME:events                    stream  finished passes and rejected seeds

Under `NAME:{crawl}:`, in one Cluster slot:

    meta            hash    format, id, partitions, Bloom parameters, paused; see progress.py
    workers         hash    worker -> JSON heartbeat
    seeds           hash    seed id -> JSON, a copy of the store's with its secrets filled in
    options         hash    the options that those seeds share
    secrets         hash    seed id -> a stamp, and JSON of the options that the store must not hold
    rejected        list    JSON of the latest bad seeds
    refused         hash    reason -> links refused
    refused_by      hash    seed id -> the same as JSON
    walls           set     hosts that a firewall has lately slowed down
    history         list    what the live page's charts show; history:turn says who samples
    budget:SEED     set     keys of the requests of this pass that count against max_pages
    spent_pages     hash    seed id -> how many of those its earlier passes had
    closing:SEED    string  the worker that is counting that seed's pass
    lacking:SEED    zset    worker -> when it has last found that it lacks the seed's folder
    job:ID          string  JSON of a job's options
    job:ID:hosts    set     the hosts that have given it cookies
    job:ID:links    zset    the links that it lists
    turn:WORK       string  the process that publishes, or queues tasks, just now
    login:SESSION   string  when the session logged in, or why it could not
    storage:SESSION string  JSON of what its login has left in the browser
    withheld        hash    request key -> a stored entry with its form, body or headers
    lock            string  its owner, while a worker joins or leaves, or the crawl is rebuilt

Under `NAME:{N}:`, one slot for each partition N:

    counts          hash    queued, admitted, done; the last Bloom layer's fill; clock and skew;
                            the crawl's id, and the last task and steering that it has heard of
    open            hash    seed id -> its entries here, unless they are set aside (see hosts.lua)
    quiet           hash    seed id -> when the last of those went
    missing         set     hashes of URLs that a later pass has queued, until they are stored
    passed:SEED     set     hashes of other seeds' records that this seed's pass has gone through,
                            or of all that a job has queued
    layers          list    "blocks bits hashes capacity" of each Bloom layer
    bloom:L:S       string  shard S of layer L
    ready           zset    host -> when it may be fetched; only hosts with work and a free slot
    untried, slow   zset    the same, for hosts that have not proven to be quick and well
    address:IP      zset    holder -> the end of its slot on that address
    sizes           zset    host -> entries in its queue's lists
    host:HOST       hash    its pace and back-off (see hosts.lua)
    work:HOST       hash    seed id -> its entries that are queued, leased or wait for a retry
    paces:HOST      zset    seed id -> its pace, for the seeds in work:HOST
    ranks:HOST      zset    the ranks that have entries; the lowest goes first
    queue:RANK:HOST list    entries
    shelf:SHELF     zset    the blocks that hold further entries (see shelves.lua)
    block_bytes     hash    block -> its bytes, unless they are in the store
    packed          zset    host -> entries on its shelf
    wanted          zset    shelf -> when a worker should bring entries back from it
    retries         zset    ticket -> when it returns to its queue
    leases          zset    lease -> its end
    leased          hash    lease -> ticket, which is "rank\\nhost\\nentry"
    slots           hash    lease -> when it took its host's slot, until the download ends
    parked          hash    label -> entries parked; omissions.py lists the kinds of label
    parked:LABEL    list    tickets
    patterns        hash    id -> text, of the patterns judged to be traps or views
    holds           hash    label -> what is paused or dropped (see holds.lua)
    spent           set     seeds that have used up max_pages
    barren:HOST     hash    pattern id -> how long its pages have added nothing
    novel:HOST      string  4-byte fingerprints of what the host's latest pages added
    cookies:HOST    hash    cookie -> JSON; both start with "SESSION " if that has credentials
    robots:ORIGIN   string  robots.txt
"""

import re
from zlib import crc32


class Keys:
    """The prefixes of a crawl's keys."""

    def __init__(self, name: str, partitions: int = 1) -> None:
        self.crawl = f"{name}:{{crawl}}:"
        self.events = f"{name}:events"
        self.partitions = [f"{name}:{{{number}}}:" for number in range(partitions)]
        self.pattern = re.sub(r"[\\*?\[\]]", r"\\\g<0>", name) + ":{*"

    def partition(self, host: str) -> str:
        """Returns the prefix of the keys of the partition that `host` lives in."""
        return self.partitions[crc32(host.encode()) % len(self.partitions)]


def taken(seeds_key: str) -> str:
    return _beside(seeds_key, "taken")


def waiting_options(seeds_key: str) -> str:
    return _beside(seeds_key, "options")


def _beside(key: str, name: str) -> str:
    """Returns a key in the same Cluster slot."""
    return f"{key}:{name}" if re.search(r"\{[^}]+\}", key) else f"{{{key}}}:{name}"
