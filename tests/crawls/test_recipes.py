"""Runs the recipes of docs/recipes.md as they are written there."""

import json
import os
import random
import re
import secrets
import subprocess
import sys
from hashlib import sha1
from urllib.parse import parse_qsl

import pytest

from tests.support import servers
from tests.support.ftp import ftp_server, write_tree
from tests.support.processes import ROOT
from tests.support.site import Reply, behind_basic, page, prose, redirect, tree_of_pages


def save_recipe(crawl, heading, site, ftp=""):
    section = (ROOT / "docs/recipes.md").read_text().partition(f"## {heading}\n")[2]
    toml = re.search(r"```toml\n(.*?)```", section, re.S)[1]
    toml = toml.replace("https://example.org", site.url).replace("ftp://example.org", ftp)
    (crawl.folder / "crawl.toml").write_text(toml)


def test_general(crawl, serve):
    chain = tree_of_pages(10, fan=1)
    save_recipe(
        crawl,
        "Options in a file",
        serve(lambda hit: chain(hit) or page("/0", "/print/0", "/?sort=a")),
    )
    assert set(crawl.run()) == {"/", "/0", "/1", "/2"}


@pytest.mark.parametrize("topic", ["Volcanoes erupt", "Извержения вулканов", "这座火山很活跃"])
def test_focused(crawl, serve, topic):
    """A tenth of 1,000 pages are on the topic. They tend to link to each other, and half say so."""
    relevant = range(5, 1000, 10)

    def mixed(hit):
        number = int(hit.path[1:] or 0)
        dice = random.Random(number)
        targets = dice.sample(range(1000), 8) + dice.sample(relevant, 3 * (number in relevant))
        links = [
            (f"/{n}", topic if n in relevant and dice.random() < 0.5 else prose(n, 2))
            for n in targets
        ]
        return page(*links, text=prose(number) + f" {topic}." * 3 * (number in relevant))

    focused, breadth = (
        serve(lambda hit: None if "robots" in hit.path else mixed(hit)) for _ in range(2)
    )
    save_recipe(crawl, "Focused", focused)
    crawl.run()
    crawl.run(breadth.url, "--max-pages", 100)
    found = [
        sum(int(path[1:] or 0) in relevant for path in site.fetched) for site in (focused, breadth)
    ]
    print(f"relevant pages, focused and breadth: {found}")
    assert len(focused.fetched) == len(breadth.fetched) == 100
    assert found[0] >= 3 * found[1]


def test_incremental(crawl, serve, ftp_root, stack):
    pages = {"/": page("/same", "/parent", "/gone", "/flaky"), "/same": page("/child")}
    pages |= {path: page(text=prose(path)) for path in ("/parent", "/gone", "/flaky", "/child")}
    bodies_sent = []

    def validated(hit):
        if not isinstance(body := pages.get(hit.path), str):
            return body
        tag = {"ETag": sha1(body.encode()).hexdigest()}
        if hit.headers.get("If-None-Match") == tag["ETag"]:
            return Reply("", 304, tag)
        bodies_sent.append(hit.path)
        return Reply(body, headers=tag)

    pub = write_tree(ftp_root / "pub", {"a/same": b"s", "a/edited": b"one", "a/deleted": b"d"})
    ftp = stack.enter_context(ftp_server("pyftpdlib", ftp_root))
    save_recipe(crawl, "Incremental", serve(validated), ftp)
    crawl.settings["RETRY_TIMES"] = 0
    crawl.run()
    assert "Visiting 2 URLs" in crawl.command("recrawl", "--due")  # The two directories.
    crawl.command("recrawl")
    assert len(bodies_sent) == 6
    # Of a file that looks unchanged, it reads the last byte, which shows that it may still do so.
    sent = re.findall(
        r"RETR .*/edited .*bytes=(\d+)", (ftp_root.parent / "root-pyftpdlib/log").read_text()
    )
    assert sent == ["3", "1"]
    assert crawl.export("--changed") == []

    pages |= {
        "/child": page("/new", text="edited"),
        "/new": page(),
        "/gone": None,
        "/flaky": Reply("", 500),
    }
    write_tree(pub, {"a/edited": b"two", "a/b/added": b"n"})
    os.utime(pub / "a/edited", (2_000_000_000, 2_000_000_000))
    (pub / "a/deleted").unlink()
    assert "2 new, 2 changed, 2 gone" in crawl.command("recrawl")
    changes = {r["url"].rpartition("/")[2]: r["change"] for r in crawl.export("--changed")}
    assert changes == {
        "new": "new",
        "added": "new",
        "child": "changed",
        "edited": "changed",
        "gone": "gone",
        "deleted": "gone",
    }
    flaky = crawl.by_path()["/flaky"]
    assert (flaky["content"], flaky["last_error"]) == (
        prose("/flaky"),
        "HTTP 500 Internal Server Error",
    )


