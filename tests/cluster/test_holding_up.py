"""Nobody holds up the rest: not a frozen worker, a long `forget`, or a slow webhook."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from crawler.config import Config
from crawler.store import database, forgetting
from crawler.store.erasing import ErasedBytes
from crawler.store.files import Folder
from crawler.store.records import Store
from tests.passes.conftest import Pages
from tests.store.conftest import record
from tests.support.processes import wait_for
from tests.support.site import Reply


class Cable:
    """Passes a connection on to PostgreSQL, until it has passed on so many of the client's writes.

    To the server, the client has then frozen.
    """

    def __init__(self, port):
        self._listener, self._port = socket.create_server(("127.0.0.1", 0)), port
        self.port, self.writes_left, self.is_frozen = self._listener.getsockname()[1], None, False
        self._sockets = [self._listener]
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        client, _ = self._listener.accept()
        server = socket.create_connection(("127.0.0.1", self._port))
        self._sockets += [client, server]
        threading.Thread(target=self._pass_on, args=[server, client, False], daemon=True).start()
        self._pass_on(client, server, True)

    def _pass_on(self, source, target, is_counted):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                if is_counted and self.writes_left is not None:
                    self.writes_left -= 1
                    if self.writes_left < 0:
                        self.is_frozen = True
                        return
                target.sendall(data)

    def close(self):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()


def test_a_writer_that_freezes_anywhere_in_a_commit_stops_no_other(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_FROZEN_SECONDS", 1)
    url = postgres.new_database()
    config = Config.load({"CRAWL_DIR": tmp_path, "STORE_URL": url})
    with closing(Store(config).open()) as other, ThreadPoolExecutor() as threads:
        other.db.query("SET statement_timeout = '20s'")
        other.write([record("/kept", "Its fetch will fail.")])
        for writes in range(100):
            with closing(Cable(postgres.port)) as cable:
                through = url.replace(f":{postgres.port}/", f":{cable.port}/")
                frozen = Store(config.model_copy(update={"store_url": through})).open()
                cable.writes_left, now = writes, 2 + writes
                failure = record("/kept", kind="failure", status=500, error="oops", time=now)
                writing = threads.submit(frozen.write, [record(f"/{writes}", "a"), failure])
                wait_for(lambda: cable.is_frozen or writing.done())  # noqa: B023
                if not cable.is_frozen:
                    break
                # It holds no lock that all writers need. Those on its own rows it loses in time.
                other.db.query("SET lock_timeout = '500ms'")
                other.write([record(f"/other/{writes}", "b")])
                other.db.query("SET lock_timeout = 0")
                other.write([record(f"/{writes}", "c", time=now), failure])
        frozen.close()
    assert writes >= 4


@pytest.fixture(params=["sqlite", "postgresql"])
def config(request, tmp_path):
    is_postgres = request.param == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if is_postgres else None
    return Config.load({"CRAWL_DIR": tmp_path, "STORE_URL": url})


def file_record(number, sha256=None):
    made = record(f"/{number}", "text", "file", sha256=sha256 or f"{number:064x}")
    made["path"] = "kept"
    return made


def test_writers_go_on_while_forget_deletes_from_slow_files(config, monkeypatch):
    is_deleting, may_go_on = threading.Event(), threading.Event()

    def delete(files, sha256):
        is_deleting.set()
        assert may_go_on.wait(60)

    monkeypatch.setattr(Folder, "delete", delete)
    with closing(Store(config).open()) as store, closing(Store(config)) as writer:
        store.write(map(file_record, range(200)))
        keys = [each.key for each in store.stored()]
        with ThreadPoolExecutor() as threads:
            deleting = threads.submit(forgetting.delete_records, store, keys, time.time())
            assert is_deleting.wait(60)
            try:
                writer.write([file_record(1000)])
                with pytest.raises(ErasedBytes):  # These are about to go.
                    writer.write([file_record(1001, f"{7:064x}")])
            finally:
                may_go_on.set()
            deleting.result()
        assert store.counts() == {"file": 1}


def test_a_file_with_very_many_earlier_versions_can_be_forgotten(config):
    with closing(Store(config).open()) as store:
        store.write([file_record(0)])
        [stored] = store.stored()
        versions = [(store.crawl, stored.key, f"{n:064x}", 1) for n in range(1, 67_001)]
        with store.db.transaction():
            store.db.insert("old_bytes", versions, "")
        forgetting.delete_records(store, [stored.key], time.time())
        assert store.db.query("SELECT count(*) AS n FROM erased WHERE is_done = 1") == [
            {"n": 67_001}
        ]
        assert store.db.query("SELECT 1 FROM old_bytes") == []


def test_a_silent_webhook_delays_no_pass_and_doubles_no_event(crawl, serve):
    may_answer = threading.Event()
    inbox = serve(lambda hit: may_answer.wait(90) and "")
    crawl.settings |= {
        "NOTIFY_URLS": inbox.url.replace("http", "json") + "?rto=90",
        "LEASE_SECONDS": 2,
    }
    crawl.add_workers(2)
    for number in range(1, 5):
        crawl.push(serve(Pages(), f"127.0.0.{number}").url)
        crawl.events(number)
        wait_for(lambda: inbox.hits)
    may_answer.set()
    wait_for(lambda: len(inbox.hits) == 4)
    assert len({event["seed"] for event in crawl.events()}) == len(crawl.events()) == 4


@pytest.mark.parametrize("how", ["run", "scrapy crawl"])
def test_a_message_is_sent_again_to_the_service_that_has_refused_it(crawl, serve, how):
    good = serve(lambda hit: "")
    flaky = serve(lambda hit: Reply("", 503) if len(flaky.hits) == 1 else "")
    crawl.settings["NOTIFY_URLS"] = f"{good.url} {flaky.url}".replace("http", "json")
    site = serve(Pages())
    if how == "run":
        crawl.run(site.url)
    else:
        crawl.add_workers(1)
        crawl.push(site.url)
        wait_for(lambda: len(flaky.hits) == 2)
    assert (len(good.hits), len(flaky.hits)) == (1, 2)
    message = json.loads(flaky.hits[1].body)["message"]
    assert message.startswith(f"{site.url}/: 5 new")
    assert message.endswith(f"--name {crawl.settings['CRAWL_NAME']}")
