"""What a pass says has changed can be believed."""

import json

import pytest

from tests.passes.conftest import Pages, counts
from tests.support.processes import wait_for
from tests.support.site import Reply, page, prose, redirect


def test_a_change_has_its_lines_and_fields(any_crawl, serve):
    crawl, shop = any_crawl, f"<title>Kettle</title><p>{prose(1)}<p>Price: <b>%s</b>"
    site = serve(pages := {"/": shop % 30})
    crawl.run(site.url, "--fields", "price=b")
    [first] = crawl.changes()
    for price in (25, 20):
        pages["/"] = shop % price
        crawl.command("recrawl")
    cheaper, cheapest = crawl.changes("--since", first["cursor"])
    assert cheaper["diff"] == {
        "lines": {"before": ["Price: 30"], "after": ["Price: 25"]},
        "fields": {"price": {"before": "30", "after": "25"}},
    }
    assert (cheapest["first_seen"], cheapest["seed"]) == (first["changed_at"], f"{site.url}/")
    assert '    price: "25" -> "20"\n    - Price: 25\n    + Price: 20' in crawl.command(
        "changes", "--since", "1h"
    )
    assert (
        crawl.changes("--since", cheapest["cursor"]) == crawl.changes("--since", "2999-01-01") == []
    )
    for flags, cause in {
        ("--since", "soon"): "a cursor, or a time",
        ("--since", "1M"): "a cursor, or a time",
        ("--since", "99"): "past this crawl's last change",
        ("--seed", "http://other.invalid/"): "has no seed",
    }.items():
        assert cause in crawl.command("changes", *flags, status=1)
    crawl.push({"url": "http://bad.invalid/", "depth": -1})
    crawl.command("run", "-s", "HISTORY_DAYS=0")
    assert "was rejected: depth" in crawl.command(
        "export", "--seed", "http://bad.invalid", status=1
    )
    for cursor in (first["cursor"], "0" * 12):
        assert "older than the history" in crawl.command("changes", "--since", cursor, status=1)


def test_a_list_of_recent_posts_changes_no_page(crawl, serve):
    posts = [prose(n, 3) for n in range(8)]

    def blog(hit):
        def links(numbers):
            return "".join(f"<li><a href=/{n}>{posts[n]}</a>" for n in numbers)

        newest = range(len(posts))[::-1]
        if hit.path == "/":
            text = "".join(f"<h2><a href=/{n}>{posts[n]}</a></h2><p>{prose(n)}" for n in newest)
        elif hit.path[1:].isdecimal():
            text = f"<h1>{posts[int(hit.path[1:])]}</h1><p>{prose(hit.path, 90)}"
        else:
            return None
        return (
            f"<main>{text}</main><aside><h2>Recent Posts</h2><ul>{links(newest[:5])}</ul></aside>"
        )

    crawl.run(serve(blog).url)
    posts.append("A new post")
    assert "1 new, 1 changed, 0 gone" in crawl.command("recrawl")


def test_a_link_in_the_text_that_leads_elsewhere_is_a_change(crawl, serve):
    text = f"<p>{prose(1)} <a href=http://mirror.invalid/%s.zip>Download</a>"
    crawl.run(serve(pages := {"/": text % "v1"}).url)
    pages["/"] = text % "v2"
    crawl.command("recrawl")
    assert crawl.changes()[-1]["diff"]["links"]["after"] == ["http://mirror.invalid/v2.zip"]


