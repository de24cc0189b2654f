"""At default settings, nothing is lost and no change is false."""

import json
import os
import shutil
from contextlib import closing
from email.utils import formatdate
from io import BytesIO
from zipfile import ZipFile

import pytest

from crawler.config import Config
from crawler.store.records import Store
from tests.passes.conftest import counts
from tests.support import documents, trees
from tests.support.crawls import Driver
from tests.support.ftp import stored_bytes, write_tree
from tests.support.site import Reply, page, prose, redirect


def let_a_day_pass(crawl):
    with closing(Store(Config.load(crawl.settings))) as store:
        store.db.query("UPDATE records SET doubted_at = doubted_at - 86400")


def test_no_store_deletes_the_bytes_that_its_copy_needs(crawl, serve, tmp_path):
    files = {f"/{n}.txt": prose(n).encode() for n in range(10)}
    site = serve(files | {"/": page(*files)})
    crawl.run(site.url)
    crawl.command("copy", "--to-store", f"sqlite:///{tmp_path}/copy.sqlite")
    crawl.command("forget", site.url, "--yes")
    crawl.settings["STORE_URL"] = f"sqlite:///{tmp_path}/copy.sqlite"
    assert sorted(map(stored_bytes, crawl.records("file"))) == sorted(files.values())


def test_a_copy_never_erases_another_crawl_however_quiet(crawl, serve, tmp_path, stack):
    (tmp_path / "other").mkdir()
    other = stack.enter_context(Driver(tmp_path / "other", None))
    other.settings |= {"CRAWL_NAME": crawl.settings["CRAWL_NAME"], "HISTORY_DAYS": 1e-9}
    other.run(serve({"/": "Theirs"}).url)
    other.command("recrawl")
    crawl.run(serve({"/": "Ours"}).url)
    target = f"sqlite:///{tmp_path}/other/crawl-data/crawl.sqlite"
    assert "no earlier copy" in crawl.command("copy", "--to-store", target, status=1)
    assert [record["content"] for record in other.records()] == ["Theirs"]


def test_a_seed_that_is_given_again_changes_only_what_it_names(crawl, serve):
    def options():
        return crawl.seeds()[0]["options"]

    site = serve({"/": page("/admin/", "/a"), "/a": page(text="A"), "/admin/": "Keep out"})
    crawl.run(site.url, "--deny", "/admin/", "--depth", 3)
    crawl.push(site.url)
    crawl.run()
    crawl.run(site.url, "--markdown")
    crawl.command("seed", site.url)
    assert options() == {"deny": ["/admin/"], "depth": 3, "markdown": True}
    crawl.push({"url": site.url, "depth": None, "markdown": False, "recrawl": True})
    crawl.run()
    assert (options(), "/admin/" in site.fetched) == ({"deny": ["/admin/"]}, False)
    crawl.run(site.url, "--reset-options", "--depth", 2)
    assert (options(), "/admin/" in site.fetched) == ({"depth": 2}, True)

    (crawl.folder / "crawl.toml").write_text(f'[[seeds]]\nurl = "{site.url}"\nmax_pages = 9')
    crawl.run()
    assert options() == {"max_pages": 9}
    crawl.command("seed", site.url, "--render", "never")
    assert "Rejected: 1" in crawl.command("seed", site.url, "--wait-for", "main")


