"""Many names can be one server, so an address has slots too, over all workers."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from crawler.errors import Postponed
from crawler.frontier.shared import SharedState
from crawler.utils.recent import Recent
from crawler.worker.exchange.frontier_client import FrontierClient
from crawler.worker.leasing.slot import Slot

# For each of an address's slots, so many requests may wait on one worker.
_WAITERS_PER_SLOT = 3
_LONGEST_WAIT_SECONDS = 3
_ASK_AGAIN_SECONDS = 0.03
_LONGEST_PAUSE_SECONDS = 60


@dataclass
class _Address:
    """This worker's requests to one address."""

    turns: asyncio.Semaphore
    requests: int = 0  # That have a slot, or wait for one.
    seconds: float = 0.1  # For which a request has a slot, lately.
    booked_until: float = 0  # When those that were sent away will all have had their turn.


class AddressSlots:
    """A few requests wait for a slot. The hosts of the others pause, for longer the more there are,
    so that a server of ten thousand names neither fills the worker nor keeps it asking.
    """

    def __init__(self, client: FrontierClient) -> None:
        self._client = client
        self._shared = SharedState(client.frontier)
        self._most = client.frontier.config.concurrent_requests_per_address
        self._renewal_seconds = client.frontier.config.lease_seconds / 4
        self._addresses: Recent[str, _Address] = Recent(10_000)
        self._holders = (f"{client.worker_name}.{number}" for number in itertools.count())

    @asynccontextmanager
    async def occupy(self, address: str, slot: Slot) -> AsyncIterator[None]:
        """Raises Postponed if the address is too busy. Only a host with a delay needs a slot."""
        if not (address and self._most and slot.delay):
            yield
            return
        if not (here := self._addresses.get(address)):
            here = self._addresses[address] = _Address(asyncio.Semaphore(self._most))
        # A second request on a slot, as in a login, would lose the work of the first.
        may_leave = not slot.is_used
        if may_leave and here.requests >= self._most * (1 + _WAITERS_PER_SLOT):
            raise self._postponed(here, slot)
        here.requests += 1
        try:
            async with self._taken(address, here, _LONGEST_WAIT_SECONDS if may_leave else None):
                yield
        except _Busy:
            raise self._postponed(here, slot) from None
        finally:
            here.requests -= 1

    @asynccontextmanager
    async def _taken(
        self, address: str, here: _Address, patience: float | None
    ) -> AsyncIterator[None]:
        holder = next(self._holders)
        loop = asyncio.get_running_loop()
        take = self._shared.take_address(address, holder)
        has_turn = False
        renewal = None

        def renew() -> None:
            nonlocal renewal
            self._client.tell(take)
            renewal = loop.call_later(self._renewal_seconds, renew)

        try:
            try:
                async with asyncio.timeout(patience):
                    has_turn = await here.turns.acquire()
                    while not await self._client.ask(take):
                        await asyncio.sleep(_ASK_AGAIN_SECONDS)
            except TimeoutError:
                raise _Busy from None
            renewal = loop.call_later(self._renewal_seconds, renew)
            since = time.monotonic()
            yield
            here.seconds += (time.monotonic() - since - here.seconds) / 8
        finally:
            if renewal:
                renewal.cancel()
            if has_turn:
                self._client.tell(self._shared.leave_address(address, holder))
                here.turns.release()

    def _postponed(self, here: _Address, slot: Slot) -> Postponed:
        now = time.monotonic()
        earliest = now + here.seconds * _WAITERS_PER_SLOT / 2
        turn = max(here.booked_until, earliest) + here.seconds / self._most
        here.booked_until = min(turn, now + _LONGEST_PAUSE_SECONDS)
        slot.pause = here.booked_until - now
        return Postponed("its address is busy")


class _Busy(Exception):
    """No slot came in time."""
