"""Whole trees on real servers."""

import os
import random
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.ftp import SERVERS, ftp_server, stored_bytes, write_tree
from tests.support.processes import wait_for

NAMES = [
    *(" leading", "trailing ", "two  spaces", "hash#1", "what?", "100%", "%41", "a;type=i", "[x]"),
    *("star*", "a -> b", "-dash", ".hidden", 'quo"te', "back\\slash", "Jan  1  2020 x", "~tilde"),
    *("отчёт.txt", "报告.txt", "dir with space /inner", "[d]*?/inner", "-l/inner", ".dot/inner"),
    *("目录/深/文件", "empty"),
]
LEGACY_NAMES = ["数据/文件.txt".encode("gbk"), "моя папка/статья я.txt".encode("cp1251")]


def url_path(name):
    return quote(b"/pub/" + os.fsencode(name))


@pytest.mark.parametrize("server", SERVERS)
def test_every_file_of_an_awkward_tree_is_stored_exactly(crawl, ftp_root, server):
    # pyftpdlib cannot list a name that is not UTF-8.
    names = NAMES + LEGACY_NAMES * (server != "pyftpdlib")
    files = {name: random.Random(name).randbytes(3000 * (name != "empty")) for name in names}
    if server == "pure-ftpd":
        del files["back\\slash"]  # It lists such a name, and refuses to send it.
    files["large"] = random.Random(0).randbytes(3_000_000)
    pub = write_tree(ftp_root / "pub", files | {"../outside/secret": b"no"})
    (pub / "to-file").symlink_to("large")
    (pub / "to-dir").symlink_to("目录")
    (pub / "目录/loop").symlink_to("..")
    (pub / "up").symlink_to("..")
    (pub / "dangling").symlink_to("nowhere")
    with ftp_server(server, ftp_root) as url:
        records = crawl.run(f"{url}/pub", "--workers", 2)
    for name, data in (files | {"to-file": files["large"]}).items():
        record = records.get(url_path(name))
        assert record, f"{name!r} is missing"
        assert record.get("sha256") == sha256(data).hexdigest(), record
        assert stored_bytes(record) == data
    assert records[url_path("报告.txt")]["name"] == "报告.txt"
    assert not [path for path in records if "secret" in path]
    assert len(records) < len(files) + 10
    assert "secret" not in str(records)


@pytest.mark.parametrize("server", SERVERS[:3])
def test_what_cannot_be_read_is_a_failure(crawl, ftp_root, server):
    write_tree(ftp_root, {"closed/a": b"a", "blind/a": b"a", "private": b"p", "line\nfeed": b"l"})
    for name, mode in (("closed", 0o700), ("blind", 0o711), ("private", 0o600)):
        (ftp_root / name).chmod(mode)
    with ftp_server(server, ftp_root) as url:
        records = crawl.run(url)
    assert [records[path]["kind"] for path in ("/closed/", "/blind/", "/private")] == [
        "failure"
    ] * 3


def test_a_cut_listing_is_a_failure_and_its_entries_are_still_fetched(crawl, ftp_root):
    write_tree(ftp_root, {f"{n}.txt": b"x" for n in range(30)})
    with ftp_server("pure-ftpd", ftp_root, "-L", "10:5") as url:
        records = crawl.run(url)
    assert "incomplete listing" in records["/"]["error"]
    assert 5 < len(records) < 30


def test_a_seed_in_a_legacy_encoding_gives_readable_names(crawl, ftp_root, tmp_path):
    write_tree(ftp_root, {"数据/年报.txt".encode("gbk"): "长江的水位".encode()})
    os.utime(next(ftp_root.glob("*/*")), (1_500_000_000, 1_500_000_000))
    with ftp_server("vsftpd", ftp_root) as url:
        [record] = crawl.run(f"{url}/数据", "--ftp-encoding", "gbk").values()
    assert (record["name"], record["modified"]) == ("年报.txt", "2017-07-14T02:40:00Z")
    crawl.command("export", "--format", "tree", "-o", tmp_path / "tree")
    [exported] = tmp_path.glob("tree/*/数据/年报.txt")
    assert (exported.read_text(), exported.stat().st_mtime) == ("长江的水位", 1_500_000_000)


