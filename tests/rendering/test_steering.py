import threading

from tests.rendering.conftest import script
from tests.support.processes import wait_for
from tests.support.site import prose


def test_a_pause_and_a_drop_reach_a_pages_requests(crawl, serve):
    api = serve({"/data": "Data"}, host="127.0.0.2")
    asked = f"['{api.url}/data', '/ads/1']"
    code = f"Promise.allSettled({asked}.map((u) => fetch(u, {{mode: 'no-cors'}}))).then(() => show('Done'))"
    site = serve({"/": script(code)})
    crawl.command("seed", api.url + "/data")
    crawl.command("pause", "127.0.0.2")
    crawl.command("drop", "/ads/")
    run = crawl.start("run", site.url, "--render", "always")
    wait_for(lambda: {hold["links"] for hold in crawl.status()["holds"]} == {0, 2})
    assert (api.hits, site.fetched) == ([], ["/"])
    crawl.command("resume")
    assert run.wait(90) == 0
    record = crawl.by_path()["/"]
    assert (record["content"], api.fetched) == ("Done", ["/data"] * 2)
    assert "it is dropped" in record["render_problem"]
    assert "/ads/1" not in site.fetched


def test_few_pages_hold_their_hosts_while_they_wait_for_a_tab(crawl, serve):
    gate = threading.Event()
    pages = {
        "/": script(f"fetch('/gate').then(() => show('{prose(1)}'))"),
        "/gate": lambda hit: gate.wait(60) and "",
    }
    sites = [serve(pages) for _ in range(8)]
    crawl.settings["RENDER_TABS"] = 1
    run = crawl.start("run", *(site.url for site in sites), "--render", "auto", "--no-robots")
    wait_for(lambda: all(site.hits for site in sites) and crawl.frontier.tally().leased <= 3)
    gate.set()
    assert run.wait(90) == 0
    assert [record["content"] for record in crawl.records()] == [prose(1)] * 8
    assert max(site.fetched.count("/") for site in sites) <= 2


def test_a_shell_with_a_huge_inline_script_is_rendered(crawl, serve):
    site = serve({"/": script("for (i = 0; i<0; i++);" * 10_000 + "show('Whole')")})
    assert crawl.run(site.url, "--render", "auto")["/"]["content"] == "Whole"
