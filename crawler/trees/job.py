"""Fetching one path from any tree: a directory's entries, or a file that is known to be whole."""

import asyncio
import math
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import Literal, NamedTuple

from crawler.errors import Fault, FetchError
from crawler.items import iso_time
from crawler.net.sinks import SecondReading, Sink
from crawler.trees.base import Listed, Refused, TreeClient

# A larger file comes in parts, and could be rewritten between two of them.
_ONE_READ = 64 * 1024
_SHARE_OPENED = 0.01


def may_be_torn(size: int) -> bool:
    return size > _ONE_READ


def is_too_fresh(modified: str | None, began: float) -> bool:
    """Whether a write during the download would have left this date, in seconds, as it is."""
    return bool(modified and iso_time(int(began)) <= modified <= iso_time(int(time.time())))


class Directory(NamedTuple):
    """What a fetch found at a directory's path."""

    path: bytes  # Where the server says that it is, with a closing slash.
    entries: list[Listed]
    problem: str | None  # Why the entries may not be all.
    lineage: tuple[str, ...] = ()  # See TreeClient.lineage. Empty unless it was asked for.
    fingerprint: str | None = None  # Of its entries, where nothing else can show a loop.
    is_a_loop: bool = False
    unchanged: Mapping[bytes, int] = {}  # By name, the records of the files that need no fetch.


class StoredFile(NamedTuple):
    """A listed file, with the size and the date that its record has."""

    record_id: int
    path: bytes
    listed: Listed
    size: int
    modified: str | None


# Asks the server, and returns those that are as they were stored and can still be read.
AskServer = Callable[[list[StoredFile]], Awaitable[list[StoredFile]]]


class File(NamedTuple):
    """What is known of a file. Its bytes, if it was downloaded, are in the fetch's sink."""

    size: int | None
    modified: str | None
    outcome: Literal["downloaded", "described", "unchanged"] = "described"


@dataclass
class TreeJob:
    """What is wanted from a path, and then the result."""

    path: bytes
    file_type: str | None  # None: try it as a file, then as a directory.
    sink: Sink | None  # None: only ask for size and date.
    listed: File | None = None
    wants_date: bool = False
    known: File | None = None  # Not downloaded if it is still like this.
    max_size: int | None = None  # A larger file is only described.
    wants_lineage: bool = False
    min_size: int = 0  # So is a smaller one.
    is_revisit: bool = False
    # Finds the unchanged files of a directory, while the connection is still at hand.
    compare: Callable[[Directory, AskServer], Awaitable[Directory]] | None = None
    result: Directory | File | None = None

    async def run(self, client: TreeClient) -> Directory | File:
        try:
            self.result = await self._file_or_directory(client)
        except Refused as refusal:
            if self.is_revisit and refusal.status == 404:  # Its record would become `gone`.
                was = (
                    "file" if self.known else "dir" if self.path.endswith(b"/") else self.file_type
                )
                if not await client.confirms_absence(self.path, was):
                    refusal.status = 403
            raise
        return self.result

    def wants(self, size: int) -> bool:
        return self.min_size <= size and (self.max_size is None or size <= self.max_size)

    async def _file_or_directory(self, client: TreeClient) -> Directory | File:
        if self.file_type == "dir" or self.path.endswith(b"/"):
            return await self._directory(client)
        try:
            return await self._file(client)
        except Refused as refusal:
            if self.file_type != "file" or refusal.fault is Fault.NO_SIZE:
                with suppress(Refused):
                    directory = await self._directory(client)
                    if not (self.file_type == "file" and self.known):
                        return directory
                    refusal = Refused(Fault.NOT_FOUND, status=404)  # Its parent lists it anew.
            raise refusal from None

    async def _directory(self, client: TreeClient) -> Directory:
        path = self.path.rstrip(b"/") + b"/"
        listing = await client.list(path)
        lineage = await client.lineage(path) if self.wants_lineage else ()
        real_path = (listing.real_path or path).rstrip(b"/") + b"/"
        directory = Directory(real_path, listing.entries, listing.problem, lineage)
        if not self.compare or real_path != path:
            return directory

        async def ask(files: list[StoredFile]) -> list[StoredFile]:
            client.watchdog.feed()
            found = await unchanged_among(client, files)
            client.watchdog.rest()  # A slow store is not a silent server.
            return found

        client.watchdog.rest()
        try:
            return await self.compare(directory, ask)
        except (FetchError, OSError):  # The listing is good, and each file gets its own fetch.
            client.close()
            await asyncio.sleep(0)  # So that the pool finds it closed.
            return directory

    async def _file(self, client: TreeClient) -> File:
        path = self.path
        sink = self.sink
        began = time.time()
        size, modified, _ = self.listed or File(None, None)
        if self.wants_date or self.known or (sink and (sink.size or may_be_torn(size or 0))):
            modified = await client.modified(path) or modified
        if self.known or (
            size is None and (sink is None or self.max_size is not None or self.min_size)
        ):
            size = await self._size(client)
        is_as_known = self.known and modified and (size, modified) == self.known[:2]
        if is_as_known and await client.can_read(path, size or 0):
            return File(size, modified, "unchanged")
        if sink is None or (size is not None and not self.wants(size)):
            if size is None and self.file_type != "file":
                raise Refused(Fault.NO_SIZE)  # It may be a directory, which is tried next.
            return File(size, modified)

        announced = await _download(client, path, sink, modified)
        is_as_listed = sink.size == (announced if size is None else size)
        if is_as_listed and not may_be_torn(sink.size):
            return File(sink.size, modified, "downloaded")
        # It may have changed since it was listed, or since, so the server is asked again.
        now = None
        modified_now = await client.modified(path) or modified
        if not is_as_listed or modified_now != modified:
            with suppress(Refused):
                now = await client.size(path)
        began_with = size if announced is None else announced
        if now and began_with and began_with <= sink.size < now:
            return File(sink.size, modified, "downloaded")  # A log, as far as it went.
        sizes = (n for n in (now, size, announced) if n is not None)
        if sink.size != (expected := next(sizes, sink.size)):
            raise FetchError(Fault.CUT_FILE, f"{sink.size} of {expected}")
        has_changed = bool(modified and modified_now != modified)
        is_torn = has_changed and is_as_listed
        if (
            not is_torn
            and may_be_torn(sink.size)
            and (has_changed or is_too_fresh(modified, began))
        ):
            await _download(client, path, again := SecondReading(sink.size, sink.digest), None)
            is_torn = not again.is_the_same
        if is_torn:
            sink.restart()
            raise FetchError(Fault.TORN_FILE)
        return File(sink.size, modified_now, "downloaded")

    async def _size(self, client: TreeClient) -> int | None:
        try:
            return await client.size(self.path)
        except Refused:
            if self.sink:
                return None  # Some servers refuse only this, and the download will tell.
            raise


