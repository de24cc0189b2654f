"""Brings an older crawl's state in Redis up to this version's FORMAT.

Format 2 only added keys, and works where they are missing. Format 3 gives cookies and logins to
sessions, and counts each seed's open entries. A step may be cut short or run twice, since the
number is raised last.
"""

import json
from collections import Counter, defaultdict

from crawler import urls
from crawler.frontier.commands import as_dict, command, script
from crawler.frontier.crawl import FORMAT, UNPAIRED, Frontier
from crawler.frontier.seeds import SeedRegistry
from crawler.frontier.shared import SharedState
from crawler.seeds.seed import Seed


def upgrade(frontier: Frontier) -> None:
    _give_cookies_to_sessions(frontier)
    _count_open_entries(frontier)
    frontier.note(UNPAIRED, "upgraded")
    frontier.note("format", str(FORMAT))
    frontier.meta |= {"format": str(FORMAT), UNPAIRED: "upgraded"}


def _count_open_entries(frontier: Frontier) -> None:
    """Entries in loose blocks are counted when they return."""
    redis, counts = frontier.redis, {p: Counter[str]() for p in frontier.keys.partitions}
    for keys in redis.scan(frontier.keys.pattern + "}:work:*"):
        for key, work in zip(keys, redis.all([command("HGETALL", k) for k in keys]), strict=True):
            own = counts[key.partition("}:work:")[0] + "}:"]
            own.update({seed: int(entries) for seed, entries in as_dict(work).items()})
    for keys in redis.scan(frontier.keys.pattern + "}:parked:p:*"):
        for key in keys:
            seeds = (ticket.split(b"\n")[2].split(b" ")[1].decode() for ticket in redis.items(key))
            counts[key.partition("parked:p:")[0]].update(filter(None, seeds))
    redis.all([script("count_format_2", p, json.dumps(own)) for p, own in counts.items()])


def _give_cookies_to_sessions(frontier: Frontier) -> None:
    by_domain: dict[str, dict[str, Seed]] = defaultdict(dict)
    for seed in SeedRegistry(frontier).mentioning(
        '"login_url"', '"cookies"', '"http_user"', '"headers"'
    ):
        if seed.has_web_credentials:
            by_domain[urls.domain(seed.url)][seed.session_id] = seed
            frontier.redis.unlink(
                frontier.key(f"{name}:{seed.id}") for name in ("login", "storage")
            )
    for keys in frontier.redis.scan(frontier.keys.pattern + "}:cookies:*") if by_domain else ():
        for host in (key.partition("}:cookies:")[2] for key in keys):
            if sessions := by_domain.get(urls.domain(f"http://{host}/")):
                _take_cookies(frontier, host, [*sessions.values()])


def _take_cookies(frontier: Frontier, host: str, seeds: list[Seed]) -> None:
    """Takes a host's cookies from the seeds without credentials, since they may be a login's.

    A session gets them only if they cannot be another's, and if it has no form to log in again.
    """
    shared = SharedState(frontier)
    saved = as_dict(frontier.redis.one(command("HGETALL", shared.cookies_key(host))))
    unowned = {name: text for name, text in saved.items() if text.startswith("{")}
    if len(seeds) == 1 and not seeds[0].login_url:
        frontier.redis.all(shared.set_cookies(host, unowned, seeds[0].session_id))
    frontier.redis.all(shared.set_cookies(host, dict.fromkeys(unowned)))
