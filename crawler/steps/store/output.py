"""The store step: a record's way through a subclass's hook and the pipelines, into the store."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from scrapy import Request
from scrapy.exceptions import CloseSpider
from scrapy.http import Response
from twisted.python.failure import Failure

from crawler.bridge.archive import capture_of_record
from crawler.bridge.components import Components
from crawler.bridge.requests import RequestQueue
from crawler.bridge.scraping import Callback, Scraping, Source
from crawler.entries import HookRequest
from crawler.errors import Fault, FetchError, Outage, Postponed
from crawler.frontier.queues import Lease
from crawler.frontier.shared import SharedState
from crawler.items import CURRENT_SEED, DIRECTORY, UNCHANGED, UNSTORED, Record
from crawler.steps.fetch.send import OWN_HANDLING
from crawler.steps.hook_requests import adopt
from crawler.steps.store.records import failure_record, make_record
from crawler.store.rows import entry_column
from crawler.worker.outcomes import Receipt
from crawler.worker.seeds import CompiledSeed

Hook = Callable[[Response, Record], Iterable[Any]]


class OwnCode(NamedTuple):
    """What a project has added that may change a record's text."""

    hook: bool
    pipelines: bool

    def sees_text_of(self, record: Record) -> bool:
        """Whether any of it gets the text. That of a file is read only after the hook."""
        return self.pipelines or (self.hook and record["kind"] == "page")


class Output:
    """Returns a receipt only when all that a URL yielded has passed the pipelines, and the URL has
    a committed row. If its record was dropped on purpose, that row is of the kind `UNSTORED`.
    """

    def __init__(
        self,
        hook: Hook,
        own_code: OwnCode,
        scraping: Scraping,
        queue: RequestQueue,
        components: Components,
    ) -> None:
        self._hook = hook
        self._own_code = own_code
        self._scraping = scraping
        self._queue = queue
        self._recorder = components.recorder
        self._spool = components.spool
        self._archive = components.archive
        self._client = components.worker.client
        self._outages = components.worker.outages

    async def open(self) -> None:
        await self._recorder.open()
        await self._outages.outlast(None, self._spool.open)

    async def close(self) -> None:
        self._spool.close()
        await self._recorder.close()

    async def store(
        self, lease: Lease, seed: CompiledSeed, record: Record, response: Response
    ) -> Receipt:
        self._withhold_secrets(record)
        if record.findings.is_skipped or record["kind"] in (DIRECTORY, UNCHANGED):
            is_revisit = record["kind"] == UNCHANGED and "archived" in (lease.entry.known or ())
            if is_revisit and seed.options.warc:
                await self._archive.write(capture_of_record(record, response))
            return await self._recorder.write(record)
        assert response.request
        if self._own_code.sees_text_of(record):
            record.findings = record.findings._replace(has_met_own_code=True)
        try:
            return await self._scrape(lease, seed, record, response, response.request)
        finally:
            self.discard(record)

    async def store_failure(self, lease: Lease, seed: CompiledSeed, error: FetchError) -> Receipt:
        record = failure_record(lease, seed.options, error)
        entry = lease.entry
        self._withhold_secrets(record)
        if error.response:
            request = error.response.request
        elif isinstance(entry.purpose, HookRequest):
            request = self._queue.unpack(entry)
        else:
            request = Request(entry.url, meta=OWN_HANDLING)
        if request.errback and error.fault is not Fault.INTERNAL:  # A bug must show.
            record["kind"] = UNSTORED
        source = error.response or Failure(error.original or error)
        return await self._scrape(lease, seed, record, source, request)

    async def store_bare_failure(self, lease: Lease, error: FetchError) -> Receipt:
        """Stores a failure past the hook and the pipelines."""
        self._withhold_secrets(record := failure_record(lease, None, error))
        return await self._recorder.write(record)

    def discard(self, record: Record) -> None:
        """Lets go of a record that is not to be stored."""
        if record.spooled:
            self._spool.discard(record.spooled)

    def close_spider(self, response: Response) -> None:
        """Closes the spider. Call it while a hook's CloseSpider is being handled."""
        self._scraping.report_error(response)

    def _withhold_secrets(self, record: Record) -> None:
        """Keeps in Redis what the record's row leaves out, and `retry` or `recrawl` will need."""
        if record.entry.purpose.without_secrets() and entry_column(record):
            self._client.tell(SharedState(self._client.frontier).withhold(record.entry))

    async def _scrape(
        self, lease: Lease, seed: CompiledSeed, record: Record, source: Source, request: Request
    ) -> Receipt:
        # Before the hook can change them.
        is_for_callback = record["kind"] == UNSTORED
        status = record["status"]
        error = record.get("error")
        CURRENT_SEED.set(seed.options if lease.entry.seed_id else None)
        queue = partial(self._queue.crawl, adopt=partial(adopt, lease.entry, seed))
        for problem in await self._scraping.run(self._callback(record), source, request, queue):
            if isinstance(problem, Postponed | Outage | FetchError):
                raise problem
            if not isinstance(problem, CloseSpider):
                bug = FetchError.unexpected(problem)
                bug.may_retry = not is_for_callback  # Its request may be a POST.
                raise bug
            if not (record.receipt or is_for_callback):
                raise Postponed("a hook has closed the spider before it yielded the record")
        receipt = record.receipt  # pipelines/store.py has put it there.
        if not isinstance(receipt, Receipt):
            receipt = await self._recorder.write(
                make_record(lease, None, UNSTORED, status, error=error)
            )
        self._queue.forget(lease.entry)
        return receipt

    def _callback(self, record: Record) -> Callback:
        if record["kind"] == UNSTORED:
            return self._scraping.call_spider
        # The redirects and failures of a hook's own request do not come back to the hook.
        is_for_hook = not isinstance(record.entry.purpose, HookRequest) or record["kind"] in (
            "page",
            "file",
        )

        async def callback(source: Source, request: Request) -> Iterable[Any]:
            if isinstance(source, Response) and is_for_hook:
                return self._hook(source, record)
            if isinstance(source, Failure) and record["kind"] in ("page", "file"):
                source.raiseException()  # A spider middleware has raised on the response.
            return [record]

        return callback
