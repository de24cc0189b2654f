"""The last pipeline: it commits each item."""

from typing import Any, Self

from itemadapter import ItemAdapter
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem

from crawler.bridge.components import components_of
from crawler.errors import Forgotten
from crawler.items import CURRENT_SEED, Item, Record
from crawler.worker.recorder import Recorder


class StorePipeline:
    """An item leaves it only after its commit. A URL's own record then carries the receipt."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(components_of(crawler).recorder)

    async def process_item(self, item: Any) -> Any:
        try:
            if isinstance(item, Record):
                item.receipt = await self._recorder.write(item)
            else:
                fields = Item(ItemAdapter(item).asdict())
                fields.seed = CURRENT_SEED.get()
                await self._recorder.write(fields)
        except Forgotten:
            raise DropItem("its seed has been forgotten", log_level="DEBUG") from None
        return item
