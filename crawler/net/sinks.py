"""Where bytes go as they arrive."""

import asyncio
import hashlib
from pathlib import Path
from typing import NamedTuple

from crawler.errors import Fault, FetchError, Outage

_BUFFER_BYTES = 512 * 1024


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
        self.size, self.buffer = 0, bytearray()

    def expect(self, size: int) -> None:
        """The server has announced so many bytes."""
        self.limit.check(size)

    async def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self.buffer += chunk
        self.limit.check(self.size)

    async def finish(self) -> bytes:
        """The bytes, unless they are on disk."""
        body, self.buffer, self.modified = bytes(self.buffer), bytearray(), None
        return body


class FileSink(Sink):
    """Goes on to a file once it holds much. Kept after a broken transfer, it lets one resume."""

    def __init__(
        self, path: str, limit: Limit | None = None, in_memory: int = _BUFFER_BYTES
    ) -> None:
        """A body of at most `in_memory` bytes never touches the disk."""
        self.path, self._in_memory = path, in_memory
        self.has_file = False  # Which may hold bytes from before a restart.
        super().__init__(limit)

    def restart(self) -> None:
        super().restart()
        self._written, self._is_large = 0, False
        self._hash = hashlib.sha256()

    @property
    def is_on_disk(self) -> bool:
        return self._written > 0

    @property
    def sha256(self) -> str:
        """Of what is on disk."""
        return self._hash.hexdigest()

    def expect(self, size: int) -> None:
        super().expect(size)
        self._is_large |= size > self._in_memory

    async def write(self, chunk: bytes) -> None:
        await super().write(chunk)
        self._is_large |= self.size > self._in_memory
        if self._is_large and len(self.buffer) >= _BUFFER_BYTES:
            await self.flush()

    async def finish(self) -> bytes:
        if self.is_on_disk:
            await self.flush()
        return await super().finish()

    async def flush(self) -> None:
        self.has_file = True
        try:
            await asyncio.to_thread(self._append, self._written, self.buffer)
        except OSError as error:
            raise Outage(f"cannot write to {Path(self.path).parent}: {error.strerror}") from None
        self._hash.update(self.buffer)
        self._written, self.buffer = self._written + len(self.buffer), bytearray()

    def _append(self, offset: int, data: bytearray) -> None:
        with Path(self.path).open("r+b" if offset else "wb") as file:
            # After a write that failed half way, the file is longer than what was counted.
            file.seek(offset)
            file.write(data)
