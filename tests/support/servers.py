"""Real servers on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.processes import Process, free_port, processes_in, program, wait_for

POSTGRES_MANUAL = Path("/usr/share/doc/postgresql-doc-15/html")
PROXY_ADDRESS = "127.0.0.9"
PYTHON_MANUAL = Path("/usr/share/doc/python3.11/html")


def manual(path):
    return path if (path / "index.html").exists() else pytest.skip(f"{path} is not installed")


@contextmanager
def public_folder():
    """For servers that drop root: pytest's folders are closed to other users."""
    with tempfile.TemporaryDirectory(prefix="crawler-test-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


def succeeds(call, *errors):
    def attempt():
        with suppress(*errors):
            return call()

    return attempt


class Redis:
    def __init__(self, folder, *options, password=None, launcher=None):
        self.port, self.options, self.password = free_port(), options, password
        self.launcher = launcher or [program("redis-server")]
        self.folder = Path(folder) / f"redis-{self.port}"
        self.folder.mkdir()
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, retry=Retry(NoBackoff(), 0), protocol=2)

    def start(self):
        command = [*self.launcher, *self.options, "--port", self.port]
        command += ["--bind", "127.0.0.1"]
        command += ["--requirepass", self.password] if self.password else []
        self.process = Process(command, self.folder / "log", self.port, cwd=self.folder)
        wait_for(succeeds(self.client.ping, redis.ConnectionError))
        return self

    def crowd(self):
        """Fill it with something else, so far that only the very heads of queues may stay."""
        self.client.setrange(f"ballast{{{self._own_tag()}}}", 100_000_000, "x")
        self.options += "--maxmemory", int(self.client.info()["used_memory"] / 0.87)
        self.client.config_set("maxmemory", self.options[-1])

    def lose_crawls(self):
        """Empties it in one step, but for what `crowd` has put there."""
        self.client.eval(
            "#!lua flags=allow-oom\nfor _, key in ipairs(redis.call('KEYS', '*:*')) do "
            "redis.call('DEL', key) end",
            0,
        )

    def _own_tag(self):
        def is_own(tag):
            return succeeds(lambda: [self.client.get(tag)], redis.ResponseError)()

        return next(filter(is_own, range(1000)))

    def kill(self):
        self.process.__exit__()

    __enter__ = start

    def __exit__(self, *error):
        self.kill()


@contextmanager
def redis_cluster(folder, *options):
    with ExitStack() as stack:
        options += "--cluster-enabled", "yes", "--cluster-port"
        nodes = [stack.enter_context(Redis(folder, *options, free_port())) for _ in range(3)]
        addresses = [f"127.0.0.1:{node.port}" for node in nodes]
        create = [program("redis-cli"), "--cluster", "create", *addresses, "--cluster-yes"]
        subprocess.run(create, check=True, capture_output=True)
        for node in nodes:
            wait_for(lambda node=node: node.client.cluster("INFO")["cluster_state"] == "ok")
        yield nodes


@contextmanager
def redis_sentinel(folder):
    """The URL of a primary with one replica, and those two."""
    quick = "--repl-diskless-sync-delay", "0"
    with (
        Redis(folder, *quick) as primary,
        Redis(folder, "--replicaof", "127.0.0.1", primary.port) as replica,
    ):
        wait_for(lambda: primary.client.info().get("slave0", {}).get("state") == "online")
        settings = Path(folder) / "sentinel.conf"
        settings.write_text(
            f"sentinel monitor crawl 127.0.0.1 {primary.port} 1\n"
            "sentinel down-after-milliseconds crawl 1500\nsentinel failover-timeout crawl 3000\n"
        )
        with Redis(folder, settings, "--sentinel") as sentinel:
            wait_for(lambda: any(r["master-link-status"] == "ok" for r in _replicas(sentinel)))
            yield f"redis+sentinel://127.0.0.1:{sentinel.port}/crawl", primary, replica


def _replicas(sentinel):
    return sentinel.client.sentinel_slaves("crawl")


