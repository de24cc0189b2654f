"""What happened to a URL, or which rule refuses it."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from crawler import urls
from crawler.api.context import Context
from crawler.api.seeding import read_seed
from crawler.entries import Entry, PageLink
from crawler.frontier.blocks import Blocks
from crawler.frontier.commands import command
from crawler.frontier.crawl import Frontier
from crawler.frontier.overview import whereabouts
from crawler.frontier.seeds import SeedRegistry
from crawler.frontier.shared import SharedState
from crawler.frontier.waits import waits_for
from crawler.items import UNSTORED
from crawler.policy.robots import Robots
from crawler.policy.scope import scope_of
from crawler.schemes import scheme_of
from crawler.seeds.seed import Seed
from crawler.store.blocks import StoredBlocks
from crawler.store.records import Store
from crawler.store.rows import findings_of
from crawler.worker.seeds import CompiledSeed

_SEEDS_SHOWN, _SEEDS_TRIED = 10, 200
_IN_WORDS = {
    "robots": "by robots.txt",
    "nofollow": "since that page's robots tag says nofollow; robots_meta = false follows it",
    "rel_nofollow": "since the link says nofollow; nofollow = 'last' or allow follows it",
    "action": "since it looks like an action, and the seed has credentials; allow follows it",
}


def explain(context: Context, typed: str) -> dict[str, Any]:
    url, frontier = read_seed(typed, {}).url, context.frontier()
    if url != (routed := urls.with_route(url, typed)) and any(
        s.renders for s in _likeliest_seeds(url, SeedRegistry(frontier))
    ):
        url = routed
    with context.store(create=True) as store:
        record = _find_record(url, SeedRegistry(frontier), store)
        story = list(_story(url, record, frontier, store))
    is_stored = record and record["kind"] != UNSTORED
    return {"url": url, "record": record if is_stored else None, "story": story}


def _find_record(url: str, registry: SeedRegistry, store: Store) -> dict[str, Any] | None:
    seeds = registry.mentioning('"ftp_user"') if scheme_of(url).is_tree else ()
    users = {""} | {seed.ftp_user or "" for seed in seeds if seed.owns(url)}
    spellings = {url.rstrip("/"), url.rstrip("/") + "/"} if scheme_of(url).is_tree else {url}
    keys = [urls.request_key(each, ftp_user=user) for each in spellings for user in users]
    return next(filter(None, (store.find("key", key) for key in keys)), None)


def _story(
    url: str, record: dict[str, Any] | None, frontier: Frontier, store: Store
) -> Iterator[str]:
    place = whereabouts(frontier, Blocks(frontier, StoredBlocks(store)), urls.host(url), url)
    if record:
        yield from _about(record)
    if place:
        yield f"It is {place}."
        if not place.startswith(("parked", "dropped", "paused")):
            yield from _hold_ups(url, frontier)
    elif any(seed.url == url for seed in SeedRegistry(frontier).waiting()):
        yield "It is a seed that no worker has taken yet."
        yield from _hold_ups(url, frontier)
    elif not record:
        yield "It has not been fetched or queued."
        yield from _why_not(url, frontier, store)


def _hold_ups(url: str, frontier: Frontier) -> Iterator[str]:
    for wait in waits_for(frontier, [urls.host(url)]):
        yield f"It waits for {wait['message']}."
    pulse = frontier.pulse()
    if "paused" in pulse.meta:
        yield "The crawl is paused; `crawler resume` goes on."
    elif not pulse.workers:
        yield "No worker is running; `crawler run` starts some."


def _about(record: dict[str, Any]) -> Iterator[str]:
    if record["kind"] == UNSTORED:
        yield f"Done at {record['fetched_at']}. A hook, callback or pipeline kept no record of it."
        return
    status = f", status {record['status']}" if record.get("status") else ""
    yield f"Stored as a {record['kind']} at {record['fetched_at']}{status}."
    if record.get("change") == "gone":
        yield "It is gone from its server. The record keeps what was fetched before."
    if record.get("referrer"):
        yield f"Found at depth {record['depth']} on {record['referrer']}"
    notes = {
        "location": "It redirects to",
        "error": "Error:",
        "last_error": "The latest fetch failed:",
        "duplicate_of": "Its text repeats",
    }
    yield from (f"{words} {record[name]}" for name, words in notes.items() if record.get(name))


def _why_not(url: str, frontier: Frontier, store: Store) -> Iterator[str]:
    """Judged as a link of the shallowest page that holds it, or else as one of each seed."""
    registry = SeedRegistry(frontier)
    if source := store.page_linking_to(url):
        link = Entry.decode(source["entry"]).child(url, PageLink(nofollow=source["nofollow"]))
        text, is_closed = source["text"], findings_of(source).says_nofollow
        yield f"{link.referrer} links to it."
        trials = [(seed, link) for seed in registry.get([link.seed_id]) if seed]
    else:
        is_tree = scheme_of(url).is_tree
        yield "No listing has led to it." if is_tree else "No stored page links to it."
        seeds = _likeliest_seeds(url, registry)
        is_closed = False
        text, trials = "", [(seed, Entry(url, seed.id, 1, seed.url)) for seed in seeds]
    robots_key = SharedState(frontier).robots_key(urls.host(url), urls.origin(url))
    body = frontier.redis.one(command("GET", robots_key)) or b""
    robots = Robots(urls.origin(url), body, frontier.config.robots_agent)
    verdicts = []
    for seed, link in trials:
        compiled = CompiledSeed(seed, frontier.config)
        reason = compiled.rules.refusal(link, text)
        if not reason and is_closed and compiled.obeys_tags:
            reason = "nofollow"
        if not reason and compiled.obeys_robots and not robots.allows(url):
            reason = "robots"
        verdicts.append(
            (reason == "scope", f"Seed {seed.url}: {_verdict(seed, reason, bool(source))}")
        )
    yield from [verdict for _, verdict in sorted(verdicts)][:_SEEDS_SHOWN]


def _likeliest_seeds(url: str, registry: SeedRegistry) -> list[Seed]:
    """Of a great many, those on the URL's domain and those that may go anywhere."""
    some = list(islice(registry.mentioning(""), _SEEDS_TRIED + 1))
    if len(some) <= _SEEDS_TRIED:
        return some
    for text in (urls.domain(url), '"scope":"any"'):
        if found := list(islice(registry.mentioning(text), _SEEDS_TRIED)):
            return found
    return some[:1]


def _verdict(seed: Seed, reason: str | None, is_linked: bool) -> str:
    if reason in _IN_WORDS:
        return f"refused {_IN_WORDS[reason]}"
    if reason:
        value = scope_of(seed) if reason == "scope" else getattr(seed, reason, None)
        return f"refused by {reason}" + (f" = {value!r}" if value is not None else "")
    if is_linked:
        return (
            "no rule refuses the URL, so the link was left out by a restrict_, tags or attrs "
            "option, or by a subclass"
        )
    return "no rule refuses it"
