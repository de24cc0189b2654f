"""`run --spider`."""

import pytest

from tests.support.crawls import Driver
from tests.support.processes import ROOT
from tests.support.site import page

HEAD = "from crawler.spiders.sites import SitesSpider\n"


@pytest.fixture
def alone(tmp_path):
    """With no Redis and no name."""
    with Driver(tmp_path, None) as driver:
        driver.settings["CRAWL_NAME"] = None
        yield driver


def test_a_subclass_needs_no_redis_and_its_name_is_told(alone, serve):
    site = serve({"/": "<h1>Hi</h1>"})
    said = alone.command("run", "--spider", ROOT / "examples/headings.py", site.url)
    assert "read it with --name headings" in said
    assert "export --name headings" in said
    assert [record["headings"] for record in alone.export("--name", "headings")] == [["Hi"]]
    later = alone.start("run", "--name", "headings")
    assert later.wait() == 1
    assert "has run with --spider headings.py:HeadingsSpider" in later.log


def test_its_start_urls_get_the_options_and_its_own_settings_hold(alone, serve):
    site = serve({"/": page("/a"), "/a": page("/b")})
    (alone.folder / "two.py").write_text(
        f"{HEAD}print('noise')\nclass A(SitesSpider): pass\n"
        f"class B(SitesSpider):\n name, start_urls, redis_key = 'b', [{site.url!r}], 'mine'\n"
        " custom_settings = {'STORE_URL': 'sqlite:///own.sqlite'}"
    )
    said = alone.command("run", "--spider", "two.py:B", "--depth", 1, "--workers", 2)
    assert "2 pages, 0 files, 0 redirects, 0 failures" in said
    assert "own.sqlite" in said
    assert site.fetched == ["/", "/a"]


def test_requests_from_its_own_start_method_are_waited_for(alone, serve):
    site = serve({"/": page()})
    (alone.folder / "late.py").write_text(
        f"{HEAD}import asyncio, scrapy\nclass Late(SitesSpider):\n async def start(self):\n"
        f"  await asyncio.sleep(3)\n  yield scrapy.Request({site.url + '/'!r})"
    )
    assert "1 page" in alone.command("run", "--spider", "late.py")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "there is no file s.py"),
        ("import scrapy\nclass A(scrapy.Spider): name = 'a'", "has no subclass of"),
        (f"{HEAD}class A(SitesSpider): pass\nclass B(SitesSpider): pass", "s.py:A or s.py:B"),
        (f"{HEAD}\nimport nothing_like_it", "s.py, line 3: ModuleNotFoundError"),
        ("def (", "SyntaxError"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_its_cause(alone, source, cause):
    if source:
        (alone.folder / "s.py").write_text(source)
    assert cause in alone.command("run", "--spider", "s.py", "localhost", status=1)
    assert not (alone.folder / "crawl-data").exists()
