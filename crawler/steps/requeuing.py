"""The task `Requeue`: turns a seed's records back into work, as fast as Redis has room for it.

A pass, a retry, new options and a rebuilt Redis all use it. Each record is fetched again, or has
its stored links followed, or is left alone.
"""

import asyncio
import logging
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from crawler.entries import Check, Entry, Requeue, Requisite
from crawler.errors import NoRoom
from crawler.frontier.holds import Holds
from crawler.frontier.parking import Parking
from crawler.frontier.queues import Admission, Mode
from crawler.frontier.shared import SharedState
from crawler.holds import Hold
from crawler.omissions import Omission
from crawler.steps.read.stored import StoredLinks
from crawler.steps.store.bytes import LostBytes
from crawler.store.selections import next_records
from crawler.store.stored import StoredRecord
from crawler.worker.passes.starting import is_selected
from crawler.worker.recorder import Recorder
from crawler.worker.seeds import CompiledSeed, Seeds, first_entry

logger = logging.getLogger("crawler.worker")
_PART_SECONDS = 2
_RECORDS_AT_A_TIME = 100
# By then every worker has heard of new options, and has stored what it read before.
_NOTICE_SECONDS = 1.5
# Shares of `maxmemory`. Past the first, only a worker that lacks work queues more.
_ROOMY = 0.7
_FULL = 0.95
_LOOK_SECONDS = 0.1


class Requeuer:
    """Does the task a few seconds at a time."""

    def __init__(
        self, links: StoredLinks, seeds: Seeds, recorder: Recorder, lost_bytes: LostBytes
    ) -> None:
        self._links = links
        self._seeds = seeds
        self._recorder = recorder
        self._client = links.client
        self._lost_bytes = lost_bytes
        self._look_at = 0.0
        self._fullness = 0.0
        self._drops: list[Hold] = []

    async def advance(self, task: Requeue, now: float) -> Requeue | None:
        """Works for a few seconds, and returns the rest of the task. `now` is Redis's time."""
        if not await self._has_room():
            is_full = self._fullness > _FULL
            raise NoRoom("Redis is too full for a pass: raise its maxmemory" if is_full else "")
        check = _check_of(task)
        if task.seed_id and not task.after:
            await self._begin(task, check, now)
        deadline = time.monotonic() + _PART_SECONDS
        while records := await self._recorder.call(
            partial(next_records, task=task, most=_RECORDS_AT_A_TIME)
        ):
            await self._requeue(records, task, check)
            if len(records) < _RECORDS_AT_A_TIME:
                break
            task = replace(task, after=records[-1].id)
            await self._client.keep_up()
            if time.monotonic() > deadline or not await self._has_room():
                return task
        return None

    async def _begin(self, task: Requeue, check: Check | None, now: float) -> None:
        client = self._client
        seed_id = task.seed_id
        if task.relink and not task.checks_store:
            await asyncio.sleep(min(task.asked_at - now, 0) + _NOTICE_SECONDS)
            labels = Omission.MAX_PAGES.label(seed_id), Omission.NEW_OPTIONS.label(seed_id)
            await client.call(partial(Parking(client.frontier).release, *labels))
        if (task.relink or task.refetch == "all") and task.changed_after is None:
            # All its links will be counted again.
            client.tell(SharedState(client.frontier).forget_refused(seed_id))
        if task.refetch in ("failures", "rest"):
            return
        # Its records do not lead to its own URL if another seed has that, or if nobody has.
        seed = await self._seeds.reread(Entry("", seed_id))
        own = seed.first_admission()
        own.entry.check = check
        owner = await self._links.owners.one(first_entry(seed.options).key)
        if owner and owner.seed_id == seed_id:
            return
        is_wanted = (task.refetch or owner) and not self._is_dropped(own.entry)
        client.admit(own if is_wanted else own._replace(mode="new"))

    async def _requeue(
        self, records: Sequence[StoredRecord], task: Requeue, check: Check | None
    ) -> None:
        without_bytes = await self._without_bytes(records) if task.refetch != "failures" else ()
        to_follow = []
        for record in records:
            is_wanted = record.key in without_bytes or is_selected(record, task)
            if not ((is_wanted or task.relink) and (entry := record.entry)):
                continue
            seed = await self._seeds.of(entry)
            entry.check = check
            # Otherwise it would be parked once more with each pass.
            is_refused = self._is_dropped(entry) or seed.rules.refuses_queued(entry)
            if is_wanted and task.refetch == "failures":
                self._client.admit(_retry(record, entry, seed))
            elif is_wanted and not is_refused:
                entry.known = (
                    {} if record.key in without_bytes else seed.validators_of(record, entry)
                )
                # A host that this pass has given up on gets no second chance in it.
                mode: Mode = "again" if task.refetch == "rest" else "revive"
                self._client.admit(_readmission(entry, seed, mode))
            elif not task.relink or record.is_gone or isinstance(entry.purpose, Requisite):
                continue
            elif self._links.needs_a_fetch(record, entry, seed):
                self._client.admit(_readmission(entry, seed))
            elif record.kind in ("page", "redirect"):
                to_follow.append((entry, seed))
        await self._links.follow_all(to_follow)

    async def _without_bytes(self, records: Sequence[StoredRecord]) -> Collection[bytes]:
        """Returns the keys of those whose bytes are lost."""
        if lost := await self._lost_bytes.among(records):
            logger.warning(
                "The bytes of %d files are missing, such as %s: fetching them again",
                len(lost),
                next(iter(lost.values())).url,
            )
        return lost

    def _is_dropped(self, entry: Entry) -> bool:
        return any(hold.applies_to(entry.url, entry.seed_id) for hold in self._drops)

    async def _has_room(self) -> bool:
        frontier = self._client.frontier
        if time.monotonic() > self._look_at:
            self._drops = await self._client.call(Holds(frontier).drops)
            self._fullness = (await self._client.call(frontier.redis.memory)).fullness
            self._look_at = time.monotonic() + _LOOK_SECONDS
        return self._fullness < (_FULL if self._client.needs_urls else _ROOMY)


def _check_of(task: Requeue) -> Check | None:
    sees_all = task.refetch != "due" and task.changed_after is None
    meets_deferred = task.defers or task.refetch == "rest"
    return Check(task.asked_at, sees_all, meets_deferred) if task.checks_store else None


def _readmission(entry: Entry, seed: CompiledSeed, mode: Mode = "revive") -> Admission:
    """Requeues the record without touching the Bloom filter."""
    return seed.admission(entry, entry.depth, mode)._replace(key=None)


def _retry(record: StoredRecord, entry: Entry, seed: CompiledSeed) -> Admission:
    if record.last_error and not record.has_passed_a_cap:  # A pass could not refresh it.
        entry.known = seed.validators_of(record, entry)
    else:
        entry.is_retry = True
    return _readmission(entry, seed)
