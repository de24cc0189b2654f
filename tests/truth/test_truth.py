"""Crawls a known world over every protocol, under every pair of options and events.

The quick form packs all pairs into a few crawls. TRUTH=pairs gives each pair a crawl of its own,
and TRUTH_SEED makes other worlds and packings. A new feature adds itself to OPTIONS or EVENTS.
"""

import gzip
import json
import os
import random
import threading
from contextlib import ExitStack
from itertools import combinations
from pathlib import Path
from urllib.parse import quote, unquote

import pytest
from warcio import ArchiveIterator

from tests.support import servers, trees
from tests.support.crawls import Driver, assert_clean
from tests.support.processes import wait_for
from tests.support.site import Site, prose
from tests.truth.world import CLOSED, DROPPED, PICTURE, SIGNED, Gate, World

OPTIONS = ("login", "proxy", "render", "requisites", "warc", "keep_html", "workers", "small Redis")
EVENTS = ("session ends", "503", "refusal", "new options", "pause", "drop", "recrawl")
EVENTS += ("new password", "unreadable", "forget")
SEED, FACTORS_A_CRAWL = os.environ.get("TRUTH_SEED", "0"), 9


def cases():
    factors, dice = OPTIONS + EVENTS, random.Random(SEED)
    if os.environ.get("TRUTH") == "pairs":
        yield from combinations(factors, 2)
        return
    left = set(combinations(factors, 2))
    while left:
        tries = [
            sorted(dice.sample(factors, FACTORS_A_CRAWL), key=factors.index) for _ in range(500)
        ]
        best = max(tries, key=lambda case: len(left.intersection(combinations(case, 2))))
        left -= set(combinations(best, 2))
        yield tuple(best)


@pytest.fixture(scope="module")
def real_servers():
    with ExitStack() as stack:
        (root := stack.enter_context(servers.public_folder()) / "root").mkdir()
        (root.parent / "dav").symlink_to(root)  # Each nginx needs a folder for its own files.
        started = {
            "ftp": trees.SERVERS["vsftpd"](root),
            "sftp": trees.openssh(root),
            "smb": trees.samba(root, guests=False),
            "index": trees.nginx(root),
            "dav": trees.nginx(root.parent / "dav", dav=True),
        }
        yield root, {name: stack.enter_context(server) for name, server in started.items()}


