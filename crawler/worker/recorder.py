"""Commits records in batches, and gives a receipt for each."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from crawler.errors import Forgotten, Postponed
from crawler.frontier.seeds import SeedRegistry
from crawler.items import Record
from crawler.store.forgetting import erase_unused
from crawler.store.records import Store
from crawler.store.seeds import StoredSeeds
from crawler.store.writing import ErasedBytes, UnknownSeed
from crawler.worker.exchange.frontier_client import FrontierClient
from crawler.worker.outages import Outages
from crawler.worker.outcomes import Receipt

T = TypeVar("T")
_BATCH_ITEMS = 200
_LINGER_SECONDS = 0.2
_Waiting = tuple[Mapping[str, Any], asyncio.Future[Receipt]]


class Recorder:
    """`write` returns only after a commit. It outlasts outages, and a record that the store
    refuses costs no other.
    """

    def __init__(
        self,
        store: Store,
        outages: Outages,
        expects_more: Callable[[], bool],
        client: FrontierClient,
    ) -> None:
        self._store, self._expects_more, self._client = store, expects_more, client
        thread, server = ThreadPoolExecutor(1, "store"), f"The store at {store.db.label}"
        self._in_thread = partial(outages.outlast, thread, server=server)
        self._waiting: list[_Waiting] = []
        self._committer: asyncio.Task[None] | None = None
        self._due = asyncio.Event()

    async def open(self) -> None:
        await self._in_thread(self._store.open, starting=True)

    async def close(self) -> None:
        await self._in_thread(self._store.close)

    async def write(self, item: Mapping[str, Any]) -> Receipt:
        receipt: asyncio.Future[Receipt] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, receipt))
        if self._is_due:
            self._due.set()
        if not self._committer:
            self._committer = asyncio.create_task(self._commit_all())
        return await receipt

    async def call(self, work: Callable[[Store], T]) -> T:
        """Runs short work on the store, between two commits."""
        return await self._in_thread(partial(work, self._store))

    async def texts_of(self, keys: list[tuple[str, str]]) -> dict[tuple[str, str], dict[str, Any]]:
        """What came of reading these bytes in these ways before, for those that the store has."""
        find = self._store.text_of
        return await self._in_thread(lambda: {key: text for key in keys if (text := find(*key))})

    @property
    def _is_due(self) -> bool:
        return len(self._waiting) >= _BATCH_ITEMS or not self._expects_more()

    async def _commit_all(self) -> None:
        while self._waiting:
            if not self._is_due:
                self._due.clear()
                timer = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._due.set)
                await self._due.wait()
                timer.cancel()
            batch, self._waiting = self._waiting[:_BATCH_ITEMS], self._waiting[_BATCH_ITEMS:]
            await self._commit(batch)
        self._committer = None

    async def _commit(self, batch: list[_Waiting]) -> None:
        refusal = None
        try:
            await self._in_thread(partial(self._store.write, [item for item, _ in batch]))
        except Exception as error:
            refusal = error
        try:
            if isinstance(refusal, UnknownSeed) and await self._adopt(refusal.seed_id):
                return await self._commit(batch)
            if refusal and len(batch) == 1:
                refusal = await self._meaning_of(refusal, batch[0][0])
        except Exception as error:
            refusal = error
        for item, receipt in batch:
            if receipt.cancelled():
                continue
            if not refusal:
                receipt.set_result(Receipt())
            elif len(batch) == 1 or isinstance(refusal, Postponed):
                receipt.set_exception(refusal)
            else:
                await self._commit([(item, receipt)])
        return None

    async def _adopt(self, seed_id: str) -> bool:
        """Gives the store a seed that it lacks. Returns False if Redis lacks it too."""
        registry = SeedRegistry(self._client.frontier)
        if seed := (await self._client.call(partial(registry.get, [seed_id])))[0]:
            await self.call(lambda store: StoredSeeds(store).save([seed]))
        return bool(seed)

    async def _meaning_of(self, refusal: Exception, item: Mapping[str, Any]) -> Exception:
        if isinstance(refusal, ErasedBytes):
            self._client.clear_caches()
            return Postponed("its bytes were deleted meanwhile")
        if not isinstance(refusal, UnknownSeed):
            return refusal
        if isinstance(item, Record) and item.get("path"):
            await self.call(lambda store: erase_unused(store, [item["sha256"]]))
        return Forgotten()
