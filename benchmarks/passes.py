"""Passes: what an unchanged page costs, a soak, a large pass in a small Redis, and WordPress.

bin/python -m benchmarks.passes [unchanged|soak|large|large-seeds|wordpress]...
The large ones need root. benchmarks/debian_apps.py names the packages for WordPress.
"""

import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from itertools import count, islice
from pathlib import Path
from statistics import median

from benchmarks import corpus, debian_apps, measure, pages
from crawler import Crawl, urls
from crawler.config import Config
from crawler.entries import Entry
from crawler.items import Record
from crawler.seeds.seed import Seed
from crawler.store.records import Store
from tests.support import servers
from tests.support.crawls import Driver, assert_clean
from tests.support.ftp import ftp_server, write_tree
from tests.support.network import own_network
from tests.support.processes import ROOT, wait_for
from tests.support.site import page, prose

SEEDS, PASSES = 200, 50
HOSTS, SMALL_REDIS, REDIS_FOR_SEEDS = 50_000, "8mb", "13mb"  # So many seeds take 5 MB.


def cpu_of_a_pass(crawl, redis, seed):
    """Of a worker and Redis, from its start until it has been idle for a second."""
    before = redis.client.info()
    crawl.push(seed)
    cpu = measure.finish(crawl.start("crawl", "sites", module="scrapy", cwd=ROOT))[0]
    after = redis.client.info()
    return cpu + sum(after[name] - before[name] for name in ("used_cpu_sys", "used_cpu_user"))


def unchanged(stack):
    folder = stack.enter_context(servers.public_folder())
    real = [case for case in corpus.cases() if case.is_held_out and len(case.body) <= 200_000]
    roots = {
        "real pages": pages.write_site(folder / "site", real),
        "PostgreSQL manual": servers.POSTGRES_MANUAL,
    }
    for name, root in roots.items():
        costs = {}
        with servers.nginx(folder, root) as (base, _):
            for depth in (0, 99) * 3:
                with measure.fresh_redis() as redis, Driver(redis.folder, redis.url) as crawl:
                    crawl.settings |= {
                        "MAX_IDLE_TIME_BEFORE_CLOSE": 1,
                        "CONCURRENT_REQUESTS_PER_DOMAIN": 16,
                    }
                    seed = {
                        "url": f"{base}/index.html",
                        "depth": depth,
                        "allow": r"\.html$",
                        "robots_meta": False,
                    }
                    both = [
                        cpu_of_a_pass(crawl, redis, each)
                        for each in (seed, seed | {"recrawl": True})
                    ]
                    costs.setdefault(depth, []).append(both)
                    fetched = crawl.events()[0]["new"]
        first, again = (
            1000
            * (median(run[n] for run in costs[99]) - median(run[n] for run in costs[0]))
            / (fetched - 1)
            for n in (0, 1)
        )
        print(
            f"{name}: {first:.2f} ms at first, {again:.2f} unchanged ({again / first:.2f})",
            flush=True,
        )


