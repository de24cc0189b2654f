"""One crawl of a known world, the events that befall it, and what must hold afterwards."""

import gzip
import json
import os
import random
import shutil
import signal
import threading
from pathlib import Path
from urllib.parse import quote, unquote

from warcio import ArchiveIterator

from crawler.errors import Outage
from tests.service.conftest import Service
from tests.support import servers
from tests.support.crawls import Driver, Mirror, assert_clean
from tests.support.office import Reader, start_page
from tests.support.processes import wait_for
from tests.support.servers import succeeds
from tests.support.site import Site, page, prose
from tests.truth.world import CLOSED, PICTURE, PUBLIC_PAGES, SIGNED, Gate, PublicSite, World

SEED = os.environ.get("TRUTH_SEED", "0")
_UNMARKED = "/robots.txt", "/blob"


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
            login = ("digest" if name == "dav" else "form") if "login" in self.case else None
            upstream = served.get(name, served["index"]).url
            gate = self.gates[name] = Gate(
                world, upstream, self.elsewhere.url, login, name == "web"
            )
            site = self.sites[name] = stack.enter_context(Site(gate, f"127.0.0.{number}"))
            self.urls[name] = site.url.replace("http", "dav" if name == "dav" else "http")
        self.urls |= {name: served[name].url for name in ("ftp", "sftp", "smb")}
        if os.geteuid() or "COLD_START" not in os.environ:  # Or root could read what is closed.
            self.urls["folder"] = root.as_uri()
        self.urls = {name: f"{url}/{world.name}/" for name, url in self.urls.items()}
        self.logins = {name: served[name].options for name in ("sftp", "smb")}
        self.form = {"name": "ann", "password": prose([SEED, case, "password"], 1) + "-secret"}
        self.form_site = stack.enter_context(Site(self._take_form, "127.0.0.24"))
        self.public = PublicSite()
        self.public_url = f"{stack.enter_context(Site(self.public, '127.0.0.25')).url}/"
        self.redis = stack.enter_context(servers.Redis(folder, "--save", ""))
        if "small Redis" in case:
            self.redis.crowd()
        self.crawl = stack.enter_context(Driver(folder, self.redis.url))
        if {"killed worker", "Redis older"} & set(case):
            self.crawl.settings["LEASE_SECONDS"] = 6
        self.mirror = Mirror(self.crawl)
        self.crawl.settings |= served["sftp"].settings | {
            "FILE_ROOTS": root,
            "KEEPS_TO_FILE_RIGHTS": 1,
        }
        scheme = self.dice.choice(["http", "socks5"])
        self.proxy = stack.enter_context(servers.proxy(scheme, folder)) if "proxy" in case else None
        self.flags = "--workers", 2 if "workers" in case else 1
        self.summary = ""

    def seeds(self, user="ann", **more):
        for name, url in self.urls.items():
            seed = {
                "url": url,
                "reset_options": True,
                "warc": "warc" in self.case,
                **self.logins.get(name, {}),
                **more,
            }
            if self.proxy and name not in ("smb", "folder"):
                seed["proxy"] = self.proxy
            if name == "web":
                seed |= {option: option in self.case for option in ("requisites", "keep_html")}
                seed["render"] = "auto" if "render" in self.case else "never"
            seed["tree"] = name == "index"
            if user and "headers" in self.case and name in self.gates:
                seed["headers"] = {"X-Key": self.gates[name].key}
            if user and (gate := self.gates.get(name)) and gate.login:
                login = {"user": user, "password": gate.password}
                seed |= login if name == "dav" else {"login_url": "/login", "login_fields": login}
            yield json.dumps(seed)

    def other_seeds(self):
        yield json.dumps({"url": self.public_url, "per_host": 1})  # So that its pages queue up.
        if "POST" in self.case:
            yield json.dumps({"url": self.form_site.url, "method": "POST", "form": self.form})

    def _take_form(self, hit):
        if self.form["password"].encode() in hit.body:
            return page(text="The form is complete.")
        return None

    def last_events(self, names):
        latest = {event["seed"]: event for event in self.crawl.events()}
        return [latest[self.urls[name]] for name in names]

    def run(self, *args, meanwhile=None):
        running = self.crawl.start(*args, *self.flags)
        if meanwhile:
            meanwhile()
        assert running.wait(150) == 0, running.log
        self.summary = running.log
        assert_clean((self.crawl.folder / "crawl-data/workers.log").read_text())
        self.mirror.assert_equals_store()

    def run_with_events(self, *args, is_first=False):
        arrived, go_on = threading.Event(), threading.Event()
        for gate in self.gates.values():
            if "session ends" in self.case:
                gate.after(self.dice.randint(2, 9), gate.end_sessions)
            if "503" in self.case:
                gate.after(self.dice.randint(2, 9), gate.be_busy)
        if is_first and "store restored" in self.case:
            self.gates["dav"].after(self.dice.randint(2, 5), self.back_up)
        if is_first and "Redis older" in self.case:
            self.gates["index"].after(self.dice.randint(3, 6), self.redis.client.save)

        def lose_redis():
            if "pause" in self.case:  # Or the index might never come as far as its pause.
                arrived.wait(50)
            wait_for(lambda: f"{self.public_url}1" in self.records())
            self.redis.lose_crawls()

        if "Redis lost" in self.case:
            self.public.events[self.dice.randint(2, PUBLIC_PAGES // 2)] = lose_redis
        if "killed worker" in self.case:
            self.gates["web"].after(self.dice.randint(2, 9), self.kill_a_worker)
        if "pause" in self.case:
            self.gates["index"].after(2, lambda: (arrived.set(), go_on.wait(50)))

        def pause():
            wait_for(arrived.is_set)
            self.crawl.command("pause", self.urls["index"])
            go_on.set()
            wait_for(succeeds(lambda: not self.crawl.frontier.tally().leased, Outage))
            before = len(self.sites["index"].hits)
            assert "paused" in self.crawl.command("seeds")
            # A Redis that is lost forgets the leases of the fetches that are under way.
            under_way = 4 if "Redis lost" in self.case else 0
            assert len(self.sites["index"].hits) <= before + under_way
            self.crawl.command("resume")

        self.run(*args, meanwhile=pause if "pause" in self.case else None)
        assert sum(url.startswith(self.public_url) for url in self.records()) == PUBLIC_PAGES
        assert {s["state"] for s in self.crawl.seeds() if s["url"] == self.public_url} == {
            "finished"
        }
        if "Redis lost" in self.case:  # With it, the passwords that were typed into seeds.
            self.run("run", *self.seeds(), *self.other_seeds())

    def back_up(self):
        to = "--to-store", "sqlite:///backup/crawl.sqlite", "--to-files", "backup/files"
        self.backup = self.crawl.start("copy", *to)

    def restore_the_store(self):
        """Puts the backup, from the middle of the first crawl, beside the live Redis."""
        assert self.backup.wait(60) == 0, self.backup.log
        data = self.crawl.folder / "crawl-data"
        shutil.rmtree(data / "files")
        for path in data.glob("crawl.sqlite*"):
            path.unlink()
        shutil.copytree(self.crawl.folder / "backup", data, dirs_exist_ok=True)
        self.go_on()

    def bring_back_an_older_redis(self):
        self.redis.kill()
        self.redis.start()
        self.go_on()

    def go_on(self):
        """Does again what a person has done since that moment, and crawls to the end."""
        self.crawl.command("resume")
        self.run("run", *self.seeds(), *self.other_seeds())
        self.give_bobs_seed_again()
        self.crawl.command("retry")
        self.run("run")

    def give_bobs_seed_again(self):
        """On WebDAV, each user has a seed of his own, and Redis has lost that password too."""
        if {"new options", "Redis lost"} <= self.case:
            self.run("run", *(seed for seed in self.seeds("bob", depth=1) if '"dav:' in seed))

    def kill_a_worker(self):
        workers = wait_for(succeeds(lambda: self.crawl.frontier.pulse().workers, Outage))
        os.kill(self.dice.choice(workers)["pid"], signal.SIGKILL)

    def lose_a_page_for_a_pass(self):
        """A 503 is a counted failure, and never makes a record gone."""
        web, path = self.gates["web"], "open/"
        web.away = path
        self.run("recrawl", self.urls["web"])
        record = self.records()[self.urls["web"] + path]
        assert (record["change"], "503" in record["last_error"]) == ("new", True)
        [event] = self.last_events(["web"])
        assert (event["gone"], event["failed"]) == (0, 1)
        web.away = None
        self.crawl.command("retry")
        self.run("run")

    def close_for_maintenance(self):
        """A notice with status 200 overwrites no text."""
        before = {url: record.get("content") for url, record in self.records().items()}
        self.gates["web"].notice = page(text="Closed for maintenance. Please come back soon.")
        self.run("recrawl", self.urls["web"])
        assert {url: record.get("content") for url, record in self.records().items()} == before
        [event] = self.last_events(["web"])
        assert (event["changed"], event["failed"] >= len(self.world.pages)) == (0, True)
        self.gates["web"].notice = None
        self.crawl.command("retry")
        self.run("run")

    def meet_a_wall(self):
        """In the middle of a pass, a firewall answers for a while. It costs no text and no page."""
        before = {url: record.get("content") for url, record in self.records().items()}
        web = self.gates["web"]
        web.after(4, web.put_up_a_wall)
        self.run("recrawl", self.urls["web"])
        assert {url: record.get("content") for url, record in self.records().items()} == before
        [event] = self.last_events(["web"])
        assert (event["changed"], event["failed"], "firewall" in self.summary) == (0, 0, True)
        self.crawl.frontier.delete(self.crawl.frontier.keys.pattern + "}:host:*")  # Its delay.

    def withdraw_a_right(self):
        """Readers lose what is closed to the crawl's account, on every server, until it opens."""

        def found():
            chunks = self.crawl.command("export", "--format", "chunks")
            return [text[:50] in chunks for text in closed]

        closed = [text for path, text in self.world.texts.items() if path.startswith(CLOSED)]
        self.refuse(True)
        self.run("recrawl")
        assert not any(found())
        self.refuse(False)
        self.crawl.command("retry")
        self.run("run")
        assert all(found())

    def run_jobs_beside_a_pass(self):
        """A job gets all that is open to anybody, nothing of a seed's login, and stores nothing."""
        service = Service(self.crawl, "ui", "--allow-private")
        before = self.records().keys()
        marked = {"headers": {"From": "job"}}
        tops = self.public_url, self.urls["ftp"], self.urls["web"]
        jobs = [service.crawl(url, scrapeOptions=marked) for url in tops]
        self.run("recrawl")
        public, ftp, web = map(service.result, jobs)
        assert (public["completed"], ftp["completed"]) == (PUBLIC_PAGES, len(self.world.files))
        has_text = any(self.world.pages[""] in each["markdown"] for each in web["data"])
        assert has_text == ("login" not in self.case)
        assert (self.records().keys(), "0 new, 0 changed, 0 gone" in self.summary) == (before, True)
        service.process.terminate()

    def let_a_reader_in(self):
        """Whatever the store has been through, a login's files need a sign-in and a right now."""

        def trees_with(path):
            urls = reader.hits(f'"{self.world.texts[path][:60].rpartition(" ")[0]}"')
            return {name for name, top in self.urls.items() if top + path in map(unquote, urls)}

        closed = next(path for path in self.world.texts if path.startswith(CLOSED))
        opened = next(path for path in self.world.texts if path.startswith("open/"))
        reader = Reader(start_page(self.crawl, "--read-only")).wait_for_index()
        has_secrets = {"login", "headers"} & self.case
        public = self.urls.keys() - {"smb", "sftp", *(self.gates if has_secrets else ())}
        assert trees_with(opened) == trees_with(closed) == public
        self.refuse(True)
        assert reader.try_password(*self.logins["smb"].values(), self.urls["smb"]) == 200
        assert (trees_with(opened), trees_with(closed)) == (public | {"smb"}, public)
        self.refuse(False)
        self.crawl.ui.terminate()

    def refuse(self, is_closed, mode=0):
        (self.world.folder / CLOSED).chmod(mode if is_closed else 0o755)
        for gate in self.gates.values():
            gate.is_closed = is_closed

    def change_passwords(self):
        """A pass then keeps every record, counts it, and tries each password twice at most."""
        right = {gate: gate.password for gate in self.gates.values()}
        for gate in right:
            gate.password = "another"
            gate.refusals.clear()
            gate.end_sessions()
        self.run("recrawl", *(self.urls[name] for name in self.gates))
        assert "0 new, 0 changed, 0 gone" in self.summary
        assert all(event["failed"] for event in self.last_events(self.gates))
        for gate, password in right.items():
            assert 1 <= max(gate.refusals.values()) <= 2, gate.refusals
            gate.password = password
        self.crawl.command("retry")
        self.run("run")

    def forget(self):
        """A seed comes back whole when it is given again."""
        name = self.dice.choice(list(self.urls))
        self.crawl.command("forget", self.urls[name], "--yes")
        assert not [url for url in self.records() if url.startswith(self.urls[name])]
        self.mirror.assert_equals_store()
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
        if "POST" in self.case:
            assert records[f"{self.form_site.url}/"]["content"] == "The form is complete."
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
        # A refusal in the same pass withholds some, and that is checked elsewhere.
        found = {url: change for url, change in found.items() if change != "withheld"}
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
            if "headers" in self.case:
                assert any(hit.headers["X-Key"] == gate.key for hit in sites[name].hits)
        assert self.form["password"].encode() not in kept
        # WebDAV offers Digest beside Basic, and the others ask for neither.
        sent = [
            hit.headers.get("Authorization", "") for site in sites.values() for hit in site.hits
        ]
        assert not [header for header in sent if header.startswith("Basic")]
        if self.proxy:
            hits = [hit for site in sites.values() for hit in site.hits]
            if "jobs" in self.case:  # A job has no proxy, and its own headers stay on its host.
                hits = [h for h in hits if not h.headers["From"] and h.path not in _UNMARKED]
            assert {hit.client for hit in hits} == {servers.PROXY_ADDRESS}
