"""Brings a crawl in Redis up to this version's FORMAT, as far as that needs no store.

Format 2 only added keys, and works where they are missing. Format 3 gave cookies and logins to
sessions, and counts each seed's open entries. In format 4, the store owns seeds, passes, pauses and
drops: handover.py moves those.
"""

import json
import re
from collections import Counter, defaultdict

from crawler import urls
from crawler.frontier.commands import allow_oom, as_dict, command
from crawler.frontier.crawl import FORMAT, HANDOVER, STORE, Frontier
from crawler.frontier.shared import SharedState
from crawler.policy.cookies import Cookie
from crawler.seeds.seed import Seed
from crawler.upgrade.entries import call
from crawler.upgrade.seeds import seeds_in_redis


def upgrade(frontier: Frontier) -> None:
    """Upgrades the crawl.

    The number is raised last, so a process that is cut short leaves all to the next.
    """
    with frontier.locked():
        found = int(frontier.redis.one(command("HGET", frontier.key("meta"), "format")))
        if found < 3:
            _give_cookies_to_sessions(frontier)
            _count_open_entries(frontier)
        if found < FORMAT:
            _convert_cookies(frontier)
            _rename_fields_of_hosts(frontier)
            _convert_refusals(frontier)
            fields = STORE, HANDOVER, "revision", 0, "format", FORMAT
            frontier.redis.one(allow_oom("HSET", frontier.key("meta"), *fields))
    frontier.open()


def _rename_fields_of_hosts(frontier: Frontier) -> None:
    redis = frontier.redis
    for keys in redis.scan(frontier.keys.pattern + "}:host:*"):
        times = redis.all([command("HGET", key, "doom_until") for key in keys])
        pairs = zip(keys, times, strict=True)
        redis.all(
            [allow_oom("HSET", key, "given_up_until", until) for key, until in pairs if until]
        )
        redis.all([command("HDEL", key, "doom_until", "line") for key in keys])
        frontier.renew_lock()


def _convert_refusals(frontier: Frontier) -> None:
    """Converts what is noted about refused passwords, which format 3 has kept as sentences."""
    redis = frontier.redis
    for keys in redis.scan(frontier.keys.pattern + "}:login:*:password"):
        for key, stored in zip(keys, redis.all([command("GET", k) for k in keys]), strict=True):
            if not stored or stored.startswith(b'["'):
                continue
            sentence = stored.decode()
            if sentence == "a part of the site has refused the password":
                refusal = "part", "", ""
            elif sentence.startswith(once := "the password was refused once, at "):
                refusal = "folder", "", sentence.removeprefix(once)
            else:
                refusal = "all", sentence, ""
            redis.one(allow_oom("SET", key, json.dumps(refusal), "XX", "KEEPTTL"))


def _convert_cookies(frontier: Frontier) -> None:
    """Converts those of format 1, which later formats have left as they were until their use."""
    redis = frontier.redis
    shared = SharedState(frontier)
    for keys in redis.scan(frontier.keys.pattern + "}:cookies:*"):
        for key, saved in zip(keys, redis.all([command("HGETALL", k) for k in keys]), strict=True):
            host = key.partition("}:cookies:")[2]
            cookies = as_dict(saved)
            for name, text in cookies.items():
                # The add-on's cookies are JSON lists, and have not changed.
                found = re.fullmatch(r"(\w+ |)(\{.*)", text)
                if found and "created" not in (fields := json.loads(found[2])):
                    prefix = found[1]
                    cookie = _cookie_of(fields, urls.hostname(f"http://{host}/"))
                    changes: dict[str, str | None] = {name.removeprefix(prefix): None}
                    if prefix + cookie.key == name or prefix + cookie.key not in cookies:
                        changes[cookie.key] = json.dumps(cookie._asdict(), separators=(",", ":"))
                    redis.all(shared.set_cookies(host, changes, prefix.strip()))
        frontier.renew_lock()


def _cookie_of(fields: dict[str, object], host: str) -> Cookie:
    """Converts a cookie.

    Format 1 has Python's cookiejar, which calls the host `wiki` `wiki.local`.
    """
    cookie = Cookie(**{name: fields[name] for name in Cookie._fields if name in fields})  # type: ignore[arg-type]
    if cookie.domain.strip(".[").removesuffix(".local").rstrip("]") == host and "." not in host:
        cookie = cookie._replace(domain=host)
    return cookie._replace(name="", value=cookie.name) if cookie.value is None else cookie


def _count_open_entries(frontier: Frontier) -> None:
    """Entries in loose blocks are counted when they return."""
    redis = frontier.redis
    counts = {p: Counter[str]() for p in frontier.keys.partitions}
    for keys in redis.scan(frontier.keys.pattern + "}:work:*"):
        for key, work in zip(keys, redis.all([command("HGETALL", k) for k in keys]), strict=True):
            own = counts[key.partition("}:work:")[0] + "}:"]
            own.update({seed: int(entries) for seed, entries in as_dict(work).items()})
    for keys in redis.scan(frontier.keys.pattern + "}:parked:p:*"):
        for key in keys:
            seeds = (ticket.split(b"\n")[2].split(b" ")[1].decode() for ticket in redis.items(key))
            counts[key.partition("parked:p:")[0]].update(filter(None, seeds))
    redis.all([call(frontier, "count_format_2", p, json.dumps(own)) for p, own in counts.items()])


def _give_cookies_to_sessions(frontier: Frontier) -> None:
    by_domain: dict[str, dict[str, Seed]] = defaultdict(dict)
    for seed in (seed for batch in seeds_in_redis(frontier) for seed in batch):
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
