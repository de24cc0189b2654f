"""Keeps a crawl of the public web away from this machine and its network."""

import asyncio
from ipaddress import ip_address
from typing import Any, cast

from scrapy import Request
from scrapy.exceptions import CannotResolveHostError

from crawler import urls
from crawler.errors import FetchError
from crawler.middlewares.base import VisitMiddleware
from crawler.policy.addresses import is_private, may_reach
from crawler.worker import health


class AddressMiddleware(VisitMiddleware):
    async def process_request(self, request: Request) -> None:
        visit = self.worker.visit_of(request)
        if not visit or not visit.plan:
            return
        entry, allowed = visit.lease.entry, visit.plan.seed.allow_private
        if allowed or (allowed is None and "private" in entry.extra):
            return
        name = urls.hostname(request.url)
        addresses = await _resolve(name)
        if not addresses and not request.meta.get("proxy"):
            error = CannotResolveHostError(name)
            health.note_error(visit, error)
            raise error
        if entry.is_seed and name == urls.hostname(entry.url):
            if addresses and all(map(is_private, addresses)):
                entry.extra["private"] = 1
        elif not all(
            may_reach(address, "private" in entry.extra, allowed) for address in addresses
        ):
            raise FetchError("its address is private (allow_private)")
        # The handlers connect to these, since a second DNS answer might differ. Scrapy's own
        # handler reads the same cached answer.
        request.meta["checked_addresses"] = sorted(addresses, key=lambda address: ":" in address)


async def _resolve(name: str) -> list[str]:
    try:
        return [str(ip_address(name))]
    except ValueError:
        from twisted.internet import reactor

        answer = _Answer()
        cast(Any, reactor).nameResolver.resolveHostName(answer, name)
        return await answer.complete


class _Answer:
    """Twisted's IResolutionReceiver."""

    def __init__(self) -> None:
        self._addresses: list[str] = []
        self.complete: asyncio.Future[list[str]] = asyncio.get_running_loop().create_future()

    def resolutionBegan(self, resolution: object) -> None:
        pass

    def addressResolved(self, address: Any) -> None:
        self._addresses.append(address.host)

    def resolutionComplete(self) -> None:
        if not self.complete.done():
            self.complete.set_result(self._addresses)
