import gzip
import os
import subprocess
from base64 import b64decode
from contextlib import contextmanager

import pytest
from fastwarc import ArchiveIterator

from crawler.extract.page import requisites
from tests.rendering.conftest import js, script
from tests.support import servers
from tests.support.processes import ROOT, Process, free_port, wait_for
from tests.support.site import Reply, page, redirect

PNG = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
PICTURE = Reply(PNG, headers={"Content-Type": "image/png"})


def css(text):
    return Reply(text, headers={"Content-Type": "text/css"})


@contextmanager
def pywb(crawl):
    tools, port = ROOT / ".tools/pywb/bin", free_port()
    if not tools.exists():
        pytest.skip("pywb is not installed: see .ci/install")
    for words in (["init", "c"], ["add", "c", *crawl.folder.glob("crawl-data/warc/*.warc.gz")]):
        subprocess.run(
            [tools / "wb-manager", *words], cwd=crawl.folder, check=True, capture_output=True
        )
    command = [tools / "wayback", "-b", "127.0.0.1", "-p", port]
    with Process(command, crawl.folder / "pywb.log", port, cwd=crawl.folder):
        yield f"http://127.0.0.1:{port}/c/"


def missing_in(tab, url, name=""):
    """The pictures, styles and scripts that fail. SCREENSHOTS names a folder for a picture."""
    missing, kinds = [], ("image", "stylesheet", "script", "font")
    tab.on("requestfailed", lambda r: r.resource_type in kinds and missing.append(r.url))
    tab.on(
        "response",
        lambda r: r.status >= 400 and r.request.resource_type in kinds and missing.append(r.url),
    )
    tab.goto(url, wait_until="networkidle")
    if name and (folder := os.environ.get("SCREENSHOTS")):
        tab.screenshot(path=f"{folder}/{name}.png")
    return missing


def warc_records(crawl):
    for path in sorted(crawl.folder.glob("crawl-data/warc/*.warc.gz")):
        with path.open("rb") as file:
            for record in ArchiveIterator(file, parse_http=False):
                assert record.verify_block_digest()
                yield (
                    record.headers["WARC-Type"],
                    record.headers.get("WARC-Target-URI"),
                    record.reader.read(),
                )


def test_addresses_in_pages_and_styles():
    html = """<img srcset="a,1.png 1x,b.png 2x, c.png,d.png 9w"><link rel="shortcut icon" href=e>
        <link rel=next href=no><p style="background: URL( 'f g' )"><svg><use href="#no"/></svg>
        <style>@import "h"; /* url(no) */ a::after { content: "url(no)"; mask: url(i\\)) }</style>
        <img src="data:image/png,no"><video poster=j src=no></video><a href=k.png><img></a>"""
    found = [
        url.removeprefix("http://h/") for url in requisites.in_page(html, "http://h/", "utf-8")
    ]
    assert found == ["a,1.png", "b.png", "c.png,d.png", "e", "f%20g", "h", "i)", "j", "k.png"]


