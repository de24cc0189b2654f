import json
import os
import resource
import shutil
import subprocess
import sys
import urllib.request
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from crawler.config import Config
from crawler.store.files import open_files
from crawler.store.records import Store
from tests.support import servers
from tests.support.crawls import Driver, clean_environment
from tests.support.ftp import ftp_server, write_tree
from tests.support.processes import ROOT, Process, free_port, needs_root, program, wait_for
from tests.support.site import page, tree_of_pages

SECRETS = {
    "REDIS_PASSWORD": "r3dis",
    "POSTGRES_PASSWORD": "p0stgres",
    "UI_TOKEN": "t0ken-of-some-length",
}


def test_a_crawl_spreads_over_a_redis_cluster(tmp_path, serve):
    sites = [serve(tree_of_pages(10), f"127.0.2.{n}") for n in range(1, 41)]
    with servers.redis_cluster(tmp_path) as nodes, Driver(tmp_path, nodes[0].url) as crawl:
        crawl.run(*(f"{site.url}/0" for site in sites), "--workers", 2)
        assert crawl.status()["records"] == {"page": 400}
        assert all(node.client.keys("*bloom*") for node in nodes)
        crawl.command("reset", "--yes")
        assert [node.client.dbsize() for node in nodes] == [0, 0, 0]


def test_redis_with_tls_and_a_password(tmp_path, serve, certificates):
    port, pem = free_port(), certificates.server
    tls = (
        "--tls-port",
        port,
        "--tls-cert-file",
        pem,
        "--tls-key-file",
        pem,
        "--tls-auth-clients",
        "no",
    )
    url = f"rediss://:s3cret@localhost:{port}?ssl_ca_certs={certificates.authority}"
    with servers.Redis(tmp_path, *tls, password="s3cret"), Driver(tmp_path, url) as crawl:
        assert len(crawl.run(f"{serve(tree_of_pages(5)).url}/0")) == 5
        assert "s3cret" not in (tmp_path / "crawl-data/workers.log").read_text()
        refusal = crawl.command("status", "--redis", url.replace("s3cret", "wr0ng"), status=1)
        assert "refused the password" in refusal
        assert "wr0ng" not in refusal


def test_an_eviction_policy_is_warned_about(tmp_path):
    lossy = "--maxmemory-policy", "allkeys-lru"
    with servers.Redis(tmp_path, *lossy) as redis, Driver(tmp_path, redis.url) as crawl:
        assert "allkeys-lru" in crawl.add_workers()[0].log
        assert "noeviction" in crawl.command("status")


def test_postgres_and_s3_give_all_nodes_one_place(
    crawl, serve, postgres, s3_environment, monkeypatch
):
    crawl.settings |= s3_environment | {
        "STORE_URL": postgres.new_database(),
        "FILES_STORE": "s3://crawl/all",
    }
    for name, value in s3_environment.items():
        monkeypatch.setenv(name, value)
    site = serve(
        {"/": page("/a.txt", "/b.txt"), "/a.txt": b"equal bytes", "/b.txt": b"equal bytes"}
    )
    records = crawl.run(site.url, "--workers", 2)
    assert records["/a.txt"]["path"] == records["/b.txt"]["path"]
    assert (
        b"".join(open_files("s3://crawl/all").read(records["/a.txt"]["sha256"])) == b"equal bytes"
    )
    assert ".txt" in crawl.command("search", "equal", "--dir", "another-node")


def test_reset_asks_first_and_leaves_other_crawls_alone(crawl, serve):
    site = serve(tree_of_pages(5))
    other = "--name", crawl.settings["CRAWL_NAME"] + ":2"
    crawl.command("run", f"{site.url}/0", *other)
    crawl.add_workers()
    crawl.push(f"{site.url}/0")
    crawl.wait_until_drained()
    assert "nothing was deleted" in crawl.command("reset", input="n\n", status=1)
    crawl.command("reset", input="y\n")
    assert crawl.records() == []
    assert json.loads(crawl.command("status", "--json", *other))["bloom"]["urls"] == 5
    crawl.push(f"{site.url}/0")
    assert len(crawl.wait_until_drained()) == 5


@pytest.mark.parametrize("source", ["http", "ftp"])
def test_a_full_disk_stops_claiming_and_loses_nothing(crawl, serve, ftp_root, stack, source):
    needs_root("to mount a small disk")
    (disk := crawl.folder / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], check=True)
    stack.callback(subprocess.run, ["umount", "--lazy", disk])
    crawl.settings["CRAWL_DIR"] = disk
    files = {f"{n}.dat": os.urandom(1_000_000) for n in range(10)}
    web = serve({"/": page(*files)} | {f"/{name}": data for name, data in files.items()})
    ftp = stack.enter_context(ftp_server("pyftpdlib", write_tree(ftp_root, files)))
    [worker] = crawl.add_workers(1, "-s", "RETRY_TIMES=0")
    crawl.push(web.url if source == "http" else ftp)
    wait_for(lambda: "No space left on device" in worker.log)
    subprocess.run(["mount", "-o", "remount,size=100m", disk], check=True)
    crawl.wait_until_drained()
    assert {r["name"]: Path(r["path"]).read_bytes() for r in crawl.records("file")} == files