class Trial:
    """One world, its servers, and a crawl of all of them at once."""

    def __init__(self, case, real_servers, folder, stack):
        root, served = real_servers
        # A session can end only where there is one.
        self.case = {*case, *["login"] * bool({"session ends", "new password"} & set(case))}
        self.dice = random.Random(f"{SEED} {case}")
        self.world = world = World(root, prose([SEED, case], 1))
        self.elsewhere = stack.enter_context(Site(lambda _: world.files[SIGNED], "127.0.0.20"))
        self.gates, self.sites, self.urls = {}, {}, {}
        for number, name in enumerate(("web", "index", "dav"), 21):
            login = ("basic" if name == "dav" else "form") if "login" in self.case else None
            upstream = served.get(name, served["index"]).url
            gate = self.gates[name] = Gate(
                world, upstream, self.elsewhere.url, login, name == "web"
            )
            site = self.sites[name] = stack.enter_context(Site(gate, f"127.0.0.{number}"))
            self.urls[name] = site.url.replace("http", "dav" if name == "dav" else "http")
        self.urls |= {name: served[name].url for name in ("ftp", "sftp", "smb")}
        self.urls = {name: f"{url}/{world.name}/" for name, url in self.urls.items()}
        self.logins = {name: served[name].options for name in ("sftp", "smb")}
        redis = stack.enter_context(servers.Redis(folder, "--save", ""))
        if "small Redis" in case:
            redis.crowd()
        self.crawl = stack.enter_context(Driver(folder, redis.url))
        self.crawl.settings |= served["sftp"].settings
        scheme = self.dice.choice(["http", "socks5"])
        self.proxy = stack.enter_context(servers.proxy(scheme, folder)) if "proxy" in case else None
        self.flags = "--workers", 2 if "workers" in case else 1
        self.summary = ""

    def seeds(self, user="ann", **more):
        for name, url in self.urls.items():
            seed = {"url": url, "warc": "warc" in self.case, **self.logins.get(name, {}), **more}
            if self.proxy and name != "smb":
                seed["proxy"] = self.proxy
            if name == "web":
                seed |= {option: option in self.case for option in ("requisites", "keep_html")}
                seed["render"] = "auto" if "render" in self.case else "never"
            seed["tree"] = name == "index"
            if user and (gate := self.gates.get(name)) and gate.login:
                login = {"user": user, "password": gate.password}
                seed |= login if name == "dav" else {"login_url": "/login", "login_fields": login}
            yield json.dumps(seed)

    def run(self, *args, meanwhile=None):
        running = self.crawl.start(*args, *self.flags)
        if meanwhile:
            meanwhile()
        assert running.wait(150) == 0, running.log
        self.summary = running.log
        assert_clean((self.crawl.folder / "crawl-data/workers.log").read_text())

    def run_with_events(self, *args):
        arrived, go_on = threading.Event(), threading.Event()
        for gate in self.gates.values():
            if "session ends" in self.case:
                gate.after(self.dice.randint(2, 9), gate.end_sessions)
            if "503" in self.case:
                gate.after(self.dice.randint(2, 9), gate.be_busy)
        if "pause" in self.case:
            self.gates["index"].after(2, lambda: (arrived.set(), go_on.wait(50)))

        def pause():
            wait_for(arrived.is_set)
            self.crawl.command("pause", self.urls["index"])
            go_on.set()
            wait_for(lambda: not self.crawl.frontier.tally().leased)
            before = len(self.sites["index"].hits)
            assert "paused" in self.crawl.command("seeds")
            assert len(self.sites["index"].hits) == before
            self.crawl.command("resume")

        self.run(*args, meanwhile=pause if "pause" in self.case else None)

    def refuse(self, is_closed, mode=0):
        (self.world.folder / CLOSED).chmod(mode if is_closed else 0o755)
        for gate in self.gates.values():
            gate.is_closed = is_closed

    def change_passwords(self):
        """A pass then keeps every record, counts it, and tries each password twice at most."""
        right = {gate: gate.password for gate in self.gates.values()}
        for gate in right:
            gate.password, gate.refusals = "another", 0
            gate.end_sessions()
        self.run("recrawl", *(self.urls[name] for name in self.gates))
        assert "0 new, 0 changed, 0 gone" in self.summary
        assert all(event["failed"] for event in self.crawl.events()[-len(right) :])
        for gate, password in right.items():
            assert 1 <= gate.refusals <= 2
            gate.password = password
        self.crawl.command("retry")
        self.run("run")

    def forget(self):
        """A seed comes back whole when it is given again."""
        name = self.dice.choice(list(self.urls))
        self.crawl.command("forget", self.urls[name], "--yes")
        assert not [url for url in self.records() if url.startswith(self.urls[name])]
        self.run("run", dict(zip(self.urls, self.seeds(), strict=True))[name])

    def records(self):
        return {unquote(record["url"]): record for record in self.crawl.records()}

    def assert_stored_right(self, without=()):
        """Every file and page is there, but for the directories that are named."""
        records, world, right = self.records(), self.world, set()
        for name, top in self.urls.items():
            for path, data in world.files.items():
                if path.startswith(without) or (name, path) == ("web", SIGNED):
                    continue
                record = records.get(top + path, {})
                assert record.get("kind") == "file", (top + path, record, self.summary)
                assert Path(record["path"]).read_bytes() == data, record["url"]
                assert world.texts.get(path, "") in (record["content"] or ""), record["url"]
                assert record["change"] != "gone", record["url"]
                right.add(top + path)
        for folder, text in world.pages.items():
            if not folder.startswith(without):
                record = records[self.urls["web"] + folder]
                assert (text in record["content"], record["change"] != "gone") == (True, True)
                if "keep_html" in self.case:
                    assert Path(record["path"]).read_text() == world.html(folder)
        app, logo = (records.get(self.urls["web"] + name) for name in ("app", "logo.png"))
        if "render" in self.case:
            assert app["content"] == prose("api")
        else:
            assert "looked empty without scripts" in self.summary
        assert (logo and Path(logo["path"]).read_bytes()) == (
            PICTURE if "requisites" in self.case else None
        )
        files = {url for url, r in records.items() if r["kind"] == "file" and r["change"] != "gone"}
        assert files - right <= {self.urls["web"] + "logo.png"}
        failed = {url for url, record in records.items() if record["kind"] == "failure"}
        assert failed == {f"{top}{CLOSED}/" for top in self.urls.values() if CLOSED in without}
        assert f" {len(self.crawl.records('failure'))} failures" in self.summary, self.summary

    def assert_changes_are(self, edits):
        found = {unquote(r["url"]): r["change"] for r in self.crawl.export("--changed")}
        tops = self.urls.values()
        expected = {top + path: change for change, path in edits.items() for top in tops}
        # These two pages list the new file and the deleted one.
        pages = {
            self.urls["web"] + path[: path.rfind("/") + 1]
            for path in map(edits.get, ("new", "gone"))
        }
        assert found == expected | dict.fromkeys(pages, "changed")

    def assert_archived_right(self):
        """The newest capture of each file has its bytes, and over HTTP its server's headers."""
        newest = {}
        for path in (self.crawl.folder / "crawl-data/warc").iterdir():
            with path.open("rb") as file:
                for record in ArchiveIterator(file):
                    if record.rec_type in ("response", "resource"):
                        url, date = map(record.rec_headers.get, ("WARC-Target-URI", "WARC-Date"))
                        capture = date, record.raw_stream.read(), record.http_headers
                        is_file = not capture[2] or capture[2].get_statuscode() == "200"
                        if is_file and date >= newest.get(url, ("",))[0]:
                            newest[url] = capture
        for name in self.urls.keys() - {"web"}:
            for path, data in self.world.files.items():
                _, body, headers = newest[self.urls[name].replace("dav:", "http:") + quote(path)]
                assert body == data, (name, path)
                assert name not in self.gates or headers.get("Server")

    def assert_no_harm(self):
        sites = self.sites | {"elsewhere": self.elsewhere}
        archives = (self.crawl.folder / "crawl-data").glob("warc/*.gz")
        kept = b"".join(gzip.decompress(path.read_bytes()) for path in archives)
        kept += b"".join(p.read_bytes() for p in self.crawl.folder.glob("crawl-data/crawl.sqlite*"))
        for name, gate in self.gates.items():
            assert gate.violations == []
            others = (hit for other in sites if other != name for hit in sites[other].hits)
            seen = "".join(f"{hit.target} {hit.headers} {hit.body}" for hit in others)
            assert not [s for s in gate.secrets if s in seen or s.encode() in kept]
        if self.proxy:
            assert {h.client for site in sites.values() for h in site.hits} == {
                servers.PROXY_ADDRESS
            }


