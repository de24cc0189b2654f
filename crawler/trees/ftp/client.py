"""FTP as a tree: which commands list a directory, read a file and describe it."""

import re

from crawler.errors import Fault, FetchError
from crawler.trees.client import Account, Listing, Refused, Route, TreeClient, Write
from crawler.trees.ftp import listing
from crawler.trees.ftp.connection import Connection
from crawler.trees.sinks import Sink
from crawler.trees.watchdog import Watchdog

MAX_LISTING_BYTES = 64_000_000
# Servers admit to these only in the text of a 226.
_INCOMPLETE = re.compile(r"truncated|failed to open|unable to read", re.I)


class FtpClient(TreeClient):
    """Works with servers that lack MLSD, SIZE or MDTM, and with any bytes in a name."""

    def __init__(self, account: Account, watchdog: Watchdog) -> None:
        super().__init__(account, watchdog)
        self._connection = Connection(account, watchdog)

    async def open(self, route: Route) -> None:
        await self._connection.open(route)

    async def list(self, path: bytes) -> Listing:
        await self._connection.command_on("CWD", path)
        quoted = re.search(r'"(/.*)"', await self._connection.ask("PWD") or "")
        real_path = quoted[1].replace('""', '"').encode("latin-1") if quoted else path
        if b"\xff\xff" not in path:
            real_path = real_path.replace(b"\xff\xff", b"\xff")  # vsftpd doubles it in its replies.
        data, reply = await self._read_listing()
        entries, unparsed = listing.parse(data, self._connection.has_mlsd)
        problem = None
        if _INCOMPLETE.search(reply):
            problem = " ".join(reply.split())
        elif unparsed:
            problem = f"{len(unparsed)} lines not understood, such as {unparsed[0][:200]!r}"
        return Listing(entries, real_path, problem)

    async def read(self, path: bytes, write: Write, offset: int = 0) -> int | None:
        await self._connection.transfer("RETR", write, path, offset)
        return self._connection.announced_size

    async def size(self, path: bytes) -> int | None:
        try:
            reply = (await self._connection.command_on("SIZE", path))[4:].strip()
        except Refused as refusal:
            if refusal.detail.startswith("550"):
                raise
            return None  # It does not know the command.
        return int(reply) if reply.isdecimal() else None

    async def modified(self, path: bytes) -> str | None:
        return listing.timestamp(await self._connection.ask("MDTM", path) or "")

    async def lineage(self, path: bytes) -> tuple[str, ...]:
        if not self._connection.has_mlsd:
            return ()
        parts = path.rstrip(b"/").split(b"/")
        paths = (b"/".join(parts[:length]) or b"/" for length in range(1, len(parts) + 1))
        replies = [await self._connection.ask("MLST", above) or "" for above in paths]
        return tuple(fact[1] for text in replies if (fact := re.search("(?i)unique=([^;]+)", text)))

    @property
    def is_stale(self) -> bool:
        return self._connection.is_stale

    def close(self) -> None:
        self._connection.close()

    async def _read_listing(self) -> tuple[bytes, str]:
        """No command names the directory, because servers would expand wildcards in it."""
        connection, sink = self._connection, Sink(MAX_LISTING_BYTES, "the limit for a listing")
        command = "MLSD" if connection.has_mlsd else "LIST -a"
        try:
            reply = await connection.transfer(command, sink.write)
            if sink.size or connection.has_mlsd:
                return bytes(sink.buffer), reply
        except FetchError as error:
            # A server that takes `-a` for a name says 450 or 5xx, or lists nothing.
            codes = ("50",) if connection.has_mlsd else ("5", "450")
            is_reply = isinstance(error, Refused) or error.fault is Fault.FTP_ERROR
            if sink.size or not (is_reply and error.detail.startswith(codes)):
                raise
        connection.has_mlsd = False
        reply = await connection.transfer("LIST", sink.write)
        return bytes(sink.buffer), reply
