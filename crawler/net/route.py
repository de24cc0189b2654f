"""The way to a server: straight to one of its addresses, or through a proxy."""

import asyncio
import socket
import ssl
from dataclasses import dataclass, field

import aiohappyeyeballs

from crawler.net import names
from crawler.net.proxies import Proxy
from crawler.net.tls import Tls, check_name

# RFC 8305: how long one address may be silent before the next is tried beside it.
_NEXT_ADDRESS_SECONDS = 0.25


class ConnectTimeout(TimeoutError):
    """No address of the server took the connection in time."""


@dataclass(frozen=True, slots=True)
class Identity:
    """Who a server takes a connection for, whatever its requests say."""

    client_cert: str = field(default="", repr=False)  # With its key, as PEM.
    connection: str = ""  # Names one that NTLM logs in.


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
    connect_timeout: float | None = field(default=None, compare=False)
    identity: Identity | None = None

    async def connect(self, port: int) -> socket.socket:
        if self.proxy:
            return await self.proxy.tunnel(self.host, port)
        targets = _address_infos(self.addresses or await names.look_up(self.host), port)
        local = None
        if self.local_address:
            local = _address_infos(
                await names.look_up(self.local_address[0]), self.local_address[1]
            )
        try:
            async with asyncio.timeout(self.connect_timeout):
                return await aiohappyeyeballs.start_connection(
                    targets, local_addr_infos=local, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS
                )
        except OSError as error:
            names.forget(self.host)
            raise ConnectTimeout if isinstance(error, TimeoutError) else error from None

    @property
    def tls_name(self) -> str:
        return self.host.removesuffix(".")

    @property
    def tls_context(self) -> ssl.SSLContext:
        """Call `check_name` after each handshake with it."""
        return self.tls.context(
            self.tls_name, self.verifies, self.identity.client_cert if self.identity else ""
        )

    def check_name(self, transport: asyncio.BaseTransport) -> None:
        try:
            check_name(transport.get_extra_info("ssl_object"), self.tls_name)
        except BaseException:
            transport.close()
            raise


def _address_infos(addresses: tuple[str, ...], port: int) -> list[aiohappyeyeballs.AddrInfoType]:
    families = (socket.AF_INET6 if ":" in address else socket.AF_INET for address in addresses)
    return [
        (family, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (address, port))
        for family, address in zip(families, addresses, strict=True)
    ]
