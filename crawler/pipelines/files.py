"""Keeps a file's bytes and reads its text. Equal bytes are kept once and read once."""

import asyncio
from functools import partial
from pathlib import Path
from typing import Any

from crawler.extract.parsers import Parsers
from crawler.items import Record
from crawler.pipelines.base import Pipeline, streamed_to
from crawler.pipelines.store import StorePipeline
from crawler.recent import Recent
from crawler.store.files import open_files
from crawler.store.spool import Spool

_REMEMBERED_TEXT = 20_000


class FilePipeline(Pipeline):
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
        sha256, streamed = item["sha256"], streamed_to(item.response)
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
