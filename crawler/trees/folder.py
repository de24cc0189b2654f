"""A folder of this machine as a tree."""

import asyncio
import os
import stat
from collections.abc import Callable, Collection
from functools import partial
from typing import TypeVar

from crawler.errors import Fault
from crawler.items import iso_time
from crawler.trees.base import Account, Kind, Listed, Listing, Refused, TreeClient, Write
from crawler.trees.watchdog import Watchdog

T = TypeVar("T")
SYNC_LIST = ".crawler-sync-"  # How the list of a folder that an export keeps in step is named.
_BYTES_A_READ = 4 * 1024 * 1024
# Reading a pipe or a device would never end.
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "dir", stat.S_IFLNK: "link"}


def is_within(path: bytes, folder: bytes) -> bool:
    return (path + b"/").startswith(folder.rstrip(b"/") + b"/")


class FolderClient(TreeClient):
    """Reads nothing outside one folder. Its calls run in threads, since a mount may hang."""

    opens_at_once = 16

    def __init__(self, top: bytes, own_data: Collection[bytes], watchdog: Watchdog) -> None:
        """Keeps below `top`, and out of `own_data`. Those are paths without links in them."""
        super().__init__(Account("file", "", 0, "", ""), watchdog)
        self._top = top.rstrip(b"/")
        self._own_data = own_data

    async def list(self, path: bytes) -> Listing:
        return await _in_thread(partial(self._list, path))

    async def read(self, path: bytes, write: Write, offset: int = 0) -> int | None:
        def start() -> tuple[int, int, bytes]:
            descriptor = self._open(path)
            try:
                return (
                    descriptor,
                    os.fstat(descriptor).st_size,
                    os.pread(descriptor, _BYTES_A_READ, offset),
                )
            except OSError:
                os.close(descriptor)
                raise

        descriptor, size, chunk = await _in_thread(start)
        try:
            while chunk:
                await write(chunk)
                offset += len(chunk)
                more = partial(os.pread, descriptor, _BYTES_A_READ, offset)
                chunk = await _in_thread(more) if offset < size else b""
        finally:
            os.close(descriptor)
        return size

    async def can_read(self, path: bytes, size: int) -> bool:
        await _in_thread(lambda: os.close(self._open(path)))
        return True

    async def size(self, path: bytes) -> int | None:
        facts = await _in_thread(lambda: os.stat(self._real(path)))
        if not stat.S_ISREG(facts.st_mode):
            raise Refused(Fault.NO_SIZE)
        return facts.st_size

    async def modified(self, path: bytes) -> str | None:
        try:
            return iso_time(int((await _in_thread(lambda: os.stat(self._real(path)))).st_mtime))
        except Refused:
            return None

    def _list(self, path: bytes) -> Listing:
        real = self._real(path)
        real_top = os.path.realpath(self._top or b"/")
        entries = []
        with os.scandir(real) as found:
            for entry in found:
                self.watchdog.feed()
                if entry.name.startswith(SYNC_LIST.encode()) and real != real_top:
                    raise Refused(Fault.IGNORED_FOLDER, "`export --sync` writes it")
                if entry.path not in self._own_data and (listed := _listed(entry)):
                    entries.append(listed)
        return Listing(entries, self._top + real.removeprefix(real_top.rstrip(b"/")))

    def _open(self, path: bytes) -> int:
        descriptor = os.open(self._real(path), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise Refused(Fault.NOT_FOUND, status=404)
        return descriptor

    def _real(self, path: bytes) -> bytes:
        if b"\0" in path:
            raise Refused(Fault.NOT_FOUND, status=404)
        real = os.path.realpath(path)
        if not is_within(real, os.path.realpath(self._top or b"/")):
            raise Refused(Fault.IGNORED_FOLDER, "it is a link that leads out of the folder", 403)
        if any(is_within(real, own) for own in self._own_data):
            raise Refused(Fault.IGNORED_FOLDER, "it is the crawl's own data", 403)
        return real


def _listed(entry: os.DirEntry[bytes]) -> Listed | None:
    try:
        facts = entry.stat(follow_symlinks=False)
    except OSError:  # Its own fetch says why.
        return Listed(entry.name, "link")
    if (kind := _KINDS.get(stat.S_IFMT(facts.st_mode))) != "file":
        return kind and Listed(entry.name, kind)
    return Listed(entry.name, kind, facts.st_size, iso_time(int(facts.st_mtime)), exact=True)


async def _in_thread(work: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(work)
    except (FileNotFoundError, NotADirectoryError):
        raise Refused(Fault.NOT_FOUND, status=404) from None
    except PermissionError:
        raise Refused(Fault.DENIED, "permission denied", 403) from None
    except OSError as error:
        raise Refused(Fault.UNREADABLE, error.strerror) from None