@pytest.fixture
def services(tmp_path):
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in SECRETS.items()))
    config = [program("docker-compose"), "config", "--format", "json"]
    return json.loads(subprocess.check_output(config, cwd=tmp_path))["services"]


def test_compose_checks_health_and_publishes_on_loopback_only(services):
    assert all("healthcheck" in service for service in services.values())
    assert {port["host_ip"] for s in services.values() for port in s.get("ports", ())} == {
        "127.0.0.1"
    }


def test_the_commands_and_environment_of_compose_crawl(services, tmp_path, postgres, serve, stack):
    redis_options = services["redis"]["command"][1:]
    redis = stack.enter_context(
        servers.Redis(tmp_path, *redis_options, password=SECRETS["REDIS_PASSWORD"])
    )
    postgres.execute("CREATE DATABASE crawler")
    [image] = [
        line.split()[1:]
        for line in (ROOT / "Dockerfile").read_text().splitlines()
        if line.startswith("ENV")
    ]
    environment = dict(pair.split("=") for pair in image) | services["worker"]["environment"]
    here = {
        "redis:6379": f"127.0.0.1:{redis.port}",
        "postgres:5432": f"127.0.0.1:{postgres.port}",
        "/data": str(tmp_path),
    }
    for there, local in here.items():
        environment = {name: value.replace(there, local) for name, value in environment.items()}
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    options = {"env": clean_environment() | environment | path, "cwd": tmp_path}
    check = services["worker"]["healthcheck"]["test"][1:]
    assert subprocess.run(check, **options).returncode == 1

    worker = stack.enter_context(
        Process(services["worker"]["command"], tmp_path / "worker.log", **options)
    )
    push = [
        program("redis-cli"),
        "-u",
        redis.url.replace("//:", "//default:"),
        "lpush",
        "sites:start_urls",
    ]
    subprocess.run([*push, f"{serve(tree_of_pages(3)).url}/0"], check=True)
    port = free_port()
    ui = [*services["ui"]["command"], "--port", port, "--host", "127.0.0.1"]
    stack.enter_context(Process(ui, tmp_path / "ui.log", port, **options))
    token = {"Authorization": f"Bearer {SECRETS['UI_TOKEN']}"}
    metrics = urllib.request.Request(f"http://127.0.0.1:{port}/metrics", headers=token)
    wait_for(lambda: b'kind="page"} 3' in urllib.request.urlopen(metrics).read())
    assert subprocess.run(check, **options).returncode == 0
    worker.terminate()
    assert worker.wait(30) == 0


def test_three_workers_behind_pgbouncer_in_transaction_mode(crawl, serve, postgres, stack):
    crawl.settings["STORE_URL"] = stack.enter_context(servers.pgbouncer(postgres))
    site = serve(tree_of_pages(400), latency=0.02)
    records = crawl.run(f"{site.url}/0", "--workers", 3)
    assert [record["kind"] for record in records.values()] == ["page"] * 400
    assert len(site.fetched) == 400
    assert f"{site.url}/7" in crawl.command("search", records["/7"]["content"].split()[0])


def test_a_url_whose_every_record_is_refused_stays_queued_and_is_named(crawl, serve):
    site = serve({"/": page("/cursed", "/fine"), "/cursed": page(), "/fine": page()})
    with closing(Store(Config.load(crawl.settings)).open()) as store:
        store.db.query(
            "CREATE TRIGGER picky BEFORE INSERT ON records WHEN new.url LIKE '%cursed' "
            "BEGIN SELECT raise(ABORT, 'not this one'); END"
        )
    running = crawl.start("run", site.url, "-s", "RETRY_TIMES=0")
    wait_for(lambda: f"Waiting: cannot record that {site.url}/cursed failed" in running.log)
    wait_for(lambda: crawl.frontier.tally()[1:3] == (1, 0), "one queued, none leased")
    assert set(crawl.by_path()) == {"/", "/fine"}


def test_a_role_that_may_only_read_can_export_and_search(crawl, serve, postgres):
    site = serve({"/old": page(text="river"), "/new": page(text="river too")})
    crawl.settings["STORE_URL"] = url = postgres.new_database()
    crawl.run(site.url + "/old")
    crawl.command("search", "river")
    crawl.run(site.url + "/new")
    postgres.execute("CREATE ROLE reader LOGIN IN ROLE pg_read_all_data")
    crawl.settings["STORE_URL"] = url.replace("crawler@", "reader@")
    assert len(crawl.export()) == 2
    search = crawl.start("search", "river")
    assert search.wait() == 0
    assert site.url + "/old" in search.log
    assert "Indexing is left undone for the newest records" in search.log


def test_more_fetches_than_the_limit_on_open_files_allows_fail_no_url(crawl, serve):
    site = serve(tree_of_pages(2000, fan=2000), latency=1)
    settings = "-sCONCURRENT_REQUESTS=1500", "-sRETRY_TIMES=0", "--per-host=1500", "--no-traps"
    limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (1024, 1024))
    assert crawl.start("run", f"{site.url}/0", *settings, preexec_fn=limit).wait() == 0
    assert crawl.status()["records"] == {"page": 2000}
    assert "not 1500" in (crawl.folder / "crawl-data/workers.log").read_text()
