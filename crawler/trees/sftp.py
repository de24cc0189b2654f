"""SFTP as a tree."""

import asyncio
import logging
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import asyncssh

from crawler.errors import Fault, FetchError
from crawler.items import iso_time
from crawler.net.route import Route
from crawler.trees.base import Account, Kind, Listed, Listing, Refused, TreeClient, Write
from crawler.trees.watchdog import Watchdog

# asyncssh asks for the parts of so much at once, so a distant server is kept busy.
_BYTES_A_READ = 4 * 1024 * 1024
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "dir", stat.S_IFLNK: "link"}
# Processors have instructions for these.
_FAST_CIPHERS = "^aes128-gcm@openssh.com,aes256-gcm@openssh.com"
logging.getLogger("asyncssh").setLevel(logging.WARNING)


class _Witness(asyncssh.SSHClient):
    """asyncssh asks it about a host key that is not among the known ones."""

    offered: asyncssh.SSHKey | None = None
    is_closed = False

    def validate_host_public_key(
        self, host: str, addr: str, port: int, key: asyncssh.SSHKey
    ) -> bool:
        self.offered = key
        return False

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_closed = True


class SftpClient(TreeClient):
    """It uses no key, agent or configuration of the worker's own: any seed could use those."""

    supports_proxy = True
    opens_at_once = 32

    def __init__(self, account: Account, watchdog: Watchdog) -> None:
        super().__init__(account, watchdog)
        self._witness = _Witness()
        self._connection: asyncssh.SSHClientConnection | None = None

    async def open(self, route: Route, has_worked: bool) -> None:
        account = self.account
        if not account.user:
            raise FetchError(Fault.LOGIN_REFUSED, "SFTP needs a user, with a password or ssh_key")
        keys, known = await asyncio.to_thread(lambda: (_keys(account), _known_hosts(account)))
        try:
            with _as_faults():
                self._connection = await asyncssh.connect(
                    account.host,
                    account.port,
                    sock=await route.connect(account.port),
                    client_factory=lambda: self._witness,
                    username=account.user,
                    password=None if _is_a_passphrase(account) else account.password or None,
                    client_keys=keys or None,
                    known_hosts=known,
                    encryption_algs=_FAST_CIPHERS,
                    config=None,
                    agent_path=None,
                    gss_host=None,
                    x509_trusted_certs=None,
                )
                self._sftp = await self._connection.start_sftp_client(path_encoding=None)
        except asyncssh.HostKeyNotVerifiable:
            raise FetchError(Fault.HOST_KEY, self._about_host_key(known)) from None

    async def list(self, path: bytes) -> Listing:
        entries = []
        problem = None
        with _as_faults():
            async for entry in self._sftp.scandir(path):
                self.watchdog.feed()
                name = entry.filename
                facts = entry.attrs
                assert isinstance(name, bytes)
                # Reading a pipe or a device would never end. A missing type is found out.
                kind = _KINDS.get(stat.S_IFMT(facts.permissions or 0) or stat.S_IFLNK)
                if b"/" in name:
                    problem = f"a name holds a slash: {name[:200]!r}"
                elif kind and name not in (b".", b".."):
                    entries.append(Listed(name, kind, facts.size, _date(facts), exact=True))
            real_path = await self._sftp.realpath(path)
        return Listing(entries, real_path if isinstance(real_path, bytes) else None, problem)

    async def read(self, path: bytes, write: Write, offset: int = 0) -> int | None:
        size = await self.size(path)
        with _as_faults():
            async with self._sftp.open(path, "rb", encoding=None) as file:
                while size is None or offset < size:
                    wanted = _BYTES_A_READ if size is None else min(size - offset, _BYTES_A_READ)
                    before = offset
                    early: dict[int, bytes] = {}
                    async for start, part in await file.read_parallel(wanted, offset):
                        self.watchdog.feed()
                        early[start] = part
                        while chunk := early.pop(offset, b""):
                            await write(chunk)
                            offset += len(chunk)
                    if offset == before:
                        break
        return size

    async def size(self, path: bytes) -> int | None:
        with _as_faults():
            facts = await self._sftp.stat(path)
        if not stat.S_ISREG(facts.permissions or stat.S_IFREG):
            raise Refused(Fault.NO_SIZE)
        return facts.size

    async def can_read(self, path: bytes, size: int) -> bool:
        with _as_faults():
            async with self._sftp.open(path, "rb", encoding=None):
                return True

    async def modified(self, path: bytes) -> str | None:
        try:
            with _as_faults():
                return _date(await self._sftp.stat(path))
        except Refused:
            return None

    @property
    def is_stale(self) -> bool:
        return self._witness.is_closed

    def close(self) -> None:
        if self._connection:
            self._connection.abort()

    def _about_host_key(self, known: asyncssh.SSHKnownHosts) -> str:
        host = self.account.host
        port = self.account.port
        file = self.account.known_hosts
        fingerprint = (
            self._witness.offered.get_fingerprint() if self._witness.offered else "revoked"
        )
        trust = f"ssh-keyscan -p {port} {host} >> {file}"
        if any(known.match(host, "", None if port == 22 else port)[:2]):
            name = host if port == 22 else f"'[{host}]:{port}'"
            forget = f"ssh-keygen -f {file} -R {name}"
            return f"has changed to {fingerprint}. If that is right, run: {forget} && {trust}"
        return f"is unknown: {fingerprint}. If that is right, run: {trust}"


