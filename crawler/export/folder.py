"""A folder of exported files. Nothing is written outside it, and nobody else's file is touched."""

import fcntl
import json
import os
import re
import secrets
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from hashlib import file_digest, sha256
from pathlib import Path
from typing import NamedTuple, Self

from crawler.errors import CrawlerError
from crawler.trees.folder import SYNC_LIST

_MAX_NAME_BYTES = 240
_NAMES_SHOWN = 3


class File(NamedTuple):
    """What is to be written."""

    chunks: Iterable[bytes]
    sha256: str
    modified: str | None = None


def safe_name(name: str) -> str:
    name = re.sub(r"[/\\\x00-\x1f]", "_", name)
    if len(name.encode()) > _MAX_NAME_BYTES:
        start = name.encode()[: _MAX_NAME_BYTES - 50].decode(errors="ignore")
        return f"{start}~{sha256(name.encode()).hexdigest()[:8]}{Path(name).suffix[:10]}"
    return name if name.strip(".") else f"_{name}"


class Folder:
    """It overwrites nothing: a file whose name is taken by other bytes gets a suffix."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __enter__(self) -> Self:
        self.path.mkdir(parents=True, exist_ok=True)
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        pass

    def write(self, parts: Sequence[str], file: File) -> bool:
        """Returns False if something else had its name, so that it has got another."""
        *folders, own = map(safe_name, parts)
        with self._opened(folders) as (directory, names):
            for name in (own, f"{Path(own).stem}~{file.sha256[:8]}{Path(own).suffix}"):
                if self._place(directory, names, name, file):
                    return name == own
        raise FileExistsError(f"{self.path.joinpath(*folders, own)} is in the way")

    def _place(self, directory: int, folders: list[str], name: str, file: File) -> bool:
        """Returns False if something else has this name."""
        try:
            _create(directory, name, file)
        except FileExistsError:
            return _hash_of(directory, name) == file.sha256
        return True

    @contextmanager
    def _opened(
        self, folders: Sequence[str], create: bool = True
    ) -> Iterator[tuple[int, list[str]]]:
        """Opens a folder below this one.

        Each step is relative to an open directory and follows no link, so none leads out.
        """
        with ExitStack() as opened:
            opened.callback(os.close, directory := os.open(self.path, os.O_DIRECTORY))
            names = []
            for name in folders:
                name = _free_for_a_folder(directory, name) if create else name
                directory = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=directory)
                opened.callback(os.close, directory)
                names.append(name)
            yield directory, names


class SyncedFolder(Folder):
    """It replaces and removes the files that an earlier export wrote, unless they were edited.

    A hidden list has the path and the SHA-256 of each. A line goes into it before its file is
    written, so an export that was cut short is mended by the next.
    """

    def __init__(
        self, path: Path, purpose: str, signs: set[str], warn: Callable[[str], None]
    ) -> None:
        """Opens an export's folder.

        `signs` tell its crawl from another: a later export must share one with the last.
        """
        super().__init__(path)
        self._signs = {sha256(sign.encode()).hexdigest()[:12] for sign in signs}
        self._list = path / f"{SYNC_LIST}{sha256(purpose.encode()).hexdigest()[:8]}"
        self._warn = warn
        self._foreign = list[str]()
        self._written: dict[str, set[str]] = defaultdict(set)  # By earlier exports.
        self._current: dict[str, str] = {}
        self._found: set[str] = set()  # Of those, the ones that someone else has put there.

    @property
    def is_known(self) -> bool:
        return self._list.exists()

    def __enter__(self) -> Self:
        super().__enter__()
        self._journal = self._list.open("a+", encoding="ascii", errors="replace", buffering=1)
        try:
            fcntl.flock(self._journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._journal.close()
            raise CrawlerError(f"another export is writing to {self.path}") from None
        self._journal.seek(0)
        for line in self._journal:
            with suppress(ValueError, TypeError):  # A crash may have cut the last line.
                path, digest = json.loads(line)
                self._written[str(path)].add(str(digest))
        if (signs := self._written.pop("", None)) and signs.isdisjoint(self._signs):
            self._journal.close()
            raise CrawlerError(
                f"{self.path} is kept in step with another crawl, whose files would be removed: "
                "check --dir, or give another folder"
            )
        self._journal.write("\n")
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        with self._journal:
            if kind:
                return
            for path in sorted(self._written.keys() - self._current.keys(), reverse=True):
                self._remove(path)
            fresh = self._list.with_suffix(".new")
            lines = [("", sign) for sign in sorted(self._signs)]
            lines += (pair for pair in self._current.items() if pair[0] not in self._found)
            fresh.write_text("".join(json.dumps(pair) + "\n" for pair in lines))
            fresh.replace(self._list)
        if foreign := sorted(set(self._foreign)):
            self._warn(
                f"Edited files and files of your own stay as they are ({len(foreign):,}): "
                f"{', '.join(foreign[:_NAMES_SHOWN])}. Any newer version stands beside its file."
            )

    def _place(self, directory: int, folders: list[str], name: str, file: File) -> bool:
        path = "/".join([*folders, name])
        if path in self._current:  # Another record has it.
            return self._current[path] == file.sha256
        earlier = self._written.get(path, set())
        if not (earlier == {file.sha256} and _exists(directory, name)):
            there = _hash_of(directory, name)
            if _exists(directory, name) and there not in (*earlier, file.sha256):
                self._foreign.append(path)
                return False
            if there != file.sha256:
                temporary = f".{secrets.token_hex(8)}.part"
                for each in ("/".join([*folders, temporary]), path):
                    self._journal.write(json.dumps([each, file.sha256]) + "\n")
                _create(directory, temporary, file)
                os.replace(temporary, name, src_dir_fd=directory, dst_dir_fd=directory)
            elif not earlier:
                self._found.add(path)
        self._current[path] = file.sha256
        return True

    def _remove(self, path: str) -> None:
        *folders, name = (part if part.strip(".") else "_" for part in path.split("/"))
        with (
            suppress(FileNotFoundError, NotADirectoryError),
            self._opened(folders, False) as (directory, _),
        ):
            if (
                re.fullmatch(r"\.[\da-f]{16}\.part", name)
                or _hash_of(directory, name) in self._written[path]
            ):
                os.unlink(name, dir_fd=directory)
            elif _exists(directory, name):
                self._foreign.append(path)
        with suppress(OSError):  # Until one is not empty.
            while folders:
                empty = folders.pop()
                with self._opened(folders, False) as (directory, _):
                    os.rmdir(empty, dir_fd=directory)


def _free_for_a_folder(directory: int, name: str) -> str:
    with suppress(FileExistsError):
        os.mkdir(name, dir_fd=directory)
    is_folder = stat.S_ISDIR(os.lstat(name, dir_fd=directory).st_mode)
    return name if is_folder else _free_for_a_folder(directory, f"{name}~")


def _exists(directory: int, name: str) -> bool:
    return os.access(name, os.F_OK, dir_fd=directory, follow_symlinks=False)


def _hash_of(directory: int, name: str) -> str | None:
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError), os.fdopen(os.open(name, flags, dir_fd=directory), "rb") as there:
        return file_digest(there, "sha256").hexdigest()
    return None


def _create(directory: int, name: str, file: File) -> None:
    descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=directory)
    try:
        with os.fdopen(descriptor, "wb") as out:
            out.writelines(file.chunks)
    except BaseException:
        os.unlink(name, dir_fd=directory)
        raise
    if file.modified:
        seconds = datetime.fromisoformat(file.modified).timestamp()
        os.utime(name, (seconds, seconds), dir_fd=directory)
