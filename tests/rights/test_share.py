"""On a real Samba, a reader sees what `smbclient` can read as that user, and no trace of more."""

import json
import os
import shutil
import signal
import time
from operator import itemgetter
from urllib.parse import quote, unquote

import pytest

from tests.support.ftp import write_tree
from tests.support.office import GROUPS, Office, Reader, start_page
from tests.support.processes import wait_for
from tests.support.site import prose

NAMES = [
    *(f"public/memo {n}.txt" for n in range(33)),
    *("hr/pay.txt", "hr/отпуска/2027.txt", "hr/board/minutes.txt"),
    *("finance/budget.txt", "finance/报告/audit.txt", "finance/large.txt"),
    "passage/known name.txt",
]


def lay_out(root):
    files = {name: f"report {prose(name, 12)}".encode() for name in NAMES}
    files["finance/large.txt"] += b" large" * 20_000
    office = Office(write_tree(root, files))
    office.give("hr", "hr")
    office.give("hr/board", "finance")  # Neither group gets through both.
    office.give("finance", "finance")
    office.give("passage", "staff", 0o710)  # It can be passed, and not listed.
    return office


def paths(urls):
    return {unquote(url).partition("/share/")[2] for url in urls}


@pytest.mark.slow
def test_hits_are_what_smbclient_reads_also_after_a_right_is_taken_away(crawl, ftp_root):
    def compare():
        truth = {user: office.read_by_smbclient(user, NAMES) for user in readers}
        found = {user: paths(reader.hits("report")) for user, reader in readers.items()}
        return truth if found == truth else None

    office = lay_out(ftp_root)
    with office.samba() as server:
        office.deny("eve", "finance/报告/audit.txt")
        crawl.run(office.seed(f"{server}/share/"))
        crawl.settings["REDIS_URL"] = "redis://127.0.0.1:1"  # Readers need none.
        page = start_page(crawl, "--read-only")
        assert f"sign in with their own accounts on {server}" in crawl.ui.log
        assert Reader(page).wait_for_index().hits("report") == set()
        readers = {user: Reader(page).sign_in(user) for user in ("ann", "bob", "eve")}
        before = compare()
        assert [len(own) for own in before.values()] == [36, 37, 36]

        office.deny("ann", "hr/pay.txt")
        office.set_groups(GROUPS | {"finance": ("eve",)})  # A connection keeps its old groups.
        (ftp_root / "public/memo 7.txt").unlink()
        taken_at = time.monotonic()
        wait_for(lambda: time.sleep(3) or len(readers["bob"].hits("report")) == 33, seconds=57)
        after = wait_for(compare, seconds=taken_at + 60 - time.monotonic())
        assert [len(own) for own in after.values()] == [34, 33, 35]

        os.killpg(office.smbd.pid, signal.SIGKILL)
        office.smbd.wait()
        answer = wait_for(lambda: (a := readers["ann"].get("search", q="report"))["troubles"] and a)
        assert (answer["hits"], answer["total"], answer["troubles"]) == ([], 0, {server: "away"})
        assert f"{server} does not answer" in readers["ann"].get("search", q="absent")["note"]


