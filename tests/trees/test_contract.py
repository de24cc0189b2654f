"""What every tree client must do. To test a new one, add its server to SERVERS."""

import asyncio
import os
from functools import partial
from urllib.parse import urlsplit

import pytest

from crawler.net.route import Route
from crawler.net.sinks import Sink
from crawler.net.tls import Tls
from crawler.trees.client import Account, Refused
from crawler.trees.fetch import Directory, Fetch, File
from crawler.trees.pool import Pool
from tests.support import ftp
from tests.support.servers import public_folder

# Each takes a folder, and is a context manager that gives the URL at which it is served.
SERVERS = {name: partial(ftp.ftp_server, name) for name in ftp.SERVERS}

FILES = {
    b"plain.txt": b"hello",
    b"empty": b"",
    b"large.bin": bytes(range(256)) * 5000,
    b"sub/ two  spaces #1?.txt": b"a",
    b"sub/[a]*": b"b",
    b"sub/.hidden": b"c",
    "sub/目录/отчёт".encode(): b"d",
}
MODIFIED, MODIFIED_SECONDS = "2020-02-03T04:05:06Z", 1580702706


@pytest.fixture(scope="module", params=SERVERS)
def fetch(request):
    """Runs fetches in turn on one pool. Returns their results, with a Refused in place of one."""
    with public_folder() as folder:
        root = ftp.write_tree(folder / "root", FILES)
        os.utime(root / "large.bin", (MODIFIED_SECONDS, MODIFIED_SECONDS))
        (root / "nothing").mkdir()
        with SERVERS[request.param](root) as url:
            yield lambda *fetches: asyncio.run(run(urlsplit(url), fetches))


async def run(url, fetches):
    login = url.username or "anonymous", url.password or "guest"
    account, results = Account(url.scheme, url.hostname, url.port, *login), []
    pool = Pool()
    try:
        for each in fetches:
            try:
                results.append(
                    await pool.run(each, account, Route(url.hostname, Tls()), timeout=30)
                )
            except Refused as refusal:
                results.append(refusal)
    finally:
        pool.close_idle(0)
    return results


def test_a_listing_has_every_name_with_its_kind_and_size(fetch):
    sub, empty = fetch(Fetch(b"/sub/", "dir", None), Fetch(b"/nothing/", "dir", None))
    assert {(e.name, e.kind, e.size if e.kind == "file" else None) for e in sub.entries} == {
        (b" two  spaces #1?.txt", "file", 1),
        (b"[a]*", "file", 1),
        (b".hidden", "file", 1),
        ("目录".encode(), "dir", None),
    }
    assert (sub.path, sub.problem, empty.entries) == (b"/sub/", None, [])


def test_every_file_comes_whole(fetch):
    fetches = [Fetch(b"/" + name, "file", Sink()) for name in FILES]
    assert [file.size for file in fetch(*fetches)] == list(map(len, FILES.values()))
    assert [each.sink.buffer for each in fetches] == list(FILES.values())


def test_a_path_of_unknown_kind_is_found_out(fetch):
    results = fetch(Fetch(b"/sub", None, Sink()), Fetch(b"/plain.txt", None, Sink()))
    assert list(map(type, results)) == [Directory, File]


def test_a_missing_path_is_refused_and_the_connection_goes_on(fetch):
    missing = [Fetch(b"/no", kind, Sink()) for kind in ("file", "dir", None)]
    *refusals, file = fetch(*missing, Fetch(b"/plain.txt", "file", Sink()))
    assert ([refusal.status for refusal in refusals], file.size) == ([404] * 3, 5)


def test_a_missing_file_is_not_described(fetch):
    assert fetch(Fetch(b"/no", "file", None))[0].status == 404


def test_a_file_is_described_and_seen_to_be_unchanged_without_a_download(fetch):
    known, sink = File(len(FILES[b"large.bin"]), MODIFIED), Sink()
    described, again = fetch(
        Fetch(b"/large.bin", "file", None, wants_date=True),
        Fetch(b"/large.bin", "file", sink, known=known),
    )
    assert (described, again.outcome, sink.size) == (known, "unchanged", 0)


@pytest.mark.parametrize("date", [MODIFIED, "2001-01-01T00:00:00Z"], ids=["same", "changed"])
def test_a_partial_file_ends_up_whole(fetch, date):
    sink = Sink()
    asyncio.run(sink.write(FILES[b"large.bin"][:1000] if date == MODIFIED else b"stale"))
    sink.modified = date
    fetch(Fetch(b"/large.bin", "file", sink))
    assert sink.buffer == FILES[b"large.bin"]
