"""What a release has kept in Redis alone moves into the store: seeds, passes, pauses and drops."""

import json
from base64 import b64encode
from contextlib import closing

import pytest

from crawler.config import Config
from crawler.store.records import Store
from tests.passes.conftest import Pages, counts
from tests.safety.test_secrets import FORM, open_to_others, secrets_in_the_store
from tests.support import servers
from tests.support.crawls import Driver, Mirror
from tests.support.ftp import ftp_server, write_tree
from tests.support.office import Reader, start_page
from tests.support.processes import wait_for
from tests.support.site import Reply, Stalling, page, prose, tree_of_pages
from tests.upgrades.conftest import RELEASES

pytestmark = pytest.mark.outside


@pytest.fixture
def redis(tmp_path, stack):
    return stack.enter_context(servers.Redis(tmp_path, "--save", ""))


@pytest.fixture(params=["sqlite", "postgresql"])
def old(request, tmp_path, stack, redis, code_of, release):
    """A crawl that runs a release's code until `upgrade`."""
    crawl = stack.enter_context(Driver(tmp_path, redis.url))
    if request.param == "postgresql":
        crawl.settings["STORE_URL"] = request.getfixturevalue("postgres").new_database()
    crawl.settings |= {"PYTHONPATH": code_of(release), "LEASE_SECONDS": 3}
    return crawl


