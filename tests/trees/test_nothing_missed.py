"""A tree gives all its files, or says what it has left out. Unreadable is not gone."""

import asyncio
import gzip
import json
import os
import shutil
import time
from pathlib import Path
from unittest.mock import Mock

import pytest

from crawler import urls
from crawler.errors import Fault, FetchError
from crawler.items import iso_time
from crawler.net.sinks import Sink
from crawler.trees import listings
from crawler.trees.base import TreeClient
from crawler.trees.ftp import listing
from crawler.trees.job import File, TreeJob
from crawler.trees.watchdog import Watchdog
from tests.support import servers, trees
from tests.support.ftp import write_tree
from tests.support.site import Reply, page, redirect


@pytest.fixture
def root():
    with servers.public_folder() as folder:
        yield folder / "root"


def run(crawl, served, command="run"):
    crawl.settings |= served.settings
    seed = [json.dumps({"url": f"{served.url}/", **served.options})] * (command == "run")
    return crawl.command(command, *seed)


def files(crawl, served):
    found = crawl.export("--kind", "file")
    return {each["url"].removeprefix(f"{served.url}/"): each for each in found}


@pytest.mark.parametrize("server", ["nginx", "apache-dav"])
def test_directories_that_look_alike_are_no_loop_and_a_loop_is_named(crawl, root, server):
    tree = {f"{a}/{b}/f.txt": f"{a}{b}".encode() for a in range(4) for b in range(4)}
    write_tree(root, tree)
    (root / "3/3/up").symlink_to("..")
    for path in (root, *root.rglob("*")):
        os.utime(path, (10**9, 10**9))
    with trees.SERVERS[server](root) as served:
        said = run(crawl, served)
        assert files(crawl, served).keys() == tree.keys()
    assert "0 failures" in said
    assert ("1 link back to a directory above" in said) == (server == "nginx")  # mod_dav hides it.


def test_webdav_behind_a_proxy_that_changes_its_paths():
    def answer(*hrefs):
        kind = {True: "<collection/>", False: ""}
        entries = (
            f"<response><href>{href}</href><propstat><prop><resourcetype>{kind[href[-1] == '/']}"
            "</resourcetype></prop></propstat></response>"
            for href in hrefs
        )
        body = f'<multistatus xmlns="DAV:">{"".join(entries)}</multistatus>'
        found = listings.read_propfind("http://h/files/a/", body.encode())
        return [entry.name for entry in found.entries], bool(found.problem)

    assert answer("/a/", "/a/b/", "http://inner:81/a/c") == ([b"b", b"c"], False)
    assert answer("/files/", "/files/a/", "/files/b") == ([b"a", b"b"], False)
    assert answer("/files/a/c") == ([b"c"], False)
    assert answer("/files/a/", "/files/a/c", "/other/d") == ([b"c"], True)


@pytest.mark.parametrize("server", ["caddy", "rclone"])
def test_an_empty_directory_is_no_failure(crawl, root, server):
    (write_tree(root, {"a.txt": b"a"}) / "пусто").mkdir()
    with trees.index_server(server, root) as served:
        assert "1 file, 0 redirects, 0 failures" in run(crawl, served)


@pytest.mark.parametrize("count", [9810, 10_000])
def test_an_index_that_may_be_cut_says_so(count):
    links = "".join(f'<a href="./{n}.txt">' for n in range(count))
    found = listings.read_index("http://h/", "text/html", f"{links}Served with Caddy".encode())
    assert (len(found.entries), "file_limit" in found.problem) == (count, True)


def test_a_share_with_few_connections_is_waited_for(crawl, root):
    tree = {f"d{n % 4}/{n}.txt": b"%d" % n for n in range(40)}
    with trees.samba(write_tree(root, tree), settings="max connections = 2") as served:
        assert "40 files, 0 redirects, 0 failures" in run(crawl, served)


