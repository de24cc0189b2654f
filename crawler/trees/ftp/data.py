"""Data connections, in whichever mode the server allows."""

import asyncio
import errno
import os
import re
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack

from crawler.errors import Fault, FetchError
from crawler.net.route import Route
from crawler.trees.base import Refused
from crawler.trees.ftp.control import Control

Opening = Callable[[], Awaitable[socket.socket]]  # Waits for the connection.
_PASSIVE_PORT = re.compile(r"(?<!\d)(?:\d{1,3}, ?){4}(\d{1,3}), ?(\d{1,3})|([!-~])\3\3(\d{1,5})\3")


class DataConnections:
    """Tries each mode that it may use until one is accepted, and keeps to that."""

    def __init__(
        self,
        control: Control,
        command: Callable[[str], Awaitable[str]],
        route: Route,
        passive: bool,
    ) -> None:
        self._control = control
        self._command = command
        self._route = route
        self._family = control.transport.get_extra_info("socket").family
        # PASV and PORT cannot name an IPv6 address, but behind a proxy the server's may be IPv4.
        is_v6 = ":" in route.host if route.proxy else self._family == socket.AF_INET6
        modes = (["PASV", "EPSV"] if passive else []) + ([] if route.proxy else ["PORT", "EPRT"])
        self._modes = [mode for mode in modes if mode.startswith("E") or not is_v6]
        self._gets_through = False

    async def prepare(self, sockets: ExitStack) -> Opening:
        """Prepares the data connection, before a transfer's command.

        Whatever it opens is closed with `sockets`.
        """
        problems: list[Exception] = []
        for number, mode in enumerate(self._modes):
            try:
                opening = await (self._dial if mode.endswith("SV") else self._listen)(mode, sockets)
            except FetchError as error:
                if error.fault not in (Fault.FTP_REFUSAL, Fault.FTP_ERROR):
                    raise
                # Not a Refused, which would be held against the path.
                problems.append(FetchError(Fault.FTP_ERROR, f"no data connection: {error.detail}"))
            except ConnectionRefusedError as error:
                problems.append(error)
            else:
                del self._modes[:number]
                return opening
        raise problems[0]

    def _address(self, end: str) -> str:
        return str(self._control.transport.get_extra_info(end)[0])

    def _socket(self, sockets: ExitStack) -> socket.socket:
        made = sockets.enter_context(socket.socket(self._family))
        made.setblocking(False)
        return made

    async def _dial(self, mode: str, sockets: ExitStack) -> Opening:
        reply = await self._command(mode)
        if not (found := _PASSIVE_PORT.search(reply)):
            raise Refused(Fault.FTP_REFUSAL, reply[:300])
        # The advertised address is often private, and could be anyone's. Only the port counts.
        port = int(found[4] or int(found[1]) * 256 + int(found[2])) & 0xFFFF
        if self._route.proxy:
            data = sockets.enter_context(await self._route.connect(port))
        else:
            data = self._socket(sockets)
            if self._route.local_address:
                data.bind((self._address("sockname"), 0))
        address = self._address("peername"), port

        async def connected() -> socket.socket:
            if not self._route.proxy and data.connect_ex(address) not in (0, errno.EISCONN):
                await asyncio.get_running_loop().sock_connect(data, address)
            self._gets_through = not self._route.proxy
            return data

        # Once data connections are known to get through, the next command need not wait for one.
        if self._gets_through:
            data.connect_ex(address)
            asyncio.get_running_loop().call_later(1, self._check_for_refusal, data)
        else:
            await connected()
        return connected

    def _check_for_refusal(self, data: socket.socket) -> None:
        """Raises if the data connection has been refused.

        The server would go on waiting for this connection, and we for its reply.
        """
        if data.fileno() >= 0 and (code := data.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)):
            self._control.connection_lost(OSError(code, os.strerror(code)))

    async def _listen(self, mode: str, sockets: ExitStack) -> Opening:
        listener = self._socket(sockets)
        listener.bind((address := self._address("sockname"), 0))
        listener.listen(1)
        port = listener.getsockname()[1]
        if mode == "PORT":
            await self._command(f"PORT {address.replace('.', ',')},{port // 256},{port % 256}")
        else:
            await self._command(f"EPRT |{2 if ':' in address else 1}|{address}|{port}|")

        async def accepted() -> socket.socket:
            return sockets.enter_context(
                (await asyncio.get_running_loop().sock_accept(listener))[0]
            )

        return accepted
