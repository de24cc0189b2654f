"""A crawl, driven as a user drives it: by commands, worker processes and Redis."""

import json
import os
import re
import secrets
import subprocess
import sys
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

from crawler import Crawl, CrawlerError
from crawler import settings as defaults
from crawler.config import Config
from crawler.errors import Outage
from crawler.frontier.commands import as_dict, command
from crawler.frontier.crawl import Frontier
from crawler.store.records import Store
from tests.support.processes import ROOT, Process, wait_for
from tests.support.servers import succeeds


def clean_environment():
    """Without the developer's own settings or proxies, and with deprecation warnings shown."""
    ours = defaults.OWN | defaults.SITES
    kept = {
        k: v
        for k, v in os.environ.items()
        if k not in (*ours, "CRAWLER_CHECKOUT") and "proxy" not in k.lower()
    }
    return kept | {"PYTHONWARNINGS": "default"}


def assert_clean(log):
    complaint = re.search(r"Traceback|/crawler/[\w/]+\.py:\d+: \w*Deprecation", log)
    assert not complaint, log[complaint.start() :][:2500]


class Driver(ExitStack):
    def __init__(self, folder, redis_url):
        super().__init__()
        self.folder, self.workers = folder, []
        self.settings = {
            "REDIS_URL": redis_url,
            "CRAWL_DIR": str(folder / "crawl-data"),
            "CRAWL_NAME": f"test-{secrets.token_hex(4)}",
            "DOWNLOAD_DELAY": "0",
        }
        self._frontier = None

    @property
    def environment(self):
        return clean_environment() | {k: str(v) for k, v in self.settings.items() if v is not None}

    @property
    def frontier(self):
        if self._frontier is None:
            self._frontier = Frontier(Config.load(self.settings)).open()
            self.callback(self._frontier.redis.close)
        return self._frontier

    def command(self, *args, status=0, **options):
        done = subprocess.run(
            [sys.executable, "-m", "crawler", *map(str, args)],
            **{"env": self.environment, "cwd": self.folder, "input": ""} | options,
            capture_output=True,
            text=True,
            timeout=170,
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr if status else done.stdout

    def start(self, *args, cwd=None, module="crawler", **options):
        log = self.folder / f"process-{secrets.token_hex(4)}.log"
        command = [sys.executable, "-m", module, *args]
        process = Process(command, log, env=self.environment, cwd=cwd or self.folder, **options)
        return self.enter_context(process)

    def run(self, *args):
        """`crawler run` to its end. Returns the records by path."""
        self.command("run", *args)
        log = self.folder / self.settings["CRAWL_DIR"] / "workers.log"
        assert_clean(log.read_text())
        return self.by_path()

    def add_workers(self, count=1, *args):
        """`scrapy crawl sites`. Returns once they have joined."""
        new = [self.start("crawl", "sites", *args, module="scrapy", cwd=ROOT) for _ in range(count)]
        for worker in new:
            wait_for(lambda w=worker: "has joined" in w.log or w.poll() is not None)
            assert worker.poll() is None, worker.log
        self.workers += new
        return new

    def push(self, *seeds):
        raw = [json.dumps(seed) if isinstance(seed, dict) else seed for seed in seeds]
        self.frontier.redis.one(command("LPUSH", self.frontier.seeds_key, *raw))

    def wait_until_done(self, count):
        wait_for(succeeds(lambda: self.frontier.tally().done >= count, Outage), f"{count} done")

    def wait_until_drained(self, seconds=150):
        wait_for(succeeds(self.frontier.finished, Outage), "the crawl to drain", seconds)
        return self.by_path()

    def status(self):
        return json.loads(self.command("status", "--json"))

    def events(self, at_least=0):
        """Waits until NAME:events has so many. Counts are numbers."""

        def read():
            entries = self.frontier.redis.one(
                command("XRANGE", self.frontier.keys.events, "-", "+")
            )
            return [as_dict(pairs) for _, pairs in entries]

        wait_for(succeeds(lambda: len(read()) >= at_least, Outage), f"{at_least} events")
        return [
            {
                n: int(v) if v.isdecimal() and n not in ("since", "cursor") else v
                for n, v in e.items()
            }
            for e in read()
        ]

    def changes(self, *args):
        return list(map(json.loads, self.command("changes", "--json", *args).splitlines()))

    def seeds(self):
        return json.loads(self.command("seeds", "--json"))

    def export(self, *args):
        return [json.loads(line) for line in self.command("export", *args).splitlines()]

    def records(self, *kinds):
        with closing(Store(Config.load(self.settings)).open()) as store:
            return list(store.records(kinds))

    def by_path(self):
        return {_target(record["url"]): record for record in self.records()}


class Mirror:
    """A program that keeps a copy of the records by `changes`, as docs/passes.md says to."""

    FIELDS = "kind", "content", "location"

    def __init__(self, crawl):
        self._crawl, self._cursor, self._copy = crawl, "", {}
        self.fresh_starts = 0

    def assert_equals_store(self):
        with Crawl(settings=self._crawl.settings) as library:
            try:
                self._follow(library)
            except CrawlerError as error:
                if not (later := re.search(r"go on from (\d+)", str(error))):
                    raise
                self._copy, self._cursor = self._stored(), later[1]
                self.fresh_starts += 1
        assert self._copy == self._stored()

    def _follow(self, library):
        for change in library.changes(self._cursor):
            if change["change"] == "forgotten":
                self._copy.pop(change["url"], None)
            else:
                self._copy[change["url"]] = self._essence(change)
            self._cursor = change["cursor"]

    def _stored(self):
        return {record["url"]: self._essence(record) for record in self._crawl.records()}

    def _essence(self, record):
        return [*map(record.get, self.FIELDS), record["change"] == "gone"]


def _target(url):
    parts = urlsplit(url)
    return f"{parts.path}?{parts.query}" if parts.query else parts.path