@pytest.mark.parametrize("server", ["samba", "vsftpd", "nginx"])
def test_the_files_of_a_folder_that_is_not_mounted_are_not_gone(crawl, root, server):
    write_tree(root, {"a/1.txt": b"1", "a/2.txt": b"2", "b.txt": b"b"})
    with trees.SERVERS[server](root) as served:
        run(crawl, served)
        for name in ("a", "b.txt"):
            shutil.move(root / name, root.parent)
        assert "0 gone" in run(crawl, served, "recrawl")
        assert all("not mounted" in each["last_error"] for each in files(crawl, served).values())
        shutil.move(root.parent / "a", root)
        run(crawl, served, "recrawl")
        changes = {name: each["change"] for name, each in files(crawl, served).items()}
    assert changes == {"a/1.txt": "new", "a/2.txt": "new", "b.txt": "gone"}


def test_a_dfs_link_is_followed_only_on_its_own_host(crawl, root):
    other = write_tree(root.parent / "other", {"sub/there.txt": b"there"})
    write_tree(root, {"here.txt": b"here"})
    (root / "near").symlink_to(r"msdfs:127.0.0.1\other")
    (root / "far").symlink_to(r"msdfs:127.0.0.2\other\sub")
    settings = f"msdfs root = yes\n[other]\npath = {other}\n"
    with trees.samba(root, guests=False, settings=settings) as served:
        said = run(crawl, served)
        assert files(crawl, served).keys() == {"here.txt", "near/sub/there.txt"}
    assert "0 failures" in said
    [link] = crawl.export("--kind", "redirect")
    assert link["location"] == "smb://127.0.0.2/other/sub/"


@pytest.mark.parametrize(("sizes", "outcome"), [((1, 1), Fault.TORN_FILE), ((2, 3), 200_000)])
def test_a_file_that_changes_while_it_is_read(sizes, outcome):
    class Changing(TreeClient):
        list, version = None, 0

        async def read(self, path, write, offset=0):
            await write(bytes(100_000 * sizes[0]))
            self.version += 1

        async def size(self, path):
            return 100_000 * sizes[1]

        async def modified(self, path):
            return f"2026-01-01T00:00:0{self.version}Z"

    async def fetch():
        job = TreeJob(b"/a", "file", Sink(), listed=File(100_000, None))
        try:
            return (await job.run(Changing(None, Watchdog(9)))).size
        except FetchError as error:
            return error.fault

    assert asyncio.run(fetch()) == outcome


def test_names_in_another_encoding_and_litter(crawl, root):
    tree = {
        "отчёт.txt".encode("cp1251"): b"levels",
        b"~$levels.docx": b"\5levels\0",
        b"Thumbs.db": b"levels",
    }
    with trees.SERVERS["vsftpd"](write_tree(root, tree)) as served:
        said = run(crawl, served)
        run(crawl, served._replace(options=served.options | {"ftp_encoding": "cp1251"}))
        run(crawl, served, "recrawl")
    assert "отчёт.txt" in [each["name"] for each in crawl.export("--kind", "file")]
    assert "3 files" in said
    assert "--ftp-encoding" in said
    assert "without all of the text" not in said
    assert len(crawl.command("search", "levels", "--json").splitlines()) == 1


def test_a_sitemap_stays_out_of_search(crawl, serve):
    pages = {
        "/": page(text="rivers"),
        "/map.xml": b"<urlset><url><loc>/rivers</loc></url></urlset>",
    }
    site = serve(pages | {"/robots.txt": lambda _: f"Sitemap: {site.url}/map.xml".encode()})
    assert "/map.xml" in crawl.run(site.url)
    assert len(crawl.command("search", "rivers", "--json").splitlines()) == 1


def test_an_index_whose_links_are_not_plain_gives_its_files_or_says_so():
    def read(*hrefs):
        links = "".join(f'<a href="{href}">{urls.file_name(href)}</a>' for href in hrefs)
        return listings.read_index("http://h/d/", "", f"<title>Index of /d</title>{links}".encode())

    with_query = read("http://h/d/a.txt?download=1", "http://h/d/?C=N")
    assert ([entry.name for entry in with_query.entries], with_query.problem) == ([b"a.txt"], None)
    assert "2 of its files lie elsewhere" in read("http://cdn/a.txt", "http://h/b/b.txt").problem


