"""A worker's folder for files on their way into the store. A dead worker's is swept away."""

import fcntl
import itertools
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from crawler.store.files import writing_to
from crawler.utils import private

_PROBE_BYTES = 1 << 20


def hold(path: Path) -> IO[bytes]:
    """Create `path`, locked for as long as it is open and this process lives."""
    # Under its own name it is never unlocked, or it could be taken for abandoned.
    unnamed = path.with_name(f".{secrets.token_hex(8)}")
    file = unnamed.open("xb", buffering=0)
    fcntl.flock(file, fcntl.LOCK_EX)
    unnamed.rename(path)
    return file


def abandoned(folder: Path, pattern: str) -> Iterator[Path]:
    """Yields the files from `hold` whose holder has died.

    Each is locked while the caller has it.
    """
    for path in folder.glob(pattern):
        with suppress(BlockingIOError, FileNotFoundError), path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if path.exists():
                yield path


class Spool:
    """Hands out paths that no other worker uses."""

    def __init__(self, root: Path) -> None:
        self._folder = root.resolve() / secrets.token_hex(8)
        self._numbers = itertools.count()
        self._lock: IO[bytes] | None = None

    def open(self) -> None:
        with writing_to(root := self._folder.parent):
            private.make_folder(root)
            for lock in abandoned(root, "*.lock"):
                _remove(lock)
            self._lock = hold(self._folder.with_suffix(".lock"))
            private.make_folder(self._folder)

    def new_path(self) -> str:
        return f"{self._folder}/{next(self._numbers)}"

    def write(self, path: str, data: bytes) -> None:
        # Each system call hands the GIL back and forth, and a file object makes more of them.
        with writing_to(self._folder):
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
            try:
                while data:
                    data = data[os.write(descriptor, data) :]
            finally:
                os.close(descriptor)

    def discard(self, *paths: str) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                os.unlink(path)

    def probe(self) -> None:
        """Raises Outage while the disk is full."""
        path = self.new_path()
        try:
            self.write(path, bytes(_PROBE_BYTES))
        finally:
            self.discard(path)

    def close(self) -> None:
        if self._lock:
            _remove(self._folder.with_suffix(".lock"))
            self._lock.close()


def _remove(lock: Path) -> None:
    shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
    lock.unlink(missing_ok=True)
