"""One way to talk to a lone Redis, a Sentinel group or a Cluster.

redis-py's clients reconnect and resend in silence. This holds the connections itself, because the
frontier must know when the server behind one has changed, and may have lost its last writes.
"""

import itertools
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import truediv
from pkgutil import resolve_name
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import hiredis
import redis
from redis import exceptions
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.crc import key_slot
from redis.retry import Retry

from crawler import urls
from crawler.config import Config
from crawler.errors import CrawlerError, RedisBehind, RedisOutage
from crawler.frontier.commands import Command, command, script, script_sources
from crawler.frontier.keys import Keys

Address = tuple[str, int]
_REPLICA_WAIT_MS = 1000
_RECOUNT_SECONDS = 1
_WRONG_NODE = (
    exceptions.AskError,
    exceptions.ClusterDownError,
    exceptions.NoScriptError,
    exceptions.ReadOnlyError,
    exceptions.TryAgainError,
)


class Restarted(RedisOutage):
    """Another server answers now, and it may lack what the last one confirmed."""


class Memory(NamedTuple):
    """How full Redis is."""

    fullness: float  # Of its fullest node, as a share of `maxmemory`.
    limit: int  # The `maxmemory` of all nodes together. 0 if there is none, or Redis does not say.


class Node:
    """The connection to one primary."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self.info: dict[str, str] = {}
        self.replicas = 0
        self._counted_at = 0.0
        self.has_info = True
        self.refresh()
        if not self.has_info:
            self._introduce()

    def refresh(self, *sections: str) -> None:
        if not self.has_info:
            return
        try:
            lines = self.call("INFO", *sections).decode().splitlines()
        except exceptions.ResponseError as error:
            if not str(error).startswith("unknown command") and not _is_forbidden(error):
                raise
            self.has_info = False
            return
        found = dict(line.split(":", 1) for line in lines if ":" in line)
        self.info |= found
        if "role" in found:
            self.replicas = sum("state=online" in value for value in found.values())
            self._counted_at = time.monotonic()

    def _introduce(self) -> None:
        """Asks the server who it is.

        Any user may say HELLO. Without a `run_id`, each connection counts as a new server.
        """
        pairs = self.call("HELLO")
        hello = dict(zip(pairs[::2], pairs[1::2], strict=True))
        self.info = {
            "redis_version": hello[b"version"].decode(),
            "cluster_enabled": str(int(hello[b"mode"] == b"cluster")),
            "run_id": secrets.token_hex(8),
        }

    def call(self, *args: Any) -> Any:
        self.connection.send_command(*args)
        return self.connection.read_response()

    def send(self, commands: Sequence[tuple[Any, ...]]) -> None:
        # redis-py would pass each argument through Python on its way to hiredis.
        self.connection.send_packed_command([b"".join(map(hiredis.pack_command, commands))])

    def read(self) -> Any:
        try:
            return self.connection.read_response()
        except _WRONG_NODE:
            raise
        except exceptions.OutOfMemoryError:
            return RedisOutage(
                "Redis is out of memory: if that lasts, raise its maxmemory (REDIS_MAXMEMORY)"
            )
        except exceptions.ResponseError as error:
            if str(error).startswith("UNBUILT"):  # From lua/admit.lua.
                return RedisBehind("Redis is being rebuilt from the store")
            passing = str(error).startswith(("MISCONF", "BUSY", "NOREPLICAS"))
            return RedisOutage(f"Redis refused a command: {error}") if passing else _refusal(error)

    def replicate(self) -> None:
        """Return once every replica holds what this connection has written."""
        if time.monotonic() - self._counted_at > _RECOUNT_SECONDS:
            self.refresh("replication")
        copies = self.call("WAIT", self.replicas, _REPLICA_WAIT_MS) if self.replicas else 0
        if copies < self.replicas:
            self.refresh("replication")  # One that has left is no longer waited for.
            if copies < self.replicas:
                raise RedisOutage("a Redis replica is behind")


class Connection:
    """Sends commands to the nodes that own them, and never resends. Any thread may use it."""

    def __init__(self, config: Config) -> None:
        self.label = urls.redact(config.redis_url or config.redis_host or "localhost")
        self.epoch = 0  # Goes up whenever the servers are no longer the ones that we knew.
        self._pool = _pool(config)
        self._any_key = Keys(config.crawl_name).crawl
        self._lock = threading.Lock()
        self._nodes: list[Node] = []
        self._owners: list[Node] = []  # By slot; empty unless this is a Cluster.
        self._peers: list[Address] = []
        self._run_ids: set[str] = set()

    def one(self, command: Command) -> Any:
        return self.all([command])[0]

    def all(self, commands: Sequence[Command], replicate: bool = False) -> list[Any]:
        replies = self.attempt(commands)
        for reply in replies:
            if isinstance(reply, CrawlerError):
                raise reply
        if replicate:
            self.replicate()
        return replies

    def replicate(self) -> None:
        with self._connected():
            for node in self._nodes:
                node.replicate()

    def attempt(self, commands: Sequence[Command], epoch: int | None = None) -> list[Any]:
        """Sends the commands in one round trip.

        A command that Redis refuses has its error in place of a reply.
        """
        with self._connected():
            if epoch is not None and epoch != self.epoch:
                raise Restarted("Redis has restarted or failed over")
            by_node: dict[Node, list[int]] = defaultdict(list)
            for index, (key, _) in enumerate(commands):
                node = self._owners[key_slot(key.encode())] if self._owners else self._nodes[0]
                by_node[node].append(index)
            for node, indexes in by_node.items():
                node.send([commands[index].args for index in indexes])
            replies: list[Any] = [None] * len(commands)
            for node, indexes in by_node.items():
                for index in indexes:
                    replies[index] = node.read()
            return replies

    def scan(self, pattern: str) -> Iterator[list[str]]:
        with self._connected():
            nodes = list(self._nodes)
        for node in nodes:
            cursor = None
            while cursor != b"0":
                with self._connected():
                    cursor, keys = node.call("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 1000)
                yield [key.decode() for key in keys]

    def items(self, key: str) -> Iterator[bytes]:
        """Yields the items of a list of any length, without blocking the server."""
        for start in itertools.count(0, 1000):
            if not (page := self.one(Command(key, ("LRANGE", key, start, start + 999)))):
                return
            yield from page

    def fields(self, key: str) -> Iterator[tuple[bytes, bytes]]:
        """Yields the fields of a hash of any size, without blocking the server."""
        cursor = None
        while cursor != b"0":
            cursor, pairs = self.one(command("HSCAN", key, cursor or 0, "COUNT", 2000))
            yield from zip(pairs[::2], pairs[1::2], strict=True)

    def servers(self) -> list[dict[str, str]]:
        """Returns a fresh INFO of each primary."""
        with self._connected():
            for node in self._nodes:
                node.refresh()
            return [node.info for node in self._nodes]

    def memory(self) -> Memory:
        with self._connected():
            for node in self._nodes:
                node.refresh("memory")
            known = [node.info for node in self._nodes if node.has_info]
        if not known:
            [reply] = self.attempt([script("has_room", self._any_key)])
            return Memory(float(isinstance(reply, RedisOutage)), 0)
        limited = [info for info in known if int(info.get("maxmemory", 0))]
        used = (int(i["used_memory"]) - int(i.get("mem_not_counted_for_evict", 0)) for i in limited)
        limits = [int(info["maxmemory"]) for info in limited]
        return Memory(max(map(truediv, used, limits), default=0), sum(limits))

    def load(self, source: str) -> str:
        """Gives every node a script, and returns its digest."""
        with self._connected():
            digests: list[bytes] = [node.call("SCRIPT", "LOAD", source) for node in self._nodes]
        return digests[0].decode()

    def unlink(self, keys: Iterable[str]) -> None:
        self.all([command("UNLINK", key) for key in keys])

    def close(self) -> None:
        for node in self._nodes:
            node.connection.disconnect()
        self._nodes = []
        self._owners = []

    @contextmanager
    def _connected(self) -> Iterator[None]:
        with self._lock:
            try:
                if not self._nodes:
                    self._open()
                yield
            except BaseException as error:
                # Replies may be left unread, and would be taken for the next command's.
                self.close()
                if isinstance(error, exceptions.AuthenticationError):
                    message = f"Redis at {self.label} refused the password: {error}"
                    raise CrawlerError(message) from None
                if _is_forbidden(error):
                    raise _refusal(error) from None
                if isinstance(error, redis.RedisError | OSError):
                    raise RedisOutage(f"Redis at {self.label} is away: {error}") from None
                raise

    def _open(self) -> None:
        self._nodes = [self._any_node()]
        if self._nodes[0].info.get("cluster_enabled") == "1":
            self._open_cluster(self._nodes[0])
        for node in self._nodes:
            if int(node.info["redis_version"].split(".")[0]) < 7:
                raise CrawlerError(f"Redis 7 or later is needed, not {node.info['redis_version']}")
            for source in script_sources():
                node.call("SCRIPT", "LOAD", source)
        run_ids = {node.info["run_id"] for node in self._nodes}
        if self._run_ids and run_ids != self._run_ids:
            self.epoch += 1
        self._run_ids = run_ids

    def _any_node(self) -> Node:
        for address in self._peers:
            try:
                return self._node(address)
            except redis.RedisError:
                continue
        return self._node(None)

    def _open_cluster(self, first: Node) -> None:
        ranges = sorted(first.call("CLUSTER", "SLOTS"))
        self.close()
        primaries: dict[Address, Node] = {}
        peers = set()
        for start, end, *members in ranges:
            addresses = [_address(member, first.connection.host) for member in members]
            peers.update(addresses)
            if addresses[0] not in primaries:
                primaries[addresses[0]] = self._node(addresses[0])
                self._nodes.append(primaries[addresses[0]])
            self._owners += [primaries[addresses[0]]] * (end - start + 1)
        self._peers = sorted(peers)
        if len(self._owners) != 16384:
            raise redis.ConnectionError("some Cluster slots have no node")

    def _node(self, address: Address | None) -> Node:
        options = self._pool.connection_kwargs | {"retry": Retry(NoBackoff(), 0)}
        if address:
            options |= {"host": address[0], "port": address[1]}
        connection = self._pool.connection_class(**options)
        connection.connect()
        return Node(connection)


def _is_forbidden(error: BaseException) -> bool:
    return isinstance(error, exceptions.NoPermissionError) or "script can't" in str(error)


def _refusal(error: BaseException) -> CrawlerError:
    hint = ". docs/cluster.md lists what its user must be allowed" if _is_forbidden(error) else ""
    return CrawlerError(f"Redis refused a command: {error}{hint}")


def _address(member: list[Any], asked: str) -> Address:
    """Returns the address of a node in CLUSTER SLOTS. With no endpoint, it is on the host that was
    asked.

    With "?", it should have announced a host name and has not.
    """
    endpoint, port, _, metadata = member
    if endpoint == b"?":
        endpoint = dict(zip(metadata[::2], metadata[1::2], strict=True)).get(b"ip")
    return endpoint.decode() if endpoint else asked, port


def _pool(config: Config) -> Any:
    """Returns how to connect, from scrapy-redis's settings or a redis+sentinel:// URL."""
    options: dict[str, Any] = {"socket_timeout": 10, "socket_connect_timeout": 5}
    options |= config.redis_params | {"decode_responses": False, "protocol": 2}
    options.pop("retry_on_timeout", None)
    client = options.pop("redis_cls", redis.Redis)
    client = resolve_name(client) if isinstance(client, str) else client
    url = config.redis_url or options.pop("url", None)
    given = {"host": config.redis_host, "port": config.redis_port, "db": config.redis_db}
    options |= {name: value for name, value in given.items() if value}
    try:
        if not url:
            return client(**options).connection_pool
        if "+sentinel://" in url:
            return _sentinel_pool(url, options)
        if url.startswith("unix:"):
            options = {name: options[name] for name in options.keys() - {"host", "port"}}
        return client.from_url(url, **options).connection_pool
    except (ValueError, TypeError) as error:
        raise CrawlerError(f"bad Redis settings ({urls.redact(url or '')}): {error}") from None


def _sentinel_pool(url: str, options: dict[str, Any]) -> Any:
    parts = urlsplit(url)
    credentials, _, hosts = parts.netloc.rpartition("@")
    service, _, db = parts.path.strip("/").partition("/")
    if not service:
        raise ValueError("write redis+sentinel://[:password@]host:port,host:port/service[/db]")
    options |= parse_url(f"redis://{credentials}@/{db}?{parts.query}")
    options["ssl"] = parts.scheme.startswith("rediss")
    for_sentinels = {name: options[name] for name in options if name.startswith("ssl")}
    for_sentinels |= {
        "password": options.pop("sentinel_password", None),
        "socket_timeout": 2,
        "retry": Retry(NoBackoff(), 0),
    }
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    sentinels = [(address.hostname or "", address.port or 26379) for address in addresses]
    group = redis.Sentinel(sentinels, sentinel_kwargs=for_sentinels)
    return group.master_for(service, **options).connection_pool
