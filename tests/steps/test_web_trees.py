"""An index and WebDAV go the way of any HTTP request."""

import gzip
import json

import pytest

from tests.support import servers, trees
from tests.support.ftp import stored_bytes, write_tree
from tests.support.in_process import crawl_in_turn
from tests.support.raw import RawServer
from tests.support.site import Reply, page, redirect

PACKED = gzip.compress(b"rivers")


def index(*names):
    return page(*names, title="Index of /")


def test_only_a_file_that_is_itself_compressed_stays_so(crawl, serve):
    packed = Reply(PACKED, headers={"Content-Encoding": "gzip"})
    sized = f'<pre><a href="by.size">by.size</a> 01-Jan-2020 10:00 {len(PACKED)}</pre>'
    files = dict.fromkeys(("/log.txt.gz", "/by.size", "/plain.txt"), packed)
    site = serve({"/": index("log.txt.gz", "plain.txt") + f"<br>{sized}", **files})
    [records] = crawl_in_turn(crawl, {"url": site.url, "tree": True})
    assert [stored_bytes(records[path]) for path in files] == [PACKED, PACKED, b"rivers"]
    assert {record["content"] for record in records.values()} == {"rivers"}


@pytest.mark.parametrize(
    "target", ["/a.txt?signature=1", "/signed/1/a.txt", "{}/a.txt", "{}/b?s=1"]
)
def test_a_file_that_redirects_to_its_bytes_keeps_its_name(crawl, serve, target):
    def signed(hit):
        return None if hit.path == "/robots.txt" else b"rivers"

    other = serve(signed)
    listing = Reply(index("a.txt"), headers={"Set-Cookie": "session=1"})
    pages = {"/": listing, "/a.txt": redirect(target.format(other.url))}
    site = serve(lambda hit: pages.get(hit.target) or signed(hit))
    seed = {"url": site.url, "tree": True, "user": "ann", "headers": {"X-Key": "k"}}
    [records] = crawl_in_turn(crawl, seed)
    assert {path: record["content"] for path, record in records.items()} == {"/a.txt": "rivers"}
    assert not {"Authorization", "X-Key", "Cookie"} & {n for h in other.hits for n in h.headers}


def test_a_file_does_not_redirect_its_session_to_a_link_that_acts_or_in_a_circle(crawl, serve):
    pages = {"/a.txt": redirect("/posts/1/delete"), "/b.txt": redirect("/b.txt?again")}
    site = serve({"/": index("a.txt", "b.txt"), **pages})
    [records] = crawl_in_turn(crawl, {"url": site.url, "tree": True, "cookies": {"s": "1"}})
    assert [records[path]["error_code"] for path in pages] == ["redirects"] * 2
    assert "/posts/1/delete" not in site.fetched


def test_a_file_without_a_length_that_is_shorter_than_listed_is_not_stored(crawl, stack):
    listing = b'<title>Index of /</title><pre><a href="a.txt">a.txt</a> 01-Jan-2020 10:00 9</pre>'

    def answer(path, headers):
        yield b"HTTP/1.0 200 OK\r\n\r\n" + (listing if path == "/" else b"half")

    crawl.settings["RETRY_TIMES"] = 0
    seed = {"url": stack.enter_context(RawServer(answer)).url, "tree": True, "robots": False}
    assert crawl_in_turn(crawl, seed)[0]["/a.txt"]["error"] == "got 4 of 9 bytes"


@pytest.mark.parametrize(
    ("no_proxy", "is_proxied"),
    [("10.0.0.0/8,.test", True), ("a.test, 127.0.0.0/8", False), ("127.0.0.1:{}", False)],
)
@pytest.mark.parametrize("scheme", ["dav", "http", "ftp"])
def test_the_environments_proxy_applies(crawl, ftp_root, stack, scheme, no_proxy, is_proxied):
    server = trees.SERVERS[{"dav": "nginx-dav", "http": "nginx", "ftp": "vsftpd"}[scheme]]
    served = stack.enter_context(server(write_tree(ftp_root, {"a.txt": b"a"})))
    proxy = stack.enter_context(servers.proxy("http", crawl.folder))
    crawl.settings |= dict.fromkeys(("http_proxy", "ftp_proxy"), proxy)
    crawl.settings["no_proxy"] = no_proxy.format(port := served.url.rpartition(":")[2])
    assert crawl.run(json.dumps({"url": served.url, **served.options}))["/a.txt"]["content"] == "a"
    [log] = crawl.folder.glob("proxy-*.log")
    assert (f"127.0.0.1:{port}" in log.read_text()) is is_proxied


@pytest.mark.parametrize("notice", [page(text="Back soon"), None], ids=["a page", "nothing"])
def test_a_redirect_to_a_notice_does_not_replace_a_file(crawl, serve, notice):
    pages = {"/d/": index("a.txt"), "/d/a.txt": b"rivers", "/maintenance": notice}
    crawl.run(f"{serve(pages).url}/d/", "--tree")
    pages["/d/a.txt"] = redirect("/maintenance")
    assert "0 changed, 0 gone" in crawl.command("recrawl")
    [record] = crawl.records()
    assert (record["content"], record["last_error"][-13:]) == ("rivers", "not this file")


def test_a_directory_redirects_from_its_own_url(crawl, serve):
    pages = {"/pub": redirect("/pub/", 301), "/pub/": redirect("v2/"), "/pub/v2/": index("a.txt")}
    site = serve(pages | {"/pub/v2/a.txt": b"a"})
    assert "/pub/v2/a.txt" in crawl_in_turn(crawl, {"url": f"{site.url}/pub", "tree": True})[0]
