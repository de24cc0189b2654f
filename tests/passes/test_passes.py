"""Workers stay up, a program pushes seeds, and each pass gives its event."""

import json
import signal
import socket
import threading
import time

import pytest

from crawler.entries import Requeue
from crawler.frontier.passes import task_admission
from crawler.frontier.queues import Queues
from tests.passes.conftest import Pages, counts
from tests.support import servers
from tests.support.crawls import Driver, assert_clean
from tests.support.processes import wait_for
from tests.support.site import Reply, page, prose, tree_of_pages


def test_a_seed_is_finished_and_refreshed_while_another_never_ends(any_crawl, serve):
    crawl, pages = any_crawl, Pages()
    site, endless = serve(pages), serve(tree_of_pages(10**6), "127.0.0.2")
    pages["/"] += '<a href="/lost">x</a> <a href="http://elsewhere.invalid/">x</a>'
    workers = crawl.add_workers(2)
    crawl.push(
        {"url": f"{endless.url}/0", "delay": 0.3}, {"url": site.url, "tag": "one", "depth": 3}
    )
    [first] = crawl.events(1)
    assert counts(first, "event", "seed", "tag", "left_out") == (
        "finished",
        f"{site.url}/",
        "one",
        1,
    )
    assert counts(first) == (5, 0, 0, 1)
    assert len(crawl.changes("--tag", "one")) == 6

    pages.edit("/1")
    pages |= {"/2": None, "/3": pages["/3"] + "<a href=/new></a>", "/new": page(text="New.")}
    crawl.push(
        {"url": site.url, "recrawl": True, "tag": "two"},
        {"url": site.url, "recrawl": True, "tag": "too"},
    )
    _, *asked = crawl.events(3)
    assert {each["tag"] for each in asked} == {"two", "too"}
    assert [(each["pass"], *counts(each)) for each in asked] == [(2, 1, 1, 1, 1)] * 2
    assert site.fetched.count("/4") == 2
    found = crawl.changes("--since", asked[0]["since"], "--seed", site.url)
    assert {c["url"].removeprefix(site.url): c["change"] for c in found} == {
        "/1": "changed",
        "/2": "gone",
        "/new": "new",
    }
    assert [
        seed["options"]["depth"]
        for seed in json.loads(crawl.command("seeds", "--json"))
        if seed["url"] == f"{site.url}/"
    ] == [3]

    pages.edit("/4")
    assert "0 new, 1 changed, 0 gone" in crawl.command("recrawl", site.url)
    assert "left to the running" in crawl.command("recrawl", site.url, "--workers", 0)
    crawl.events(5)
    crawl.push(
        {"url": site.url, "tag": "same options", "depth": 3},
        {"url": site.url, "every": "soon", "tag": 7},
    )
    by_kind = {each["event"]: each for each in crawl.events(7)[5:]}
    assert counts(by_kind["finished"], "tag", "new") == ("same options", 0)
    assert counts(by_kind["rejected"], "seed", "tag") == (site.url, 7)
    assert "'soon' is no length of time" in by_kind["rejected"]["cause"]
    assert "no seed" in crawl.command("recrawl", f"{site.url}/1", status=1)
    for worker in workers:
        assert_clean(worker.log)


def test_every_starts_passes_only_for_workers_that_stay(crawl, serve):
    site, inbox = serve(pages := Pages()), serve(lambda hit: "")
    crawl.settings["NOTIFY_URLS"] = inbox.url.replace("http", "json")
    assert "--forever" in crawl.command("run", site.url, "--every", "0.5s")
    assert len(crawl.events()) == len(inbox.hits) == 1
    filtered, running = crawl.status()["bloom"], crawl.start("run", "--forever")
    crawl.events(3)
    assert len(inbox.hits) == 1
    pages.edit("/1")
    wait_for(lambda: len(inbox.hits) == 2)
    assert f"changed: {site.url}/1" in json.loads(inbox.hits[1].body)["message"]
    running.terminate()
    running.wait(60)
    assert sum(event["changed"] for event in crawl.events()) == 1
    assert crawl.status()["bloom"] == filtered
    crawl.settings["NOTIFY_URLS"] = "nowhere://secret"
    assert "secret" not in crawl.command("recrawl", status=1)


def test_a_seed_inside_another_takes_no_record_away(crawl, serve):
    site = serve(pages := Pages())
    pages["/1"] += "<a href=/2>two</a>"
    crawl.run(site.url, "--tag", "outer")
    records = crawl.run(f"{site.url}/1", "--tag", "inner")
    assert {(r["seed"], r["tag"]) for r in records.values()} == {(f"{site.url}/", "outer")}
    assert counts(crawl.events()[1], "new", "of_other_seeds") == (0, 2)
    pages.edit("/1")
    crawl.command("recrawl", f"{site.url}/1")
    assert crawl.events()[2]["changed"] == len(crawl.changes("--seed", f"{site.url}/1")) == 1
    crawl.command("forget", f"{site.url}/1", "--yes")
    assert len(crawl.records()) == 5


