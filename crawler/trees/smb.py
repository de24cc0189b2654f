"""A Windows or Samba share as a tree, over SMB 2 and 3. A path's first step is the share."""

import asyncio
import logging
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import smbclient
from smbprotocol import exceptions
from smbprotocol.connection import Connection
from smbprotocol.header import NtStatus
from spnego.exceptions import SpnegoError

from crawler import urls
from crawler.errors import Fault, FetchError
from crawler.items import iso_time
from crawler.net import names
from crawler.net.route import Route
from crawler.trees.base import (
    Account,
    Elsewhere,
    Listed,
    Listing,
    Opened,
    Refused,
    TreeClient,
    Write,
)
from crawler.trees.watchdog import Watchdog

T = TypeVar("T")
_BYTES_A_READ = 4 * 1024 * 1024
_DIRECTORY = 0x10
_MISSING = (
    *(NtStatus.STATUS_OBJECT_NAME_NOT_FOUND, NtStatus.STATUS_OBJECT_PATH_NOT_FOUND),
    *(NtStatus.STATUS_BAD_NETWORK_NAME, NtStatus.STATUS_NOT_FOUND, NtStatus.STATUS_NOT_A_DIRECTORY),
    NtStatus.STATUS_FILE_IS_A_DIRECTORY,
)
_FULL = (
    NtStatus.STATUS_INSUFFICIENT_RESOURCES,
    NtStatus.STATUS_REQUEST_NOT_ACCEPTED,
    NtStatus.STATUS_INSUFF_SERVER_RESOURCES,
)
_SESSION_ENDED = (NtStatus.STATUS_USER_SESSION_DELETED, NtStatus.STATUS_NETWORK_NAME_DELETED)
for _name in ("smbprotocol", "smbclient", "spnego"):
    logging.getLogger(_name).setLevel(logging.ERROR)
# A guest has no key to check a dialect by.
smbclient.ClientConfig(require_secure_negotiate=False)


class _OtherServer(Exception):
    """A DFS link leads there."""


class _OneConnection:
    """Stands in for smbclient's cache, which would otherwise log in wherever a DFS link leads."""

    def __init__(self) -> None:
        self.connection: Any = None
        self.names: set[str] = set()  # Of its server.

    def get(self, key: str, _: None = None) -> Any:
        if key.rpartition(":")[0] not in self.names:
            raise _OtherServer(key.rpartition(":")[0])
        if not self.connection.transport.connected:
            raise exceptions.SMBConnectionClosed
        return self.connection


