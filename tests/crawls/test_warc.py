import gzip
import subprocess
import sys
from pathlib import Path

from fastwarc import ArchiveIterator

from tests.support.ftp import ftp_server, write_tree
from tests.support.processes import wait_for
from tests.support.site import Reply, tree_of_pages


def checked_records(crawl):
    paths = sorted((crawl.folder / "crawl-data/warc").iterdir())
    assert all(path.name.endswith(".warc.gz") for path in paths)
    subprocess.run([Path(sys.executable).with_name("warcio"), "check", *paths], check=True)
    found = {}
    for path in paths:
        with path.open("rb") as file:
            for record in ArchiveIterator(file, parse_http=False):
                assert record.headers.status_line == "WARC/1.1"
                assert record.verify_block_digest()
                if record.headers["WARC-Type"] == "request":
                    continue
                found[record.headers.get("WARC-Target-URI")] = (
                    record.headers["WARC-Type"],
                    record.reader.read(),
                )
    return paths, found


def test_files_rotate_and_hold_no_credentials(crawl, serve, ftp_root):
    packed = Reply(
        gzip.compress(b"unpacked"), headers={"Content-Encoding": "gzip", "Set-Cookie": "s=hunter2"}
    )
    tree = tree_of_pages(30)
    site = serve(lambda hit: tree(hit) or packed)
    with ftp_server(
        "pyftpdlib", write_tree(ftp_root, {"a": b"ftp bytes"}), "-u", "me", "-P", "hunter2"
    ) as ftp:
        seeds = [
            url.replace("//", "//me:hunter2@") for url in (f"{site.url}/0", f"{site.url}/gz", ftp)
        ]
        crawl.run(*seeds, "--warc", "-s", "WARC_MAX_BYTES=5000")
    paths, found = checked_records(crawl)
    assert len(paths) > 2
    assert found[f"{ftp}/a"] == ("resource", b"ftp bytes")
    assert found[f"{site.url}/gz"][1].endswith(b"\r\n\r\nunpacked")
    assert not any(b"hunter2" in gzip.decompress(path.read_bytes()) for path in paths)


def test_a_killed_workers_file_is_mended(crawl, serve):
    site = serve(tree_of_pages(200), latency=0.02)
    crawl.settings["LEASE_SECONDS"] = 3
    [worker] = crawl.add_workers()
    crawl.push({"url": f"{site.url}/0", "warc": True})
    wait_for(lambda: crawl.frontier.tally().done > 10)
    worker.kill()
    worker.wait()
    [torn] = crawl.folder.glob("crawl-data/warc/*.open")
    with torn.open("ab") as file:
        file.write(gzip.compress(b"WARC/1.1\r\nhalf a record")[:-12])
    crawl.run()
    assert {f"{site.url}/{n}" for n in range(200)} <= set(checked_records(crawl)[1])