def test_a_paused_seed_has_not_finished_and_parked_links_are_counted(crawl, serve, redis_server):
    cookie = {"Set-Cookie": f"visitor={'x' * 3000}"}
    pages = tree_of_pages(100, 100)
    site = serve(lambda hit: pages(hit) and Reply(pages(hit), headers=cookie))
    crawl.command("seed", f"{site.url}/0", "--max-pages", 5)
    crawl.command("pause", f"{site.url}/0")
    crawl.add_workers(1)
    wait_for(lambda: crawl.status()["holds"][0]["links"])
    assert crawl.events() == []
    crawl.command("resume")
    assert counts(crawl.events(1)[0], "new", "left_out") == (5, 95)
    crawl.wait_until_drained()
    left = [key.decode() for key in redis_server.client.keys(f"{crawl.settings['CRAWL_NAME']}:*")]
    assert not [
        key for key in left if ":cookies:" in key or ":budget:" in key or "block_bytes" in key
    ]
    crawl.push({"url": f"{site.url}/0", "max_pages": 60})
    assert counts(crawl.events(2)[1], "new", "left_out") == (55, 40)


def test_cookies_do_not_fill_a_small_redis(tmp_path, serve, stack):
    redis = stack.enter_context(servers.Redis(tmp_path, "--save", "", "--maxmemory", "3mb"))
    crawl = stack.enter_context(Driver(tmp_path, redis.url))
    crawl.settings["BLOOM_CAPACITY"] = 10_000
    cookies = {"Set-Cookie": f"a={'x' * 4000}", "set-cookie": f"b={'y' * 4000}"}

    def answer(hit):
        hosts = (f"http://127.1.{n // 200}.{n % 200 + 1}:{site.server_port}/" for n in range(300))
        links = hosts if hit.path == "/start" else ["/more"]
        return Reply(page(*links, text=prose(hit.headers["Host"] + hit.path, 9)), headers=cookies)

    site = serve(answer, "0.0.0.0")
    site.socket.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    crawl.command(
        "run", f"http://127.0.0.1:{site.server_port}/start", "--scope", "any", "--no-robots"
    )
    assert len(crawl.records("page")) == 601


def test_a_task_that_has_outlived_two_workers_goes_on_in_a_crowded_redis(tmp_path, serve, stack):
    """It runs alone, so its worker has no room for other work, and must not wait for any."""
    redis = stack.enter_context(servers.Redis(tmp_path, "--save", ""))
    crawl = stack.enter_context(Driver(tmp_path, redis.url))
    site = serve(lambda hit: Reply(page(text=prose(hit.path, 9))))
    crawl.command("run", site.url, "--no-robots")
    [seed_id] = redis.client.hkeys(f"{crawl.settings['CRAWL_NAME']}:{{crawl}}:seeds")
    task = task_admission(Requeue(seed_id.decode(), time.time(), "all"))
    task.entry.expiries = 2
    crawl.frontier.redis.all(Queues(crawl.frontier).admit([task]))
    redis.crowd()
    site.hits.clear()
    crawl.command("run")
    assert [hit.path for hit in site.hits] == ["/"]


def test_a_full_redis_can_be_paused_dropped_and_reset(tmp_path, stack):
    redis = stack.enter_context(servers.Redis(tmp_path, "--save", ""))
    crawl = stack.enter_context(Driver(tmp_path, redis.url))
    crawl.command("seed", "http://127.0.0.1:1/")
    redis.client.config_set("maxmemory", 1)
    for words in (["pause"], ["pause", "127.0.0.1"], ["resume"], ["resume"], ["drop", "/x"]):
        crawl.command(*words)
    assert [hold["state"] for hold in crawl.status()["holds"]] == ["dropped"]
    crawl.command("reset", "--yes")
    assert redis.client.keys() == []


def test_a_frozen_store_is_told(crawl, serve, stack):
    postgres = stack.enter_context(servers.Postgres())
    crawl.settings["STORE_URL"] = postgres.new_database()
    [worker] = crawl.add_workers(1)
    crawl.push({"url": serve(tree_of_pages(10**6)).url + "/0", "delay": 0.2})
    crawl.wait_until_done(2)
    with postgres.frozen():
        assert "store" in crawl.command("status", "--check", status=1)
        wait_for(lambda: "has not answered" in worker.log)
    crawl.wait_until_done(crawl.frontier.tally().done + 3)


@pytest.mark.parametrize("command", ["reset", "forget"])
def test_a_fetch_that_outlasts_its_seed_leaves_nothing(crawl, serve, command):
    answer = threading.Event()
    site = serve({"/": page("/slow"), "/slow": lambda _: answer.wait(60) and b"late bytes"})
    crawl.settings["LEASE_SECONDS"] = 2
    [worker] = crawl.add_workers(1)
    crawl.push(site.url)
    wait_for(lambda: "/slow" in site.fetched)
    crawl.command(command, *[site.url] * (command == "forget"), "--yes")
    answer.set()
    wait_for(lambda: [w["active"] for w in crawl.frontier.pulse().workers] == [0])
    assert crawl.wait_until_drained() == {}
    assert not list(crawl.folder.glob("crawl-data/files/*/*"))
    crawl.push(site.url)
    assert len(crawl.wait_until_drained()) == 2
    worker.send_signal(signal.SIGTERM)
    assert_clean(worker.log)
