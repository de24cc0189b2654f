"""Limits on how much a worker takes on at once: bytes, parsing and open files."""

import asyncio
import logging
import resource
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from crawler.settings import SITES


class ByteBudget:
    """It is overdrawn by at most one response, so one of any size gets its turn."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._used = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    @property
    def is_spent(self) -> bool:
        return self._used > self._most

    async def wait_for_room(self) -> None:
        while self.is_spent:
            self._waiting.append(turn := asyncio.get_running_loop().create_future())
            await turn

    def spend(self, size: int) -> None:
        self._used += size

    def refund(self, size: int) -> None:
        self._used -= size
        while self._waiting and not self.is_spent:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)


_AT_A_TIME = 8
_LOOK_SECONDS = 0.01


class Turnstile:
    """Lets a few through in each turn of the event loop. If hundreds were parsed in one turn,
    renewals and heartbeats would be late, and healthy connections would time out.
    """

    def __init__(self, is_closed: Callable[[], bool], on_pass: Callable[[], None]) -> None:
        self._is_closed = is_closed
        self._on_pass = on_pass
        self._line: deque[asyncio.Future[None]] = deque()

    def __len__(self) -> int:
        return len(self._line)

    def wait(self) -> asyncio.Future[None]:
        loop = asyncio.get_running_loop()
        if not self._line:
            loop.call_soon(self._turn)
        self._line.append(turn := loop.create_future())
        return turn

    def _turn(self) -> None:
        loop = asyncio.get_running_loop()
        if self._is_closed():
            loop.call_later(_LOOK_SECONDS, self._turn)
            return
        for _ in range(min(_AT_A_TIME, len(self._line))):
            if not (turn := self._line.popleft()).done():
                turn.set_result(None)
        if self._line:
            loop.call_soon(self._turn)
            self._on_pass()


logger = logging.getLogger("crawler.worker")
# For idle connections, the store, the spool, parsers and name lookups.
_KEPT_FREE = 384
# An FTP fetch has two connections, and a second address may be tried beside the first.
_FOR_A_FETCH = 2


def allowed_fetches(wanted: int) -> int:
    """Raises the process's limit as far as it is needed and allowed."""
    (limit, highest), needed = (
        resource.getrlimit(resource.RLIMIT_NOFILE),
        _KEPT_FREE + _FOR_A_FETCH * wanted,
    )
    if limit == resource.RLIM_INFINITY or limit >= needed:
        return wanted
    with suppress(ValueError, OSError):
        raised = needed if highest == resource.RLIM_INFINITY else min(needed, highest)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, highest))
        limit = raised
    allowed = min(wanted, max(limit - _KEPT_FREE, limit // 4) // _FOR_A_FETCH)
    if allowed < wanted:
        logger.log(
            logging.INFO if wanted == SITES["CONCURRENT_REQUESTS"] else logging.WARNING,
            "Fetching %d URLs at once, not %d: this process may open only %d files (ulimit -n)",
            *(allowed, wanted, limit),
        )
    return allowed
