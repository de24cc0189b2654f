"""Takes seeds from Redis, busy or not. A seed is let go only once its entries are queued."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from crawler import urls
from crawler.errors import CrawlerError
from crawler.frontier.seeds import SeedRegistry
from crawler.seeds import describe
from crawler.worker.client import FrontierClient

logger = logging.getLogger("crawler.worker")
# Admits the entries of each seed, or calls `reject`.
AddSeeds = Callable[[list[bytes]], Awaitable[None]]
_BATCH = 200
_POLL_SECONDS = 0.25


async def take_seeds(client: FrontierClient, may_take: Callable[[], bool], add: AddSeeds) -> None:
    registry = SeedRegistry(client.frontier)
    while True:
        epoch = client.frontier.redis.epoch
        seeds = await client.call(partial(registry.take, _BATCH)) if may_take() else []
        if seeds:
            await add(seeds)
            await client.flush()
            await client.call(partial(registry.finish, seeds, epoch))
        if len(seeds) < _BATCH:
            await asyncio.sleep(_POLL_SECONDS)


def reject(client: FrontierClient, raw: bytes, error: Exception) -> None:
    """`status` lists the seed, with the cause."""
    is_for_users = isinstance(error, CrawlerError)
    cause = urls.redact(str(error) if is_for_users else f"{type(error).__name__}: {error}")
    logger.warning("Rejected the seed %r: %s", describe(raw), cause)
    client.tell(*SeedRegistry(client.frontier).reject(raw, cause))
