"""A reader finds only what the crawl's account may still read."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from crawler import Crawl
from crawler.api.assistant import Tools
from crawler.api.context import Context
from crawler.errors import CrawlerError
from crawler.store.sight import WHOLE
from crawler.ui.guards import Denied
from crawler.ui.reader import ReaderView
from tests.support import trees
from tests.support.ftp import write_tree
from tests.support.processes import wait_for
from tests.support.site import Reply, page, prose

FILES = {"open.txt": b"For everyone", "pay.txt": b"zebra pay", "hr/list.txt": b"zebra list"}


def all_that_readers_get(crawl, urls=()):
    """Asks the read-only page and the assistant's tools everything, and returns it as one text."""
    context = Context(crawl.settings, None)
    with ReaderView(context) as view:
        tools = Tools(context)
        answers = [tools.search("zebra")["hits"], tools.changes(), view.latest_changes({}, WHOLE)]
        answers += view.search({"q": "zebra"}, WHOLE)["hits"]
        for url in urls:
            for ask in (tools.read, lambda url: view.record_view({"url": url}, WHOLE)):
                try:
                    answers.append(ask(url))
                except (CrawlerError, Denied) as error:
                    answers.append(str(error))
    return json.dumps(answers, ensure_ascii=False)


@pytest.mark.parametrize(
    "server", ["vsftpd", "proftpd", "openssh", "samba", "apache", "apache-dav"]
)
def test_a_file_that_is_closed_is_withheld_until_it_opens(crawl, ftp_root, server):
    def visible():
        crawl.command("export", "--format", "tree", "--sync", "-o", "synced")
        synced = "".join(path.read_text() for path in (crawl.folder / "synced").rglob("*.txt"))
        others = crawl.command("export", "--format", "chunks"), all_that_readers_get(crawl, urls)
        return ["zebra" in text for text in (synced, *others)]

    with trees.SERVERS[server](write_tree(ftp_root, FILES)) as served:
        crawl.settings |= served.settings
        crawl.run(json.dumps({"url": f"{served.url}/", **served.options}))
        urls = [record["url"] for record in crawl.records()]
        assert visible() == [True] * 3
        for name in ("pay.txt", "hr"):
            (ftp_root / name).chmod(0)
        summary = crawl.command("recrawl")
        files = {record["content"]: record["change"] for record in crawl.records("file")}
        assert files == {"For everyone": "new", "zebra pay": "withheld", "zebra list": "withheld"}
        assert "2 records withheld" in summary
        assert [line["change"] for line in crawl.changes()].count("withheld") == 2
        assert visible() == [False] * 3

        for name in ("pay.txt", "hr"):
            (ftp_root / name).chmod(0o755)
        assert "withheld" not in crawl.command("recrawl")
        assert visible() == [True] * 3


@pytest.mark.parametrize("server", ["vsftpd", "apache"])
def test_a_refusal_of_the_whole_seed_withholds_nothing(any_crawl, ftp_root, server):
    write_tree(ftp_root / "share", FILES)
    with trees.SERVERS[server](ftp_root) as served:
        any_crawl.run(json.dumps({"url": f"{served.url}/share/", **served.options}))
        (ftp_root / "share").chmod(0)
        any_crawl.command("recrawl")
    assert {(r["change"], bool(r["last_error"])) for r in any_crawl.records("file")} == {
        ("new", True)
    }


