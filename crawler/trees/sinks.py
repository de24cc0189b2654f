"""Where bytes go as they arrive."""

import asyncio
import hashlib
from pathlib import Path

from crawler.errors import Fault, FetchError, Outage

_BUFFER_BYTES = 512 * 1024


class Sink:
    """Keeps them in memory, up to a limit."""

    def __init__(self, limit: int = 0, limit_name: str = "") -> None:
        self._limit, self._limit_name = limit, limit_name
        self.modified: str | None = None  # Of the file that these bytes came from.
        self.restart()

    def restart(self) -> None:
        self.size, self.buffer = 0, bytearray()

    async def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self.buffer += chunk
        if 0 < self._limit < self.size:
            raise FetchError(Fault.TOO_LARGE, f"{self._limit_name} ({self._limit} bytes)")


class FileSink(Sink):
    """Goes on to a file once it holds much. Kept after a broken transfer, it lets one resume."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self.path = path

    def restart(self) -> None:
        super().restart()
        self.sha256 = hashlib.sha256()

    @property
    def is_on_disk(self) -> bool:
        return len(self.buffer) < self.size

    async def write(self, chunk: bytes) -> None:
        await super().write(chunk)
        self.sha256.update(chunk)
        if len(self.buffer) >= _BUFFER_BYTES:
            await self.flush()

    async def flush(self) -> None:
        try:
            await asyncio.to_thread(self._append)
        except OSError as error:
            raise Outage(f"cannot write to {Path(self.path).parent}: {error.strerror}") from None
        self.buffer = bytearray()

    def _append(self) -> None:
        with Path(self.path).open("r+b" if self.is_on_disk else "wb") as file:
            # After a write that failed half way, the file is longer than what was counted.
            file.seek(self.size - len(self.buffer))
            file.write(self.buffer)
