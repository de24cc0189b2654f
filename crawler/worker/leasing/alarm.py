"""When the next round trip to Redis starts."""

import asyncio


class Alarm:
    """Rings at the earliest time that anyone has asked for since it was last reset."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    def ring_within(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        if seconds <= 0:
            self._rung.set()
        elif self._timer is None or self._timer.when() > loop.time() + seconds:
            self._cancel_timer()
            self._timer = loop.call_later(seconds, self._rung.set)

    async def wait(self) -> None:
        await self._rung.wait()

    def reset(self) -> None:
        self._rung.clear()
        self._cancel_timer()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
