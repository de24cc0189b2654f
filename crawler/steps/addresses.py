"""Keeps a crawl of the public web away from this machine and its network."""

import asyncio
from ipaddress import ip_address
from typing import Any, cast

from scrapy.exceptions import CannotResolveHostError

from crawler import urls
from crawler.errors import Fault, FetchError
from crawler.policy.addresses import is_private, may_reach
from crawler.steps.visit import Visit

_PROXIED_SECONDS = 5


async def checked_addresses(visit: Visit, timeout: float, proxy: str | None, url: str) -> list[str]:
    """Where a request to `url` may be sent, IPv4 first. Empty if any address will do."""
    name = urls.hostname(url)
    try:
        name.encode("idna")
    except UnicodeError:
        # Twisted's resolver would never answer.
        raise FetchError(Fault.BAD_HOST_NAME) from None
    entry, allowed = visit.entry, visit.seed.options.allow_private
    if allowed or (allowed is None and "private" in entry.extra):
        return []
    addresses = await _resolve(name, timeout, proxy)
    if not addresses and not proxy:
        raise CannotResolveHostError(name)
    if entry.is_seed and name == urls.hostname(entry.url):
        if addresses and all(map(is_private, addresses)):
            entry.extra["private"] = 1  # Its links inherit this.
    elif not all(may_reach(address, "private" in entry.extra, allowed) for address in addresses):
        raise FetchError(Fault.PRIVATE_ADDRESS)
    return sorted(addresses, key=lambda address: ":" in address)


async def _resolve(name: str, timeout: float, proxy: str | None) -> list[str]:
    """Through the reactor, whose cache Scrapy's own handler reads too."""
    try:
        return [str(ip_address(name))]
    except ValueError:
        from twisted.internet import reactor

        if proxy and proxy.startswith("socks5h:"):  # As with curl, no name server learns of it.
            return []
        # Behind a proxy, this machine may have no name server at all.
        timeout = min(timeout, _PROXIED_SECONDS) if proxy else timeout
        answer = _Answer()
        cast(Any, reactor).nameResolver.resolveHostName(answer, name)
        done, _ = await asyncio.wait([answer.complete], timeout=timeout)
        return answer.complete.result() if done else []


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
