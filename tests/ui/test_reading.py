"""The page for readers, and how every view keeps its place."""

import json
import urllib.request

from playwright.sync_api import expect

from tests.support.ftp import ftp_server, write_tree
from tests.support.site import page, prose, redirect, tree_of_pages
from tests.ui.conftest import look, start_ui
from tests.ui.test_page import status_of


def test_readers_search_browse_and_see_changes_and_cannot_steer(any_crawl, ftp_root, tab):
    crawl, long = any_crawl, "\n".join(prose(n) for n in range(400))
    files = {
        "10.txt": b"ten",
        "2.txt": b"Leave is 25 days.",
        "z/secret.txt": b"salaries",
        "closed/a": b"a",
    }
    write_tree(
        ftp_root, files | {"z/long.txt": f"{long}\nThe zebra crossing closes.\n{long}".encode()}
    )
    (ftp_root / "closed").chmod(0)
    with ftp_server("vsftpd", ftp_root) as ftp:
        secret = crawl.run(ftp, "--tag", "operator")["/z/secret.txt"]
        (ftp_root / "z/secret.txt").unlink()
        write_tree(ftp_root, {"2.txt": b"Leave is now 28 days.", "1.txt": b"one"})
        crawl.command("recrawl")
    crawl.settings["REDIS_URL"] = "redis://127.0.0.1:1"  # Readers need none.
    tab.goto(url := start_ui(crawl, "--read-only"))
    expect(tab.get_by_role("searchbox")).to_be_focused()
    expect(tab.get_by_role("navigation").get_by_role("link")).to_have_count(3)
    tab.keyboard.type("when does the zebra crosing close?\n")
    expect(tab.locator("#results")).to_contain_text("read as cross")
    look(tab, "reader-search")
    tab.locator("#hits a").first.press("Enter")
    expect(tab.locator("#record mark", has_text="zebra")).to_be_in_viewport()
    look(tab, "reader-record", whole=False)
    tab.go_back()
    expect(tab.locator("#hits a").first).to_be_focused()
    for address, words in {
        "search?q=days&offset=990": "past the end",
        "search?q=days&since=soon": "since takes",
        "record?key=abc": "no such document",
        f"record?url={secret['url']}": "no such document",
        f"tree?url={ftp}/closed/": "could not be read",
        f"tree?url={ftp}/z/": "0 folders, 1 file",
        "changes": "Added:Leave is now 28 days.Lines taken out: 1",
    }.items():
        tab.goto(f"{url}#{address}")
        expect(tab.locator("main")).to_contain_text(words, use_inner_text=False)
        assert not tab.locator("#hits li").is_visible()
    assert "secret" not in tab.locator("#changes").inner_text()
    look(tab, "reader-changes")
    tab.goto(f"{url}#tree?url={ftp}/")
    expect(tab.locator("#tree td:first-child a")).to_have_text(
        ["closed/", "z/", "1.txt", "2.txt", "10.txt"]
    )
    expect(tab.locator("#tree .badge")).to_have_text(["new", "changed"])
    look(tab, "reader-tree")

    for action in ("seeds", "seed-form", "pause", "resume", "drop", "retry"):
        assert (
            status_of(f"{url}api/v1/{action}", b"{}", **{"Content-Type": "application/json"}) == 403
        )
    for path in (
        "api/v1/seeds",
        "api/v1/changes",
        "api/v1/failures",
        "metrics",
        f"download?url={secret['url']}",
    ):
        assert status_of(url + path) == 404
    asked = (
        "status",
        f"records?url={ftp}/2.txt",
        "search?q=days",
        "latest-changes",
        f"record-view?url={ftp}/2.txt",
        f"tree?url={ftp}/",
    )
    told = "".join(urllib.request.urlopen(f"{url}api/v1/{path}").read().decode() for path in asked)
    assert not [text for text in (str(crawl.folder), "operator", "postgresql") if text in told]


def test_rows_stay_in_place_and_each_button_says_what_it_does(crawl, serve, tab):
    site = serve(tree_of_pages(10**6))
    crawl.add_workers()
    crawl.push({"url": f"{site.url}/0", "delay": 0.2})
    tab.goto(f"{start_ui(crawl)}#seeds")
    seeds = tab.locator("#seeds")
    (pause := seeds.get_by_role("button", name="Pause")).focus()
    tab.evaluate("getSelection().selectAllChildren(document.querySelector('#seeds td'))")
    for _ in range(2):
        expect(records := seeds.locator("td").nth(2)).not_to_have_text(records.inner_text())
    expect(pause).to_be_focused()
    assert site.url in tab.evaluate("getSelection().toString()")

    host = site.url.removeprefix("http://")
    crawl.command("pause", host)
    crawl.command("pause")
    seeds.get_by_role("button", name="Resume the whole crawl").press("Enter")
    expect(seeds).to_contain_text("press Resume")
    expect(seeds.locator("td").nth(3)).not_to_have_text("0")
    look(tab, "paused-host")
    seeds.get_by_role("button", name=f"Resume all of {host}").press("Enter")
    expect(seeds).to_contain_text("running")
    seeds.get_by_role("button", name="Drop").press("Enter")
    expect(seeds).to_contain_text("press Bring back")
    tab.get_by_label("Add a seed").fill(f"{site.url}/0")
    tab.keyboard.press("Enter")
    expect(seeds).to_contain_text("running")


def test_a_dead_link_has_its_pages_and_a_late_answer_is_dropped(crawl, serve, tab):
    pages = {
        "/": page("/a", "/moved", title="Home") + "<img src=/lost.png>",
        "/a": page("/moved", title="Other"),
    }
    site = serve(pages | {"/moved": redirect("/lost")})
    crawl.run(site.url, "--requisites")
    assert f'{site.url}/lost.png",404' in crawl.command("export", "--format", "broken")
    url = start_ui(crawl)
    found = json.load(urllib.request.urlopen(f"{url}api/v1/failures"))["failures"]
    linked = {each["url"].removeprefix(site.url): each["linked_from"] for each in found}
    assert linked == {"/lost": [f"{site.url}/", f"{site.url}/a"], "/lost.png": [f"{site.url}/"]}
    tab.goto(f"{url}#failures")
    tab.get_by_role("button", name="Retry all").press("Enter")
    expect(tab.locator("#said")).to_contain_text(f"crawler run --dir {crawl.settings['CRAWL_DIR']}")
    crawl.command("run")
    expect(tab.locator("#failures")).to_contain_text("/lost: failed again: HTTP 404")

    held = []
    tab.route("**/api/v1/record-view?*%2Fa", lambda route: held.append(route))
    with tab.expect_request("**/api/v1/record-view?*%2Fa"):
        tab.goto(f"{url}#record?url={site.url}/a")
    tab.goto(f"{url}#record?url={site.url}/")
    expect(tab.locator("#record h2")).to_have_text("Home")
    with tab.expect_request_finished(lambda request: request.url.endswith("%2Fa")):
        held[0].continue_()
    with tab.expect_response("**/api/v1/status?*"):
        pass
    expect(tab.locator("#record h2")).to_have_text("Home")
