import json
import time
from collections import Counter

from tests.support import servers
from tests.support.processes import ROOT, wait_for
from tests.support.site import page, prose, tree_of_pages


def test_two_workers_store_the_postgres_manual_fetching_each_page_once(crawl, tmp_path):
    root = servers.manual(servers.POSTGRES_MANUAL)
    with servers.nginx(tmp_path, root) as (url, requests):
        records = crawl.run(f"{url}/index.html", "--workers", 2)
        assert set(Counter(path for _, path in requests()).values()) == {1}
    pages = {path: record for path, record in records.items() if record["kind"] == "page"}
    assert set(pages) == {f"/{file.name}" for file in root.glob("*.html")}
    assert all(record["title"] and record["content"] for record in pages.values())
    assert [path for path in pages if not pages[path]["hrefs"]] in ([], ["/legalnotice.html"])
    assert "retrieves rows from zero or more tables" in pages["/sql-select.html"]["content"]
    assert crawl.status()["traps"] == []


def test_bad_seeds_are_recorded_and_cost_no_other(crawl, serve):
    site = serve({"/a": page(), "/b": page()})
    typo = {"url": f"{site.url}/c", "dept": 1, "http_pass": "hunter2"}
    crawl.push(f"{site.url}/a", "", "123", b"\xff\xfe", "{oops", typo, {"url": f"{site.url}/b"})
    crawl.add_workers()
    assert set(crawl.wait_until_drained()) == {"/a", "/b"}
    causes = " | ".join(seed["error"] for seed in crawl.status()["rejected_seeds"])
    for cause in ("blank", "not a URL", "not UTF-8", "bad JSON", "the nearest is 'depth'"):
        assert cause in causes
    shown = crawl.command("status")
    assert "not a URL" in shown
    assert "hunter2" not in shown + crawl.workers[0].log


def test_a_busy_worker_takes_a_new_seed(crawl, serve):
    busy, other = serve(tree_of_pages(100_000), latency=0.05), serve({"/": page()})
    crawl.add_workers()
    crawl.push(f"{busy.url}/0")
    crawl.wait_until_done(10)
    crawl.push(other.url)
    wait_for(lambda: other.fetched)
    assert crawl.frontier.tally().queued > 0


def test_a_pushed_seed_is_fetched_again_but_run_skips_it(crawl, serve):
    site = serve({"/": page("/a"), "/a": page()})
    crawl.run(site.url)
    crawl.run(site.url)
    assert site.fetched == ["/", "/a"]
    crawl.push(site.url)
    crawl.run()
    assert site.fetched == ["/", "/a", "/"]
    assert len(crawl.records()) == 2


def test_scrapy_writes_a_feed_and_closes_when_idle(crawl, serve, tmp_path):
    site = serve({"/": page("/a.txt", "/gone", text="Привет"), "/a.txt": b"plain words"}, latency=1)
    crawl.push(site.url)
    feed = tmp_path / "items.jsonl"
    idle = "-s", "MAX_IDLE_TIME_BEFORE_CLOSE=1"
    assert crawl.start("crawl", "sites", "-o", feed, *idle, module="scrapy", cwd=ROOT).wait() == 0
    items = {item["kind"]: item for item in map(json.loads, feed.read_text().splitlines())}
    assert items["page"]["content"] == "Привет"
    assert items["file"]["content"] == "plain words"
    assert items["failure"]["error"] == "HTTP 404 Not Found"


def test_max_pages_holds_over_all_workers_and_can_be_raised(crawl, serve):
    site = serve(tree_of_pages(500))
    assert len(crawl.run(f"{site.url}/0", "--max-pages", 40, "--workers", 2)) == 40
    assert len(site.fetched) == 40
    assert crawl.status()["over_budget"] > 0
    assert len(crawl.run(f"{site.url}/0", "--max-pages", 90)) == 90


def test_depth_and_scope_limit_a_crawl_and_refusals_are_counted(crawl, serve):
    outside = serve({"/": page()}, host="127.0.0.2")
    links = "a", "/other/", outside.url, "photo.jpg"
    site = serve({"/docs/": page(*links), "/docs/a": page("b"), "/docs/b": page()})
    records = crawl.run(f"{site.url}/docs/", "--scope", "path", "--depth", 1)
    assert set(records) == {"/docs/", "/docs/a"}
    assert f"{outside.url}/" in records["/docs/"]["hrefs"]
    assert not outside.hits
    assert crawl.status()["refused"] == {"scope": 2, "depth": 1, "deny_extensions": 1}
    assert "refused by depth = 1" in crawl.command("explain", f"{site.url}/docs/b")
    assert "refused by scope = 'path'" in crawl.command("explain", f"{site.url}/other/")
    assert "Stored as a page" in crawl.command("explain", f"{site.url}/docs/a")


def test_breadth_goes_shallowest_first_and_depth_deepest_first(crawl, serve):
    orders = {}
    for strategy in ("breadth", "depth"):
        site = serve(tree_of_pages(63, fan=2))
        crawl.run(f"{site.url}/0", "--strategy", strategy, "--delay", 0.03)
        orders[strategy] = [(int(path[1:]) + 1).bit_length() for path in site.fetched]
    assert orders["breadth"].index(6) > 28
    assert orders["depth"].index(6) < 16


def test_pause_holds_every_worker_until_resume(crawl, serve):
    site = serve(lambda hit: page(f"/{len(hit.path)}{hit.path[1:]}", text=prose(hit.path)))
    crawl.command("pause")
    crawl.add_workers(2)
    crawl.push({"url": site.url, "depth": 3})
    wait_for(lambda: crawl.frontier.tally().queued)
    time.sleep(1)  # Long enough for a worker that ignored the pause to show it.
    assert not site.hits
    assert "It is queued" in crawl.command("explain", site.url)
    crawl.command("resume")
    assert len(crawl.wait_until_drained()) == 4
