"""A crawl that a release has stopped resumes, with entries of every purpose in every place."""

import json
from contextlib import closing

import pytest

from crawler.config import Config
from crawler.store.records import Store
from tests.steps.test_sessions import blog, login
from tests.support import servers, trees
from tests.support.crawls import Driver
from tests.support.ftp import ftp_server, write_tree
from tests.support.processes import wait_for
from tests.support.site import Reply, page, prose, redirect
from tests.upgrades.conftest import RELEASES
from tests.upgrades.test_from_1562d65 import SPIDER

pytestmark = pytest.mark.outside
FILES = {f"d{n % 3}/{n}.txt": prose(n).encode() for n in range(12)}
MANY = range(1, 30)


def site_of_every_purpose(hit):
    here = f"http://{hit.headers['Host']}"
    sitemaps = "".join(f"<sitemap><loc>{here}/map/{n}</loc></sitemap>" for n in MANY)
    pictures = "".join(f"<img src=/picture/{n}>" for n in MANY)
    kind, _, number = hit.path[1:].partition("/")
    return {
        "0": page(*(f"/page/{n}" for n in MANY), "/moved", text="Home") + pictures,
        "maps": Reply(f"<sitemapindex>{sitemaps}</sitemapindex>".encode()),
        "map": Reply(f"<urlset><url><loc>{here}/mapped/{number}</loc></url></urlset>".encode()),
        "moved": redirect("/page/0"),
        "picture": b"GIF89a" + number.encode(),
        "extra": "",
        **dict.fromkeys(("page", "mapped", "post"), page(text=prose([hit.path, hit.body]))),
    }.get(kind)


@pytest.mark.parametrize(
    ("release", "place"),
    [
        *((each, place) for each in RELEASES for place in ("queued", "parked")),
        *((each, "blocks") for each in RELEASES[1:]),
    ],
)
def test_it_ends_as_a_crawl_that_was_never_stopped(
    code_of, tmp_path, stack, serve, ftp_root, release, place
):
    is_new, site = release != RELEASES[0], serve(site_of_every_purpose)
    ftp = stack.enter_context(ftp_server("vsftpd", write_tree(ftp_root, FILES)))
    index = stack.enter_context(trees.nginx(ftp_root))
    seeds = [
        {"url": f"{site.url}/0"} | {"requisites": True} if is_new else {"url": f"{site.url}/0"}
    ]
    seeds += [{"url": url} for url in (f"{site.url}/maps", ftp)]
    seeds += [{"url": f"{site.url}/post", "method": "POST", "form": {"a": "1"}}]
    seeds += [{"url": index.url, "tree": True}] * is_new
    redis = stack.enter_context(servers.Redis(tmp_path, "--save", ""))
    old, fresh = (stack.enter_context(Driver(tmp_path, redis.url)) for _ in range(2))
    fresh.settings["CRAWL_DIR"] += "-fresh"
    (tmp_path / "spider.py").write_text(SPIDER)
    fresh.command("run", "--spider", "spider.py", *map(json.dumps, seeds))

    # Each seed's own URL is fetched. What it leads to waits behind a long delay, or is parked.
    limit = {"max_pages": 1} if place == "parked" else {"delay": 2, "robots": False}
    old.settings["PYTHONPATH"] = code_of(release)
    old.command("seed", *(json.dumps(seed | limit) for seed in seeds))
    worker = old.start("runspider", "spider.py", module="scrapy")
    meta = old.settings["CRAWL_NAME"] + ":{crawl}:meta"

    def counted(name):
        keys = redis.client.keys(old.settings["CRAWL_NAME"] + ":*:counts")
        return sum(int(redis.client.hget(key, name) or 0) for key in keys)

    wait_for(lambda: counted("done") >= len(seeds))
    old.command("pause")
    if is_new:  # This queues the task of relinking.
        old.command("seed", json.dumps(seeds[0] | limit | {"depth": 9}))
        wait_for(lambda: redis.client.keys("*:host:(stored links)"))
    if place == "blocks":
        redis.crowd()
        store = stack.enter_context(closing(Store(Config.load(old.settings))))
        wait_for(lambda: store.db.query("SELECT 1 FROM blocks"), "a block in the store")
    worker.terminate()
    assert worker.wait() == 0
    assert int(redis.client.hget(meta, "format")) == RELEASES.index(release) + 1
    assert redis.client.keys("*:parked:*") if place == "parked" else counted("queued") > len(MANY)

    del old.settings["PYTHONPATH"]
    redis.client.config_set("maxmemory", 0)
    old.command("resume")
    lifted = (json.dumps(seed | {"delay": 0, "reset_options": True}) for seed in seeds)
    assert "Finished" in old.command("run", "--spider", "spider.py", *lifted)
    assert essence(old) == essence(fresh)
    assert len(essence(old)) > 3 * len(MANY) + len(FILES)
    assert "0 new, 0 changed, 0 gone" in old.command("recrawl", "--spider", "spider.py")


def essence(crawl):
    names = "kind", "url", "content", "sha256", "location", "error", "requisite", "n"
    return sorted(json.dumps(list(map(record.get, names))) for record in crawl.records())


@pytest.mark.parametrize("release", RELEASES)
def test_its_login_stays_with_its_seed_and_reaches_no_other(code_of, crawl, serve, release):
    site = serve(blog)
    crawl.settings["PYTHONPATH"] = code_of(release)
    crawl.command("run", json.dumps({"url": site.url, "depth": 0, **login("ann")}))
    del crawl.settings["PYTHONPATH"]
    assert crawl.run(f"{site.url}/other")["/other"]["content"] == "For None"
    crawl.command("recrawl")
    assert crawl.by_path()["/"]["content"] == "For user=ann"
    # Before format 3, one session served a whole host. It is not taken over, so the seed logs in.
    assert sum(hit.method == "POST" for hit in site.hits) == (1 if release == "5b4fe15" else 2)
    assert {hit.headers["Cookie"] for hit in site.hits if "delete" in hit.path} == {None}