class Members:
    """Each session lasts for 25 pages."""

    FORM = """<form method=post action=/session><input type=hidden name=csrf value=tok>
        <input name=user><input type=password name=password></form>"""

    def __init__(self):
        self.sessions, self.attempts = {}, 0

    def __call__(self, hit):
        session = hit.headers.get("Cookie", "").removeprefix("s=")
        if hit.path in ("/login", "/robots.txt"):
            return self.FORM
        if hit.path == "/session":
            self.attempts += 1
            if dict(parse_qsl(hit.body.decode())) != {
                "csrf": "tok",
                "user": "reader",
                "password": "hunter2",
            }:
                return self.FORM
            self.sessions[session := secrets.token_hex(8)] = 25
            return redirect("/members/", **{"Set-Cookie": f"s={session}; Path=/"})
        if self.sessions.get(session, 0) <= 0:
            return redirect(f"/login?next={hit.path}", **{"Set-Cookie": "s=anonymous; Path=/"})
        self.sessions[session] -= 1
        return page(
            "/account/logout",
            ("/bye", "Выйти"),
            *(f"/members/{n}" for n in range(60)),
            text=prose(hit.path),
        )


def test_login(crawl, serve):
    site = serve(members := Members())
    save_recipe(crawl, "A login", site)
    crawl.settings["CRAWLER_PASSWORD"] = "wrong"
    assert "login failed" in crawl.run("--workers", 3)["/members/"]["error"]
    assert members.attempts == 1
    crawl.settings["CRAWLER_PASSWORD"] = "hunter2"
    crawl.command("retry")
    records = crawl.run("--workers", 3)
    assert [record["kind"] for record in records.values()] == ["page"] * 61
    assert len(members.sessions) == 3
    assert not {"/account/logout", "/bye"} & set(site.fetched)
    assert "hunter2" not in str(records) + (crawl.folder / "crawl-data/workers.log").read_text()


def test_basic_headers_and_cookies_go_only_to_their_host(crawl, serve):
    other = serve({"/other": page()}, "127.0.0.2")
    site = serve(behind_basic({"/": page(f"{other.url}/other")}))
    options = "--headers", "X-Key=k", "--cookies", "c=1", "--scope", "any"
    crawl.run(site.url.replace("//", "//me:pw@"), *options)
    names = "Authorization", "X-Key", "Cookie"
    assert [site.hits[-1].headers[name] for name in names] == ["Basic bWU6cHc=", "k", "c=1"]
    assert [other.hits[-1].headers[name] for name in names] == [None] * 3


@pytest.mark.parametrize("method", ["get", "post"])
def test_search_form(crawl, serve, method):
    def results(hit):
        fields = dict(parse_qsl(hit.body.decode() or hit.target.partition("?")[2], encoding="gbk"))
        return page(f"/doc/{fields['in']}/{['river', '河流'].index(fields['q'])}")

    form = f"""<meta charset=gbk><a href=/elsewhere>x</a><form action=/find method={method}>
        <input type=hidden name=in value=all><input name=q></form>"""
    pages = {"/search": Reply(form, headers={"Content-Type": "text/html"}), "/find": results}
    save_recipe(crawl, "A search form", serve(pages | {f"/doc/all/{n}": page() for n in (0, 1)}))
    assert {"/doc/all/0", "/doc/all/1"} <= set(crawl.run())
    assert [record["kind"] for record in crawl.records()] == ["page"] * 5


def test_a_program_that_feeds_seeds(crawl, serve, tmp_path, stack):
    redis = stack.enter_context(servers.Redis(tmp_path))
    redis.client.config_set("requirepass", "secret")
    crawl.settings["REDIS_URL"] = redis.url.replace("//", "//:secret@")
    section = (ROOT / "docs/recipes.md").read_text().partition("## A program that feeds")[2]
    script = re.search(r"```sh\n(.*?)```", section, re.S)[1]
    script = script.replace("sites:", f"{crawl.settings['CRAWL_NAME']}:")
    script = f'crawler() {{ "{sys.executable}" -m crawler "$@"; }}\n{script}'

    def feed(url):
        done = subprocess.run(
            ["sh", "-c", script, "feed.sh", url],
            env=crawl.environment,
            capture_output=True,
            text=True,
            timeout=100,
        )
        lines = map(json.loads, done.stdout.splitlines())
        return done.returncode, sorted((each["change"], each["url"]) for each in lines)

    pages = {"/": page("/a", text=prose(1)), "/a": page(text=prose(2))}
    site = serve(pages)
    crawl.add_workers()
    assert feed(site.url) == (0, [("new", f"{site.url}/"), ("new", f"{site.url}/a")])
    pages["/a"] = page(text=f"{prose(2)} The price has risen.")
    assert feed(site.url) == (0, [("changed", f"{site.url}/a")])
    assert feed('htp://"quoted"\\') == (1, [])
