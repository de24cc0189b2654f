"""The steps that worker/life.py calls for each URL of the `sites` spider."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from scrapy.exceptions import CloseSpider

from crawler import urls
from crawler.bridge.components import components_of
from crawler.bridge.requests import RequestQueue
from crawler.bridge.scraping import Scraping
from crawler.browser.pool import BrowserPool
from crawler.entries import Entry, HookRequest, Requeue, Requisite, Task
from crawler.errors import (
    ClosedByRobots,
    Fault,
    FetchError,
    Forgotten,
    NoLongerWanted,
    OverBudget,
    Postponed,
)
from crawler.frontier.parking import Parking
from crawler.frontier.queues import Lease, Queues
from crawler.frontier.shared import SharedState
from crawler.items import Record
from crawler.omissions import Omission
from crawler.schemes import scheme_of
from crawler.steps.fetch.bodies import Bodies
from crawler.steps.fetch.folders import Folders
from crawler.steps.fetch.listed import ListedFiles
from crawler.steps.fetch.rendering import Renderer
from crawler.steps.fetch.robots import RobotsCheck
from crawler.steps.fetch.send import Sender
from crawler.steps.fetch.session import Sessions
from crawler.steps.fetch.subrequests import Subrequests
from crawler.steps.fetch.trees import TreeFetcher
from crawler.steps.fetch.walls import Walls
from crawler.steps.fetch.web import WebFetcher
from crawler.steps.fetch.web_trees import WebTreeFetcher
from crawler.steps.hook_requests import HookRequests
from crawler.steps.read.links import LinkFollower, Links
from crawler.steps.read.pages import PageReader
from crawler.steps.read.sifting import Sifter
from crawler.steps.read.stored import StoredLinks
from crawler.steps.read.trees import read_tree
from crawler.steps.read.web import WebReader
from crawler.steps.requeuing import Requeuer
from crawler.steps.store.bytes import LostBytes
from crawler.steps.store.output import Output, OwnCode
from crawler.steps.visit import AlreadyStored, Fetched, Result, Visit
from crawler.worker.leasing.slot import Slot
from crawler.worker.life import Reading
from crawler.worker.outcomes import Receipt
from crawler.worker.seeds import CompiledSeed

if TYPE_CHECKING:
    from crawler.spiders.sites import SitesSpider


class Source(NamedTuple):
    """How one kind of entry is fetched and read."""

    fetch: Callable[[Visit], Awaitable[Fetched]]
    read: Callable[[Fetched, Links], Awaitable[Record]]


class SiteSteps:
    """Runs every URL under its seed, whatever its scheme and whoever asked for it."""

    def __init__(self, spider: "SitesSpider", queue: RequestQueue) -> None:
        crawler = spider.crawler
        components = components_of(spider.crawler)
        client = components.worker.client
        config = components.config
        spool = components.spool
        self._client = client
        self._seeds = components.seeds
        self._sessions = Sessions(client)

        sender = Sender(crawler)
        bodies = Bodies(crawler.settings, spool, spider.has_own_hook)
        robots = RobotsCheck(client, sender)
        browsers = BrowserPool(config, spool.new_path)
        walls = Walls(components)
        subrequests = Subrequests(client, sender, robots, bodies, components.archive, walls)
        self._renderer = Renderer(config, browsers, subrequests, components.archive)
        web = WebFetcher(sender, robots, bodies, self._renderer, walls)
        self._sifter = Sifter(client, components.recorder, self._seeds)
        lost_bytes = LostBytes(components.recorder.files, components.worker.outages)
        listed = ListedFiles(components.recorder, self._sifter, lost_bytes)
        trees = TreeFetcher(sender.tree, spool, listed, config.retry_times)
        on_disk = Folders(client, crawler.settings.getfloat("DOWNLOAD_TIMEOUT"))
        folders = TreeFetcher(on_disk.run, spool, listed, config.retry_times)
        web_trees = WebTreeFetcher(web, subrequests, bodies, listed)

        self._follower = LinkFollower(client, spider.filter_link, self._sifter)
        self._stored = StoredLinks(self._follower, components.recorder)
        self._pages = PageReader(components, spider.process_value)
        reader = WebReader(self._pages, self._stored, sender.statuses, bodies)
        scraping = Scraping(crawler)
        hooks = HookRequests(spider, queue, scraping, sender, web, web_trees, reader)

        self._web = Source(web.fetch, reader.read)
        self._hooks = Source(hooks.fetch, hooks.read)
        self._web_trees = Source(web_trees.fetch, read_tree)
        self._trees = Source(trees.fetch, read_tree)
        self._folders = Source(folders.fetch, read_tree)
        own_code = OwnCode(spider.has_own_hook, bool(crawler.settings.getdict("ITEM_PIPELINES")))
        self._output = Output(spider.parse_record, own_code, scraping, queue, components)
        self._requeuer = Requeuer(self._stored, self._seeds, components.recorder, lost_bytes)

    async def open(self) -> None:
        await self._output.open()

    async def close(self) -> None:
        await self._renderer.close()
        await self._pages.close()
        await self._output.close()

    async def fetch(self, slot: Slot) -> Fetched | AlreadyStored:
        entry = slot.lease.entry
        seed = await self._seed_that_wants(entry)
        is_in_doubt = entry.is_tentative and entry.known is None
        if is_in_doubt and (stored := await self._already_stored(entry, seed)):
            return stored
        if entry.is_of_a_job:
            await self._refuse_if_held(entry)
        slot.pace = seed.pace(entry.url)
        await self._spend_budget(entry, seed)
        if entry.has_secrets_in_redis:
            await self._restore_secrets(entry)
        visit = Visit(slot, seed, self._sessions.open(slot, seed))
        try:
            return await self._source(entry, seed).fetch(visit)
        except FetchError as error:
            if entry.is_tentative and error.fault is Fault.ROBOTS:
                shared = SharedState(self._client.frontier)
                self._client.tell(*shared.count_refused(entry.seed_id, {Omission.ROBOTS.value: 1}))
                raise ClosedByRobots from None
            raise

    async def read(self, fetched: Fetched | AlreadyStored) -> Reading:
        if isinstance(fetched, AlreadyStored):
            if fetched.leads_on:
                await self._stored.follow_all([(fetched.entry, fetched.seed)])
            return Reading(fetched)
        entry = fetched.visit.entry
        started_as = fetched.visit.seed
        seed = await self._seeds.of_fetched(entry)  # Its options may have changed meanwhile.
        owner = await self._other_owner(entry)
        if owner or seed is not started_as:
            fetched = fetched._replace(visit=replace(fetched.visit, seed=seed, owner=owner))
        links = self._follower.links_of(fetched)
        try:
            record = await self._source(entry, started_as).read(fetched, links)
            links.judge_as(record["kind"])
        except FetchError as error:
            error.response = fetched.response
            if error.fault is Fault.HTTP_REFUSAL:
                links.judge_as("failure")
            await links.sift()
            return Reading(None, *links.finish(), error)
        except CloseSpider:
            self._output.close_spider(fetched.response)
            raise Postponed("a hook has closed the spider") from None
        await links.sift()
        return Reading(Result(fetched, record), *links.finish())

    async def store(self, result: Result | AlreadyStored) -> Receipt:
        if isinstance(result, AlreadyStored):
            return self._note_stored(result.entry, Receipt())
        visit = result.fetched.visit
        response = result.fetched.response
        if visit.owner and not visit.owner.options.views_as(visit.seed.options):
            self._output.discard(result.record)  # Its owner would have got another page.
            return self._note_stored(visit.entry, Receipt())
        receipt = await self._output.store(visit.lease, visit.seed, result.record, response)
        return self._note_stored(visit.entry, receipt)

    async def store_failure(self, lease: Lease, error: FetchError) -> Receipt:
        try:
            seed = await self._seeds.of_fetched(lease.entry)
            owner = await self._other_owner(lease.entry)
            if owner and not owner.options.views_as(seed.options):
                error.status = None  # What this seed cannot see may still be there for its owner.
            receipt = await self._output.store_failure(lease, seed, error)
        except Postponed:
            raise
        except Exception:
            # A hook or a pipeline that raises on everything must not keep a URL from its record.
            receipt = await self._output.store_bare_failure(lease, error)
        return self._note_stored(lease.entry, receipt)

    async def advance(self, task: Task, now: float) -> Task | None:
        assert isinstance(task, Requeue)
        return await self._requeuer.advance(task, now)

    async def _already_stored(self, entry: Entry, seed: CompiledSeed) -> AlreadyStored | None:
        """Returns None if it must be fetched: it has no record, or only a fetch shows its links."""
        if not (owner := await self._sifter.owners.one(entry.key)):
            return None
        if not (entry.check and await self._sifter.reaches_beyond(owner, entry, seed)):
            return AlreadyStored(entry, seed, leads_on=False)
        page = await self._stored.pages.one(entry.key)
        other = await self._other_owner(entry)
        if not page or self._stored.needs_a_fetch(page.record, entry, seed):
            return None
        if other and not other.options.views_as(seed.options):
            return None
        return AlreadyStored(entry, seed, leads_on=not page.record.is_gone)

    async def _other_owner(self, entry: Entry) -> CompiledSeed | None:
        """Returns the seed that has this URL's record, if that is another.

        Only a seed's own URL and a tentative entry can get past the filter to such a record.
        """
        if entry.known is None and entry.seed_id and (entry.is_tentative or not entry.depth):
            owner = await self._sifter.owners.one(entry.key)
            has_text = owner and owner.kind in ("page", "file")
            if owner and has_text and owner.seed_id not in ("", entry.seed_id):
                with suppress(Forgotten):
                    return await self._seeds.of_fetched(Entry(entry.url, owner.seed_id))
        return None

    def _note_stored(self, entry: Entry, receipt: Receipt) -> Receipt:
        if entry.is_tentative and entry.check:
            queues = Queues(self._client.frontier)
            self._client.tell(queues.no_longer_missing(urls.host(entry.url), entry.key))
        return receipt

    def _source(self, entry: Entry, seed: CompiledSeed) -> Source:
        if isinstance(entry.purpose, HookRequest):
            return self._hooks
        if scheme_of(entry.url).tree_client:
            return self._folders if entry.url.startswith("file:") else self._trees
        return self._web_trees if seed.options.walks(entry.url) else self._web

    async def _seed_that_wants(self, entry: Entry) -> CompiledSeed:
        if not (seed := await self._seeds.of(entry)).rules.refuses_queued(entry):
            return seed
        # Another worker may have queued it under newer options than this one has heard of.
        if (seed := await self._seeds.reread(entry)).rules.refuses_queued(entry):
            raise NoLongerWanted
        return seed

    async def _refuse_if_held(self, entry: Entry) -> None:
        """Fails a job's URL that a seed's would be parked for, since somebody waits for it."""
        for hold in await self._sifter.holds():
            if hold.applies_to(entry.url, entry.seed_id):
                raise FetchError(Fault.HELD, "dropped" if hold.is_drop else "paused")

    async def _spend_budget(self, entry: Entry, seed: CompiledSeed) -> None:
        is_free = entry.known is not None or entry.is_retry or isinstance(entry.purpose, Requisite)
        if seed.options.max_pages and not is_free:
            spend = Parking(self._client.frontier).spend(entry)
            if not await self._client.ask(spend):
                raise OverBudget

    async def _restore_secrets(self, entry: Entry) -> None:
        if not (
            whole := await self._client.ask(SharedState(self._client.frontier).withheld(entry))
        ):
            raise FetchError(Fault.LOST_SECRETS)
        entry.purpose = Entry.decode(whole.decode()).purpose
        entry.has_secrets_in_redis = False
