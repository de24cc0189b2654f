"""State that the release 1562d65 wrote (Redis format 1, store schema 1) opens whole."""

import json
import threading

import pytest

from crawler.items import ABOUT
from tests.support import servers
from tests.support.ftp import ftp_server, write_tree
from tests.support.processes import wait_for
from tests.support.site import Reply, page, tree_of_pages

pytestmark = pytest.mark.outside

SPIDER = """
from scrapy import Request
from crawler.spiders.sites import SitesSpider

class Spider(SitesSpider):
    def parse_record(self, response, record):
        yield record
        if response.url.endswith("/0"):
            for path in ("/extra", "/missing"):
                yield Request(response.urljoin(path), self.extra, cb_kwargs={"n": 7}, priority=-99)

    def extra(self, response, n):
        yield {"kind": "extra", "n": n}
"""


@pytest.fixture
def release(code_of):
    return code_of("1562d65")


@pytest.fixture(params=["sqlite", "postgresql"])
def old(request, crawl, release):
    """A crawl that runs the release's code until PYTHONPATH is taken from its settings."""
    if request.param == "postgresql":
        crawl.settings["STORE_URL"] = request.getfixturevalue("postgres").new_database()
    crawl.settings["PYTHONPATH"] = release
    return crawl


def test_a_crawl_that_was_stopped_with_a_hooks_request_queued_resumes(old, serve, redis_server):
    # All pages hang from the first, so the queue cannot run down to the hook's requests early.
    tree, is_paused = tree_of_pages(200, fan=199), threading.Event()

    def answer(hit):
        if hit.path not in ("/0", "/robots.txt"):
            is_paused.wait(60)
        return "" if hit.path == "/extra" else tree(hit)

    site = serve(answer, latency=0.05)
    (old.folder / "spider.py").write_text(SPIDER)
    old.command("seed", f"{site.url}/0", "--per-host", 2)
    worker = old.start("runspider", "spider.py", "-sCONCURRENT_REQUESTS=2", module="scrapy")
    wait_for(lambda: len(site.fetched) > 1)
    old.command("pause")
    worker.terminate()
    is_paused.set()
    assert worker.wait() == 0
    meta = old.settings["CRAWL_NAME"] + ":{crawl}:meta"
    assert redis_server.client.hget(meta, "format") == b"1"
    assert len(site.fetched) < 200
    assert "/extra" not in site.fetched

    del old.settings["PYTHONPATH"]
    site.latency = 0
    old.command("resume")
    assert "Finished" in old.command("run", "--spider", "spider.py")
    assert old.status()["records"] == {"page": 200, "extra": 1, "failure": 1}
    assert old.export("--kind", "extra")[0]["n"] == 7
    assert len(site.fetched) == len(set(site.fetched)) == 202


def test_its_records_get_codes_and_are_otherwise_the_same(old, serve, ftp_root, stack):
    pdf = Reply(b"%PDF-1.4 torn", headers={"Content-Type": "application/pdf"})
    site = serve({"/": page("/lost", "/torn.pdf", text="река"), "/torn.pdf": pdf})
    ftp = stack.enter_context(ftp_server("pyftpdlib", write_tree(ftp_root, {"d/a.txt": b"words"})))
    seeds = site.url, ftp, f"{ftp}/no", "http://127.0.0.1:1/"
    old.command("run", *seeds, "--no-robots", "-s", "RETRY_TIMES=0")
    before, found = old.export(), json.loads(old.command("search", "--json", "реки"))

    del old.settings["PYTHONPATH"]
    after = old.export()
    assert {r.pop("seed") for r in after} == {f"{site.url}/", f"{ftp}/", *seeds[2:]}
    for record in after:
        assert [*map(record.pop, ("first_seen", "changed_at", "tag"))] == [
            *[record["fetched_at"]] * 2,
            None,
        ]
    assert len(old.changes()) == len(after)
    codes = {r["url"].rpartition("/")[2]: r.pop("error_code") for r in after if "error" in r}
    assert [
        {k: v for k, v in r.items() if k not in (*ABOUT, "needs_js") or v} for r in after
    ] == before
    assert codes == {
        "lost": "http_status",
        "torn.pdf": "damaged",
        "a.txt": None,
        "no": "ftp_status",
        "": "refused",
    }
    hit = json.loads(old.command("search", "--json", "реки"))
    assert hit | found == hit
    assert "a.txt" in old.command("search", "d words")  # By its path, which was not indexed.
    assert "0 new, 0 changed, 0 gone" in old.command("recrawl", "-s", "RETRY_TIMES=0")


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_its_cookies_are_still_sent_and_can_be_replaced(crawl, release, serve, host):
    cookies = {
        "/old": "город=Тверь".encode().decode("latin-1"),
        "/b": "город=Омск".encode().decode("latin-1"),
    }
    site = serve(lambda hit: Reply(page(), headers={"Set-Cookie": cookies.get(hit.path, "")}))
    crawl.settings["PYTHONPATH"] = release
    for path in ("/old", "/a", "/b", "/c"):
        crawl.run(f"http://{host}:{site.server_port}{path}", "--no-robots")
        crawl.settings["PYTHONPATH"] = None
    assert [hit.headers["Cookie"] for hit in site.hits] == [
        None,
        *[cookies["/old"]] * 2,
        cookies["/b"],
    ]


def test_new_rules_for_text_change_no_page_and_a_real_edit_does(old, serve):
    faq, edits = servers.manual(servers.PYTHON_MANUAL) / "faq", {}

    def with_a_token(hit):
        if (file := faq / hit.path[1:]).is_file():
            return (
                file.read_text().replace(*edits.get(hit.path, ("", ""))) + f"<!--{hit.started}-->"
            )
        return None

    old.command(
        "run", f"{serve(with_a_token).url}/index.html", "--allow", r":\d+/\w+\.html$", "--no-traps"
    )
    before = old.export("--kind", "page")
    del old.settings["PYTHONPATH"]
    edits["/gui.html"] = "object-oriented interface", "object-centered interface"
    assert "0 new, 1 changed, 0 gone" in old.command("recrawl")
    assert [record["url"][-8:] for record in old.export("--changed")] == ["gui.html"]
    after = old.export("--kind", "page")
    assert (
        sum(one["content"] != other["content"] for one, other in zip(before, after, strict=True))
        > 5
    )


def test_radicals_in_its_files_are_found(old, serve):
    old.command("run", serve({"/a.txt": "\u2ed3江".encode()}).url + "/a.txt")
    assert "a.txt" not in old.command("search", "长江")
    del old.settings["PYTHONPATH"]
    assert "a.txt" in old.command("search", "长江")
