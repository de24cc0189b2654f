"""Fetching one path: a directory's entries, or a file that is known to be whole."""

import ftplib
import re
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from crawler.errors import FetchError, TooManyConnections, Transient
from crawler.ftp import listing
from crawler.ftp.connection import Account, Connection, Refused
from crawler.ftp.pool import Pool
from crawler.ftp.sinks import Sink

MAX_LISTING_BYTES = 64_000_000
# Servers admit to these only in the text of a 226.
_INCOMPLETE = re.compile(r"truncated|failed to open|unable to read", re.I)


class Directory(NamedTuple):
    path: bytes  # Where the server says that it is, with a closing slash.
    entries: list[listing.Listed]
    problem: str | None  # Why the entries may not be all.
    lineage: list[str]  # The `unique` facts of this directory and those above it, if asked for.


class File(NamedTuple):
    size: int | None
    modified: str | None
    outcome: Literal["downloaded", "described", "unchanged"] = "described"


@dataclass
class Fetch:
    pool: Pool
    account: Account
    address: str
    timeout: float
    path: bytes
    file_type: str | None  # None: try it as a file, then as a directory.
    sink: Sink | None  # None: only ask for size and date.
    listed: File = File(None, None)  # noqa: RUF009
    listed_exactly: bool = False
    known: File | None = None  # Not downloaded if it is still like this.
    max_size: int | None = None  # A larger file is only described.
    wants_lineage: bool = False
    _connection: Connection | None = field(default=None, init=False)
    _cancelled: bool = field(default=False, init=False)

    def run(self) -> Directory | File:
        if re.search(rb"[\r\n\0]", self.path):
            raise FetchError("an FTP path cannot hold a line break or NUL")
        if re.search(r"[\r\n]", self.account.user + self.account.password):
            raise FetchError("an FTP user or password cannot hold a line break")
        try:
            return self._run_on(self._connect())
        except ssl.SSLCertVerificationError as error:
            raise FetchError(f"TLS certificate refused: {error.verify_message}") from None
        except EOFError:
            raise ConnectionError("the FTP server closed the connection") from None
        except ftplib.Error as reply:
            kind = TooManyConnections if str(reply).startswith("421") else Transient
            raise kind(f"FTP {reply}") from None

    def cancel(self) -> None:
        self._cancelled = True
        if self._connection:
            self._connection.cancel()

    def _connect(self) -> Connection:
        connection = self.pool.take(self.account, self.timeout)
        while connection.is_stale():
            connection.close()
            connection = self.pool.take(self.account, self.timeout)
        self._connection = connection
        return connection

    def _run_on(self, connection: Connection) -> Directory | File:
        reusable = False
        try:
            if connection.sock is None:
                self.pool.open(connection, self.address)
            if self._cancelled:
                raise ConnectionAbortedError("cancelled")
            result = self._fetch_any_spelling(connection)
            reusable = True
            return result
        except Refused:
            reusable = True
            raise
        finally:
            self._connection = None
            if reusable and not self._cancelled:
                self.pool.give_back(connection)
            else:
                connection.close()

    def _fetch_any_spelling(self, connection: Connection) -> Directory | File:
        name = self.path.decode("latin-1")
        try:
            return self._fetch(connection, name)
        except Refused:
            # ProFTPD reads byte FF as a Telnet escape, and other servers refuse it doubled.
            if "\xff" not in name:
                raise
            return self._fetch(connection, name.replace("\xff", "\xff\xff"))

    def _fetch(self, connection: Connection, name: str) -> Directory | File:
        if self.file_type == "dir" or name.endswith("/"):
            return self._directory(connection, name)
        try:
            return self._file(connection, name)
        except Refused:
            if self.file_type != "file":
                with suppress(Refused):
                    return self._directory(connection, name)
            raise

    def _directory(self, connection: Connection, name: str) -> Directory:
        try:
            connection.voidcmd(f"CWD {name.rstrip('/') + '/'}")
        except ftplib.error_perm as reply:
            raise Refused(reply) from None
        real = (connection.pwd().rstrip("/") + "/").encode("latin-1")
        if b"\xff\xff" not in self.path:
            real = real.replace(b"\xff\xff", b"\xff")  # vsftpd doubles it in its replies.
        data, reply_text = _read_listing(connection)
        entries, unparsed = listing.parse(data, connection.has_mlsd)
        problem = None
        if _INCOMPLETE.search(reply_text):
            problem = f"incomplete listing: {' '.join(reply_text.split())}"
        elif unparsed:
            problem = f"{len(unparsed)} lines of the listing not understood: {unparsed[0][:200]!r}"
        lineage = self._lineage(connection, name) if self.wants_lineage else []
        return Directory(real, entries, problem, lineage)

    def _lineage(self, connection: Connection, name: str) -> list[str]:
        parts = name.rstrip("/").split("/") if connection.has_mlsd else []
        paths = ("/".join(parts[:length]) or "/" for length in range(1, len(parts) + 1))
        replies = (connection.ask(f"MLST {path}") or "" for path in paths)
        return [found[1] for text in replies if (found := re.search(r"(?i)unique=([^;]+)", text))]

    def _file(self, connection: Connection, name: str) -> File:
        size, modified, _ = self.listed
        if not self.listed_exactly or self.known or (self.sink and self.sink.size):
            modified = listing.timestamp(connection.ask(f"MDTM {name}") or "") or modified
        if size is None or self.known:
            size = _size(connection, name)
        if self.known and modified and (size, modified) == self.known[:2]:
            return File(size, modified, "unchanged")
        if self.sink is None or (self.max_size is not None and (size or 0) > self.max_size):
            if size is None:
                raise Refused("550 the server gives no size for it")
            return File(size, modified)

        self._download(connection, name, self.sink, modified)
        # It may have changed since it was listed, so the server is asked again.
        if size is not None and self.sink.size != size:
            now = _size(connection, name)
            if self.sink.size != now:
                raise Transient(f"got {self.sink.size} of {size if now is None else now} bytes")
            modified = listing.timestamp(connection.ask(f"MDTM {name}") or "") or modified
        return File(self.sink.size, modified, "downloaded")

    @staticmethod
    def _download(connection: Connection, name: str, sink: Sink, modified: str | None) -> None:
        if sink.size and modified and modified == sink.modified:
            with suppress(Refused):  # Not every server can resume.
                connection.transfer(f"RETR {name}", sink.write, offset=sink.size)
                return
        sink.restart()
        sink.modified = modified
        connection.transfer(f"RETR {name}", sink.write)
        if not sink.size:
            sink.write(b"")


def _read_listing(connection: Connection) -> tuple[bytes, str]:
    """No command names the directory, because servers would expand wildcards in it."""
    data = bytearray()

    def collect(chunk: bytes) -> None:
        data.extend(chunk)
        if len(data) > MAX_LISTING_BYTES:
            raise FetchError(f"a listing may hold at most {MAX_LISTING_BYTES} bytes")

    try:
        reply = connection.transfer("MLSD" if connection.has_mlsd else "LIST -a", collect)
        if data or connection.has_mlsd:
            return bytes(data), reply
    except (Refused, ftplib.error_temp) as refusal:
        # A server that takes `-a` for a name says 450 or 5xx, or lists nothing.
        if not re.search(r"^FTP 50" if connection.has_mlsd else r"^FTP 5|^450", str(refusal)):
            raise
    connection.has_mlsd = False
    reply = connection.transfer("LIST", collect)
    return bytes(data), reply


def _size(connection: Connection, name: str) -> int | None:
    reply = (connection.ask(f"SIZE {name}") or "").strip()
    return int(reply) if reply.isdecimal() else None
