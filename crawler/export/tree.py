"""Fetched files under their own names and dates."""

import os
import re
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from datetime import datetime
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

from crawler import urls
from crawler.export.registry import Export
from crawler.store.files import Files

_MAX_NAME_BYTES = 240


class File(NamedTuple):
    """What is to be written."""

    chunks: Iterable[bytes]
    sha256: str
    modified: str | None = None


def segments(url: str, name: str = "", encoding: str = "utf-8") -> list[str]:
    """The host, the directories and the name of a file, readable."""
    _, netloc, path = urls.split(urls.without_query(url))
    *folders, last = path[1:].split("/")
    readable = [unquote_to_bytes(part).decode(encoding, "replace") for part in (*folders, last)]
    return [netloc, *readable[:-1], name or readable[-1]]


def export(job: Export) -> int:
    return write_tree(job.records(), job.store.files, job.path)


def write_tree(records: Iterable[dict[str, Any]], files: Files, folder: Path) -> int:
    """Returns how many files `folder` now holds for `records`. Nothing there is overwritten."""
    folder.mkdir(parents=True, exist_ok=True)
    count = 0
    for record in records:
        if record["kind"] == "file" and record["path"] and record["change"] != "gone":
            parts = segments(record["url"], record["name"], record.get("encoding", "utf-8"))
            file = File(files.read(record["sha256"]), record["sha256"], record["modified"])
            write_file(folder, parts, file)
            count += 1
    return count


def safe_name(name: str) -> str:
    name = re.sub(r"[/\\\x00-\x1f]", "_", name)
    if len(name.encode()) > _MAX_NAME_BYTES:
        start = name.encode()[: _MAX_NAME_BYTES - 50].decode(errors="ignore")
        return f"{start}~{sha256(name.encode()).hexdigest()[:8]}{Path(name).suffix[:10]}"
    return name if name.strip(".") else f"_{name}"


def write_file(folder: Path, parts: list[str], file: File) -> bool:
    """Returns False if something else had its name, so that it has got another."""
    parts = list(map(safe_name, parts))
    # Each step is relative to an open directory and follows no link, so none leads out.
    with ExitStack() as opened:
        directory = os.open(folder, os.O_DIRECTORY)
        opened.callback(os.close, directory)
        for part in parts[:-1]:
            directory = _enter(part, directory)
            opened.callback(os.close, directory)
        name = Path(parts[-1])
        for candidate in (parts[-1], f"{name.stem}~{file.sha256[:8]}{name.suffix}"):
            if _place(candidate, directory, file):
                return candidate == parts[-1]
        raise FileExistsError(f"{folder.joinpath(*parts)} is in the way")


def _enter(name: str, directory: int) -> int:
    with suppress(FileExistsError):
        os.mkdir(name, dir_fd=directory)
    try:
        return os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=directory)
    except NotADirectoryError:
        return _enter(f"{name}~", directory)


def _place(name: str, directory: int, file: File) -> bool:
    """False if something else has this name."""
    try:
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=directory)
    except FileExistsError:
        flags = os.O_RDONLY | os.O_NOFOLLOW
        with suppress(OSError), os.fdopen(os.open(name, flags, dir_fd=directory), "rb") as there:
            return bool(file_digest(there, "sha256").hexdigest() == file.sha256)
        return False
    try:
        with os.fdopen(descriptor, "wb") as out:
            out.writelines(file.chunks)
    except BaseException:
        os.unlink(name, dir_fd=directory)
        raise
    if file.modified:
        seconds = datetime.fromisoformat(file.modified).timestamp()
        os.utime(name, (seconds, seconds), dir_fd=directory)
    return True