@pytest.mark.parametrize("server", ["vsftpd", "openssh", "samba", "nginx", "nginx-dav"])
def test_a_mount_that_is_away_is_in_doubt_for_a_day(crawl, ftp_root, server):
    def changes():
        return {r["url"].removeprefix(served.url): r["change"] for r in crawl.records("file")}

    mounted = ["mnt/data/1.txt", "mnt/data/2.txt", "mnt/data/deep/3.txt"]
    deleted = ["two/1.txt", "two/2.txt", *(f"old/{n}.txt" for n in range(4))]
    write_tree(ftp_root, {name: name.encode() for name in ("top.txt", *mounted, *deleted)})
    away = ftp_root.with_name("away")
    with trees.SERVERS[server](ftp_root) as served:
        crawl.settings |= served.settings
        crawl.run(json.dumps({"url": f"{served.url}/", **served.options}))
        (ftp_root / "mnt/data").rename(away)
        shutil.rmtree(ftp_root / "old")
        for name in deleted[:2]:
            (ftp_root / name).unlink()
        assert "as if it were not mounted" in crawl.command("recrawl")
        assert {name[1:] for name, change in changes().items() if change == "gone"} == {*deleted}

        away.rename(ftp_root / "mnt/data")
        crawl.command("recrawl")
        assert counts(crawl.events()[-1]) == (0, 0, 0, 0)

        (ftp_root / "mnt/data").rename(away)
        for _ in range(2):
            assert "0 gone" in crawl.command("recrawl")
        let_a_day_pass(crawl)
        assert "3 gone" in crawl.command("recrawl")


@pytest.mark.parametrize(
    ("text", "notice"),
    [(prose(1), "Closed. Please come by tomorrow."), ("Price: 30", "Сайт временно недоступен")],
)
def test_the_one_watched_page_keeps_its_text_unless_a_notice_lasts(any_crawl, serve, text, notice):
    site = serve(pages := {"/": page(text=text)})
    any_crawl.run(site.url)
    pages["/"] = page(text=notice)
    for _ in range(2):
        assert "probably a maintenance page" in any_crawl.command("recrawl")
        assert any_crawl.records()[0]["content"] == text
    let_a_day_pass(any_crawl)
    assert "1 changed" in any_crawl.command("recrawl")
    assert any_crawl.records()[0]["content"] == notice


def test_a_short_page_that_is_rewritten_has_changed_at_once(crawl, serve):
    site = serve(pages := {"/": page(text="The gate is open")})
    crawl.run(site.url)
    pages["/"] = page(text="Shut since noon")
    assert "1 changed" in crawl.command("recrawl")


@pytest.mark.parametrize("switch", ["?lang=en", "/language/en"])
def test_a_link_does_not_change_the_language_of_other_pages(crawl, serve, switch):
    def site(hit):
        if hit.target.endswith(switch):
            return redirect("/", **{"Set-Cookie": "locale=en_US; Path=/"})
        language = "en" if "locale" in hit.headers.get("Cookie", "") else "ru"
        if hit.path == "/5" and language == "ru":
            return redirect("/ru/5")
        number = int(last) if (last := hit.path.rpartition("/")[2]).isdecimal() else 0
        return page(switch, f"/{min(number + 1, 12)}", text=f"{language} {prose(number)}")

    crawl.run(serve(site).url, "--no-robots")
    assert [record["content"][:2] for record in crawl.records("page")] == ["ru"] * 13
    assert "0 changed" in crawl.command("recrawl")


@pytest.mark.parametrize(
    ("cookie", "gate"),
    [
        ("ok=1", Reply("", 403)),
        ("ok=1", redirect("/", 301)),
        ("ok=1", page("/?accept=1", text="Please accept our terms.")),
        ("terms=1", page("/?accept=1", text=prose("terms", 900))),
    ],
    ids=["refusal", "redirect", "short page", "long page"],
)
def test_a_link_that_accepts_the_terms_opens_the_site_and_no_more(crawl, serve, cookie, gate):
    def site(hit):
        cookies = hit.headers.get("Cookie", "")
        if hit.target == "/?lang=en":
            return Reply(page("/?accept=1", text="en"), headers={"Set-Cookie": "lang=en"})
        if hit.target == "/?accept=1":
            return Reply(page(*paths, text="Thank you"), headers={"Set-Cookie": cookie})
        if hit.path == "/":
            return page("/?lang=en", text="Welcome")
        text = f"{'en' if 'lang' in cookies else 'ru'} {prose(hit.path)}"
        return page(*paths, text=text) if cookie in cookies else gate

    paths = [f"/{name}" for name in "abcdefgh"]
    records = crawl.run(serve(site).url, "--no-robots")
    assert [records[path]["content"][:2] for path in paths] == ["ru"] * 8
    assert "0 changed" in crawl.command("recrawl")


