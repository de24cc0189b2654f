"""A request that a subclass yields runs under its seed."""

import json
from base64 import b64encode
from itertools import pairwise

import pytest
from w3lib.http import basic_auth_header

from tests.support import trees
from tests.support.ftp import write_tree
from tests.support.site import Reply, behind_basic, page, redirect

SPIDER = """
import json
from scrapy import Request
from scrapy.exceptions import DropItem
from crawler.spiders.sites import SitesSpider

class Sieve:
    def process_item(self, item):
        if item["url"].endswith("/sifted"):
            raise DropItem("unwanted")
        return item

class Spider(SitesSpider):
    custom_settings = {"ITEM_PIPELINES": {Sieve: 500}}

    def parse_record(self, response, record):
        if not response.url.endswith("/unwanted"):
            yield record
        for asked in map(json.loads, response.css("script::text").getall()):
            errback = self.missed if asked.pop("errback", None) else None
            url = response.urljoin(asked.pop("url"))
            if asked.pop("local", None):
                yield Request(url, self.got, meta={"no JSON": object()})
            elif asked.pop("bug", None):
                yield Request(url, self.buggy, errback=self.missed, method="POST")
            elif asked.pop("copy", None):
                yield response.request.replace(url=url, callback=self.got)
            else:
                yield Request(url, self.got, errback=errback, **asked)

    def got(self, response):
        yield {"kind": "got", "url": response.url, "method": response.request.method}

    def buggy(self, response):
        raise KeyError("a bug")

    def missed(self, failure):
        yield {"kind": "missed", "url": failure.request.url, "why": type(failure.value).__name__}
"""


def asking(*requests):
    return page() + "".join(f"<script>{json.dumps(request)}</script>" for request in requests)


@pytest.fixture
def run(crawl):
    (crawl.folder / "spider.py").write_text(SPIDER)

    def run(*args):
        crawl.command("run", "--spider", "spider.py", "-s", "RETRY_TIMES=1", *args)
        return sorted((r["kind"], "/" + r["url"].split("/", 3)[3]) for r in crawl.export())

    return run


def test_it_has_its_seeds_secrets_and_delay_and_no_other_host_gets_them(run, serve):
    other = serve(lambda hit: page(), host="127.0.0.2")
    own = {"url": "/own", "headers": {"X-Key": "own"}, "cookies": {"b": "2"}}
    elsewhere = {"url": other.url + "/a"}, {"url": other.url + "/b", "copy": True}
    site = serve(
        behind_basic({"/": asking({"url": "/api"}, own, *elsewhere), "/api": "", "/own": ""})
    )
    secrets = "--headers", "X-Key=secret", "--user", "me", "--cookies", "a=1"
    assert len(run(site.url, "--delay", 0.3, "--no-robots", *secrets)) == 5

    def sent(server):
        names = "X-Key", "Authorization", "Cookie"
        return {hit.path: tuple(map(hit.headers.get, names)) for hit in server.hits}

    assert sent(site)["/api"] == ("secret", "Basic bWU6", "a=1")
    assert sent(site)["/own"] == ("own", "Basic bWU6", "a=1; b=2")
    assert set(sent(other).values()) == {(None, None, None)}
    assert min(b.started - a.started for a, b in pairwise(site.hits)) >= 0.3


def test_it_keeps_away_from_private_addresses_if_its_seed_must(run, crawl, serve):
    site = serve({"/": asking({"url": "/api"}), "/api": ""})
    assert run(site.url, "--no-allow-private") == [("failure", "/api"), ("page", "/")]
    assert crawl.records("failure")[0]["error_code"] == "private_address"