@pytest.mark.parametrize("case", list(cases()), ids="+".join)
def test_all_is_stored_right_or_counted_and_no_server_is_harmed(
    case, real_servers, tmp_path, stack
):
    trial = Trial(case, real_servers, tmp_path, stack)
    crawl, without = trial.crawl, ()
    if "drop" in case:
        crawl.command(
            "seed", next(trial.seeds("bob", depth=1) if "new options" in case else trial.seeds())
        )
        crawl.command("drop", f"/{DROPPED}/")
        without += (DROPPED,)
    if "refusal" in case:
        trial.refuse(True)
        without += (CLOSED,)
    if "new options" in case:
        trial.run("run", *trial.seeds("bob", depth=1))
        assert "too deep" in trial.summary
        for gate in trial.gates.values():
            gate.readers.clear()

    trial.run_with_events("run", *trial.seeds())
    trial.assert_stored_right(without)
    assert all(gate.readers <= {"ann", None} for gate in trial.gates.values())
    if "drop" in case:
        assert "links dropped" in trial.summary
        assert not [h for site in trial.sites.values() for h in site.hits if DROPPED in h.path]
    if without:
        trial.refuse(False)
        crawl.command("retry")
        trial.run("run")
        trial.assert_stored_right()

    if "unreadable" in case:  # It can be entered, and not listed.
        trial.refuse(True, 0o711)
        trial.run("recrawl")
        assert " 0 changed, 0 gone" in trial.summary
        assert all(event["failed"] for event in crawl.events()[-len(trial.urls) :])
        trial.refuse(False)
        crawl.command("retry")
        trial.run("run")
    if "new password" in case:
        trial.change_passwords()
    if "forget" in case:
        trial.forget()
    if {"unreadable", "new password", "forget"} & set(case):
        trial.assert_stored_right()
    if "recrawl" in case:
        edits = trial.world.edit()
        trial.refuse("refusal" in case)
        trial.run_with_events("recrawl")
        trial.assert_changes_are(edits)
        trial.refuse(False)
        trial.run("recrawl")
        assert "0 new, 0 changed, 0 gone" in trial.summary
        assert not any(event["changed"] or event["gone"] for event in crawl.events()[-6:])
        trial.assert_stored_right()
    if "warc" in case:
        trial.assert_archived_right()
    if "login" in trial.case and "new options" in case:
        trial.gates["web"].login = None  # So the links that act are in sight.
        trial.run("run", next(trial.seeds(user=None)))
    trial.assert_no_harm()