def soak(stack):
    """After each five passes, ten seeds are forgotten, ten are added, and ten pages are edited.

    Every other seed is a tree on vsftpd.
    """
    folder, redis = (
        stack.enter_context(servers.public_folder()),
        stack.enter_context(measure.fresh_redis()),
    )
    root, crawl = folder / "root", stack.enter_context(Driver(redis.folder, redis.url))
    root.mkdir()
    base, _ = stack.enter_context(servers.nginx(folder, root))
    ftp = stack.enter_context(ftp_server("vsftpd", root))
    crawl.settings |= {"EVENTS_KEPT": 1000, "CONCURRENT_REQUESTS_PER_DOMAIN": 16}
    [worker], library = crawl.add_workers(), stack.enter_context(Crawl(settings=crawl.settings))
    store, numbers, living = (
        stack.enter_context(closing(Store(Config.load(crawl.settings)))),
        count(),
        [],
    )

    def url_of(n):
        return f"{ftp}/{n}/" if n % 2 else f"{base}/{n}/index.html"

    def add(seeds):
        for n in islice(numbers, seeds):
            texts = {
                "index.html": page("a.html", "b.txt", text=prose(n)),
                "a.html": page(text=prose(-n)),
                "b.txt": prose([n]),
            }
            write_tree(root / str(n), {name: text.encode() for name, text in texts.items()})
            living.append(n)
            crawl.push({"url": url_of(n), "scope": "path", "every": "1s", "tag": f"job-{n}"})

    def passes_done():
        """By the seeds that stay."""
        sql = (
            "SELECT max(number) AS n FROM passes JOIN seeds ON seeds.id = seed_id "
            "WHERE tag = 'job-0' AND state = 'finished'"
        )
        return store.db.query(sql)[0]["n"] or 0

    add(SEEDS)
    for done in range(5, PASSES + 1, 5):
        wait_for(lambda done=done: passes_done() >= done, seconds=600)
        keys = redis.client.keys()
        in_redis = sum(
            redis.client.memory_usage(key, samples=0) or 0 for key in keys if b":bloom:" not in key
        )
        resident = int(Path(f"/proc/{worker.pid}/statm").read_text().split()[1]) * 4096
        [size] = store.db.query(
            "SELECT (page_count - freelist_count) * page_size AS n "
            "FROM pragma_page_count, pragma_page_size, pragma_freelist_count"
        )
        files = sum(path.is_file() for path in (crawl.folder / "crawl-data/files").rglob("*"))
        print(
            f"pass {done}: Redis {in_redis / 1e3:.0f} KB beside its filter, "
            f"worker {resident / 1e6:.0f} MB, "
            f"store {size['n'] / 1e3:.0f} KB, {files} files",
            flush=True,
        )
        for _ in range(10):
            library.forget(url_of(living.pop(SEEDS // 2)))
        add(10)
        for n in living[:10]:
            (root / f"{n}/a.html").write_text(page(text=f"{prose(-n)} {'edit ' * done}"))
    assert_clean(worker.log)


def large(stack, has_many_seeds=False):
    """The store has 100,000 records of 50,000 hosts, under one seed or under one for each host."""
    stack.enter_context(own_network())
    folder = stack.enter_context(servers.public_folder())
    root = write_tree(
        folder / "root", {name: page(text=name).encode() for name in ("a.html", "b.html")}
    )
    base, requests = stack.enter_context(servers.nginx(folder, root, "0.0.0.0"))
    limit = REDIS_FOR_SEEDS if has_many_seeds else SMALL_REDIS
    redis = stack.enter_context(servers.Redis(folder, "--save", "", "--maxmemory", limit))
    crawl = stack.enter_context(Driver(folder, redis.url))
    crawl.settings |= {"BLOOM_CAPACITY": 2 * HOSTS, "ROBOTSTXT_OBEY": False}
    store = stack.enter_context(closing(Store(Config.load(crawl.settings)).open()))
    sites = [base.replace("0.0.0.0", f"127.1.{n // 250}.{n % 250 + 1}") for n in range(HOSTS)]
    only = Seed.parse(f"{sites[0]}/a.html", {"scope": "any"})
    for start in range(0, HOSTS, 500):
        some = {
            site: Seed.parse(f"{site}/a.html") if has_many_seeds else only
            for site in sites[start : start + 500]
        }
        measure.store_seeds(store, some.values())
        store.write(
            _record(f"{site}/{name}.html", seed) for site, seed in some.items() for name in "ab"
        )
    started, running, most = time.monotonic(), crawl.start("recrawl"), 0
    while running.poll() is None:
        most = max(most, redis.client.info("memory")["used_memory"])
        time.sleep(1)
    statuses = Counter(status for status, _ in requests())
    print(
        f"{dict(statuses)} in {time.monotonic() - started:.0f} s; "
        f"Redis had at most {most / 2**20:.1f} MiB"
    )
    print(*running.log.splitlines()[-7:], sep="\n", flush=True)


def _record(url, seed):
    record = Record(
        kind="page",
        url=url,
        status=200,
        title="A page",
        content=urls.file_name(url),
        hrefs=[],
        depth=1,
    )
    record.entry, record.time, record.seed = (
        Entry(url, seed.id, 1, seed.url, is_private=True),
        1,
        seed,
    )
    return record


def wordpress(stack):
    """A new post, a notice of maintenance with status 200, and then 403 for everything."""
    folder, redis = (
        stack.enter_context(servers.public_folder()),
        stack.enter_context(measure.fresh_redis()),
    )
    url, publish, answer_all = stack.enter_context(debian_apps.wordpress(folder))
    crawl = stack.enter_context(Driver(redis.folder, redis.url))
    print(crawl.command("run", url).splitlines()[0])
    for title, event in {
        "nothing": lambda: None,
        "a new post": lambda: publish("Flood warning"),
        "maintenance": lambda: answer_all(200),
        "403": lambda: answer_all(403),
        "all is well again": lambda: answer_all(None),
    }.items():
        event()
        crawl.command("recrawl")
        last = crawl.events()[-1]
        print(
            f"{title}:",
            *(f"{last[n]} {n}," for n in ("new", "changed", "gone", "failed")),
            last["error"],
        )
        for change in crawl.changes("--since", last["since"]):
            print(
                f"  {change['change']} {change['url']} {str(change.get('diff', ''))[:150]}",
                flush=True,
            )


if __name__ == "__main__":
    parts = {each.__name__: each for each in (unchanged, soak, large, wordpress)}
    parts["large-seeds"] = lambda stack: large(stack, has_many_seeds=True)
    for part in sys.argv[1:] or parts:
        with ExitStack() as stack:
            parts[part](stack)
