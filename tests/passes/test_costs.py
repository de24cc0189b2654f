"""A pass costs what has changed, and still notices all of that."""

import os
from contextlib import closing

import pytest

from crawler import Crawl
from crawler.config import Config
from crawler.store.records import Store
from tests.passes.conftest import Pages, counts
from tests.store.conftest import record
from tests.support import ftp, trees
from tests.support.distance import far_away
from tests.support.site import page, prose

LONG_AGO = 1_600_000_000  # A Unix listing shows no time of day for it.


def recrawl(crawl, seed):
    done = len(crawl.events())
    crawl.push(seed | {"recrawl": True})
    return crawl.events(done + 1)[-1]


@pytest.mark.parametrize("server", ["vsftpd", "proftpd", "openssh", "samba", "nginx-dav"])
def test_a_listing_confirms_only_what_has_not_changed(crawl, ftp_root, stack, server):
    # More than are always opened, so that the last ones go by their listed rights.
    files = {f"{n:03}.txt": b"%03d" % n for n in range(230)}
    top = ftp.write_tree(ftp_root / "top", files)
    for path in top.iterdir():
        os.utime(path, (LONG_AGO, LONG_AGO))
    served = stack.enter_context(trees.SERVERS[server](ftp_root))
    crawl.settings |= served.settings
    crawl.add_workers()
    seed = {"url": f"{served.url}/top/", **served.options}
    assert counts(recrawl(crawl, seed)) == (230, 0, 0, 0)
    before = crawl.frontier.tally().done
    assert counts(recrawl(crawl, seed)) == (0, 0, 0, 0)
    assert crawl.frontier.tally().done - before < 10

    (top / "225.txt").write_bytes(b"new")
    os.utime(top / "225.txt", (LONG_AGO + 5, LONG_AGO + 5))
    (top / "226.txt").unlink()
    closes = server != "nginx-dav"  # Its workers run as root.
    (top / "227.txt").chmod(0 if closes else 0o644)
    recrawl(crawl, seed)
    found = {r["name"]: r["change"] for r in crawl.records("file") if r["change"] != "new"}
    assert found == {"225.txt": "changed", "226.txt": "gone"} | (
        {"227.txt": "withheld"} if closes else {}
    )


def test_a_page_that_apache_compresses_answers_304(crawl, ftp_root, stack):
    ftp.write_tree(ftp_root, {"a.html": page(text=prose(1, 500)).encode()})
    log = ftp_root.parent / "access.log"
    settings = f"AddType text/html .html\nSetOutputFilter DEFLATE\nCustomLog {log} '%U %>s'"
    served = stack.enter_context(trees.apache(ftp_root, modules=["deflate"], settings=settings))
    crawl.run(f"{served.url}/a.html")
    crawl.command("recrawl")
    statuses = [line[-3:] for line in log.read_text().splitlines() if "a.html" in line]
    assert statuses == ["200", "304"]


def test_what_is_gone_and_unlinked_is_asked_for_ever_more_seldom(crawl, serve):
    pages = Pages(0)
    site = serve(pages)
    crawl.add_workers()
    for number in range(9):
        pages.clear()
        pages |= {f"/{number}-{n}": page(text=prose([number, n])) for n in range(2)}
        pages["/"] = page(*pages, text=prose("board", 100))
        recrawl(crawl, {"url": site.url})
    asked = [hit.path for hit in site.hits].count("/0-0")
    assert 2 <= asked < 7
    pages |= {"/0-0": page(text="It is back."), "/": page("/0-0", text=prose("board", 100))}
    recrawl(crawl, {"url": site.url})
    assert crawl.by_path()["/0-0"]["content"] == "It is back."


def test_passes_that_find_nothing_do_not_pile_up(crawl, serve):
    seed = {"url": serve(Pages(0)).url}
    crawl.add_workers()
    assert [recrawl(crawl, seed)["pass"] for _ in range(13)][-1] == 13
    with closing(Store(Config.load(crawl.settings))) as store:
        kept = store.db.query("SELECT number FROM passes ORDER BY 1")
    assert [row["number"] for row in kept] == [1, *range(4, 14)]


def test_round_trips_to_postgresql_do_not_grow_with_the_rows(crawl, postgres, stack):
    port, trips = stack.enter_context(far_away(postgres.port))
    crawl.settings["STORE_URL"] = postgres.new_database().replace(f":{postgres.port}/", f":{port}/")
    store = stack.enter_context(closing(Store(Config.load(crawl.settings)).open()))
    library = stack.enter_context(Crawl(settings=crawl.settings))
    dead = [f"http://a.test/dead/{n}" for n in range(20)]
    store.write(record(url, kind="failure", status=404, error="HTTP 404") for url in dead)

    def spent(work):
        before = trips()
        work()
        return trips() - before

    def write(time):
        store.write(record(f"/{n}", prose([n, time]), time=time, hrefs=dead) for n in range(200))

    write(1)
    assert spent(lambda: write(2)) < 30
    assert spent(lambda: list(library.changes())) < 40
    assert spent(lambda: library.export(crawl.folder / "broken.csv", format="broken")) < 40


def test_a_worker_has_one_connection_to_postgresql(crawl, postgres, serve):
    crawl.settings["STORE_URL"] = postgres.new_database()
    crawl.add_workers(2)
    recrawl(crawl, {"url": serve(Pages(30)).url})
    with closing(Store(Config.load(crawl.settings)).open()) as store:
        sql = "SELECT count(*) - 1 AS n FROM pg_stat_activity WHERE datname = current_database()"
        assert store.db.query(f"{sql} AND backend_type = 'client backend'")[0]["n"] == 2
