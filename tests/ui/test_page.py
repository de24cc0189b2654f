import urllib.error
import urllib.request

from playwright.sync_api import expect

from tests.support.ftp import ftp_server, write_tree
from tests.support.site import page
from tests.ui.conftest import start_ui

TOKEN = "a-long-enough-token"


def test_a_crawl_is_driven_searched_and_browsed_by_keyboard(crawl, serve, ftp_root, stack, tab):
    markup = "&lt;img src=x onerror=alert(1)&gt;"
    site = serve({"/": page("/lost", title=markup, text=f"😀 长江 river {markup}")})
    ftp = stack.enter_context(
        ftp_server("pyftpdlib", write_tree(ftp_root, {"目录/<b>.html": b"<html>hi"}))
    )
    crawl.add_workers()
    tab.goto(start_ui(crawl, "--token", TOKEN) + f"#token={TOKEN}")
    for seed, answer in (("123", "not a URL"), (site.url, "Added http"), (ftp, "Added ftp")):
        tab.get_by_label("Add a seed").fill(seed)
        tab.keyboard.press("Enter")
        expect(tab.locator("output")).to_contain_text(answer)
    crawl.wait_until_drained()
    expect(tab.locator("#tables")).to_contain_text("HTTP 404")
    expect(tab.locator("#rate polyline")).to_be_attached()
    for button, state in (("Pause", "paused"), ("Resume", "drained")):
        tab.get_by_role("button", name=button).press("Enter")
        expect(tab.locator("#state")).to_have_text(state)

    tab.keyboard.press("/")
    expect(tab.get_by_role("searchbox")).to_be_focused()
    tab.keyboard.type("长江\n")
    expect(tab.locator("#hits mark")).to_have_text("长江")
    tab.locator("#hits a").press("Enter")
    expect(tab.locator("#record h2")).to_have_text("<img src=x onerror=alert(1)>")
    assert tab.locator("main img").count() == 0

    for link in ("Trees", f"{ftp}/", "目录/", "<b>.html"):
        tab.get_by_role("link", name=link, exact=True).press("Enter")
    with tab.expect_download() as download:
        tab.get_by_role("link", name="Download").press("Enter")
    assert download.value.path().read_bytes() == b"<html>hi"


def status_of(url, body=None, **headers):
    try:
        return urllib.request.urlopen(urllib.request.Request(url, body, headers)).status
    except urllib.error.HTTPError as error:
        return error.code


def test_other_sites_cannot_read_or_drive_it(crawl):
    url, json = start_ui(crawl), {"Content-Type": "application/json"}
    assert status_of(f"{url}api/v1/status", Host="rebound.test") == 403
    assert status_of(f"{url}api/v1/pause", b"{}", Origin="http://other.test", **json) == 403
    assert status_of(f"{url}api/v1/pause", b"{}") == 415
    assert status_of(f"{url}api/v1/pause") == 405
    assert not crawl.status()["paused"]
    assert status_of(f"{url}api/v1/pause", b"{}", Origin=url.rstrip("/"), **json) == 200
    assert (
        f'crawler_paused{{crawl="{crawl.settings["CRAWL_NAME"]}"}} 1'
        in urllib.request.urlopen(f"{url}metrics").read().decode()
    )


def test_a_token_guards_everything_but_the_static_page(crawl):
    url = start_ui(crawl, "--token", TOKEN)
    assert status_of(url) == 200
    assert {
        status_of(url + path) for path in ("api/v1/status", "metrics", "download?id=1&ticket=x")
    } == {401}
    assert status_of(f"{url}metrics", Authorization=f"Bearer {TOKEN}") == 200