def _keys(account: Account) -> list[asyncssh.SSHKey]:
    try:
        return [_import_key(account.key, account.password or None)] if account.key else []
    except (asyncssh.KeyImportError, asyncssh.KeyEncryptionError) as error:
        cause = f"ssh_key must be a private key's text, with any passphrase in password: {error}"
        raise FetchError(Fault.LOGIN_REFUSED, cause) from None


def _import_key(text: str, passphrase: str | None) -> asyncssh.SSHKey:
    text = text.replace("\\n", "\n").replace("\r", "").strip() + "\n"
    return asyncssh.import_private_key(text, passphrase)


def _is_a_passphrase(account: Account) -> bool:
    """Whether the password opens the key, and so is no server's business."""
    try:
        return bool(account.key) and not _import_key(account.key, None)
    except asyncssh.KeyImportError:
        return True


def _known_hosts(account: Account) -> asyncssh.SSHKnownHosts:
    path = Path(account.known_hosts).expanduser()
    known = asyncssh.import_known_hosts("")
    try:
        text = path.read_text("utf-8-sig", "replace") if path.exists() else ""
    except OSError as error:
        raise FetchError(Fault.HOST_KEY, f"cannot be looked up in {path}: {error}") from None
    for line in text.splitlines():
        with suppress(ValueError):  # OpenSSH passes over a broken line too.
            known.load(" ".join(line.split()[: 3 + line.lstrip().startswith("@")]))  # No comment.
    return known


def _date(facts: asyncssh.SFTPAttrs) -> str | None:
    return None if facts.mtime is None else iso_time(facts.mtime)


@contextmanager
def _as_faults() -> Iterator[None]:
    try:
        yield
    except (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath, asyncssh.SFTPNotADirectory):
        raise Refused(Fault.NOT_FOUND, status=404) from None
    except asyncssh.SFTPPermissionDenied:
        raise Refused(Fault.DENIED, "permission denied", 403) from None
    except (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection, asyncssh.ConnectionLost):
        raise FetchError(Fault.CONNECTION_LOST) from None
    except asyncssh.SFTPError as error:
        raise Refused(Fault.DENIED, error.reason) from None
    except asyncssh.PermissionDenied:
        raise FetchError(
            Fault.LOGIN_REFUSED, "SFTP login refused: check user, password and ssh_key", 401
        ) from None
    except asyncssh.HostKeyNotVerifiable:
        raise
    except asyncssh.Error as error:
        raise FetchError(Fault.UNREACHABLE, error.reason) from None
