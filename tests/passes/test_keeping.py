"""Forgetting, copying, and rebuilding from the store."""

import json
import shutil
from pathlib import Path

from crawler import Crawl
from tests.passes.conftest import Pages, counts
from tests.support.crawls import Driver
from tests.support.ftp import ftp_server, write_tree
from tests.support.site import page, tree_of_pages


def kept_bytes(crawl):
    return sorted(path.read_bytes() for path in crawl.folder.glob("crawl-data/files/*/*"))


def test_what_is_forgotten_leaves_no_trace_and_can_come_back(any_crawl, ftp_root, stack):
    crawl = any_crawl
    files = {
        "pay/зарплата.txt": b"zebrasalary one",
        "pay/copy.txt": b"shared",
        "other.txt": b"shared",
    }
    url = stack.enter_context(ftp_server("pyftpdlib", write_tree(ftp_root, files)))
    crawl.run(url)
    write_tree(ftp_root, {"pay/зарплата.txt": b"zebrasalary, second version"})
    crawl.command("recrawl")
    assert "зарплата" in crawl.command("search", "zebrasalary")
    (ftp_root / "pay/зарплата.txt").unlink()
    crawl.command("recrawl")
    assert "Delete 1 record with the bytes of 1 file, such as" in crawl.command(
        "forget", "--gone", status=1
    )
    crawl.command("forget", "--gone", input="y\n")
    assert kept_bytes(crawl) == [b"shared"]
    assert [change["change"] for change in crawl.changes()] == ["new", "new", "forgotten"]
    assert not [
        p for p in crawl.folder.glob("crawl-data/crawl.sqlite*") if b"zebrasalar" in p.read_bytes()
    ]

    write_tree(ftp_root, {"pay/зарплата.txt": b"back"})
    assert "1 new" in crawl.command("recrawl")
    assert "Deleted 2 records" in crawl.command("forget", "/pay/", "--yes")
    assert kept_bytes(crawl) == [b"shared"]
    assert "no URL holds" in crawl.command("forget", "/pay/", "--yes", status=1)


def test_a_forgotten_seed_leaves_redis_and_is_crawled_again(crawl, serve, redis_server):
    site, other = serve(tree_of_pages(60, 60)), serve(Pages(), "127.0.0.2")
    seed = {"url": f"{site.url}/0", "max_pages": 9, "every": "1d", "headers": {"X-Key": "hush"}}
    crawl.run(other.url)
    with Crawl(settings=crawl.settings) as library:
        for _ in range(2):
            assert library.run(seed)["records"] == {"page": 14}
            assert library.forget(seed["url"])["records"] == 9
        assert [each["url"] for each in library.seeds()] == [f"{other.url}/"]
        redis_server.client.config_set("rdbcompression", "no")
        keys = redis_server.client.keys(f"{crawl.settings['CRAWL_NAME']}:{{*")
        left = b"".join(key + redis_server.client.dump(key) for key in keys)
        assert not [text for text in (b"hush", site.url[7:].encode()) if text in left]
        assert library.run(seed["url"])["records"] == {"page": 65}


def test_the_next_pass_finds_forgotten_urls_behind_an_unchanged_page(any_crawl, serve):
    crawl, site = any_crawl, serve(pages := Pages())
    crawl.run(f"{site.url}/4")
    crawl.run(site.url)
    crawl.command("forget", f"{site.url}/2", "--yes")
    assert "scope of 1 other seed" in crawl.command("forget", f"{site.url}/4", "--yes")
    assert "2 new, 0 changed" in crawl.command("recrawl")
    assert crawl.by_path().keys() == pages.keys()
    crawl.command("drop", site.url)
    crawl.command("recrawl")
    assert "it is dropped" in crawl.events()[-1]["error"]


def test_a_seed_can_be_pushed_as_soon_as_it_is_forgotten(crawl, serve):
    site = serve(Pages())
    crawl.add_workers(1)
    with Crawl(settings=crawl.settings) as library:
        for number in range(1, 5):
            crawl.push(site.url)
            assert crawl.events(number)[-1]["new"] == 5
            library.forget(site.url)


def test_a_store_rebuilds_an_empty_redis(tmp_path, serve, stack):
    crawl = stack.enter_context(Driver(tmp_path, None))
    crawl.settings["CRAWLER_KEY"] = "from the environment"
    whole, cut, private = (serve(Pages(name=str(n)), f"127.0.0.{n}") for n in (1, 2, 3))
    seeds = [
        {"url": whole.url, "headers": {"X-Key": "${CRAWLER_KEY}"}, "every": "1d"},
        {"url": cut.url, "max_pages": 3},
        {"url": private.url, "user": "ann", "password": "hunter2"},
    ]
    crawl.run(*map(json.dumps, seeds))
    assert not [
        p for p in tmp_path.glob("crawl-data/crawl.sqlite*") if b"hunter2" in p.read_bytes()
    ]
    shutil.rmtree(tmp_path / "crawl-data/redis")
    crawl.command("run")
    status = crawl.status()
    assert (len(whole.fetched), status["over_budget"], status["planned_passes"]) == (5, 2, 1)
    assert "does not keep its password" in status["rejected_seeds"][0]["error"]
    bare = crawl.start("run", json.dumps({"url": private.url, "recrawl": True}))
    assert (bare.wait(60), "Rejected" in bare.log, len(private.fetched)) == (0, True, 5)
    crawl.run(json.dumps(seeds[2]), json.dumps(seeds[1] | {"max_pages": 9}))
    assert "0 new, 0 changed, 0 gone" in crawl.command("recrawl")
    assert (len(crawl.records()), len(whole.fetched)) == (15, 10)
    assert whole.hits[-1].headers["X-Key"] == "from the environment"

    for command in ("run", "recrawl"):
        said = crawl.command(command, "--store", f"sqlite:///{tmp_path}/other.sqlite", status=1)
        assert "has no records of them" in said


def test_a_crawl_moves_to_postgresql_and_s3(crawl, serve, postgres, s3_environment, redis_server):
    site = serve(pages := Pages())
    pages |= {"/": pages["/"] + "<a href=/a.txt></a>", "/a.txt": b"rivers"}
    crawl.settings |= s3_environment
    crawl.run(site.url, "--tag", "job")
    target = {"STORE_URL": postgres.new_database(), "FILES_STORE": "s3://crawl/copied"}
    copy = "copy", "--to-store", target["STORE_URL"], "--to-files", target["FILES_STORE"]
    crawl.command(*copy)
    pages.edit("/1")
    crawl.command("recrawl")
    crawl.command("forget", "/4", "--yes")
    assert "Copied 5 records, 1 file" in crawl.command(*copy)
    before = [each | {"path": None} for each in crawl.changes()]

    crawl.settings |= target
    assert "own store" in crawl.command(*copy, status=1)
    assert [each | {"path": None} for each in crawl.changes()] == before
    assert "a.txt" in crawl.command("search", "rivers")
    crawl.command("export", "--format", "tree", "-o", "out")
    assert next(Path(crawl.folder / "out").rglob("a.txt")).read_bytes() == b"rivers"
    redis_server.client.flushall()
    pages["/2"] += page("/3")
    crawl.command("recrawl")
    assert counts(crawl.events()[-1], "tag", "pass", "new") == ("job", 3, 1)  # It is /4.
    crawl.command("forget", "a.txt", "--yes")
    assert crawl.records("file") == []