def test_it_is_redirected_and_retried_and_retry_queues_it_again(run, crawl, serve):
    flaky, post = iter([Reply("", 500), ""]), {"url": "/form", "method": "POST", "body": "x"}
    pages = {
        "/": asking(
            {"url": "/moved"}, {"url": "/flaky"}, {"url": "/broken"}, {"url": "/loop"}, post
        ),
        "/moved": redirect("/target"),
        "/form": redirect("/thanks", 303),
        "/loop": redirect("/loop"),
        "/flaky": lambda hit: next(flaky),
        "/broken": Reply("", 500),
        **dict.fromkeys(["/target", "/thanks"], ""),
    }
    site = serve(pages)
    assert run(site.url) == [
        *(("failure", path) for path in ("/broken", "/loop")),
        *(("got", path) for path in ("/flaky", "/target", "/thanks")),
        ("page", "/"),
        *(("redirect", path) for path in ("/form", "/moved")),
    ]
    assert {record["method"] for record in crawl.export("--kind", "got")} == {"GET"}
    pages["/broken"] = ""
    assert "1 failure" in crawl.command("retry", "broken")
    assert [kind for kind, path in run() if path == "/broken"] == ["got"]


def test_its_errback_has_the_last_word(run, crawl, serve):
    asked = ({"url": url, "errback": True} for url in ("/missing", "http://127.0.0.1:1/refused"))
    run(serve({"/": asking(*asked)}).url, "--no-robots")
    why = {record["why"] for record in crawl.export("--kind", "missed")}
    assert (why, crawl.records("failure")) == ({"HttpError", "DownloadConnectionRefusedError"}, [])


def test_a_record_that_is_dropped_on_purpose_is_done_and_explained(run, crawl, serve):
    site = serve({"/": page("/unwanted", "/sifted"), "/unwanted": page(), "/sifted": page()})
    assert run(site.url) == [("page", "/")]
    for path in ("/unwanted", "/sifted"):
        assert "kept no record" in crawl.command("explain", site.url + path)


def test_one_that_is_no_json_still_runs_under_its_seed_on_its_own_worker(run, serve):
    paths = [f"/{n}" for n in range(8)]
    pages = {"/": asking(*({"url": path, "local": True} for path in paths)), "/0": redirect("/end")}
    site = serve(dict.fromkeys([*paths, "/end"], "") | pages, latency=0.1)
    found = run(site.url, "--workers", 2, "--headers", "X-Key=secret")
    assert [path for kind, path in found if kind == "got"] == [*paths[1:], "/end"]
    assert {hit.headers["X-Key"] for hit in site.hits} == {"secret"}


def test_a_bug_in_its_callback_shows_and_does_not_send_it_again(run, serve):
    site = serve({"/": asking({"url": "/pay", "bug": True}), "/pay": ""})
    assert run(site.url) == [("failure", "/pay"), ("page", "/")]
    assert site.fetched.count("/pay") == 1


def test_a_redirect_out_of_scope_goes_to_its_errback(run, serve):
    site = serve(
        {"/": asking({"url": "/r", "errback": True}), "/r": redirect("http://127.0.0.2:1/")}
    )
    assert run(site.url) == [("missed", "/r"), ("page", "/")]


def test_its_seeds_proxy_login_holds_over_a_redirect_and_is_not_stored(run, crawl, serve):
    proxy = serve(
        {
            "http://127.0.0.2:1/": asking({"url": "/r"}, {"url": "/copy", "copy": True}),
            "http://127.0.0.2:1/r": redirect("/end"),
        }
    )
    run("http://127.0.0.2:1/", "--meta", "proxy=" + proxy.url.replace("//", "//u:pw@"))
    assert {hit.headers["Proxy-Authorization"] for hit in proxy.hits} == {"Basic dTpwdw=="}
    assert len(proxy.hits) == 5
    assert (
        b64encode(b"Basic dTpwdw==") not in (crawl.folder / "crawl-data/crawl.sqlite").read_bytes()
    )


def test_it_may_ask_a_webdav_server_for_a_file_or_a_directory(run, serve, ftp_root):
    login = {"Authorization": basic_auth_header(trees.USER, trees.PASSWORD).decode()}
    with trees.nginx(write_tree(ftp_root, {"d/a.txt": b"a"}), dav=True) as dav:
        asked = (
            {"url": dav.url + path, "headers": login} for path in ("/d", "/d/a.txt", "/no.txt")
        )
        found = run(serve({"/": asking(*asked)}).url)
    assert found == [("failure", "/no.txt"), ("got", "/d"), ("got", "/d/a.txt"), ("page", "/")]
