"""Brings an older crawl's state in Redis up to this version's FORMAT.

Format 2 only added keys, and works where they are missing. Format 3 gives cookies and logins to
sessions. A step may be cut short or run twice, since the number is raised last.
"""

from crawler import urls
from crawler.frontier.commands import as_dict, command
from crawler.frontier.crawl import FORMAT, Frontier
from crawler.frontier.seeds import SeedRegistry
from crawler.frontier.shared import SharedState
from crawler.seeds.seed import Seed


def upgrade(frontier: Frontier) -> None:
    found = SeedRegistry(frontier).mentioning(
        '"login_url"', '"cookies"', '"http_user"', '"headers"'
    )
    seeds = [seed for seed in found if seed.has_web_credentials]
    for seed in seeds:
        _move_login(frontier, seed)
    if seeds:
        _move_cookies(frontier, seeds)
    frontier.note("format", str(FORMAT))
    frontier.meta["format"] = str(FORMAT)


def _move_login(frontier: Frontier, seed: Seed) -> None:
    shared = SharedState(frontier)
    for name, key in (("login", shared.login_key(seed)), ("storage", shared.storage_key(seed))):
        value = frontier.redis.one(command("GET", old_key := frontier.key(f"{name}:{seed.id}")))
        if value and not value.startswith(b"login failed"):  # A refusal would run out anyway.
            frontier.redis.one(command("SET", key, value))
        frontier.redis.one(command("DEL", old_key))


def _move_cookies(frontier: Frontier, seeds: list[Seed]) -> None:
    """The cookies on the domain of a seed with credentials may be its login's, so it gets them."""
    redis, shared = frontier.redis, SharedState(frontier)
    by_domain = {urls.domain(seed.url): seed for seed in seeds}
    by_site = {urls.site(seed.url): seed for seed in seeds}
    for keys in redis.scan(frontier.keys.pattern + "}:cookies:*"):
        for key in keys:
            url = f"http://{(host := key.partition('}:cookies:')[2])}/"
            if seed := by_site.get(urls.site(url)) or by_domain.get(urls.domain(url)):
                saved = as_dict(redis.one(command("HGETALL", key)))
                unowned = {name: text for name, text in saved.items() if text.startswith("{")}
                redis.all(
                    shared.set_cookies(host, unowned, seed.session_id)
                    + shared.set_cookies(host, dict.fromkeys(unowned))
                )
