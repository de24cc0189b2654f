import json
from collections import Counter
from itertools import pairwise

import pytest

from tests.support import servers
from tests.support.crawls import assert_clean
from tests.support.ftp import ftp_server, write_tree
from tests.support.processes import ROOT, wait_for
from tests.support.site import Reply, page, redirect, tree_of_pages

STOCK = "-s", "SCHEDULER=scrapy_redis.scheduler.Scheduler", "-s", "ADDONS={}"


@pytest.fixture
def project(crawl):
    crawl.settings |= {
        "SCRAPY_SETTINGS_MODULE": "tests.addon.project",
        "ITEMS": crawl.folder / "items.jsonl",
        "SEEDS": crawl.frontier.seeds_key,
    }
    crawl.spider = lambda name, *args: crawl.start("crawl", name, *args, module="scrapy", cwd=ROOT)
    return crawl


def items(project):
    path = project.settings["ITEMS"]
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


@pytest.mark.parametrize("name", ["plain", "rules", "sitemap", "fed", "fed_rules"])
def test_a_spider_runs_unchanged_on_three_workers_and_survives_a_kill(project, serve, name):
    pages = tree_of_pages(200)
    listed = "<urlset><url><loc>{}/0</loc></url></urlset>"
    site = serve(
        lambda hit: (
            pages(hit) or Reply(listed.format(site.url), headers={"Content-Type": "text/xml"})
        ),
        latency=0.03,
    )
    project.settings |= {"START": f"{site.url}/0", "LEASE_SECONDS": 4}
    project.frontier.switch("paused", True)
    victim, *others = [project.spider(name, "-s", "MAX_IDLE_TIME_BEFORE_CLOSE=2") for _ in range(3)]
    if name.startswith("fed"):
        project.push({"url": f"{site.url}/0"})
    wait_for(lambda: len(project.frontier.pulse().workers) == 3)
    project.frontier.switch("paused", False)
    wait_for(lambda: len(items(project)) > 30)
    victim.kill()
    assert [worker.wait() for worker in others] == [0, 0]
    assert {item["url"] for item in items(project)} == {f"{site.url}/{n}" for n in range(200)}
    assert all(item.get("tag") == "tagged" for item in items(project)) == name.endswith("rules")
    assert site.fetched.count("/0") <= 3  # As a start request, as a link, and after the kill.
    assert_clean(logs := others[0].log + others[1].log)
    assert "Cannot serialise" not in logs


def test_every_part_of_a_request_survives_the_queue(project, serve):
    pages = dict.fromkeys(
        ["/", "/low", "/high", "/post", "/twice", "/target", "/raises", "/local"], page()
    )
    site = serve(pages | {"/moved": redirect("/target")})
    project.settings["START"] = site.url
    worker = project.spider("parts")
    assert worker.wait() == 0
    found = {item.pop("url").removeprefix(site.url): item for item in items(project)}
    assert set(found) == {"/low?1", "/high", "/post", "/twice", "/missing", "/target", "/local"}
    assert (found["/high"], found["/missing"]) == ({"cargo": True}, {"why": "asked"})
    assert Counter(site.fetched).most_common(2) == [("/twice", 2), ("/", 1)]
    assert site.fetched.index("/high") < site.fetched.index("/low?1")
    [post] = [hit for hit in site.hits if hit.method == "POST"]
    assert (post.body, post.headers["Cookie"]) == (b"\x00\xff", "c=1")
    assert "/local>: meta['lock'] holds a lock" in worker.log


