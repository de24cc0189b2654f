"""Markdown, fields, OCR and `reread`, and the exports that carry them."""

import csv
import io
import json
import signal
from pathlib import Path

import pytest
from arro3.io import read_parquet

from tests.support import documents
from tests.support.processes import program, wait_for
from tests.support.site import Reply, page, prose


def product(name, price, *links):
    return page(*links, title=name, text=f"{prose(name)}<h1>{name}</h1><b class=price>{price}</b>")


@pytest.fixture
def shop(serve):
    lamp = product("Лампа", "=1+1").encode("cp1251")
    return serve(
        {
            "/": product("Shop", "0", "/lamp.html", "/a/desk?id=2"),
            "/lamp.html": Reply(lamp, headers={"Content-Type": "text/html; charset=cp1251"}),
            "/a/desk": product("Desk", "70"),
        }
    )


def table(crawl, *args):
    text = crawl.command("export", "--format", "csv", *args).lstrip("\ufeff")
    return list(csv.DictReader(io.StringIO(text)))


def test_a_wrong_selector_is_named_and_costs_no_second_crawl(crawl, shop):
    summary = crawl.command("run", shop.url, "--keep-html", "--fields", "price=.cost")
    assert "No page has matched the field price" in summary
    fetched = len(shop.hits)
    said = crawl.command("reread", "--fields", "price=.price", "--fields", "title=h1", "--markdown")
    assert said.startswith("Read again: 3. Up to date: 0.")
    assert "No page" not in said
    assert crawl.command("reread").startswith("Read again: 0. Up to date: 3.")
    assert len(shop.hits) == fetched
    lamp = crawl.by_path()["/lamp.html"]
    assert lamp["fields"] == {"price": "=1+1", "title": "Лампа"}
    assert "# Лампа" in lamp["markdown"]
    assert "Лампа".encode("cp1251") in Path(lamp["path"]).read_bytes()
    assert "0 changed" in crawl.command("recrawl")
    assert crawl.by_path()["/lamp.html"]["fields"] == lamp["fields"]


def test_pages_without_their_html_get_new_options_at_the_next_recrawl(crawl, serve):
    def unchanged(hit):
        status = 304 if hit.headers.get("If-None-Match") else 200
        return Reply(product("Desk", "70") * (status == 200), status, {"ETag": '"1"'})

    crawl.run(serve({"/": unchanged}).url)
    assert "without --keep-html: 1" in crawl.command("reread", "--content-css", "h1")
    assert "0 changed" in crawl.command("recrawl")
    assert crawl.by_path()["/"]["content"] == "Desk"


