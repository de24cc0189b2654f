"""Where bytes go as they arrive."""

import asyncio
import hashlib
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from crawler.errors import Fault, FetchError, Outage

_BUFFER_BYTES = 512 * 1024
_STRETCH_BYTES = 32 * 1024 * 1024
_HASH_OF_NOTHING = hashlib.sha256()  # Only copies of it are fed.


class Limit(NamedTuple):
    """The most bytes that a body may have, and the option or setting behind it. 0 is no limit."""

    size: int = 0
    name: str = ""
    is_default: bool = False

    def check(self, size: int) -> None:
        if 0 < self.size < size:
            raise FetchError(Fault.TOO_LARGE, f"{self.name} ({self.size:,} bytes)")


class Sink:
    """Keeps them in memory, up to a limit."""

    def __init__(self, limit: Limit | None = None) -> None:
        self.limit = limit or Limit()
        self.modified: str | None = None  # Of the file that these bytes came from.
        self.restart()

    def restart(self) -> None:
        self.size = 0
        self.buffer = bytearray()

    def expect(self, size: int) -> None:
        """Notes how many bytes the server has announced."""
        self.limit.check(size)

    async def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self.buffer += chunk
        self.limit.check(self.size)

    @property
    def digest(self) -> bytes:
        """Of all bytes so far."""
        return hashlib.sha256(self.buffer).digest()

    async def finish(self) -> bytes:
        """Returns the bytes, unless they are on disk."""
        body = bytes(self.buffer)
        self.buffer = bytearray()
        self.modified = None
        return body


class FileSink(Sink):
    """Goes on to a file once it holds much. Kept after a broken transfer, it lets one resume."""

    def __init__(
        self,
        path: str,
        limit: Limit | None = None,
        in_memory: int = 0,
        reserve: Callable[[int], Awaitable[None]] | None = None,
    ) -> None:
        """Spools a body to disk.

        A whole body of at most `in_memory` bytes is read back, once `reserve` has returned. So
        hundreds of slow downloads hold little memory, and none waits for another's.
        """
        self.path = path
        self._in_memory = in_memory
        self._reserve = reserve
        self.has_file = False  # Which may hold bytes from before a restart.
        super().__init__(limit)

    def restart(self) -> None:
        super().restart()
        self._written = 0
        self._hash = _HASH_OF_NOTHING

    @property
    def is_on_disk(self) -> bool:
        return self._written > 0

    @property
    def sha256(self) -> str:
        """Of what is on disk."""
        return self._hash.hexdigest()

    @property
    def digest(self) -> bytes:
        (whole := self._hash.copy()).update(self.buffer)
        return whole.digest()

    async def write(self, chunk: bytes) -> None:
        await super().write(chunk)
        if len(self.buffer) >= _BUFFER_BYTES and self.size > _BUFFER_BYTES:
            await self.flush()

    async def finish(self) -> bytes:
        if not self.is_on_disk:
            return await super().finish()
        await self.flush()
        await super().finish()
        if self.size > self._in_memory:
            return b""
        if self._reserve:
            await self._reserve(self.size)
        self._written = 0
        return await asyncio.to_thread(Path(self.path).read_bytes)

    async def flush(self) -> None:
        self.has_file = True
        loop = asyncio.get_running_loop()
        digest = self._hash.copy()
        appending = loop.run_in_executor(None, self._append, self._written, self.buffer)
        digest.update(self.buffer)  # Meanwhile, since each takes about as long as the other.
        try:
            await appending
        except OSError as error:
            raise Outage(f"cannot write to {Path(self.path).parent}: {error.strerror}") from None
        ends_a_stretch = self.size // _STRETCH_BYTES > self._written // _STRETCH_BYTES
        if ends_a_stretch and self.size > self._in_memory:
            loop.run_in_executor(None, _start_writing_out, self.path)
        self._hash, self._written = digest, self._written + len(self.buffer)
        self.buffer = bytearray()

    def _append(self, offset: int, data: bytearray) -> None:
        with Path(self.path).open("r+b" if offset else "wb") as file:
            # After a write that failed half way, the file is longer than what was counted.
            file.seek(offset)
            file.write(data)


class SecondReading(Sink):
    """Keeps nothing, and tells whether a file still begins with the bytes of its first reading."""

    def __init__(self, size: int, digest: bytes) -> None:
        self._first_size = size
        self._first_digest = digest
        super().__init__()

    def restart(self) -> None:
        super().restart()
        self._hash = hashlib.sha256()

    async def write(self, chunk: bytes) -> None:
        self._hash.update(chunk[: max(self._first_size - self.size, 0)])
        self.size += len(chunk)

    @property
    def is_the_same(self) -> bool:
        return self._hash.digest() == self._first_digest


def _start_writing_out(path: str) -> None:
    """Sets the disk to work during the download. Otherwise it would do all in the final fsync."""
    if sys.platform == "linux":
        with suppress(OSError), Path(path).open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