def test_no_answer_differs_from_that_of_a_share_without_the_closed_files(any_crawl, ftp_root):
    """The same questions are asked again once the closed files have been forgotten."""
    crawl = any_crawl
    copy = b"The canteen opens at noon."
    files = {
        "docs/canteen.txt": copy,
        "docs/hr/canteen copy.txt": copy,
        "docs/plans.txt": b"The merger of two printers.",
        "docs/hr/plans.txt": b"The merges are secret: layoffs at the zebra plant.",
        "news/a.txt": b"The news: cards, cares and carts.",
        "hr/carts.txt": b"carts",
        "hr/pay.txt": b"The zebra pay.",
    }
    office = Office(write_tree(ftp_root, files))
    for folder in ("hr", "docs/hr"):
        office.give(folder, "hr")

    def everything(reader):
        top = f"{server}/share/"
        queries = (
            "the",
            "zebra",
            "zebrra",
            "merges",
            "mergex",
            "the zebra",
            "canteen",
            "layoffs?",
            "carxs",
        )
        asked = [f"/api/v1/search?q={quote(words)}" for words in queries]
        asked += [f"/api/v1/search?q=the&under={each}" for each in ("hr", "HR", f"{top}hr/")]
        asked += [f"/api/v1/tree?url={top}{each}" for each in ("", "docs/", "hr/", "docs/hr/")]
        asked += ["/api/v1/tree", f"/api/v1/tree?url={server}/", "/api/v1/latest-changes"]
        asked += [f"/api/v1/tree?url={top}hr/pay.txt", "/api/v1/latest-changes?under=hr"]
        for route in ("/api/v1/records", "/api/v1/record-view", "/download"):
            asked += [f"{route}?url={top}hr/pay.txt", f"{route}?key={closed_key}"]
        answers = {path: reader.send(path) for path in asked}
        for path in asked[: len(queries)]:  # A rank goes by how common words are in all records.
            answers[path] = json.loads(answers[path][1])
            answers[path]["hits"].sort(key=itemgetter("url"))
        answers["v2"] = reader.send("/v2/search", {"query": "canteen zebra", "scrapeOptions": {}})
        answers["search"] = reader.tool("search", query="canteen zebrra")
        answers["read"] = reader.tool("read", url=f"{top}hr/pay.txt")
        answers["changes"] = reader.tool("changes")
        return answers

    with office.samba() as server:
        crawl.run(office.seed(f"{server}/share/"))
        write_tree(ftp_root, {"docs/hr/new.txt": b"The zebra", "news/b.txt": b"The latest."})
        crawl.command("recrawl")
        page = start_page(crawl, "--read-only")
        ann, bob = (Reader(page).sign_in(user).wait_for_index() for user in ("ann", "bob"))
        [closed_key] = (h["key"] for h in ann.get("search", q="pay")["hits"])
        assert ann.send(f"/download?key={closed_key}") == (200, files["hr/pay.txt"])
        assert "zebra" in ann.tool("read", url=f"{server}/share/hr/pay.txt")
        assert ann.get("search", q="zebrra")["read_as"] == {"zebrra": "zebra"}
        assert ann.get("search", q="canteen")["hits"][0]["copy_count"] == 1
        marks = [
            {e["name"]: e["change"] for e in each.get("tree", url=f"{server}/share/")["entries"]}
            for each in (ann, bob)
        ]
        assert marks == [
            {"docs": "changed", "hr": None, "news": "changed"},
            {"docs": None, "news": "changed"},
        ]
        cursor = json.loads(bob.tool("changes"))["changes"][0]["cursor"]
        assert not cursor.isdecimal()  # Its gaps would count the changes in between.
        assert len(json.loads(bob.tool("changes", since=cursor))["changes"]) == 3

        with_them = [everything(reader) for reader in (bob, Reader(page))]
        crawl.command("forget", "/hr/", "--yes")
        for reader, before in zip((bob, Reader(page)), with_them, strict=True):
            for question, answer in everything(reader.wait_for_index()).items():
                assert answer == before[question], question


def test_another_file_of_the_same_name_opens_nothing(crawl, ftp_root):
    files = {f"{user}/pay.txt": f"{user} earns 99".encode() for user in ("crawl", "ann")}
    files |= {f"{user}/.profile": b"# the same" for user in ("crawl", "ann")}
    office = Office(write_tree(ftp_root, files | {"crawl/own/a.txt": b"zebra", "ann/own/b": b""}))
    write_tree(ftp_root, {"all/draft.txt": b"zebra salaries", "all/menu.txt": b"zebra soup"})
    for name in files:
        os.utime(ftp_root / name, (1e9, 1e9))
    with office.samba(f"[home]\npath = {ftp_root}/%U\n") as server:
        crawl.run(office.seed(f"{server}/home/"), office.seed(f"{server}/share/all/"))
        shutil.copy(ftp_root / "ann/pay.txt", ftp_root / "ann/own/a.txt")
        (ftp_root / "all/draft.txt").write_text("zebra, and nothing that is secret")
        ann = Reader(start_page(crawl, "--read-only")).sign_in("ann").wait_for_index()
        assert ann.hits("earns") == set()
        hits = {hit["title"]: hit["snippet"] for hit in ann.get("search", q="zebra")["hits"]}
        # One that has been edited is found, and its earlier text is not shown.
        assert hits == {"menu.txt": "zebra soup", "draft.txt": ""}
        url = f"{server}/share/all/draft.txt"
        assert "salaries" not in f"{ann.get('records', url=url)} {ann.get('latest-changes')}"
        assert "edited" in ann.tool("read", url=url)
        assert ann.send(f"/download?url={url}")[0] == 404
