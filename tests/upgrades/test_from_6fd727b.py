"""Pages that the release 6fd727b has read are not reported as changed for being read better."""

import itertools

import pytest

from benchmarks import sites
from tests.support import servers
from tests.support.crawls import Driver
from tests.support.site import page

pytestmark = pytest.mark.outside


def test_the_first_recrawl_reports_only_what_was_edited(code_of, tmp_path, stack, serve):
    if not sites.SHARED.exists():
        pytest.skip(f"{sites.SHARED} is absent")
    known = {f"/known/{n}": each["html"] for n, each in enumerate(sites.pages()[::3])}
    tokens = itertools.count()

    def answer(hit):
        # With a token of its own each time, so that no page has the same bytes twice.
        markup = page(*known) if hit.path == "/" else known.get(hit.path)
        return markup and f"{markup}<!-- {next(tokens)} -->"

    redis = stack.enter_context(servers.Redis(tmp_path))
    crawl = stack.enter_context(Driver(tmp_path, redis.url))
    crawl.settings["PYTHONPATH"] = code_of("6fd727b")
    crawl.command("run", serve(answer).url, "--allow", r"/known/\d+$", "--no-robots-meta")
    del crawl.settings["PYTHONPATH"]
    edited = next(path for path, markup in known.items() if "once a minute" in markup)
    known[edited] = known[edited].replace("once a minute", "once an hour")
    crawl.command("recrawl")
    assert [path for path, r in crawl.by_path().items() if r["change"] == "changed"] == [edited]
