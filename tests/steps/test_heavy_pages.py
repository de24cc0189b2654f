import pytest

from crawler.extract.page.reading import is_heavy
from crawler.steps.read import pages
from tests.support.in_process import crawl_in_turn
from tests.support.site import page, prose

UNCLOSED = "<table><tr><td>some words in a cell here" * 2500
TABLE = "<table>" + "<tr><td>12</td><td>abc</td><td>def</td></tr>" * 30_000


def test_tags_and_their_nesting_weigh_more_than_bytes():
    assert [is_heavy(html.encode()) for html in (UNCLOSED, TABLE)] == [True, True]
    assert not is_heavy(f"<p>{prose(1, 1000)}</p>".encode() * 200)


@pytest.mark.parametrize(
    "options",
    [
        {"markdown": True, "fields": {"cells[]": "td"}, "requisites": True, "cookies": {"s": "1"}},
        {"restrict_css": "nav li:first-child", "content_css": "td"},
        {"search_terms": "river"},
    ],
    ids=["all", "a region", "a search"],
)
def test_a_page_that_is_read_apart_gives_the_same(crawl, serve, monkeypatch, options):
    more = "<table><td>Река</table><img src=/p.png><a href=/c title=Delete></a><form><input name=q>"
    site = serve(lambda hit: page("/a", "/b", text=prose(hit.target)) + more)
    results, times = [], dict.fromkeys(("fetched_at", "first_seen", "changed_at"))
    for is_apart in (False, True):
        monkeypatch.setattr(pages, "is_heavy", lambda *_, is_apart=is_apart: is_apart)
        crawl.settings["CRAWL_NAME"] += "+"
        [records] = crawl_in_turn(crawl, {"url": site.url, "robots": False, **options})
        results.append({path: record | times for path, record in records.items()})
    for records in results:  # Which page leads to another first is chance.
        for record in records.values():
            del record["referrer"], record["depth"]
    assert results[0] == results[1]
    assert len(results[0]) > 1


def test_a_heavy_page_is_not_parsed_in_the_worker(crawl, serve, monkeypatch):
    monkeypatch.setattr(pages, "parse_page", None)
    site = serve({"/": page("/next.txt") + TABLE, "/next.txt": b"words"})
    [records] = crawl_in_turn(crawl, {"url": site.url, "markdown": True})
    assert (records["/"]["content"].count("abc"), records["/next.txt"]["kind"]) == (30_000, "file")


def test_a_heavy_page_has_the_limits_of_a_file(crawl, serve):
    crawl.settings["PARSE_SECONDS"] = 0.01
    [records] = crawl_in_turn(crawl, serve({"/": TABLE}).url)
    assert records["/"]["error_code"] == "parse_limit"
    assert "PARSE_SECONDS" in records["/"]["error"]