async def unchanged_among(client: TreeClient, files: list[StoredFile]) -> list[StoredFile]:
    """Returns those that have their stored size and date, and can still be read.

    Of the files that are listed with the same rights, a sample stands for all.
    """
    files = [each for each in files if each.listed.size is not None]
    vague = [each.path for each in files if not each.listed.exact]
    dates = dict(zip(vague, await client.dates(vague), strict=True))
    alike = [f for f in files if dates.get(f.path, f.modified) == f.modified]
    by_rights = defaultdict(list)
    for file in alike:
        by_rights[file.listed.rights].append(file)
    to_open = by_rights.pop(None, [])
    readable = []
    for group in by_rights.values():
        sample = random.sample(group, math.ceil(len(group) * _SHARE_OPENED))
        if len(await _readable(client, sample)) == len(sample):
            readable += group
        else:
            to_open += group
    return readable + await _readable(client, to_open)


async def _readable(client: TreeClient, files: list[StoredFile]) -> list[StoredFile]:
    async def opens(file: StoredFile) -> bool:
        with suppress(Refused):
            return await client.can_read(file.path, file.size)
        return False

    answers = []
    for start in range(0, len(files), client.opens_at_once):
        some = files[start : start + client.opens_at_once]
        answers += await asyncio.gather(*map(opens, some))
        client.watchdog.feed()
    return list(compress(files, answers))


async def _download(client: TreeClient, path: bytes, sink: Sink, date: str | None) -> int | None:
    """Goes on where `sink` ends, if its bytes are from the same version of the file."""

    async def write(chunk: bytes) -> None:
        client.watchdog.rest()  # A slow disk is not a silent server.
        await sink.write(chunk)
        client.watchdog.feed()

    if sink.size and date and date == sink.modified:
        with suppress(Refused):  # Not every server can resume.
            return await client.read(path, write, offset=sink.size)
    sink.restart()
    sink.modified = date
    return await client.read(path, write)
