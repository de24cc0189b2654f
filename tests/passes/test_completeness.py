"""A later pass ends complete: the store says which links are new, and not the filter."""

import json
import threading

import pytest

from crawler import urls
from crawler.frontier.bloom import BloomFilter
from tests.passes.conftest import Pages, counts
from tests.support.ftp import ftp_server, write_tree
from tests.support.processes import wait_for
from tests.support.site import Reply, page, prose


def chain(length, name=""):
    """A site whose page /N links only to /N+1."""
    pages = Pages(0)
    for number in range(length):
        links = [f"/{number + 1}"] if number + 1 < length else []
        pages[f"/{number}"] = page(*links, text=prose([name, number])) + f"<b>{number}</b>"
    return pages


def take_for_seen(crawl, *addresses):
    """Does to these URLs what a false positive of the filter does."""
    keys = [(urls.host(url), urls.request_key(url)) for url in addresses]
    crawl.frontier.redis.all(BloomFilter(crawl.frontier).set_seen(keys, is_seen=True))


def test_a_section_that_robots_txt_opens_comes_behind_unchanged_pages(any_crawl, serve):
    crawl, pages = any_crawl, chain(5)
    pages["/robots.txt"] = Reply(b"User-agent: *\nDisallow: /2")
    site = serve(pages)
    crawl.add_workers(2)
    crawl.push(f"{site.url}/0")
    assert counts(crawl.events(1)[0], "new", "left_out") == (2, 1)
    pages["/robots.txt"] = Reply(b"User-agent: *\nDisallow: /4")
    crawl.push({"url": f"{site.url}/0", "recrawl": True})
    assert counts(crawl.events(2)[1], "new", "left_out", "failed") == (2, 1, 0)
    assert crawl.status()["refused"] == {"robots": 1}
    assert sorted(site.fetched) == ["/0", "/0", "/1", "/1", "/2", "/3"]


@pytest.mark.parametrize("options", [{}, {"restrict_css": "nav"}], ids=["plain", "a region"])
def test_false_positives_of_the_filter_are_fetched_by_the_next_pass(
    crawl, serve, redis_server, options
):
    site = serve(pages := chain(6))
    pages["/1"] += "<a href=/outside>Not in the region</a>" if options else ""
    crawl.command("seed", json.dumps({"url": f"{site.url}/0"} | options))
    take_for_seen(crawl, *(f"{site.url}/{number}" for number in (2, 3, 5)))
    assert list(crawl.run()) == ["/0", "/1"]
    assert "4 new, 0 changed" in crawl.command("recrawl")
    assert len(crawl.records()) == 6
    assert all(hit.headers["If-None-Match"] for hit in site.hits[4:6] if hit.path in ("/0", "/1"))
    assert sorted(site.fetched) == ["/0", "/0", "/1", "/1", "/2", "/3", "/4", "/5"]
    assert not redis_server.client.keys("*:missing")


def test_so_are_those_in_trees_sitemaps_and_requisites(crawl, serve, ftp_root, stack):
    ftp = stack.enter_context(ftp_server("pyftpdlib", write_tree(ftp_root, {"d/a.txt": b"a"})))
    site = serve(pages := Pages(0))
    pages["/"] = page(text="A picture.") + "<img src=/logo.png>"
    pages["/map"] = f"<urlset><url><loc>{site.url}/mapped</loc></url></urlset>"
    pages |= {"/mapped": page(text="Only the sitemap names it."), "/logo.png": b"GIF89a"}
    missed = f"{ftp}/d/", f"{ftp}/d/a.txt", f"{site.url}/mapped", f"{site.url}/logo.png"
    crawl.command("seed", ftp, site.url, f"{site.url}/map", "--requisites")
    take_for_seen(crawl, *missed)
    assert crawl.run().keys() == {"/", "/map"}
    assert "3 new" in crawl.command("recrawl")
    assert crawl.by_path().keys() == {"/", "/map", "/mapped", "/logo.png", "/d/a.txt"}


def test_what_is_forgotten_as_a_pass_starts_comes_back(any_crawl, serve):
    crawl, pages, forgotten = any_crawl, chain(4), threading.Event()
    site = serve(pages)
    crawl.run(f"{site.url}/0")
    site.pages = lambda hit: forgotten.wait(60) and pages(hit)
    running = crawl.start("recrawl")
    wait_for(lambda: len(site.hits) > 5)
    crawl.command("forget", f"{site.url}/2", "--yes")
    forgotten.set()
    assert running.wait(60) == 0
    assert len(crawl.records("page")) == 4
    told = [change["change"] for change in crawl.changes() if change["url"].endswith("/2")]
    assert told == ["forgotten", "new"]