def upgrade(crawl):
    del crawl.settings["PYTHONPATH"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_pass_that_was_cut_off_ends_and_its_drop_outlasts_redis(old, serve, redis, release):
    pages = Pages(40)
    site, can_drop = serve(server := Stalling(pages)), release != RELEASES[0]
    old.command("run", site.url)
    if can_drop:
        old.command("drop", "/private")
    for number in range(1, 41, 2):
        pages.edit(f"/{number}", prose(number))
    pages["/40"] += page("/new", "/private", text=prose(40))
    pages |= {"/new": "A new page", "/private": "Never to be fetched"}
    server.stall_after(15)
    running = old.start("recrawl")
    wait_for(lambda: server.is_stalled)
    running.terminate()
    server.go_on()
    running.wait(60)
    assert len(site.fetched) < 2 * 41

    upgrade(old)
    old.command("run")
    changed = {path for path, record in old.by_path().items() if record["change"] == "changed"}
    assert changed == {f"/{number}" for number in (*range(1, 41, 2), 40)}
    assert ("/new" in old.by_path(), "/private" in site.fetched) == (True, not can_drop)
    if release == "5b4fe15":  # The first with a log of changes.
        assert counts(old.events(2)[-1]) == (1, 21, 0, 0)
    redis.client.flushall()
    assert "0 new, 0 changed, 0 gone" in old.command("recrawl")
    assert ("/private" in site.fetched) == (not can_drop)


@pytest.mark.parametrize("release", RELEASES)
def test_seeds_with_deleted_options_keep_their_logins(old, serve, ftp_root, stack, release):
    def behind_a_login(hit):
        if hit.headers["Authorization"] == f"Basic {b64encode(b'ann:open sesame').decode()}":
            return page(text=f"Private words at {hit.path}")
        return Reply("", 401, {"WWW-Authenticate": 'Basic realm="private"'})

    site, waiting = serve(behind_a_login), serve(behind_a_login, "127.0.0.2")
    ftp = stack.enter_context(ftp_server("pure-ftpd", write_tree(ftp_root, {"a.txt": b"one"})))
    web_login = {"http_user": "ann", "http_pass": "open sesame"}
    ftp_login = {"ftp_user": "reader", "ftp_password": "secret", "meta": {"ftp_encoding": "gbk"}}
    seeds = {"url": site.url} | web_login, {"url": ftp.replace("reader:secret@", "")} | ftp_login
    old.command("run", *map(json.dumps, seeds))
    ids = {seed["id"] for seed in old.seeds()} if release != RELEASES[0] else set()
    old.command("seed", json.dumps({"url": waiting.url} | web_login))

    upgrade(old)
    reader = Reader(start_page(old, "--read-only")).wait_for_index()  # It asks nothing of Redis.
    assert reader.hits("private") == reader.hits("one") == set()
    write_tree(ftp_root, {"b.txt": b"two"})
    old.command("run")
    assert reader.try_password("ann", "open sesame", site.url) == 200
    assert reader.wait_for_index().hits("private") == {f"{site.url}/"}
    assert "1 new, 0 changed, 0 gone" in old.command("recrawl")
    assert sorted(record["kind"] for record in old.records()) == ["file", "file", "page", "page"]
    assert not [record for record in old.records() if record.get("last_error")]
    assert len(old.seeds()) == 3
    assert ids <= {seed["id"] for seed in old.seeds()}
    refusal = old.command("seed", json.dumps(seeds[0]), status=1)
    assert "http_user" in refusal


@pytest.mark.parametrize("release", ["5b4fe15"])
def test_a_readers_cursor_a_schedule_and_a_pause_stay(old, serve, redis):
    site, paused = serve(pages := Pages()), serve(Pages(name="paused"), "127.0.0.2")
    old.command("run", site.url, paused.url, "--every", "1d")
    cursor, planned = old.changes()[-1]["cursor"], {s["next_pass"] for s in old.seeds()}
    old.command("pause", paused.url)

    upgrade(old)
    assert {seed["next_pass"] for seed in old.seeds()} == planned
    redis.client.flushall()
    pages.edit("/2")
    old.command("recrawl", site.url)
    assert [line["url"] for line in old.changes("--since", cursor)] == [f"{site.url}/2"]
    assert sorted(seed["state"] for seed in old.seeds()) == ["finished", "paused"]
    Mirror(old).assert_equals_store()


def test_results_that_two_nodes_have_split_are_merged(code_of, tmp_path, stack, serve, redis):
    site, nodes = serve(tree_of_pages(300), latency=0.03), []
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        nodes.append(node := stack.enter_context(Driver(tmp_path / name, redis.url)))
        node.settings |= {"CRAWL_NAME": "split", "PYTHONPATH": code_of("5b4fe15")}
    code = {"module": "scrapy", "cwd": code_of("5b4fe15")}
    for node in nodes:
        node.settings["SCRAPY_SETTINGS_MODULE"] = "crawler.settings"
    workers = [node.start("crawl", "sites", "-sCONCURRENT_REQUESTS=2", **code) for node in nodes]
    wait_for(lambda: all("has joined" in worker.log for worker in workers))
    one, two = nodes
    one.command("seed", f"{site.url}/0")
    wait_for(lambda: redis.client.xlen("split:events"), "the end of the pass")
    for worker in workers:
        worker.terminate()
        assert worker.wait(60) == 0

    for node in nodes:
        upgrade(node)
    assert len(one.records("page")) + len(two.records("page")) == 300
    assert 0 < len(one.records("page")) < 300
    data = tmp_path / "one/crawl-data"
    to = "--to-store", f"sqlite:///{data}/crawl.sqlite", "--to-files", data / "files"
    two.command("copy", "--merge", *to)
    assert len(one.records("page")) == 300
    assert "0 new, 0 changed, 0 gone" in one.command("recrawl")
    assert "copy --merge" in two.command("run", status=1)


def test_a_refused_password_is_not_sent_again(code_of, crawl, serve):
    site = serve(lambda hit: Reply("", 401, {"WWW-Authenticate": 'Basic realm="private"'}))
    crawl.settings["PYTHONPATH"] = code_of("5b4fe15")
    crawl.command("run", site.url, "--user", "ann", "--password", "wrong")
    site.hits.clear()
    upgrade(crawl)
    crawl.command("run", f"{site.url}/other", "--user", "ann", "--password", "wrong")
    assert not [hit for hit in site.hits if hit.headers["Authorization"]]
    assert {record["error_code"] for record in crawl.records()} == {"login"}


@pytest.mark.parametrize("release", RELEASES)
def test_its_secrets_leave_the_store_and_its_folder_is_closed(code_of, crawl, serve, release):
    site = serve({"/": page(text="An answer")})
    crawl.settings["PYTHONPATH"] = code_of(release)
    crawl.command("run", json.dumps({"url": site.url, "method": "POST", "form": FORM}))
    assert secrets_in_the_store(crawl)
    upgrade(crawl)
    crawl.command("status")
    assert not secrets_in_the_store(crawl)
    assert not open_to_others(crawl.folder / "crawl-data")
    assert "0 new, 0 changed, 0 gone" in crawl.command("recrawl")
    assert sum(b"pin=zebratwo" in hit.body for hit in site.hits) == 2


@pytest.mark.parametrize("release", ["5b4fe15"])
def test_a_backup_without_its_redis_gives_up_its_forms_too(old, serve, redis):
    site = serve({"/": page(text="An answer")})
    form = {"пароль": "zebra"}  # That release has taken this name for a harmless one.
    old.command("run", json.dumps({"url": site.url, "method": "POST", "form": form}))
    redis.client.flushall()
    upgrade(old)
    assert old.seeds()[0]["state"] == "finished"
    with closing(Store(Config.load(old.settings))) as store:
        assert "zebra" not in str(store.db.query("SELECT * FROM seeds"))


@pytest.mark.parametrize("release", RELEASES[-1:])
def test_a_folder_of_files_that_a_group_shares_stays_open_to_it(old, serve, tmp_path, release):
    (shared := tmp_path / "shared").mkdir()
    old.settings["FILES_STORE"] = str(shared / "files")
    old.command("run", serve({"/a.txt": b"Some text"}).url + "/a.txt")
    for folder in (shared, shared / "files"):
        folder.chmod(0o775)
    upgrade(old)
    old.command("export")
    assert [folder.stat().st_mode & 0o777 for folder in (shared, shared / "files")] == [
        0o775,
        0o770,
    ]
