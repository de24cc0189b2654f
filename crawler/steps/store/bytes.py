"""Finds the records whose bytes FILES_STORE has lost, as a restored backup may have."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from crawler.store.files import Files
from crawler.store.stored import StoredRecord
from crawler.worker.outages import Outages


class LostBytes:
    """Asks in threads, since each answer may take a request to S3."""

    def __init__(self, files: Files, outages: Outages) -> None:
        self._files = files
        self._in_thread = partial(outages.outlast, ThreadPoolExecutor(8, "bytes"))

    async def among(self, records: Sequence[StoredRecord]) -> dict[bytes, StoredRecord]:
        """Returns them by key."""
        kept = [record for record in records if record.has_bytes and not record.is_gone]

        def missing(some: list[StoredRecord]) -> list[StoredRecord]:
            return [record for record in some if not self._files.has(record.sha256)]

        ways = self._files.lookups_at_once
        groups = [kept[start::ways] for start in range(min(ways, len(kept)))]
        found = await asyncio.gather(*(self._in_thread(partial(missing, g)) for g in groups))
        return {record.key: record for group in found for record in group}
