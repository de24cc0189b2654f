"""Ends an exchange that has fallen silent. A time-out on each read cost more than the read."""

import asyncio
import math
from typing import Any


class Watchdog:
    """Its `async with` block raises TimeoutError once `feed` has not been called for too long."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._loop = asyncio.get_running_loop()
        self._limit: asyncio.Timeout | None = None
        self._is_set = False

    def feed(self) -> None:
        self._due = self._loop.time() + self.seconds

    def rest(self) -> None:
        """Stops the clock. Until it is fed again, the wait is not the server's fault."""
        self._due = math.inf

    async def __aenter__(self) -> None:
        self._limit = await asyncio.timeout(None).__aenter__()
        self.feed()
        if not self._is_set:
            self._check()

    async def __aexit__(self, *error: Any) -> None:
        assert self._limit
        limit = self._limit
        self._limit = None
        await limit.__aexit__(*error)

    def _check(self) -> None:
        now = self._loop.time()
        self._is_set = self._limit is not None and now < self._due
        if self._is_set:
            self._loop.call_at(min(self._due, now + self.seconds), self._check)
        elif self._limit:
            self._limit.reschedule(self._due)
