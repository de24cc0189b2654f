from collections import Counter

import pytest

from tests.support.processes import ROOT, wait_for
from tests.support.site import page, tree_of_pages

SPIDER = """
import asyncio, os
from scrapy.exceptions import CloseSpider
from scrapy.logformatter import LogFormatter
from crawler.spiders.sites import SitesSpider

class Clumsy(LogFormatter):
    def crawled(self, request, response, spider):
        if request.url.endswith("/clumsy"):
            raise ValueError("a bug in a formatter")

class Picky:
    async def process_item(self, item):
        if item["url"].endswith("/cancelled") and item["kind"] == "page":
            raise asyncio.CancelledError
        if item["url"].endswith("/closing") and item["kind"] == "page":
            raise CloseSpider
        if item["url"].endswith("/2"):
            raise ValueError("a bug in a pipeline")
        return item

class Spider(SitesSpider):
    custom_settings = {"ITEM_PIPELINES": {Picky: 500}, "RETRY_TIMES": 1, "LOG_FORMATTER": Clumsy}

    def process_value(self, url):
        if url.endswith("/the-end"):
            raise CloseSpider
        return url.replace("/old", "/")

    def parse_record(self, response, record):
        if response.url.endswith("/1"):
            raise KeyError("a bug in a callback")
        if response.url.endswith("/3"):
            record["size"] = object()
        if response.url.endswith("/enough"):
            raise CloseSpider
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
    index = page("/old1", "/2", "/3", "/4", "/clumsy", "/cancelled", "/closing")
    site = serve(
        {"/": index}
        | {f"/{name}": page() for name in (*range(5), "clumsy", "cancelled", "closing")}
    )
    crawl.push(site.url)
    start(crawl)
    records = crawl.wait_until_drained()
    assert "a bug in a callback" in records["/1"]["error"]
    assert "a bug in a pipeline" in records["/2"]["error"]
    assert (records["/3"]["kind"], records["/4"]["kind"]) == ("failure", "page")
    assert site.fetched.count("/1") == 2
    assert "a bug in a formatter" in records["/clumsy"]["error"]
    assert "CloseSpider" in records["/closing"]["error"]
    assert "CancelledError" in records["/cancelled"]["error"]


@pytest.mark.parametrize("path", ["/enough", "/links"])
def test_a_page_on_which_a_hook_closes_the_spider_stays_queued(crawl, serve, path):
    crawl.push(serve({"/enough": page(), "/links": page("/the-end")}).url + path)
    assert start(crawl).wait() == 0
    assert (crawl.frontier.tally().queued, crawl.records()) == (1, [])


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


EXTENDED = """
from scrapy import Request, signals
from crawler.spiders.sites import SitesSpider

class Stamp:
    async def process_spider_output(self, response, result):
        async for item in result:
            if isinstance(item, dict):
                item["stamped"] = True
            yield item

class Spider(SitesSpider):
    custom_settings = {"SPIDER_MIDDLEWARES": {Stamp: 500}, "MAX_IDLE_TIME_BEFORE_CLOSE": 1}

    async def start(self):
        self.crawler.signals.connect(self.hear, signals.response_downloaded)
        return
        yield

    def hear(self, response):
        self.logger.info("Heard of %s", response.url)

    def parse_record(self, response, record):
        yield record
        yield from ({"kind": "number", "number": n} for n in range(300))
        yield Request(response.urljoin("/more"), self.more)
        yield Request(response.urljoin("/missing"), self.more)

    def more(self, response):
        yield {"kind": "more"}
"""


def test_middlewares_signals_and_a_hooks_own_requests(crawl, serve):
    site = serve({"/": page(), "/more": page(), "/robots.txt": "User-agent: *\nCrawl-delay: 0.1"})
    crawl.push(site.url)
    (crawl.folder / "spider.py").write_text(EXTENDED)
    worker = crawl.start("runspider", "spider.py", module="scrapy")
    assert worker.wait() == 0
    records = crawl.export()
    kinds = Counter(record["kind"] for record in records)
    assert kinds == {"page": 1, "number": 300, "more": 1, "failure": 1}
    assert all(record["stamped"] for record in records if record["kind"] != "failure")
    assert crawl.records("failure")[0]["error"] == "HTTP 404 Not Found"
    assert f"Heard of {site.url}/\n" in worker.log
    assert "'item_scraped_count': 303" in worker.log
    assert "1 failure" in crawl.command("retry")
