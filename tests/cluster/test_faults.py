"""Three workers crawl a site and an FTP tree while something breaks.

FAULT_PAGES=2000 runs the full form. FAULT_SEED picks the moment and the victim.
"""

import json
import os
import random
import signal
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest

from crawler import urls
from crawler.config import Config
from crawler.errors import Outage
from crawler.store.records import Store
from tests.passes.conftest import counts
from tests.support import servers
from tests.support.crawls import Driver
from tests.support.ftp import ftp_server, write_tree
from tests.support.processes import wait_for
from tests.support.servers import succeeds
from tests.support.site import prose, tree_of_pages

PAGES = int(os.environ.get("FAULT_PAGES", 500))
FILES = {f"d{n % 7}/e{n % 3}/{n}.txt": prose(n).encode() for n in range(PAGES // 5)}
DURABLE = "--appendonly", "yes", "--save", ""


@pytest.fixture
def dice(request):
    return random.Random(f"{os.environ.get('FAULT_SEED', 0)} {request.node.name}")


@pytest.fixture(params=["sqlite", "postgresql and a cluster"])
def setup(request, tmp_path, stack):
    """Gives the nodes of a Redis that no other test uses, and the settings of a store."""
    if request.param == "sqlite":
        return [stack.enter_context(servers.Redis(tmp_path, *DURABLE))], {}
    nodes = stack.enter_context(servers.redis_cluster(tmp_path, *DURABLE))
    return nodes, {"STORE_URL": request.getfixturevalue("postgres").new_database()}


@pytest.fixture
def survives(tmp_path, stack, serve, ftp_root, dice):
    def survives(redis_url, fault, **settings):
        crawl = stack.enter_context(Driver(tmp_path, redis_url))
        crawl.settings |= {"LEASE_SECONDS": 4, **settings}
        site = serve(tree_of_pages(PAGES), latency=0.02)
        ftp = stack.enter_context(ftp_server("pyftpdlib", write_tree(ftp_root, FILES)))
        crawl.add_workers(3)
        crawl.push(f"{site.url}/0", {"url": ftp, "delay": 0.01})
        crawl.wait_until_done(dice.randrange(PAGES // 20, PAGES // 5))
        ended = fault(crawl, dice.choice(crawl.workers))
        # A Redis that has lost its queue looks drained until a worker has noticed.
        wait_for(succeeds(lambda: not has_open_pass(crawl), Outage), "the passes to end", 300)
        crawl.wait_until_drained()

        pages, files = crawl.records("page"), crawl.records("file")
        assert sorted(page["url"] for page in pages) == sorted(
            f"{site.url}/{n}" for n in range(PAGES)
        )
        assert sorted(f["sha256"] for f in files) == sorted(
            sha256(d).hexdigest() for d in FILES.values()
        )
        assert crawl.records("failure") == []
        assert {seed["url"]: counts(seed["pass"]) for seed in crawl.seeds()} == {
            f"{site.url}/0": (PAGES, 0, 0, 0),
            f"{ftp}/": (len(FILES), 0, 0, 0),
        }
        print(f"fetched again: {len(site.fetched) - PAGES} of {PAGES}")
        others = [worker for worker in crawl.workers if worker is not ended]
        pulse = servers.succeeds(crawl.frontier.pulse, Exception)
        well = {worker.pid for worker in others}
        wait_for(
            lambda: (now := pulse()) and {w["pid"] for w in now.workers if not w["problem"]} >= well
        )
        for worker in others:
            worker.terminate()
        assert [worker.wait(60) for worker in others] == [0] * len(others)
        assert all("Traceback" not in worker.log for worker in others), others[0].log[-3000:]
        return crawl

    return survives


def has_open_pass(crawl):
    with closing(Store(Config.load(crawl.settings)).open()) as store:
        return bool(store.db.query("SELECT 1 FROM passes WHERE state <> 'finished'"))


def complaint(crawl, words):
    wait_for(lambda: any(words in worker.log for worker in crawl.workers), f"{words!r} in a log")


def crash(crawl, redis, loses_writes):
    [log] = redis.folder.glob("appendonlydir/*.incr.aof")
    synced = log.stat().st_size
    crawl.wait_until_done(crawl.frontier.tally().done + 30)
    redis.kill()
    if loses_writes:  # As a power cut would.
        os.truncate(log, synced)
    complaint(crawl, "is away")
    redis.start()


def test_kill_9(survives, redis_server):
    survives(redis_server.url, lambda crawl, victim: victim.kill() or victim)


def test_sigterm(survives, redis_server):
    def fault(crawl, victim):
        victim.terminate()
        assert victim.wait(60) == 0
        return victim

    survives(redis_server.url, fault)


def test_sigstop_past_the_lease(survives, redis_server, postgres):
    def fault(crawl, victim):
        victim.send_signal(signal.SIGSTOP)
        wait_for(
            lambda: victim.pid not in [worker["pid"] for worker in crawl.frontier.pulse().workers]
        )
        victim.send_signal(signal.SIGCONT)

    survives(redis_server.url, fault, STORE_URL=postgres.new_database())


def test_workers_joining(survives, redis_server):
    survives(redis_server.url, lambda crawl, _: crawl.add_workers(2) and None)


@pytest.mark.parametrize("loses_writes", [False, True])
def test_redis_killed_and_restarted(survives, tmp_path, stack, loses_writes):
    redis = stack.enter_context(servers.Redis(tmp_path, *DURABLE))
    survives(redis.url, lambda crawl, _: crash(crawl, redis, loses_writes))


def test_redis_out_of_memory(survives, tmp_path, stack):
    redis = stack.enter_context(servers.Redis(tmp_path, *DURABLE))

    def fault(crawl, _):
        redis.client.config_set("maxmemory", 1)
        complaint(crawl, "out of memory")
        wait_for(lambda: "out of memory" in crawl.command("status"))  # From the next heartbeat on.
        redis.client.config_set("maxmemory", 0)

    survives(redis.url, fault)


def test_sentinel_failover(survives, tmp_path, stack):
    url, primary, replica = stack.enter_context(servers.redis_sentinel(tmp_path))
    survives(url, lambda crawl, _: primary.kill())
    assert replica.client.info()["role"] == "master"


def test_postgres_restarted(survives, redis_server, stack):
    postgres = stack.enter_context(servers.Postgres())

    def fault(crawl, _):
        postgres.stop()
        complaint(crawl, "cannot use the store")
        postgres.start()

    survives(redis_server.url, fault, STORE_URL=postgres.new_database())


@pytest.mark.parametrize(
    ("setup", "lost"),
    [
        ("sqlite", "all"),
        ("postgresql and a cluster", "all"),
        ("postgresql and a cluster", "the node with the queue"),
        ("postgresql and a cluster", "the node with the seeds"),
    ],
    indirect=["setup"],
)
def test_redis_flushed(survives, setup, lost):
    nodes, settings = setup

    def flush(crawl, _):
        host = urls.host(wait_for(lambda: crawl.records("page"))[0]["url"])
        pattern = {"all": "*", "the node with the queue": f"*:host:{host}"}.get(lost, "*:seeds")
        for node in [node for node in nodes if node.client.keys(pattern)]:
            node.client.flushall()

    survives(nodes[0].url, flush, **settings)


def test_redis_comes_back_older(survives, setup):
    nodes, settings = setup

    def go_back(crawl, _):
        logs = [log for node in nodes for log in node.folder.glob("appendonlydir/*.incr.aof")]
        sizes = {log: log.stat().st_size for log in logs}
        crawl.wait_until_done(crawl.frontier.tally().done + 30)
        for node in nodes:
            node.kill()
        for log, size in sizes.items():
            os.truncate(log, size)
        for node in nodes:
            node.start()

    survives(nodes[0].url, go_back, **settings)


def test_the_store_is_restored(survives, setup, request, tmp_path):
    nodes, settings = setup

    def restore(crawl, _):
        postgres = settings and request.getfixturevalue("postgres")
        backup = postgres.new_database() if postgres else f"sqlite:///{tmp_path}/backup.sqlite"
        crawl.command("copy", "--to-store", backup)
        copied = len(crawl.records())
        wait_for(lambda: len(crawl.records()) >= min(copied + 30, PAGES))
        if postgres:
            postgres.replace(settings["STORE_URL"], backup)
            return
        with (
            closing(sqlite3.connect(tmp_path / "backup.sqlite")) as source,
            closing(sqlite3.connect(tmp_path / "crawl-data/crawl.sqlite", timeout=60)) as live,
        ):
            source.backup(live)  # As `.restore` does in SQLite's shell.

    survives(nodes[0].url, restore, **settings)


@pytest.mark.parametrize("fault", ["kill -9", "lost writes"])
def test_faults_while_blocks_move_to_and_from_the_store(survives, stack, setup, fault):
    nodes, settings = setup
    for node in nodes:
        node.crowd()

    def with_blocks(crawl, victim):
        store = stack.enter_context(closing(Store(Config.load(crawl.settings))))
        wait_for(lambda: store.db.query("SELECT 1 FROM blocks"), "a block in the store")
        if fault == "kill -9":
            return victim.kill() or victim
        host = urls.host(crawl.records("page")[0]["url"])
        [node] = [node for node in nodes if node.client.keys(f"*:host:{host}")]
        return crash(crawl, node, loses_writes=True)

    survives(nodes[0].url, with_blocks, **settings)


def test_parked_links_in_the_store_outlast_recrawls(tmp_path, serve, stack):
    redis = stack.enter_context(servers.Redis(tmp_path))
    crawl, site = stack.enter_context(Driver(tmp_path, redis.url)), serve(tree_of_pages(200, 200))
    crawl.run(f"{site.url}/0", "--max-pages", 5)
    store = stack.enter_context(closing(Store(Config.load(crawl.settings))))
    assert store.db.query("SELECT 1 FROM blocks")
    store.db.query("UPDATE blocks SET stored_at = 0")
    store.db.insert("blocks", [(store.crawl, "listed nowhere", 0, b"")], "")
    for _ in range(2):
        crawl.command("recrawl")
    assert len(store.db.query("SELECT 1 FROM blocks")) == 1
    assert len(crawl.run(f"{site.url}/0", "--max-pages", 1000)) == 200


def test_passes_lose_no_event_and_no_change(tmp_path, stack, serve, dice, setup):
    """In each pass, a worker, Redis or the follower of the changes is killed."""
    nodes, settings = setup
    crawl, size, version = stack.enter_context(Driver(tmp_path, nodes[0].url)), PAGES // 20, 0
    crawl.settings |= {"LEASE_SECONDS": 2, **settings}
    tree = tree_of_pages(size)

    def pages(hit):
        return tree(hit) and f"{tree(hit)}<p>Version {version}."

    seeds = [f"{serve(pages, f'127.0.0.{n}', latency=0.02).url}/0" for n in (1, 2, 3)]
    crawl.add_workers(3)
    heard, follower = [], crawl.start("changes", "--follow", "--json")

    def lines():
        return heard + [json.loads(x) for x in follower.log.split("\n")[:-1] if x.startswith("{")]

    faults = ["worker", "follower", "Redis"] * (PAGES // 500)
    for version, fault in enumerate([None, *faults]):
        done = crawl.frontier.tally().done
        crawl.push(*({"url": url, "recrawl": True, "tag": f"v{version}"} for url in seeds))
        crawl.wait_until_done(done + dice.randrange(1, 3 * size))
        if fault == "worker":
            crawl.workers.pop(dice.randrange(3)).kill()
            crawl.add_workers(1)
        elif fault == "follower":
            wait_for(lines)
            follower.kill()
            heard = lines()
            follower = crawl.start("changes", "--follow", "--json", "--since", heard[-1]["cursor"])
        elif fault:
            (node := dice.choice(nodes)).kill()
            node.start()

        def events(tag=f"v{version}"):
            return {event["seed"]: event for event in crawl.events() if event["tag"] == tag}

        wait_for(succeeds(lambda: len(events()) == len(seeds), Outage), "each seed's event")
        assert {(e["new"] + e["changed"], e["failed"]) for e in events().values()} == {(size, 0)}
        crawl.wait_until_drained()
    wait_for(lambda: len(lines()) >= 3 * size * (len(faults) + 1), "every change")
    told = [(line["url"], line["tag"]) for line in lines()]
    assert len(told) == len(set(told)) == 3 * size * (len(faults) + 1)
