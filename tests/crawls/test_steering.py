import json
import os
import pty
import re
import threading
from collections import Counter, deque
from contextlib import suppress

import pytest

from crawler.api.runner.watching import estimate
from crawler.frontier.crawl import Tally
from tests.support.ftp import ftp_server, write_tree
from tests.support.processes import wait_for
from tests.support.site import Reply, page, prose, redirect, tree_of_pages


def seeds(crawl):
    return {seed["url"]: seed for seed in json.loads(crawl.command("seeds", "--json"))}


def gated(gate, count=30):
    """A home page, and pages that answer only once `gate` is set."""

    def leaf(hit):
        gate.wait(60)
        return page(text=prose(hit.path))

    leaves = {f"/{kind}/{n}": leaf for n in range(count) for kind in ("keep", "news")}
    return {"/": page(*leaves, text="Home"), **leaves}


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_a_greater_depth_follows_stored_links_and_fetches_nothing_twice(
    crawl, serve, request, store
):
    if store == "postgresql":
        crawl.settings["STORE_URL"] = request.getfixturevalue("postgres").new_database()
    site = serve(tree_of_pages(156))
    summary = crawl.command("run", f"{site.url}/0", "--depth", 1)
    assert "25 links too deep (--depth)" in summary
    summary = crawl.command("run", f"{site.url}/0", "--depth", 2)
    assert f"Options of {site.url}/0 change: depth 1 -> 2" in summary
    assert "125 links too deep" in summary
    assert len(crawl.run(f"{site.url}/0", "--depth", 9)) == 156
    assert set(Counter(site.fetched).values()) == {1}
    assert crawl.status()["left_out"] == []


def test_a_wider_scope_pushed_to_running_workers_obeys_robots_and_tags(crawl, serve):
    closed = page("/secret", head='<meta name="robots" content="nofollow">')
    pages = {"/docs/": page("/docs/closed", "/docs/moved", "/blog", "/no"), "/docs/closed": closed}
    pages |= {"/docs/moved": redirect("/new"), "/blog": page(), "/new": page()}
    site = serve(pages | {"/robots.txt": b"User-agent: *\nDisallow: /no"})
    crawl.add_workers(2)
    for scope in ("path", "host"):
        crawl.push({"url": f"{site.url}/docs/", "scope": scope})
        records = crawl.wait_until_drained()
    assert sorted(site.fetched) == sorted(records) == sorted(pages)


def test_a_wider_include_lists_a_tree_again(crawl, ftp_root):
    with ftp_server("pyftpdlib", write_tree(ftp_root, {"d/a.txt": b"a", "d/b.csv": b"b"})) as url:
        assert list(crawl.run(url, "--include", "*.txt")) == ["/d/a.txt"]
        assert sorted(crawl.run(url, "--include", "*")) == ["/d/a.txt", "/d/b.csv"]


def test_a_new_deny_holds_for_what_is_queued_until_it_is_lifted(crawl, serve):
    site = serve(gated(gate := threading.Event()))
    gate.set()
    crawl.run(site.url, "--max-pages", 1, "--user", "me", "--password", "hunter2")
    assert "max_pages is reached" in seeds(crawl)[site.url + "/"]["why"]
    summary = crawl.command("run", site.url, "--reset-options", "--deny", "news")
    assert 'deny default -> ["news"], max_pages 1 -> default, password "***" -> default' in summary
    assert "30 links that were queued, and that the present options refuse" in summary
    assert not any("news" in target for target in site.fetched)
    assert "now refuse it" in crawl.command("explain", f"{site.url}/news/1")
    assert len(crawl.run(site.url, "--deny", "other")) == 61


