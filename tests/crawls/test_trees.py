"""Whole crawls of the trees that are not FTP, and the options for files on the web."""

import json
import subprocess
import sys
from urllib.request import urlopen

import pytest

from crawler import Crawl, CrawlerError
from crawler.seeds.seed import Seed
from crawler.utils import extras
from tests.support import trees
from tests.support.ftp import write_tree
from tests.support.processes import Process, free_port
from tests.support.site import Reply, page, redirect

LONG = "a long name that an index cuts short in its label, 报告.txt"
FILES = {
    f"pub.d/{LONG}": b"rivers",
    "pub.d/sub/photo.jpg": b"picture",
    "pub.d/sub/page.html": b"<a href=/outside.txt>kept as a file</a>",
    "pub.d/sub/tiny": b"x",
    "pub.d/skip/a.txt": b"excluded",
    "outside.txt": b"out of scope",
}


@pytest.mark.parametrize(
    "name", ["openssh", "samba", "nginx", "nginx-dav", "apache", "http.server"]
)
def test_a_tree_is_walked_filtered_exported_and_recrawled(crawl, ftp_root, name):
    root = write_tree(ftp_root, FILES) / "pub.d"
    (root / "sub/loop").symlink_to("..")
    with trees.SERVERS[name](ftp_root) as served:
        seed = {"url": f"{served.url}/pub.d", "exclude": "skip", "min_size": 2, **served.options}
        with Crawl(settings=crawl.settings | served.settings) as library:
            result = library.run(seed)
            assert result["failures"] == []
            files = {r["url"].partition("pub.d/")[2]: r for r in library.records("file")}
            assert len(files) == 3
            assert [hit["name"] for hit in library.search("rivers")] == [LONG]
            library.export(crawl.folder / "out", format="tree")
            assert (
                next((crawl.folder / "out").glob("**/pub.d/sub/photo.jpg")).read_bytes()
                == b"picture"
            )
            assert files["sub/photo.jpg"]["modified"]

            (root / "sub/photo.jpg").write_bytes(b"another picture")
            (root / LONG).unlink()
            changes = library.recrawl()["changes"]
            assert changes["changed"] == changes["gone"] == 1
            with library.ui(port=0) as url:
                listing = json.load(urlopen(f"{url}api/v1/tree?url={served.url}/pub.d/sub/"))
            assert "photo.jpg" in [entry["name"] for entry in listing["entries"]]


def test_an_index_is_named_and_then_walked_under_robots_txt(crawl, ftp_root):
    write_tree(ftp_root, FILES | {"robots.txt": b"User-agent: *\nDisallow: /pub.d/skip/"})
    with trees.apache(ftp_root) as served:
        assert "--tree takes all of them" in crawl.command(
            "run", f"{served.url}/pub.d/", "--scope", "path"
        )
        summary = crawl.command("run", f"{served.url}/pub.d/", "--tree")
    assert "--tree takes" not in summary
    assert crawl.by_path()["/pub.d/sub/photo.jpg"]["size"] == 7
    assert not any("skip" in path for path in crawl.by_path())


IIS = """<html><head><title>files - /</title></head><body><H1>files - /</H1><hr><pre>
<A HREF="/..">[To Parent Directory]</A><br><br> 3/5/2024  4:05 PM        &lt;dir&gt; <A HREF="/My%20Docs/">My Docs</A><br>
 3/5/2024  4:05 PM        12345 <A HREF="/%D0%B0.zip">а.zip</A><br> 3/5/2024  4:05 PM  1 <A HREF="/old.txt">old.txt</A><br></pre>"""  # noqa: E501


def test_iis_a_moved_file_and_a_page_in_place_of_an_index(crawl, serve):
    pages = {"/": IIS, "/My%20Docs/": page("/about", "/news"), "/old.txt": redirect("/new.txt")}
    site = serve(pages | {"/new.txt": b"x", "/%D0%B0.zip": bytes(12345)})
    records = crawl.run(site.url, "--tree", "--max-size", 100)
    assert "it is a page and no index" in records["/My%20Docs/"]["error"]
    assert records["/new.txt"]["size"] == 1
    assert "/%D0%B0.zip" not in site.fetched


def test_an_unknown_or_changed_host_key_says_how_to_trust_it(crawl, ftp_root, monkeypatch):
    known = crawl.settings["SSH_KNOWN_HOSTS"] = crawl.folder / "known"
    with trees.openssh(write_tree(ftp_root, {"a": b"a"})) as served:
        monkeypatch.setenv("CRAWLER_KEY", served.options["ssh_key"])
        [failure] = crawl.run(
            served.url, "--user", trees.USER, "--ssh-key", "${CRAWLER_KEY}"
        ).values()
        assert (failure["error_code"], "is unknown: SHA256:" in failure["error"]) == (
            "host_key",
            True,
        )
        server = served.url.split("/")[2].split(":")
        known.write_text(f"[{server[0]}]:{server[1]} {trees.new_key(crawl.folder / 'other')}")
        crawl.command("retry", "host_key")
        [failure] = crawl.run().values()
        assert "has changed to SHA256:" in failure["error"]
        subprocess.run(
            failure["error"].partition("run: ")[2], shell=True, check=True, capture_output=True
        )
        crawl.command("retry")
        assert [record["kind"] for record in crawl.run().values()] == ["file"]


