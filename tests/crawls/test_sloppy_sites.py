"""What browsers cope with, and a crawl must too."""

import time
from itertools import pairwise

import pytest

from tests.support.raw import RawServer, head
from tests.support.site import Reply, page, redirect, tree_of_pages

HTML = "Content-Type: text/html"


def test_other_ways_to_redirect(crawl, serve):
    site = serve(
        {
            "/": page("/page", "/file", "/choices"),
            "/page": Reply("", headers={"Refresh": "0; url=/a"}),
            "/file": Reply(b"Wait", headers={"Refresh": "3;URL='/b", "Content-Type": "text/plain"}),
            "/choices": redirect("/c", 300),
        }
    )
    assert {"/a", "/b", "/c"} <= set(crawl.run(site.url))


@pytest.mark.parametrize("status", [403, 429, 500, 503])
def test_one_urls_long_retry_after_does_not_stop_its_host(crawl, serve, status):
    tree = tree_of_pages(20)
    site = serve(
        lambda hit: Reply("", status, {"Retry-After": "900"}) if hit.path == "/4" else tree(hit)
    )
    records = crawl.run(f"{site.url}/0")
    assert {path: r["status"] for path, r in records.items() if r["kind"] != "page"} == {
        "/4": status
    }
    assert (len(records), site.fetched.count("/4")) == (20, 1)


@pytest.mark.parametrize(
    ("zone", "layout"),
    [("Asia/Shanghai", "%a %b %d %H:%M:%S %Y"), ("America/Denver", "%A, %d-%b-%y %H:%M:%S GMT")],
)
def test_dates_are_in_gmt_wherever_the_worker_is(crawl, serve, zone, layout):
    def answer(hit):
        if len(site.hits) == 1:
            return Reply(
                "", 503, {"Retry-After": time.strftime(layout, time.gmtime(time.time() + 4))}
            )
        return Reply(b"x", headers={"Last-Modified": time.strftime(layout, time.gmtime(10**9))})

    site = serve(answer)
    crawl.settings["TZ"] = {"Asia/Shanghai": "CST-8", "America/Denver": "MST7"}[zone]
    assert crawl.run(site.url, "--no-robots")["/"]["modified"] == "2001-09-09T01:46:40Z"
    assert [b.started - a.started >= 2.9 for a, b in pairwise(site.hits)] == [True]


def test_cookies_go_back_as_the_same_bytes_on_an_intranet(crawl, stack):
    cookie = "город=Тверь".encode("cp1251")
    first = head(HTML, b"Set-Cookie: %s; Domain=localhost" % cookie) + b"<a href=/next>a</a>"
    server = stack.enter_context(RawServer(lambda path, _: first if path == "/" else head(HTML)))
    crawl.run(server.url.replace("127.0.0.1", "localhost"), "--no-robots")
    assert server.requests[-1][1]["cookie"] == cookie


@pytest.mark.parametrize("size", [20, 400])
def test_a_new_cookie_on_every_page_costs_neither_a_page_nor_the_session(crawl, serve, size):
    tree = tree_of_pages(400)

    def answer(hit):
        if len(str(hit.headers)) > 8192:
            return Reply("", 400)
        if hit.path == "/start":
            return Reply(page("/0"), headers={"Set-Cookie": "session=1"})
        if "session=1" not in hit.headers.get("Cookie", ""):
            return Reply("", 403)
        return Reply(tree(hit), headers={"Set-Cookie": f"seen{hit.path[1:]}={'x' * size}"})

    records = crawl.run(serve(answer).url + "/start", "--no-robots", "--workers", 2)
    assert [record["kind"] for record in records.values()] == ["page"] * 401


def test_a_true_400_does_not_cost_large_cookies(crawl, serve):
    pages = {
        "/": Reply(page("/bad", "/good"), headers={"Set-Cookie": f"ticket={'x' * 3000}"}),
        "/bad": Reply("", 400),
        "/good": lambda hit: page() if "ticket" in hit.headers.get("Cookie", "") else None,
    }
    assert crawl.run(serve(pages).url, "--per-host", 1)["/good"]["kind"] == "page"


def test_a_sitemap_on_another_host_is_read_and_its_urls_meet_the_scope(crawl, serve):
    own, far = {"/": page(), "/listed": page()}, {}
    site, elsewhere = serve(own), serve(far, "127.0.0.2")
    own["/robots.txt"] = f"Sitemap: {elsewhere.url}/index".encode()
    far["/robots.txt"] = b"Sitemap: /its-own"
    far["/index"] = b"<sitemapindex><sitemap><loc>/map</loc></sitemap></sitemapindex>"
    far["/map"] = (
        f"<b>Warning</b><urlset><url><loc>{site.url}/listed</loc><loc>/outside</loc></url></urlset>"
    )
    assert set(crawl.run(site.url)) == {"/", "/index", "/map", "/listed"}


def test_a_robots_txt_without_end_is_read_up_to_its_limit(crawl, stack):
    def answer(path, _):
        yield head(HTML) + (
            b"User-agent: *\nDisallow: /no\n" if "robots" in path else b"<a href=/no>a"
        )
        while "robots" in path:
            yield b"Disallow: /filler\n" * 1000

    assert set(crawl.run(stack.enter_context(RawServer(answer)).url)) == {"/"}