def test_an_unknown_type_in_mlsd_is_tried():
    lines = b"type=OS.vms=record; a\r\ntype=OS.unix=chr-1/3; null\r\ntype=cdir; d\r\n"
    assert [entry[:2] for entry in listing.parse(lines, mlsd=True).entries] == [(b"a", "link")]


@pytest.mark.parametrize("is_rewritten", [False, True])
def test_a_date_from_the_second_of_the_download_proves_nothing(is_rewritten):
    class Fresh(TreeClient):
        list, version, date = None, 0, None

        async def read(self, path, write, offset=0):
            await write(bytes([self.version]) * 100_000)
            self.version += is_rewritten

        async def modified(self, path):
            self.date = self.date or iso_time(int(time.time()))
            return self.date

    fetch = TreeJob(b"/a", "file", Sink(), listed=File(100_000, None)).run(Fresh(None, Mock()))
    if is_rewritten:
        with pytest.raises(FetchError, match="it changed while it was read"):
            asyncio.run(fetch)
    else:
        assert asyncio.run(fetch).size == 100_000


def test_the_files_of_an_index_are_whole_and_their_own(crawl, serve):
    packed, bodies = gzip.compress(b"a picture" * 99), iter([b"old" * 9 + b"new" * 300_000])

    def rewritten(hit):
        body = next(bodies, None)
        date = f"Mon, 0{1 if body else 2} Jan 2001 00:00:00 GMT"
        return Reply(body or b"new" * 300_009, headers={"Last-Modified": date})

    pages = {"/db.bin": rewritten, "/c.pdf": redirect("/login/")}
    pages["/a.emz"] = Reply(packed, headers={"Content-Encoding": "gzip", "Content-Type": "image/x"})
    pages["/team/"] = Reply(page("../", title="Team") + "<a href=b>b</a>", headers={"ETag": '"1"'})
    index = page(*pages, title="Index of /")
    site = serve(pages | {"/": index, "/login/": page(text="Log in"), "/team/b": b"b"})
    records = crawl.run(site.url, "--tree")
    assert Path(records["/db.bin"]["path"]).read_bytes() == b"new" * 300_009
    assert Path(records["/a.emz"]["path"]).read_bytes() == packed
    assert "which is not this file" in records["/c.pdf"]["error"]
    assert ("may hide files" in records["/team/"]["error"], records["/team/b"]["size"]) == (True, 1)


def test_a_long_chain_of_like_directories_is_no_loop(crawl, root):
    write_tree(root, {"0/" * 12 + "f.txt": b"deep"})
    for path in (root, *root.rglob("*")):
        os.utime(path, (10**9, 10**9))
    with trees.SERVERS["nginx"](root) as served:
        assert "1 file, 0 redirects, 0 failures" in run(crawl, served)


@pytest.mark.parametrize("server", ["vsftpd", "openssh", "samba", "nginx"])
def test_a_file_and_a_directory_may_take_each_others_names(crawl, root, server):
    with trees.SERVERS[server](write_tree(root, {"a.txt": b"a", "d.x/1.txt": b"1"})) as served:
        run(crawl, served)
        (root / "a.txt").unlink()
        shutil.rmtree(root / "d.x")
        write_tree(root, {"a.txt/2.txt": b"2", "d.x": b"d"})
        assert "0 failures" in run(crawl, served, "recrawl")
        current = [name for name, each in files(crawl, served).items() if each["change"] != "gone"]
    assert sorted(current) == ["a.txt/2.txt", "d.x"]


def test_a_file_whose_date_has_moved_is_not_kept_if_it_cannot_be_read_again(crawl, serve):
    def dated(body, day):
        return Reply(body * 100_000, headers={"Last-Modified": f"0{day} Jan 2001 00:00:00 GMT"})

    replies = iter([dated(b"torn", 1), dated(b"good", 2), Reply("", 500)])
    pages = {"/db.bin": lambda _: next(replies, dated(b"good", 2))}
    records = crawl.run(serve(pages | {"/": page(*pages, title="Index of /")}).url, "--tree")
    assert Path(records["/db.bin"]["path"]).read_bytes()[:4] == b"good"
