"""One logged-in FTP connection."""

import asyncio
import errno
import os
import re
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from typing import Any

from crawler.errors import Fault, FetchError
from crawler.trees.client import Account, Refused, Route, Write
from crawler.trees.ftp.control import Control
from crawler.trees.watchdog import Watchdog

Opening = Callable[[], Awaitable[socket.socket]]  # Waits for a data connection.
_CROWDED = re.compile(r"too many|maximum|limit|connections|sessions?\b|more than|try again", re.I)
_WRONG_LOGIN = re.compile(r"incorrect|invalid|authentication failed|attempts", re.I)
_FORBIDDEN = re.compile(r"permission|denied|in use|being used", re.I)
_PASSIVE_PORT = re.compile(r"(?:\d+, ?){4}(\d+), ?(\d+)|\|\|\|(\d+)\|")
_ANNOUNCED_SIZE = re.compile(r"\((\d+) bytes\)\.?$")
_LINE_BREAK = re.compile(r"[\r\n\0]")
_CHUNK_BYTES = 256 * 1024


def _refusal(reply: str) -> Refused:
    status = 403 if _FORBIDDEN.search(reply) else 404
    return Refused(Fault.FTP_REFUSAL, reply, status if reply.startswith("550") else 503)


class _Resuming:
    """Stands in for a TLS context, since asyncio has no way to name a session to reuse."""

    def __init__(self, control: ssl.SSLObject) -> None:
        self.wrap_bio = partial(control.context.wrap_bio, session=control.session)


