"""Hosts that are in trouble, and for how long the crawl waits for them."""

from collections.abc import Sequence
from typing import Any

from crawler.frontier.commands import Command, as_dict, command
from crawler.frontier.crawl import Frontier

_LOOKED_AT = 10
_SHOWN = 10


def waits(frontier: Frontier) -> list[dict[str, Any]]:
    """Returns the hosts that are in trouble, or some of them if there are a great many."""
    prefixes = frontier.keys.partitions
    redis = frontier.redis
    asked = [
        command("ZRANGE", p + k, -_LOOKED_AT, -1) for p in prefixes for k in ("slow", "retries")
    ]
    # A retry is "lease\nrank\nhost\nentry".
    members = (member.split(b"\n") for reply in redis.all(asked) for member in reply)
    hosts = sorted({parts[2 if parts[1:] else 0].decode() for parts in members})
    return waits_for(frontier, hosts)[:_SHOWN]


def waits_for(frontier: Frontier, hosts: Sequence[str]) -> list[dict[str, Any]]:
    """Returns those of `hosts` that are in trouble."""
    asked: list[Command] = []
    for host in hosts:
        prefix = frontier.keys.partition(host)
        asked += (
            command("HGETALL", f"{prefix}host:{host}"),
            command("HGET", prefix + "counts", "skew"),
        )
    replies = frontier.redis.all(asked)
    now = frontier.now()
    found = []
    for host, state, skew in zip(hosts, map(as_dict, replies[::2]), replies[1::2], strict=True):
        if "strikes" in state:
            next_try, since = (
                (float(state[n]) - int(skew or 0)) / 1000 - now for n in ("next", "since")
            )
            giving_up = max(since + frontier.config.host_patience_seconds, next_try, 0)
            when = f"next try in {duration(next_try)}" if next_try >= 0.5 else "next try now"
            when += f", giving up in {duration(giving_up)}"
            found.append(
                {
                    "host": host,
                    "cause": state["cause"],
                    "next_try": round(max(next_try, 0), 1),
                    "giving_up": round(giving_up, 1),
                    "message": f"{host}: {state['cause']}, {when}",
                }
            )
    return found


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"
