from tests.support.processes import ROOT, wait_for
from tests.support.site import page, tree_of_pages

SPIDER = """
import os
from crawler.spiders.sites import SitesSpider

class Picky:
    def process_item(self, item):
        if item["url"].endswith("/2"):
            raise ValueError("a bug in a pipeline")
        return item

class Spider(SitesSpider):
    custom_settings = {"ITEM_PIPELINES": {Picky: 500}, "RETRY_TIMES": 1}

    def process_value(self, url):
        return url.replace("/old", "/")

    def parse_record(self, response, record):
        if response.url.endswith("/1"):
            raise KeyError("a bug in a callback")
        if response.url.endswith("/3"):
            record["size"] = object()
        if response.url.endswith("/poison"):
            os._exit(9)
        yield record
"""


def start(crawl):
    (crawl.folder / "spider.py").write_text(SPIDER)
    return crawl.start("runspider", "spider.py", module="scrapy")


def test_the_subclass_example(crawl, serve):
    html = '<h1>Hi</h1><a href="mailto:a@b.test">m</a><a href="/no" rel="nofollow">n</a>'
    crawl.push(serve({"/": html}).url)
    crawl.start("runspider", ROOT / "examples/headings.py", module="scrapy")
    crawl.wait_until_drained()
    found = {record["kind"]: record for record in crawl.export()}
    assert set(found) == {"page", "email"}
    assert (found["page"]["headings"], found["email"]["address"]) == (["Hi"], "a@b.test")


def test_a_bug_in_a_callback_or_pipeline_or_row_ends_in_a_failure_record(crawl, serve):
    site = serve({"/": page("/old1", "/2", "/3", "/4")} | {f"/{n}": page() for n in range(5)})
    crawl.push(site.url)
    start(crawl)
    records = crawl.wait_until_drained()
    assert "a bug in a callback" in records["/1"]["error"]
    assert "a bug in a pipeline" in records["/2"]["error"]
    assert (records["/3"]["kind"], records["/4"]["kind"]) == ("failure", "page")
    assert site.fetched.count("/1") == 2


def test_a_url_that_kills_its_workers_fails_alone(crawl, serve):
    tree = tree_of_pages(30)
    site = serve(lambda hit: tree(hit) or page("/poison", "/5", "/4", "/7"))
    crawl.settings["LEASE_SECONDS"] = 2
    crawl.push({"url": f"{site.url}/start", "deny": "/[0-3]$", "robots": False})
    while not crawl.frontier.drained():
        worker = start(crawl)
        wait_for(lambda worker=worker: worker.poll() or crawl.frontier.drained())
    [failure] = crawl.records("failure")
    assert failure["url"].endswith("/poison")
    assert "died or hung" in failure["error"]
