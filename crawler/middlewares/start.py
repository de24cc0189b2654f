"""Start requests at the speed of Redis."""

from collections.abc import AsyncIterator
from typing import Any, Self

from scrapy.crawler import Crawler

from crawler.bridge.components import components_of
from crawler.worker.exchange.frontier_client import FrontierClient

_STARTS_PER_BATCH = 500


class StartPacingMiddleware:
    """Scrapy reads start requests as fast as they come, and the worker's loop would starve."""

    def __init__(self, client: FrontierClient) -> None:
        self._client = client

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(components_of(crawler).worker.client)

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        count = 0
        async for request in start:
            yield request
            if (count := count + 1) % _STARTS_PER_BATCH == 0:
                await self._client.flush()
