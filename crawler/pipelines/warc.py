"""Writes the responses of seeds that ask for it to WARC files."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, Self

from scrapy.crawler import Crawler
from scrapy.http import Response

from crawler.bridge.parts import parts_of
from crawler.config import Config
from crawler.items import Record
from crawler.store.warc import Warc, close_abandoned
from crawler.worker.outages import Outages


class WarcPipeline:
    """A record leaves it only once its response is in the file."""

    def __init__(self, config: Config, outages: Outages) -> None:
        self._folder = config.crawl_dir / "warc"
        self._warc = Warc(self._folder, config.warc_max_bytes)
        self._in_thread = partial(outages.outlast, ThreadPoolExecutor(1, "warc"))

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        parts = parts_of(crawler)
        return cls(parts.config, parts.worker.outages)

    async def open_spider(self) -> None:
        await self._in_thread(partial(close_abandoned, self._folder))

    async def close_spider(self) -> None:
        await self._in_thread(self._warc.close)
        await self._in_thread(partial(close_abandoned, self._folder))

    async def process_item(self, item: Any) -> Any:
        if isinstance(item, Record) and item.warc and (response := item.response):
            await self._in_thread(partial(self._write, item, response))
        return item

    def _write(self, record: Record, response: Response) -> None:
        url, date, path = record["url"], record["fetched_at"], record.spooled
        size = Path(path).stat().st_size if path else len(response.body)
        with Path(path).open("rb") if path else BytesIO(response.body) as payload:
            if not response.url.startswith("http"):
                self._warc.write_resource(url, date, payload, size)
                return
            headers = [
                (name.decode("latin-1"), value.decode("latin-1"))
                for name, values in response.headers.items()
                for value in values
            ]
            self._warc.write_response(url, date, response.status, headers, payload, size)
