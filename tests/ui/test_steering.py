import os
import signal

import pytest
from playwright.sync_api import expect

from tests.support.ftp import ftp_server, write_tree
from tests.support.processes import free_port, wait_for
from tests.support.site import page, prose
from tests.ui.conftest import look, start_ui


def test_seeds_are_edited_paused_and_dropped_and_failures_retried(any_crawl, serve, tab):
    crawl = any_crawl
    pages = {"/": page("/a", "/b", "/lost"), "/a": page("/lost"), "/b": page("/lost")}
    site = serve(pages)
    crawl.command("seed", site.url, "--deny", "private", "--max-pages", 1)
    tab.goto(start_ui(crawl))
    expect(tab.locator("#waits")).to_contain_text("No worker is running, with 1 seed waiting")
    tab.get_by_label("Add a seed").fill(site.url)
    tab.get_by_label("Depth").fill("3")
    tab.keyboard.press("Enter")
    expect(tab.locator("output")).to_contain_text("depth default -> 3")
    crawl.add_workers()
    expect(tab.locator("#waits")).to_contain_text("max_pages is reached, with 3 links waiting")
    look(tab, "live")

    tab.get_by_role("link", name="Seeds").click()
    seeds = tab.locator("#seeds")
    expect(seeds).to_contain_text('depth = 3, max_pages = 1, deny = ["private"]')
    look(tab, "seeds")
    for button, state in (("Pause", "paused"), ("Drop", "dropped"), ("Bring back", "stopped")):
        seeds.get_by_role("button", name=button).click()
        expect(seeds).to_contain_text(state)
    seeds.get_by_role("button", name="Edit").click()
    tab.get_by_label("Most pages").fill("")
    tab.get_by_role("button", name="Save").click()
    expect(seeds).to_contain_text('depth = 3, deny = ["private"]finished')

    tab.get_by_role("link", name="Live").click()
    tab.get_by_role("link", name="HTTP 404 Not Found").click()
    expect(tab.locator("#failures td:nth-child(2) a")).to_have_count(3)
    look(tab, "failures")
    pages["/lost"] = page(text="Found")
    tab.get_by_role("button", name="Retry", exact=True).click()
    expect(tab.locator("#said")).to_have_text("Queued 1")
    expect(tab.locator("#failures")).to_contain_text(f"{site.url}/lost: fetched")
    expect(tab.locator("#failures h2")).to_contain_text("0 failures")
    assert crawl.wait_until_drained()["/lost"]["content"] == "Found"


def test_hits_are_paged_and_a_record_is_read_whole_at_a_stable_address(any_crawl, serve, tab):
    crawl = any_crawl
    pages = {f"/{n}": page(text=f"river {prose(n)}", title=f"Page {n}") for n in range(40)}
    far = (f"http://outside.test/{n}" for n in range(400))
    pages["/"] = page(*pages, *far, text=f"{prose('long', 16_000)} lastword", title="Long")
    site, other = serve(pages), serve({"/": page(text="river alone")})
    crawl.run(site.url, other.url)
    url = start_ui(crawl)
    tab.goto(f"{url}#search?q=river&host={other.url.removeprefix('http://')}")
    expect(tab.locator("#found")).to_have_text("1 match")
    tab.goto(f"{url}#search?q=river")
    expect(tab.locator("#found")).to_have_text("41 matches")
    look(tab, "search")
    (hit := tab.locator("#hits a").nth(25)).scroll_into_view_if_needed()
    place = tab.evaluate("scrollY")
    hit.click()
    expect(tab.locator("#record pre")).to_contain_text("river")
    look(tab, "record")
    address, title = tab.url, tab.locator("#record h2").inner_text()
    tab.go_back()
    wait_for(lambda: tab.evaluate("scrollY") == place > 0)
    tab.get_by_role("link", name="Next").click()
    expect(tab.locator("#hits li")).to_have_count(11)

    tab.goto(f"{url}#record?url={site.url}/")
    tab.get_by_text("440 links").click()
    tab.get_by_role("button", name="Show 140 more links").click()
    expect(tab.locator("#record pre")).to_contain_text("lastword")
    expect(tab.locator("#record a[href='http://outside.test/399']")).to_be_attached()
    tab.get_by_role("link", name="Record").last.click()
    expect(tab.locator("#problem")).to_contain_text("refused by scope")

    crawl.command("reset", "--yes")
    crawl.run(other.url, site.url, "--strategy", "depth")
    tab.goto(address)
    expect(tab.locator("#record h2")).to_have_text(title)


@pytest.mark.parametrize("token", ["пароль для страницы", "100%-sure%41"])
def test_any_token_works_and_a_wrong_one_is_refused(crawl, tab, token):
    url = start_ui(crawl, "--token", token)
    tab.goto(f"{url}#token=неверный%")
    expect(tab.locator("#problem")).to_have_text("That token is wrong.")
    tab.get_by_label("Token").fill(token)
    tab.keyboard.press("Enter")
    expect(tab.locator("#state")).to_have_text("drained")
    expect(tab.locator("#problem")).to_be_hidden()
    tab.evaluate("sessionStorage.clear()")
    tab.goto("about:blank")
    tab.goto(f"{url}#token={token}")
    expect(tab.locator("#state")).to_have_text("drained")


def test_it_says_when_it_is_cut_off_and_recovers_with_its_history(crawl, tab):
    def points():
        return len(tab.locator("#rate polyline").get_attribute("points").split())

    tab.goto(start_ui(crawl, port=(port := free_port())))
    wait_for(lambda: points() > 5)
    for number, state in ((signal.SIGSTOP, "cut off"), (signal.SIGCONT, "drained")):
        crawl.ui.send_signal(number)
        expect(tab.locator("#state")).to_have_text(state)
    before = points()
    crawl.ui.__exit__()
    tab.get_by_role("link", name="Failures").click()
    expect(tab.locator("#problem")).to_contain_text("This page is cut off")
    start_ui(crawl, port=port)
    expect(tab.locator("#problem")).to_be_hidden()
    expect(tab.locator("#failures")).to_contain_text("0 failures")
    assert points() > before


def test_a_tree_marks_what_is_gone_and_has_readable_crumbs(crawl, ftp_root, tab):
    folder = os.fsdecode("目录 1".encode("gbk"))
    write_tree(ftp_root, {f"{folder}/old.txt": b"old", f"{folder}/new.txt": b"new"})
    with ftp_server("vsftpd", ftp_root) as ftp:
        crawl.run(ftp, "--ftp-encoding", "gbk")
        (ftp_root / folder / "old.txt").unlink()
        crawl.command("recrawl")
    tab.goto(f"{start_ui(crawl)}#tree?url={ftp}/")
    tab.get_by_role("link", name="目录 1/").click()
    expect(tab.locator("#tree del")).to_have_text("old.txt")
    expect(tab.locator("#tree h2")).to_have_text(f"Servers › {ftp}/目录 1/")
    look(tab, "tree")
