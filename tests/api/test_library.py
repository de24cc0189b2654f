"""`crawler.Crawl`, as a program uses it."""

import asyncio
import io
import json
import subprocess
import sys
import urllib.request

import pytest

import crawler
from crawler import settings as defaults
from tests.support.processes import ROOT, processes_in
from tests.support.site import page


@pytest.fixture(autouse=True)
def no_settings_of_the_developers(monkeypatch):
    for name in defaults.OWN | defaults.SITES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def site(serve):
    return serve({"/": page("/a", "/lost", text="Волга"), "/a": page("/b"), "/b": page()})


def test_it_runs_twice_in_a_running_loop_and_prints_nothing(tmp_path, site, capfd):
    async def cell(folder):
        with crawler.Crawl(tmp_path / folder) as crawl:
            result = crawl.run(site.url, depth=1, delay=0)
            return result, list(crawl.records(kind="page"))

    for folder in "ab":
        result, pages = asyncio.run(cell(folder))
        assert (result["drained"], result["records"]) == (True, {"page": 2, "failure": 1})
        assert {record["url"] for record in pages} == {f"{site.url}/", f"{site.url}/a"}
        assert json.loads(json.dumps([result, pages])) == [result, pages]
    assert capfd.readouterr() == ("", "")
    assert not processes_in(tmp_path)


def test_every_other_command_is_a_method(tmp_path, site):
    said = []
    with crawler.Crawl(tmp_path, settings={"DOWNLOAD_DELAY": 0}, progress=said.append) as crawl:
        assert crawl.seed({"url": site.url, "deny": "/b"})["added"] == [f"{site.url}/"]
        assert (crawl.pause(), crawl.status()["paused"], crawl.resume()) == (True, True, True)
        assert crawl.run()["failures_by_code"] == {"http_status": 1}
        [hit] = crawl.search("волги")
        assert (hit["url"], hit["snippet"], hit["highlights"]) == (
            f"{site.url}/",
            "Волга",
            [[0, 5]],
        )
        assert "refused by deny" in crawl.explain(f"{site.url}/b")["story"][-1]
        assert crawl.export(out := io.StringIO(), format="broken") == 1
        assert "/lost" in out.getvalue()
        assert crawl.export(tmp_path / "all.csv") == 3
        site.pages["/lost"] = page()
        assert crawl.retry("http_status")["failures"] == 1
        assert crawl.run()["records"] == {"page": 3}
        site.pages["/a"] = page(text="new")
        assert crawl.recrawl()["changes"] == {"new": 0, "changed": 1, "gone": 0}
        with crawl.ui(port=0) as url:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert json.load(opener.open(f"{url}api/v1/status"))["records"] == {"page": 3}
        crawl.reset()
        assert list(crawl.records()) == []
    assert {"kind": "note", "message": "Visiting 3 URLs again."} in said


def test_the_demo_runs_twice(tmp_path):
    for _ in range(2):
        with crawler.Crawl(tmp_path) as crawl:
            assert crawl.demo()["records"] == {"page": 7, "file": 6, "failure": 1}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda crawl: crawl.run("localhost", dept=1), "the nearest is 'depth'"),
        (lambda crawl: crawl.run("123"), "not a URL"),
        (lambda crawl: crawl.run(["localhost"]), r"give several as \*seeds"),
        (lambda crawl: crawl.run("localhost", workers=0), "workers must be"),
        (lambda crawl: crawl.run(seeds_file="missing.txt"), "cannot read missing.txt"),
        (lambda crawl: crawl.run("localhost", spider=dict), "FILE.py"),
        (lambda crawl: crawl.records(), "there is no crawl"),
        (lambda crawl: crawl.export("x", format="xml"), "unknown format"),
        (lambda crawl: crawler.Crawl(settings={"PARTITIONS": 0}), "PARTITIONS"),
        (lambda crawl: crawler.Crawl("/dev/null/x").run("localhost"), "Not a directory"),
    ],
)
def test_a_mistake_raises_crawler_error(tmp_path, call, cause):
    with crawler.Crawl(tmp_path / "new") as crawl, pytest.raises(crawler.CrawlerError, match=cause):
        call(crawl)
    assert not (tmp_path / "new").exists()


def test_importing_the_package_loads_no_library():
    code = "import sys, crawler; print({'scrapy', 'redis', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_after_a_spider_the_crawl_goes_on_under_its_name(tmp_path, site, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with crawler.Crawl("data", settings={"DOWNLOAD_DELAY": 0}) as crawl:
        monkeypatch.chdir(ROOT)
        crawl.run(f"{site.url}/b", spider="examples/headings.py")
        assert (crawl.name, crawl.run(f"{site.url}/a")["records"]) == ("headings", {"page": 2})
    assert (tmp_path / "data/crawl.sqlite").exists()
