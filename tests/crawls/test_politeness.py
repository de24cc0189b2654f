from itertools import pairwise

from tests.support.processes import free_port, wait_for
from tests.support.site import Reply, page, tree_of_pages


def gaps(site):
    return [after.started - before.ended for before, after in pairwise(site.hits)]


def test_four_workers_keep_one_delay_and_fetch_robots_txt_once(crawl, serve):
    site = serve(tree_of_pages(30))
    crawl.add_workers(4)
    crawl.push({"url": f"{site.url}/0", "delay": 0.2})
    assert len(crawl.wait_until_drained()) == 30
    assert min(gaps(site)) >= 0.2
    assert len(site.hits) == 31


def test_per_host_holds_over_all_workers_and_each_gets_a_share(crawl, serve):
    site = serve(tree_of_pages(150), latency=0.05)
    workers = crawl.add_workers(3)
    crawl.push({"url": f"{site.url}/0", "per_host": 3})
    crawl.wait_until_drained()
    at_once = [sum(o.started <= hit.started < o.ended for o in site.hits) for hit in site.hits]
    assert max(at_once) == 3
    for worker in workers:
        worker.terminate()
        assert worker.wait() == 0
        assert "item_scraped_count" in worker.log


def test_crawl_delay_is_obeyed_up_to_its_cap(crawl, serve):
    pages = {f"/{n}": page() for n in range(6)}
    site = serve(pages | {"/robots.txt": b"User-agent: *\nCrawl-delay: 3600"})
    crawl.run(*(site.url + path for path in pages), "--workers", 2, "-s", "MAX_CRAWL_DELAY=0.3")
    assert len(site.fetched) == 6
    assert min(gaps(site)) >= 0.3


def test_retry_after_pauses_the_host_for_everyone_and_spends_no_attempt(crawl, serve):
    refusals = iter([Reply("", 429, {"Retry-After": "1"})] * 3)
    pages = {f"/{n}": lambda hit: next(refusals, page()) for n in range(4)}
    site = serve(pages | {"/": page(*pages)})
    records = crawl.run(site.url, "--per-host", 1, "--workers", 2, "-s", "RETRY_TIMES=0")
    assert [record["kind"] for record in records.values()] == ["page"] * 5
    assert min(gaps(site)[2:5]) >= 0.99


def test_a_few_urls_that_are_always_refused_do_not_fail_their_host(crawl, serve):
    tree = tree_of_pages(40)
    site = serve(lambda hit: Reply("", 429) if hit.path in ("/1", "/2") else tree(hit))
    records = crawl.run(f"{site.url}/0", "--per-host", 1, "-s", "HOST_PATIENCE_SECONDS=4")
    assert {path for path in records if records[path]["kind"] == "failure"} == {"/1", "/2"}


def test_nothing_is_fetched_while_robots_txt_answers_503(crawl, serve):
    answers = iter([Reply("", 503)] * 2)
    site = serve({"/": page(), "/robots.txt": lambda hit: next(answers, None)})
    assert crawl.run(site.url)["/"]["kind"] == "page"
    assert [hit.path for hit in site.hits] == ["/robots.txt"] * 3 + ["/"]


def test_a_dead_host_fails_its_queue_without_a_fetch_for_each_url(crawl, serve):
    crawl.settings |= {"HOST_PATIENCE_SECONDS": 2, "DOWNLOAD_TIMEOUT": 1}
    silent, refusing = serve({}, latency=600), f"http://127.0.0.1:{free_port()}"
    links = [f"{host}/{n}" for host in (silent.url, refusing) for n in range(200)]
    crawl.run(serve({"/": page(*links)}).url, "--scope", "any")
    failures = crawl.records("failure")
    assert len(failures) == 400
    assert all("timed out" in f["error"] or "refused" in f["error"] for f in failures)
    assert len(silent.hits) < 10


def test_a_stalling_host_does_not_hold_up_twenty_fast_ones(crawl, serve):
    stalling = serve({}, latency=600)
    crawl.settings["DOWNLOAD_TIMEOUT"] = 600
    [worker] = crawl.add_workers()
    crawl.push(*({"url": f"{stalling.url}/{n}", "robots": False} for n in range(100)))
    wait_for(lambda: len(stalling.hits) == 4)
    crawl.push(*(f"{serve(tree_of_pages(20), f'127.0.1.{n}').url}/0" for n in range(1, 21)))
    crawl.wait_until_done(400)
    assert len(stalling.hits) == 4
    # Nor does it hold up a stop.
    worker.terminate()
    assert worker.wait(60) == 0
    assert crawl.frontier.tally()[1:3] == (100, 0)


def test_a_session_begun_on_one_worker_goes_on_at_another(crawl, serve):
    site = serve({"/in": Reply(page(), headers={"Set-Cookie": "s=7"}), "/on": page()})
    [first] = crawl.add_workers()
    crawl.push(f"{site.url}/in")
    crawl.wait_until_drained()
    first.kill()
    crawl.add_workers()
    crawl.push(f"{site.url}/on")
    crawl.wait_until_drained()
    assert site.hits[-1].headers["Cookie"] == "s=7"


def test_two_seeds_on_a_host_keep_the_longer_delay_while_both_have_work(crawl, serve):
    slow, quick = ([f"/{name}/{n}" for n in range(count)] for name, count in (("s", 5), ("q", 30)))
    site = serve(lambda hit: page(*{"/s/": slow, "/q/": quick}.get(hit.path, ())))
    common = {"scope": "path", "robots": False, "traps": False}
    crawl.frontier.switch("paused", True)
    crawl.add_workers(2)
    crawl.push({"url": f"{site.url}/s/", "delay": 0.3} | common, {"url": f"{site.url}/q/"} | common)
    wait_for(lambda: crawl.frontier.tally().queued == 2)
    crawl.frontier.switch("paused", False)
    assert len(crawl.wait_until_drained()) == 37
    last_slow = max(n for n, hit in enumerate(site.hits) if hit.path.startswith("/s/"))
    starts = [hit.started for hit in site.hits[: last_slow + 1]]
    assert min(b - a for a, b in pairwise(starts)) >= 0.3


def test_a_host_that_asks_for_longer_than_our_patience_does_not_hold_the_crawl_open(crawl, serve):
    site = serve(lambda hit: Reply("", 503, {"Retry-After": "3600"}))
    records = crawl.run(*(f"{site.url}/{n}" for n in range(9)), "--no-robots", "--per-host", 1)
    assert [record["kind"] for record in records.values()] == ["failure"] * 9
    assert len(site.hits) <= 2
