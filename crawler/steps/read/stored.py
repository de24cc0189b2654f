"""Follows the links of stored pages, with no fetch."""

from collections.abc import Sequence

from crawler import urls
from crawler.entries import Entry, Requisite
from crawler.frontier.commands import command
from crawler.frontier.shared import SharedState
from crawler.items import DIRECTORY, UNSTORED
from crawler.omissions import Omission
from crawler.policy.robots import Robots
from crawler.steps.fetch.cookies import Cookies
from crawler.steps.read.judging import PageSummary
from crawler.steps.read.links import LinkFollower, Links
from crawler.store.records import Store
from crawler.store.stored import StoredPage, StoredRecord
from crawler.worker.lookups import Lookup
from crawler.worker.recorder import Recorder
from crawler.worker.seeds import CompiledSeed


class StoredLinks:
    """Has a stored page stand in for its server: after a 304 or new options, or for a seed."""

    def __init__(self, follower: LinkFollower, recorder: Recorder) -> None:
        self._follower = follower
        self.client = follower.client
        self.owners = follower.sifter.owners
        self.pages = Lookup(recorder, Store.pages)

    def needs_a_fetch(self, record: StoredRecord, entry: Entry, seed: CompiledSeed) -> bool:
        """Whether only the server can say where this record leads under the seed's options.

        The store does not keep listings, sitemaps, or where on its page a link stood.
        """
        if record.kind == "failure":
            is_seed = entry.depth == 0 and not isinstance(entry.purpose, Requisite)
            return is_seed or (record.error_code == "robots" and not seed.obeys_robots)
        if record.kind == "page" and seed.options.tree:
            return "?" not in entry.url
        if record.kind == "page":
            return seed.is_selective or seed.lacks_what_is_asked(record)
        if record.kind == UNSTORED:
            return record.findings.is_skipped
        is_seed_file = record.kind == "file" and not entry.depth
        return is_seed_file or record.findings.lists_urls or record.kind == DIRECTORY

    async def follow_all(self, sources: Sequence[tuple[Entry, CompiledSeed]]) -> None:
        """Follows the links of these entries' records, under what Redis knows of their hosts."""
        pages = await self.pages.many([entry.key for entry, _ in sources]) if sources else {}
        hosts: dict[str, tuple[Robots, list[bytes]]] = {}
        for entry, seed in sources:
            if not (page := pages.get(entry.key)):
                continue
            if (origin := urls.origin(entry.url)) not in hosts:
                hosts[origin] = await self._robots_and_cookies(urls.host(entry.url), origin)
            robots, saved = hosts[origin]
            cookies = Cookies(entry.url, saved, seed.options, self.client)
            links = Links(
                self._follower, entry, seed, cookies, robots if seed.obeys_robots else None
            )
            await follow_stored(page, entry, seed, links)
            await links.pass_on()

    async def _robots_and_cookies(self, host: str, origin: str) -> tuple[Robots, list[bytes]]:
        """Returns those that Redis has. Without robots.txt, each link is checked at its fetch."""
        shared = SharedState(self.client.frontier)
        ask = self.client.ask
        body = await ask(command("GET", shared.robots_key(host, origin)))
        cookies = await ask(command("HVALS", shared.cookies_key(host)))
        return Robots(origin, body or b"", self.client.frontier.config.robots_agent), cookies


async def follow_stored(page: StoredPage, entry: Entry, seed: CompiledSeed, links: Links) -> None:
    """Passes to `links` all that a fetch of this record would find."""
    record = page.record
    links.is_stored = True
    if record.kind == "redirect" and record.location:
        links.redirect(record.location)
    is_search_form = seed.options.search_terms and entry.depth == 0
    if record.kind != "page" or seed.options.tree or is_search_form:
        return
    findings = record.findings
    chosen = page.links
    if seed.is_selective and findings.selected is not None:
        chosen = list(findings.selected)
        left_out = {link.url for link in page.links} - {link.url for link in chosen}
        links.refuse(Omission.RESTRICT, len(left_out))
    summary = PageSummary(f"{record.title}\n{page.content or ''}", page.content is None)
    await links.follow_page(chosen, summary, findings)
    if seed.options.requisites:
        links.requisites(findings.requisites)
