"""Fetched files under their own names and dates."""

from collections.abc import Iterable
from typing import Any

from crawler.export.folder import File, Folder
from crawler.export.paths import segments
from crawler.export.registry import Export
from crawler.items import OUT_OF_SIGHT
from crawler.store.files import Files


def export(job: Export) -> int:
    return write_tree(job.records(), job.store.files, job.open_folder("tree"))


def write_tree(records: Iterable[dict[str, Any]], files: Files, folder: Folder) -> int:
    """Returns how many files `folder` now holds for `records`."""
    count = 0
    with folder:
        for record in records:
            if record["kind"] == "file" and record["path"] and record["change"] not in OUT_OF_SIGHT:
                parts = segments(record["url"], record["name"], record.get("encoding", "utf-8"))
                file = File(files.read(record["sha256"]), record["sha256"], record["modified"])
                folder.write(parts, file)
                count += 1
    return count