class SmbClient(TreeClient):
    """smbprotocol blocks, so each connection has a thread."""

    def __init__(self, account: Account, watchdog: Watchdog) -> None:
        super().__init__(account, watchdog)
        self._thread = ThreadPoolExecutor(1, "smb")
        self._cache = _OneConnection()
        self._login = {
            "username": account.user or "guest",
            "password": account.password,
            "port": account.port,
            "connection_cache": self._cache,
        }

    async def open(self, route: Route, has_worked: bool) -> None:
        self._server = (route.addresses or await names.look_up(route.host))[0]
        how = {"auth_protocol": "ntlm", "require_signing": bool(self.account.user)}
        host = route.host.lower()
        self._cache.names = {
            self._server.lower(),
            host,
            host if ":" in host or host[-1].isdigit() else host.partition(".")[0],
        }
        # Samba hands all connections of one client id to one process, in which their logins race.
        connection = self._cache.connection = Connection(
            uuid.uuid4(), self._server, self.account.port, require_signing=bool(self.account.user)
        )
        try:
            await self._run(
                partial(connection.connect, timeout=route.connect_timeout or self.watchdog.seconds)
            )
            await self._run(partial(smbclient.register_session, self._server, **self._login, **how))
        except Refused as refusal:
            who = (
                "check user and password" if self.account.user else "it takes no guests: give user"
            )
            raise FetchError(
                Fault.LOGIN_REFUSED, f"SMB login refused: {who} ({refusal.detail})", 401
            ) from None

    async def list(self, path: bytes) -> Listing:
        def entries() -> Any:
            for entry in smbclient.scandir(self._unc(path), **self._login):
                self.watchdog.feed()
                yield _listed(entry.smb_info)

        return Listing(await self._run(lambda: [*entries()]))

    async def read(self, path: bytes, write: Write, offset: int = 0) -> int | None:
        def start() -> tuple[Any, int, bytes]:
            # Others may go on writing, renaming and deleting it.
            file = smbclient.open_file(self._unc(path), "rb", 0, share_access="rwd", **self._login)
            size = file.fd.end_of_file
            file.seek(offset)
            return file, size, more(file)

        def more(file: Any) -> bytes:
            chunk = file.read(min(_BYTES_A_READ, file.fd.end_of_file - file.tell())) or b""
            if not chunk or file.tell() >= file.fd.end_of_file:
                file.close()
            return bytes(chunk)

        file, size, chunk = await self._run(start)
        while not file.closed:  # The next part comes while this one is written.
            following = asyncio.ensure_future(self._run(partial(more, file)))
            try:
                await write(chunk)
            except BaseException:
                following.cancel()
                raise
            chunk = await following
        if chunk:
            await write(chunk)
        return size

    async def size(self, path: bytes) -> int | None:
        facts = await self._stat(path)
        if facts.st_file_attributes & _DIRECTORY:
            raise Refused(Fault.NO_SIZE)
        return int(facts.st_size)

    async def can_read(self, path: bytes, size: int) -> bool:
        try:
            await self._open_and_close(path, "file")
        except Refused as refusal:
            if refusal.fault is not Fault.LOCKED:
                raise
        return True

    async def open_file(self, path: bytes) -> Opened:
        try:
            return await self._open_and_close(path, "file")
        except Refused as refusal:
            if refusal.fault is not Fault.LOCKED:
                raise
        return Opened(await self.size(path), await self.modified(path))

    async def can_list(self, path: bytes) -> bool:
        await self._open_and_close(path, "dir")
        return True

    async def modified(self, path: bytes) -> str | None:
        with suppress(Refused):
            return iso_time((await self._stat(path)).st_mtime_ns // 10**9)
        return None

    async def lineage(self, path: bytes) -> tuple[str, ...]:
        steps = path.strip(b"/").split(b"/")
        found = []
        for length in range(1, len(steps) + 1):
            with suppress(Refused):
                found.append((await self._stat(b"/" + b"/".join(steps[:length]))).st_ino)
        return tuple(map(str, filter(None, found)))

    @property
    def is_stale(self) -> bool:
        return not self._cache.connection.transport.connected

    def close(self) -> None:
        if transport := getattr(self._cache.connection, "transport", None):
            with suppress(OSError):
                transport.close()  # This ends a call that is waiting, too.
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _open_and_close(self, path: bytes, kind: str) -> Opened:
        def work() -> Opened:
            unc = self._unc(path)
            with smbclient.open_file(
                unc, "rb", 0, share_access="rwd", file_type=kind, **self._login
            ) as file:
                return Opened(file.fd.end_of_file, _date(file.fd.last_write_time))

        return await self._run(work)

    async def _stat(self, path: bytes) -> Any:
        return await self._run(partial(smbclient.stat, self._unc(path), **self._login))

    def _unc(self, path: bytes) -> str:
        if not path.strip(b"/"):
            raise Refused(Fault.BAD_REQUEST, "name a share, as in smb://server/share/")
        self._path = path
        return "\\".join(["\\", self._server, *path.decode(errors="replace").strip("/").split("/")])

    def _target_on(self, server: str) -> str:
        """Returns the URL to which a DFS link has led the last path."""
        steps = [self._server, *self._path.decode(errors="replace").strip("/").split("/")]
        link = smbclient.ClientConfig().lookup_referral(steps)
        target = link.target_hint.target_path.strip("\\").split("\\")[1:] if link else []
        rest = steps[len(link.dfs_path.strip("\\").split("\\")) :] if link else []
        path = "/".join(["", *target, *rest]).encode() + (
            b"/" if self._path.endswith(b"/") else b""
        )
        return urls.tree_url(f"smb://{quote(server)}/", path)

    async def _run(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except (exceptions.SMBOSError, exceptions.SMBResponseException) as error:
            raise _fault_of(getattr(error, "ntstatus", None) or error.status) from None
        except (exceptions.SMBAuthenticationError, SpnegoError) as error:
            raise Refused(Fault.DENIED, error) from None
        except exceptions.SMBConnectionClosed:
            raise FetchError(Fault.CONNECTION_LOST) from None
        except _OtherServer as other:
            raise Elsewhere(self._target_on(str(other))) from None
        except exceptions.SMBException as error:
            if "authenticated as a guest" in str(error):  # So `map to guest` says "no such user".
                raise Refused(Fault.DENIED, "it takes this user for a guest") from None
            raise FetchError(Fault.UNREACHABLE, error) from None
        except ValueError as error:  # So it reports a socket that does not connect.
            raise error.__cause__ or error from None


def _listed(facts: Any) -> Listed:
    name = facts.file_name.encode(errors="replace")
    if facts.file_attributes & _DIRECTORY:
        return Listed(name, "dir", unique=str(facts.file_id) if facts.file_id else None)
    return Listed(name, "file", facts.end_of_file, _date(facts.last_write_time), exact=True)


def _date(moment: datetime) -> str:
    return iso_time(int(moment.replace(tzinfo=UTC).timestamp()))


def _fault_of(status: int) -> FetchError:
    words = next((n for n, value in vars(NtStatus).items() if value == status), hex(status))
    if status in _MISSING:
        return Refused(Fault.NOT_FOUND, status=404)
    if status in _FULL:
        return FetchError(Fault.SERVER_FULL, words)
    if status in _SESSION_ENDED:
        return FetchError(Fault.CONNECTION_LOST)
    if status == NtStatus.STATUS_SHARING_VIOLATION:
        return Refused(Fault.LOCKED)
    return Refused(Fault.DENIED, words, 403)
