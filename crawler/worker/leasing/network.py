"""Whether a fetch has failed because of its host, or because this machine is cut off."""

import asyncio
import logging
import math
import random
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, NamedTuple

from crawler.errors import Fault, FetchError, NetworkDown
from crawler.net import names, probes

logger = logging.getLogger("crawler.worker")
_OF_THE_WAY = ("dns", "refused", "timeout", "connection")
_WITNESSES_KEPT = 16
_WITNESS_SECONDS = 300
# Fewer servers than this may well fail together.
_QUORUM = 3
# An answer to another fetch saves a probe, and so is worth this wait.
_ANSWER_SECONDS = 0.5
# During an outage, one fetch starts this often. Any answer ends the outage.
_TRIAL_SECONDS = 1
_SHOWN_SECONDS = 90


class Server(NamedTuple):
    """One that has answered a request without a proxy."""

    name: str
    port: int
    addresses: tuple[str, ...]


# Gives the cause of an outage, if there is one.
_Check = Callable[[list[Server]], Coroutine[Any, Any, str | None]]


class Network:
    """The servers that have answered lately are witnesses. A failure counts against its host only
    if one of them can still be reached, or if there are too few to tell.
    """

    def __init__(self) -> None:
        self._witnesses: OrderedDict[str, tuple[Server, float]] = OrderedDict()
        self._answered_at = self._trial_at = self._was_down_at = -math.inf
        self._outage: tuple[str, float] | None = None  # Its cause, and when it began.
        self._failing: set[str] = set()  # Names, while nothing has ever answered.
        self._checks: dict[_Check, asyncio.Task[str | None]] = {}

    @property
    def outage(self) -> str | None:
        """A worker that has had nothing to try for a while no longer knows of one."""
        is_known = time.monotonic() < self._was_down_at + _SHOWN_SECONDS
        return self._outage[0] if self._outage and is_known else None

    def room(self, wanted: int) -> int:
        """Returns how many of the `wanted` fetches may start."""
        if not self.outage:
            return wanted
        return min(wanted, time.monotonic() > self._trial_at + _TRIAL_SECONDS)

    def note_start(self) -> None:
        self._trial_at = time.monotonic()

    def note_answer(self, server: Server | None) -> None:
        self._answered_at = time.monotonic()
        if server:
            self._witnesses[server.name] = server, self._answered_at
            self._witnesses.move_to_end(server.name)
            if len(self._witnesses) > _WITNESSES_KEPT:
                self._witnesses.popitem(last=False)
        if self._outage:
            self._end_outage()

    async def excuse(self, error: FetchError, name: str, started_at: float) -> None:
        """Raises NetworkDown unless the host is to blame for `error`."""
        if error.fault.code not in _OF_THE_WAY:
            return
        if cause := await self._own_fault(error, name):
            if not self._outage:
                logger.warning("Waiting: %s. No URL fails for it.", cause)
            self._was_down_at = time.monotonic()
            self._outage = cause, self._outage[1] if self._outage else self._was_down_at
        elif self._outage:
            self._end_outage()
        if started_at <= self._was_down_at:
            raise NetworkDown(cause)

    def _end_outage(self) -> None:
        logger.info("The network is back.")
        # Trials may still fail of it.
        self._outage = None
        self._was_down_at = time.monotonic()

    async def _own_fault(self, error: FetchError, name: str) -> str | None:
        if error.fault is Fault.NO_SOCKET:
            return f"this worker {error}"
        since = (self._outage[1] if self._outage else time.monotonic()) - _WITNESS_SECONDS
        witnesses = [witness for witness, at in self._witnesses.values() if at > since]
        if not witnesses:
            return await self._fault_without_witnesses(error.fault, name)
        if error.fault.code == "dns":
            named = [one for one in witnesses if not names.is_address(one.name)]
            # A cache may still know those names while the network is down.
            if named and (cause := await self._shared(_names_fail, named)):
                return cause
        if (
            len({one.addresses[0] for one in witnesses}) < _QUORUM
            and error.fault is not Fault.NO_ROUTE
        ):
            return None
        return await self._shared(self._witnesses_fail, witnesses)

    async def _fault_without_witnesses(self, fault: Fault, name: str) -> str | None:
        """Returns the fault for an error that no other fetch can explain.

        That happens when a worker starts while its network is down. One dead seed must still end.
        """
        if fault not in (Fault.NO_ROUTE, Fault.NO_NAME_SERVER):
            return None
        if len(self._failing) < _QUORUM:
            self._failing.add(name)
            await asyncio.sleep(_ANSWER_SECONDS)  # For the others that fail at this moment.
        if len(self._failing) < _QUORUM:
            return None
        if fault is Fault.NO_ROUTE:
            return None if probes.has_a_route() else "this machine has no route to the network"
        return await self._shared(_names_fail, [])

    async def _witnesses_fail(self, witnesses: list[Server]) -> str | None:
        began = time.monotonic()
        while self._answered_at < began and time.monotonic() < began + _ANSWER_SECONDS:
            await asyncio.sleep(0.01)
        if self._answered_at >= began:
            return None
        chosen = random.sample(witnesses, min(len(witnesses), _QUORUM))
        if await _any(probes.connects(each, one.port) for one in chosen for each in one.addresses):
            return None
        return None if self._answered_at >= began else "no host answers, so the network is down"

    async def _shared(self, check: _Check, witnesses: list[Server]) -> str | None:
        """Fetches that fail together wait for one check."""
        if check not in self._checks or self._checks[check].done():
            self._checks[check] = asyncio.create_task(check(witnesses))
        return await asyncio.shield(self._checks[check])


async def _names_fail(witnesses: list[Server]) -> str | None:
    chosen = random.sample(witnesses, min(len(witnesses), _QUORUM))
    if await _any(probes.resolves(one.name) for one in chosen):
        return None
    # A few names may fail by the fault of their own name servers.
    if len({one.name for one in witnesses}) < _QUORUM and await probes.has_a_name_server():
        return None
    return "the name server does not answer"


async def _any(checks: Iterable[Awaitable[bool]]) -> bool:
    tasks = list(map(asyncio.ensure_future, checks))
    try:
        for first in asyncio.as_completed(tasks):
            if await first:
                return True
        return False
    finally:
        for task in tasks:
            task.cancel()
