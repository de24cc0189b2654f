"""The readers' connections: a few to each server, however many readers there are."""

import asyncio
import ssl
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from enum import StrEnum
from typing import Any, Self, TypeVar

from crawler.errors import CrawlerError, Fault, FetchError, HostEffect, Outage
from crawler.net.route import ConnectTimeout
from crawler.rights.connection import Connection, Found, Login
from crawler.rights.trees import TreeConnection
from crawler.rights.web import WebConnection
from crawler.schemes import scheme_of
from crawler.store.sight import Guarded

CONNECTIONS_A_SERVER = 4
_IDLE_SECONDS = 5
_AWAY_SECONDS = 3  # For so long, other readers do not wait for a server that has not answered.
_TURN_SECONDS = 1  # Then other readers get the connection.
_LONGEST_CALL_SECONDS = 15
_FAILURES = (FetchError, Outage, OSError)
T = TypeVar("T")


class Trouble(StrEnum):
    """Why a server cannot be asked, as a reader is told."""

    AWAY = "does not answer"
    BUSY = "is busy"
    UNTRUSTED = "cannot be reached safely"
    REFUSED = "has refused the name or the password"


class ServerTrouble(CrawlerError):
    """A server cannot be asked as this reader."""

    def __init__(self, server: str, trouble: Trouble, may_have_counted: bool = False) -> None:
        super().__init__(f"{server} {trouble}")
        self.trouble = trouble
        self.may_have_counted = may_have_counted  # As a wrong password.


class _Connections:
    """Those to one server."""

    def __init__(self) -> None:
        self.turns = asyncio.Semaphore(CONNECTIONS_A_SERVER)
        self.in_use = 0
        self.idle: dict[Login, Connection] = {}
        self.silent_until = 0.0


class Pool:
    """Has an event loop of its own, to which any thread gives work with `run`."""

    def __init__(self, warn: Callable[[str], None], tidy: Callable[[], None]) -> None:
        """Starts nothing yet. `tidy` is called on its loop every second."""
        self._warn = warn
        self._tidy = tidy
        self._servers = defaultdict[str, _Connections](_Connections)
        self._warnings: dict[str, str] = {}
        self._loop = asyncio.new_event_loop()
        self._is_stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._serve, name="rights", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._loop.call_soon_threadsafe(self._is_stopping.set)
        self._thread.join()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def look_at(self, login: Login, records: Sequence[Guarded]) -> list[Found | None]:
        """Opens the first few records as a reader. Without any, it only makes sure of the login."""
        found = []
        try:
            async with self._connection(login) as connection:
                deadline = time.monotonic() + _TURN_SECONDS
                for record in records:
                    found.append(await connection.look_at(record))
                    if time.monotonic() > deadline:
                        break
                return found
        except _FAILURES as error:
            trouble = _trouble_of(error)
            url = login.server.url
            cause = f"Readers cannot be checked on {url}: {str(error) or 'it is silent'}"
            if trouble is not Trouble.REFUSED and self._warnings.get(url) != cause:
                self._warn(cause)
                self._warnings[url] = cause
            raise ServerTrouble(url, trouble, _may_have_counted(error)) from None

    @asynccontextmanager
    async def _connection(self, login: Login) -> AsyncIterator[Connection]:
        own = self._servers[login.server.url]
        async with login.shared.turn, own.turns:
            if login.shared.is_refused:
                raise ServerTrouble(login.server.url, Trouble.REFUSED)
            if time.monotonic() < own.silent_until:
                raise ServerTrouble(login.server.url, Trouble.AWAY)
            connection = own.idle.pop(login, None)
            own.in_use += 1
            try:
                async with asyncio.timeout(_LONGEST_CALL_SECONDS):
                    is_fresh = connection and connection.opened_at >= login.fresh_since
                    if not (connection and is_fresh and await connection.is_alive()):
                        if connection:
                            connection.close()
                        await self._open(own, connection := _connection_for(login))
                    yield connection
            except BaseException as error:
                if _trouble_of(error) is Trouble.REFUSED:
                    login.shared.is_refused = True
                if connection:
                    connection.close()
                raise
            finally:
                own.in_use -= 1
            connection.used_at = time.monotonic()
            own.idle[login] = connection

    async def _open(self, own: _Connections, connection: Connection) -> None:
        if own.in_use + len(own.idle) > CONNECTIONS_A_SERVER:
            own.idle.pop(next(iter(own.idle))).close()
        try:
            await connection.open()
        except TimeoutError:
            own.silent_until = time.monotonic() + _AWAY_SECONDS
            raise

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._tidy_until_stopped())

    async def _tidy_until_stopped(self) -> None:
        stopped = asyncio.ensure_future(self._is_stopping.wait())
        while not stopped.done():
            await asyncio.wait([stopped], timeout=1)
            self._tidy()
            for own in self._servers.values():
                for login, connection in list(own.idle.items()):
                    if stopped.done() or time.monotonic() > connection.used_at + _IDLE_SECONDS:
                        own.idle.pop(login).close()


def _connection_for(login: Login) -> Connection:
    return (WebConnection if scheme_of(login.server.url).http_scheme else TreeConnection)(login)


def _trouble_of(error: BaseException) -> Trouble:
    fault = error.fault if isinstance(error, FetchError) else None
    if fault is Fault.LOGIN_REFUSED:
        return Trouble.REFUSED
    if fault in (Fault.HOST_KEY, Fault.CERTIFICATE, Fault.BROKEN_FTP_TLS):
        return Trouble.UNTRUSTED
    if fault is Fault.HTTP_BUSY or (fault and fault.host is HostEffect.FEWER_SLOTS):
        return Trouble.BUSY
    return Trouble.UNTRUSTED if isinstance(error, ssl.SSLError) else Trouble.AWAY


def _may_have_counted(error: BaseException) -> bool:
    """Whether the server may have had the password by then."""
    if isinstance(error, FetchError):
        return error.fault in (Fault.LOGIN_REFUSED, Fault.CONNECTION_LOST, Fault.HTTP_ERROR)
    is_silence = isinstance(error, TimeoutError) and not isinstance(error, ConnectTimeout)
    return is_silence or isinstance(error, ConnectionResetError)
