"""What every tree client must do. To test a new one, add its server to tests/support/trees.py."""

import asyncio
import os
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from crawler import urls
from crawler.entries import TreeEntry
from crawler.errors import FetchError
from crawler.http.transfer import Transfer
from crawler.net.route import Route
from crawler.net.sinks import Sink
from crawler.net.tls import Tls
from crawler.seeds.seed import Seed
from crawler.trees.base import Account, Refused
from crawler.trees.folder import FolderClient
from crawler.trees.job import Directory, File, TreeJob
from crawler.trees.pool import Pool
from crawler.trees.watchdog import Watchdog
from tests.support import ftp, in_process
from tests.support.servers import public_folder
from tests.support.trees import SERVERS

FILES = {
    b"plain.txt": b"hello",
    b"empty": b"",
    b"large.bin": bytes(range(256)) * 5000,
    b"sub/ two  spaces #1?.txt": b"a",
    b"sub/[a]*": b"b",
    b"sub/.hidden": b"c",
    "sub/目录/отчёт".encode(): b"d",
    b"sub/a:b&c %41+'.txt": b"e",
    b"gbk/" + "报告".encode("gbk"): b"f",
}
# Windows has no such names, nginx lists no dot files, and Python's server reads paths as UTF-8.
_CANNOT = {
    "samba": (b"?", b"*", b":", b"gbk"),
    "nginx": (b"/.",),
    "nginx-dav": (b"/.",),
    "http.server": (b"gbk",),
    "lighttpd": (b"gbk",),
    "pyftpdlib": (b"gbk",),
    "wsgidav": (b"gbk",),
}
MODIFIED, MODIFIED_SECONDS = "2020-02-03T04:05:06Z", 1580702706


@pytest.fixture(scope="module", params=SERVERS)
def files(request):
    """The server's name, and those of FILES that it can serve."""
    odd = _CANNOT.get(request.param, ())
    return request.param, {n: data for n, data in FILES.items() if not any(o in n for o in odd)}


@pytest.fixture(scope="module")
def served(files):
    with public_folder() as folder:
        root = ftp.write_tree(folder / "root", files[1])
        os.utime(root / "large.bin", (MODIFIED_SECONDS, MODIFIED_SECONDS))
        (root / "nothing").mkdir()
        (root / "closed").write_bytes(b"secret")
        (root / "closed").chmod(0)
        with SERVERS[files[0]](root) as served:
            yield served


@pytest.fixture
def fetch(served, crawl):
    """Runs fetches in turn on one pool. Returns their results, with a refusal in place of one."""
    if served.url.startswith(("http", "dav")):
        return lambda *fetches: asyncio.run(run_over_http(served, fetches, crawl.settings))
    return lambda *fetches: asyncio.run(run(served, fetches))


async def run_over_http(served, fetches, settings):
    """An index and WebDAV have no client of their own, so this runs the fetch step."""
    results = []
    async with in_process.worker(settings) as worker:
        for each in fetches:
            options = served.options | {"download": bool(each.sink), "robots": False}
            seed = Seed.parse(served.url, options)
            known = each.known and {"size": each.known.size, "modified": each.known.modified}
            url = urls.tree_url(seed.url, each.path)
            try:
                fetched = await worker.fetch(seed, url, TreeEntry(each.file_type), known)
            except FetchError as refusal:
                assert refusal.is_final(0, 2)
                results.append(refusal)
                continue
            results.append(fetched.in_tree)
            if fetched.sink:
                spooled = fetched.sink.is_on_disk and Path(fetched.sink.path).read_bytes()
                await each.sink.write(spooled or fetched.response.body)
    return results


async def run(served, fetches):
    seed, results, pool = Seed.parse(served.url, served.options), [], Pool()
    url, is_ftp = urlsplit(seed.url), seed.url.startswith("ftp")
    login = seed.ftp_user or "anonymous" * is_ftp, seed.ftp_password or "guest" * is_ftp
    ssh = {"key": seed.ssh_key or "", "known_hosts": served.settings.get("SSH_KNOWN_HOSTS", "")}
    account, top = (
        Account(url.scheme, url.hostname, url.port, *login, **ssh),
        urls.path_bytes(seed.url),
    )
    try:
        for each in fetches:
            each.path = top.rstrip(b"/") + each.path
            if url.scheme == "file":
                running = each.run(FolderClient(top, (), Watchdog(30)))
            else:
                running = pool.run(each, account, Route(url.hostname, Tls()), 30)
            try:
                results.append(await running)
            except Refused as refusal:
                results.append(refusal)
    finally:
        pool.close_idle(0)
    return results


