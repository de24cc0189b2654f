"""The line in which responses wait to be read."""

import asyncio
from collections import deque
from collections.abc import Callable

_AT_A_TIME = 8
_LOOK_SECONDS = 0.01


class Turnstile:
    """Lets a few through in each turn of the event loop. If hundreds were parsed in one turn,
    renewals and heartbeats would be late, and healthy connections would time out.
    """

    def __init__(self, is_closed: Callable[[], bool], on_pass: Callable[[], None]) -> None:
        self._is_closed, self._on_pass = is_closed, on_pass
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
