"""Commits records in batches, and gives a receipt for each."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from crawler.errors import Forgotten, Postponed
from crawler.frontier.progress import ProgressNotes
from crawler.items import Record
from crawler.store.changes import Commit
from crawler.store.erasing import ErasedBytes, erase_unused
from crawler.store.records import Store
from crawler.store.writing import RecordMissing, UnknownSeed
from crawler.worker.exchange.frontier_client import FrontierClient
from crawler.worker.outages import Outages
from crawler.worker.outcomes import Receipt

T = TypeVar("T")
_BATCH_ITEMS = 200
_LINGER_SECONDS = 0.2
_ERASING_SECONDS = 1
_BEYOND_ANY_STORE = 10**15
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
        self._store = store
        self._expects_more = expects_more
        self._client = client
        thread = ThreadPoolExecutor(1, "store")
        server = f"The store at {store.db.label}"
        self._in_thread = partial(outages.outlast, thread, server=server)
        self.files = store.files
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
        """Returns what came of reading these bytes in these ways before, where the store has it."""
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
            batch = self._waiting[:_BATCH_ITEMS]
            self._waiting = self._waiting[_BATCH_ITEMS:]
            await self._commit(batch)
        self._committer = None

    async def _commit(self, batch: list[_Waiting]) -> None:
        refusal = None
        try:
            known = self._client.last_change
            write = partial(self._store.write, [item for item, _ in batch])
            if commit := await self._in_thread(write):
                self._tell_redis(commit, known)
        except Exception as error:
            refusal = error
        if refusal and len(batch) == 1:
            try:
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

    def _tell_redis(self, commit: Commit, known: int) -> None:
        """Notes how far the store has got. Redis has that before these URLs are acknowledged."""
        number, stamp = commit.last
        if commit.after < known:
            # The store has gone back. No later commit may hide that, so it gets a place that no
            # store has, and Redis is rebuilt.
            number = _BEYOND_ANY_STORE
        self._client.last_change = commit.last.number
        notes = ProgressNotes(self._client.frontier)
        self._client.tell(notes.advance("changes", number, changes_stamp=stamp))

    async def _meaning_of(self, refusal: Exception, item: Mapping[str, Any]) -> Exception:
        if isinstance(refusal, ErasedBytes):
            self._client.clear_caches()
            return Postponed("its bytes were deleted meanwhile", _ERASING_SECONDS)
        if isinstance(refusal, RecordMissing) and isinstance(item, Record):
            item.entry.known = {}
            return Postponed("its record was deleted meanwhile, so it is fetched whole")
        if not isinstance(refusal, UnknownSeed):
            return refusal
        if isinstance(item, Record) and item.get("path"):
            await self.call(lambda store: erase_unused(store, [item["sha256"]]))
        return Forgotten()
