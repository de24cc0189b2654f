"""Folders and files that other users of this machine cannot read."""

import os
from contextlib import suppress
from pathlib import Path

_IN_A_CRAWLS_FOLDER = (
    "crawl.sqlite",
    "files",
    "folders.json",
    "redis",
    "spool",
    "warc",
    "workers.log",
)


def make_folder(path: Path) -> None:
    """Creates a folder, and those above it that are missing, for their owner alone."""
    if not path.parent.exists():
        make_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)


def opener(path: str, flags: int) -> int:
    """Opens a file for `open`. If it is new, only its owner may read it."""
    return os.open(path, flags, 0o600)


def close_crawl_folder(path: Path) -> None:
    """Closes a crawl's folder to others. One that also holds other things is left as it is."""
    with suppress(OSError):  # It may be another user's, who has chosen its rights.
        if all(entry.name.startswith(_IN_A_CRAWLS_FOLDER) for entry in path.iterdir()):
            path.chmod(0o700)
