"""What real servers will not do on demand."""

import random
from collections import Counter

import pytest

from tests.support.ftp import Scripted, stored_bytes
from tests.support.processes import wait_for

DATA = random.Random(1).randbytes(100_000)
BREAKS = {
    "426": lambda session: session.send(DATA[:40_000], "426 aborted"),
    "no 226": lambda session: session.send(DATA[:40_000], None) and session.hang_up(),
    "short": lambda session: session.send(DATA[:40_000]),
    "stall": lambda session: session.send(DATA[:40_000], None, lambda: session.rfile.read(1)),
}


def test_an_iis_listing_is_walked(crawl):
    listing = (
        b"11-08-21  09:46PM                    3 a b\r\n"
        b"11-08-21  09:46AM       <DIR>          sub dir\r\n"
        b"what is this line\r\n"
    )
    with Scripted({"a b": b"abc"}, listing) as server:
        records = crawl.run(server.url)
    assert stored_bytes(records["/a%20b"]) == b"abc"
    assert ("CWD", "/sub dir/") in server.commands
    assert "what is this line" in records["/"]["error"]


@pytest.mark.parametrize("kind", BREAKS)
def test_a_broken_transfer_resumes_and_is_never_stored_as_whole(crawl, kind):
    tries = Counter()

    def script(session, verb, name):
        tries[name] += verb == "RETR"
        if verb == "REST" and tries["/always"] and tries["last"]:
            return session.say("502 no resuming")
        tries["last"] = name == "/always" if verb == "MDTM" else tries["last"]
        return verb == "RETR" and (name == "/always" or tries[name] == 1) and BREAKS[kind](session)

    with Scripted({"once": DATA, "always": DATA}, script=script) as server:
        records = crawl.run(server.url, "--per-host", 1, "-s", "DOWNLOAD_TIMEOUT=2")
    assert stored_bytes(records["/once"]) == DATA
    assert ("REST", "40000") in server.commands
    assert records["/always"]["kind"] == "failure"
    assert not list((crawl.folder / "crawl-data/spool").iterdir())


def test_a_file_that_changed_since_it_was_listed_is_fetched(crawl):
    listing = (
        b"-rw-r--r-- 1 0 0 5 Jan  2  2020 grown\r\n-rw-r--r-- 1 0 0 500 Jan  2  2020 shrunk\r\n"
    )
    with Scripted({"grown": b"x" * 50, "shrunk": b"y" * 50}, listing) as server:
        records = crawl.run(server.url)
    assert [records[path]["size"] for path in ("/grown", "/shrunk")] == [50, 50]


def test_a_wrong_password_fails_once(crawl):
    def script(session, verb, _):
        return verb == "PASS" and session.say("530 Login incorrect.")

    with Scripted({}, script=script) as server:
        seeds = [server.url.replace("//", "//me:wrong@") + f"/{n}/" for n in range(5)]
        records = crawl.run(*seeds, "--per-host", 1)
    assert {record["error"] for record in records.values()} == {
        "FTP login refused: 530 Login incorrect."
    }
    assert server.count("PASS") == 1


def test_530_with_a_limit_in_its_text_is_waited_out_and_idle_connections_close(crawl):
    refusals = iter([True] * 2)

    def script(session, verb, _):
        crowded = verb == "PASS" and next(refusals, False)
        return crowded and session.say("530 Sorry, the maximum number of clients is connected")

    with Scripted({"a": b"a"}, script=script) as server:
        crawl.add_workers(1, "-s", "RETRY_TIMES=0")
        crawl.push(server.url)
        assert crawl.wait_until_drained()["/a"]["kind"] == "file"
        wait_for(lambda: not server.sessions, "idle connections to close")


def test_a_line_break_never_reaches_a_command(crawl, serve):
    with Scripted({}) as server:
        site = serve({"/": f'<a href="{server.url}/a%0D%0ADELE%20b">x</a>'})
        records = crawl.run(site.url, "--scope", "any")
    assert "line break" in records["/a%0D%0ADELE%20b"]["error"]
    assert "DELE" not in str(server.commands)


def test_a_slow_file_does_not_hold_up_the_rest_of_its_batch(crawl):
    files = {f"{n:03}": b"%d" % n for n in range(200)}

    def script(session, verb, name):
        if (verb, name) == ("RETR", "/100"):
            wait_for(lambda: server.count("RETR") == len(files), "all the other files")

    with Scripted(files, script=script) as server:
        records = crawl.run(server.url, "--per-host", 2)
    assert {path[1:]: stored_bytes(record) for path, record in records.items()} == files
    assert server.count("RETR") == len(files)


def test_small_files_keep_to_per_host_over_all_workers(crawl):
    files, sending, at_once = {f"{n:03}": b"%d" % n for n in range(400)}, set(), []

    def script(session, verb, name):
        if verb != "RETR":
            return False
        sending.add(name)
        at_once.append(len(sending))
        return session.send(files[name[1:]], before_closing=lambda: sending.remove(name))

    with Scripted(files, script=script) as server:
        records = crawl.run(server.url, "--per-host", 2, "--workers", 3)
    assert len(records) == len(at_once) == len(files)
    assert max(at_once) <= 2
