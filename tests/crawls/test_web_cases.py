import gzip

import pytest

from tests.support.site import Reply, page, redirect


def test_links_are_read_as_a_browser_reads_them(crawl, serve):
    refresh = '<meta http-equiv="Refresh" content="0; URL=\'/next\'">'
    legacy = '<meta charset=gbk><a href="/找?q=河">x</a>'.encode("gbk")
    site = serve(
        {
            "/": page(
                "/1", "http://[oops", "/2", "/based", "/frames", "/gbk", "/q?a[]=1|2", head=refresh
            ),
            "/based": f'<!-- {"x" * 5000} --><base href="/docs/"><a href="g.html">g</a>',
            "/frames": '<frameset><frame src="/left"></frameset>',
            "/gbk": Reply(legacy, headers={"Content-Type": "text/html"}),
        }
    )
    crawl.run(site.url)
    expected = {"/1", "/2", "/docs/g.html", "/left", "/next", "/q?a[]=1|2", "/%E6%89%BE?q=%BA%D3"}
    assert expected <= set(site.fetched)
    assert all(hit.headers["User-Agent"].startswith("crawler/") for hit in site.hits)


def test_equal_urls_are_fetched_once_and_unequal_ones_apart(crawl, serve):
    links = (
        "/p",
        "/p#top",
        "/%70",
        "/p?utm_source=x",
        "/p;jsessionid=AB12",
        "/a%2Fb",
        "/a%2fb",
        "/a/b",
    )
    site = serve(lambda hit: page(*links) if hit.path != "/robots.txt" else None)
    crawl.run(site.url)
    assert sorted(site.fetched) == ["/", "/a%2Fb", "/a/b", "/p"]


def test_a_cookie_gate_opens_and_a_true_loop_fails(crawl, serve):
    def gate(hit):
        if "ok=1" in hit.headers.get("Cookie", ""):
            return page(text="inside")
        return redirect("/gate", **{"Set-Cookie": "ok=1"})

    pages = {"/gate": gate, "/ping": redirect("/pong"), "/pong": redirect("/ping")}
    site = serve(
        {
            "/": page("/gate", "/ping", "/old"),
            "/old": redirect("/new", 301),
            "/new": page(),
            **pages,
        }
    )
    records = crawl.run(site.url)
    assert records["/gate"]["content"] == "inside"
    assert "redirect loop" in (records["/ping"].get("error"), records["/pong"].get("error"))
    assert (records["/old"]["kind"], records["/old"]["location"]) == ("redirect", f"{site.url}/new")
    assert records["/new"]["depth"] == 1


def test_the_scope_moves_with_a_seed_that_redirects_but_not_with_a_link(crawl, serve):
    elsewhere = serve({"/": page()}, host="127.0.0.3")
    new = serve(
        {"/home": page("/a", "/out"), "/a": page(), "/out": redirect(elsewhere.url)}, "127.0.0.2"
    )
    records = crawl.run(serve({"/": redirect(f"{new.url}/home")}).url)
    assert set(records) == {"/", "/home", "/a", "/out"}
    assert not elsewhere.hits


def test_robots_txt_is_obeyed_and_its_sitemaps_are_read(crawl, serve):
    pages = {"/": page("/private/x", "/open"), "/open": page(), "/listed": page(), "/deep": page()}
    site = serve(pages)
    xml = '<?xml version="1.0"?><{0} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{1}</{0}>'
    pages |= {
        "/robots.txt": f"User-agent: crawler\nDisallow: /private\nSitemap: {site.url}/urls.txt.gz\n"
        f"Sitemap: {site.url}/index.xml".encode("utf-8-sig"),
        "/urls.txt.gz": gzip.compress(f"{site.url}/listed\r\n".encode()),
        "/index.xml": xml.format(
            "sitemapindex", f"<sitemap><loc>{site.url}/s.xml</loc></sitemap>"
        ).encode(),
        "/s.xml": xml.format("urlset", f"<url><loc> {site.url}/deep </loc></url>").encode(),
    }
    crawl.run(site.url)
    assert {"/open", "/listed", "/deep"} <= set(site.fetched)
    assert "/private/x" not in site.fetched
    assert "refused by robots.txt" in crawl.command("explain", f"{site.url}/private/x")


