"""Keeps the queue within Redis's `maxmemory`."""

import logging
import threading
import time

from crawler import urls
from crawler.errors import RedisOutage
from crawler.frontier.blocks import Blocks
from crawler.frontier.commands import command
from crawler.frontier.connection import Connection
from crawler.frontier.crawl import Frontier
from crawler.frontier.shared import SharedState
from crawler.store.blocks import StoredBlocks

logger = logging.getLogger("crawler.worker")
# Shares of `maxmemory`. From the first on, queues are packed; from the second, blocks move to the
# store; and from the third, what can be fetched or learnt again is dropped.
_PACK_FROM = 0.5
_MOVE_FROM = 0.6
_SHED_FROM = 0.75
_FULL = 0.9
_SHARE_OF_HEADS = 0.15
_ENTRY_BYTES = 200
_SMALLEST_HEAD = 4
_USUAL_HEAD = 100
_LARGEST_HEAD = 500
_SHED_SECONDS = 1
_BUSY_SECONDS = 0.01
_WATCH_SECONDS = 0.1
_IDLE_SECONDS = 1
_WARNING_SECONDS = 8


class Packer:
    """Packs long queues when Redis fills up, and brings entries back before their hosts run dry.

    Every worker runs one, in a thread and on connections of its own, so that no lease waits for it.
    """

    def __init__(self, frontier: Frontier, vault: StoredBlocks | None) -> None:
        """Packs queues into blocks. Without a `vault`, blocks stay in Redis."""
        self._frontier = frontier
        self._vault = vault
        self._redis = Connection(frontier.config)
        self._blocks = Blocks(frontier, vault, self._redis)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="packer", daemon=True)
        self._shed_at = 0.0
        self._has_blocks = True
        self._warning: tuple[str | None, float] = None, 0

    @property
    def warning(self) -> str | None:
        text, until = self._warning
        return text if time.monotonic() < until else None

    def start(self) -> "Packer":
        self._thread.start()
        return self

    def stop(self) -> None:
        self._stop.set()
        self._thread.join(_IDLE_SECONDS)  # It may be waiting for a server that is away.

    def _run(self) -> None:
        pause = 0.0
        while not self._stop.wait(pause):
            try:
                pause = self._step()
            except Exception as error:
                if not isinstance(error, RedisOutage):  # The worker says that itself.
                    self._warn(f"cannot move the queue's blocks: {error}")
                pause = _IDLE_SECONDS
        self._redis.close()
        if self._vault:
            self._vault.close()

    def _step(self) -> float:
        """Returns how long to wait before the next."""
        fullness, limit = self._redis.memory()
        is_packing = self._has_blocks or fullness > _PACK_FROM
        head = self._head(fullness, limit) if is_packing else _SMALLEST_HEAD
        is_busy = fullness > _PACK_FROM and self._blocks.cut(head) > 0
        restored = self._blocks.restore(head, has_room=fullness < _MOVE_FROM)
        self._has_blocks = restored.has_blocks
        if restored.missing:
            self._warn(
                "some queued URLs are in a store that this worker does not use: "
                "give all workers the same STORE_URL"
            )
        if fullness > _MOVE_FROM:
            is_busy |= self._blocks.move_out() > 0
        if fullness > _SHED_FROM and not is_busy and time.monotonic() > self._shed_at:
            started = time.monotonic()
            self._shed()
            self._shed_at = time.monotonic() + max(_SHED_SECONDS, 20 * (time.monotonic() - started))
        if is_busy or restored.tickets:
            return _BUSY_SECONDS
        return _WATCH_SECONDS if restored.has_blocks or fullness > _PACK_FROM / 4 else _IDLE_SECONDS

    def _shed(self) -> None:
        """Drops what Redis can learn again.

        A host with work keeps its robots.txt, or it might spend every turn on fetching that.
        """
        pattern = self._frontier.keys.pattern
        redis = self._redis
        for keys in redis.scan(pattern + "}:novel:*") if redis.memory().fullness > _FULL else ():
            redis.unlink(keys)
        for keys in redis.scan(pattern + "}:robots:*"):
            parts = [key.partition("}:robots:") for key in keys if not key.endswith(":turn")]
            works = [f"{prefix}}}:work:{urls.host(origin + '/')}" for prefix, _, origin in parts]
            busy = redis.all([command("EXISTS", work) for work in works])
            redis.unlink("".join(key) for key, has in zip(parts, busy, strict=True) if not has)
        if self._vault:  # A project's own spider may have logged in, and has no seeds that say so.
            self._shed_hosts("host")
            self._shed_hosts("cookies")
            if redis.memory().fullness >= 1:  # Without this, no fetch could ever be acknowledged.
                self._shed_hosts("cookies", even_with_work=True)

    def _shed_hosts(self, kind: str, even_with_work: bool = False) -> None:
        shared = SharedState(self._frontier)
        for keys in self._redis.scan(f"{self._frontier.keys.pattern}}}:{kind}:*"):
            hosts = (key.partition(f"}}:{kind}:")[2] for key in keys)
            self._redis.all([shared.shed(host, even_with_work) for host in hosts])

    def _head(self, fullness: float, limit: int) -> int:
        """Returns how many entries a host keeps in Redis: the fewer, the more hosts there are, and
        the more of it the filter or other programs take.
        """
        if not limit:
            return _USUAL_HEAD
        each = limit * _SHARE_OF_HEADS / _ENTRY_BYTES / max(self._blocks.queued_hosts(), 1)
        ease = min((_FULL - fullness) / (_FULL - _MOVE_FROM), 1)
        most = _SMALLEST_HEAD * (_LARGEST_HEAD / _SMALLEST_HEAD) ** ease
        return int(max(min(each, most), _SMALLEST_HEAD))

    def _warn(self, text: str) -> None:
        if text != self.warning:
            logger.warning("Waiting: %s", text)
        self._warning = text, time.monotonic() + _WARNING_SECONDS
