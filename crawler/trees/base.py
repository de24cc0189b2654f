"""What a kind of file server must provide. Walking, resuming and pooling are the same for all.

A new kind is a subclass of `TreeClient` and a line in schemes.py. To run the contract suite
against it, add its server to SERVERS in tests/support/trees.py.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from crawler.entries import TreeEntry
from crawler.errors import Fault, FetchError
from crawler.net.route import Route
from crawler.trees.watchdog import Watchdog

Kind = Literal["file", "dir", "link"]
Write = Callable[[bytes], Awaitable[None]]


@dataclass(frozen=True)
class Account:
    """A server and how to log in to it. Connections are pooled by this."""

    scheme: str
    host: str
    port: int
    user: str
    password: str = field(repr=False)
    # On a scheme that does not imply TLS. None takes it for a password, if the server offers it.
    tls: bool | None = None
    passive: bool = True
    encoding: str = "utf-8"  # Of the server's names.
    key: str = field(default="", repr=False)  # The text of a private SSH key.
    known_hosts: str = "~/.ssh/known_hosts"


class Listed(NamedTuple):
    """An entry of a directory."""

    name: bytes
    kind: Kind  # A `link` is tried as a file, and then as a directory.
    size: int | None = None
    modified: str | None = None  # As in 2024-03-05T12:00:00Z.
    exact: bool = False  # Whether `modified` is right to the second. If not, it is asked for.
    unique: str | None = None  # Equal for two names of one directory, such as an inode number.
    rights: bytes | None = None  # Its mode, owner and group, if those say who may read it.

    def as_purpose(self, parents: list[str] | None = None) -> TreeEntry:
        """Returns the purpose of a file's entry."""
        return TreeEntry("file", self.size, self.modified, self.exact, parents)


class Listing(NamedTuple):
    """A directory's entries, without `.` and `..`."""

    entries: list[Listed]
    real_path: bytes | None = None  # If the server says where it is, which shows up links.
    problem: str | None = None  # Why the entries may not be all.


class Opened(NamedTuple):
    """A file as it is now."""

    size: int | None
    modified: str | None
    is_proven: bool = True  # If not, only a download can tell whether it may be read.


class Refused(FetchError):
    """The server said no to one path, and the connection can be used again.

    For a path that is not there, raise `Refused(Fault.NOT_FOUND, status=404)`.
    """


class Elsewhere(FetchError):
    """A path is a link to another server, to which the account's password must not go."""

    def __init__(self, url: str) -> None:
        super().__init__(Fault.REDIRECTS, f"it is a link to {url}")
        self.url = url


class TreeClient(ABC):
    """One connection to one server, used for one call at a time. It must have `list` and `read`.

    Paths are absolute, and are the server's own bytes. A failure is a FetchError or an OSError,
    and after any but `Refused` the connection is closed. A call is ended when it has been silent
    for DOWNLOAD_TIMEOUT: `write` counts as a sign of life, and so does `self.watchdog.feed()`.
    """

    supports_proxy = False  # Whether every connection that it makes is by `route.connect`.
    opens_at_once = 1  # How many calls of `can_read` may run side by side.

    def __init__(self, account: Account, watchdog: Watchdog) -> None:
        self.account = account
        self.watchdog = watchdog

    async def open(self, route: Route, has_worked: bool) -> None:  # noqa: B027
        """Connect, with `route.connect(self.account.port)`, and log in.

        A wrong password is Fault.LOGIN_REFUSED. `has_worked` says that it was right before.
        """

    @abstractmethod
    async def list(self, path: bytes) -> Listing:
        """Lists a directory. `path` ends in a slash. Raises Refused unless it is a directory."""

    @abstractmethod
    async def read(self, path: bytes, write: Write, offset: int = 0) -> int | None:
        """Pass the file to `write` from `offset` on, and return its size if the server says it.

        Raises Refused, before any `write`, if `path` is no file or the server cannot resume.
        """

    async def size(self, path: bytes) -> int | None:
        """Returns a file's size, if the server can tell.

        Raises Refused if it says that there is none.
        """
        return None

    async def modified(self, path: bytes) -> str | None:
        """Returns a file's date, if the server can tell.

        Without, a recrawl downloads every file again.
        """
        return None

    async def dates(self, paths: Sequence[bytes]) -> Sequence[str | None]:
        """Returns what `modified` does, for many files."""
        return [await self.modified(path) for path in paths]

    async def can_read(self, path: bytes, size: int) -> bool:
        """Opens a file, since a right can be withdrawn with no change of size or date.

        Raises Refused if it is closed or missing. Returns False if only a download can tell.
        """

        async def discard(chunk: bytes) -> None:
            self.watchdog.feed()

        try:
            await self.read(path, discard, offset=max(size - 1, 0))
        except Refused as refusal:
            if refusal.status in (403, 404):
                raise
            return refusal.fault is Fault.LOCKED
        return True

    async def open_file(self, path: bytes) -> Opened:
        """Opens a file for a reader and describes it. Raises Refused if it is closed or missing."""
        size = await self.size(path)
        is_proven = size is not None and await self.can_read(path, size)
        return Opened(size, await self.modified(path), is_proven)

    async def can_list(self, path: bytes) -> bool:
        """Whether a reader can list a directory. It may also raise Refused."""
        listing = await self.list(path)
        return bool(listing.entries) or not listing.problem

    async def confirms_absence(self, path: bytes, kind: str | None) -> bool:
        """Whether the path is really gone, on a server whose "not found" may mean "not allowed"."""
        return True

    async def lineage(self, path: bytes) -> tuple[str, ...]:
        """Returns the `unique` values of a directory and of those above it, by which loops are
        seen.
        """
        return ()

    @property
    def is_stale(self) -> bool:
        """Whether the server has spoken or hung up while the connection was idle."""
        return False

    def close(self) -> None:  # noqa: B027
        """Drop the connection at once."""