def test_a_notice_of_maintenance_overwrites_nothing(any_crawl, serve):
    crawl, pages = any_crawl, Pages()
    pages |= {"/": pages["/"] + "<a href=/a.txt></a>", "/a.txt": b"A file."}
    site = serve(pages)
    before = {path: record["content"] for path, record in crawl.run(site.url).items()}
    site.pages = lambda hit: page(
        title="Ремонт", text=f"Скоро вернёмся. {hit.path} {hit.started}:00"
    )
    said = crawl.command("recrawl")
    assert ("6 failed: probably a maintenance page" in said, "0 new, 0 changed" in said) == (
        True,
        True,
    )
    assert crawl.status()["failures_by_code"] == {"stand_in": 6}
    crawl.command("retry", "/1")
    assert {path: record["content"] for path, record in crawl.run().items()} == before

    site.pages = pages
    pages["/1"] = page(text="Rewritten from its first word to its last.")
    assert "0 new, 1 changed, 0 gone" in crawl.command("recrawl")
    assert [counts(event) for event in crawl.events()] == [
        (6, 0, 0, 0),
        *[(0, 0, 0, 6)] * 2,
        (0, 1, 0, 0),
    ]


def test_a_site_that_refuses_everything_is_counted_and_retried(crawl, serve):
    crawl.run(serve(pages := Pages()).url, "--max-pages", 5)
    pages.instead = Reply("", 403)
    assert "5 pages, 0 files, 0 redirects, 5 failures" in crawl.command("recrawl")
    assert [(f["error_code"], f["urls"]) for f in crawl.status()["failures"]] == [
        ("http_status", 5)
    ]
    assert counts(crawl.events()[-1], "failed", "error") == (5, "HTTP 403 Forbidden")
    pages.instead = None
    assert "5 failures" in crawl.command("retry")
    assert "0 failures" in crawl.command("run")
    assert len(crawl.changes()) == 5


def test_a_follower_hears_of_each_change(crawl, serve):
    site, follower = serve(pages := Pages()), crawl.start("changes", "--follow", "--json")
    crawl.run(site.url)
    pages.edit("/2")
    crawl.command("recrawl")
    wait_for(lambda: follower.log.count("\n") == 6)
    assert list(map(json.loads, follower.log.splitlines()))[-1] == crawl.changes()[-1]


@pytest.mark.parametrize(
    "notice",
    [
        lambda hit: page(text=f"You are number 1{hit.path[1:]} in the queue."),
        lambda hit: page(title=f"Own {prose(hit.path, 2)}", text="Closed for stocktaking."),
        lambda hit: page(text="This page is no longer available while we upgrade."),
        lambda hit: Reply('{"status": "down"}', headers={"Content-Type": "application/json"}),
        lambda hit: page(text="Later.") if hit.path == "/down" else redirect("/down", 301),
    ],
    ids=["a number", "own titles", "sounds gone", "JSON", "a redirect"],
)
def test_a_notice_may_take_other_forms(crawl, serve, notice):
    site = serve(pages := Pages())
    before = {path: record["content"] for path, record in crawl.run(site.url).items()}
    site.pages = notice
    assert "0 changed, 0 gone" in crawl.command("recrawl")
    assert crawl.status()["failures_by_code"] == {"stand_in": 5}
    after = crawl.by_path()
    assert {path: after[path]["content"] for path in before} == before
    site.pages = pages
    assert "0 new, 0 changed" in crawl.command("recrawl")


@pytest.mark.parametrize(
    "after",
    [
        lambda n: page(text=f"{'甲乙丙丁戊'[n]}市第{n}号公告于9:30发布。"),
        lambda n: page(text=f"Final score {n} to {2 * n}, attendance {n}7."),
        lambda n: redirect(f"/index.php?page={n}", 301),
    ],
    ids=["Chinese", "numbers", "queries"],
)
def test_pages_that_all_change_in_their_own_ways_are_no_notice(crawl, serve, after):
    crawl.run(serve(pages := Pages()).url)
    pages |= {path: after(number) for number, path in enumerate(pages)}
    pages["/index.php"] = page(text="Here now.")
    assert "0 failures" in crawl.command("recrawl")


def test_pages_that_are_merged_become_redirects(crawl, serve):
    crawl.run(serve(pages := Pages()).url)
    pages |= dict.fromkeys(("/1", "/2", "/3"), redirect("/4", 301))
    assert "2 pages, 0 files, 3 redirects, 0 failures" in crawl.command("recrawl")
