"""When a seed's options change, the links of its stored pages are judged again, with no fetch."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from crawler import urls
from crawler.entries import Entry
from crawler.extract.page.selected import SelectedLinks
from crawler.frontier.commands import command
from crawler.frontier.seeds import SeedRegistry
from crawler.frontier.shared import SharedState
from crawler.items import DIRECTORY, UNSTORED, Link
from crawler.policy.robots import Robots
from crawler.steps.fetch.cookies import Cookies
from crawler.steps.read.judging import PageSummary
from crawler.steps.read.links import Follower, Links
from crawler.steps.visit import Visit
from crawler.store.database import Row
from crawler.store.records import Store
from crawler.utils.recent import Recent
from crawler.worker.leasing.limits import ByteBudget
from crawler.worker.leasing.slot import Slot
from crawler.worker.outages import Outages
from crawler.worker.seeds import CompiledSeed, Seeds

# By then every worker has heard of the change, and has stored what it read before.
_NOTICE_SECONDS = 1.5
_Origins = Recent[str, tuple[Robots, list[bytes]]]


class Relinker:
    """Does the task that `Seeds.add` queues. It is under a lease, so a crash only repeats it."""

    def __init__(
        self, follower: Follower, seeds: Seeds, store: Store, outages: Outages, has_own_values: bool
    ) -> None:
        self._follower, self._client, self._seeds = follower, follower.client, seeds
        self._store, self._has_own_values = store, has_own_values
        self._in_thread = partial(outages.outlast, ThreadPoolExecutor(1, "relink"))
        self._shared = SharedState(self._client.frontier)

    async def relink(self, slot: Slot) -> None:
        seed_ids, client = slot.lease.entry.extra["relink"], self._client
        await asyncio.sleep(_NOTICE_SECONDS)
        await client.call(partial(SeedRegistry(client.frontier).release, seed_ids))
        client.tell(*map(self._shared.forget_refused, seed_ids))
        origins: _Origins = Recent(1000)
        after = 0
        try:
            while rows := await self._in_thread(partial(self._store.sources, seed_ids, after)):
                for row in rows:
                    await self._follow(slot, row, origins)
                after = rows[-1]["id"]
        finally:
            await self._in_thread(self._store.close)

    async def _follow(self, slot: Slot, row: Row, origins: _Origins) -> None:
        entry = Entry.decode(row["entry"])
        seed, host = await self._seeds.of(entry), urls.host(entry.url)
        if self._must_be_fetched(row, entry, seed):
            self._client.admit(seed.admission(entry, entry.depth, "revive"))
            return
        origin = urls.origin(entry.url)
        known = origins.get(origin) or await self._robots_and_cookies(host, origin)
        robots, cookies = origins[origin] = known
        lease = replace(slot.lease, entry=entry, host=host, cookies=cookies)
        visit = Visit(Slot(lease, ByteBudget(0)), seed, Cookies(lease, self._client))
        links = Links(self._follower, visit, robots if seed.obeys_robots else None, is_stored=True)
        if row["kind"] == "redirect" and entry.depth:
            links.redirect(row["location"])
        elif row["kind"] == "page" and not (
            seed.options.tree or (seed.options.search_terms and entry.depth == 0)
        ):
            said = PageSummary(f"{row['title']}\n{row['content'] or ''}", row["content"] is None)
            links.follow_page([Link(*link) for link in json.loads(row["links"] or "[]")], said)
        await links.pass_on()

    def _must_be_fetched(self, row: Row, entry: Entry, seed: CompiledSeed) -> bool:
        """The store does not keep listings, sitemaps, or where on its page a link stood."""
        if row["kind"] == "failure":
            return (entry.depth == 0 and "requisite" not in entry.extra) or (
                row["error_code"] == "robots" and not seed.obeys_robots
            )
        if row["kind"] == "page" and seed.options.tree:
            return "?" not in entry.url
        if row["kind"] == "page":
            is_selective = self._has_own_values or SelectedLinks.needed_by(seed.options)
            return is_selective or _lacks_what_is_asked(row, entry, seed)
        is_sitemap = "sitemap" in entry.extra or (row["kind"] == "file" and entry.depth == 0)
        return is_sitemap or row["kind"] in (DIRECTORY, UNSTORED)

    async def _robots_and_cookies(self, host: str, origin: str) -> tuple[Robots, list[bytes]]:
        ask, agent = self._client.ask, self._client.frontier.config.robots_agent
        body = await ask(command("GET", self._shared.robots_key(host, origin)))
        cookies = await ask(command("HVALS", self._shared.cookies_key(host)))
        return Robots(origin, body or b"", agent), cookies


def _lacks_what_is_asked(page: Row, entry: Entry, seed: CompiledSeed) -> bool:
    options, has_text = seed.options, page["content"] is not None
    is_unrendered = page["scripts"] == "needed" or (options.renders_all and not page["scripts"])
    return (
        (options.renders and is_unrendered)
        or (options.requisites and "has_requisites" not in entry.extra)
        or (options.keep_html and not page["has_bytes"] and has_text)
        or not (has_text or seed.obeys_tags)
    )
