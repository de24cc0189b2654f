"""The one way out for every request of `sites`, so that none escapes its seed's rules.

Read it from the top. A request passes three stages:

1. `http` or `tree`, which a fetcher calls. A login by HTTP may take several requests;
2. `_through_middlewares`, which adds the session's secrets and the seed's proxy;
3. `_to_web_server` or `_to_file_server`, which check the address and call a handler's `fetch`.

The handlers are in handlers/. Their clients, which own the sockets, are in http/ and trees/.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawler import urls
from crawler.bridge.components import components_of
from crawler.bridge.downloader import ScrapyDownloader
from crawler.bridge.faults import diagnose, redirect_target
from crawler.bridge.internals import Send, forget_proxy
from crawler.entries import HookRequest
from crawler.errors import Fault, FetchError, NetworkDown, Outage, ProxyDown
from crawler.frontier.queues import Lane
from crawler.handlers.http import HTTPHandler
from crawler.handlers.routes import proxy_of
from crawler.handlers.tree import TreeHandler
from crawler.http.transfer import Download
from crawler.net.route import Identity
from crawler.schemes import scheme_of
from crawler.steps.fetch.addresses import Addresses
from crawler.steps.fetch.http_login import HttpLogin, Proof
from crawler.steps.fetch.passwords import Passwords
from crawler.steps.fetch.proxies import DEAD_SECONDS, Proxies
from crawler.steps.visit import Visit
from crawler.trees.job import TreeJob
from crawler.worker.exchange.address_slots import AddressSlots
from crawler.worker.leasing.network import Server

# The URL is sent as it was written, and Scrapy's middlewares let every status through.
OWN_HANDLING = {"verbatim_url": True, "handle_httpstatus_all": True}
_MOST_SUBSTITUTES = 10
_LONGEST_WAIT_SECONDS = 60


class Sender:
    """Sends requests on a visit's slot. What the network or a server causes is a FetchError."""

    def __init__(self, crawler: Crawler) -> None:
        components = components_of(crawler)
        worker = components.worker
        self._config = components.config
        self._scrapy = ScrapyDownloader(crawler)
        self._network = worker.leases.network
        self._addresses = Addresses(crawler.settings)
        self._proxies = Proxies()
        self._passwords = Passwords(worker.client)
        self._login = HttpLogin(self._passwords)
        self._address_slots = AddressSlots(worker.client)
        self._on_full_disk = partial(worker.outages.watch, components.spool.probe)
        self._uses_cookies = crawler.settings.getbool("COOKIES_ENABLED")
        self.statuses = self._scrapy.statuses

    async def http(
        self, visit: Visit, request: Request, download: Download | None = None
    ) -> Response:
        """Sends one HTTP request. Without a `download`, the body is held in memory."""
        if not visit.session.logs_in_for(request):
            return await self._with_proof(visit, download, request, Proof())
        send, check = (partial(self._with_proof, visit, each) for each in (download, None))
        return await self._login.send(visit, request, send, check)

    async def tree(self, visit: Visit, request: Request, job: TreeJob | None = None) -> Response:
        """Runs `job` on a file server. Without one, it answers as Scrapy's FTP handler does."""
        to_server = partial(self._to_file_server, visit, job)
        return await self._through_middlewares(visit, request, to_server)

    async def _with_proof(
        self, visit: Visit, download: Download | None, request: Request, proof: Proof
    ) -> Response:
        if download:
            download.renew_login = proof.renew
        to_server = partial(self._to_web_server, visit, download, proof.connection)
        return await self._through_middlewares(visit, request, to_server, proof)

    async def _through_middlewares(
        self, visit: Visit, request: Request, to_server: Send, proof: Proof | None = None
    ) -> Response:
        """Sends a request through Scrapy's downloader middlewares.

        Scrapy calls `to_server` after the last middleware, unless one of them has answered.
        """
        proxies_left = len(visit.seed.options.proxy)
        substitutes_left = _MOST_SUBSTITUTES
        while substitutes_left:
            secrets = visit.session.sign(request, proof.authorization(request)) if proof else []
            try:
                with self._proxies.used_for(visit, request) as proxy:
                    result = await self._scrapy.pass_middlewares(visit.slot, request, to_server)
            except ProxyDown:
                if (proxies_left := proxies_left - 1) > 0:
                    continue
                visit.slot.pause = DEAD_SECONDS
                raise
            except Exception as error:
                raise self._as_our_own(error) from None
            finally:
                _remove_headers(request, secrets)  # A hook may copy it, and send that elsewhere.
            if isinstance(result, Response):
                _remove_headers(result.request or request, ["Proxy-Authorization"])
                return result
            # A middleware wants another request sent. In the queue, that would lose this URL.
            _remove_headers(request := result, secrets)
            if proxy and request.meta.get("proxy") == proxy.url:
                forget_proxy(request)
            substitutes_left -= 1
            await asyncio.sleep(max(visit.slot.delay, min(visit.slot.pause, _LONGEST_WAIT_SECONDS)))
        raise FetchError(Fault.IGNORED, "it keeps asking for another request")

    async def _to_web_server(
        self, visit: Visit, download: Download | None, connection: str, request: Request
    ) -> Response:
        cookies = visit.session.cookies
        cert = visit.session.client_cert(request.url)
        async with self._checked_addresses(visit, request) as addresses:
            with cookies.added_to(request) if self._uses_cookies else nullcontext():
                response = await self._scrapy.call_handler(
                    visit.slot,
                    request,
                    HTTPHandler,
                    download=download,
                    addresses=addresses,
                    verifies=_verifies(visit, request),
                    identity=Identity(cert, connection) if cert or connection else None,
                    first_byte_timeout=self._first_byte_timeout(visit, request),
                    addresses_of=partial(self._addresses.checked, visit, proxy_of(request)),
                )
        if self._uses_cookies:
            cookies.take_from(response, request, visit.entry)
        return response

    async def _to_file_server(
        self, visit: Visit, job: TreeJob | None, request: Request
    ) -> Response:
        seed = visit.seed.options
        is_the_seeds = scheme_of(seed.url).tree_client and seed.owns(request.url)
        async with self._checked_addresses(visit, request) as addresses:
            return await self._scrapy.call_handler(
                visit.slot,
                request,
                TreeHandler,
                job=job,
                login=visit.session.tree_login(request.url),
                logging_in=partial(self._passwords.logging_in, seed) if is_the_seeds else None,
                addresses=addresses,
                verifies=_verifies(visit, request),
            )

    @asynccontextmanager
    async def _checked_addresses(
        self, visit: Visit, request: Request
    ) -> AsyncIterator[tuple[str, ...]]:
        """Gives the addresses to which `request` may go, and holds a slot on them meanwhile.

        If the block fails by this machine's own fault, it raises NetworkDown, which blames no host.
        """
        url = request.url
        proxy = proxy_of(request)
        started_at = time.monotonic()
        try:
            addresses = await self._addresses.checked(visit, proxy, url)
            async with self._address_slots.occupy(min(addresses, default=""), visit.slot):
                yield addresses
        except Exception as error:
            if not (proxy or isinstance(error, Outage)) and (known := diagnose(error)):
                try:
                    await self._network.excuse(known, urls.hostname(url), started_at)
                except NetworkDown:
                    visit.slot.forget_trouble()
                    raise
            raise
        is_direct = addresses and not proxy
        server = Server(urls.hostname(url), urls.port(url), addresses) if is_direct else None
        self._network.note_answer(server)

    def _as_our_own(self, error: Exception) -> Exception:
        """Returns the FetchError for a library's exception, and any other error as it is."""
        if isinstance(error, Outage) and not isinstance(error, NetworkDown):
            self._on_full_disk()
        if isinstance(error, FetchError | Outage) or not (known := diagnose(error)):
            return error
        known.original = error
        return known

    def _first_byte_timeout(self, visit: Visit, request: Request) -> float | None:
        """Returns FIRST_BYTE_TIMEOUT, unless that could fail the URL or have a form sent twice."""
        has_another_attempt = visit.entry.attempts < self._config.retry_times
        is_repeatable = request.method == "GET" and not isinstance(visit.entry.purpose, HookRequest)
        is_hurried = has_another_attempt and is_repeatable and visit.lease.lane is not Lane.SLOW
        return self._config.first_byte_timeout if is_hurried else None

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
            url = target
            more = more if same else {}
        return response


def _verifies(visit: Visit, request: Request) -> bool:
    options = visit.seed.options
    return options.verify or urls.site(request.url) != urls.site(options.url)


def _remove_headers(request: Request, names: list[str]) -> None:
    for name in names:
        request.headers.pop(name.title().encode(), None)
