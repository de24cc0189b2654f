"""The steps that worker/life.py calls for each URL of the `sites` spider."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from scrapy.exceptions import CloseSpider

from crawler.bridge.components import components_of
from crawler.bridge.requests import RequestQueue
from crawler.bridge.scraping import Scraping
from crawler.browser.pool import BrowserPool
from crawler.entries import Entry, HookRequest, Relink, Requisite, Revisit, Task
from crawler.errors import Fault, FetchError, NoLongerWanted, OverBudget, Postponed
from crawler.frontier.parking import Parking
from crawler.frontier.queues import Lease
from crawler.frontier.shared import SharedState
from crawler.items import Record
from crawler.schemes import scheme_of
from crawler.steps.fetch.bodies import Bodies
from crawler.steps.fetch.rendering import Renderer
from crawler.steps.fetch.robots import RobotsCheck
from crawler.steps.fetch.send import Sender
from crawler.steps.fetch.session import Sessions
from crawler.steps.fetch.subrequests import Subrequests
from crawler.steps.fetch.trees import TreeFetcher
from crawler.steps.fetch.web import WebFetcher
from crawler.steps.fetch.web_trees import WebTreeFetcher
from crawler.steps.hook_requests import HookRequests
from crawler.steps.read.links import LinkFollower, Links
from crawler.steps.read.pages import PageReader
from crawler.steps.read.trees import read_tree
from crawler.steps.read.web import WebReader
from crawler.steps.relinking import Relinker
from crawler.steps.revisiting import Revisitor
from crawler.steps.store.output import Output
from crawler.steps.visit import Fetched, Result, Visit
from crawler.store.records import Store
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
        crawler, components = spider.crawler, components_of(spider.crawler)
        client, config, spool = components.worker.client, components.config, components.spool
        self._client, self._seeds, self._sessions = client, components.seeds, Sessions(client)

        sender, bodies = Sender(crawler), Bodies(crawler.settings, spool, spider.has_own_hook)
        robots, browsers = RobotsCheck(client, sender), BrowserPool(config, spool.new_path)
        subrequests = Subrequests(client, sender, robots, bodies, components.archive)
        self._renderer = Renderer(config, browsers, subrequests, components.archive)
        web = WebFetcher(sender, robots, bodies, self._renderer)
        web_trees = WebTreeFetcher(web, subrequests, bodies)

        self._follower = LinkFollower(client, spider.filter_link)
        self._pages = PageReader(components, spider.process_value)
        reader, scraping = WebReader(self._pages, sender.statuses, bodies), Scraping(crawler)
        hooks = HookRequests(spider, queue, scraping, sender, web, web_trees, reader)

        self._web, self._hooks = Source(web.fetch, reader.read), Source(hooks.fetch, hooks.read)
        self._web_trees = Source(web_trees.fetch, read_tree)
        self._trees = Source(TreeFetcher(sender, spool, config.retry_times).fetch, read_tree)
        self._output = Output(spider.parse_record, scraping, queue, components)
        outages, has_own_values = components.worker.outages, bool(spider.process_value)
        self._relinker = Relinker(
            self._follower, self._seeds, Store(config), outages, has_own_values
        )
        self._revisitor = Revisitor(client, self._seeds, components.recorder)

    async def open(self) -> None:
        await self._output.open()

    async def close(self) -> None:
        await self._renderer.close()
        await self._pages.close()
        await self._output.close()

    async def fetch(self, slot: Slot) -> Fetched:
        entry = slot.lease.entry
        seed = await self._seed_that_wants(entry)
        slot.pace = seed.pace(entry.url)
        await self._spend_budget(entry, seed)
        if entry.has_secrets_in_redis:
            await self._restore_secrets(entry)
        visit = Visit(slot, seed, self._sessions.open(slot, seed))
        return await self._source(entry, seed).fetch(visit)

    async def read(self, fetched: Fetched) -> Reading:
        started_as = fetched.visit.seed  # Its options may have changed during a long fetch.
        if (seed := await self._seeds.of_fetched(fetched.visit.entry)) is not fetched.visit.seed:
            fetched = fetched._replace(visit=replace(fetched.visit, seed=seed))
        links = self._follower.links_of(fetched)
        try:
            record = await self._source(fetched.visit.entry, started_as).read(fetched, links)
            links.judge_as(record["kind"])
        except FetchError as error:
            error.response = fetched.response
            if error.fault is Fault.HTTP_REFUSAL:
                links.judge_as("failure")
            return Reading(None, *links.finish(), error)
        except CloseSpider:
            self._output.close_spider(fetched.response)
            raise Postponed("a hook has closed the spider") from None
        return Reading(Result(fetched, record), *links.finish())

    async def store(self, result: Result) -> Receipt:
        visit, response = result.fetched.visit, result.fetched.response
        return await self._output.store(visit.lease, visit.seed, result.record, response)

    async def store_failure(self, lease: Lease, error: FetchError) -> Receipt:
        try:
            seed = await self._seeds.of_fetched(lease.entry)
            return await self._output.store_failure(lease, seed, error)
        except Postponed:
            raise
        except Exception:
            # A hook or a pipeline that raises on everything must not keep a URL from its record.
            return await self._output.store_bare_failure(lease, error)

    async def advance(self, task: Task) -> Task | None:
        if isinstance(task, Revisit):
            return await self._revisitor.advance(task)
        assert isinstance(task, Relink)
        return await self._relinker.advance(task)

    def _source(self, entry: Entry, seed: CompiledSeed) -> Source:
        if isinstance(entry.purpose, HookRequest):
            return self._hooks
        if scheme_of(entry.url).tree_client:
            return self._trees
        return self._web_trees if seed.options.walks(entry.url) else self._web

    async def _seed_that_wants(self, entry: Entry) -> CompiledSeed:
        if not (seed := await self._seeds.of(entry)).rules.refuses_queued(entry):
            return seed
        # Another worker may have queued it under newer options than this one has heard of.
        if (seed := await self._seeds.reread(entry)).rules.refuses_queued(entry):
            raise NoLongerWanted
        return seed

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
        entry.purpose, entry.has_secrets_in_redis = Entry.decode(whole.decode()).purpose, False