def test_requisites_come_once_from_any_host_and_make_a_mirror(crawl, serve, tab):
    far = serve(
        {
            "/s": css("@import url(t.css);"),
            "/t.css": css("p { background: url(/bg) }"),
            "/bg": PICTURE,
        }
    )
    head = f'<link rel=stylesheet href="{far.url}/s" integrity=x crossorigin><script src=/j.js></script>'
    text = '<img srcset="/图.png?v=1 1x, /2.png 2x"> rivers'
    gbk = page("/", "/deep", text="长江", head="<base href=/a/><meta charset=gbk>" + head).encode(
        "gbk"
    )
    pages = {
        "/": page("/old#part", "/a", "/A", "/a?x=../..", "/a.html/b", text=text, head=head),
        "/old": redirect("/a/"),
        "/a/": Reply(gbk, headers={"Content-Type": "text/html"}),
        **{path: page(text=path, head=head) for path in ("/a", "/A", "/a.html/b")},
        **dict.fromkeys(("/%E5%9B%BE.png", "/2.png"), PICTURE),
        "/j.js": js("var rivers"),
    }
    site = serve(pages)
    crawl.run(site.url, "--depth", 1)
    assert "--keep-html" in crawl.command("export", "--format", "mirror", "-o", "m", status=1)
    crawl.run(site.url, "--depth", 1, "--requisites", "--keep-html", "--max-pages", 7)
    assert sorted(far.fetched) == ["/bg", "/s", "/t.css"]
    assert site.fetched.count("/j.js") == 1
    assert "j.js" not in crawl.command("search", "rivers") + crawl.command("search", "js")

    crawl.command("export", "--format", "mirror", "-o", "m")
    before = len(site.hits) + len(far.hits)
    [home] = crawl.folder.glob(f"m/*{site.server_port}/index.html")
    assert missing_in(tab, home.as_uri()) == []
    assert tab.evaluate("document.images[0].naturalWidth") == 1
    assert "file:" in tab.evaluate("getComputedStyle(document.querySelector('p')).backgroundImage")
    texts = []
    for href in tab.evaluate("[...document.links].map((link) => link.href)"):
        assert missing_in(tab, href) == []
        texts.append(tab.inner_text("p"))
    assert texts == ["长江", "/a", "/A", "/a", "/a.html/b"]
    tab.goto(home.with_name("a").joinpath("index.html").as_uri())
    assert tab.evaluate("document.links[1].href") == f"{site.url}/deep"
    assert len(site.hits) + len(far.hits) == before


def test_a_rendered_page_and_its_revisits_replay(crawl, serve, tab):
    def tagged(hit):
        return (
            Reply("", 304)
            if hit.headers["If-None-Match"]
            else Reply(page(text="Tagged"), headers={"ETag": "1"})
        )

    name = 'attachment; filename="отчёт"'.encode().decode("latin-1")
    code = "fetch('/data').then((r) => r.text()).then(show); app.after(Object.assign(new Image(), {src: '/p.png'}))"
    pages = {
        "/": page("/app", "/tagged", "/file", text="Home"),
        "/tagged": tagged,
        "/p.png": PICTURE,
    }
    pages |= {
        "/app": script("") + "<script src=/app.js></script>",
        "/app.js": js(code),
        "/data": b"Loaded",
    }
    site = serve(pages | {"/file": Reply(b"x", headers={"Content-Disposition": name})})
    secrets = "--cookies", "s=hunter2", "--headers", "X-Key=hunter2"
    crawl.run(site.url, "--render", "auto", "--requisites", "--warc", *secrets)
    assert site.fetched.count("/app.js") == site.fetched.count("/p.png") == 1
    assert "0 changed" in crawl.command("recrawl")
    records = list(warc_records(crawl))
    revisits = {url.removeprefix(site.url) for kind, url, _ in records if kind == "revisit"}
    assert {"/", "/tagged", "/file"} <= revisits
    assert any(kind == "request" and b"GET /data HTTP" in block for kind, _, block in records)
    assert any("отчёт".encode() in block for *_, block in records)
    assert not any(
        b"hunter2" in gzip.decompress(p.read_bytes()) for p in crawl.folder.rglob("*.warc.gz")
    )
    before = len(site.hits)
    with pywb(crawl) as replay:
        for path, words in (("/app", "Loaded"), ("/tagged", "Tagged"), ("/", "Home")):
            assert missing_in(tab, f"{replay}2999/{site.url}{path}") == []
            wait_for(lambda words=words: words in tab.frames[-1].inner_text("body"))
    assert len(site.hits) == before


def test_the_python_manual_replays_and_opens_from_disk(crawl, tab):
    root = servers.manual(servers.PYTHON_MANUAL)
    with servers.nginx(crawl.folder, root) as (url, _):
        start = "/library/turtle.html", "/library/pathlib.html", "/index.html"
        options = "--requisites", "--keep-html", "--warc", "--depth", 0, "--deny", "^(?!http://127)"
        crawl.run(*(url + path for path in start), *options)
    crawl.command("export", "--format", "mirror", "-o", "m")
    [folder] = (crawl.folder / "m").iterdir()
    with pywb(crawl) as replay:
        for path in start:
            assert missing_in(tab, folder.as_uri() + path, f"mirror{path.replace('/', '-')}") == []
            assert missing_in(tab, f"{replay}{url}{path}", f"pywb{path.replace('/', '-')}") == []
