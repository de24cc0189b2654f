"""The life of one URL: claim, fetch, read, admit, store, settle.

`Steps` says how to fetch, read and store. Those of the `sites` spider are in steps/sites.py, and
those of any other spider in bridge/project.py.
"""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from crawler.entries import Task
from crawler.errors import (
    ClosedByRobots,
    FetchError,
    Forgotten,
    NoBrowser,
    NoLongerWanted,
    NoRoom,
    OnHold,
    Outage,
    OverBudget,
    Postponed,
    ProxyDown,
    UrlEffect,
)
from crawler.frontier.bloom import BloomFilter
from crawler.frontier.commands import Command
from crawler.frontier.queues import Admission, Lease
from crawler.omissions import Omission
from crawler.worker.exchange.frontier_client import FrontierClient
from crawler.worker.leasing.held import HeldLease
from crawler.worker.leasing.leases import Leases
from crawler.worker.leasing.slot import Slot
from crawler.worker.outcomes import (
    Continue,
    Discard,
    Done,
    Fail,
    Outcome,
    Park,
    Receipt,
    Retry,
    Wait,
)

logger = logging.getLogger("crawler.worker")
_BUSY_HOST_SECONDS = 0.5
_UNRECORDED_SECONDS = 30
_NO_BROWSER_SECONDS = 10


class Reading(NamedTuple):
    """What reading a response gave."""

    result: Any  # For `Steps.store`.
    links: Sequence[Admission] = ()
    notes: Sequence[Command] = ()  # What else Redis should know, such as counts of refused links.
    error: FetchError | None = None  # The URL has failed, though some of its links were found.


class Steps(Protocol):
    """The work on a URL. Any step may raise, and `_after_error` then picks the outcome."""

    async def fetch(self, slot: Slot) -> Any: ...
    async def read(self, fetched: Any) -> Reading: ...
    async def store(self, result: Any) -> Receipt: ...
    async def store_failure(self, lease: Lease, error: FetchError) -> Receipt: ...

    async def advance(self, task: Task, now: float) -> Task | None:
        """Does the next part of a task, and returns the rest. `now` is Redis's time."""


async def live(
    held: HeldLease, steps: Steps, leases: Leases, client: FrontierClient, retry_times: int
) -> None:
    """Take one URL from its claim, which the exchange makes for many at once, to its outcome."""
    outcome: Outcome
    try:
        with leases.slot_of(held) as slot:  # The host is free again when this block ends.
            fetched = await steps.fetch(slot)
        await leases.unread.wait()  # Requests and renewals go out before this is parsed.
        if held.is_stale:
            raise Postponed("Redis has restarted, or the crawl was reset, during its fetch")
        reading = await steps.read(fetched)
        # Links go first, so that they can be fetched while the record waits for its commit.
        client.admit(*reading.links)
        client.tell(*reading.notes)
        if reading.error:
            raise reading.error
        outcome = Done(await steps.store(reading.result))
    except (Exception, asyncio.CancelledError) as error:
        outcome = await _after_error(error, held.lease, steps, retry_times)
    if isinstance(outcome, Discard):
        seen = held.lease.host, held.lease.entry.key
        client.tell(*BloomFilter(client.frontier).set_seen([seen], is_seen=False))
    leases.settle(held, outcome)  # The exchange tells Redis, once that has the links.


async def work_on(task: Task, held: HeldLease, steps: Steps, leases: Leases) -> None:
    """Do one part of a task. Its cursor moves only once Redis has all that this part admitted."""
    outcome: Outcome
    try:
        with leases.slot_of(held):
            rest = await steps.advance(task, held.lease.claimed_at)
        outcome = Continue(rest) if rest else Done(Receipt())
    except Forgotten:
        outcome = Discard()
    except NoRoom as full:
        outcome = Wait(_BUSY_HOST_SECONDS, str(full) or None)
    except (Postponed, Outage, asyncio.CancelledError):
        outcome = Wait(_BUSY_HOST_SECONDS)
    except Exception as error:
        warning = f"the task {type(task).__name__} has failed, so it stays queued: {error!r}"
        logger.exception("%s", warning)
        outcome = Wait(_UNRECORDED_SECONDS, warning)
    leases.settle(held, outcome)


async def _after_error(error: BaseException, lease: Lease, steps: Steps, retries: int) -> Outcome:
    """Apply the table of faults in errors.py."""
    if isinstance(error, Forgotten | ClosedByRobots):
        return Discard()
    if isinstance(error, OverBudget):
        return Park()
    if isinstance(error, NoLongerWanted):
        return Park(Omission.NEW_OPTIONS.label(lease.entry.seed_id))
    if isinstance(error, OnHold):
        return Park(error.label)
    if isinstance(error, Postponed):
        return Wait(error.seconds)
    if isinstance(error, NoBrowser):
        return Wait(_NO_BROWSER_SECONDS, str(error))  # Another worker may have one.
    if isinstance(error, ProxyDown):
        return Wait(warning=str(error))
    if isinstance(error, Outage) or _worker_has_cancelled():
        return Wait()
    if not isinstance(error, FetchError):
        logger.error("Unexpected error on %s", lease.entry.url, exc_info=error)
        error = FetchError.unexpected(error)
    if error.fault.url is UrlEffect.WAIT:
        return Wait(_BUSY_HOST_SECONDS)  # The host itself is paused for as long as it has asked.
    if not error.is_final(lease.entry.attempts, retries):
        return Retry(lease.entry.attempts + 1, error.retry_after)
    try:
        return Fail(await steps.store_failure(lease, error))
    except Forgotten:
        return Discard()
    except (Postponed, Outage):
        return Wait(_BUSY_HOST_SECONDS)
    except (Exception, asyncio.CancelledError) as refusal:
        warning = f"cannot record that {lease.entry.url} failed, so it stays queued: {refusal!r}"
        logger.error("%s", warning)
        return Wait(_UNRECORDED_SECONDS, warning)


def _worker_has_cancelled() -> bool:
    """Whether the worker itself has cancelled this task.

    A CancelledError from anywhere else, such as a pipeline, is an error like any other.
    """
    task = asyncio.current_task()
    return bool(task and task.cancelling())
