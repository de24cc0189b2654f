"""What happened to a URL, or which rule refuses it."""

from collections.abc import Iterator
from typing import Any

from crawler import urls
from crawler.api.context import Context
from crawler.api.seeding import read_seed
from crawler.entries import Entry, PageLink
from crawler.frontier.blocks import Blocks
from crawler.frontier.commands import command
from crawler.frontier.crawl import Frontier
from crawler.frontier.overview import Stage, whereabouts
from crawler.frontier.parking import Parked
from crawler.frontier.seeds import SeedRegistry
from crawler.frontier.shared import SharedState
from crawler.frontier.waits import waits_for
from crawler.items import UNSTORED, Link
from crawler.omissions import Omission
from crawler.policy.robots import Robots
from crawler.policy.scope import scope_of
from crawler.schemes import scheme_of
from crawler.seeds.seed import Seed
from crawler.store.blocks import StoredBlocks
from crawler.store.crawls import StoredCrawl
from crawler.store.passes import StoredPasses
from crawler.store.records import Store
from crawler.store.seeds import StoredSeeds
from crawler.sync.seeds import whole_seeds
from crawler.worker.seeds import CompiledSeed

_SEEDS_SHOWN = 10
_SEEDS_TRIED = 200
_STAGES = {
    Stage.LEASED: "being fetched",
    Stage.RETRYING: "waiting for another attempt",
    Stage.QUEUED: "queued",
}


def explain(context: Context, typed: str) -> dict[str, Any]:
    url = read_seed(typed, {}).url
    frontier = context.paired_frontier()
    with context.store(create=True) as store:
        routed = urls.with_route(url, typed)
        if routed != url and any(seed.renders for seed in _likeliest_seeds(url, frontier, store)):
            url = routed
        spellings = (
            {url, url.rstrip("/"), url.rstrip("/") + "/"} if scheme_of(url).is_tree else {url}
        )
        record = next(filter(None, map(store.find_url, sorted(spellings))), None)
        story = list(_story(url, record, frontier, store))
    is_stored = record and record["kind"] != UNSTORED
    return {"url": url, "record": record if is_stored else None, "story": story}


def _story(
    url: str, record: dict[str, Any] | None, frontier: Frontier, store: Store
) -> Iterator[str]:
    place = whereabouts(frontier, Blocks(frontier, StoredBlocks(store)), urls.host(url), url)
    if record:
        yield from _about(record)
    if isinstance(place, Parked):
        yield f"It is {place.reason.explanation.format(place.pattern)}."
    elif place:
        yield f"It is {_STAGES[place]}."
        yield from _hold_ups(url, frontier)
    elif _is_a_waiting_seed(url, frontier, store):
        yield "It is a seed that no worker has taken yet."
        yield from _hold_ups(url, frontier)
    elif not record:
        yield "It has not been fetched or queued."
        yield from _why_not(url, frontier, store)


def _is_a_waiting_seed(url: str, frontier: Frontier, store: Store) -> bool:
    if any(seed.url == url for seed in SeedRegistry(frontier).waiting()):
        return True
    latest = StoredPasses(store).latest(seed.id for seed in StoredSeeds(store).named(url))
    return any(each.last_task > StoredCrawl(store).state().queued for each in latest.values())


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
    if record.get("change") == "withheld":
        yield "Its server refuses it now. The record keeps its text, and readers do not find it."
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
    """Judges it as a link of the shallowest page that holds it, or else as one of each seed."""
    registry = SeedRegistry(frontier)
    if (source := store.page_linking_to(url)) and (page := source.record.entry):
        found = next((each for each in source.links if each.url == url), Link(url))
        link = page.child(url, PageLink(nofollow=found.nofollow))
        text = found.text
        is_closed = source.record.findings.says_nofollow
        yield f"{link.referrer} links to it."
        trials = [(seed, link) for seed in registry.get([link.seed_id]) if seed]
    else:
        is_tree = scheme_of(url).is_tree
        yield "No listing has led to it." if is_tree else "No stored page links to it."
        seeds = _likeliest_seeds(url, frontier, store)
        is_closed = False
        text = ""
        trials = [(seed, Entry(url, seed.id, 1, seed.url)) for seed in seeds]
    robots_key = SharedState(frontier).robots_key(urls.host(url), urls.origin(url))
    body = frontier.redis.one(command("GET", robots_key)) or b""
    robots = Robots(urls.origin(url), body, frontier.config.robots_agent)
    verdicts = []
    for seed, link in trials:
        compiled = CompiledSeed(seed, frontier.config)
        reason = compiled.rules.refusal(link, text)
        if not reason and is_closed and compiled.obeys_tags:
            reason = Omission.NOFOLLOW
        if not reason and compiled.obeys_robots and not robots.allows(url):
            reason = Omission.ROBOTS
        verdicts.append(
            (reason is Omission.SCOPE, f"Seed {seed.url}: {_verdict(seed, reason, bool(source))}")
        )
    yield from [verdict for _, verdict in sorted(verdicts)][:_SEEDS_SHOWN]


def _likeliest_seeds(url: str, frontier: Frontier, store: Store) -> list[Seed]:
    """Returns all seeds. Of a great many, those on the URL's domain or that may go anywhere."""
    stored = StoredSeeds(store)
    if len(rows := stored.after("", _SEEDS_TRIED + 1)) > _SEEDS_TRIED:
        near = (
            stored.mentioning(text, _SEEDS_TRIED) for text in (urls.domain(url), '"scope":"any"')
        )
        rows = next(filter(None, near), rows[:1])
    return list(whole_seeds(frontier, rows).values())


def _verdict(seed: Seed, reason: Omission | None, is_linked: bool) -> str:
    if reason is Omission.SCOPE:
        return f"refused by scope = {scope_of(seed)!r}"
    if reason and reason.explanation:
        return reason.explanation
    if reason:
        value = getattr(seed, reason, None)
        return f"refused by {reason}" if value is None else f"refused by {reason} = {value!r}"
    if is_linked:
        return (
            "no rule refuses the URL, so the link was left out by a restrict_, tags or attrs "
            "option, or by a subclass"
        )
    return "no rule refuses it"
