"""Redis is lost or comes back older, or the store is restored. The store is the truth."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from crawler import Crawl
from tests.passes.conftest import Pages, counts
from tests.support import servers
from tests.support.crawls import Driver, Mirror, assert_clean
from tests.support.ftp import ftp_server, write_tree
from tests.support.processes import wait_for
from tests.support.site import Stalling, prose, tree_of_pages


@pytest.fixture
def redis(tmp_path, stack):
    return stack.enter_context(servers.Redis(tmp_path, "--save", ""))


@pytest.fixture(params=["sqlite", "postgresql"])
def own_crawl(request, tmp_path, stack, redis):
    """On a Redis that no other test uses."""
    crawl = stack.enter_context(Driver(tmp_path, redis.url))
    if request.param == "postgresql":
        crawl.settings["STORE_URL"] = request.getfixturevalue("postgres").new_database()
    return crawl


@pytest.mark.parametrize("first", ["crawl.sqlite*", "redis"])
def test_a_folder_that_is_copied_during_a_crawl_goes_on_to_the_end(tmp_path, stack, serve, first):
    """Either the store or Redis is the older part of the copy."""
    crawl, server = stack.enter_context(Driver(tmp_path, None)), Stalling(tree_of_pages(400))
    site, source, copy = serve(server), tmp_path / "crawl-data", tmp_path / "copy"
    crawl.settings["LEASE_SECONDS"] = 3
    server.stall_after(60)
    running = crawl.start("run", f"{site.url}/0")
    for pattern in (first, *{"crawl.sqlite*", "redis"} - {first}, "files"):
        wait_for(lambda: server.is_stalled and len(crawl.records()) >= len(site.fetched) - 4)
        copy.mkdir(exist_ok=True)
        for path in source.glob(pattern):
            if path.is_dir():
                shutil.copytree(path, copy / path.name, ignore=shutil.ignore_patterns("*.sock"))
            else:
                shutil.copy(path, copy)
        server.go_on()
        if pattern == first:
            server.stall_after(60)
    assert running.wait(90) == 0

    crawl.settings["CRAWL_DIR"] = str(copy)
    assert "400 pages, 0 files, 0 redirects, 0 failures" in crawl.command("run")


def test_last_nights_store_beside_the_live_redis(crawl, serve, tmp_path):
    site = serve(pages := Pages(20))
    mirror, data = Mirror(crawl), tmp_path / "crawl-data"
    crawl.run(site.url)
    crawl.command("copy", "--to-store", "sqlite:///night/crawl.sqlite", "--to-files", "night/files")
    pages |= Pages(50)
    crawl.command("recrawl")
    mirror.assert_equals_store()
    shutil.rmtree(data)
    shutil.copytree(tmp_path / "night", data)

    assert "30 new" in crawl.command("recrawl")
    assert len(crawl.records("page")) == 51
    mirror.assert_equals_store()
    assert mirror.fresh_starts == 1  # Its cursor is of the lost history, though its number exists.


def test_a_store_that_is_restored_under_running_workers(crawl, serve, postgres):
    server = Stalling(tree_of_pages(150))
    site, live, backup = serve(server), postgres.new_database(), postgres.new_database()
    crawl.settings["STORE_URL"] = live
    server.stall_after(30)
    workers = crawl.add_workers(2)
    crawl.push(f"{site.url}/0")
    wait_for(lambda: server.is_stalled)
    crawl.command("copy", "--to-store", backup)
    server.go_on()
    server.stall_after(60)
    wait_for(lambda: server.is_stalled and len(crawl.records()) > 70)
    postgres.replace(live, backup)
    server.go_on()

    assert counts(crawl.events(1)[0], "pass", "new", "failed") == (1, 150, 0)
    assert len(crawl.records("page")) == 150
    for worker in workers:
        assert_clean(worker.log)


def test_an_older_redis_keeps_a_newer_seed_and_a_forgotten_one_stays_so(own_crawl, serve, redis):
    crawl, server = own_crawl, Stalling(tree_of_pages(40))
    old, new = serve(server), serve(Pages(), "127.0.0.2")
    crawl.settings["LEASE_SECONDS"] = 3
    server.stall_after(10)
    [worker] = crawl.add_workers(1)
    crawl.push(f"{old.url}/0")
    wait_for(lambda: server.is_stalled)
    redis.client.save()
    crawl.command("forget", f"{old.url}/0", "--yes")
    server.go_on()
    crawl.command("seed", new.url, "--max-pages", 3, "--every", "1d")
    crawl.events(1)
    crawl.command("drop", "/never")
    wait_for(lambda: not crawl.frontier.tally().leased)
    fetched = len(old.hits)
    redis.kill()
    redis.start()

    wait_for(lambda: "caught up" in worker.log)
    assert len(crawl.wait_until_drained()) == 3
    assert len(old.hits) == fetched
    [seed], status = json.loads(crawl.command("seeds", "--json")), crawl.status()
    assert (seed["url"], seed["state"], bool(seed["next_pass"])) == (f"{new.url}/", "stopped", True)
    assert ([hold["name"] for hold in status["holds"]], status["over_budget"]) == (["/never"], 2)
    assert_clean(worker.log)


@pytest.mark.parametrize("is_later", [False, True], ids=["the first pass", "a later pass"])
def test_a_flush_during_a_pass_costs_nothing(own_crawl, serve, redis, is_later):
    crawl, tree, version = own_crawl, tree_of_pages(101, fan=10), 0
    server = Stalling(lambda hit: tree(hit) and f"{tree(hit)}<p>Version {version}.")
    site = serve(server)
    workers = crawl.add_workers(2)
    crawl.command("drop", "/100")
    if is_later:
        crawl.push(f"{site.url}/0")
        crawl.events(1)
    version = 1
    server.stall_after(10)
    crawl.push({"url": f"{site.url}/0", "recrawl": True, "tag": "job"})
    wait_for(lambda: server.is_stalled)
    redis.client.flushall()
    server.go_on()

    event = crawl.events(1 + is_later)[-1]
    assert counts(event, "tag", "pass", "failed") == ("job", 1 + is_later, 0)
    assert counts(event, "new", "changed") == ((0, 100) if is_later else (100, 0))
    assert "/100" not in site.fetched
    crawl.command("retry")
    assert wait_for(lambda: "/100" in crawl.wait_until_drained())
    for worker in workers:
        assert_clean(worker.log)


def test_a_pause_outlasts_redis_and_a_lost_password_is_asked_for(crawl, serve, redis_server):
    site, private = serve(Pages()), serve(Pages(name="private"), "127.0.0.2")
    secret = json.dumps({"url": private.url, "user": "ann", "password": "hunter2", "deny": "/4"})
    crawl.command("seed", site.url, secret)
    crawl.command("pause", site.url)
    redis_server.client.flushall()
    crawl.add_workers(1)
    wait_for(lambda: crawl.status()["holds"][0]["links"])
    paused, waiting = json.loads(crawl.command("seeds", "--json"))
    assert (paused["state"], waiting["state"]) == ("paused", "waiting")
    assert "does not keep its password" in waiting["why"]
    crawl.push(private.url)  # Without its options, it would fetch /4.
    wait_for(lambda: len(crawl.events()) == 2)
    assert site.hits == private.hits == []

    crawl.push(secret)
    crawl.command("resume")
    assert sorted(event["new"] for event in crawl.events(4)[2:]) == [4, 5]


def test_bytes_that_a_backup_lacks_are_fetched_again(crawl, ftp_root, stack):
    files = {f"{number}.txt": prose(number).encode() for number in range(6)}
    ftp = stack.enter_context(ftp_server("pyftpdlib", write_tree(ftp_root, files)))
    crawl.add_workers(1)  # It stays up, and remembers which bytes it has kept.
    crawl.push(ftp)
    crawl.events(1)
    for record in crawl.records("file")[:3]:
        Path(record["path"]).unlink()
    crawl.push({"url": ftp, "recrawl": True})
    assert counts(crawl.events(2)[1]) == (0, 0, 0, 0)
    assert {r["name"]: Path(r["path"]).read_bytes() for r in crawl.records("file")} == files


def test_the_database_file_alone_is_whole_after_a_pass(crawl, serve, tmp_path):
    crawl.add_workers(1)
    crawl.push(serve(Pages(39)).url)
    crawl.events(1)

    def records_in_a_copy():
        shutil.copy(tmp_path / "crawl-data/crawl.sqlite", tmp_path / "alone.sqlite")
        with closing(sqlite3.connect(f"file:{tmp_path}/alone.sqlite?immutable=1", uri=True)) as db:
            return db.execute("SELECT count(*) FROM records").fetchone()[0]

    wait_for(servers.succeeds(lambda: records_in_a_copy() == 40, sqlite3.Error), seconds=15)


def test_a_backup_of_a_running_crawl_goes_on_by_itself(any_crawl, serve, tmp_path, ftp_root, stack):
    files = {f"{number}.txt": prose(number).encode() for number in range(40)}
    ftp = stack.enter_context(ftp_server("pyftpdlib", write_tree(ftp_root, files)))
    crawl, site = any_crawl, serve(tree_of_pages(200), latency=0.02)
    crawl.add_workers(1)
    crawl.push(f"{site.url}/0", {"url": ftp, "delay": 0.02})
    crawl.wait_until_done(40)
    crawl.command("copy", "--to-store", "sqlite:///b/crawl.sqlite", "--to-files", "b/files")

    with Crawl(
        tmp_path / "b", name=crawl.settings["CRAWL_NAME"], settings={"DOWNLOAD_DELAY": 0}
    ) as b:
        assert b.run()["records"] == {"page": 200, "file": 40}
        assert {r["name"]: Path(r["path"]).read_bytes() for r in b.records("file")} == files


def test_a_reader_is_told_of_a_forget_and_a_reset(any_crawl, serve):
    crawl, site, other = any_crawl, serve(Pages()), serve(Pages(name="2"), "127.0.0.2")
    crawl.run(site.url, other.url, "--tag", "job")
    (mirror := Mirror(crawl)).assert_equals_store()
    cursor = crawl.changes()[-1]["cursor"]
    crawl.command("forget", f"{other.url}/1", "--yes")
    crawl.command("forget", site.url, "--yes")
    mirror.assert_equals_store()
    assert mirror.fresh_starts == 0
    for flags in (["--seed", site.url], ["--tag", "job"]):
        told = crawl.changes("--since", int(cursor), *flags)
        assert len(told) == (5 if "--seed" in flags else 6)
        assert {tuple(line) for line in told} == {("url", "change", "changed_at", "cursor")}
    assert f"forgotten  {site.url}/" in crawl.command("changes")

    crawl.command("reset", "--yes")
    mirror.assert_equals_store()
    assert mirror.fresh_starts == 1


def test_a_reader_keeps_the_record_that_shares_a_forgotten_url(any_crawl, serve):
    answers = {b"q=a": "<p>The first answer.", b"q=b": "<p>The second answer."}
    crawl, site = any_crawl, serve(lambda hit: answers.get(hit.body))
    crawl.run(*(json.dumps({"url": site.url, "method": "POST", "form": {"q": q}}) for q in "ab"))
    del answers[b"q=a"]
    crawl.command("recrawl")
    crawl.command("forget", "--gone", "--yes")
    assert [record["content"] for record in crawl.records()] == ["The second answer."]
    Mirror(crawl).assert_equals_store()


def test_events_that_nobody_has_read_outlast_redis(own_crawl, serve, redis):
    own_crawl.run(serve({"/": "One"}).url)
    own_crawl.command("recrawl")
    before = own_crawl.events(2)
    redis.lose_crawls()
    own_crawl.command("run")
    assert own_crawl.events() == before