@pytest.mark.parametrize(("kind", "add"), [("list", "lpush"), ("set", "sadd"), ("zset", "zadd")])
def test_scrapy_redis_seeds_settings_and_pipeline(project, serve, redis_server, kind, add):
    project.settings |= {"START": serve({"/": page()}).url, "REDIS_URL": None}
    seeds = [
        json.dumps({"url": "HOST/", "method": "post", "meta": {"n": 1}, "q": "x"}),
        "{}",
        "no url",
    ]
    getattr(redis_server.client, add)(
        project.settings["SEEDS"], *[dict.fromkeys(seeds, 1)] if kind == "zset" else seeds
    )
    key = project.settings["CRAWL_NAME"] + ":items"
    settings = {
        "REDIS_HOST": "127.0.0.1",
        "REDIS_PORT": redis_server.port,
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "ITEM_PIPELINES": '{"scrapy_redis.pipelines.RedisPipeline": 1}',
        "REDIS_ITEMS_KEY": key,
        "MAX_IDLE_TIME_BEFORE_CLOSE": 1,
    }
    worker = project.spider("echo", *(f"-s{name}={value}" for name, value in settings.items()))
    assert worker.wait() == 0
    assert list(map(json.loads, redis_server.client.lrange(key, 0, -1))) == [
        {"method": "POST", "body": "q=x", "n": 1}
    ]
    assert worker.log.count("Rejected the seed") == 2


def test_a_session_is_shared_by_a_projects_workers(project, serve):
    tree = tree_of_pages(60)
    site = serve(
        lambda hit: tree(hit) or Reply(page("/0"), headers={"Set-Cookie": "s=7"}), latency=0.03
    )
    project.settings["START"] = f"{site.url}/login"
    project.frontier.switch("paused", True)
    workers = [project.spider("plain") for _ in range(2)]
    wait_for(lambda: len(project.frontier.pulse().workers) == 2)
    project.frontier.switch("paused", False)
    assert [worker.wait() for worker in workers] == [0, 0]
    assert [hit.headers["Cookie"] for hit in site.hits] == [None] + ["s=7"] * 60


def test_persist_and_flush_on_start(project, serve):
    site = serve({"/": page("/a"), "/a": page()})
    project.settings["START"] = site.url + "/"

    def fetched_by_run(*settings):
        site.hits.clear()
        assert project.spider("plain", *(f"-sSCHEDULER_{name}=1" for name in settings)).wait() == 0
        return site.fetched

    assert fetched_by_run() == fetched_by_run("PERSIST") == ["/", "/a"]
    assert fetched_by_run("PERSIST") == ["/"]
    assert fetched_by_run("PERSIST", "FLUSH_ON_START") == ["/", "/a"]


@pytest.mark.parametrize(
    ("dupefilter", "keeping"),
    [
        ("BloomDupeFilter", (*STOCK, "-s", "SCHEDULER_PERSIST=1")),
        ("BloomDupeFilter", ("-s", "ADDONS={}")),
        ("LocalBloomDupeFilter", ("-s", "ADDONS={}", "-s", "JOBDIR={}/job")),
    ],
    ids=["scrapy-redis", "scrapy", "local"],
)
def test_each_filter_works_alone_grows_and_remembers(project, serve, dupefilter, keeping):
    site = serve(tree_of_pages(60))
    project.settings |= {"START": f"{site.url}/0", "BLOOM_CAPACITY": 10}
    options = [option.replace("{}/", f"{project.folder}/") for option in keeping]
    options += ["-s", f"DUPEFILTER_CLASS=crawler.dupefilters.{dupefilter}"]
    for _ in range(2):
        assert project.spider("plain", *options).wait() == 0
    assert Counter(site.fetched) == {f"/{n}": 1 for n in range(60)} | {"/0": 3}


def test_the_ftp_handler_keeps_scrapys_behaviour_and_lists_directories(project, ftp_root):
    handler = 'DOWNLOAD_HANDLERS={"ftp": "crawler.handlers.ftp.FTPHandler"}'
    with ftp_server("pyftpdlib", write_tree(ftp_root, {"pub/目录/a #1": b"hello"})) as url:
        project.settings["START"] = f"{url}/pub"
        assert project.spider("ftp", "-s", "ADDONS={}", "-s", handler).wait() == 0
    assert sorted(items(project), key=str) == [
        {"body": "hello", "size": 5},
        {"status": 200},
        {"status": 404},
    ]
    assert (project.folder / "items.jsonl.local").read_bytes() == b"hello"


