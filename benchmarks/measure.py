"""One crawl, measured: the CPU of all its processes, Redis included, and its worker's memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from crawler.config import Config
from crawler.seeds.changes import split_secrets
from crawler.store.crawls import StoredCrawl
from crawler.store.records import Store
from crawler.store.seeds import StoredSeed, StoredSeeds
from tests.support import servers
from tests.support.crawls import Driver
from tests.support.processes import ROOT, program

CONCURRENCY = 16
PEERS = ROOT / "benchmarks/peers"
CRAWLEE = ROOT / ".tools/crawlee/bin/python"


class Run(NamedTuple):
    pages: int
    cpu: float  # Seconds, with Redis's.
    redis_cpu: float = 0
    round_trips: int = 0
    peak_mb: float = 0
    slowest_script_ms: float = 0

    def per_page(self, baseline):
        """Milliseconds of CPU, less what a one-page crawl costs."""
        return 1000 * (self.cpu - baseline.cpu) / (self.pages - baseline.pages)


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="crawler-benchmark-") as name:
        yield Path(name)


@contextmanager
def fresh_redis():
    """Append-only for every contender, as the crawler's own is."""
    options = "--appendonly", "yes", "--save", "", "--slowlog-log-slower-than", 1000
    with (
        scratch() as folder,
        servers.Redis(folder, *options, "--slowlog-max-len", 100_000) as redis,
    ):
        yield redis


def slowest_script_ms(redis):
    entries = redis.client.slowlog_get(100_000)
    return (
        max((e["duration"] for e in entries if e["command"].startswith(b"EVAL")), default=0) / 1000
    )


def finish(process):
    """The CPU seconds and peak megabytes of a process and the children it has waited for."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def _with_redis(redis, pages, cpu, peak_mb):
    info = redis.client.info()
    own = sum(info[f"used_cpu_{part}"] for part in ("sys", "user", "sys_children", "user_children"))
    # Redis writes once for each batch of commands that it answers.
    return Run(
        pages, cpu + own, own, info["total_writes_processed"], peak_mb, slowest_script_ms(redis)
    )


def ours(seed, *flags):
    """`scrapy crawl sites` with its defaults, less the delay, and storing in SQLite."""
    with fresh_redis() as redis, Driver(redis.folder, redis.url) as crawl:
        crawl.settings |= {
            "CONCURRENT_REQUESTS": CONCURRENCY,
            "CONCURRENT_REQUESTS_PER_DOMAIN": CONCURRENCY,
            "MAX_IDLE_TIME_BEFORE_CLOSE": 1,
        }
        crawl.push(seed)
        usage = finish(crawl.start("crawl", "sites", *flags, module="scrapy", cwd=ROOT))
        with closing(Store(Config.load(crawl.settings))) as store:
            return _with_redis(redis, store.counts()["page"], *usage)


def our_run(seed):
    """`crawler run`, which also builds the search index and marks duplicates."""
    with fresh_redis() as redis, Driver(redis.folder, redis.url) as crawl:
        crawl.settings |= dict.fromkeys(
            ("CONCURRENT_REQUESTS", "CONCURRENT_REQUESTS_PER_DOMAIN"), CONCURRENCY
        )
        usage = finish(crawl.start("run", json.dumps(seed)))
        with closing(Store(Config.load(crawl.settings))) as store:
            return _with_redis(redis, store.counts()["page"], *usage)


def textbook(url, follow, *flags):
    """`follow` is a regular expression that keeps the spider on our own servers."""
    with fresh_redis() as redis, Driver(redis.folder, redis.url) as crawl:
        redis.client.lpush("textbook:start_urls", f'{{"url": "{url}"}}')
        options = (
            f"-sREDIS_URL={redis.url}",
            f"-sCONCURRENT_REQUESTS={CONCURRENCY}",
            f"-afollow={follow}",
        )
        spider = crawl.start(
            "runspider",
            PEERS / "textbook.py",
            *options,
            *flags,
            "-o",
            "items.jsonl",
            module="scrapy",
        )
        usage = finish(spider)
        return _with_redis(
            redis, len((redis.folder / "items.jsonl").read_bytes().splitlines()), *usage
        )


def crawlee(url, follow):
    with scratch() as folder, (folder / "count").open("w") as count:
        command = [CRAWLEE, PEERS / "crawlee_parsel.py", url, follow, str(CONCURRENCY)]
        cpu, peak_mb = finish(subprocess.Popen(command, stdout=count, cwd=folder))
        return Run(int((folder / "count").read_text()), cpu, peak_mb=peak_mb)


def wget2(url, recursive):
    with scratch() as folder:
        options = [
            "--recursive",
            "--level=0",
            "--follow-tags=a/href",
            "--accept=*.html",
        ] * recursive
        cpu, peak_mb = finish(subprocess.Popen([program("wget2"), "-q", *options, url], cwd=folder))
        return Run(len(list(folder.rglob("*.html"))), cpu, peak_mb=peak_mb)


def compare(contenders, rounds):
    """Each contender is a function of whether to crawl it all. They take turns; medians count."""
    results = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, crawl in contenders.items():
            baseline, whole = crawl(False), crawl(True)
            results[name].append((whole.per_page(baseline), whole, baseline))
    own = median(cost for cost, *_ in results["crawler"])
    for name, runs in results.items():
        cost, run, baseline = sorted(runs)[len(runs) // 2]
        print(
            f"  {name:13} {run.pages:7,} pages  {cost:6.2f} ms a page "
            f"({min(runs)[0]:.2f} to {max(runs)[0]:.2f})  {cost / own:5.2f} times ours  "
            f"Redis {1000 * (run.redis_cpu - baseline.redis_cpu) / run.pages:.2f} ms, "
            f"{run.round_trips / run.pages:.2f} round trips a page",
            flush=True,
        )


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def rounds(default=3):
    return int(sys.argv[1]) if sys.argv[1:] else default


def store_seeds(store, seeds):
    """Writes seeds to the store, and asks for no pass."""
    rows = {seed.id: StoredSeed.of(seed, *split_secrets(seed), "") for seed in seeds}
    with StoredCrawl(store).change() as state:
        StoredSeeds(store).save(state, list(rows.values()))
