"""For the full size, set LARGE_FILE_MB=2000."""

import gzip
import hashlib
import os
import re
from pathlib import Path

from warcio import ArchiveIterator

from tests.support.raw import RawServer, head
from tests.support.site import Reply, page

BLOCK = os.urandom(1_000_000)


def test_a_large_file_that_is_cut_twice_comes_whole_in_constant_memory(crawl, stack):
    blocks = int(os.environ.get("LARGE_FILE_MB", 300))
    size, stops = blocks * len(BLOCK), iter([blocks // 3, 2 * blocks // 3, blocks])

    def answer(path, headers):
        start = int(headers.get("range", b"bytes=0-")[6:-1])
        lines = ['ETag: "1"', f"Content-Length: {size - start}", "Content-Type: application/x-data"]
        lines += [f"Content-Range: bytes {start}-{size - 1}/{size}"] * bool(start)
        yield head(*lines, status="206 Part" if start else "200 OK")
        yield from [BLOCK] * (next(stops) - start // len(BLOCK))

    server = stack.enter_context(RawServer(answer))
    [worker] = crawl.add_workers(1, "-s", "RETRY_TIMES=0")
    crawl.push({"url": server.url + "/data", "robots": False})
    record = crawl.wait_until_drained()["/data"]
    peak_mb = (
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())[1]) / 1000
    )
    print(f"{blocks} MB passed through a worker of {peak_mb:.0f} MB")
    expected = hashlib.sha256()
    for _ in range(blocks):
        expected.update(BLOCK)
    with Path(record["path"]).open("rb") as file:
        stored = hashlib.file_digest(file, "sha256").hexdigest()
    assert (record["size"], record["sha256"], stored) == (size, *[expected.hexdigest()] * 2)
    assert (record["status"], len(server.requests)) == (200, 3)
    assert peak_mb < 200
    Path(record["path"]).unlink()


def test_max_size_limits_files_and_a_users_download_maxsize_limits_all(crawl, serve):
    site = serve(
        {
            "/": page("/small", "/large", text="x" * 5000),
            "/small": bytes(900),
            "/large": bytes(1100),
        }
    )
    records = crawl.run(site.url, "--max-size", "1KB")
    assert [records[path]["kind"] for path in ("/", "/small")] == ["page", "file"]
    assert records["/large"]["error"] == "the body is larger than max_size (1,000 bytes)"
    crawl.command("reset", "--yes")
    records = crawl.run(site.url, "--max-size", "1MB", "-s", "DOWNLOAD_MAXSIZE=2KB")
    assert records["/"]["error"] == "the body is larger than DOWNLOAD_MAXSIZE (2,000 bytes)"


def test_a_spooled_body_reaches_the_warc_and_the_sitemap_reader_and_leaves_no_file(crawl, serve):
    text = os.urandom(6_000_000).hex().encode()
    pages = {"/": page("/big.txt"), "/listed": page()}
    site = serve(pages)
    pages["/big.txt"] = Reply(gzip.compress(text, 1), headers={"Content-Encoding": "gzip"})
    pages["/map"] = b"<urlset><url><loc>/listed</loc></url><!-- %s --></urlset>" % text
    crawl.add_workers()
    crawl.push({"url": site.url, "warc": True}, site.url + "/map")
    records = crawl.wait_until_drained()
    assert (records["/big.txt"]["size"], records["/listed"]["kind"]) == (len(text), "page")
    assert not list(crawl.folder.glob("crawl-data/spool/*/*"))
    with next(crawl.folder.glob("crawl-data/warc/*")).open("rb") as file:
        assert text in [record.content_stream().read() for record in ArchiveIterator(file)]


def test_a_hook_still_gets_the_body_of_a_file_that_fits_in_memory(crawl, serve):
    (crawl.folder / "s.py").write_text(
        "from crawler.spiders.sites import SitesSpider\nclass S(SitesSpider):\n"
        " def parse_record(self, response, record):\n"
        "  record['seen'] = len(response.body)\n  yield record"
    )
    assert crawl.run(serve({"/": BLOCK * 20}).url, "--spider", "s.py")["/"]["seen"] == 20_000_000
