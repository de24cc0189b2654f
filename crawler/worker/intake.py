"""Takes seeds from Redis, busy or not. A seed is let go only once its entries are queued."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from crawler import urls
from crawler.frontier.seeds import SeedRegistry
from crawler.seeds import describe
from crawler.worker.worker import Worker

logger = logging.getLogger("crawler.worker")
_BATCH = 200
_POLL_SECONDS = 0.25


async def take_seeds(worker: Worker, plant: Callable[[list[bytes]], Awaitable[None]]) -> None:
    registry = SeedRegistry(worker.crawl)
    while True:
        seeds = []
        if not worker.troubles.first and not worker.is_stopping():
            epoch = worker.pump.epoch
            seeds = await worker.in_redis(partial(registry.take, _BATCH))
        if seeds:
            await plant(seeds)
            await worker.pump.landed()
            await worker.in_redis(partial(registry.finish, seeds, epoch))
        if len(seeds) < _BATCH:
            await asyncio.sleep(_POLL_SECONDS)


def reject(worker: Worker, raw: bytes, cause: str) -> None:
    cause = urls.redact(cause)
    logger.warning("Rejected the seed %r: %s", describe(raw), cause)
    worker.pump.tell(*SeedRegistry(worker.crawl).reject(raw, cause))
