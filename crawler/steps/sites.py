"""The steps that worker/life.py calls for each URL of the `sites` spider."""

from dataclasses import replace
from typing import Protocol

from scrapy.exceptions import CloseSpider

from crawler.entries import Entry
from crawler.errors import Fault, FetchError, NoLongerWanted, OverBudget, Postponed
from crawler.frontier.parking import Parking
from crawler.frontier.queues import Lease
from crawler.items import Record
from crawler.steps.fetch.cookies import Cookies
from crawler.steps.fetch.rendering import Renderer
from crawler.steps.read.links import Follower, Links
from crawler.steps.relinking import Relinker
from crawler.steps.store.output import Output
from crawler.steps.visit import Fetched, Result, Visit
from crawler.worker.exchange.frontier_client import FrontierClient
from crawler.worker.leasing.slot import Slot
from crawler.worker.life import Reading
from crawler.worker.outcomes import Receipt
from crawler.worker.seeds import CompiledSeed, Seeds


class Source(Protocol):
    """Fetches and reads one kind of entry: `Web`, `Trees` or `HookRequests`."""

    async def fetch(self, visit: Visit) -> Fetched: ...
    async def read(self, fetched: Fetched, links: Links) -> Record: ...


class SiteSteps:
    """Runs every URL under its seed, whatever its scheme and whoever asked for it."""

    def __init__(
        self,
        client: FrontierClient,
        seeds: Seeds,
        follower: Follower,
        output: Output,
        *,
        web: Source,
        trees: Source,
        hook_requests: Source,
        relinker: Relinker,
        renderer: Renderer,
    ) -> None:
        self._relinker, self._renderer = relinker, renderer
        self._client, self._seeds, self._follower, self._output = client, seeds, follower, output
        self._web, self._trees, self._hook_requests = web, trees, hook_requests

    async def open(self) -> None:
        await self._output.open()

    async def close(self) -> None:
        await self._renderer.close()
        await self._output.close()

    async def fetch(self, slot: Slot) -> Fetched | None:
        entry = slot.lease.entry
        if "relink" in entry.extra:
            await self._relinker.relink(slot)
            return None
        seed = await self._seed_that_wants(entry)
        slot.pace = seed.pace(entry.url)
        await self._spend_budget(entry, seed)
        return await self._source(entry, seed).fetch(
            Visit(slot, seed, Cookies(slot.lease, self._client))
        )

    async def read(self, fetched: Fetched | None) -> Reading:
        if not fetched:
            return Reading(None)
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

    async def store(self, result: Result | None) -> Receipt:
        if not result:
            return Receipt()  # A relinking has nothing to store.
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

    def _source(self, entry: Entry, seed: CompiledSeed) -> Source:
        if "request" in entry.extra:
            return self._hook_requests
        return self._trees if seed.options.walks(entry.url) else self._web

    async def _seed_that_wants(self, entry: Entry) -> CompiledSeed:
        if not (seed := await self._seeds.of(entry)).rules.refuses_queued(entry):
            return seed
        # Another worker may have queued it under newer options than this one has heard of.
        if (seed := await self._seeds.reread(entry)).rules.refuses_queued(entry):
            raise NoLongerWanted
        return seed

    async def _spend_budget(self, entry: Entry, seed: CompiledSeed) -> None:
        if (
            seed.options.max_pages and not {"known", "requisite"} & entry.extra.keys()
        ):  # Those are free.
            spend = Parking(self._client.frontier).spend(entry.seed, entry.key)
            if not await self._client.ask(spend):
                raise OverBudget