def test_a_stopped_scrapy_redis_crawl_moves_over(project, serve):
    site = serve(tree_of_pages(200))
    project.settings["START"] = f"{site.url}/0"
    old = (
        *STOCK,
        "-sDUPEFILTER_CLASS=scrapy_redis.dupefilter.RFPDupeFilter",
        "-sSCHEDULER_PERSIST=1",
    )
    assert project.spider("plain", *old, "-sCLOSESPIDER_PAGECOUNT=20", "-aname=moved").wait() == 0
    assert len(site.fetched) < 200
    assert project.spider("moved").wait() == 0
    assert Counter(site.fetched) == {f"/{n}": 1 for n in range(200)} | {"/0": 2}


def test_the_add_on_example(crawl, serve):
    start = f"-astart={serve(tree_of_pages(20)).url}/0"
    quiet = "-sTELNETCONSOLE_ENABLED=0", "-sREMOTE_CONTROL_ENABLED=0"
    assert (
        crawl.start(
            "runspider",
            ROOT / "examples/titles.py",
            start,
            *quiet,
            "-o",
            "t.jsonl",
            module="scrapy",
        ).wait()
        == 0
    )
    assert len((crawl.folder / "t.jsonl").read_text().splitlines()) == 20


@pytest.mark.parametrize("spider", [(), ("--spider", "fed")], ids=["default", "RedisSpider"])
def test_shell_and_fetch_work_and_leave_the_crawl_alone(project, serve, spider):
    site = serve({"/": redirect("/here"), "/here": page(title="Hello")})
    project.push(site.url + "/for-the-workers")
    commands = ("fetch", site.url), ("shell", site.url, "-c", "response.css('title').get()")
    for command in commands:
        process = project.start(*command, *spider, module="scrapy", cwd=ROOT)
        assert process.wait() == 0
        assert "<title>Hello</title>" in process.log
        assert_clean(process.log)
    assert project.frontier.tally() == (1, 0, 0, 0, 0, 0, 0)


def test_a_rerun_that_would_empty_its_output_is_refused(project, serve):
    project.settings["START"] = serve({"/": page("/a"), "/a": page()}).url + "/"
    output = project.folder / "o.jsonl"
    flags = "plain", "-sSCHEDULER_PERSIST=1", "-O", output
    assert project.spider(*flags).wait() == 0
    items = output.read_text()
    again = project.spider(*flags)
    assert (again.wait(), "-O would empty" in again.log, output.read_text()) == (1, True, items)
    assert project.spider(*flags, "-sSCHEDULER_FLUSH_ON_START=1").wait() == 0


def test_without_a_store_a_long_queue_is_packed_in_redis(project, serve, stack):
    redis = stack.enter_context(servers.Redis(project.folder))
    redis.crowd()
    site = serve(tree_of_pages(300, fan=300), latency=0.02)
    project.settings |= {"START": f"{site.url}/0", "REDIS_URL": redis.url}
    worker = project.spider("plain")
    wait_for(lambda: redis.client.keys("*:block_bytes"), "a block")
    assert worker.wait() == 0
    assert {item["url"] for item in items(project)} == {f"{site.url}/{n}" for n in range(300)}
    assert not list(project.folder.glob("crawl-data/*.sqlite"))
    assert_clean(worker.log)


def test_a_download_slot_has_its_delay_over_all_hosts_and_workers(project, serve):
    other = serve(lambda hit: page(), host="127.0.0.2")
    links = [
        f"{host}/{kind}/{n}" for host in ("", other.url) for kind in ("api", "x") for n in "123"
    ]
    site = serve(lambda hit: Reply(page(*links), headers={"Set-Cookie": "s=1; Path=/"}))
    project.settings["START"] = site.url + "/"
    assert [worker.wait() for worker in [project.spider("slotted") for _ in range(2)]] == [0, 0]
    assert len(site.hits + other.hits) == len(items(project)) == 13
    times = sorted(hit.started for hit in site.hits + other.hits if "api" in hit.path)
    assert min(b - a for a, b in pairwise(times)) >= 0.4
    assert {hit.headers["Cookie"] for hit in site.hits[1:]} == {"s=1"}
