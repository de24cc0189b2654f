"""A request's last stretch, after the last middleware, when it can no longer change."""

import time
from functools import partial

from scrapy import Request
from scrapy.http import Response
from scrapy.settings import BaseSettings

from crawler import urls
from crawler.bridge.downloader import ScrapyDownloader
from crawler.bridge.faults import diagnose
from crawler.errors import NetworkDown, Outage
from crawler.frontier.queues import Lane
from crawler.steps.fetch.addresses import Addresses
from crawler.steps.visit import Visit
from crawler.worker.exchange.address_slots import AddressSlots
from crawler.worker.exchange.frontier_client import FrontierClient
from crawler.worker.leasing.network import Network, Server

_OUR_META = ("checked_addresses", "address_check", "first_byte_timeout")


class Wire:
    """Checks a request's address, takes a slot on that, adds the cookies and sends it. If that
    fails by this machine's own fault, it raises NetworkDown, and the host hears nothing of it.
    """

    def __init__(
        self,
        scrapy: ScrapyDownloader,
        settings: BaseSettings,
        client: FrontierClient,
        network: Network,
    ) -> None:
        self._scrapy, self._network, self._config = scrapy, network, client.frontier.config
        self._addresses, self._address_slots = Addresses(settings), AddressSlots(client)
        self._uses_cookies = settings.getbool("COOKIES_ENABLED")

    async def send(self, visit: Visit, request: Request) -> Response:
        url, proxy, started_at = request.url, request.meta.get("proxy"), time.monotonic()
        check, addresses = partial(self._addresses.checked, visit, proxy), tuple[str, ...]()
        try:
            addresses = await check(url)
            ours = addresses, check, self._first_byte_timeout(visit, request)
            request.meta.update(zip(_OUR_META, ours, strict=True))
            async with self._address_slots.held(min(addresses, default=""), visit.slot):
                response = await self._send_with_cookies(visit, request)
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
        finally:
            for name in _OUR_META:
                request.meta.pop(name, None)
        is_direct = addresses and not proxy
        server = Server(urls.hostname(url), urls.port(url), addresses) if is_direct else None
        self._network.note_answer(server)
        return response

    def _first_byte_timeout(self, visit: Visit, request: Request) -> float | None:
        """Never the reason for a failure, nor for sending a form twice."""
        has_another_attempt = visit.entry.attempts < self._config.retry_times
        is_repeatable = request.method == "GET" and "request" not in visit.entry.extra
        is_hurried = has_another_attempt and is_repeatable and visit.lease.lane is not Lane.SLOW
        return self._config.first_byte_timeout if is_hurried else None

    async def _send_with_cookies(self, visit: Visit, request: Request) -> Response:
        if not (self._uses_cookies and request.url.startswith("http")):
            return await self._scrapy.send(visit.slot, request)
        with visit.cookies.added_to(request, visit.seed.options):
            response = await self._scrapy.send(visit.slot, request)
        visit.cookies.take_from(response, request)
        return response
