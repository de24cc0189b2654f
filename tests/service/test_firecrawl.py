"""The official client, unchanged, against `crawler serve`."""

import pytest

from tests.service.conftest import sources
from tests.support.documents import written_pdf
from tests.support.ftp import ftp_server, write_tree
from tests.support.processes import free_port
from tests.support.site import Reply, page, prose, redirect, tree_of_pages

PAGES = {
    "/": page("/docs/", "/blog/a?from=home", "/lost", "/closed", text="Welcome.", title="Home"),
    "/docs/": page("a", "b.pdf", "/blog/a", text="<h1>Guide</h1><p>Read <b>this</b> first."),
    "/docs/a": page(text=prose("a")),
    "/docs/b.pdf": written_pdf("An invoice"),
    "/blog/a": page(text=prose("blog")),
    "/closed": page(text="Not for robots."),
    "/old": redirect("/docs/a"),
    "/unlinked": page(text=prose("unlinked")),
}


@pytest.fixture
def site(serve):
    def answer(hit):
        if hit.path == "/robots.txt":
            return f"User-agent: *\nDisallow: /closed\nSitemap: {site.url}/map.xml"
        if hit.path == "/map.xml":
            listed = f"<urlset><url><loc>{site.url}/unlinked</loc></url></urlset>"
            return Reply(listed, headers={"Content-Type": "application/xml"})
        return PAGES.get(hit.path)

    site = serve(answer)
    return site


def test_each_call_of_the_sdk(any_crawl, service, site, serve):
    from firecrawl import Firecrawl

    client, url = Firecrawl(api_key="any", api_url=service.url), site.url
    found = client.scrape(f"{url}/docs/", formats=["markdown", "html", "rawHtml", "links"])
    assert (found.markdown.strip(), found.raw_html) == (
        "# Guide\n\nRead **this** first.",
        PAGES["/docs/"],
    )
    assert ("<b>this</b>" in found.html, "<nav>" in found.html) == (True, False)
    assert f"{url}/docs/b.pdf" in found.links
    moved = client.scrape(f"{url}/old").metadata
    assert (moved.source_url, moved.url) == (f"{url}/old", f"{url}/docs/a")
    assert "An invoice" in client.scrape(f"{url}/docs/b.pdf").markdown
    assert client.scrape(f"{url}/lost").metadata.status_code == 404

    def crawled(start, **options):
        job = client.crawl(start, poll_interval=0.1, **options)
        assert (job.status, job.completed) == ("completed", len(job.data))
        return sorted(each.metadata.url.removeprefix(url) for each in job.data)

    assert crawled(f"{url}/docs/") == ["/docs/", "/docs/a", "/docs/b.pdf"]
    assert crawled(url, include_paths=["^/blog|^/unl"], ignore_query_parameters=True) == [
        *("/", "/blog/a", "/unlinked")
    ]
    assert crawled(url, sitemap="only") == ["/", "/unlinked"]
    large = serve(tree_of_pages(150, 20), "127.0.0.2")
    assert len(set(crawled(f"{large.url}/0", limit=130, crawl_entire_domain=True))) == 130

    batch = client.start_batch_scrape([f"{url}/{path}" for path in ("old", "lost", "closed")])
    assert sources(service.result(f"/v2/batch/scrape/{batch.id}")) == ["old"]
    errors = client.get_batch_scrape_errors(batch.id)
    assert ([e.url for e in errors.errors], errors.robots_blocked) == (
        [f"{url}/lost"],
        [f"{url}/closed"],
    )

    before = len(site.hits)
    mapped = {link.url.removeprefix(url) for link in client.map(url).links}
    assert mapped == {"/", "/docs/", "/blog/a", "/lost", "/unlinked"}
    assert {hit.path for hit in site.hits[before:]} == {"/", "/map.xml"}
    assert [link.url for link in client.map(url, search="blog").links] == [f"{url}/blog/a"]

    slow = client.start_crawl(f"{large.url}/0", delay=5, crawl_entire_domain=True)
    assert client.cancel_crawl(slow.id)
    assert client.get_crawl_status(slow.id).status == "cancelled"

    assert (client.search("guide").web, any_crawl.records()) == ([], [])
    service.ask("/api/v1/seeds", {"url": f"{url}/docs/", "scope": "path"})
    assert any_crawl.events(1)[0]["new"] >= 3
    assert [hit.url for hit in client.search("guide").web] == [f"{url}/docs/"]


def test_a_file_server_is_crawled_too(service, ftp_root, stack):
    files = {"a.txt": b"alpha", "d/b.txt": b"beta"}
    url = stack.enter_context(ftp_server("pyftpdlib", write_tree(ftp_root, files)))
    assert sources(service.result(service.crawl(url))) == ["a.txt", "b.txt"]
    assert service.ask("/v2/scrape", {"url": f"{url}/a.txt"})["data"]["markdown"] == "alpha"
    assert len(service.ask("/v2/map", {"url": url})["links"]) == 2
    batch = service.ask("/v2/batch/scrape", {"urls": [f"{url}/a.txt", f"{url}/d/"]})
    assert sources(service.result(job := f"/v2/batch/scrape/{batch['id']}")) == ["a.txt"]
    assert "a directory" in service.ask(f"{job}/errors")["errors"][0]["error"]


def test_each_refusal_names_its_cause(service, site):
    url = site.url
    refusals = [
        ("scrape", {"url": url, "formats": ["screenshot"]}, 400, "screenshot is not supported"),
        ("scrape", {"url": url, "formats": [{"type": "json"}]}, 400, "json is not supported"),
        ("scrape", {"url": url, "actions": [{"type": "click"}]}, 400, "actions is not supported"),
        ("scrape", {"url": "nothing"}, 400, "not a URL"),
        ("scrape", {"url": f"{url}/closed"}, 403, "robots.txt"),
        ("scrape", {"url": f"http://127.0.0.1:{free_port()}/"}, 424, "refused"),
        ("scrape", b"{", 400, "not JSON"),
        ("crawl", {"url": url, "ignoreRobotsTxt": True}, 400, "ignoreRobotsTxt"),
        ("crawl", {"url": url, "limit": 10**6}, 400, "limit"),
        ("crawl", {"url": url, "includePaths": ["("]}, 400, "regular expression"),
    ]
    for route, body, status, cause in refusals:
        assert cause in service.ask(f"/v2/{route}", body, status)["error"]
    assert (
        "at most" in service.ask("/v2/scrape", b"", 413, **{"Content-Length": "2000000"})["error"]
    )
    assert "no such job" in service.ask("/v2/crawl/1", status=404)["error"]


def test_a_sitemap_that_fails_is_not_taken_for_an_empty_one(service, serve):
    site = serve({"/": page("/a"), "/a": page(), "/map.xml": Reply("", 403)})
    site.pages["/robots.txt"] = f"Sitemap: {site.url}/map.xml"
    mapped = service.ask("/v2/map", {"url": site.url})
    assert (len(mapped["links"]), "map.xml: HTTP 403" in mapped["warning"]) == (2, True)
    service.result(job := service.crawl(site.url))
    assert [e["url"] for e in service.ask(f"{job}/errors")["errors"]] == [f"{site.url}/map.xml"]