@pytest.mark.parametrize("mode", ["explicit", "implicit"])
def test_tls_is_verified_and_its_session_reused(crawl, ftp_root, certificates, mode):
    write_tree(ftp_root, {"a/b.txt": b"over tls", "a/empty": b""})
    options = (
        "ssl_enable allow_anon_ssl force_anon_data_ssl force_anon_logins_ssl require_ssl_reuse"
    )
    options = [f"{name}=YES" for name in options.split() + ["implicit_ssl"] * (mode == "implicit")]
    with ftp_server("vsftpd", ftp_root, *options, f"rsa_cert_file={certificates.server}") as url:
        seed = [url, "--ftp-tls"] if mode == "explicit" else [url.replace("ftp", "ftps")]
        assert "certificate refused" in crawl.run(*seed)["/"]["error"]
        crawl.settings["SSL_CERT_FILE"] = certificates.authority
        crawl.command("retry")
        records = crawl.run()
    assert {path: record["size"] for path, record in records.items()} == {
        "/a/b.txt": 8,
        "/a/empty": 0,
    }


def test_active_mode_and_a_seed_that_names_a_file(crawl, ftp_root):
    write_tree(ftp_root, {"a.txt": b"active", "b.txt": b"not asked for"})
    with ftp_server("vsftpd", ftp_root, "pasv_enable=NO") as url:
        records = crawl.run(f"{url}/a.txt", "--no-ftp-passive")
    assert [record["content"] for record in records.values()] == ["active"]


def test_an_account_works_from_the_url_and_from_meta(crawl, ftp_root):
    write_tree(ftp_root, {"one/a": b"a", "two/b": b"b"})
    with ftp_server("pyftpdlib", ftp_root, "-u", "ivan", "-P", "p@ss/word") as url:
        crawl.push(
            {"url": f"{url}/one/", "meta": {"ftp_user": "ivan", "ftp_password": "p@ss/word"}}
        )
        records = crawl.run(url.replace("//", "//ivan:p%40ss%2Fword@") + "/two/")
    assert set(records) == {"/one/a", "/two/b"}
    assert "ss/word" not in str(records) + (crawl.folder / "crawl-data/workers.log").read_text()


def test_a_connection_limit_slows_the_host_and_spends_no_attempt(crawl, ftp_root):
    write_tree(ftp_root, {f"{n}.txt": b"%d" % n for n in range(60)})
    with ftp_server("vsftpd", ftp_root, "max_per_ip=2") as url:
        records = crawl.run(url, "--workers", 2, "--per-host", 6, "-s", "RETRY_TIMES=0")
    assert [record["kind"] for record in records.values()] == ["file"] * 60


def test_filters_and_listing_without_download(crawl, ftp_root):
    files = {"a.PDF": bytes(2000), "small.pdf": b"x", "big.pdf": bytes(9000), "b.txt": bytes(2000)}
    write_tree(ftp_root, files | {"old/c.pdf": bytes(2000), "new/d.pdf": bytes(2000)})
    filters = "--include", "*.pdf", "--exclude", "old", "--min-size", "1KB", "--max-size", "5KB"
    with ftp_server("vsftpd", ftp_root) as url:
        records = crawl.run(url, *filters, "--no-download")
    assert set(records) == {"/a.PDF", "/new/d.pdf"}
    assert all(r["size"] == 2000 and r["modified"] and not r["path"] for r in records.values())
    assert not list(crawl.folder.glob("crawl-data/files/*/*"))


def test_a_large_file_streams_through_and_outlives_its_lease(crawl, ftp_root):
    """LARGE_FILE_MB=2000 runs the full form."""
    size = int(os.environ.get("LARGE_FILE_MB", 400)) * 1_000_000
    with (ftp_root / "disk.img").open("wb") as file:
        file.truncate(size)
    crawl.settings["LEASE_SECONDS"] = 3
    with ftp_server("vsftpd", ftp_root, f"anon_max_rate={size // 8}") as url:
        workers = crawl.add_workers(2)
        crawl.push(url)
        wait_for(lambda: crawl.frontier.tally().done)
        record = crawl.wait_until_drained()["/disk.img"]
    assert (record["size"], Path(record["path"]).stat().st_size) == (size, size)
    Path(record["path"]).unlink()
    statuses = [Path(f"/proc/{worker.pid}/status").read_text() for worker in workers]
    peak_kb = max(int(status.split("VmHWM:")[1].split()[0]) for status in statuses)
    print(f"peak worker memory: {peak_kb / 1000:.0f} MB")
    assert peak_kb < 250_000


def test_a_directory_is_explained_with_or_without_its_slash(crawl, ftp_root):
    with ftp_server("pyftpdlib", write_tree(ftp_root, {"pub/a.txt": b"a"})) as url:
        crawl.run(f"{url}/pub")
    for spelling in ("/pub", "/pub/"):
        story = crawl.command("explain", url + spelling)
        assert "Stored as a directory" in story
        assert "None" not in story
