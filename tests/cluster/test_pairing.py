"""Redis, the store and the files know each other, and a part of another crawl is refused."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.passes.conftest import Pages, counts
from tests.support.crawls import Driver, assert_clean
from tests.support.ftp import ftp_server, write_tree
from tests.support.processes import ROOT, program, wait_for
from tests.support.site import page, prose, tree_of_pages


@pytest.fixture
def node(crawl, stack, tmp_path):
    """Gives another node of `crawl`, with a folder of its own."""

    def node(name, **settings):
        (tmp_path / name).mkdir(exist_ok=True)
        other = stack.enter_context(Driver(tmp_path / name, None))
        other.settings = crawl.settings | {"CRAWL_DIR": other.settings["CRAWL_DIR"]} | settings
        return other

    return node


def refusal_of_a_worker(node):
    worker = node.start("crawl", "sites", module="scrapy", cwd=ROOT)
    assert worker.wait(60) == 1, worker.log
    assert "has joined" not in worker.log
    assert_clean(worker.log)
    return worker.log


def test_the_main_job_on_two_nodes(node, serve, ftp_root, stack, postgres, tmp_path, redis_server):
    """As README.md has it: seeds by redis-cli, a site and a tree, a node killed, then a pass."""
    shared = {"STORE_URL": postgres.new_database(), "FILES_STORE": tmp_path / "shared"}
    one, two = (node(name, **shared, LEASE_SECONDS=4) for name in ("one", "two"))
    files = {f"d{n % 5}/{n}.txt": prose(n).encode() for n in range(60)}
    ftp = stack.enter_context(ftp_server("vsftpd", write_tree(ftp_root, files)))
    tree, edits = tree_of_pages(300), {}
    site = serve(lambda hit: edits.get(hit.path, tree(hit)), latency=0.02)

    def push(*seeds):
        key = f"{one.settings['CRAWL_NAME']}:start_urls"
        cli = program("redis-cli"), "-u", redis_server.url
        subprocess.run([*cli, "lpush", key, *seeds], check=True, capture_output=True)

    [survivor], [victim] = one.add_workers(), two.add_workers()
    push(f"{site.url}/0", ftp)
    one.wait_until_done(80)
    victim.kill()
    assert {e["seed"]: counts(e) for e in one.events(2)} == {
        f"{site.url}/0": (300, 0, 0, 0),
        f"{ftp}/": (60, 0, 0, 0),
    }

    edits |= {"/7": tree(site.hits[1]) + "<p>Other words.", "/299": None}
    write_tree(ftp_root, {"new.txt": b"new"})
    push(*(json.dumps({"url": url, "recrawl": True}) for url in (f"{site.url}/0", ftp)))
    assert {e["seed"]: counts(e) for e in one.events(4)[2:]} == {
        f"{site.url}/0": (0, 1, 1, 0),
        f"{ftp}/": (1, 0, 0, 0),
    }
    assert two.status()["records"] == {"page": 300, "file": 61}
    assert all(Path(record["path"]).exists() for record in two.records("file"))
    assert len(one.events()) == 4
    assert_clean(survivor.log)


def test_a_node_that_shares_only_redis_is_refused(crawl, node, serve):
    site, other = serve(Pages()), node("two")
    crawl.add_workers(1)
    assert "need the same STORE_URL and FILES_STORE" in refusal_of_a_worker(other)
    crawl.push(site.url)
    assert counts(crawl.events(1)[0]) == (5, 0, 0, 0)
    third = node("three")
    for command in (["status"], ["run"], ["seed", site.url], ["pause"], ["reset", "--yes"]):
        assert str(crawl.folder / "crawl-data/crawl.sqlite") in third.command(*command, status=1)
    assert crawl.status()["records"] == {"page": 5}


def test_a_redis_that_has_crawled_nothing_goes_to_the_next_store(crawl, node, serve):
    [worker] = crawl.add_workers(1)
    worker.terminate()
    worker.wait()
    assert len(node("two").run(serve(Pages()).url)) == 5


def test_reset_frees_a_redis_whose_store_is_gone(crawl, serve):
    site = serve(Pages())
    crawl.run(site.url)
    shutil.rmtree(crawl.folder / "crawl-data")
    assert "has no records of them" in crawl.command("run", site.url, status=1)
    assert not (crawl.folder / "crawl-data").exists()
    crawl.command("reset", "--yes")
    assert len(crawl.run(site.url)) == 5


def test_a_node_with_a_copy_of_the_store_is_refused(crawl, node, serve):
    site = serve(Pages())
    [worker] = crawl.add_workers(1)
    crawl.push(site.url)
    crawl.events(1)
    shutil.copytree(crawl.folder / "crawl-data", crawl.folder / "two/crawl-data")
    other = node("two")
    assert "only a copy" in refusal_of_a_worker(other)
    assert "only a copy" in other.command("seed", f"{site.url}/1", status=1)
    crawl.push({"url": site.url, "recrawl": True})
    assert crawl.events(2)[1]["pass"] == 2
    assert "WARNING" not in worker.log


def test_a_node_with_other_files_is_refused(crawl, node, serve, postgres, tmp_path):
    crawl.settings["STORE_URL"] = postgres.new_database()
    site, other = serve({"/": page("/a.txt"), "/a.txt": b"bytes"}), node("two")
    [worker] = crawl.add_workers(1)
    assert "the same FILES_STORE" in refusal_of_a_worker(other)
    crawl.push(site.url)
    crawl.events(1)
    worker.terminate()
    worker.wait()
    assert "the same FILES_STORE" in other.command("forget", "a.txt", "--yes", status=1)

    shutil.move(tmp_path / "crawl-data/files", tmp_path / "moved")
    other.settings["FILES_STORE"] = tmp_path / "moved"
    assert "1 page, 1 file" in other.command("recrawl")


def test_files_belong_to_one_store_and_a_copy_that_shares_them_loses_none(crawl, node, serve):
    site, files = serve({"/a.txt": b"bytes"}), crawl.folder / "crawl-data/files"
    crawl.run(f"{site.url}/a.txt")
    stranger = node("two", CRAWL_NAME="other", FILES_STORE=files)
    assert "belong to the store at" in stranger.command("run", site.url, status=1)

    crawl.command("copy", "--to-store", "sqlite:///copy.sqlite")
    crawl.command("forget", "a.txt", "--yes")
    [copied] = crawl.export("--store", "sqlite:///copy.sqlite")
    assert Path(copied["path"]).read_bytes() == b"bytes"


def test_a_cursor_of_another_crawl_is_an_error(crawl, node, serve):
    site, other = serve(Pages()), node("two", CRAWL_NAME="other")
    for each in (crawl, other):
        each.run(site.url)
    cursor = crawl.changes()[1]["cursor"]
    assert "from another history" in other.command("changes", "--since", cursor, status=1)
    assert len(crawl.changes("--since", cursor)) == 3


def test_copy_refuses_another_crawl_even_if_its_history_is_trimmed(crawl, node, serve):
    site, other = serve(Pages()), node("two", REDIS_URL=None, HISTORY_DAYS=0)
    crawl.run(site.url)
    other.run(f"{site.url}/1")
    other.command("recrawl")
    wait_for(lambda: other.changes() == [])
    target = f"sqlite:///{other.folder}/crawl-data/crawl.sqlite"
    assert "no earlier copy" in crawl.command("copy", "--to-store", target, status=1)
    assert len(other.records()) == 1


def test_a_merge_keeps_the_newer_of_two_records(any_crawl, node, serve):
    crawl, site = any_crawl, serve(pages := Pages())
    other = node("two", REDIS_URL=None, STORE_URL=None)
    pages |= {"/": pages["/"] + "<a href=/a.txt></a>", "/a.txt": b"bytes"}
    other.run(site.url, "--deny", "/3|/4")
    pages.edit("/1")
    crawl.run(site.url, "--deny", "/2|txt")
    pages.edit("/")
    other.run(json.dumps({"url": site.url, "deny": "/3|/4", "markdown": True}))
    cursor, data = crawl.changes()[-1]["cursor"], crawl.folder / "crawl-data"
    target = crawl.settings.get("STORE_URL") or f"sqlite:///{data}/crawl.sqlite"
    merge = "copy", "--merge", "--to-store", target, "--to-files", data / "files"

    assert "Merged 3 records, 1 file" in other.command(*merge)
    records = crawl.by_path()
    assert records.keys() == pages.keys()
    assert all("An edit." in records[path]["content"] for path in ("/", "/1"))
    assert Path(records["/a.txt"]["path"]).read_bytes() == b"bytes"
    assert sorted(c["change"] for c in crawl.changes("--since", cursor)) == [
        "changed",
        "new",
        "new",
    ]
    crawl.command("run")
    assert "0 new, 0 changed" in crawl.command("recrawl")


def test_a_database_that_is_not_there_is_named_in_one_line(node, postgres):
    lost = node("lost", STORE_URL=postgres.url("absent"))
    assert 'database "absent" does not exist' in refusal_of_a_worker(lost)
