"""Connections through HTTP and SOCKS5 proxies."""

import asyncio
import os
import re
import socket
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Self

import aiohappyeyeballs

from crawler import urls
from crawler.errors import Fault, FetchError, ProxyDown

_CONNECT_SECONDS = 5
_MAX_REPLY_BYTES = 65_536
_UNCLEAR = (Fault.CONNECTION_LOST, Fault.NOT_HTTP, Fault.CUT_BODY, Fault.CUT_FILE)
# RFC 1928's replies that are about the target. Any other means that the proxy will not serve it.
_SOCKS_FAULTS = {1: Fault.UNREACHABLE, 3: Fault.UNREACHABLE, 4: Fault.UNREACHABLE}
_SOCKS_FAULTS |= {5: Fault.REFUSED, 6: Fault.TIMEOUT}


@dataclass(frozen=True)
class Proxy:
    """Raises ProxyDown for the proxy's own troubles, and FetchError for those of a target.

    The proxy looks up the target's name.
    """

    scheme: str
    host: str
    port: int
    user: str = ""
    password: str = field(default="", repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        """Raises ValueError, with a message that holds no password."""
        return cls(*urls.split_proxy(url))

    @property
    def url(self) -> str:
        """Without the login."""
        return f"{self.scheme}://{_authority(self.host, self.port)}"

    @property
    def is_http(self) -> bool:
        return self.scheme == "http"

    @property
    def authorization(self) -> bytes | None:
        login = f"{self.user}:{self.password}".encode(errors="surrogateescape")
        return b"Basic " + b64encode(login) if self.user else None

    async def connect(self) -> socket.socket:
        """Connects to the proxy itself."""
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                loop = asyncio.get_running_loop()
                found = await loop.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
                return await aiohappyeyeballs.start_connection(found, happy_eyeballs_delay=0.25)
        except (OSError, UnicodeError) as error:
            raise self.down(_in_words(error)) from None

    async def tunnel(self, host: str, port: int) -> socket.socket:
        return await (self._http_tunnel if self.is_http else self._socks_tunnel)(host, port)

    @asynccontextmanager
    async def blamed_if_dead(self) -> AsyncIterator[None]:
        """Blames an error in the block on the proxy, if that is dead.

        Silence or a hang-up may be the proxy's or the target's. Asking the proxy tells.
        """
        try:
            yield
        except (OSError, FetchError) as error:
            if not isinstance(error, FetchError) or error.fault in _UNCLEAR:
                await self.check_alive()
            raise

    def down(self, cause: str) -> ProxyDown:
        return ProxyDown(f"the proxy {self.url} cannot be used: {cause}")

    async def check_alive(self) -> None:
        loop = asyncio.get_running_loop()
        reply = b""
        # Neither names a target.
        greeting = b"OPTIONS * HTTP/1.0\r\n\r\n" if self.is_http else b"\x05\x02\x00\x02"
        with await self.connect() as connection, suppress(OSError):
            async with asyncio.timeout(_CONNECT_SECONDS):
                await loop.sock_sendall(connection, greeting)
                reply = await loop.sock_recv(connection, 1)
        if not reply:
            raise self.down("it does not answer")
        if (reply == b"\x05") == self.is_http:
            raise self.down(f"it does not speak {'HTTP' if self.is_http else 'SOCKS5'}")

    async def _http_tunnel(self, host: str, port: int) -> socket.socket:
        loop = asyncio.get_running_loop()
        target = _authority(host, port).encode()
        lines = [b"CONNECT %s HTTP/1.1" % target, b"Host: " + target]
        lines += [b"Proxy-Authorization: " + self.authorization] if self.authorization else []
        with ExitStack() as on_error:
            connection = on_error.enter_context(await self.connect())
            await loop.sock_sendall(connection, b"\r\n".join(lines) + b"\r\n\r\n")
            reply = bytearray()
            # A byte at a time, since an FTP server's greeting may follow in the same packet.
            while not reply.endswith((b"\n\n", b"\n\r\n")) and len(reply) < _MAX_REPLY_BYTES:
                if not (byte := await loop.sock_recv(connection, 1)):
                    break
                reply += byte
            self._check_reply(bytes(reply), port)
            on_error.pop_all()
        return connection

    def _check_reply(self, reply: bytes, port: int) -> None:
        if not reply:
            raise FetchError(Fault.CONNECTION_LOST)
        if not (found := re.match(rb"HTTP/\S+ +(\d{3})", reply)):
            raise self.down("it does not speak HTTP")
        if (status := int(found[1])) in (401, 407):
            raise self.down("it refuses the user or password")
        if status >= 500 and status != 501:
            raise FetchError(Fault.UNREACHABLE, f"the proxy answers {status}")
        if status >= 300:
            raise FetchError(Fault.PROXY, f"it answers {status} to a tunnel to port {port}")

    async def _socks_tunnel(self, host: str, port: int) -> socket.socket:
        from python_socks import ProxyConnectionError, ProxyError, ProxyType
        from python_socks.async_.asyncio import Proxy as SocksProxy

        login = _Utf8(self.user) or None, _Utf8(self.password) or None
        socks = SocksProxy(ProxyType.SOCKS5, self.host, self.port, *login, rdns=True)
        try:
            return await socks.connect(host, port, timeout=86_400)  # The caller has the limit.
        except ProxyConnectionError as error:
            raise self.down(_in_words(error)) from None
        except ProxyError as error:
            if error.error_code is not None:
                fault = _SOCKS_FAULTS.get(error.error_code, Fault.PROXY)
                raise FetchError(fault, str(error).lower()) from None
            if "authentication" in str(error):
                raise self.down("it refuses the user or password") from None
            if "version" in str(error):
                raise self.down("it does not speak SOCKS5") from None
            raise FetchError(Fault.CONNECTION_LOST) from None


class _Utf8(str):
    """python-socks would write a login in ASCII, and count its characters for its length."""

    def __len__(self) -> int:
        return len(self.encode())

    def encode(self, encoding: str = "", errors: str = "") -> bytes:
        return str.encode(self, errors="surrogateescape")


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _in_words(error: Exception) -> str:
    if (number := getattr(error, "errno", None) or 0) > 0:
        return os.strerror(number).lower()
    return "it does not answer" if isinstance(error, TimeoutError) else "its name is not found"
