"""What the frontier looks like right now, for `status`, `explain` and the live page."""

import json
from itertools import chain
from operator import add
from typing import Any

from crawler.entries import Entry
from crawler.frontier.blocks import LOOSE, Blocks
from crawler.frontier.bloom import BloomFilter
from crawler.frontier.commands import as_dict, command
from crawler.frontier.crawl import Frontier
from crawler.frontier.parking import Parking, Why
from crawler.frontier.seeds import SeedRegistry
from crawler.frontier.shared import MISREAD_NAME
from crawler.frontier.waits import waits

_BUSIEST = 10
_SIZES = ("sizes", "packed")
_PARKED = {
    Why.TRAP: "parked: pages like {} add nothing; `retry` releases it",
    Why.VIEW: "parked: pages like {} are only other views of pages; `retry` releases it",
    Why.BUDGET: "parked: its seed has used up max_pages",
    Why.RULES: "parked: its seed's options have changed since it was queued, and now refuse it",
    Why.PAUSE: "paused; `resume` goes on",
    Why.DROP: "dropped; `retry` undoes that",
}


def overview(frontier: Frontier) -> dict[str, Any]:
    pulse, tally, registry = frontier.pulse(), frontier.tally(), SeedRegistry(frontier)
    refused = as_dict(frontier.redis.one(command("HGETALL", frontier.key("refused"))))
    summary = Parking(frontier).summary()
    parked = {why: [each for each in summary if each.why is why] for why in Why}
    return {
        "name": frontier.config.crawl_name,
        "paused": "paused" in pulse.meta,
        # Without workers, nobody would give the events that are still due.
        "drained": frontier.finished() if pulse.workers else frontier.drained(),
        "workers": sorted(pulse.workers, key=lambda worker: worker["name"]),
        "rate": round(sum(worker["rate"] for worker in pulse.workers), 1),
        "seeds_waiting": tally.seeds,
        "passes_waiting": tally.passes,
        "planned_passes": frontier.redis.one(command("ZCOUNT", frontier.key("due"), 1, "+inf")),
        "queued": tally.queued,
        "leased": tally.leased,
        "done": tally.done,
        "hosts": _busiest_hosts(frontier),
        "waits": waits(frontier),
        "traps": [{"pattern": p.pattern, "links": p.links} for p in parked[Why.TRAP]],
        "views": [{"pattern": p.pattern, "links": p.links} for p in parked[Why.VIEW]],
        "over_budget": sum(p.links for p in parked[Why.BUDGET]),
        "refused_since_queued": sum(p.links for p in parked[Why.RULES]),
        "misread_names": int(refused.pop(MISREAD_NAME, 0)),
        "refused": {reason: int(links) for reason, links in sorted(refused.items())},
        "rejected_seeds": registry.rejected(),
        "bloom": BloomFilter(frontier).size()._asdict(),
        "warning": frontier.eviction_warning(),
    }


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


def whereabouts(frontier: Frontier, blocks: Blocks, host: str, url: str) -> str | None:
    """In words, where in the frontier `url` is."""
    prefix, redis = frontier.keys.partition(host), frontier.redis
    quoted = json.dumps(url).encode()

    def is_it(ticket: bytes) -> bool:
        return quoted in ticket and Entry.decode(ticket.decode().rpartition("\n")[2]).url == url

    if any(map(is_it, redis.one(command("HVALS", prefix + "leased")))):
        return "being fetched"
    if any(map(is_it, redis.one(command("ZRANGE", prefix + "retries", 0, -1)))):
        return "waiting for another attempt"
    for rank in redis.one(command("ZRANGE", f"{prefix}ranks:{host}", 0, -1)):
        if any(map(is_it, redis.items(f"{prefix}queue:{rank.decode()}:{host}"))):
            return "queued"
    if any(map(is_it, chain(blocks.entries(host, host), blocks.entries(host, LOOSE)))):
        return "queued"
    for parked in Parking(frontier).summary():
        packed = blocks.entries(host, LOOSE + parked.label)
        if any(map(is_it, chain(redis.items(f"{prefix}parked:{parked.label}"), packed))):
            return _PARKED[parked.why].format(parked.pattern)
    return None
