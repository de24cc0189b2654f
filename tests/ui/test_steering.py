import os
import re
import signal
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from crawler.frontier.history import History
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
    for button, state in {
        "Pause": "paused",
        "Drop": "dropped",
        "Bring back": "paused",
        "Resume": "stopped",
    }.items():
        seeds.get_by_role("button", name=button).click()
        expect(seeds.locator("td").nth(1)).to_contain_text(state)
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
    expect(tab.locator("#document")).to_contain_text("river")
    look(tab, "record")
    address, title = tab.url, tab.locator("#record h2").inner_text()
    tab.go_back()
    wait_for(lambda: tab.evaluate("scrollY") == place > 0)
    tab.get_by_role("link", name="Next").click()
    expect(tab.locator("#hits li")).to_have_count(11)

    tab.goto(f"{url}#record?url={site.url}/")
    tab.get_by_text("440 links").click()
    tab.get_by_role("button", name="Show all links").click()
    tab.get_by_role("button", name="Show more text").click()
    expect(tab.locator("#document")).to_contain_text("lastword")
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
    tab.evaluate("localStorage.clear()")
    tab.goto("about:blank")
    tab.goto(f"{url}#token={token}")
    expect(tab.locator("#state")).to_have_text("drained")


def test_it_says_when_it_is_cut_off_and_recovers_with_its_history(crawl, tab):
    def points():
        return len(tab.locator("#rate polyline").get_attribute("points").split())

    tab.goto(start_ui(crawl, port=(port := free_port())))
    wait_for(lambda: points() > 2)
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
    wait_for(lambda: points() > before)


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


def test_a_seed_is_crawled_again_scheduled_and_deleted(any_crawl, serve, tab):
    crawl = any_crawl
    site, other = serve({"/": page("/a"), "/a": page(text="One")}), serve({"/": page(text="Two")})
    crawl.run(site.url, other.url)
    tab.goto(f"{start_ui(crawl)}#seeds")
    seeds, output = tab.locator("#seeds"), tab.locator("output")
    tab.get_by_label("Filter").fill(f"{site.url}/")
    expect(seeds.locator("h2")).to_have_text("1 seed")
    state = seeds.locator("td").nth(1)

    def press(name):
        seeds.get_by_role("button", name=name, exact=True).press("Enter")

    press("Crawl again")
    expect(state).to_contain_text("waitingno worker is running")
    crawl.add_workers()
    crawl.events(3)
    tab.get_by_label("Add a seed").fill(site.url)
    tab.keyboard.press("Enter")
    expect(output).to_contain_text("is a seed already. A pass of it is queued")
    crawl.events(4)
    press("Edit")
    tab.keyboard.press("Enter")
    expect(output).to_have_text("Nothing has changed.")
    assert site.fetched == ["/", "/a"] * 3

    press("Schedule")
    crawl.command("seed", site.url, "--depth", 5)
    crawl.command("drop", f"{site.url}/")
    tab.keyboard.type("1d\n")
    expect(output).to_contain_text('every default -> "1d", but')
    expect(seeds).to_contain_text('depth = 5, every = "1d"dropped')
    press("Bring back")
    expect(state).to_contain_text("next pass at")
    press("Edit")
    crawl.command("seed", site.url, "--depth", 6)
    tab.get_by_label("Depth").fill("7")
    tab.keyboard.press("Enter")
    expect(output).to_contain_text("Nothing was saved: meanwhile, depth has been set to 6")

    seeds.get_by_role("button", name="Pause").dblclick(delay=200)
    expect(state).to_contain_text("paused")
    expect(tab.locator("#state")).to_have_text("paused")
    tab.evaluate("getSelection().selectAllChildren(document.querySelector('#seeds table'))")
    press("Resume")
    expect(state).to_contain_text("finished")

    for keys, count in ((["Enter"], 3), (["Tab", "Enter"], 1)):
        press("Delete")
        expect(tab.get_by_role("dialog")).to_contain_text(f"Delete {site.url}/, with 2 records")
        look(tab, "question", whole=False)
        for key in keys:
            tab.keyboard.press(key)
        expect(tab.locator("#said")).to_have_text(re.compile("^Deleted" if count == 1 else "^$"))
        assert len(crawl.records()) == count


def test_changes_show_every_edit_and_can_be_filtered(crawl, serve, tab):
    def shop(price, first, second, row):
        prices = "".join(f"<p>Item {n} costs {price + n} now" for n in range(12))
        text = f"<p>{prose(1)} {first} {prose(2, 200)} {second} {prose(3)}"
        table = f"<table><tr><th>Name<th>Yes<th>No<th>Note<tr><td>Ann{row}<td>so</table>"
        return {
            "/": page("/prices", "/text", "/table", *(f"/more/{n}" for n in range(30))),
            **{f"/more/{n}": page(text=prose(n)) for n in range(30)},
            "/prices": f"<main>{prices}</main>",
            "/text": f"<main>{text}</main>",
            "/table": f"<main><p>{prose(4)}{table}</main>",
        }

    site = serve(shop(100, "Monday", "morning", "<td>x<td>"))
    other = serve({"/": page(text="Another site")})
    crawl.run(site.url, other.url)
    site.pages = shop(200, "Friday", "evening", "<td><td>x")
    crawl.command("recrawl")
    far_east = tab.context.browser.new_page(timezone_id="Pacific/Kiritimati")
    far_east.goto(f"{start_ui(crawl)}#changes")
    prices, text, table = (
        far_east.locator("#changes li", has_text=f"{site.url}/{name} ").first
        for name in ("prices", "text", "table")
    )
    expect(text.locator("ins mark")).to_have_text(["Friday", "evening"])
    expect(table.locator("del, ins")).to_have_text(["Ann | x | | so", "Ann | | x | so"])
    prices.get_by_role("button", name="Show 8 more lines").press("Enter")
    expect(prices.locator("ins mark")).to_have_text([str(200 + n) for n in range(12)])
    look(far_east, "changes", whole=False)
    far_east.get_by_role("link", name="Older").press("Enter")
    expect(far_east.locator("#changes li")).to_have_count(8)

    far_east.get_by_label("Site or folder").fill(other.url.removeprefix("http://"))
    expect(changes := far_east.locator("#changes li")).to_have_count(1)
    [change] = crawl.changes("--seed", other.url)
    local = datetime.fromisoformat(change["changed_at"]) + timedelta(hours=14)
    expect(changes).to_contain_text(f"{local:%-I:%M}")
    for days, count in ((-1, 0), (0, 1), (1, 0)):
        for label in ("First day", "Last day"):
            far_east.get_by_label(label).fill(f"{local + timedelta(days):%Y-%m-%d}")
        expect(changes).to_have_count(count)


def test_a_retry_shows_where_it_was_pressed_and_charts_have_the_time_before(crawl, serve, tab):
    site = serve({"/": page(*(f"/lost/{n}" for n in range(125)))})
    crawl.add_workers()
    crawl.push(site.url)
    crawl.wait_until_drained()
    wait_for(lambda: len(History(crawl.frontier).samples()) > 1)
    crawl.command("pause")
    tab.goto(f"{start_ui(crawl)}#failures")
    row = tab.locator("#failures tr").nth(40)
    row.get_by_role("button", name="Retry").click()
    expect(row.locator(".badge")).to_have_text("queued")
    for told in (row, tab.locator("#said")):
        expect(told).to_be_in_viewport()
    tab.get_by_label("Filter").fill("LOST/12")
    expect(tab.locator("#failures h2")).to_contain_text("6 failures")
