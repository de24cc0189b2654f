"""The way to a server: straight to one of its addresses, or through a proxy."""

import asyncio
import socket
import ssl
from dataclasses import dataclass, field

import aiohappyeyeballs

from crawler.net.proxies import Proxy
from crawler.net.tls import Tls, check_name

# RFC 8305: how long one address may be silent before the next is tried beside it.
_NEXT_ADDRESS_SECONDS = 0.25


@dataclass(frozen=True)
class Route:
    """A connection may be reused only for an equal route. With a proxy, nothing goes direct."""

    host: str
    tls: Tls = field(compare=False)
    # These have been checked, and a new lookup might differ. Without any, the name is looked up.
    addresses: tuple[str, ...] = field(default=(), compare=False)
    proxy: Proxy | None = None
    verifies: bool = True
    local_address: tuple[str, int] | None = None

    async def connect(self, port: int) -> socket.socket:
        if self.proxy:
            return await self.proxy.tunnel(self.host, port)
        targets = [_address_info(address, port) for address in self.addresses]
        local = await _look_up(*self.local_address) if self.local_address else None
        return await aiohappyeyeballs.start_connection(
            targets or await _look_up(self.host, port),
            local_addr_infos=local,
            happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS,
        )

    @property
    def tls_name(self) -> str:
        return self.host.removesuffix(".")

    @property
    def tls_context(self) -> ssl.SSLContext:
        """Call `check_name` after each handshake with it."""
        return self.tls.context(self.tls_name, self.verifies)

    def check_name(self, transport: asyncio.BaseTransport) -> None:
        try:
            check_name(transport.get_extra_info("ssl_object"), self.tls_name)
        except BaseException:
            transport.close()
            raise


def _address_info(address: str, port: int) -> aiohappyeyeballs.AddrInfoType:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return family, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (address, port)


async def _look_up(host: str, port: int) -> list[aiohappyeyeballs.AddrInfoType]:
    try:
        # An address needs no thread.
        return list(
            socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
        )
    except socket.gaierror:
        loop = asyncio.get_running_loop()
        return list(await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM))