class Connection:
    """Commands, replies and transfers. After a `Refused`, it is still in step with the server."""

    def __init__(self, account: Account, watchdog: Watchdog) -> None:
        self.account, self.watchdog = account, watchdog
        self.has_mlsd = False
        self.announced_size: int | None = None  # What the server said as the last transfer began.
        self._control = Control()
        self._gets_through = False

    async def open(self, route: Route) -> None:
        account, control, loop = self.account, self._control, asyncio.get_running_loop()
        is_implicit, tls = account.scheme == "ftps", dict[str, Any]()
        if is_implicit:
            tls = {"ssl": route.tls_context(), "server_hostname": account.host}
        await loop.create_connection(lambda: control, route.address, account.port, **tls)
        self._family = control.transport.get_extra_info("socket").family
        try:
            await self._reply()
            if account.tls and not is_implicit:
                await self.command("AUTH TLS")
                await control.start_tls(route.tls_context(), account.host)
            user, password = (
                t.encode().decode("latin-1") for t in (account.user, account.password)
            )
            if (await self.command(f"USER {user}")).startswith("3"):
                await self.command(f"PASS {password}")
        except Refused as refusal:
            text = refusal.detail.replace(account.password or "\0", "***")
            # For an account that has worked, a 530 in any language is taken for a limit.
            is_limit = (route.has_worked or _CROWDED.search(text)) and not _WRONG_LOGIN.search(text)
            if text.startswith("530") and is_limit:
                raise FetchError(Fault.FTP_FULL, text) from None
            raise FetchError(Fault.LOGIN_REFUSED, f"FTP login refused: {text}", 401) from None
        await self._negotiate()

    async def _negotiate(self) -> None:
        if self._control.transport.get_extra_info("ssl_object"):
            await self.command("PBSZ 0")
            await self.command("PROT P")
        features = (await self.ask("FEAT") or "").upper()
        self.has_mlsd = "MLST" in features
        if self.has_mlsd and "UNIQUE" in features:
            await self.ask("OPTS MLST type;size;modify;unique;")
        if self.account.encoding == "utf-8" and "UTF8" in features:
            await self.ask("OPTS UTF8 ON")
        await self.command("TYPE I")

    @property
    def is_stale(self) -> bool:
        """Whether the server has spoken or hung up while the connection was idle."""
        return self._control.has_spoken

    def close(self) -> None:
        self._control.close()

    async def command(self, line: str) -> str:
        """The reply, if it is a positive one."""
        if _LINE_BREAK.search(line):
            raise FetchError(Fault.BAD_REQUEST, "FTP cannot send a line break or NUL in a name")
        self._control.send(line)
        return await self._reply()

    async def command_on(self, verb: str, path: bytes) -> str:
        return await _in_any_spelling(self.command, verb, path)

    async def ask(self, verb: str, path: bytes = b"") -> str | None:
        """The reply without its code, or None if the server refuses."""
        try:
            return (await self.command_on(verb, path))[4:]
        except Refused:
            return None

    async def transfer(self, verb: str, write: Write, path: bytes = b"", offset: int = 0) -> str:
        """Pass what the command sends to `write`. Returns the reply that ends it."""
        return await _in_any_spelling(partial(self._transfer, write, offset), verb, path)

    async def _transfer(self, write: Write, offset: int, line: str) -> str:
        with socket.socket(self._family) as endpoint:
            endpoint.setblocking(False)
            ready = await (self._dial if self.account.passive else self._listen)(endpoint)
            if offset:
                await self.command(f"REST {offset}")
            reply = await self.command(line)
            if reply.startswith("2"):  # Some servers confirm the command before they begin.
                reply = await self._reply()
            if not reply.startswith("1"):
                raise FetchError(Fault.FTP_ERROR, reply)
            announced = _ANNOUNCED_SIZE.search(reply)
            self.announced_size = int(announced[1]) if announced and not offset else None
            with await ready() as data:
                await self._receive(data, write)
        try:
            return await self._reply()
        except Refused as refusal:
            raise FetchError(Fault.FTP_ERROR, refusal.detail) from None

    def _address(self, end: str) -> str:
        return str(self._control.transport.get_extra_info(end)[0])

    async def _dial(self, data: socket.socket) -> Opening:
        reply = await self.command("PASV" if self._family == socket.AF_INET else "EPSV")
        if not (found := _PASSIVE_PORT.search(reply)):
            raise FetchError(Fault.FTP_ERROR, reply)
        port = int(found[3] or int(found[1]) * 256 + int(found[2])) & 0xFFFF
        # The advertised address is often a private one, and could be anyone's.
        address = self._address("peername"), port

        async def connected() -> socket.socket:
            if data.connect_ex(address) not in (0, errno.EISCONN):
                await asyncio.get_running_loop().sock_connect(data, address)
            self._gets_through = True
            return data

        # Once data connections are known to get through, the next command need not wait for one.
        if self._gets_through:
            data.connect_ex(address)
            asyncio.get_running_loop().call_later(1, self._check_for_refusal, data)
        else:
            await connected()
        return connected

    def _check_for_refusal(self, data: socket.socket) -> None:
        """The server would go on waiting for this connection, and we for its reply."""
        if data.fileno() >= 0 and (code := data.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)):
            self._control.connection_lost(OSError(code, os.strerror(code)))

    async def _listen(self, listener: socket.socket) -> Opening:
        listener.bind((address := self._address("sockname"), 0))
        listener.listen(1)
        port = listener.getsockname()[1]
        if self._family == socket.AF_INET:
            await self.command(f"PORT {address.replace('.', ',')},{port // 256},{port % 256}")
        else:
            await self.command(f"EPRT |2|{address}|{port}|")

        async def accepted() -> socket.socket:
            return (await asyncio.get_running_loop().sock_accept(listener))[0]

        return accepted

    async def _receive(self, data: socket.socket, write: Write) -> None:
        if control := self._control.transport.get_extra_info("ssl_object"):
            # vsftpd takes no data connection that does not reuse the control connection's session.
            tls: Any = {"ssl": _Resuming(control), "server_hostname": self.account.host}
            reader, writer = await asyncio.open_connection(sock=data.dup(), **tls)
            with closing(writer):
                await self._drain(reader.read, write)
        else:
            await self._drain(partial(asyncio.get_running_loop().sock_recv, data), write)

    async def _drain(self, read: Callable[[int], Awaitable[bytes]], write: Write) -> None:
        while chunk := await read(_CHUNK_BYTES):
            await write(chunk)
            self.watchdog.feed()

    async def _reply(self) -> str:
        reply = await self._control.reply()
        self.watchdog.feed()
        if reply.startswith(("1", "2", "3")):
            return reply
        if reply.startswith("5"):
            raise _refusal(reply)
        is_full = reply.startswith("421")
        raise FetchError(Fault.FTP_FULL if is_full else Fault.FTP_ERROR, reply[:300])


async def _in_any_spelling(send: Callable[[str], Awaitable[str]], verb: str, path: bytes) -> str:
    line = f"{verb} {path.decode('latin-1')}" if path else verb
    try:
        return await send(line)
    except Refused:
        # ProFTPD reads byte FF as a Telnet escape, and other servers refuse it doubled.
        if "\xff" not in line:
            raise
        return await send(line.replace("\xff", "\xff\xff"))
