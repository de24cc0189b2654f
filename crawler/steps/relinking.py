"""When a seed's options change, the links of its stored pages are judged again, with no fetch."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

from crawler import urls
from crawler.entries import Entry, Relink, Requisite, Sitemap
from crawler.errors import Forgotten
from crawler.extract.page.selected import SelectedLinks
from crawler.frontier.commands import command
from crawler.frontier.seeds import SeedRegistry
from crawler.frontier.shared import SharedState
from crawler.items import DIRECTORY, UNSTORED, Link
from crawler.policy.robots import Robots
from crawler.steps.fetch.cookies import Cookies
from crawler.steps.read.judging import PageSummary
from crawler.steps.read.links import LinkFollower, Links
from crawler.store.database import Row
from crawler.store.records import Store
from crawler.store.rows import findings_of
from crawler.utils.recent import Recent
from crawler.worker.outages import Outages
from crawler.worker.seeds import CompiledSeed, Seeds

# By then every worker has heard of the change, and has stored what it read before.
_NOTICE_SECONDS = 1.5
_PART_SECONDS = 2
_Origins = Recent[str, tuple[Robots, list[bytes]]]


class Relinker:
    """Does the task `Relink`, a page of rows at a time."""

    def __init__(
        self,
        follower: LinkFollower,
        seeds: Seeds,
        store: Store,
        outages: Outages,
        has_own_values: bool,
    ) -> None:
        self._follower, self._client, self._seeds = follower, follower.client, seeds
        self._store, self._has_own_values = store, has_own_values
        self._in_thread = partial(outages.outlast, ThreadPoolExecutor(1, "relink"))
        self._shared = SharedState(self._client.frontier)

    async def advance(self, task: Relink) -> Relink | None:
        """Works for a few seconds, and returns the rest of the task."""
        client, origins = self._client, _Origins(1000)
        if not task.after:
            await asyncio.sleep(_NOTICE_SECONDS)
            await client.call(partial(SeedRegistry(client.frontier).release, task.seed_ids))
            client.tell(*map(self._shared.forget_refused, task.seed_ids))
            for seed_id in task.seed_ids:
                with suppress(Forgotten):
                    seed = await self._seeds.of(Entry("", seed_id))
                    owner = await self._in_thread(partial(seed.owner_of_its_url, self._store))
                    if owner not in (None, seed_id):  # Its links would be judged as the other's.
                        client.admit(seed.first_admission())
        deadline = time.monotonic() + _PART_SECONDS
        try:
            while rows := await self._in_thread(
                partial(self._store.sources, task.seed_ids, task.after)
            ):
                for row in rows:
                    with suppress(Forgotten):
                        await self._follow(row, origins)
                task = replace(task, after=rows[-1]["id"])
                if time.monotonic() > deadline:
                    return task
        finally:
            await self._in_thread(self._store.close)
        return None

    async def _follow(self, row: Row, origins: _Origins) -> None:
        entry = Entry.decode(row["entry"])
        seed, host = await self._seeds.of(entry), urls.host(entry.url)
        if self._must_be_fetched(row, entry, seed):
            self._client.admit(seed.admission(entry, entry.depth, "revive"))
            return
        origin = urls.origin(entry.url)
        known = origins.get(origin) or await self._robots_and_cookies(host, origin)
        robots, saved = origins[origin] = known
        cookies = Cookies(entry.url, saved, seed.options, self._client)
        links = Links(
            self._follower,
            entry,
            seed,
            cookies,
            robots if seed.obeys_robots else None,
            is_stored=True,
        )
        is_search_form = seed.options.search_terms and entry.depth == 0
        if row["kind"] == "redirect" and entry.depth:
            links.redirect(row["location"])
        elif row["kind"] == "page" and not (seed.options.tree or is_search_form):
            summary = PageSummary(f"{row['title']}\n{row['content'] or ''}", row["content"] is None)
            stored = [Link(*link) for link in json.loads(row["links"] or "[]")]
            await links.follow_page(stored, summary, findings_of(row))
        await links.pass_on()

    def _must_be_fetched(self, row: Row, entry: Entry, seed: CompiledSeed) -> bool:
        """The store does not keep listings, sitemaps, or where on its page a link stood."""
        if row["kind"] == "failure":
            is_seed = entry.depth == 0 and not isinstance(entry.purpose, Requisite)
            return is_seed or (row["error_code"] == "robots" and not seed.obeys_robots)
        if row["kind"] == "page" and seed.options.tree:
            return "?" not in entry.url
        if row["kind"] == "page":
            is_selective = self._has_own_values or SelectedLinks.needed_by(seed.options)
            return is_selective or seed.needs_fetching_again(row)
        is_sitemap = isinstance(entry.purpose, Sitemap) or (
            row["kind"] == "file" and not entry.depth
        )
        return is_sitemap or row["kind"] in (DIRECTORY, UNSTORED)

    async def _robots_and_cookies(self, host: str, origin: str) -> tuple[Robots, list[bytes]]:
        ask, agent = self._client.ask, self._client.frontier.config.robots_agent
        body = await ask(command("GET", self._shared.robots_key(host, origin)))
        cookies = await ask(command("HVALS", self._shared.cookies_key(host)))
        return Robots(origin, body or b"", agent), cookies
