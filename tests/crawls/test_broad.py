"""Crawls of many hosts, good and bad, in a network of their own. benchmarks/broad.py times them."""

import asyncio
from collections import Counter

import pytest

from crawler.net import names
from tests.support import servers, wide_web
from tests.support.crawls import Driver, assert_clean
from tests.support.network import own_network, unplugged
from tests.support.processes import peak_mb, wait_for
from tests.support.wide_web import url, urls


@pytest.fixture
def redis(stack, tmp_path):
    """On a socket file, which stays when the network goes."""
    stack.enter_context(own_network())
    path = stack.enter_context(servers.public_folder()) / "redis"
    server = stack.enter_context(servers.Redis(tmp_path, "--save", "", "--unixsocket", path))
    server.url = f"unix://{path}"
    return server


@pytest.fixture
def crawl(stack, tmp_path, redis):
    return stack.enter_context(Driver(tmp_path, redis.url))


@pytest.fixture
def web(stack, tmp_path, redis):
    return lambda **options: stack.enter_context(wide_web.serving(tmp_path, **options))


def kinds(crawl):
    return Counter(record["kind"] for record in crawl.records())


def test_good_hosts_are_done_while_the_bad_ones_still_hang(crawl, web):
    web()
    crawl.settings |= {"DOWNLOAD_TIMEOUT": 600, "FIRST_BYTE_TIMEOUT": 600, "CONNECT_TIMEOUT": 600}
    crawl.add_workers()
    crawl.push(*urls(well=200, refuses=100, hangs=50, trickles=50, silent=50, nameless=50))
    wait_for(lambda: kinds(crawl)["page"] == 1000, "all good pages")
    assert crawl.frontier.tally().leased >= 150


def test_hosts_that_have_not_proven_well_leave_slots_for_those_that_have(crawl, web):
    counts = web(pages=60)
    crawl.settings |= {"CONCURRENT_REQUESTS": 64, "FIRST_BYTE_TIMEOUT": 600, "DOWNLOAD_DELAY": 0.05}
    crawl.settings |= {"DOWNLOAD_TIMEOUT": 600}
    crawl.add_workers()
    crawl.push(*urls(well=3))
    crawl.wait_until_done(6)
    crawl.push(*urls(hangs=300))
    wait_for(lambda: kinds(crawl)["page"] == 180, "all good pages")
    assert 0 < counts()["hangs"] < 64


def test_a_host_that_sends_no_first_byte_gets_the_full_time_at_last(crawl, web):
    web(pages=1)
    crawl.settings |= {"FIRST_BYTE_TIMEOUT": 0.5, "ROBOTSTXT_OBEY": 0}
    assert crawl.run(url("slow", 0))["/"]["kind"] == "page"


def test_no_url_fails_while_the_workers_own_network_is_down(crawl, web):
    web(latency=0.1)
    crawl.settings |= {"HOST_PATIENCE_SECONDS": 1, "CONCURRENT_REQUESTS": 16}
    [worker] = crawl.add_workers(1, "-sRETRY_TIMES=0", "-sDOWNLOAD_TIMEOUT=2")
    crawl.push(*urls(well=100))
    crawl.wait_until_done(50)
    with unplugged():
        wait_for(lambda: "No URL fails for it" in worker.log)
        wait_for(lambda: "the network is down" in crawl.command("status"))
        wait_for(lambda: 1 < crawl.frontier.tally().leased < 8, "only trials to be under way")
    crawl.wait_until_drained()
    assert kinds(crawl) == {"page": 500}
    assert "The network is back" in worker.log
    assert_clean(worker.log)


def test_no_url_fails_while_the_name_server_is_down(crawl, web):
    switch = web(pages=1)
    crawl.settings |= {"RES_OPTIONS": "timeout:1 attempts:1", "HOST_PATIENCE_SECONDS": 1}
    [worker] = crawl.add_workers(1, "-sRETRY_TIMES=0")
    crawl.push(*urls(well=5))
    crawl.wait_until_done(5)
    switch("mute")
    crawl.push(*(url("well", number) for number in range(5, 50)))
    wait_for(lambda: "the name server does not answer" in worker.log)
    switch("mute")
    crawl.wait_until_drained()
    assert kinds(crawl) == {"page": 50}


def test_a_worker_that_starts_without_a_network_waits_for_it(crawl, web):
    web(pages=1)
    with unplugged():
        [worker] = crawl.add_workers(1, "-sRETRY_TIMES=0")
        crawl.push(*urls(well=20))
        wait_for(lambda: "No URL fails for it" in worker.log)
    crawl.wait_until_drained()
    assert kinds(crawl) == {"page": 20}


@pytest.mark.parametrize(
    ("kind", "code"), [("refuses", "refused"), ("unknown", "dns"), ("nameless", "dns")]
)
def test_one_dead_seed_ends(crawl, web, kind, code):
    web()
    crawl.settings["RES_OPTIONS"] = "timeout:1 attempts:1"
    assert crawl.run(url(kind, 0))["/"]["error_code"] == code


def test_dead_hosts_among_good_ones_are_no_outage(crawl, web):
    web(pages=1)
    crawl.run(*urls(well=10, refuses=30, unknown=30))
    assert crawl.status()["failures_by_code"] == {"refused": 30, "dns": 30}
    assert "No URL fails" not in (crawl.folder / "crawl-data/workers.log").read_text()


def test_an_address_is_looked_up_again_after_a_while(web, monkeypatch):
    switch = web()
    monkeypatch.setattr(names, "LIFETIME_SECONDS", 0.2)
    before = asyncio.run(names.look_up("moving-1.test"))
    switch("move")
    wait_for(lambda: asyncio.run(names.look_up("moving-1.test")) != before)


@pytest.mark.parametrize(
    ("settings", "most"), [({}, 8), ({"CONCURRENT_REQUESTS_PER_ADDRESS": 3}, 3)]
)
def test_names_on_one_address_share_its_slots_over_all_workers(crawl, web, settings, most):
    counts = web(pages=1, latency=0.05)
    crawl.settings |= {"DOWNLOAD_DELAY": 0.1, **settings}
    crawl.add_workers(2)
    crawl.push(*urls(shared=200))
    crawl.wait_until_drained()
    assert kinds(crawl) == {"page": 200}
    assert 1 < counts()["most on one address"] <= most


def test_large_bodies_do_not_all_come_into_memory(crawl, web):
    web()
    [worker] = crawl.add_workers()
    crawl.push(*urls(heavy=12))
    crawl.wait_until_drained()
    assert [record["size"] for record in crawl.records()] == [60_000_000] * 12
    assert peak_mb(worker) < 500


def test_sitemaps_that_outgrow_redis_are_all_queued(crawl, web, redis):
    web(pages=1, sitemap=25_000)
    redis.client.config_set("maxmemory", "12mb")
    crawl.settings["DOWNLOAD_DELAY"] = 0.1
    [worker] = crawl.add_workers()
    crawl.push(*urls(mapped=4))
    wait_for(lambda: crawl.frontier.tally().admitted >= 100_000, "all to be queued", 150)
    crawl.wait_until_done(crawl.frontier.tally().done + 50)
    assert "is away" not in worker.log
    assert_clean(worker.log)
