"""Brings an older crawl's state in Redis up to this version's FORMAT.

Format 2 only added keys, and works where they are missing. Format 3 gives cookies and logins to
sessions. A step may be cut short or run twice, since the number is raised last.
"""

from collections import defaultdict

from crawler import urls
from crawler.frontier.commands import as_dict, command
from crawler.frontier.crawl import FORMAT, Frontier
from crawler.frontier.seeds import SeedRegistry
from crawler.frontier.shared import SharedState
from crawler.seeds.seed import Seed


def upgrade(frontier: Frontier) -> None:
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
    frontier.note("format", str(FORMAT))
    frontier.meta["format"] = str(FORMAT)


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