class Postgres:
    def __init__(self, *options):
        self._options = options

    def __enter__(self):
        self._stack = ExitStack()
        self.folder, self.port = self._stack.enter_context(public_folder()), free_port()
        self._user = {} if os.geteuid() else {"user": "postgres"}
        initdb = [
            program("initdb"),
            "-D",
            self.folder / "data",
            "-U",
            "crawler",
            "-E",
            "utf8",
            "-N",
        ]
        if self._user:
            shutil.chown(self.folder, "postgres")
        subprocess.run(initdb, check=True, capture_output=True, cwd=self.folder, **self._user)
        self.start()
        return self

    def start(self):
        command = [program("postgres"), "-D", "data", "-p", self.port, "-k", "", "-h", "127.0.0.1"]
        command += self._options
        self.process = Process(command, self.folder / "log", cwd=self.folder, **self._user)
        wait_for(succeeds(lambda: self.execute("SELECT 1"), Exception), "PostgreSQL")

    def stop(self):
        self.process.send_signal(signal.SIGQUIT)  # At once, as in a crash.
        self.process.wait()

    @contextmanager
    def frozen(self):
        def send(number):
            for process in processes_in(self.folder):
                with suppress(ProcessLookupError):
                    os.kill(int(process.name), number)

        self.process.send_signal(signal.SIGSTOP)
        try:
            send(signal.SIGSTOP)
            yield
        finally:
            send(signal.SIGCONT)

    def url(self, database="postgres"):
        return f"postgresql://crawler@127.0.0.1:{self.port}/{database}"

    def execute(self, sql):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            return connection.execute(sql)

    def new_database(self):
        name = f"crawl_{time.monotonic_ns()}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def replace(self, url, other_url):
        """Restores a database from another, under whoever is connected to it."""
        name, other = (each.rpartition("/")[2] for each in (url, other_url))
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")
        self.execute(f"ALTER DATABASE {other} RENAME TO {name}")

    def __exit__(self, *error):
        self.stop()
        self._stack.close()


@contextmanager
def pgbouncer(postgres):
    """The URL of a new database, behind a pool of two connections in transaction mode."""
    database, port = postgres.new_database().rpartition("/")[2], free_port()
    with public_folder() as folder:
        (folder / "users").write_text('"crawler" ""\n')
        (folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
            "default_pool_size = 2\nserver_round_robin = 1\n"
        )
        command = [program("pgbouncer"), "ini"]
        with Process(command, folder / "log", port, cwd=folder, **postgres._user):
            yield f"postgresql://crawler@127.0.0.1:{port}/{database}"


@contextmanager
def proxy(scheme, folder, port=None):
    """tinyproxy or microsocks. It connects from PROXY_ADDRESS, by which servers know it."""
    port = port or free_port()
    if scheme == "http":
        settings = folder / f"tinyproxy-{port}.conf"
        settings.write_text(
            f"Port {port}\nListen 127.0.0.1\nBind {PROXY_ADDRESS}\nBasicAuth me secret\n"
        )
        command = [program("tinyproxy"), "-d", "-c", settings]
    else:
        command = [program("microsocks"), "-i", "127.0.0.1", "-p", port, "-b", PROXY_ADDRESS]
        command += ["-u", "me", "-P", "secret"]
    with Process(command, folder / f"proxy-{port}.log", port):
        yield f"{scheme}://me:secret@127.0.0.1:{port}"


@contextmanager
def s3(folder):
    """The environment that reaches the bucket `crawl`."""
    ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
    command = [program("weed"), "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-s3", "-master.volumeSizeLimitMB=64", "-master.telemetry=false"]
    command += ["-s3.port.iceberg=0", "-volume.minFreeSpace=0", "-volume.max=50"]
    for name, port in ports.items():
        command += [f"-{name}.port={port}", f"-{name}.port.grpc={free_port()}"]
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret"}
    with Process(command, folder / "log", ports["s3"], cwd=folder, env=os.environ | keys):
        endpoint = f"http://127.0.0.1:{ports['s3']}"
        # A folder of the filer is a bucket.
        put = urllib.request.Request(
            f"http://127.0.0.1:{ports['filer']}/buckets/crawl/ready", b"x", method="PUT"
        )
        wait_for(succeeds(lambda: urllib.request.urlopen(put), OSError), "S3")
        yield keys | {"AWS_ENDPOINT_URL": endpoint}


@contextmanager
def nginx(folder, root, address="127.0.0.1"):
    """Its URL, and a function that lists the (status, path) of its requests."""
    port, log = free_port(), folder / "access.log"
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr;
        events {{ worker_connections 4096; }}
        http {{
            types {{ text/html html; text/plain txt; text/css css; text/javascript js;
                image/png png; image/svg+xml svg; }}
            default_type application/octet-stream;
            log_format plain '$status $request_uri'; access_log {log} plain;
            {" ".join(f"{name}_temp_path {folder};" for name in temporary)}
            keepalive_requests 100000;
            server {{ listen {address}:{port}; root {root}; }}
        }}""")
    with Process([program("nginx"), "-p", folder, "-c", "nginx.conf"], folder / "nginx.log", port):
        yield f"http://{address}:{port}", lambda: [x.split() for x in log.read_text().splitlines()]
