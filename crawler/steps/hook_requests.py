"""Requests that a subclass's hooks and callbacks yield. Each runs under the seed that led to it."""

from scrapy import Request, Spider
from scrapy.http import Response

from crawler import urls
from crawler.bridge.faults import redirect_target
from crawler.bridge.requests import RequestQueue
from crawler.bridge.scraping import Scraping
from crawler.entries import Entry
from crawler.errors import FetchError
from crawler.frontier.queues import Admission
from crawler.items import UNSTORED, Record
from crawler.schemes import scheme_of
from crawler.steps.fetch.send import Sender
from crawler.steps.fetch.web import WebFetcher
from crawler.steps.fetch.web_trees import WebTreeFetcher
from crawler.steps.read.links import Links
from crawler.steps.read.web import WebReader
from crawler.steps.store.records import record_of
from crawler.steps.visit import Fetched, Visit
from crawler.worker.seeds import CompiledSeed

_ORIGIN_ONLY_HEADERS = (b"Authorization", b"Cookie", b"Host")


def adopt(parent: Entry, seed: CompiledSeed, admission: Admission) -> Admission:
    """Make a request a child of the URL whose hook or callback has yielded it."""
    url = admission.entry.url
    entry = parent.child(urls.resolve(url, url) or url, admission.entry.purpose)
    entry.fixed_key = admission.entry.fixed_key
    return seed.admission(entry, admission.rank, admission.mode)._replace(key=admission.key)


class HookRequests:
    """Fetches and reads a hook's request. Its redirects are followed and its errors retried, as
    any URL's. A good response goes to its callback, and leaves an `UNSTORED` record.
    """

    def __init__(
        self,
        spider: Spider,
        queue: RequestQueue,
        scraping: Scraping,
        sender: Sender,
        web: WebFetcher,
        web_trees: WebTreeFetcher,
        reader: WebReader,
    ) -> None:
        self._queue = queue
        self._scraping = scraping
        self._sender = sender
        self._web = web
        self._web_trees = web_trees
        self._reader = reader
        self._has_parse = type(spider).parse is not Spider.parse

    async def fetch(self, visit: Visit) -> Fetched:
        request = self._queue.unpack(visit.entry)
        try:
            if (scheme := scheme_of(request.url)).tree_client:
                return Fetched(visit, await self._sender.tree(visit, request))
            if scheme.is_tree:
                return Fetched(visit, await self._web_trees.answer(visit, request))
            robots = await self._web.prepare(visit, request.url)
            return Fetched(visit, await self._web.request(visit, request), robots)
        except FetchError as error:
            error.may_retry &= not request.meta.get("dont_retry")
            raise

    async def read(self, fetched: Fetched, links: Links) -> Record:
        visit = fetched.visit
        response = fetched.response
        request = fetched.response.request
        assert request
        if not (request.callback or self._has_parse):
            return await self._reader.read(fetched, links)  # It is an ordinary page.
        if self._scraping.reaches_callback(response):
            return record_of(visit, UNSTORED, response.status, response)
        if (location := redirect_target(response)) and not request.meta.get("dont_redirect"):
            # From the request as it was queued, before any middleware had changed it.
            target = _redirected(self._queue.unpack(visit.entry), response, location)
            self._queue.describe(entry := visit.entry.child(location, hops=0), target)
            links.redirect_request(entry)
            return record_of(visit, "redirect", response.status, response, location=location)
        error = self._sender.statuses.error(response)
        error.may_retry &= not request.meta.get("dont_retry")
        raise error


def _redirected(request: Request, response: Response, location: str) -> Request:
    """Returns the request that follows a redirect, as the Fetch standard has it."""
    status = response.status
    method = request.method
    if (status == 303 and method != "HEAD") or (status in (301, 302) and method == "POST"):
        target = request.replace(url=location, method="GET", body=b"", cls=Request)
        target.headers.pop(b"Content-Type", None)
    else:
        target = request.replace(url=location)
    if not urls.same_origin(location, request.url + "/"):
        target.cookies = {}
        for name in _ORIGIN_ONLY_HEADERS:
            target.headers.pop(name, None)
    target.meta["redirect_urls"] = [*request.meta.get("redirect_urls", []), request.url]
    return target
