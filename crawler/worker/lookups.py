"""Asks the store about records. Questions that come together share one query."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Generic, TypeVar

from crawler.store.records import Store
from crawler.worker.recorder import Recorder

T = TypeVar("T")


class Lookup(Generic[T]):
    """One kind of question, by the keys of records."""

    def __init__(
        self, recorder: Recorder, find: Callable[[Store, Iterable[bytes]], dict[bytes, T]]
    ) -> None:
        self._recorder = recorder
        self._find = find
        self._keys: set[bytes] = set()
        self._next: asyncio.Task[dict[bytes, T]] | None = None
        self._turn = asyncio.Lock()

    async def one(self, key: bytes) -> T | None:
        return (await self.many([key])).get(key)

    async def many(self, keys: Collection[bytes]) -> dict[bytes, T]:
        """Returns the answers by key, among those to other questions."""
        self._keys.update(keys)
        self._next = self._next or asyncio.create_task(self._ask())
        return await asyncio.shield(self._next)

    async def _ask(self) -> dict[bytes, T]:
        async with self._turn:  # More questions gather while the last query runs.
            keys = self._keys
            self._keys = set()
            self._next = None
            return await self._recorder.call(partial(self._query, keys))

    def _query(self, keys: set[bytes], store: Store) -> dict[bytes, T]:
        return self._find(store, keys)
