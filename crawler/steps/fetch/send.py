"""The one way out for every request of `sites`, so that none escapes its seed's rules.

    http or tree -> _send -> the project's middlewares -> _connect -> a handler's `fetch`

The handlers are in handlers/, and their clients, which own the sockets, in http/ and trees/.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawler import urls
from crawler.bridge.components import components_of
from crawler.bridge.downloader import ScrapyDownloader
from crawler.bridge.faults import diagnose, redirect_target
from crawler.bridge.internals import Send
from crawler.entries import HookRequest
from crawler.errors import Fault, FetchError, NetworkDown, Outage, ProxyDown
from crawler.frontier.queues import Lane
from crawler.handlers.http import HTTPHandler
from crawler.handlers.routes import proxy_of
from crawler.handlers.tree import TreeHandler
from crawler.http.transfer import Download
from crawler.steps.fetch.addresses import Addresses
from crawler.steps.fetch.proxies import Proxies
from crawler.steps.visit import Visit
from crawler.trees.fetch import Fetch
from crawler.worker.exchange.address_slots import AddressSlots
from crawler.worker.leasing.network import Server

# The URL is sent as it was written, and Scrapy's middlewares let every status through.
OWN_HANDLING = {"verbatim_url": True, "handle_httpstatus_all": True}
_MOST_SUBSTITUTES = 10
_LONGEST_WAIT_SECONDS = 60
# Takes a handler, a request, and the addresses to which that may be sent.
_HandlerCall = Callable[..., Awaitable[Response]]


class Sender:
    """Sends requests on a visit's slot. What the network or a server causes is a FetchError."""

    def __init__(self, crawler: Crawler) -> None:
        components = components_of(crawler)
        worker, self._config = components.worker, components.config
        self._scrapy, self._network = ScrapyDownloader(crawler), worker.leases.network
        self._addresses, self._proxies = Addresses(crawler.settings), Proxies()
        self._address_slots = AddressSlots(worker.client)
        self._on_full_disk = partial(worker.outages.watch, components.spool.probe)
        self._uses_cookies = crawler.settings.getbool("COOKIES_ENABLED")
        self.statuses = self._scrapy.statuses

    async def http(
        self, visit: Visit, request: Request, download: Download | None = None
    ) -> Response:
        """Sends one HTTP request. Without a `download`, the body is held in memory."""

        def call(handler: HTTPHandler, request: Request, addresses: tuple[str, ...]) -> Any:
            wanted = replace(download or Download(handler.memory_sink(request)))
            wanted.first_byte_timeout = self._first_byte_timeout(visit, request)
            wanted.addresses_of = partial(self._addresses.checked, visit, proxy_of(request))
            return handler.fetch(request, wanted, addresses, _verifies(visit, request))

        async def connect(request: Request) -> Response:
            if not self._uses_cookies:
                return await self._connect(visit, HTTPHandler, call, request)
            with visit.session.cookies.added_to(request):
                response = await self._connect(visit, HTTPHandler, call, request)
            visit.session.cookies.take_from(response, request)
            return response

        return await self._send(visit, request, connect, visit.session.sign)

    async def tree(self, visit: Visit, request: Request, fetch: Fetch | None = None) -> Response:
        """Runs `fetch` on a file server. Without one, it answers as Scrapy's FTP handler does."""

        def call(handler: TreeHandler, request: Request, addresses: tuple[str, ...]) -> Any:
            login = visit.session.tree_login(request.url)
            return handler.fetch(request, fetch, login, addresses, _verifies(visit, request))

        return await self._send(visit, request, partial(self._connect, visit, TreeHandler, call))

    async def follow(
        self,
        visit: Visit,
        url: str,
        redirects: int,
        download: Download | None = None,
        meta: dict[str, Any] | None = None,
        **more: Any,
    ) -> Response:
        """Fetches what the visit needs first, such as robots.txt, and follows its redirects."""
        for _ in range(redirects + 1):
            await visit.slot.wait_for_delay()
            response = await self.http(
                visit, Request(url, meta=OWN_HANDLING | (meta or {}), **more), download
            )
            visit.session.cookies.publish()
            target = redirect_target(response)
            if not target or not target.startswith("http"):
                break
            # A form is sent on only where the status says so, and never to another host.
            same = response.status in (307, 308) and urls.same_origin(target, url)
            url, more = target, more if same else {}
        return response

    async def _send(
        self,
        visit: Visit,
        request: Request,
        connect: Send,
        sign: Callable[[Request], list[str]] | None = None,
    ) -> Response:
        """Passes `request` through the middlewares to `connect`, by its seed's proxy, if any."""
        for _ in range(_MOST_SUBSTITUTES):
            secrets, result = sign(request) if sign else [], None
            try:
                send = partial(self._scrapy.pass_middlewares, visit.slot, send=connect)
                result = await self._proxies.send(visit, request, send)
            except (FetchError, NetworkDown, ProxyDown):
                raise
            except Outage:
                self._on_full_disk()
                raise
            except Exception as error:
                if not (known := diagnose(error)):
                    raise
                known.original = error
                raise known from None
            finally:
                # A hook or a middleware may copy the request, and send that to another host.
                for name in secrets:
                    request.headers.pop(name.title().encode(), None)
                    if isinstance(result, Request):
                        result.headers.pop(name.title().encode(), None)
            if isinstance(result, Response):
                (result.request or request).headers.pop(b"Proxy-Authorization", None)
                return result
            # A middleware wants another request sent. In the queue, that would lose this URL.
            request = result
            await asyncio.sleep(max(visit.slot.delay, min(visit.slot.pause, _LONGEST_WAIT_SECONDS)))
        raise FetchError(Fault.IGNORED, "it keeps asking for another request")

    async def _connect(
        self, visit: Visit, kind: type[Any], call: _HandlerCall, request: Request
    ) -> Response:
        """Checks the request's address, takes a slot on that, and calls the handler.

        If that fails by this machine's own fault, it raises NetworkDown, which blames no host.
        """
        url, proxy, started_at = request.url, proxy_of(request), time.monotonic()
        try:
            addresses = await self._addresses.checked(visit, proxy, url)
            async with self._address_slots.held(min(addresses, default=""), visit.slot):
                response = await self._scrapy.call_handler(
                    visit.slot, request, kind, partial(call, addresses=addresses)
                )
        except Outage:
            raise
        except Exception as error:
            if not proxy and (known := diagnose(error)):
                try:
                    await self._network.excuse(known, urls.hostname(url), started_at)
                except NetworkDown:
                    visit.slot.forget_trouble()
                    raise
            raise
        is_direct = addresses and not proxy
        server = Server(urls.hostname(url), urls.port(url), addresses) if is_direct else None
        self._network.note_answer(server)
        return response

    def _first_byte_timeout(self, visit: Visit, request: Request) -> float | None:
        """Returns the shorter limit, unless it could fail the URL or have a form sent twice."""
        has_another_attempt = visit.entry.attempts < self._config.retry_times
        is_repeatable = request.method == "GET" and not isinstance(visit.entry.purpose, HookRequest)
        is_hurried = has_another_attempt and is_repeatable and visit.lease.lane is not Lane.SLOW
        return self._config.first_byte_timeout if is_hurried else None


def _verifies(visit: Visit, request: Request) -> bool:
    seed = visit.seed.options
    return seed.verify or urls.site(request.url) != urls.site(seed.url)
