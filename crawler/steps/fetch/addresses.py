"""Finds a request's addresses, and keeps a crawl of the public web off private ones."""

import asyncio
import socket
from typing import Any, cast

from scrapy.settings import BaseSettings

from crawler import urls
from crawler.errors import Fault, FetchError
from crawler.net import names
from crawler.policy.addresses import is_private, may_reach
from crawler.steps.visit import Visit

_PROXIED_SECONDS = 5


class Addresses:
    """Our handlers connect to the addresses that this gives, since a second answer might differ."""

    def __init__(self, settings: BaseSettings) -> None:
        self._timeout = settings.getfloat("DOWNLOAD_TIMEOUT")
        # A project's own handler looks names up again, and must find the same in Twisted's cache.
        has_own_resolver = not str(settings["TWISTED_DNS_RESOLVER"]).startswith("scrapy.")
        self._uses_twisted = has_own_resolver or bool(settings.getdict("DOWNLOAD_HANDLERS"))

    async def checked(self, visit: Visit, proxy: str | None, url: str) -> tuple[str, ...]:
        """Returns where a request to `url` may be sent, IPv4 first.

        Empty if that is left to others.
        """
        name = urls.hostname(url)
        try:
            name.encode("idna")
        except UnicodeError:
            # Twisted's resolver would never answer.
            raise FetchError(Fault.BAD_HOST_NAME) from None
        entry = visit.entry
        allowed = visit.seed.options.allow_private
        if allowed or (allowed is None and entry.is_private):
            return () if proxy or self._uses_twisted else await self._look_up(name, self._timeout)
        addresses = await (
            self._behind_proxy(name, proxy) if proxy else self._look_up(name, self._timeout)
        )
        # Whoever gives a seed may name a private address. A job may come from anybody.
        is_trusted = entry.is_seed and not (entry.is_of_a_job and allowed is False)
        if is_trusted and name == urls.hostname(entry.url):
            if addresses and all(map(is_private, addresses)):
                entry.is_private = True  # Its links inherit this.
        elif not all(may_reach(each, entry.is_private, allowed) for each in addresses):
            raise FetchError(Fault.PRIVATE_ADDRESS)
        return addresses

    async def _behind_proxy(self, name: str, proxy: str) -> tuple[str, ...]:
        if proxy.startswith("socks5h:") and not names.is_address(name):
            return ()  # As with curl, no name server learns of it.
        try:
            return await self._look_up(name, min(self._timeout, _PROXIED_SECONDS))
        except socket.gaierror:
            return ()  # This machine may have no name server at all.

    async def _look_up(self, name: str, timeout: float) -> tuple[str, ...]:
        if self._uses_twisted and not names.is_address(name):
            return await _ask_twisted(name, timeout)
        return await names.look_up(name, timeout)


async def _ask_twisted(name: str, timeout: float) -> tuple[str, ...]:
    from twisted.internet import reactor

    answer = _Answer()
    cast(Any, reactor).nameResolver.resolveHostName(answer, name)
    done, _ = await asyncio.wait([answer.complete], timeout=timeout)
    if not (done and (addresses := answer.complete.result())):
        raise socket.gaierror(socket.EAI_NONAME, name)
    return tuple(sorted(addresses, key=lambda address: ":" in address))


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
