"""What the frontier looks like right now, for `status`, `explain` and the live page."""

import json
from enum import Enum, auto
from itertools import chain
from operator import add
from typing import Any, TypedDict

from crawler.entries import Entry
from crawler.frontier.blocks import LOOSE, Blocks
from crawler.frontier.bloom import BloomFilter
from crawler.frontier.commands import as_dict, command
from crawler.frontier.crawl import Frontier
from crawler.frontier.parking import Parked, Parking
from crawler.frontier.seeds import SeedRegistry
from crawler.frontier.shared import MISREAD_NAME
from crawler.frontier.waits import waits
from crawler.omissions import PARKING_REASONS, Omission

_BUSIEST = 10
_SIZES = ("sizes", "packed")


class Pattern(TypedDict):
    """The links that are parked as one trap or view."""

    pattern: str | None
    links: int


class QueueStatus(TypedDict):
    """The part of a crawl's status that Redis knows."""

    name: str
    paused: bool
    drained: bool
    workers: list[dict[str, Any]]
    rate: float
    seeds_waiting: int
    passes_waiting: int
    queued: int
    leased: int
    done: int
    hosts: list[dict[str, Any]]
    waits: list[dict[str, Any]]
    traps: list[Pattern]
    views: list[Pattern]
    over_budget: int
    refused_since_queued: int
    misread_names: int
    slowed_hosts: list[str]  # A few of those that a firewall has lately slowed down.
    refused: dict[str, int]  # Links, by the code of their `Omission`.
    parked: dict[str, int]  # The same.
    rejected_seeds: list[dict[str, str]]
    bloom: dict[str, Any]
    warning: str | None


class Stage(Enum):
    """Where a URL is that is neither done nor parked."""

    LEASED = auto()
    RETRYING = auto()
    QUEUED = auto()


def overview(frontier: Frontier) -> QueueStatus:
    pulse = frontier.pulse()
    tally = frontier.tally()
    refused = as_dict(frontier.redis.one(command("HGETALL", frontier.key("refused"))))
    summary = Parking(frontier).summary()
    parked = {why: [each for each in summary if each.reason is why] for why in PARKING_REASONS}
    links = {why: sum(each.links for each in own) for why, own in parked.items()}
    return QueueStatus(
        name=frontier.config.crawl_name,
        paused="paused" in pulse.meta,
        # Without workers, nobody would give the events that are still due.
        drained=frontier.finished() if pulse.workers else frontier.drained(),
        workers=sorted(pulse.workers, key=lambda worker: worker["name"]),
        rate=round(sum(worker["rate"] for worker in pulse.workers), 1),
        seeds_waiting=tally.seeds,
        passes_waiting=tally.tasks,
        queued=tally.queued,
        leased=tally.leased,
        done=tally.done,
        hosts=_busiest_hosts(frontier),
        waits=waits(frontier),
        traps=[Pattern(pattern=p.pattern, links=p.links) for p in parked[Omission.TRAP]],
        views=[Pattern(pattern=p.pattern, links=p.links) for p in parked[Omission.VIEW]],
        over_budget=links[Omission.MAX_PAGES],
        refused_since_queued=links[Omission.NEW_OPTIONS],
        slowed_hosts=_slowed_hosts(frontier),
        misread_names=int(refused.pop(MISREAD_NAME, 0)),
        refused={reason: int(count) for reason, count in sorted(refused.items())},
        parked={why.value: count for why, count in links.items() if count},
        rejected_seeds=SeedRegistry(frontier).rejected(),
        bloom=BloomFilter(frontier).size()._asdict(),
        warning=frontier.eviction_warning(),
    )


def _busiest_hosts(frontier: Frontier) -> list[dict[str, Any]]:
    prefixes = frontier.keys.partitions
    tops = [command("ZREVRANGE", p + name, 0, _BUSIEST - 1) for p in prefixes for name in _SIZES]
    long = {host.decode() for top in frontier.redis.all(tops) for host in top}
    asked = [command("ZSCORE", frontier.keys.partition(h) + n, h) for h in long for n in _SIZES]
    scores = [int(score or 0) for score in frontier.redis.all(asked)]
    sizes = dict(zip(long, map(add, scores[::2], scores[1::2]), strict=True))
    hosts = sorted(sizes, key=lambda host: (-sizes[host], host))[:_BUSIEST]
    states = frontier.redis.all(
        [command("HGETALL", f"{frontier.keys.partition(host)}host:{host}") for host in hosts]
    )
    now = frontier.now()
    asked = [command("HGET", frontier.keys.partition(host) + "counts", "skew") for host in hosts]
    skews = [int(skew or 0) for skew in frontier.redis.all(asked)]
    return [
        {
            "host": host,
            "queued": sizes[host],
            "active": int(state.get("active", 0)),
            "wait": round(max((float(state.get("next", 0)) - skew) / 1000 - now, 0), 1),
            "trouble": state.get("cause") if "strikes" in state else None,
        }
        for host, state, skew in zip(hosts, map(as_dict, states), skews, strict=True)
    ]


def whereabouts(frontier: Frontier, blocks: Blocks, host: str, url: str) -> Stage | Parked | None:
    """Returns where in the frontier `url` is."""
    prefix = frontier.keys.partition(host)
    redis = frontier.redis
    quoted = json.dumps(url).encode()

    def is_it(ticket: bytes) -> bool:
        return quoted in ticket and Entry.decode(ticket.decode().rpartition("\n")[2]).url == url

    if any(map(is_it, redis.one(command("HVALS", prefix + "leased")))):
        return Stage.LEASED
    if any(map(is_it, redis.one(command("ZRANGE", prefix + "retries", 0, -1)))):
        return Stage.RETRYING
    for rank in redis.one(command("ZRANGE", f"{prefix}ranks:{host}", 0, -1)):
        if any(map(is_it, redis.items(f"{prefix}queue:{rank.decode()}:{host}"))):
            return Stage.QUEUED
    if any(map(is_it, chain(blocks.entries(host, host), blocks.entries(host, LOOSE)))):
        return Stage.QUEUED
    for parked in Parking(frontier).summary():
        packed = blocks.entries(host, LOOSE + parked.label)
        if any(map(is_it, chain(redis.items(f"{prefix}parked:{parked.label}"), packed))):
            return parked
    return None


def _slowed_hosts(frontier: Frontier) -> list[str]:
    hosts = frontier.redis.one(command("SRANDMEMBER", frontier.key("walls"), 5))
    return sorted(host.decode() for host in hosts)