def test_readers_see_what_was_added_and_only_that_something_went(crawl, ftp_root):
    def put(name, text, moment):
        (ftp_root / name).write_text(text)
        os.utime(ftp_root / name, (moment, moment))

    put("keep.txt", "It stays.", 1e9)
    put("notes.txt", "Agenda\n", 1e9)
    put("plan.txt", "The old zebra plan\n", 1e9)
    with trees.SERVERS["vsftpd"](ftp_root) as served:
        crawl.run(served.url)
        put("notes.txt", "Agenda\nThe zebra password\n", 1.1e9)
        (ftp_root / "plan.txt").unlink()
        crawl.command("recrawl")
        put("notes.txt", "Agenda\nLunch at noon\n", 1.2e9)
        put("plan.txt", "Another plan\n", 1.2e9)
        crawl.command("recrawl")
    seen = all_that_readers_get(crawl)
    assert ("zebra" in seen, "Lunch at noon" in seen, '"removed_lines": 1' in seen) == (
        False,
        True,
        True,
    )
    assert "- The zebra password" in crawl.command("changes")  # The operator still sees it.


def test_waste_bins_and_snapshots_are_left_out_and_counted(crawl, ftp_root):
    write_tree(ftp_root, {"a.txt": b"zebra", "b.txt": b"b", ".snapshot/daily/b.txt": b"b"})
    with trees.SERVERS["samba"](ftp_root) as served:
        crawl.run(json.dumps({"url": f"{served.url}/", **served.options}))
        (ftp_root / "#recycle").mkdir()
        shutil.move(ftp_root / "a.txt", ftp_root / "#recycle")
        assert "2 links to waste bins or snapshots" in crawl.command("recrawl")
        assert "zebra" not in all_that_readers_get(crawl)
        crawl.run(json.dumps({"url": f"{served.url}/%23recycle/", **served.options}))
    assert "zebra" in all_that_readers_get(crawl)


def test_the_assistant_gets_large_changes_in_small_answers(crawl, serve):
    def version(name):
        lines = (f"<p>{prose([name, n], 80)} {'长江' * 100}" for n in range(40))
        return page(text=prose("stays", 3000)) + "".join(lines)

    pages = {f"/{n}": version(n) for n in range(30)}
    site = serve(pages | {"/": page(*pages)})
    crawl.run(site.url)
    cursor = crawl.changes()[-1]["cursor"]
    site.pages |= {path: version(path) for path in pages}
    crawl.command("recrawl")
    answers = [{"cursor": cursor, "more": True, "changes": []}]
    with Crawl(settings=crawl.settings) as library:
        while answers[-1]["more"]:
            answers.append(Tools(library._context).changes(answers[-1]["cursor"]))
    assert sum(len(answer["changes"]) for answer in answers) == 30
    assert max(len(json.dumps(answer, ensure_ascii=False).encode()) for answer in answers) < 25_000


def test_mcp_ends_on_sigterm_while_its_input_is_open(crawl, serve):
    crawl.run(serve({"/": "A page"}).url)
    server = crawl.start("mcp", stdin=subprocess.PIPE)
    server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
    server.stdin.flush()
    wait_for(lambda: '"id"' in server.log)
    server.terminate()
    assert server.wait(30) == -signal.SIGTERM


@pytest.mark.parametrize("status", [404, 500])
def test_a_refusal_withholds_though_the_seeds_own_page_is_broken(any_crawl, serve, status):
    any_crawl.settings["RETRY_TIMES"] = 0
    pages = {"/": page("/pay", "/open"), "/pay": page(text="zebra"), "/open": page(text=prose(1))}
    any_crawl.run(serve(pages).url)
    pages |= {"/": Reply("", status), "/pay": Reply("", 403)}
    any_crawl.command("recrawl")
    assert any_crawl.by_path()["/pay"]["change"] == "withheld"


def test_no_reader_learns_the_name_of_what_is_withheld_or_forgotten(crawl, serve):
    pages = {"/layoffs": page(text="One"), "/salaries": page(text="Two"), "/lunch": page(text="3")}
    site = serve(pages | {"/": page(*pages)})
    crawl.run(site.url)
    site.pages["/layoffs"] = Reply("", 403)
    crawl.command("recrawl")
    crawl.command("forget", "/salaries", "--yes")
    seen = all_that_readers_get(crawl)
    assert ["lunch" in seen, "layoffs" in seen, "salaries" in seen] == [True, False, False]