def test_a_pass_parks_no_link_twice_and_fetches_none_that_is_parked(crawl, serve):
    site = serve(Pages(30))
    crawl.command("seed", site.url, "--max-pages", 5)
    crawl.command("drop", "/30")
    crawl.run()
    before = crawl.status()["parked"]
    assert before == {"max_pages": 25, "dropped": 1}
    for _ in range(2):
        assert "0 new" in crawl.command("recrawl")
    assert (crawl.status()["parked"], len(set(site.fetched))) == (before, 5)


@pytest.mark.parametrize("together", [False, True], ids=["later", "at once"])
def test_a_second_seed_goes_deeper_through_the_first_ones_pages(any_crawl, serve, together):
    crawl, site = any_crawl, serve(chain(8))
    outer, inner = {"url": f"{site.url}/0", "depth": 3}, {"url": f"{site.url}/1", "depth": 5}
    if not together:
        crawl.run(json.dumps(outer))
    records = crawl.run(json.dumps(outer), json.dumps(inner))
    assert sorted(records) == [f"/{number}" for number in range(7)]
    assert records["/6"]["seed"] == inner["url"]
    assert len(crawl.events()) == 2
    assert sum(event["new"] for event in crawl.events()) == 7
    if not together:
        assert sorted(site.fetched) == ["/0", *["/1"] * 3, "/2", "/3", "/4", "/5", "/6"]
    assert "0 new, 0 changed" in crawl.command("recrawl")


def test_a_second_seed_goes_deeper_in_a_tree(crawl, ftp_root, stack):
    files = {"a/1.txt": b"1", "a/b/2.txt": b"2", "a/b/c/3.txt": b"3"}
    ftp = stack.enter_context(ftp_server("pyftpdlib", write_tree(ftp_root, files)))
    assert list(crawl.run(ftp, "--depth", 2)) == ["/a/1.txt"]
    assert sorted(crawl.run(f"{ftp}/a/")) == ["/a/1.txt", "/a/b/2.txt", "/a/b/c/3.txt"]


def test_a_record_is_read_by_its_owners_options(any_crawl, serve):
    crawl, site = any_crawl, serve(pages := chain(3))
    crawl.run(f"{site.url}/0", "--fields", "n=b")
    pages.edit("/1")
    said = crawl.command("run", f"{site.url}/1", "--depth", 0, "--markdown")
    record = crawl.by_path()["/1"]
    assert (record["fields"], record["seed"]) == ({"n": "1"}, f"{site.url}/0")
    assert ("An edit." in record["content"], "markdown" in record) == (True, False)
    assert f"{site.url}/1 belongs to the seed {site.url}/0" in said
    assert f"stored under the seed {site.url}/0" in crawl.command("seeds")


def test_a_seed_without_the_login_overwrites_nothing_of_one_with_it(crawl, serve):
    def answer(hit):
        if hit.headers["X-Key"]:
            return page("/a", "/b", text=prose(hit.path))
        return page(text="Please sign in.") if hit.path == "/a" else None

    site = serve(answer)
    before = crawl.run(site.url, "--headers", "X-Key=1")
    after = crawl.run(f"{site.url}/a", f"{site.url}/b")
    assert [(r["content"], r["change"]) for r in after.values()] == [
        (r["content"], "new") for r in before.values()
    ]


def test_a_retry_that_gets_a_short_page_is_stored_at_once(crawl, serve):
    slow = threading.Event()
    pages = {"/": page("/short", "/slow"), "/slow": lambda _: slow.wait(90) and page(text="Late.")}
    site = serve(pages)
    crawl.add_workers(1)
    crawl.push(site.url)
    wait_for(lambda: crawl.records("failure"))
    pages["/short"] = page(text="Here now.")
    crawl.command("retry")
    wait_for(lambda: crawl.by_path()["/short"].get("content") == "Here now.")
    assert crawl.events() == []
    slow.set()
    assert counts(crawl.events(1)[0]) == (3, 0, 0, 0)


def test_the_summary_the_event_and_the_list_of_seeds_agree(crawl, serve):
    site = serve(pages := Pages())
    crawl.run(site.url)
    pages.edit("/1", "<a href=/dead>A new link</a> in the text.")
    assert "This pass: 0 new, 1 changed, 0 gone" in crawl.command("recrawl")
    assert counts(crawl.events()[-1], "pass", "new", "changed", "failed") == (2, 0, 1, 1)
    [seed] = json.loads(crawl.command("seeds", "--json"))
    assert counts(seed["pass"], "number", "new", "changed", "failed") == (2, 0, 1, 1)
