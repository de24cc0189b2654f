"""One logged-in FTP connection."""

import asyncio
import re
import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from crawler.errors import Fault, FetchError
from crawler.net.route import Route
from crawler.trees.base import Account, Refused, Write
from crawler.trees.ftp.control import Control
from crawler.trees.ftp.data import DataConnections
from crawler.trees.watchdog import Watchdog

_CROWDED = re.compile(r"too many|maximum|limit|connections|sessions?\b|more than|try again", re.I)
_WRONG_LOGIN = re.compile(r"incorrect|invalid|authentication failed|attempts", re.I)
_FORBIDDEN = re.compile(r"permission|denied|in use|being used", re.I)
_ANNOUNCED_SIZE = re.compile(r"\(([0-9]{1,19}) bytes\)\.?$")
_LINE_BREAK = re.compile(r"[\r\n\0]")
_FACTS = "type;size;modify;unique;unix.mode;unix.uid;unix.gid;unix.owner;unix.group;"
_COMMANDS_AT_ONCE = 50
_SECOND_REPLY_SECONDS = 1
_GUESTS = ("anonymous", "ftp")
_CHUNK_BYTES = 256 * 1024
# Routers forget a control connection that is idle during a long transfer.
_KEEPALIVE_SECONDS = 30
_LATE_DATA_SECONDS = 5


def _refusal(reply: str) -> Refused:
    status = 403 if _FORBIDDEN.search(reply) else 404
    return Refused(Fault.FTP_REFUSAL, reply, status if reply.startswith("550") else 503)


class _Resuming:
    """Stands in for a TLS context, since asyncio has no way to name a session to reuse."""

    def __init__(self, control: ssl.SSLObject) -> None:
        self.wrap_bio = partial(control.context.wrap_bio, session=control.session)