@pytest.mark.parametrize(
    "feed",
    [
        "<rss><channel><link>/not</link><item><link>/story</link></item></channel></rss>",
        '<feed xmlns="http://www.w3.org/2005/Atom"><entry><link href="/story"/></entry></feed>',
    ],
)
def test_a_feed_is_a_seed(crawl, serve, feed):
    site = serve(
        {"/feed": Reply(feed, headers={"Content-Type": "application/xml"}), "/story": page()}
    )
    assert set(crawl.run(f"{site.url}/feed")) == {"/feed", "/story"}


def test_robots_tags_are_obeyed(crawl, serve):
    site = serve(
        {
            "/": page("/meta", "/header", "/other"),
            "/meta": page("/no1", text="kept", head='<meta name="ROBOTS" content="nofollow">'),
            "/header": Reply(page("/yes1", text="secret"), headers={"X-Robots-Tag": "noindex"}),
            "/other": Reply(page("/yes2"), headers={"X-Robots-Tag": "otherbot: none"}),
        }
    )
    records = crawl.run(site.url)
    assert {"/yes1", "/yes2"} <= set(records)
    assert "/no1" not in records
    assert (records["/meta"]["content"], records["/header"]["content"]) == ("kept", None)


def test_failures_name_their_cause_and_retry_queues_them_again(crawl, serve):
    pages = {
        "/": page("/broken", "/huge", "/bomb", "/cut"),
        "/broken": Reply("", 500),
        "/huge": bytes(5000),
    }
    pages["/bomb"] = Reply(gzip.compress(bytes(50_000)), headers={"Content-Encoding": "gzip"})
    pages["/cut"] = Reply("half", headers={"Content-Length": 100, "Connection": "close"})
    site = serve(pages)
    records = crawl.run(site.url, "-s", "DOWNLOAD_MAXSIZE=2000")
    assert records["/broken"]["error"] == "HTTP 500 Internal Server Error"
    assert site.fetched.count("/broken") == 3
    assert "DOWNLOAD_MAXSIZE" in records["/huge"]["error"]
    assert "DOWNLOAD_MAXSIZE" in records["/bomb"]["error"]
    assert "whole body" in records["/cut"]["error"]
    pages["/broken"] = page(text="mended")
    assert "1 failure" in crawl.command("retry", "500")
    assert crawl.run()["/broken"]["content"] == "mended"


def test_certificates_are_verified(crawl, serve, certificates):
    site = serve({"/": page(text="safe")}, tls=certificates.context)
    assert "certificate refused" in crawl.run(site.url)["/"]["error"]
    crawl.settings["SSL_CERT_FILE"] = certificates.authority
    crawl.command("retry")
    assert crawl.run()["/"]["content"] == "safe"


def test_private_addresses_are_refused_unless_allowed(crawl, serve):
    inner = serve({"/": page()}, host="127.0.0.2")
    by_name = serve({"/named": page()})
    links = inner.url, f"http://localhost:{by_name.server_port}/named"
    site = serve({"/start": page(*links), "/hop": redirect(f"{inner.url}/redirected")}, "127.0.0.3")
    records = crawl.run(
        f"{site.url}/start", f"{site.url}/hop", "--scope", "any", "--no-allow-private"
    )
    assert not inner.hits
    assert not by_name.hits
    assert all("allow_private" in records[path]["error"] for path in ("/", "/named", "/redirected"))


def test_link_options_select_and_filter(crawl, serve):
    html = """<div id=in><a href=/keep/1>good</a> <a href=/keep/2>bad</a> <a href=/drop>good</a>
        <a href="/keep/3?b=1&a=2" rel="nofollow">good</a></div><a href=/keep/4>good</a>"""
    site = serve({"/": html})
    options = (
        "--restrict-css",
        "#in",
        "--restrict-text",
        "good",
        "--allow",
        "/keep/",
        "--canonicalize",
    )
    records = crawl.run(site.url, *options)
    assert set(site.fetched) == {"/", "/keep/1", "/keep/3?a=2&b=1"}
    link = {"url": f"{site.url}/keep/3?b=1&a=2", "text": "good", "nofollow": True, "internal": True}
    assert link in records["/"]["links"]
    assert crawl.status()["refused"] == {"restrict": 2, "allow": 1}
