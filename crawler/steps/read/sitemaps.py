"""Following sitemaps and feeds."""

import asyncio
from pathlib import Path

from crawler import entries
from crawler.errors import Fault, FetchError
from crawler.extract.sitemaps import MAX_BYTES, Sitemap, may_be_sitemap, read_sitemap
from crawler.steps.read.links import LINKS_AT_A_TIME, Links
from crawler.steps.visit import Fetched

_START_BYTES = 65_536


def follow_those_in_robots(fetched: Fetched, links: Links) -> None:
    seed = fetched.visit.seed
    entry = fetched.visit.entry
    if not (fetched.robots and fetched.robots.sitemaps and seed.options.sitemaps):
        return
    # A sitemap leads everywhere at once, which a depth, a region or a search is meant not to.
    options = seed.options
    is_narrowed = options.depth is not None or options.search_terms or options.selects_links
    # A host that only keeps the seed's sitemap has no say in the crawl.
    if not is_narrowed and seed.rules.covers(entry.url, entry.home):
        for url in fetched.robots.sitemaps:
            links.sitemap(url, is_in_robots=True)


async def follow_if_sitemap(fetched: Fetched, content_type: str, links: Links) -> bool:
    """Follows the URLs in a seed or a named sitemap of any type. Returns whether it had any."""
    entry = fetched.visit.entry
    is_named = isinstance(entry.purpose, entries.Sitemap)
    if isinstance(entry.purpose, entries.Requisite):
        return False
    if not is_named and (entry.depth or not may_be_sitemap(fetched.response.body)):
        return False
    async with links.sitemap_turn:
        sitemap = await asyncio.to_thread(_read, fetched, content_type)
        for number, url in enumerate(sitemap.urls, 1):
            if sitemap.is_index:
                links.sitemap(url)
            else:
                links.follow(entry.child(url))
            if number % LINKS_AT_A_TIME == 0:
                await links.pass_on()
    if sitemap.problem and (sitemap.urls or is_named):
        raise FetchError(Fault.BAD_SITEMAP, sitemap.problem)
    return bool(sitemap.urls)


def _read(fetched: Fetched, content_type: str) -> Sitemap:
    url = fetched.visit.entry.url
    sink = fetched.sink
    if not (sink and sink.is_on_disk):
        return read_sitemap(url, fetched.response.body, content_type)
    with Path(sink.path).open("rb") as file:
        # Most large files are no sitemap, and are not read into memory.
        start = file.read(_START_BYTES)
        if not read_sitemap(url, start, content_type).urls:
            return Sitemap([])
        return read_sitemap(url, start + file.read(MAX_BYTES), content_type)