def test_reread_resumes(crawl, serve):
    pages = {f"/{n}": page(text=prose(n, 20_000)) for n in range(150)}
    crawl.run(serve(pages | {"/": page(*pages)}).url, "--keep-html")
    first = crawl.start("reread", "--markdown")
    wait_for(lambda: any("markdown" in record for record in crawl.records()))
    first.send_signal(signal.SIGINT)
    assert first.wait() in (0, 130)
    assert "Traceback" not in first.log
    assert "Up to date: 0." not in crawl.command("reread", "--markdown")
    assert all("markdown" in record for record in crawl.records())


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--content-css", "div["), "content_css: bad CSS selector 'div['"),
        (("--fields", "price=//b["), "fields: price: XPath error"),
        (("--fields", "price=//b[ends-with(., 'f(')]"), "has no function ends-with()"),
        (("--fields", "price=b >"), "fields: price: bad CSS selector"),
        (("--ocr", "eng+klingon"), "Tesseract has no language 'klingon'"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(crawl, shop, flags, cause):
    program("tesseract")
    assert cause in crawl.command("run", shop.url, *flags, status=1)
    assert not shop.hits


def test_a_missing_tesseract_is_named(crawl, shop):
    crawl.settings["PATH"] = "/nowhere"
    assert "apt install tesseract-ocr" in crawl.command("run", shop.url, "--ocr", "eng", status=1)


def test_scans_say_that_they_need_ocr_and_are_read_with_it(crawl, serve):
    program("tesseract")
    scan = documents.scan("Уровень воды в реке поднялся", "长江洪水预警已经发布")
    site = serve(
        {"/": page("a.pdf", "b.png"), "/a.pdf": scan, "/b.png": documents.png("Flood map")}
    )
    assert "1 file with scanned pages" in crawl.command("run", site.url)
    assert crawl.by_path()["/a.pdf"]["error_code"] == "needs_ocr"
    hurried = "-s", "OCR_SECONDS=0.001"
    crawl.command("reread", "--ocr", "chi_sim+rus+eng", *hurried)
    assert "OCR_SECONDS" in crawl.by_path()["/a.pdf"]["error"]
    assert "scanned" not in crawl.command("reread")
    [hit] = map(json.loads, crawl.command("search", "洪水", "--json").splitlines())
    assert (hit["page"], hit["error"]) == (2, None)
    assert "воды в реке" in hit["content"]
    assert crawl.run(site.url, "--ocr", "eng")["/b.png"]["content"] == "Flood map"


def test_exports_choose_records_and_columns(crawl, shop, serve):
    other = serve({"/": product("Other", "1")}, "127.0.0.2")
    crawl.run(shop.url, other.url, "--fields", "price=.price", "--fields", "title[]=h1, b")
    rows = table(crawl, "--seed", shop.url)
    assert list(rows[0])[18:] == [
        *("error_code", "language", "published", "author", "description", "canonical"),
        *("price", "fields.title", "seed", "tag", "first_seen", "changed_at"),
    ]
    assert sorted(row["price"] for row in rows) == ["'=1+1", "0", "70"]
    assert table(crawl, "--host", "127.0.0.2", "--columns", "fields.title, price") == [
        {"fields.title": "Other\n1", "price": "1"}
    ]
    assert crawl.export("--match", r"id=\d", "--columns", "title,price") == [
        {"title": "Desk", "price": "70"}
    ]
    assert "the nearest is 'price'" in crawl.command("export", "--columns", "prize", status=1)
    assert "bad regular expression" in crawl.command("export", "--match", "(", status=1)
    crawl.command("export", "-o", "all.parquet", "--match", "desk")
    stored = read_parquet(crawl.folder / "all.parquet").read_all()
    assert [stored[name].to_pylist() for name in ("status", "author", "fields.title")] == [
        [200],
        [None],
        [["Desk", "70"]],
    ]


def test_markdown_files_have_front_matter(crawl, shop):
    crawl.run(shop.url, "--markdown")
    crawl.command("export", "--format", "markdown", "-o", "out")
    [folder] = (crawl.folder / "out").iterdir()
    names = sorted(str(path.relative_to(folder)) for path in folder.rglob("*.md"))
    assert names == ["a/desk_id=2.md", "index.md", "lamp.md"]
    text = (folder / "lamp.md").read_text()
    assert text.startswith(f'---\nurl: "{shop.url}/lamp.html"\ntitle: "Лампа"\n')
    assert "\n# Лампа\n" in text


def test_rows_line_up_the_fields_of_each_item(crawl, serve, tmp_path):
    prices = {"Лампа": "<b>5</b>", "Desk": "", "Shelf": "<b>=9</b>"}

    def listing(_):
        items = (f"<li class=item><h2>{name}</h2>{price}" for name, price in prices.items())
        return page(text=f"{prose(1)}<ul>{''.join(items)}<li class=item></ul>")

    site = serve({"/": listing})
    crawl.run(site.url, "--keep-html", "--fields", "name=h2", "--fields", "price=//b")
    assert table(crawl, "--columns", "url,name") == [{"url": f"{site.url}/", "name": "Лампа"}]
    assert "no page has rows" in crawl.command("export", "--rows", status=1)
    assert "No page has matched rows .tile" in crawl.command("reread", "--rows", ".tile")
    assert "No page" not in crawl.command("reread", "--rows", ".item")
    assert [list(row.values()) for row in table(crawl, "--rows")] == [
        [f"{site.url}/", *values] for values in (("Лампа", "5"), ("Desk", ""), ("Shelf", "'=9"))
    ]
    assert crawl.export("--rows")[1] == {"url": f"{site.url}/", "name": "Desk", "price": None}
    assert crawl.export("--rows", "--columns", "price,status")[0] == {"price": "5", "status": 200}
    crawl.command("export", "--rows", "-o", tmp_path / "a.parquet")
    assert read_parquet(tmp_path / "a.parquet").read_all()["price"].to_pylist() == ["5", None, "=9"]
    assert "0 changed" in crawl.command("recrawl")
    prices["Desk"] = "<b hidden>7</b>"
    assert "1 changed" in crawl.command("recrawl")
    assert crawl.by_path()["/"]["rows"][1] == {"name": "Desk", "price": "7"}


def test_a_scan_that_its_thumbnail_links_to_is_read(crawl, serve):
    program("tesseract")
    pages = {"/": page(text="<a href=/a.png><img src=/small.png></a><a href=/a.djvu>Book</a>")}
    pictures = {
        "/a.png": documents.png("The lower gate is closed"),
        "/small.png": documents.png("x"),
    }
    site = serve(pages | pictures | {"/a.djvu": b"AT&TFORM\0\0\0\1DJVU"})
    said = crawl.command("run", site.url, "--ocr", "eng", "--requisites")
    assert "1 file kept without all of the text (1 not_read)" in said
    records = crawl.by_path()
    assert records["/a.png"]["content"] == "The lower gate is closed"
    assert records["/small.png"]["requisite"]
