"""Writes the responses of seeds that ask for it to WARC files."""

from typing import Any, Self

from scrapy.crawler import Crawler

from crawler.bridge.archive import Archive, capture_of_record
from crawler.bridge.components import components_of
from crawler.items import Record


class WarcPipeline:
    """A record leaves it only once its response is in the file."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(components_of(crawler).archive)

    async def open_spider(self) -> None:
        await self._archive.open()

    async def close_spider(self) -> None:
        await self._archive.close()

    async def process_item(self, item: Any) -> Any:
        is_wanted = isinstance(item, Record) and item.seed and item.seed.warc
        response = item.response if is_wanted else None
        # What a rendered page was made from has been written as it came.
        if response and "rendered" not in response.flags:
            archived = await self._archive.write(capture_of_record(item, response))
            if archived and item["kind"] in ("page", "file"):
                item.known = (item.known or {}) | {"archived": archived}
        return item
