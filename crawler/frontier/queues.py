"""Entries into host queues, and leases out of them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from crawler.entries import Entry
from crawler.errors import HostEffect
from crawler.frontier.bloom import BloomFilter, bloom_hash
from crawler.frontier.commands import Command, command, script
from crawler.frontier.crawl import Frontier

# Keeps one call short even just after Redis has forked, when each link costs a few page faults.
_ADMIT_ARGUMENTS = 200

# When an entry is queued:
#   new      unless the filter has seen it
#   again    in any case
#   revive   in any case, and a host whose queue has failed gets another chance
#   missing  the store lacks it, so unless it is queued for that reason already
#   once     unless its seed's pass has queued this key before; the filter is left out of it
Mode = Literal["new", "again", "revive", "missing", "once"]
# An action of lua/settle.lua, with its arguments.
LeaseUpdate = tuple[Any, ...]


class Lane(StrEnum):
    """The hosts that are due wait in three lanes, so that a worker can limit the doubtful ones."""

    PROVEN = "ready"  # Its last fetch was answered, and quickly.
    UNTRIED = "untried"
    SLOW = "slow"


class Pace(NamedTuple):
    """How fast a host may be fetched, by all workers together."""

    delay: float
    per_host: int

    @property
    def slots(self) -> int:
        return 1 if self.delay else self.per_host


class Admission(NamedTuple):
    """An entry on its way into its host's queue."""

    host: str
    key: bytes | None  # None leaves the filter out of it.
    entry: Entry
    rank: int
    pace: Pace
    mode: Mode = "new"


@dataclass(slots=True)
class Lease:
    """An entry that one worker has claimed. Unless that worker ends or renews it, it returns
    to its queue. The methods only build updates, which `Queues.settle` sends.
    """

    id: str
    partition: str
    host: str
    rank: int
    entry: Entry
    claimed_at: float  # Seconds on Redis's clock, which all workers share.
    host_pace: Pace  # As it was when this took its slot.
    given_up: str  # Why the host's queue fails, if it does. Such a lease holds no slot.
    cookies: list[bytes]
    lane: Lane = Lane.PROVEN
    wall: str = ""  # How the host's firewall was known, while the host is slowed for it.

    def release(
        self,
        effect: HostEffect,
        pace: Pace,
        pause: float = 0,
        cause: str = "",
        batch: int = 1,
        was_slow: bool = False,
        wall: str = "",
    ) -> LeaseUpdate:
        """Frees the host's slot, since the download has ended. A slot may get `batch` leases."""
        timing = pace.slots, _ms(pace.delay), batch, _ms(pause)
        lane = Lane.PROVEN if effect is HostEffect.ANSWERED and not was_slow else Lane.SLOW
        names = self.id, self.host, self.entry.seed_id
        return "release", *names, effect.value, *timing, cause, lane, wall

    def hand_over(self, successor: "Lease") -> LeaseUpdate:
        """Passes the slot to the next lease of the batch, since this download has ended."""
        return "hand_over", self.id, successor.id

    def renew(self) -> LeaseUpdate:
        return "renew", self.id

    def ack(self) -> LeaseUpdate:
        return "ack", self.id

    def requeue(self, wait: float = 0) -> LeaseUpdate:
        self.entry.fresh = False
        return "requeue", self.id, self.entry.encode(), _ms(wait), str(self.rank)

    def park(self, label: str | None = None) -> LeaseUpdate:
        """Sets the entry aside.

        Without a label, its seed has used up `max_pages`, and its like are parked too.
        """
        return "park", self.id, label or self.entry.seed_id, label is None


class Claimed(NamedTuple):
    """A partition's answer to a claim."""

    batches: list[list[Lease]]  # Each has one slot, which its leases use in turn.
    wait: float | None  # Until the partition may have more; None if it knows of nothing.
    skew: float  # By how many seconds Redis's clock has stepped back, in all.


def _ms(seconds: float) -> int:
    return round(seconds * 1000)


class Queues:
    """Builds the commands that admit, claim and settle. Each is atomic within its partition."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier
        self._bloom = BloomFilter(frontier)
        self._lease_ms = _ms(frontier.config.lease_seconds)

    def admit(self, admissions: Iterable[Admission]) -> list[Command]:
        # Entries that differ only in their text cost Redis one push together.
        groups: dict[tuple[str, int, Pace, Mode, str], list[Any]] = defaultdict(list)
        for host, key, entry, rank, pace, mode in admissions:
            digest = bloom_hash(key) if key else b""
            groups[host, rank, pace, mode, entry.seed_id] += digest, entry.encode()
        calls: list[tuple[str, list[Any]]] = []
        unfilled: dict[str, list[Any]] = {}
        for (host, rank, pace, mode, seed), pairs in groups.items():
            partition = self._frontier.keys.partition(host)
            for start in range(0, len(pairs), _ADMIT_ARGUMENTS):
                some = pairs[start : start + _ADMIT_ARGUMENTS]
                if not (args := unfilled.get(partition)) or len(args) >= _ADMIT_ARGUMENTS:
                    args = unfilled[partition] = []
                    calls.append((partition, args))
                heading = f"{rank} {pace.slots} {_ms(pace.delay)} {mode} {len(some) // 2} {seed}"
                args += host, heading, *some
        common = *self._bloom.parameters, int(self._frontier.needs_store)
        return [script("admit", partition, *common, *args) for partition, args in calls]

    def no_longer_missing(self, host: str, key: bytes) -> Command:
        """Notes that an entry which was admitted as `missing` has its record."""
        return command("SREM", self._frontier.keys.partition(host) + "missing", bloom_hash(key))

    @staticmethod
    def is_admit(command: Command) -> bool:
        return command.args[:2] == script("admit", command.key).args[:2]

    def claim(
        self,
        partition: str,
        want: int,
        token: str,
        slots_in_use: Mapping[str, int],
        workers: int,
        lanes: Mapping[Lane, int] | None = None,
    ) -> Command:
        """Claims leases from a partition.

        `token` must never be used twice: the leases are named after it. `lanes` are served in their
        order, each with at most so many slots.
        """
        lanes = dict.fromkeys(Lane, want) if lanes is None else lanes
        shares = (part for lane, most in lanes.items() for part in (lane.value, most))
        crawl_id = self._frontier.meta["id"] if self._frontier.needs_store else ""
        who = token, workers, json.dumps(slots_in_use), crawl_id
        return script("claim", partition, want, self._lease_ms, *who, *shares)

    @staticmethod
    def read_claim(partition: str, reply: list[Any]) -> Claimed:
        now, skew, wait, rows = reply
        batches = [
            [
                Lease(
                    name.decode(),
                    partition,
                    host.decode(),
                    int(rank),
                    Entry.decode(entry.decode()),
                    now / 1000,
                    Pace(delay / 1000, slots),
                    given_up.decode(),
                    cookies,
                    Lane(lane.decode()),
                    wall.decode(),
                )
                for name, rank, entry in batch
            ]
            for host, lane, slots, delay, given_up, cookies, batch, wall in rows
        ]
        return Claimed(batches, None if wait < 0 else wait / 1000, skew / 1000)

    def settle(self, partition: str, updates: list[LeaseUpdate]) -> Command:
        patience = _ms(self._frontier.config.host_patience_seconds)
        return script("settle", partition, self._lease_ms, patience, json.dumps(updates))