@pytest.mark.parametrize("part", ["{}/", "{host}"])
def test_one_part_is_paused_while_the_rest_goes_on(crawl, serve, part):
    gate = threading.Event()
    held, other = serve(gated(gate)), serve(gated(gate))
    part = part.format(held.url, host=held.url.removeprefix("http://"))
    run = crawl.start("run", held.url, other.url, "--per-host", 1)
    wait_for(lambda: len(held.fetched) == 2)
    crawl.command("pause", part)
    gate.set()
    wait_for(lambda: seeds(crawl)[other.url + "/"]["state"] == "finished")
    wait_for(lambda: "is paused; `crawler resume` goes on" in run.log)
    assert (len(held.fetched), run.poll()) == (2, None)
    assert seeds(crawl)[held.url + "/"]["state"] == "paused"
    assert crawl.status()["queued"] == 59
    assert "Resumed" in crawl.command("resume", part)
    assert run.wait(90) == 0
    assert len(held.fetched) == len(other.fetched) == 61
    assert "no seed or host 'nowhere.test'" in crawl.command("pause", "nowhere.test", status=1)


@pytest.mark.parametrize(("text", "dropped"), [("/news/", 30), ("{}/", 59)])
def test_retry_undoes_a_drop(crawl, serve, text, dropped):
    site = serve(gated(gate := threading.Event()))
    run = crawl.start("run", site.url, "--per-host", 1)
    wait_for(lambda: len(site.fetched) == 2)
    assert f"Dropped {dropped} queued URLs" in crawl.command("drop", text := text.format(site.url))
    gate.set()
    assert run.wait(90) == 0
    assert f"{dropped} links dropped" in run.log
    assert len(site.fetched) == 61 - dropped
    assert f"{dropped} parked links" in crawl.command("retry", text)
    assert len(crawl.run()) == len(site.fetched) == 61
    assert crawl.status()["holds"] == []


def test_seeds_that_wait_or_have_failed_say_so(crawl, serve):
    site = serve({})
    crawl.command("seed", site.url, "--cookies", "id=hunter2")
    listing = crawl.command("seeds")
    assert "waiting (no worker is running" in listing
    assert "hunter2" not in listing
    assert "no worker has taken yet" in crawl.command("explain", site.url)
    crawl.run()
    assert f"{site.url}/: failed (HTTP 404 Not Found)" in crawl.command("seeds")


WAIT = r"robots.txt answers 503, next try in \d+ s, giving up in \d+ min"


def test_progress_and_explain_say_what_is_waited_for(crawl, serve):
    site = serve({"/robots.txt": Reply("", 503, {"Retry-After": 80})})
    run = crawl.start("run", site.url, serve({}).url)
    wait_for(lambda: re.search(f"1 failed.*\nWaiting for 127.0.0.1:\\d+: {WAIT}", run.log))
    assert "\x1b" not in run.log
    assert re.search(WAIT, crawl.command("explain", site.url))
    assert re.search(WAIT, crawl.command("seeds"))


def test_a_terminal_gets_a_bar_and_an_estimate(crawl, serve, stack):
    site = serve({"/": page(*(f"/{n}" for n in range(500)))})
    screen, terminal = pty.openpty()
    stack.callback(os.close, screen)
    stack.callback(os.close, terminal)
    os.set_blocking(screen, False)
    crawl.settings |= {"TERM": "xterm", "COLUMNS": 140}
    crawl.start("run", site.url, "--delay", 0.1, stderr=terminal)
    shown = bytearray()

    def has_estimate():
        with suppress(BlockingIOError):
            shown.extend(os.read(screen, 65536))
        return re.search(
            r"━.* [1-9]\d* failed, .* about \d+ (s|min) left", shown.decode(errors="ignore")
        )

    wait_for(has_estimate)


def test_counts_that_redis_has_lost_give_no_estimate():
    def trend(*counts):
        empty = Tally._make([0] * len(Tally._fields))
        tallies = (empty._replace(done=done, admitted=new, queued=50) for done, new in counts)
        return deque((20.0 * n, tally) for n, tally in enumerate(tallies))

    assert estimate(trend((0, 100), (20, 100), (40, 100))) == 50
    assert estimate(trend((100, 200), (100, 200), (39, 139))) is None
