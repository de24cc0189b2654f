import json
import time

import pytest

from tests.support.applications import NOINDEX, Repository, Wiki, index, nofollow
from tests.support.processes import wait_for
from tests.support.site import Reply, page, prose, redirect


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    "make", [Wiki, lambda: Wiki(pretty=True), Repository], ids=["doku", "media", "git"]
)
def test_every_real_page_is_stored_in_three_fetches_each(crawl, serve, make, workers):
    site = serve(app := make())
    seed = "/git/repo/tree/" if isinstance(app, Repository) else app.real[0]
    records = crawl.run(site.url + seed, "--workers", workers, "--per-host", 2)
    assert [path for path in app.real if not records.get(path, {}).get("content")] == []
    assert len(site.fetched) <= 3 * len(app.real)


def test_sorted_copies_are_parked_explained_and_released(crawl, serve):
    site = serve(index)
    summary = crawl.command("run", site.url, "--per-host", 1)
    assert len(crawl.records("file")) == 30
    assert sum("?C=" in target for target in site.fetched) < 10
    assert "parked as other views of pages, such as 127.0.0.1" in summary
    last = f"{site.url}/{prose(9, 1)}/?C=S;O=A"
    assert "only other views" in crawl.command("explain", last)
    crawl.run(site.url, "--per-host", 1, "--no-traps")
    assert sum("?C=" in target for target in site.fetched) == 11 * 8
    assert not crawl.status()["views"]


def test_a_pattern_with_real_pages_among_its_views_is_released(crawl, serve):
    def talk(hit):
        is_empty = int(hit.query["t"]) < 10
        return page(text=prose(hit.target), head=NOINDEX * is_empty)

    links = [f"/talk?f=1&t={n}" for n in range(300)]
    site = serve({"/": page(*links, text=prose(0)), "/talk": talk})
    assert len(crawl.run(site.url, "--per-host", 1)) == 301


@pytest.mark.parametrize(
    "item",
    [
        lambda hit: page(text=prose(hit.target), head='<link rel=canonical href="/">'),
        lambda hit: page(text=f"Picture {hit.query['id']}"),
        lambda hit: Reply(hit.target.encode()),
        lambda hit: redirect(f"/files/{hit.query['id']}"),
        lambda hit: page(f"/files/{hit.query['id']}", head=NOINDEX),
        lambda hit: None if int(hit.query["id"]) < 9 else page(text=prose(hit.target)),
    ],
    ids=["one canonical", "no words", "files", "redirects", "leads on", "dead at first"],
)
def test_what_only_looks_like_a_view_is_fetched(crawl, serve, item):
    links = [f"/shop?action=show&id={n}" for n in range(30)]
    files = {f"/files/{n}": page(text=prose(n)) for n in range(30)}
    site = serve(
        files | {"/shop": lambda hit: item(hit) if hit.query else page(*links, text="All")}
    )
    assert set(links) <= crawl.run(f"{site.url}/shop", "--per-host", 1).keys()


@pytest.mark.parametrize(
    "head", ['<link rel=canonical href="/">', NOINDEX], ids=["canonical", "noindex"]
)
def test_translations_are_real_though_every_page_has_the_same_tag(crawl, serve, head):
    def translated(hit):
        name = hit.path.split("/")[2]
        others = [f"/{code}/{name}" for code in ("en", "ru", "zh")]
        names = [f"/en/{prose(n, 1)}" for n in range(15)]
        return page(*others, *names, text=f"{prose(hit.path)}<p>{prose([hit.path])}", head=head)

    site = serve(lambda hit: None if hit.path == "/robots.txt" else translated(hit))
    assert len(crawl.run(f"{site.url}/en/start", "--no-robots-meta")) == 48


def test_commands_in_labels_and_icons_count_once_there_are_credentials(crawl, serve):
    icons = "<a href=/2><img alt=Delete></a><a href=/3 data-method=post>Star</a>"
    site = serve({"/": page(("/1", "删除"), "/more"), "/more": icons})
    crawl.run(site.url, "--max-pages", 1)
    crawl.run(site.url, "--reset-options", "--headers", "Cookie=s=1")
    assert set(site.fetched) == {"/", "/more"}


@pytest.mark.parametrize("pretty", [False, True])
def test_with_credentials_nothing_is_locked_until_allow_asks_for_it(crawl, serve, pretty):
    site = serve(wiki := Wiki(10, pretty))
    seed = site.url + wiki.real[0], "--cookies", "session=1", "--no-traps"
    summary = crawl.command("run", *seed, "--allow", r"/wiki/|doku\.php\?id=")
    assert set(wiki.real) <= crawl.by_path().keys()
    assert not wiki.locked
    assert "20 links that would act" in summary
    assert ("30 links marked nofollow" in summary) is not pretty
    assert "looks like an action" in crawl.command(
        "explain", f"{site.url}/doku.php?id=Page1&do=edit"
    )
    crawl.run(*seed, "--allow", "do=edit")
    assert len(wiki.locked) == 10


@pytest.mark.parametrize(
    ("choice", "order"), [("follow", "/ /a /b /c"), ("last", "/ /b /c /a"), ("skip", "/ /b /c")]
)
def test_nofollow(crawl, serve, choice, order):
    home = nofollow(("/a", "a"), ("/b", "b")) + page("/b")
    site = serve({"/": home, "/a": page(), "/b": page("/c"), "/c": page()})
    crawl.run(site.url, "--nofollow", choice, "--delay", 0.4)
    assert " ".join(site.fetched) == order


def test_a_first_page_that_says_nofollow_is_named_and_can_be_overruled(crawl, serve):
    head = '<meta name="robots" content="noindex, nofollow">'
    site = serve({"/": page("/a", text="Home", head=head), "/a": page(text="More")})
    summary = crawl.command("run", site.url)
    assert "1 link on the first page, whose robots tag says nofollow: --no-robots-meta" in summary
    assert "robots tag says nofollow" in crawl.command("explain", f"{site.url}/a")
    records = crawl.run(site.url, "--no-robots-meta")
    assert [records[path]["content"] for path in ("/", "/a")] == ["Home", "More"]
    assert crawl.status()["left_out"] == []


def test_a_recrawl_sees_an_edit_and_a_deletion_and_neither_tokens_nor_clocks(crawl, serve):
    site = serve(wiki := Wiki(12))
    before, second = crawl.run(site.url + wiki.real[0]), int(time.time())
    wait_for(lambda: int(time.time()) > second)
    wiki.texts["Page3"] += " 7"
    del wiki.texts["Page5"]
    assert "0 new, 1 changed, 1 gone" in crawl.command("recrawl")
    changed = {record["change"]: record for record in crawl.export("--changed")}
    assert changed["gone"]["content"] == before[wiki.real[5]]["content"]
    assert changed["changed"]["url"].endswith("Page3")
    wiki.texts["Page5"] = "It is back."
    assert "0 new, 1 changed, 0 gone" in crawl.command("recrawl")
    assert json.loads(crawl.command("seeds", "--json"))[0]["state"] == "finished"
