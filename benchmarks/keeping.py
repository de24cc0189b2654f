"""What a crawl costs to keep: an unchanged tree, the store's size, commits and connections.

bin/python -m benchmarks.keeping [trees|size|commits|connections]...
TREES names the servers, FILES and FOLDERS size the tree, and TURNS says how often each is run.
"""

import multiprocessing
import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from benchmarks import corpus, measure, pages
from benchmarks import trees as tree_benchmark
from crawler.config import Config
from crawler.store.records import Store
from crawler.store.search import catchup
from tests.store.conftest import record
from tests.support import servers
from tests.support import trees as tree_servers
from tests.support.crawls import Driver, assert_clean
from tests.support.distance import far_away
from tests.support.ftp import write_tree
from tests.support.processes import wait_for
from tests.support.site import Site, prose, tree_of_pages

FILES, FOLDERS = int(os.environ.get("FILES", 20_000)), int(os.environ.get("FOLDERS", 100))
SERVERS = os.environ.get("TREES", "vsftpd openssh samba nginx nginx-dav").split()
MILLISECONDS, WRITING_SECONDS, WORKERS = 6, 8, 50


def _cpu_of(process):
    """With that of its parsers, which end only when it does."""
    children = Path(f"/proc/{process.pid}/task").glob("*/children")
    pids = [process.pid, *(pid for path in children for pid in path.read_text().split())]
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(own[11]) + int(own[12]) for own in fields) / os.sysconf("SC_CLK_TCK")


def trees(stack):
    """A running worker and its Redis, from the request for a pass to that pass's event."""
    folder = stack.enter_context(servers.public_folder())
    files = {f"{n % FOLDERS}/{n}.txt": prose(n, 300).encode() for n in range(FILES)}
    write_tree(folder / "root/tree", files)
    for name in SERVERS:
        with (
            tree_servers.SERVERS[name](folder / "root") as served,
            measure.fresh_redis() as redis,
            Driver(redis.folder, redis.url) as crawl,
            measure.scratch() as copy,
        ):
            crawl.settings |= served.settings
            [worker] = crawl.add_workers()
            command = tree_benchmark.peer_command(served, "tree", copy)

            def ours(number, seed, crawl=crawl, redis=redis, worker=worker):
                before, server = _cpu_of(worker), redis.client.info("cpu")
                crawl.push(seed)
                stream = crawl.frontier.keys.events
                last = redis.client.xrevrange(stream, count=1) if number > 1 else [("0",)]
                while not redis.client.xread({stream: last[0][0]}, block=2000):
                    pass
                after = redis.client.info("cpu")
                in_redis = sum(after[n] - server[n] for n in ("used_cpu_sys", "used_cpu_user"))
                return _cpu_of(worker) - before + in_redis

            seed = {"url": f"{served.url}/tree/", **served.options}
            ours(1, seed)
            subprocess.run(command, check=True)
            turns = [
                (
                    ours(2 + n, seed | {"recrawl": True}),
                    measure.finish(subprocess.Popen(command))[0],
                )
                for n in range(tree_benchmark.TURNS)
            ]
            assert [(e["new"], e["changed"], e["failed"]) for e in crawl.events()] == [
                (FILES, 0, 0),
                *[(0, 0, 0)] * len(turns),
            ]
        own, peer = (1000 * median(each) / FILES for each in zip(*turns, strict=True))
        print(
            f"{name:10} an unchanged file: {own:.3f} ms, {Path(command[0]).name} {peer:.3f} ms "
            f"({own / peer:.1f} times)",
            flush=True,
        )


