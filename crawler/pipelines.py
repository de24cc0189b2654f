"""The pipelines of `sites`. Each returns only once its work is on disk, and outlasts outages."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, Self

from itemadapter import ItemAdapter
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawler.errors import Postponed
from crawler.extract.parsers import Parsers
from crawler.items import Record
from crawler.recent import Recent
from crawler.store.files import open_files
from crawler.store.records import Store
from crawler.store.spool import Spool
from crawler.store.warc import Warc, close_abandoned
from crawler.worker.worker import Worker

_BATCH_ITEMS = 200
_LINGER_SECONDS = 0.2
_REMEMBERED_TEXT = 20_000


class _Pipeline:
    THREADS = 1

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.worker = Worker.of(crawler)
        self.config = self.worker.config
        self.threads = ThreadPoolExecutor(self.THREADS, type(self).__name__)
        self.persist = partial(self.worker.troubles.outlast, self.threads)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)


def _streamed_to(response: Response) -> Path | None:
    sink = response.meta.get("ftp_fetch", {}).get("sink")
    return sink.path if sink and sink.is_on_disk else None


class WarcPipeline(_Pipeline):
    async def open_spider(self) -> None:
        self._folder = self.config.crawl_dir / "warc"
        self._warc = Warc(self._folder, self.config.warc_max_bytes)
        await self.persist(partial(close_abandoned, self._folder))

    async def close_spider(self) -> None:
        await self.persist(self._warc.close)
        await self.persist(partial(close_abandoned, self._folder))

    async def process_item(self, item: Any) -> Any:
        if isinstance(item, Record) and item.warc and (response := item.response):
            await self.persist(partial(self._write, item, response))
        return item

    def _write(self, record: Record, response: Response) -> None:
        url, date = record["url"], record["fetched_at"]
        if "ftp_fetch" not in response.meta:
            headers = [
                (name.decode("latin-1"), value.decode("latin-1"))
                for name, values in response.headers.items()
                for value in values
            ]
            self._warc.write_response(url, date, response.status, headers, response.body)
        else:
            path = _streamed_to(response)
            with path.open("rb") if path else BytesIO(response.body) as payload:
                self._warc.write_resource(url, date, payload, record["size"])


class FilePipeline(_Pipeline):
    """Keeps a file's bytes and reads its text. Equal bytes are kept once and read once."""

    THREADS = 4

    async def open_spider(self) -> None:
        self._files = open_files(self.config.files_location)
        self._parsers = Parsers(self.config.parse_seconds, self.config.parse_memory_mb)
        # Readings that the store may not have yet.
        self._readings: Recent[str, asyncio.Task[dict[str, Any]]] = Recent(500)
        self.spool = await self.persist(partial(Spool, self.config.crawl_dir / "spool"))

    async def close_spider(self) -> None:
        await self.persist(self._parsers.close)
        self.spool.close()

    async def wait_for_room(self) -> None:
        await self.persist(self.spool.probe)

    async def process_item(self, item: Any) -> Any:
        if not (isinstance(item, Record) and item["kind"] == "file" and item["sha256"]):
            return item
        assert item.response
        sha256, streamed = item["sha256"], _streamed_to(item.response)
        path = streamed or self.spool.new_path()
        try:
            if not (reading := self._readings.get(sha256)):
                body = None if streamed else item.response.body
                reading = self._readings[sha256] = asyncio.create_task(self._keep(item, path, body))
            text = await reading
        except BaseException:
            self._readings.forget(sha256)
            raise
        finally:
            path.unlink(missing_ok=True)
        if len(text["content"] or "") > _REMEMBERED_TEXT:
            # Too large to hold on to for longer than the store needs.
            asyncio.get_running_loop().call_later(1, self._readings.forget, sha256)
        declared = (
            item["content_type"] if item["content_type"] != "application/octet-stream" else ""
        )
        item.update(text, path=self._files.path(sha256))
        item["content_type"] = declared or text["content_type"] or "application/octet-stream"
        return item

    async def _keep(self, item: Record, path: Path, body: bytes | None) -> dict[str, Any]:
        assert item.response
        sha256 = item["sha256"]
        declared = (item.response.headers.get(b"Content-Type") or b"").decode("latin-1")
        read = partial(self._parsers.read, path, item["name"], declared)

        def put_and_read() -> dict[str, Any] | None:
            if body is not None:
                self.spool.write(path, body)
            if self._files.has(sha256):
                return None
            self._files.put(sha256, path)
            return read()

        store = self.crawler.get_item_pipeline(StorePipeline)
        text = await self.persist(put_and_read)
        if not text and store:
            text = await store.text_of(sha256)
        return text or await self.worker.troubles.outlast(self.threads, read)


class StorePipeline(_Pipeline):
    """Commits in batches. An item's lease is acknowledged only after `process_item` returns."""

    async def open_spider(self) -> None:
        self._store = Store(self.config)
        self._batch: list[tuple[Any, asyncio.Future[None]]] = []
        self._flusher: asyncio.Task[None] | None = None
        self._full = asyncio.Event()
        await self.persist(self._store.open, starting=True)
        self.crawler.signals.connect(self._rescue_failure, signals.item_error)

    async def close_spider(self) -> None:
        await self.persist(self._store.close)

    async def process_item(self, item: Any) -> Any:
        await self.write(item if isinstance(item, Record) else ItemAdapter(item).asdict())
        return item

    async def write(self, item: dict[str, Any]) -> None:
        committed = asyncio.get_running_loop().create_future()
        self._batch.append((item, committed))
        if len(self._batch) >= _BATCH_ITEMS:
            self._full.set()
        if not self._flusher:
            self._flusher = asyncio.create_task(self._flush())
        await committed

    async def text_of(self, sha256: str) -> dict[str, Any] | None:
        return await self.persist(partial(self._store.text_of, sha256))

    async def _flush(self) -> None:
        while self._batch:
            if len(self._batch) < _BATCH_ITEMS:
                self._full.clear()
                timer = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._full.set)
                await self._full.wait()
                timer.cancel()
            batch, self._batch = self._batch[:_BATCH_ITEMS], self._batch[_BATCH_ITEMS:]
            await self._commit(batch)
        self._flusher = None

    async def _commit(self, batch: list[tuple[Any, asyncio.Future[None]]]) -> None:
        try:
            await self.persist(partial(self._store.write, [item for item, _ in batch]))
        except Exception as error:
            for one in batch:
                # One bad item must not cost the others.
                if len(batch) > 1 and not isinstance(error, Postponed):
                    await self._commit([one])
                else:
                    one[1].set_exception(error)
        else:
            for _, committed in batch:
                committed.set_result(None)

    async def _rescue_failure(self, item: Any, failure: Any) -> None:
        """A pipeline that raises on every item must not keep a URL from ending in a record."""
        is_failure = isinstance(item, Record) and item["kind"] == "failure"
        if is_failure and not isinstance(failure.value, Postponed):
            await self.write(item)