@pytest.fixture
def sftp_by_password(crawl, stack, ftp_root):
    """asyncssh's server, since OpenSSH takes only the passwords of the system's own users."""
    port, public = free_port(), trees.new_key(crawl.folder / "host")
    (crawl.folder / "known").write_text(f"[127.0.0.1]:{port} {public}")
    code = f"""if True:
        import asyncio, asyncssh
        class Server(asyncssh.SSHServer):
            password_auth_supported = lambda self: True
            validate_password = lambda self, user, password: password == {trees.PASSWORD!r}
        async def main():
            await asyncssh.listen("127.0.0.1", {port}, server_factory=Server,
                server_host_keys=["host"], sftp_factory=True)
            await asyncio.Event().wait()
        asyncio.run(main())"""
    stack.enter_context(
        Process([sys.executable, "-c", code], crawl.folder / "log", port, cwd=crawl.folder)
    )
    crawl.settings["SSH_KNOWN_HOSTS"] = crawl.folder / "known"
    return f"sftp://127.0.0.1:{port}{ftp_root}"


def test_one_user_and_password_serve_every_scheme(crawl, ftp_root, stack, sftp_by_password):
    write_tree(ftp_root, {"a.txt": b"a"})
    smb = stack.enter_context(trees.samba(ftp_root, guests=False))
    dav = stack.enter_context(trees.nginx(ftp_root, dav=True))
    unc = smb.url.removeprefix("smb:").replace("/", "\\")
    seeds = json.dumps({"url": unc, "user": smb.options["user"]}), dav.url, sftp_by_password
    crawl.command("run", *seeds, "--user", trees.USER, "--password", "wrong")
    assert [record["error_code"] for record in crawl.records()] == ["login"] * 3
    summary = crawl.command("run", *seeds, "--user", trees.USER, "--password", trees.PASSWORD)
    assert "3 files, 0 redirects, 0 failures" in summary
    assert trees.PASSWORD not in summary + crawl.command("export") + crawl.command("seeds")


def test_names_and_sizes_choose_the_files_of_a_web_crawl(crawl, serve):
    def named(name):
        return Reply(b"12345", headers={"Content-Disposition": f"attachment; filename={name}"})

    files = {"/a.pdf": b"12345", "/small.pdf": b"1", "/b.doc": b"12345", "/c.jpg": b"12345"}
    files |= {"/get?1": named("d.pdf"), "/get?2": named("e.doc")}
    site = serve({"/": page("/v1.2"), "/v1.2": page(*files), **files})
    crawl.run(site.url, "--include", "*.pdf", "--include", "*.jpg", "--min-size", 2)
    assert sorted(record["name"] for record in crawl.records("file")) == ["a.pdf", "c.jpg", "d.pdf"]
    assert "/b.doc" not in site.fetched
    crawl.run(site.url, "--reset-options", "--exclude", "*.zip")
    assert len(crawl.records("file")) == 6


def test_without_download_a_web_file_is_only_described(crawl, serve):
    site = serve(
        {"/": page("/big.zip", "/more"), "/more": page(text="Text"), "/big.zip": bytes(20_000_000)}
    )
    records = crawl.run(site.url, "--no-download")
    assert (records["/big.zip"]["size"], records["/big.zip"]["path"]) == (20_000_000, None)
    assert records["/more"]["content"] == "Text"


def test_an_option_that_cannot_apply_is_named(crawl):
    said = []
    with Crawl(
        settings=crawl.settings, progress=lambda event: said.append(event["message"])
    ) as library:
        library.seed("ftp://a.test/", "http://a.test/", render="auto", ssh_key="k", depth=1)
    assert said == [
        "render, ssh_key cannot apply to a seed with ftp://, such as ftp://a.test/",
        "ssh_key cannot apply to a seed with http://, such as http://a.test/",
    ]


def test_a_missing_extra_names_its_command(crawl, monkeypatch):
    monkeypatch.setitem(extras._MODULES, "smb", "not_installed")
    monkeypatch.delenv("CRAWLER_CHECKOUT", raising=False)
    with (
        Crawl(settings=crawl.settings) as library,
        pytest.raises(CrawlerError, match=r"pip install '.\[smb\]'"),
    ):
        library.run("smb://127.0.0.1/share")


def test_a_windows_path_is_a_seed():
    assert Seed.parse(r"\\NAS\共享\a #1").url == "smb://nas/%E5%85%B1%E4%BA%AB/a%20%231"


def test_a_listing_that_fails_for_a_while_is_no_change(crawl, serve):
    def listing(*names):
        return page(*names, title="Index of /")

    pages = {"/": listing("a/", "b/"), "/a/": listing(), "/b/": listing()}
    site = serve(pages)
    crawl.run(site.url, "--tree")
    del pages["/b/"]
    for answers in ({}, dict.fromkeys(("/a/", "/b/"), Reply("", 403)), {}):
        site.pages = pages | answers
        summary = crawl.command("recrawl")
        assert "0 new, 0 changed, 0 gone" in summary
    assert "0 failures" in summary