class Connection:
    """Commands, replies and transfers. After an error reply, it can be used again."""

    def __init__(self, account: Account, watchdog: Watchdog) -> None:
        self.account = account
        self.watchdog = watchdog
        self.has_mlsd = False
        self.announced_size: int | None = None  # What the server said as the last transfer began.
        self._control = Control()
        self._protects_data = False
        self._takes_several: bool | None = None  # Commands at once. None until it was tried.

    async def open(self, route: Route, has_worked: bool) -> None:
        account = self.account
        self._route = route
        if route.proxy and not account.passive:
            raise FetchError(Fault.PROXY, "active FTP cannot go through one (ftp_passive)")
        await self._connect()
        try:
            await self._final_reply()
            if account.scheme != "ftps":
                await self._start_tls()
            user, password = (
                t.encode().decode("latin-1") for t in (account.user, account.password)
            )
            if (await self.command(f"USER {user}")).startswith("3"):
                await self.command(f"PASS {password}")
        except Refused as refusal:
            text = refusal.detail.replace(account.password or "\0", "***")
            # For an account that has worked, a 530 in any language is taken for a limit.
            is_limit = (has_worked or _CROWDED.search(text)) and not _WRONG_LOGIN.search(text)
            if text.startswith("530") and is_limit:
                raise FetchError(Fault.FTP_FULL, text) from None
            raise FetchError(Fault.LOGIN_REFUSED, f"FTP login refused: {text}", 401) from None
        await self._negotiate()
        self._data = DataConnections(self._control, self.command, route, account.passive)

    @property
    def is_stale(self) -> bool:
        """Whether the server has spoken or hung up while the connection was idle."""
        return self._control.has_spoken

    def close(self) -> None:
        self._control.close()

    async def command(self, line: str) -> str:
        """Returns the reply, if it is a positive one."""
        self._send(line)
        return await self._final_reply()

    async def command_on(self, verb: str, path: bytes) -> str:
        return await _in_any_spelling(self.command, verb, path)

    async def ask(self, verb: str, path: bytes = b"") -> str | None:
        """Sends a command that we can do without. Returns its reply without the code, or None."""
        try:
            return (await self.command_on(verb, path))[4:]
        except FetchError as error:
            if error.fault not in (Fault.FTP_REFUSAL, Fault.FTP_ERROR):
                raise
            return None

    async def ask_each(self, verb: str, paths: Sequence[bytes]) -> list[str | None]:
        """Does `ask` for each path. Unless the server loses some, commands go out together."""
        lines = [f"{verb} {path.decode('latin-1')}" for path in paths]
        is_plain = not re.search("[\r\n\0\xff]", "".join(lines))
        if len(lines) < 3 or not (is_plain and await self._can_take_several()):
            return [await self.ask(verb, path) for path in paths]
        replies = []
        for start in range(0, len(lines), _COMMANDS_AT_ONCE):
            some = lines[start : start + _COMMANDS_AT_ONCE]
            self._control.send("\r\n".join(some))
            replies += await self._control.replies(len(some))
            self.watchdog.feed()
        return [reply[4:] if reply.startswith("2") else None for reply in replies]

    async def transfer(self, verb: str, write: Write, path: bytes = b"", offset: int = 0) -> str:
        """Pass what the command sends to `write`. Returns the reply that ends it."""
        return await _in_any_spelling(partial(self._transfer, write, offset), verb, path)

    async def _can_take_several(self) -> bool:
        """Tries two commands at once. Some small servers read only the first of a packet."""
        if self._takes_several is None:
            self._control.send("NOOP\r\nNOOP")
            await self._control.reply()
            try:
                await asyncio.wait_for(self._control.reply(), _SECOND_REPLY_SECONDS)
                self._takes_several = True
            except TimeoutError:
                self._takes_several = False
                self._send("PWD")  # The second reply may only be late.
                while not (await self._reply()).startswith("257"):
                    pass
        return self._takes_several

    async def _connect(self) -> None:
        route = self._route
        tls = dict[str, Any]()
        if self.account.scheme == "ftps":
            tls = {"ssl": route.tls_context, "server_hostname": route.tls_name}
        sock = await route.connect(self.account.port)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name in ("TCP_KEEPIDLE", "TCP_KEEPINTVL"):
            if hasattr(socket, name):  # macOS lacks the first.
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE_SECONDS)
        await asyncio.get_running_loop().create_connection(lambda: self._control, sock=sock, **tls)
        if tls:
            route.check_name(self._control.transport)

    async def _start_tls(self) -> None:
        """Starts TLS if it was asked for, or if a password would otherwise cross in clear."""
        account = self.account
        if account.tls:
            await self.command("AUTH TLS")
        elif (
            account.tls is False
            or account.user.lower() in _GUESTS
            or await self.ask("AUTH TLS") is None
        ):
            return
        else:  # Any certificate is better than none.
            self._route = replace(self._route, verifies=False)
        try:
            await self._control.start_tls(self._route.tls_context, self._route.tls_name)
        except (ssl.SSLError, ConnectionError):
            if account.tls:
                raise
            raise FetchError(Fault.BROKEN_FTP_TLS) from None
        self._route.check_name(self._control.transport)

    async def _negotiate(self) -> None:
        if self._control.transport.get_extra_info("ssl_object"):
            await self.ask("PBSZ 0")
            is_required = self.account.tls or self.account.scheme == "ftps"
            reply = await (self.command if is_required else self.ask)("PROT P")
            self._protects_data = reply is not None
        features = (await self.ask("FEAT") or "").upper()
        self.has_mlsd = "MLST" in features or "MLSD" in features
        if self.has_mlsd and "UNIQUE" in features:
            await self.ask(f"OPTS MLST {_FACTS}")
        if self.account.encoding == "utf-8" and "UTF8" in features:
            await self.ask("OPTS UTF8 ON")
        with suppress(Refused):  # A server that lacks it knows no other type.
            await self.command("TYPE I")

    async def _transfer(self, write: Write, offset: int, line: str) -> str:
        with ExitStack() as sockets:
            ready = await self._data.prepare(sockets)
            if offset and await self.ask(f"REST {offset}") is None:
                raise Refused(Fault.FTP_REFUSAL, "502 it cannot resume")
            self._send(line)
            reply = await self._reply()
            if reply[0] == "2" and reply[:3] != "226":  # It confirms the command, and then begins.
                reply = await self._reply()
            if reply.startswith("3"):
                raise FetchError(Fault.BAD_RESPONSE, reply[:300])
            announced = _ANNOUNCED_SIZE.search(reply)
            self.announced_size = int(announced[1]) if announced and not offset else None
            if reply.startswith("2"):
                # It has sent all already, or had nothing to send and may never open the connection.
                await self._receive_what_has_come(await ready(), write)
                return reply
            data = await ready()
            # A server that gives up may leave the data connection open.
            with self._control.on_error_reply(partial(_stop_reading, data)):
                await self._receive(data, write)
        try:
            return await self._final_reply()
        except Refused as refusal:
            raise FetchError(Fault.FTP_ERROR, refusal.detail) from None

    async def _receive_what_has_come(self, data: socket.socket, write: Write) -> None:
        try:
            async with asyncio.timeout(min(_LATE_DATA_SECONDS, self.watchdog.seconds / 2)):
                first = await asyncio.get_running_loop().sock_recv(data, _CHUNK_BYTES)
        except (TimeoutError, ConnectionError):
            return
        if first:
            await write(first)
            await self._receive(data, write)

    async def _receive(self, data: socket.socket, write: Write) -> None:
        if self._protects_data:
            control = self._control.transport.get_extra_info("ssl_object")
            # vsftpd takes no data connection that does not reuse the control connection's session.
            tls: Any = {"ssl": _Resuming(control), "server_hostname": self._route.tls_name}
            reader, writer = await asyncio.open_connection(sock=data.dup(), **tls)
            with closing(writer):
                self._route.check_name(writer.transport)
                await self._drain(reader.read, write)
        else:
            await self._drain(partial(asyncio.get_running_loop().sock_recv, data), write)

    async def _drain(self, read: Callable[[int], Awaitable[bytes]], write: Write) -> None:
        while chunk := await read(_CHUNK_BYTES):
            await write(chunk)
            self.watchdog.feed()

    def _send(self, line: str) -> None:
        if _LINE_BREAK.search(line):
            raise FetchError(Fault.BAD_REQUEST, "FTP cannot send a line break or NUL in a name")
        self._control.send(line)

    async def _final_reply(self) -> str:
        """Reads past the replies that only say to wait, such as a 120 before the greeting."""
        while (reply := await self._reply()).startswith("1"):
            pass
        return reply

    async def _reply(self) -> str:
        reply = await self._control.reply()
        if not reply.startswith("12"):  # Or a server could say "wait" for ever.
            self.watchdog.feed()
        if reply.startswith(("1", "2", "3")):
            return reply
        if reply.startswith("5"):
            raise _refusal(reply[:300])
        is_full = reply.startswith("421")
        raise FetchError(Fault.FTP_FULL if is_full else Fault.FTP_ERROR, reply[:300])


def _stop_reading(data: socket.socket) -> None:
    with suppress(OSError):
        data.shutdown(socket.SHUT_RD)


async def _in_any_spelling(send: Callable[[str], Awaitable[str]], verb: str, path: bytes) -> str:
    line = f"{verb} {path.decode('latin-1')}" if path else verb
    try:
        return await send(line)
    except Refused:
        # ProFTPD reads byte FF as a Telnet escape, and other servers refuse it doubled.
        if "\xff" not in line:
            raise
        return await send(line.replace("\xff", "\xff\xff"))