def test_a_button_that_changes_is_a_change(crawl, serve):
    def product(label, in_cart):
        return page(text=prose(1)) + f"<button>{label}</button><button>Cart ({in_cart})</button>"

    site = serve(pages := {"/": product("Sold out", 1)})
    crawl.run(site.url)
    pages["/"] = product("Sold out", 2)
    assert "0 changed" in crawl.command("recrawl")
    pages["/"] = product("Add to cart", 2)
    assert "1 changed" in crawl.command("recrawl")
    assert 'buttons: ["Sold out"] -> ["Add to cart"]' in crawl.command("changes")


def rtf(saved_at, picture):
    info, drawn = b"{\\info{\\doccomm %b}}" % saved_at, b"{\\pict %b}" % picture.hex().encode()
    return b"{\\rtf1\\ansi%b%b The plan}" % (info, drawn)


def docx(saved_at, picture):
    text = "<w:p><w:r><w:t>The plan</w:t></w:r></w:p>"
    with ZipFile(out := BytesIO(documents.docx(text)), "a") as archive:
        archive.writestr("docProps/app.xml", b"<Properties>%b</Properties>" % saved_at)
        archive.writestr("word/media/image1.png", picture)
    return out.getvalue()


def struck_docx(saved_at, picture):
    runs = (f"<w:r><w:rPr>{'<w:strike/>' * (n < picture[0])}</w:rPr></w:r>" for n in range(2))
    text = f"<w:p>{''.join(runs)}<w:r><w:t>The plan</w:t></w:r></w:p>"
    return documents.docx(text, settings=saved_at.decode())


def pdf(saved_at, picture):
    size = "/Width 8/Height 8/BitsPerComponent 8/ColorSpace/DeviceGray"
    image = f"<</Subtype/Image{size}/Length 64>>stream\n{picture.hex()[:64]}\nendstream"
    catalog = f"/Saved({saved_at.decode()})"
    return documents.written_pdf("The plan", catalog=catalog, page="/Thumb 6 0 R", more=[image])


@pytest.mark.parametrize("written", [rtf, docx, struck_docx, pdf])
def test_a_file_that_is_only_saved_again_has_not_changed(crawl, serve, written):
    picture, path = b"\0" + os.urandom(500), f"/a.{written.__name__}"
    site = serve(files := {path: written(b"Monday", picture)})
    assert crawl.run(site.url + path)[path]["content"] == "The plan"
    files[path] = written(b"Tuesday", picture)
    assert "0 changed" in crawl.command("recrawl")
    assert stored_bytes(crawl.records()[0]) == files[path]
    files[path] = written(b"Tuesday", b"\1" + os.urandom(500))
    assert "1 changed" in crawl.command("recrawl")


def test_a_page_has_its_own_date_or_none(any_crawl, serve):
    def dated(text, moment):
        return Reply(page(text=text), headers={"Last-Modified": formatdate(moment, usegmt=True)})

    pages = {"/old": dated("zebra old", 1_741_000_000), "/none": page(text="zebra none")}
    any_crawl.run(
        serve(lambda hit: pages.get(hit.path) or dated("zebra made now", None)).url + "/old"
    )
    any_crawl.run(*(any_crawl.records()[0]["url"].replace("old", n) for n in ("none", "now")))

    def dates(*flags):
        hits = map(json.loads, any_crawl.command("search", "zebra", "--json", *flags).splitlines())
        return {hit["url"].rpartition("/")[2]: hit["date"] for hit in hits}

    assert dates() == {"old": "2025-03-03", "none": None, "now": None}
    assert (dates("--since", "2026-01-01"), list(dates("--since", "2025-01-01"))) == ({}, ["old"])
