"""A firewall slows the crawl down, and none of its pages is taken for content."""

import secrets
import threading
import time

import pytest

from tests.passes.conftest import counts
from tests.support.crawls import Mirror
from tests.support.site import Reply, page, prose, tree_of_pages

CHALLENGES = {
    "text": lambda hit: (
        f"<title>Wait</title><p>Checking your browser for {hit.path}. "
        f"Ray ID: {secrets.token_hex(8)}"
    ),
    "403": lambda hit: Reply("<p>Forbidden", 403),
    "header": lambda hit: Reply(prose(hit.path), 403, {"Cf-Mitigated": "challenge"}),
    "script": lambda hit: f"<script>window._cf_chl_opt = {{}}</script><p>{prose(hit.path, 5)}",
}


class RateLimit:
    """Lets a burst through, and then so many requests a second."""

    def __init__(self, pages, challenge, burst=15, rate=8):
        self.pages, self._challenge, self._rate = pages, challenge, rate
        self._burst, self._tokens, self._at = burst, burst, time.monotonic()
        self._lock = threading.Lock()

    def __call__(self, hit):
        with self._lock:
            self._tokens += (time.monotonic() - self._at) * self._rate
            self._tokens, self._at = min(self._tokens, self._burst), time.monotonic()
            if self._tokens < 1:
                return self._challenge(hit)
            self._tokens -= 1
        return self.pages(hit)


@pytest.mark.parametrize(
    ("kind", "workers"), [*((k, 1) for k in CHALLENGES), ("text", 2), ("403", 2)]
)
def test_a_limit_costs_no_page_in_a_crawl_or_a_pass(crawl, serve, kind, workers):
    site = serve(RateLimit(tree_of_pages(50, fan=49), CHALLENGES[kind]))
    running = crawl.start("run", f"{site.url}/0", "--workers", workers)
    assert running.wait(150) == 0
    right = {f"/{n}": prose(n) for n in range(50)}
    assert {path: record.get("content") for path, record in crawl.by_path().items()} == right
    assert "A firewall has slowed the crawl of 127.0.0.1" in running.log
    assert counts(crawl.events()[-1]) == (50, 0, 0, 0)
    (mirror := Mirror(crawl)).assert_equals_store()
    if workers == 1 and kind in ("text", "403"):
        crawl.frontier.delete(crawl.frontier.keys.pattern + "}:host:*")  # As after ten minutes.
        crawl.command("recrawl")
        assert counts(crawl.events()[-1]) == (0, 0, 0, 0)
        mirror.assert_equals_store()


@pytest.mark.parametrize("kind", ["text", "403", "header"])
def test_what_stays_behind_a_wall_fails_as_blocked(any_crawl, serve, kind):
    crawl = any_crawl
    site = serve(wall := RateLimit(tree_of_pages(30, fan=29), CHALLENGES[kind], burst=11, rate=0))
    crawl.settings["HOST_PATIENCE_SECONDS"] = 3
    records = crawl.run(f"{site.url}/0").values()
    assert [r.get("error_code") or r["kind"] for r in records].count("blocked") == 20
    assert {r["content"] for r in records if r["kind"] == "page"} <= set(map(prose, range(30)))
    assert {hit.headers["User-Agent"].partition("/")[0] for hit in site.hits} == {"crawler"}
    site.pages = wall.pages
    crawl.frontier.delete(crawl.frontier.keys.pattern + "}:host:*")
    crawl.command("retry", "blocked")
    assert "30 pages, 0 files, 0 redirects, 0 failures" in crawl.command("run")


@pytest.mark.parametrize(
    "answer",
    [
        lambda hit: f"<title>Gallery</title><img src={hit.path}.jpg>",
        lambda hit: page(text="You may not read this page."),
        lambda hit: Reply("Closed", 403),
        lambda hit: page(text="Cloudflare's challenges set <code>window._cf_chl_opt</code>."),
    ],
    ids=["gallery", "one text", "closed part", "an article about walls"],
)
def test_a_sites_own_answers_are_no_wall(crawl, serve, answer):
    home = page(*(f"/part/{n}" for n in range(30)), text=prose(0))
    site = serve(lambda hit: answer(hit) if "/part/" in hit.path else {"/": home}.get(hit.path))
    running = crawl.start("run", site.url)
    assert running.wait(90) == 0
    assert "firewall" not in running.log
    assert len(crawl.records()) == 31
    assert len(site.fetched) <= 31 + 8
