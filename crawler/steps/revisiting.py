"""Queues a seed's records again for a pass, as fast as Redis has room for them."""

import time
from dataclasses import replace
from functools import partial
from itertools import islice

from crawler.entries import Entry, Revisit
from crawler.errors import NoRoom
from crawler.frontier.holds import Hold, Holds
from crawler.store.database import Row
from crawler.store.records import Store
from crawler.worker.exchange.frontier_client import FrontierClient
from crawler.worker.recorder import Recorder
from crawler.worker.revisits import COLUMNS, is_wanted, readmission
from crawler.worker.seeds import Seeds

_PART_SECONDS, _ROWS_AT_A_TIME = 2, 200
# Shares of `maxmemory`. Past the first, only a worker that lacks work queues more.
_ROOMY, _FULL = 0.7, 0.95
_LOOK_SECONDS = 0.1


class Revisitor:
    """Does the task `Revisit`."""

    def __init__(self, client: FrontierClient, seeds: Seeds, recorder: Recorder) -> None:
        self._client, self._seeds, self._recorder = client, seeds, recorder
        self._look_at, self._fullness = 0.0, 0.0
        self._drops: list[Hold] = []

    async def advance(self, task: Revisit) -> Revisit | None:
        """Works for a few seconds, and returns the rest of the task."""
        client, deadline = self._client, time.monotonic() + _PART_SECONDS
        if not await self._has_room():
            raise NoRoom(
                "Redis is too full for a pass: raise its maxmemory" * (self._fullness > _FULL)
            )
        drops = self._drops
        if task.seed_id and not task.after:
            seed = await self._seeds.of(Entry("", task.seed_id))
            is_dropped = any(hold.applies_to(seed.options.url, task.seed_id) for hold in drops)
            if not is_dropped and await self._recorder.call(seed.owner_of_its_url) != task.seed_id:
                client.admit(seed.first_admission())
        while rows := await self._recorder.call(partial(_next_rows, task)):
            for row in rows:
                if is_wanted(row, task.started, task.due_only):
                    seed = await self._seeds.of(entry := Entry.decode(row["entry"]))
                    is_dropped = any(hold.applies_to(entry.url, entry.seed_id) for hold in drops)
                    # Otherwise it would be parked once more with each pass.
                    if not (is_dropped or seed.rules.refuses_queued(entry)):
                        client.admit(readmission(row, entry, seed))
            if len(rows) < _ROWS_AT_A_TIME:
                break
            task = replace(task, after=rows[-1]["id"])
            await client.flush()
            if time.monotonic() > deadline or not await self._has_room():
                return task
        return None

    async def _has_room(self) -> bool:
        frontier = self._client.frontier
        if time.monotonic() > self._look_at:
            self._drops = await self._client.call(Holds(frontier).drops)
            self._fullness = (await self._client.call(frontier.redis.memory)).fullness
            self._look_at = time.monotonic() + _LOOK_SECONDS
        return self._fullness < (_FULL if self._client.is_short_of_work else _ROOMY)


def _next_rows(task: Revisit, store: Store) -> list[Row]:
    return list(islice(store.rows_of_seed(task.seed_id, COLUMNS, task.after), _ROWS_AT_A_TIME))
