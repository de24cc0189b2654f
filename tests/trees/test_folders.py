"""A folder is a tree, and nothing else on its machine is."""

import json
import shutil

import pytest

from crawler import Crawl
from crawler.api.assistant import Tools
from tests.support.ftp import write_tree
from tests.support.site import page, redirect


@pytest.fixture
def documents(tmp_path):
    files = {"a.txt": b"alpha", "отчёт/b c.txt": b"beta", "отчёт/d.txt": b"delta"}
    (tmp_path / "secret.txt").write_text("hush")
    return write_tree(tmp_path / "Documents", files)


def texts(crawl):
    return sorted(r["content"] for r in crawl.records("file") if r["change"] != "gone")


def test_a_folder_is_walked_kept_fresh_and_forgotten_by_its_path(crawl, documents):
    (documents / "out.txt").symlink_to("../secret.txt")
    (documents / "up").symlink_to("..")
    (documents / "crawl.toml").write_text("[defaults]\nmarkdown = true\n")
    crawl.settings["CRAWL_DIR"] = str(documents / "crawl-data")
    crawl.command("run", ".", cwd=documents)
    assert texts(crawl) == ["alpha", "beta", "delta"]
    assert all("leads out" in record["error"] for record in crawl.records("failure"))

    crawl.command("export", "--format", "tree", "--sync", "-o", documents / "copy")
    (documents / "a.txt").write_text("alpha, edited")
    (documents / "отчёт/d.txt").unlink()
    assert "1 changed, 1 gone" in crawl.command("recrawl", ".", cwd=documents)
    assert texts(crawl) == ["alpha, edited", "beta"]
    assert "b c.txt" in crawl.command("search", "beta", "--under", "./Documents/отчёт")
    with Crawl(settings=crawl.settings) as library:
        tools = Tools(library._context)
        [hit] = tools.search("beta", under=str(documents))["hits"]
        assert tools.read(f"{hit['cite']}#page=1")["text"] == "beta"
    crawl.command("forget", "./Documents", "--yes")
    assert crawl.records() == []
    assert "there is no folder" in crawl.command("run", "./Dokuments", status=1)


def test_neither_a_pushed_seed_nor_a_page_reads_a_workers_files(crawl, documents, serve):
    secret = (documents.parent / "secret.txt").as_uri()
    site = serve({"/": page(secret, "/moved"), "/moved": redirect(secret)})
    crawl.settings["FILE_ROOTS"] = str(documents)
    crawl.add_workers()
    sly = f"{documents.as_uri()}/%2e%2e/secret.txt"
    crawl.push(documents.parent.as_uri(), secret, sly, {"url": site.url, "scope": "any"})
    crawl.events(3)
    crawl.wait_until_drained()
    assert "hush" not in json.dumps(crawl.records())
    assert "FILE_ROOTS" in crawl.by_path()[secret.removeprefix("file://")]["error"]


def test_a_node_that_lacks_the_folder_calls_nothing_gone(crawl, documents):
    crawl.add_workers()
    crawl.settings["FILE_ROOTS"] = str(documents)
    crawl.add_workers()
    seed = {"url": documents.as_uri(), "recrawl": True}
    for number in (1, 2):
        crawl.push(seed)
        event = crawl.events(number)[-1]
        assert (event["gone"], event["failed"], len(texts(crawl))) == (0, 0, 3)
    shutil.rmtree(documents)
    crawl.push(seed)
    event = crawl.events(3)[-1]
    assert (event["gone"], len(texts(crawl))) == (0, 3)
    assert "no worker" in event["error"]
