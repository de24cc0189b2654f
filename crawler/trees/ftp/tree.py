"""FTP as a tree: which commands list a directory, read a file and describe it."""

import re
from collections.abc import Sequence

from crawler.errors import Fault, FetchError
from crawler.net.route import Route
from crawler.net.sinks import Limit, Sink
from crawler.trees.base import Account, Kind, Listed, Listing, Refused, TreeClient, Write
from crawler.trees.ftp import listing
from crawler.trees.ftp.connection import Connection
from crawler.trees.watchdog import Watchdog

_LISTING_LIMIT = Limit(64_000_000, "the limit for a listing")
# From the best to the plainest. None names the directory, as servers would expand wildcards in it.
_LIST_COMMANDS = ("MLSD", "LIST -a", "LIST")
# Servers admit to these only in the text of a 226.
_INCOMPLETE = re.compile(r"truncated|failed to open|unable to read", re.I)
_EMPTY_WORDS = re.compile(
    "no files|no such file|not found|is empty|no data|no members"
    "|нет файлов|не найден|пуст|没有文件|找不到|为空"
)
# A data connection that failed says nothing against the command.
_CONNECTION_CODES = ("425", "426")


class FtpClient(TreeClient):
    """Works with servers that lack MLSD, SIZE or MDTM, and with any bytes in a name."""

    supports_proxy = True

    def __init__(self, account: Account, watchdog: Watchdog) -> None:
        super().__init__(account, watchdog)
        self._connection = Connection(account, watchdog)
        # The last directory that `confirms_absence` has listed, and its entries if they are all.
        self._names_in: tuple[bytes | None, dict[bytes, Kind] | None] = None, None

    async def open(self, route: Route, has_worked: bool) -> None:
        await self._connection.open(route, has_worked)
        self._commands = _LIST_COMMANDS[0 if self._connection.has_mlsd else 1 :]

    async def list(self, path: bytes) -> Listing:
        await self._connection.command_on("CWD", path)
        quoted = re.search(r'"(/.*)"', await self._connection.ask("PWD") or "")
        real_path = quoted[1].replace('""', '"').encode("latin-1") if quoted else path
        if b"\xff\xff" not in path:
            real_path = real_path.replace(b"\xff\xff", b"\xff")  # vsftpd doubles it in its replies.
        (entries, unparsed), reply = await self._read_listing()
        if unparsed and (names := await self._names()):
            names -= {entry.name for entry in entries}
            entries = entries + [Listed(name, "link") for name in sorted(names)]
            unparsed = []
        elif unparsed:
            guessed, unparsed = listing.guess(unparsed)
            entries += guessed
        problem = None
        if _admits_a_gap(reply, real_path):
            problem = " ".join(reply.split())
        elif unparsed:
            problem = f"{len(unparsed)} lines not understood, such as {unparsed[0][:200]!r}"
        return Listing(entries, real_path, problem)

    async def read(self, path: bytes, write: Write, offset: int = 0) -> int | None:
        await self._connection.transfer("RETR", write, path, offset)
        return self._connection.announced_size

    async def size(self, path: bytes) -> int | None:
        try:
            reply = await self._connection.command_on("SIZE", path)
        except FetchError as error:
            if error.detail.startswith("550") or error.fault not in (
                Fault.FTP_REFUSAL,
                Fault.FTP_ERROR,
            ):
                raise
            return None  # It does not know the command.
        return int(found[1]) if (found := re.fullmatch(r"\d+ +([0-9]{1,19})\s*", reply)) else None

    async def modified(self, path: bytes) -> str | None:
        return listing.timestamp(await self._connection.ask("MDTM", path) or "")

    async def dates(self, paths: Sequence[bytes]) -> Sequence[str | None]:
        replies = await self._connection.ask_each("MDTM", paths)
        return [reply and listing.timestamp(reply) for reply in replies]

    async def confirms_absence(self, path: bytes, kind: str | None) -> bool:
        """Whether the path is gone, and not only closed.

        550 is FTP's word for both, so the nearest directory above that can be listed decides.
        """
        parent, _, name = path.rstrip(b"/").rpartition(b"/")
        if not name:
            return False
        if self._names_in[0] != parent:
            try:
                above = await self.list(parent + b"/")
            except Refused as refusal:
                return refusal.status == 404 and await self.confirms_absence(parent, "dir")
            kinds = {entry.name: entry.kind for entry in above.entries}
            self._names_in = parent, None if above.problem else kinds
        if (known := self._names_in[1]) is None:
            return False
        # A directory may have taken a file's name, or a file a directory's.
        return name not in known or {known[name], kind} == {"file", "dir"}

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

    async def _read_listing(self) -> tuple[listing.Parsed, str]:
        """Returns what the first command that works has sent, and the reply that ended it."""
        refusal = None
        for number, command in enumerate(self._commands):
            sink = Sink(_LISTING_LIMIT)
            is_last = command == self._commands[-1]
            try:
                reply = await self._connection.transfer(command, sink.write)
            except FetchError as error:
                is_empty = self._says_empty(error.detail)
                reply = ""
                if sink.size or not _is_no(error) or (is_last and not is_empty):
                    raise
                if command == "MLSD" and error.detail.startswith("550") and not is_empty:
                    refusal = error
            parsed = listing.parse(bytes(sink.buffer), command == "MLSD")
            if parsed.entries:
                self._commands = self._commands[number:]
            # A server that takes `-a` for a name refuses it, lists nothing, or lists an error.
            if parsed.entries or (reply and command == "MLSD"):
                return parsed, reply
        if refusal and not parsed.unparsed:  # To LIST, an unreadable directory often looks empty.
            raise refusal
        return parsed, reply

    def _says_empty(self, reply: str) -> bool:
        """Whether the reply means an empty directory.

        After CWD has entered a directory, "not found" can only mean that it holds nothing.
        """
        text = reply.encode("latin-1").decode(self.account.encoding, "replace").lower()
        return text.startswith(("450", "550")) and bool(_EMPTY_WORDS.search(text))

    async def _names(self) -> set[bytes]:
        """Returns what NLST says: the one listing that has no dialects."""
        sink = Sink(_LISTING_LIMIT)
        try:
            await self._connection.transfer("NLST", sink.write)
        except FetchError as error:
            if sink.size or not _is_no(error):
                raise
        names = (
            line.rstrip(b"/").rpartition(b"/")[2] for line in listing.lines(bytes(sink.buffer))
        )
        return set(names) - {b"", b".", b".."}


def _admits_a_gap(reply: str, path: bytes) -> bool:
    """Whether the reply says that the listing is incomplete.

    Some servers repeat the directory's name in their reply, and that may hold any word.
    """
    without_path = reply.replace(path.decode("latin-1").rstrip("/") or "\0", "")
    return bool(_INCOMPLETE.search(re.sub(r'".*"', "", without_path)))


def _is_no(error: FetchError) -> bool:
    is_reply = error.fault in (Fault.FTP_REFUSAL, Fault.FTP_ERROR)
    return is_reply and not error.detail.startswith(_CONNECTION_CODES)
