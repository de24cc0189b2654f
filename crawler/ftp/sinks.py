"""Where a file's bytes go as they arrive."""

import hashlib
from pathlib import Path

from crawler.errors import FetchError, Outage


class Sink:
    """Keeps them in memory, up to a limit."""

    def __init__(self, limit: int = 0) -> None:
        self.size = 0
        self.modified: str | None = None  # Of the file that these bytes came from.
        self.chunks: list[bytes] = []
        self._limit = limit

    def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self._limit and self.size > self._limit:
            raise FetchError(f"larger than DOWNLOAD_MAXSIZE ({self._limit} bytes)")
        self.chunks.append(chunk)

    def restart(self) -> None:
        self.size, self.chunks = 0, []


class FileSink(Sink):
    """Streams them to a file. Kept after a broken transfer, it lets the next one resume."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.sha256 = hashlib.sha256()

    def write(self, chunk: bytes) -> None:
        try:
            with self.path.open("r+b" if self.size else "wb") as file:
                # After a write that failed half way, the file is longer than what was counted.
                file.seek(self.size)
                file.write(chunk)
        except OSError as error:
            raise Outage(f"cannot write to {self.path.parent}: {error.strerror}") from None
        self.size += len(chunk)
        self.sha256.update(chunk)

    def restart(self) -> None:
        self.size, self.sha256 = 0, hashlib.sha256()
