"""Keeps a file's bytes and reads its text. Equal bytes are kept once and read once."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from scrapy.crawler import Crawler

from crawler.bridge.parts import parts_of
from crawler.config import Config
from crawler.extract.parsers import Job, Parsers, Reading
from crawler.items import Record
from crawler.recent import Recent
from crawler.store.files import open_files
from crawler.store.spool import Spool
from crawler.worker.outages import Outages
from crawler.worker.recorder import Recorder

_REMEMBERED_TEXT = 20_000
# Small files go in batches: the disk commits them together, and a parser is asked once for all.
_BATCH_FILES, _BATCH_BYTES = 100, 256_000
_LINGER_SECONDS = 0.1


@dataclass
class _Arrival:
    """A file in a batch."""

    sha256: str
    body: bytes | None  # None once it is in the spool.
    job: Job
    reading: asyncio.Future[Reading]


class FilePipeline:
    """A file's record leaves it with its text, and only once its bytes are in FILES_STORE."""

    def __init__(
        self,
        config: Config,
        spool: Spool,
        recorder: Recorder,
        outages: Outages,
        expects_more: Callable[[], bool],
    ) -> None:
        self._spool, self._recorder, self._expects_more = spool, recorder, expects_more
        self._in_thread = partial(outages.outlast, ThreadPoolExecutor(4, "files"))
        self._files = open_files(config.files_location)
        self._parsers = Parsers(config.parse_seconds, config.parse_memory_mb)
        # Readings that the store may not have yet.
        self._readings: Recent[str, asyncio.Future[Reading]] = Recent(1000)
        self._batch: list[_Arrival] = []
        self._batch_bytes = 0
        self._tasks: set[asyncio.Task[None]] = set()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        parts = parts_of(crawler)
        outages, leases = parts.worker.outages, parts.worker.leases
        return cls(parts.config, parts.spool, parts.recorder, outages, lambda: leases.is_fetching)

    async def close_spider(self) -> None:
        await asyncio.gather(*self._tasks)
        await self._in_thread(self._parsers.close)

    async def process_item(self, item: Any) -> Any:
        if not (isinstance(item, Record) and item["kind"] == "file" and item["sha256"]):
            return item
        sha256 = item["sha256"]
        if not (reading := self._readings.get(sha256)):
            reading = self._readings[sha256] = self._add(item)
        try:
            text = await reading
        except BaseException:
            self._readings.forget(sha256)
            raise
        if len(text["content"] or "") > _REMEMBERED_TEXT:
            # Too large to hold on to for longer than the store needs.
            asyncio.get_running_loop().call_later(1, self._readings.forget, sha256)
        declared = (
            item["content_type"] if item["content_type"] != "application/octet-stream" else ""
        )
        item.update(text, path=self._files.path(sha256))
        item["content_type"] = declared or text["content_type"] or "application/octet-stream"
        return item

    def _add(self, item: Record) -> asyncio.Future[Reading]:
        assert item.response
        loop, body = asyncio.get_running_loop(), None if item.spooled else item.response.body
        size = _BATCH_BYTES if body is None else len(body)
        if len(self._batch) == _BATCH_FILES or self._batch_bytes + size > _BATCH_BYTES:
            self._send_batch()
        if not self._batch:
            self._linger = loop.call_later(_LINGER_SECONDS, self._send_batch)
        declared = (item.response.headers.get(b"Content-Type") or b"").decode("latin-1")
        job = Job(item.spooled or self._spool.new_path(), item["name"], declared)
        self._batch.append(arrival := _Arrival(item["sha256"], body, job, loop.create_future()))
        self._batch_bytes += size
        if not self._expects_more():
            loop.call_soon(self._send_batch)
        return arrival.reading

    def _send_batch(self) -> None:
        if self._batch:
            self._linger.cancel()
            self._tasks.add(task := asyncio.create_task(self._keep(self._batch)))
            task.add_done_callback(self._tasks.discard)
            self._batch, self._batch_bytes = [], 0

    async def _keep(self, batch: list[_Arrival]) -> None:
        try:
            readings = await self._read(batch, await self._in_thread(partial(self._put, batch)))
        except Exception as error:
            for arrival in batch:
                arrival.reading.set_exception(error)
        else:
            for arrival in batch:
                arrival.reading.set_result(readings[arrival.sha256])
        finally:
            await self._in_thread(partial(self._spool.discard, *(one.job.path for one in batch)))

    def _put(self, batch: list[_Arrival]) -> list[str]:
        """Returns the hashes of those that were there already."""
        for arrival in batch:
            if arrival.body is not None:
                self._spool.write(arrival.job.path, arrival.body)
                # Written again after an outage, it would cut the stored file that is linked to it.
                arrival.body = None
        known = []
        for arrival in batch:
            if self._files.has(arrival.sha256):
                known.append(arrival.sha256)
            else:
                self._files.put(arrival.sha256, arrival.job.path)
        return known

    async def _read(self, batch: list[_Arrival], known: list[str]) -> dict[str, Reading]:
        readings = await self._recorder.texts_of(known) if known else {}
        if jobs := {new.sha256: new.job for new in batch if new.sha256 not in readings}:
            texts = await self._in_thread(partial(self._parsers.read, list(jobs.values())))
            readings.update(zip(jobs, texts, strict=True))
        return readings
