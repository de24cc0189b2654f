"""File bytes, stored once under their SHA-256. A fetched name never becomes a path."""

import errno
import os
import secrets
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name

from crawler import urls
from crawler.errors import CrawlerError, Outage, SetupError
from crawler.utils import private
from crawler.utils.extras import missing_extra

CHUNK_BYTES = 1 << 20
MARKER = ".crawler"  # file_marker.py says what it holds.


class Files(ABC):
    """File bytes, each kept once under its SHA-256."""

    lookups_at_once = 1  # How many calls of `has` are worth running side by side.

    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")

    def path(self, sha256: str) -> str:
        return f"{self.location}/{name_of(sha256)}"

    @abstractmethod
    def has(self, sha256: str) -> bool: ...

    @abstractmethod
    def put(self, sha256: str, source: str) -> None:
        """Keeps the bytes of `source`, which stays where it is. They appear whole or not at all."""

    @abstractmethod
    def read(self, sha256: str) -> Iterator[bytes]: ...

    @abstractmethod
    def delete(self, sha256: str) -> None:
        """Deletes the bytes. It is no error if they are missing."""

    @abstractmethod
    def read_marker(self) -> bytes | None: ...

    @abstractmethod
    def write_marker(self, data: bytes, replace: bool) -> None: ...

    def _missing(self, sha256: str) -> CrawlerError:
        return SetupError(f"{self.path(sha256)} is missing, or may not be read: check FILES_STORE")


def name_of(sha256: str) -> str:
    return f"{sha256[:2]}/{sha256}"


@contextmanager
def writing_to(place: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Outage(f"cannot write to {place}: {error.strerror}") from None


class Folder(Files):
    """Keeps the bytes in a local folder."""

    def has(self, sha256: str) -> bool:
        return os.path.exists(self.path(sha256))

    def put(self, sha256: str, source: str) -> None:
        target = self.path(sha256)
        with writing_to(self.location):
            try:
                _sync(source)
                _link(source, target)
            except FileExistsError:
                pass
            except OSError as error:
                if error.errno == errno.ENOSPC:
                    raise
                self._copy(source, Path(target))  # Another file system, or one without links.

    @staticmethod
    def _copy(source: str, target: Path) -> None:
        partial = target.with_name(f".{secrets.token_hex(8)}.part")
        try:
            shutil.copyfile(source, partial)
            _sync(partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def read(self, sha256: str) -> Iterator[bytes]:
        if not self.has(sha256):
            raise self._missing(sha256)
        with Path(self.path(sha256)).open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    def delete(self, sha256: str) -> None:
        with writing_to(self.location), suppress(FileNotFoundError):
            os.unlink(self.path(sha256))

    def read_marker(self) -> bytes | None:
        with writing_to(self.location), suppress(FileNotFoundError):
            return Path(self.location, MARKER).read_bytes()
        return None

    def write_marker(self, data: bytes, replace: bool) -> None:
        target = Path(self.location, MARKER)
        partial = target.with_name(f".{secrets.token_hex(8)}.part")
        with writing_to(self.location):
            private.make_folder(target.parent)
            try:
                partial.write_bytes(data)
                _sync(partial)
                if not replace:
                    with suppress(OSError):  # It is there, or this file system has no links.
                        os.link(partial, target)
                if replace or not target.exists():
                    partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except FileNotFoundError:
        private.make_folder(Path(target).parent.parent)
        # Nodes may share the files as a group. No other user gets in.
        Path(target).parent.mkdir(mode=0o770, exist_ok=True)
        os.link(source, target)


def _sync(path: str | Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def open_files(location: str) -> Files:
    if location.startswith("s3://"):
        try:
            bucket: type[Files] = resolve_name("crawler.store.bucket:Bucket")
        except ImportError:
            raise missing_extra("S3", "s3") from None
        return bucket(location)
    if "://" in location.removeprefix("file://"):
        raise CrawlerError(f"FILES_STORE must be a folder or s3://...: {urls.redact(location)}")
    return Folder(str(Path(location.removeprefix("file://")).resolve()))
