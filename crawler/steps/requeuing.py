"""The task `Requeue`: turns a seed's records back into work, as fast as Redis has room for it.

A pass, a retry, new options and a rebuilt Redis all use it. Each record is fetched again, or has
its stored links followed, or is left alone.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice

from crawler.entries import Check, Entry, Requeue, Requisite, Validators
from crawler.errors import NoRoom
from crawler.frontier.holds import Holds
from crawler.frontier.parking import Parking
from crawler.frontier.queues import Admission
from crawler.frontier.shared import SharedState
from crawler.holds import Hold
from crawler.omissions import Omission
from crawler.schemes import scheme_of
from crawler.seeds.read_options import ReadOptions
from crawler.steps.read.stored import StoredLinks
from crawler.store.records import Store
from crawler.store.stored import StoredRecord
from crawler.worker.outages import Outages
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
        self, links: StoredLinks, seeds: Seeds, recorder: Recorder, outages: Outages
    ) -> None:
        self._links = links
        self._seeds = seeds
        self._recorder = recorder
        self._client = links.client
        self._files = recorder.files
        self._in_thread = partial(outages.outlast, ThreadPoolExecutor(8, "bytes"))
        self._look_at = 0.0
        self._fullness = 0.0
        self._drops: list[Hold] = []

    async def advance(self, task: Requeue, now: float) -> Requeue | None:
        """Works for a few seconds, and returns the rest of the task. `now` is Redis's time."""
        if not await self._has_room():
            is_full = self._fullness > _FULL
            raise NoRoom("Redis is too full for a pass: raise its maxmemory" if is_full else "")
        check = Check(task.asked_at, task.refetch != "due") if task.checks_store else None
        if task.seed_id and not task.after:
            await self._begin(task, check, now)
        deadline = time.monotonic() + _PART_SECONDS
        while records := await self._recorder.call(partial(_next_records, task)):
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
        if task.relink or task.refetch == "all":  # All its links will be counted again.
            client.tell(SharedState(client.frontier).forget_refused(seed_id))
        if task.refetch == "failures":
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
                    {} if record.key in without_bytes else _validators(record, entry, seed)
                )
                self._client.admit(_readmission(entry, seed))
            elif not task.relink or record.is_gone or isinstance(entry.purpose, Requisite):
                continue
            elif self._links.needs_a_fetch(record, entry, seed):
                self._client.admit(_readmission(entry, seed))
            elif record.kind in ("page", "redirect"):
                to_follow.append((entry, seed))
        await self._links.follow_all(to_follow)

    async def _without_bytes(self, records: Sequence[StoredRecord]) -> set[bytes]:
        """Returns the keys of those whose bytes FILES_STORE has lost, as a backup may have."""
        kept = [record for record in records if record.has_bytes and not record.is_gone]

        def missing(some: list[StoredRecord]) -> list[StoredRecord]:
            return [record for record in some if not self._files.has(record.sha256)]

        ways = self._files.lookups_at_once
        groups = [kept[start::ways] for start in range(min(ways, len(kept)))]
        found = await asyncio.gather(*(self._in_thread(partial(missing, g)) for g in groups))
        if lost := [record for group in found for record in group]:
            logger.warning(
                "The bytes of %d files are missing, such as %s: fetching them again",
                len(lost),
                lost[0].url,
            )
        return {record.key for record in lost}

    def _is_dropped(self, entry: Entry) -> bool:
        return any(hold.applies_to(entry.url, entry.seed_id) for hold in self._drops)

    async def _has_room(self) -> bool:
        frontier = self._client.frontier
        if time.monotonic() > self._look_at:
            self._drops = await self._client.call(Holds(frontier).drops)
            self._fullness = (await self._client.call(frontier.redis.memory)).fullness
            self._look_at = time.monotonic() + _LOOK_SECONDS
        return self._fullness < (_FULL if self._client.is_short_of_work else _ROOMY)


def _next_records(task: Requeue, store: Store) -> list[StoredRecord]:
    return list(islice(store.of_seed(task.seed_id, task.after), _RECORDS_AT_A_TIME))


def _readmission(entry: Entry, seed: CompiledSeed) -> Admission:
    """Requeues the record without touching the Bloom filter."""
    return seed.admission(entry, entry.depth, "revive")._replace(key=None)


def _retry(record: StoredRecord, entry: Entry, seed: CompiledSeed) -> Admission:
    if record.last_error and not record.has_passed_a_cap:  # A pass could not refresh it.
        entry.known = _validators(record, entry, seed)
    else:
        entry.is_retry = True
    return _readmission(entry, seed)


def _validators(record: StoredRecord, entry: Entry, seed: CompiledSeed) -> Validators:
    """Returns none where an answer of "not modified" would not do."""
    options = seed.options
    findings = record.findings
    if not record.is_in_sight or findings.lists_urls:  # The store does not keep a sitemap's URLs.
        return {}
    if record.kind == "page":
        reading = record.reading or ReadOptions().fingerprint("page")
        is_as_asked = reading == options.read_options.fingerprint("page")
        if not (is_as_asked and seed.can_follow_again(record, entry)):
            return {}
    elif findings.has_met_own_code and record.reading != options.read_options.fingerprint("file"):
        return {}  # `reread` has left it to a fetch.
    elif options.ftp_encoding and "\ufffd" in (record.title or ""):
        return {}  # Its name was read without that option.
    known = record.validators
    # A revisit record needs a response to refer to.
    needs_a_capture = options.warc and scheme_of(entry.url).http_scheme
    return {} if needs_a_capture and "archived" not in known else known
