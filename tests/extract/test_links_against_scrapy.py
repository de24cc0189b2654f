"""Our extraction and rules together must follow what Scrapy's LinkExtractor follows."""

from functools import cache

import pytest
from scrapy.http import HtmlResponse
from scrapy.linkextractors import LinkExtractor, lxmlhtml
from w3lib.url import canonicalize_url

from crawler.entries import Entry
from crawler.extract.page.html import Page
from crawler.extract.page.selected import SelectedLinks
from crawler.policy.rules import LinkRules
from crawler.schemes import PREFIXES
from crawler.seeds.seed import Seed
from tests.support import servers

# Scrapy also matches patterns against a fragment, which is never requested. We do not.
OPTIONS = [
    {},
    {"allow": [r"^[^#]*(sql-|library/)"], "deny": [r"^[^#]*(create|/os)"]},
    {
        "allow_domains": ["python.org", "wikipedia.org", "manual.test"],
        "deny_domains": ["bugs.python.org"],
    },
    {"deny_extensions": ["html"]},
    {"restrict_css": [".navheader", ".body"], "restrict_xpaths": ["//dl"]},
    {"restrict_text": ["^[A-M]"], "unique": False},
    {
        "tags": ["*"],
        "attrs": ["href", "src"],
        "deny_tags": ["a"],
        "deny_attrs": ["src"],
        "strip": False,
    },
]


@pytest.mark.slow
@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "+".join(options) or "plain")
@pytest.mark.parametrize(
    "manual", [servers.POSTGRES_MANUAL, servers.PYTHON_MANUAL], ids=["pg", "py"]
)
def test_both_give_the_same_links(manual, options, monkeypatch):
    for pure in ("canonicalize_url", "safe_url_string"):  # Most of Scrapy's time, and links repeat.
        monkeypatch.setattr(lxmlhtml, pure, cache(getattr(lxmlhtml, pure)))
    step, options = 10 if options else 1, {"deny_extensions": []} | options
    seed = Seed.checked({"url": "http://manual.test/", "scope": "any", **options})
    rules, theirs, compared = LinkRules(seed), LinkExtractor(**options), 0
    # The fast path sees every page; each set of options, a tenth.
    for file in sorted(servers.manual(manual).rglob("*.html"))[::step]:
        url, body = f"http://manual.test/{file.relative_to(manual)}", file.read_bytes()
        page = Page(url, body)
        found = SelectedLinks(seed, None).of(page) if seed.selects_links else page.links()
        ours = {link.url for link in found if not rules.refusal(Entry(link.url))}
        expected = {
            link.url.partition("#")[0]
            for link in theirs.extract_links(HtmlResponse(url, body=body))
        }
        expected = {link for link in expected if link.startswith(PREFIXES)}
        expected -= {link for link in expected if link.startswith("file:")}
        if ours != expected:  # They may only be written in other ways.
            assert set(map(canonicalize_url, ours)) == set(map(canonicalize_url, expected)), file
        compared += len(ours)
    assert compared
