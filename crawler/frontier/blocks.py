"""A queue larger than Redis: what will not be fetched soon is kept in compressed blocks.

lua/shelves.lua describes them. Each step leaves every ticket in exactly one place, so a worker may
die between any two, and Redis may step back to any earlier moment.
"""

import random
import secrets
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from crawler.frontier.commands import command, script
from crawler.frontier.connection import Connection
from crawler.frontier.crawl import Frontier

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LOOSE = "*"
_ZSTD_START = b"\x28\xb5\x2f\xfd"  # A ticket starts with its rank.
_LOOSE_TICKETS = 100
_TICKETS_A_LOOK = 1000
_BLOCKS_A_MOVE = 50


class Vault(Protocol):
    """Where blocks go when they leave Redis. It never gives one up while its crawl may need it."""

    def put(self, blocks: Mapping[str, bytes]) -> None:
        """Returns once they are committed."""

    def get(self, ids: Sequence[str]) -> dict[str, bytes]: ...


class Restored(NamedTuple):
    """What a look at all partitions came to."""

    tickets: int
    missing: int  # Tickets that are due, but whose block the vault lacks.
    has_blocks: bool


class _Listed(NamedTuple):
    """A block as its shelf lists it."""

    partition: str
    shelf: bytes
    listing: bytes
    data: bytes | None  # None if it is in the vault.

    @property
    def id(self) -> str:
        return self.listing.split()[0].decode()

    @property
    def left(self) -> int:
        return int(self.listing.split()[1])


class Blocks:
    """Every method blocks, and does a bounded amount of work in each partition."""

    def __init__(
        self, frontier: Frontier, vault: Vault | None, redis: Connection | None = None
    ) -> None:
        self._frontier = frontier
        self._vault = vault
        self._redis = redis or frontier.redis

    def queued_hosts(self) -> int:
        return sum(self._redis.all([command("ZCARD", p + "sizes") for p in self._partitions]))

    def cut(self, head: int, *labels: str) -> int:
        """Pack all but the first `head` entries of long queues. Returns how many blocks it made.

        With `labels`, it packs only the links that are parked under those.
        """
        made = 0
        for partition in self._partitions:
            # Of blocks with one rank, the older goes first.
            name = f"{time.time_ns() // 1_000_000:x}{secrets.token_hex(5)}."
            texts = self._redis.one(script("cut", partition, name, head, *labels))
            packed = ((block, pack(text)) for block, text in texts)
            self._redis.all([script("replace_block", partition, *each) for each in packed])
            made += len(texts)
        return made

    def move_out(self) -> int:
        """Moves blocks from Redis to the vault, if there is one. Returns how many."""
        moved = 0
        for partition in self._partitions if self._vault else ():
            pick = command("HRANDFIELD", partition + "block_bytes", _BLOCKS_A_MOVE, "WITHVALUES")
            if self._vault and (pairs := self._redis.one(pick)):
                blocks = dict(zip(map(bytes.decode, pairs[::2]), pairs[1::2], strict=True))
                self._vault.put(blocks)
                self._redis.all([script("replace_block", partition, block) for block in blocks])
                moved += len(blocks)
        return moved

    def restore(self, head: int, has_room: bool) -> Restored:
        """Give `head` entries to each host that runs low, and more hosts to a partition."""
        partitions = self._partitions
        ask = int(has_room), min(_TICKETS_A_LOOK // head, _BLOCKS_A_MOVE)
        replies = self._redis.all([script("wanted", each, *ask) for each in partitions])
        tickets = missing = 0
        for partition, (_, rows) in zip(partitions, replies, strict=True):
            calls = []
            for block, lines in self._read([_Listed(partition, *row) for row in rows]):
                if not lines:
                    missing += block.left
                    continue
                end = 3 * (_LOOSE_TICKETS if block.shelf == LOOSE.encode() else head)
                next_rank = lines[end] if end < len(lines) else 0
                where = block.shelf, block.listing, head, next_rank
                calls.append(script("restore", partition, *where, *lines[:end]))
            tickets += sum(self._redis.all(calls)) if calls else 0
        return Restored(tickets, missing, any(has_blocks for has_blocks, _ in replies))

    def entries(self, host: str, shelf: str) -> Iterator[bytes]:
        """Yields the entries of `host` that are on a shelf of its partition."""
        tickets = self.tickets(self._frontier.keys.partition(host), shelf)
        return (entry for its_host, entry in tickets if its_host == host.encode())

    def tickets(self, partition: str, shelf: str) -> Iterator[tuple[bytes, bytes]]:
        """Yields the host and the entry of each ticket on a shelf."""
        listings = self._redis.one(command("ZRANGE", f"{partition}shelf:{shelf}", 0, -1))
        for listing in listings:
            data = self._redis.one(command("HGET", partition + "block_bytes", listing.split()[0]))
            for _, lines in self._read([_Listed(partition, shelf.encode(), listing, data)]):
                yield from zip(lines[1::3], lines[2::3], strict=True)

    def listed(self) -> Iterator[str]:
        """Returns the ids of all blocks that are on a shelf."""
        for shelves in self._redis.scan(self._frontier.keys.pattern + "}:shelf:*"):
            for listings in self._redis.all([command("ZRANGE", key, 0, -1) for key in shelves]):
                yield from (listing.split()[0].decode() for listing in listings)

    @property
    def _partitions(self) -> list[str]:
        """In another order for each worker."""
        partitions = self._frontier.keys.partitions
        return random.sample(partitions, len(partitions))

    def _read(self, blocks: list[_Listed]) -> Iterator[tuple[_Listed, list[bytes]]]:
        """Reads blocks, with the rank, host and entry of each ticket. A missing block has none."""
        elsewhere = [block.id for block in blocks if not block.data]
        found = self._vault.get(elsewhere) if elsewhere and self._vault else {}
        for block in blocks:
            data = block.data or found.get(block.id, b"")
            text = unpack(data)
            yield block, text.split(b"\n")[-3 * block.left :] if text else []


def pack(tickets: bytes) -> bytes:
    return zstd.compress(tickets)


def unpack(block: bytes) -> bytes:
    """Returns a block's tickets. One that has just been cut is not compressed yet."""
    return zstd.decompress(block) if block.startswith(_ZSTD_START) else block
