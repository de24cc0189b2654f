"""Keeps a file's bytes and reads its text. Equal bytes are kept once and read once."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from scrapy.crawler import Crawler

from crawler.bridge.components import components_of
from crawler.config import Config
from crawler.extract.parsers import Caps, Job, Parsers, Reading
from crawler.items import ABOUT, READ_FIELDS, Record
from crawler.store.files import open_files
from crawler.store.spool import Spool
from crawler.utils.recent import Recent
from crawler.worker.outages import Outages
from crawler.worker.recorder import Recorder

_REMEMBERED_TEXT = 20_000
# Small files go in batches: the disk commits them together, and a parser is asked once for all.
_BATCH_FILES = 100
_BATCH_BYTES = 256_000
_LINGER_SECONDS = 0.1
# A SHA-256, and the fingerprint of how those bytes are read. A page has been read already.
_Key = tuple[str, str | None]


@dataclass
class _Arrival:
    """A file in a batch."""

    key: _Key
    body: bytes | None  # None once it is in the spool.
    job: Job
    reading: asyncio.Future[Reading]
    is_kept: bool  # A job wants only the text.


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
        self._spool = spool
        self._recorder = recorder
        self._expects_more = expects_more
        self._in_thread = partial(outages.outlast, ThreadPoolExecutor(4, "files"))
        self._files = open_files(config.files_location)
        self._parsers = Parsers(Caps.of(config))
        # Readings that the store may not have yet.
        self._readings: Recent[_Key, asyncio.Future[Reading]] = Recent(1000)
        self._batch: list[_Arrival] = []
        self._batch_bytes = 0
        self._tasks: set[asyncio.Task[None]] = set()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        components = components_of(crawler)
        outages = components.worker.outages
        leases = components.worker.leases
        pipeline = cls(
            components.config,
            components.spool,
            components.recorder,
            outages,
            lambda: leases.is_fetching,
        )
        components.worker.client.add_cache(pipeline.forget_readings)
        return pipeline

    def forget_readings(self) -> None:
        """Empties the cache of files that have been read.

        A remembered reading also says that its bytes are kept, which may no longer be so.
        """
        self._readings.clear()

    async def close_spider(self) -> None:
        await asyncio.gather(*self._tasks)
        await self._in_thread(self._parsers.close)

    async def process_item(self, item: Any) -> Any:
        if not (isinstance(item, Record) and _has_bytes_to_keep(item)):
            return item
        is_file = item["kind"] == "file" and not item.get("requisite")  # Which has no text.
        key = item["sha256"], item.read_options.fingerprint("file") if is_file else None
        # A record may be fetched again without validators because its bytes have been lost.
        if item.entry.is_of_a_job:
            reading: asyncio.Future[Reading] | None = self._add(key, item)
        elif item.entry.known == {} or not (reading := self._readings.get(key)):
            reading = self._readings[key] = self._add(key, item)
        assert reading
        try:
            text = await reading
        except BaseException:
            self._readings.forget(key)
            raise
        item["path"] = self._files.path(item["sha256"])
        if not is_file:
            return item
        if len(text["content"] or "") > _REMEMBERED_TEXT:
            # Too large to hold on to for longer than the store needs.
            asyncio.get_running_loop().call_later(1, self._readings.forget, key)
        declared = (
            item["content_type"] if item["content_type"] != "application/octet-stream" else ""
        )
        of_a_hook = {name: item[name] for name in (*READ_FIELDS, "title") if name in item}
        fields = dict.fromkeys(ABOUT) | text | of_a_hook
        pictures = fields.pop("pictures", None)
        shapes = fields.pop("shapes", None) or ()
        if pictures or shapes:
            item.findings = item.findings._replace(pictures=pictures, shapes=shapes)
        item.update(fields)
        item["content_type"] = declared or text["content_type"] or "application/octet-stream"
        return item

    def _add(self, key: _Key, item: Record) -> asyncio.Future[Reading]:
        assert item.response
        loop = asyncio.get_running_loop()
        body = None if item.spooled else item.response.body
        size = _BATCH_BYTES if body is None else len(body)
        if len(self._batch) == _BATCH_FILES or self._batch_bytes + size > _BATCH_BYTES:
            self._send_batch()
        if not self._batch:
            self._linger = loop.call_later(_LINGER_SECONDS, self._send_batch)
        path = item.spooled or self._spool.new_path()
        job = Job(path, item.get("name", ""), item.declared_type, item.read_options)
        arrival = _Arrival(key, body, job, loop.create_future(), not item.entry.is_of_a_job)
        self._batch.append(arrival)
        self._batch_bytes += size
        if not self._expects_more():
            loop.call_soon(self._send_batch)
        return arrival.reading

    def _send_batch(self) -> None:
        if self._batch:
            self._linger.cancel()
            self._tasks.add(task := asyncio.create_task(self._keep(self._batch)))
            task.add_done_callback(self._tasks.discard)
            self._batch = []
            self._batch_bytes = 0

    async def _keep(self, batch: list[_Arrival]) -> None:
        try:
            readings = await self._read(batch, await self._in_thread(partial(self._put, batch)))
        except Exception as error:
            for arrival in batch:
                arrival.reading.set_exception(error)
        else:
            for arrival in batch:
                arrival.reading.set_result(readings.get(arrival.key, {}))
        finally:
            await self._in_thread(partial(self._spool.discard, *(one.job.path for one in batch)))

    def _put(self, batch: list[_Arrival]) -> list[_Key]:
        """Returns those that were there already."""
        for arrival in batch:
            if arrival.body is not None:
                self._spool.write(arrival.job.path, arrival.body)
                # Written again after an outage, it would cut the stored file that is linked to it.
                arrival.body = None
        known = []
        for arrival in (each for each in batch if each.is_kept):
            if self._files.has(sha256 := arrival.key[0]):
                known.append(arrival.key)
            else:
                self._files.put(sha256, arrival.job.path)
        return known

    async def _read(self, batch: list[_Arrival], known: list[_Key]) -> dict[_Key, Reading]:
        read_before = [(sha256, how) for sha256, how in known if how]
        readings: dict[_Key, Reading] = {}
        readings.update((await self._recorder.texts_of(read_before)).items() if read_before else ())
        if jobs := {new.key: new.job for new in batch if new.key[1] and new.key not in readings}:
            texts = await self._in_thread(partial(self._parsers.read, list(jobs.values())))
            readings.update(zip(jobs, texts, strict=True))
        return readings


def _has_bytes_to_keep(record: Record) -> bool:
    if record["kind"] == "page":  # One that asks not to be indexed has no content.
        return bool(record.seed and record.seed.keep_html and record.get("content") is not None)
    return record["kind"] == "file" and bool(record["sha256"])
