import csv
import io
from hashlib import sha256

import pytest

from crawler.export import tree
from crawler.export.csv import write_csv
from crawler.export.folder import Folder
from crawler.export.links import write_broken, write_links
from crawler.store.files import open_files
from tests.store.conftest import record


@pytest.fixture(params=["folder", "s3"])
def files(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return open_files(str(tmp_path / "files"))
    for name, value in request.getfixturevalue("s3_environment").items():
        monkeypatch.setenv(name, value)
    return open_files(f"s3://crawl/{tmp_path.name}")


def put(files, tmp_path, data):
    digest = sha256(data).hexdigest()
    (source := tmp_path / digest).write_bytes(data)
    files.put(digest, str(source))
    return digest


@pytest.mark.parametrize("size", [0, 10, 20_000_000])
def test_bytes_come_back_whole(files, tmp_path, size):
    data = b"x" * size
    assert not files.has(sha256(data).hexdigest())
    digest = put(files, tmp_path, data)
    assert put(files, tmp_path, data) == digest
    assert files.has(digest)
    assert b"".join(files.read(digest)) == data


def test_a_tree_stays_in_its_folder_and_loses_no_file(files, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (folder := tmp_path / "tree").mkdir()
    (folder / "linked").symlink_to(outside)
    named = [
        ("http://h/a", "../../outside/x"),
        ("ftp://h/%2E%2E/%2E%2E%2Foutside/b", ".."),
        ("ftp://linked/c", "c"),
        ("http://h/same?1", "same"),
        ("http://h/same?2", "same"),
        ("http://h/same/below", "below"),
        ("http://h/long", "河" * 200 + ".txt"),
    ]
    records = [
        {"kind": "file", "url": url, "name": name, "path": "x", "change": "new", "modified": None}
        | {"sha256": put(files, tmp_path, url.encode())}
        for url, name in named
    ]
    for _ in range(2):
        tree.write_tree(records, files, Folder(folder))
    written = [path.read_text() for path in folder.rglob("*") if path.is_file()]
    assert sorted(written) == sorted(url for url, _ in named)
    assert not list(outside.iterdir())


def table(write, *args):
    write(*args, out := io.StringIO(newline=""))
    assert out.getvalue().startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(out.getvalue()[1:], newline="")))


def test_no_csv_cell_is_a_formula_or_too_long_for_excel(store):
    titles = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"]
    store.write([record(f"/{n}", "😀" * 40_000, title=title) for n, title in enumerate(titles)])
    rows = table(write_csv, store.records())
    assert sorted(row["title"] for row in rows) == sorted(f"'{title}" for title in titles)
    assert len(rows[0]["content"]) == 16_383


def test_the_link_graph_and_broken_links(store):
    hrefs = ["http://a.test/moved", "http://a.test/", "http://b.test/"]
    store.write(
        [
            record("/", hrefs=hrefs),
            record("/moved", kind="redirect", location="http://a.test/lost"),
            record("/lost", kind="failure", status=404, error="HTTP 404"),
        ]
    )
    edges = table(write_links, store.records())
    assert [(edge["target"], edge["internal"]) for edge in edges] == list(
        zip(hrefs, ["True", "True", "False"], strict=True)
    )
    [broken] = table(write_broken, store, store.records())
    assert (broken["url"], broken["status"], broken["page"]) == (hrefs[0], "404", hrefs[1])
