"""Pausing, resuming and dropping a crawl or a part of it, for the commands and the page."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from crawler import urls
from crawler.api.context import Context
from crawler.entries import Requeue
from crawler.errors import CrawlerError
from crawler.frontier.holds import Holds
from crawler.frontier.parking import Parking
from crawler.frontier.seeds import SeedRegistry
from crawler.holds import Hold
from crawler.omissions import Omission
from crawler.seeds.options import SeedError
from crawler.seeds.seed import Seed, describe
from crawler.store.crawls import StoredCrawl
from crawler.store.filters import Filter
from crawler.store.passes import StoredPasses, Work
from crawler.store.seeds import StoredSeeds

_SEEDS_TRIED = 1000


def pause(context: Context, part: str) -> bool:
    """Pauses the whole crawl, or a seed or host. Returns False if it was paused already."""
    if part:
        return add_holds(context, _pauses_of(context, part))
    return set_paused(context, True)


def resume(context: Context, part: str) -> bool:
    """Resumes a part. Without one: the whole crawl if that is paused, and otherwise every part."""
    if not part and set_paused(context, False):
        return True
    pauses = [hold for hold in holds(context) if not hold.is_drop]
    if part:
        pauses = [hold for hold in _pauses_of(context, part) if hold in pauses]
    remove_holds(context, pauses)
    return bool(pauses)


def drop(context: Context, text: str) -> dict[str, Any]:
    if not (text := text.strip()):
        raise CrawlerError("give a seed, or a part of the URLs to drop")
    seeds = seeds_named(context, text) if "://" in text else {}
    # Entries hold normal URLs, in which other letters are escaped.
    part = urls.escape_non_ascii(text, "utf-8").replace(" ", "%20")
    drops = [Hold(Omission.DROP, "seed", seed_id) for seed_id in seeds]
    links = add_drops(context, drops or [Hold(Omission.DROP, "text", part)])
    return {"links": links, "seeds": list(seeds.values())}


def undo_drops(context: Context, match: str) -> int:
    """Lifts the drops whose seed or text holds `match`. Returns how many links are queued again."""
    named = named_holds(context).items()
    return remove_holds(
        context, [h for h, name in named if h.is_drop and (match in name or match in h.target)]
    )


def holds(context: Context) -> list[Hold]:
    return Holds(context.paired_frontier()).all()


def named_holds(context: Context) -> dict[Hold, str]:
    """Returns each with the name by which a person knows it."""
    frontier = context.frontier()
    found = Holds(frontier).all()
    registry = SeedRegistry(frontier)
    names = {}
    if ids := [hold.target for hold in found if hold.kind == "seed"]:
        with context.store(create=True) as store:
            names = {id_: seed.url for id_, seed in StoredSeeds(store).get(ids, True).items()}
        names |= {seed.id: seed.url for seed in registry.waiting()}
    return {hold: urls.readable(names.get(hold.target, hold.target)) for hold in found}


def is_paused(context: Context) -> bool:
    return "paused" in context.frontier().meta


def set_paused(context: Context, paused: bool) -> bool:
    """Pauses or resumes the whole crawl, and returns whether that has changed anything."""
    frontier = context.paired_frontier(to_change=True)
    if not frontier.needs_store:
        return frontier.switch("paused", paused)
    was_paused = "paused" in frontier.meta
    with context.store() as store, StoredCrawl(store).change() as state:
        state.is_paused, state.steering = int(paused), state.steering + 1
    context.publish()
    return was_paused != paused


def add_holds(context: Context, new: Sequence[Hold]) -> bool:
    """Returns whether any of them is new."""
    is_new = not set(new) <= set(holds(context))
    _steer(context, add=new)
    return is_new


def add_drops(context: Context, drops: Sequence[Hold]) -> int:
    """Returns how many links they have set aside so far.

    The store keeps a pause of the same part for when the drop is lifted. Redis alone cannot.
    """
    has_store = context.paired_frontier().needs_store
    _steer(context, add=drops, remove=[] if has_store else [hold.as_pause for hold in drops])
    Holds(context.frontier()).sweep()
    return Parking(context.frontier()).count([hold.label for hold in drops]).total()


def remove_holds(context: Context, lifted: Sequence[Hold]) -> int:
    """Returns how many links go back to their queues."""
    if not lifted:
        return 0
    links = Parking(context.paired_frontier()).count([hold.label for hold in lifted]).total()
    if context.frontier().needs_store:
        _find_lost_links(context, [hold for hold in lifted if hold.is_drop], lifted)
    _steer(context, remove=lifted)
    return links


def _steer(context: Context, add: Sequence[Hold] = (), remove: Sequence[Hold] = ()) -> None:
    frontier = context.paired_frontier(to_change=True)
    if frontier.needs_store:
        with context.store() as store, (crawl := StoredCrawl(store)).change() as state:
            crawl.steer(state, add, remove)
        context.publish()
    else:  # Under the add-on, Redis is all there is.
        Holds(frontier).change(add, remove)


def _find_lost_links(context: Context, drops: Sequence[Hold], lifted: Sequence[Hold]) -> None:
    """Lifts drops whose links Redis has lost, and has the stored links followed instead."""
    with context.store() as store:
        crawl = StoredCrawl(store)
        now = context.frontier().now()
        if not crawl.has_lost_links(drops):
            return
        _steer(context, remove=lifted)
        only = {h.target for h in drops} if all(h.kind == "seed" for h in drops) else None
        for seeds in StoredSeeds(store).batches():
            ids = [seed.id for seed in seeds if only is None or seed.id in only]
            works = [Work(id_, requeue=Requeue(id_, now, relink=True)) for id_ in ids]
            with crawl.change() as state:
                StoredPasses(store).ask(state, works, now)


def _pauses_of(context: Context, part: str) -> list[Hold]:
    """Returns the pauses that a seed's URL or a host's name stands for.

    A URL names a seed if the crawl has such a seed. A bare name is always a host.
    """
    part = part.strip()
    if "/" in part and (seeds := seeds_named(context, part)):
        return [Hold(Omission.PAUSE, "seed", seed_id) for seed_id in seeds]
    found = re.fullmatch(r"(?:\w+://)?([^/@\s]+)/?", part)
    host = urls.ascii_host(found[1]).removeprefix("www.") if found else ""
    if not (host and _has_host(context, host)):
        raise CrawlerError(
            f"the crawl has no seed or host {describe(part)!r}: `crawler seeds` lists its seeds"
        )
    return [Hold(Omission.PAUSE, "host", host)]


def seeds_named(context: Context, text: str) -> dict[str, str]:
    """Returns the URLs of the seeds with this URL, by id. That includes those that still wait.

    A form or an FTP user is part of a seed's id, so one URL may name several.
    """
    try:
        url = Seed.parse(urls.of_folder(text) or text).url
    except SeedError:
        return {}
    waiting = SeedRegistry(context.paired_frontier()).waiting()
    with context.store(create=True) as store:
        stored = StoredSeeds(store).named(url)
    return {seed.id: url for seeds in (stored, waiting) for seed in seeds if seed.url == url}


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
    registry = SeedRegistry(context.paired_frontier())
    pattern = re.compile(rf"(?:.*//)?(?:www\.)?{re.escape(host)}(?::\d+)?")

    def is_among(hosts: Iterable[str]) -> bool:
        return any(map(pattern.fullmatch, hosts))

    with context.store(create=True) as store:
        stored = StoredSeeds(store).mentioning(host, _SEEDS_TRIED)
        return (
            is_among(urls.host(seed.url) for seed in stored)
            or is_among(urls.host(seed.url) for seed in registry.waiting())
            or is_among(registry.busy_hosts())
            or store.has_any(Filter(host=host))
        )