def size(stack):
    """The real pages of `pages`, indexed and with their duplicates marked, less an empty store."""
    folder = stack.enter_context(servers.public_folder())
    real = [case for case in corpus.cases() if case.is_held_out and len(case.body) <= 200_000]
    base, _ = stack.enter_context(servers.nginx(folder, pages.write_site(folder / "site", real)))
    postgres = stack.enter_context(servers.Postgres())
    for url in (None, postgres.new_database()):
        with measure.fresh_redis() as redis, Driver(redis.folder, redis.url) as crawl:
            crawl.settings["STORE_URL"] = url
            store = crawl.enter_context(closing(Store(Config.load(crawl.settings)).open()))
            empty = _bytes_by_table(store)
            crawl.command("run", f"{base}/index.html", "--allow", r"\.html$", "--no-robots-meta")
            for goal in (catchup.SEARCHABLE, catchup.MARKED):
                list(catchup.catch_up(store, goal))
            count, full = store.counts()["page"], _bytes_by_table(store)
            each = {name: (n - empty.get(name, 0)) / count / 1000 for name, n in full.items()}
            parts = (f"{name} {kb:.1f}" for name, kb in each.items() if kb > 0.25)
            print(f"{store.db.dialect}: {sum(each.values()):.1f} KB a page:", ", ".join(parts))


def _bytes_by_table(store):
    if store.db.dialect == "sqlite":
        sql = "SELECT name, sum(pgsize) AS n FROM dbstat GROUP BY 1 UNION ALL SELECT 'free', "
        sql += "freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
    else:
        store.db.query("VACUUM")  # As autovacuum would.
        sql = "SELECT relname AS name, pg_table_size(oid) AS n FROM pg_class "
        sql += "WHERE relnamespace = 'public'::regnamespace"
    return {row["name"]: row["n"] for row in store.db.query(sql)}


def commits(stack):
    """Each writer is a process that commits one page at a time. A reader follows the log."""
    postgres = stack.enter_context(servers.Postgres())
    port, _ = stack.enter_context(far_away(postgres.port, MILLISECONDS))
    rates = {}
    for writers in (1, 4, 16, 50):
        near = postgres.new_database()
        store = stack.enter_context(closing(Store(Config.load({"STORE_URL": near})).open()))
        far = near.replace(f":{postgres.port}/", f":{port}/")
        seen, until = [], time.time() + WRITING_SECONDS
        with multiprocessing.get_context("fork").Pool(writers) as pool:
            counts = pool.starmap_async(_write, [(far, n, until) for n in range(writers)], 1)
            while not counts.ready() or len(seen) < sum(counts.get()):
                sql = "SELECT number FROM changes WHERE crawl = ? AND number > ? ORDER BY 1"
                seen += (r["number"] for r in store.db.query(sql, store.crawl, len(seen)))
                assert seen == list(range(1, len(seen) + 1)), "a cursor has skipped a change"
                time.sleep(0.05)
        rates[writers] = len(seen) / WRITING_SECONDS
        print(f"{writers} writers: {rates[writers]:.0f} a second ({rates[writers] / rates[1]:.1f})")


def _write(url, writer, until):
    store, count = Store(Config.load({"STORE_URL": url})), 0
    while time.time() < until:
        store.write([record(f"/{writer}/{count}", prose(count))])
        count += 1
    return count


def connections(stack):
    """Fifty workers crawl a site into a PostgreSQL with its default settings."""
    postgres = stack.enter_context(servers.Postgres())
    redis = stack.enter_context(measure.fresh_redis())
    crawl = stack.enter_context(Driver(redis.folder, redis.url))
    crawl.settings |= {"STORE_URL": postgres.new_database(), "CONCURRENT_REQUESTS_PER_DOMAIN": 50}
    store = stack.enter_context(closing(Store(Config.load(crawl.settings)).open()))
    site, most = stack.enter_context(Site(tree_of_pages(5000, fan=50))), 0
    for _ in range(WORKERS // 5):
        crawl.add_workers(5)
    crawl.push(f"{site.url}/0")

    def has_ended():
        nonlocal most
        sql = "SELECT count(*) - 1 AS n FROM pg_stat_activity WHERE datname = current_database()"
        most = max(most, store.db.query(sql)[0]["n"])
        return crawl.events()

    wait_for(has_ended, seconds=600)
    assert crawl.status()["records"] == {"page": 5000}
    for worker in crawl.workers:
        assert_clean(worker.log)
    print(f"{WORKERS} workers have had at most {most} connections")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (trees, size, commits, connections)}
    for part in sys.argv[1:] or parts:
        with ExitStack() as stack:
            parts[part](stack)
