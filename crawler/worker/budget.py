"""A bound on the bytes of responses that a worker holds in memory."""

import asyncio
from collections import deque


class ByteBudget:
    """It is overdrawn by at most one response, so one of any size gets its turn."""

    def __init__(self, most: int) -> None:
        self._most, self._used = most, 0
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
