"""Pausing, resuming and dropping a part of a crawl."""

import re
from contextlib import suppress
from itertools import chain
from typing import Any

from crawler import urls
from crawler.api.context import Context
from crawler.errors import CrawlerError
from crawler.frontier.crawl import Frontier
from crawler.frontier.holds import Hold, Holds
from crawler.frontier.parking import Parking, Why
from crawler.frontier.seeds import SeedRegistry
from crawler.seeds.options import SeedError
from crawler.seeds.seed import Seed, describe
from crawler.store.filters import Filter


def pause(context: Context, part: str) -> bool:
    frontier = context.frontier()
    if not part:
        return frontier.switch("paused", True)
    return any([Holds(frontier).add(hold) for hold in _pauses_of(context, part)])  # noqa: C419


def resume(context: Context, part: str) -> bool:
    """Without `part`: the whole crawl if that is paused, and otherwise each part that is."""
    frontier = context.frontier()
    if not part and frontier.switch("paused", False):
        return True
    holds = Holds(frontier)
    pauses = [hold for hold in holds.all() if hold.why is Why.PAUSE]
    if part:
        pauses = [hold for hold in _pauses_of(context, part) if hold in pauses]
    for hold in pauses:
        holds.remove(hold)
    return bool(pauses)


def drop(context: Context, text: str) -> dict[str, Any]:
    if not (text := text.strip()):
        raise CrawlerError("give a seed, or a part of the URLs to drop")
    frontier = context.frontier()
    seeds = seeds_named(frontier, text) if "://" in text else []
    # Entries hold normal URLs, in which other letters are escaped.
    part = urls.escape_non_ascii(text, "utf-8").replace(" ", "%20")
    drops = [Hold(Why.DROP, "seed", seed.id) for seed in seeds] or [Hold(Why.DROP, "text", part)]
    return {"links": drop_all(frontier, drops), "seeds": [seed.url for seed in seeds]}


def drop_all(frontier: Frontier, drops: list[Hold]) -> int:
    """Returns how many links they have set aside so far."""
    holds, parking = Holds(frontier), Parking(frontier)
    for hold in drops:
        holds.add(hold)
    for hold in drops:
        if (paused := hold._replace(why=Why.PAUSE)) in holds.all():
            holds.remove(paused)
    holds.sweep()
    labels = {hold.label for hold in drops}
    return sum(parked.links for parked in parking.summary() if parked.label in labels)


def undo_drops(frontier: Frontier, match: str) -> int:
    """Of those whose seed or text holds `match`. Returns how many links are queued again."""
    holds = Holds(frontier)
    drops = {hold: name for hold, name in named_holds(frontier).items() if hold.why is Why.DROP}
    return sum(holds.remove(h) for h, name in drops.items() if match in name or match in h.what)


def named_holds(frontier: Frontier) -> dict[Hold, str]:
    """With the name by which a person knows each."""
    holds, registry = Holds(frontier).all(), SeedRegistry(frontier)
    ids = [hold.what for hold in holds if hold.kind == "seed"]
    seeds = chain(filter(None, registry.get(ids)), registry.waiting() if ids else ())
    names = {seed.id: seed.url for seed in seeds}
    return {hold: urls.readable(names.get(hold.what, hold.what)) for hold in holds}


def _pauses_of(context: Context, part: str) -> list[Hold]:
    """A URL names a seed if the crawl has such a seed. A bare name is always a host."""
    frontier, part = context.frontier(), part.strip()
    if "/" in part and (seeds := seeds_named(frontier, part)):
        return [Hold(Why.PAUSE, "seed", seed.id) for seed in seeds]
    found = re.fullmatch(r"(?:\w+://)?([^/@\s]+)/?", part)
    host = urls.ascii_host(found[1]).removeprefix("www.") if found else ""
    if not (host and _has_host(context, host)):
        raise CrawlerError(
            f"the crawl has no seed or host {describe(part)!r}: `crawler seeds` lists its seeds"
        )
    return [Hold(Why.PAUSE, "host", host)]


def seeds_named(frontier: Frontier, text: str) -> list[Seed]:
    """A form or an FTP user is part of a seed's id, so one URL may name several."""
    try:
        url = Seed.parse(text).url
    except SeedError:
        return []
    registry = SeedRegistry(frontier)
    seeds = chain(registry.mentioning(url), registry.waiting())
    return list({seed.id: seed for seed in seeds if seed.url == url}.values())


def unknown_seed(context: Context, text: str) -> CrawlerError:
    """Returns the error for a seed that the crawl lacks. It gives the cause of any rejection."""
    shown = describe(text)
    with suppress(CrawlerError):
        for rejection in SeedRegistry(context.frontier()).rejected():
            named = re.sub(r'^\{"url": "(.*)", \.\.\.\}$', r"\1", rejection["seed"])
            if named.rstrip("/") == shown.rstrip("/"):
                return CrawlerError(f"the seed {shown!r} was rejected: {rejection['error']}")
    return CrawlerError(f"the crawl has no seed {shown!r}: `crawler seeds` lists its seeds")


def _has_host(context: Context, host: str) -> bool:
    frontier = context.frontier()
    registry, is_it = (
        SeedRegistry(frontier),
        re.compile(rf"(?:.*//)?(?:www\.)?{re.escape(host)}(?::\d+)?"),
    )
    of_seeds = (urls.host(s.url) for s in chain(registry.mentioning(host), registry.waiting()))
    if any(map(is_it.fullmatch, chain(of_seeds, registry.busy_hosts()))):
        return True
    with context.store(create=True) as store:
        return next(store.extras(Filter(host=host)), None) is not None