@pytest.mark.parametrize("folder", [b"sub/", b"gbk/"])
def test_a_listing_has_every_name_and_no_wrong_kind_or_size(fetch, files, folder):
    below = [name.removeprefix(folder) for name in files[1] if name.startswith(folder)]
    [listing] = fetch(TreeJob(b"/" + (folder if below else b"nothing/"), "dir", None))
    assert {entry.name for entry in listing.entries} == {n.partition(b"/")[0] for n in below}
    for entry in listing.entries:
        is_file = entry.name in below
        assert (entry.kind != "dir") is is_file
        has_no_sizes = files[0] in ("http.server", "caddy", "lighttpd")  # Or none that are exact.
        assert not is_file or entry.size == 1 or (has_no_sizes and entry.size is None)
    assert listing.problem is None


def test_an_empty_directory_is_no_fault(fetch):
    [empty] = fetch(TreeJob(b"/nothing/", "dir", None))
    assert (empty.entries, empty.problem, empty.path[-9:]) == ([], None, b"/nothing/")


def test_every_file_comes_whole(fetch, files):
    fetches = [TreeJob(b"/" + name, "file", Sink()) for name in files[1]]
    assert [file.size for file in fetch(*fetches)] == list(map(len, files[1].values()))
    assert [each.sink.buffer for each in fetches] == list(files[1].values())


def test_a_file_that_may_not_be_read_is_refused(fetch, files):
    result, after = fetch(
        TreeJob(b"/closed", "file", Sink()), TreeJob(b"/plain.txt", "file", Sink())
    )
    keeps_its_user = files[0] in ("nginx", "nginx-dav", "http.server", "pyftpdlib", "caddy")
    keeps_its_user |= files[0] in ("wsgidav", "folder")
    is_root = os.geteuid() == 0 and keeps_its_user
    assert (isinstance(result, FetchError), after.size) == (not is_root, 5)


def test_a_path_of_unknown_kind_is_found_out(fetch):
    results = fetch(TreeJob(b"/sub", None, Sink()), TreeJob(b"/plain.txt", None, Sink()))
    assert list(map(type, results)) == [Directory, File]


def test_a_missing_path_is_refused_and_the_connection_goes_on(fetch):
    missing = [TreeJob(b"/no", kind, Sink()) for kind in ("file", "dir", None)]
    *refusals, file = fetch(*missing, TreeJob(b"/plain.txt", "file", Sink()))
    assert ([refusal.status for refusal in refusals], file.size) == ([404] * 3, 5)


def test_a_missing_file_is_not_described(fetch):
    assert fetch(TreeJob(b"/no", "file", None))[0].status == 404


def test_a_file_is_described_and_seen_to_be_unchanged_without_a_download(fetch):
    known, sink = File(len(FILES[b"large.bin"]), MODIFIED), Sink()
    described, again = fetch(
        TreeJob(b"/large.bin", "file", None, wants_date=True),
        TreeJob(b"/large.bin", "file", sink, known=known),
    )
    assert (described, again.outcome, sink.size) == (known, "unchanged", 0)


@pytest.mark.parametrize("date", [MODIFIED, "2001-01-01T00:00:00Z"], ids=["same", "changed"])
def test_a_partial_file_ends_up_whole(served, fetch, monkeypatch, date):
    sink, start = Sink(), FILES[b"large.bin"][:1000] if date == MODIFIED else b"stale"
    if served.url.startswith(("http", "dav")):
        break_the_first_transfer(monkeypatch, is_changed=date != MODIFIED)
    else:
        asyncio.run(sink.write(start))
        sink.modified = date
    fetch(TreeJob(b"/large.bin", "file", sink))
    assert sink.buffer == FILES[b"large.bin"]


def break_the_first_transfer(monkeypatch, is_changed):
    """Over HTTP, a file resumes within one fetch."""
    read = Transfer._read

    async def read_a_part(transfer, *arguments, **named):
        monkeypatch.setattr(Transfer, "_read", read)
        await transfer._sink.write(b"stale" if is_changed else FILES[b"large.bin"][:1000])
        if is_changed:
            transfer._head.headers[b"etag"] = [b'"of an earlier version"']
        raise ConnectionResetError

    monkeypatch.setattr(Transfer, "_read", read_a_part)
