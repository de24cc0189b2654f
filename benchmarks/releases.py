"""This tree beside earlier commits, in turns: their speed, and whether their records are the same.

bin/python -m benchmarks.releases small|manuals|records COMMIT...
TURNS sets the number of turns. For `small`, TREES may name the servers and WORKERS their number.
"""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from statistics import median

from benchmarks import measure
from benchmarks.ftp import FILES
from tests.support import servers, trees
from tests.support.crawls import Driver
from tests.support.ftp import write_tree
from tests.support.processes import ROOT, wait_for

TURNS = int(os.environ.get("TURNS", 5))
TREES = "vsftpd", "openssh", "samba", "nginx", "nginx-dav"
MANUALS = servers.POSTGRES_MANUAL, servers.PYTHON_MANUAL


@contextmanager
def checkout(commit):
    with measure.scratch() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "crawler"], check=True)
        yield folder


@contextmanager
def crawling(code, seed, workers=1, **settings):
    """Gives the workers and their store. It reads Redis directly, which upgrades nothing."""
    with measure.fresh_redis() as redis, Driver(redis.folder, redis.url) as crawl:
        crawl.settings |= {"PYTHONPATH": code, "MAX_IDLE_TIME_BEFORE_CLOSE": 2, **settings}
        redis.client.hset(crawl.settings["CRAWL_NAME"] + ":{crawl}:meta", "paused", 1)
        redis.client.lpush(crawl.settings["CRAWL_NAME"] + ":start_urls", json.dumps(seed))
        started = [crawl.start("crawl", "sites", module="scrapy", cwd=code) for _ in range(workers)]
        wait_for(lambda: all("has joined" in worker.log for worker in started))
        redis.client.hdel(crawl.settings["CRAWL_NAME"] + ":{crawl}:meta", "paused")
        with closing(sqlite3.connect(redis.folder / "crawl-data/crawl.sqlite")) as store:
            wait_for(lambda: store.execute("SELECT 1 FROM sqlite_master").fetchone())
            yield started, store, crawl


def files_a_second(code, served, workers):
    seed = {"url": f"{served.url}/", **served.options}
    with crawling(code, seed, workers, **served.settings) as (_, store, _):
        ask = "SELECT count(*), min(fetched_at) FROM records WHERE kind = 'file'"
        while store.execute("SELECT max(id) FROM records").fetchone()[0] != len(FILES) + 21:
            time.sleep(0.02)
        ended, [(count, began)] = time.time(), store.execute(ask)
        assert count == len(FILES)
        return count / (ended - began)


def cpu_a_page(code, url):
    """Of the worker, less that of a one-page crawl."""
    runs = []
    for depth in (0, 99):
        seed = {"url": url, "depth": depth, "allow": r"\.html$"}
        with crawling(code, seed, CONCURRENT_REQUESTS_PER_DOMAIN=16) as ([worker], store, _):
            cpu = measure.finish(worker)[0]
            runs.append(
                measure.Run(store.execute("SELECT count(*) FROM records").fetchone()[0], cpu)
            )
    return runs[1].per_page(runs[0])


def in_turns(title, codes, figure):
    turns = [[figure(code) for code in codes.values()] for _ in range(TURNS)]
    medians = list(map(median, zip(*turns, strict=True)))
    figures = (
        f"{name} {each:.2f} ({medians[0] / each:.2f})"
        for name, each in zip(codes, medians, strict=True)
    )
    print(f"{title}:", "; ".join(figures), flush=True)


def records(code, *arguments, **settings):
    """Without the fields that depend on when, where and in which order they were fetched."""
    with measure.fresh_redis() as redis, Driver(redis.folder, redis.url) as crawl:
        crawl.settings |= {"PYTHONPATH": code, **settings}
        crawl.command(*arguments, "--dir", "d")
        exported = crawl.export("--dir", "d")
    varying = {"fetched_at", "path", "referrer", "depth", "duplicate_of"}
    varying |= (
        {"modified", "sha256"} if arguments == ("demo",) else set()
    )  # It makes its files anew.
    kept = (
        {name: value for name, value in each.items() if name not in varying} for each in exported
    )
    return {re.sub(r"127\.0\.0\.1:\d+", "", json.dumps(each, sort_keys=True)) for each in kept}


def compare_records(title, codes, *arguments, **settings):
    own, *others = (records(code, *arguments, **settings) for code in codes.values())
    for name, other in zip(list(codes)[1:], others, strict=True):
        print(f"{title}: {len(own)} records, {len(own ^ other)} unlike those of {name}", flush=True)
        print(*(f"  {text[:600]}\n" for text in sorted(own ^ other)[:2]), end="")


def main(what, *commits):
    with ExitStack() as stack:
        codes = {"this tree": ROOT} | {c: stack.enter_context(checkout(c)) for c in commits}
        folder = stack.enter_context(servers.public_folder())
        root = write_tree(folder / "root", FILES)
        if what == "records":
            compare_records("demo", codes, "demo")
            shutil.copytree(ROOT.parent / "shared/documents", root / "文档")
        for manual in MANUALS if what != "small" else ():
            with servers.nginx(folder, manual) as (base, _):
                if what == "records":
                    compare_records(manual, codes, "run", f"{base}/index.html")
                else:
                    figure = partial(cpu_a_page, url=f"{base}/index.html")
                    in_turns(f"{manual}, ms a page", codes, figure)
        for name in os.environ.get("TREES", " ".join(TREES)).split() if what != "manuals" else ():
            with trees.SERVERS[name](root) as served:
                if what == "records":
                    seed = json.dumps({"url": f"{served.url}/", **served.options})
                    compare_records(name, codes, "run", seed, **served.settings)
                else:
                    workers = int(os.environ.get("WORKERS", 1))
                    figure = partial(files_a_second, served=served, workers=workers)
                    in_turns(f"{name}, files a second", codes, figure)


if __name__ == "__main__":
    main(*sys.argv[1:])
