"""What is away or full right now: Redis, the store or the disk."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from typing import TypeVar

from crawler.errors import CrawlerError, Outage, Postponed

logger = logging.getLogger("crawler.worker")
T = TypeVar("T")
RETRY_SECONDS = 0.5
_SILENCE_SECONDS = 8


class Outages:
    """While there is one, the worker claims nothing, and `status` shows its cause."""

    def __init__(self, is_stopping: Callable[[], bool]) -> None:
        self.is_stopping = is_stopping
        self._causes: dict[object, str] = {}
        self._watches: dict[Callable[[], None], asyncio.Task[None]] = {}

    @property
    def first(self) -> str | None:
        return next(iter(self._causes.values()), None)

    def report(self, source: object, error: Exception) -> None:
        if str(error) not in self._causes.values():
            logger.warning("%s. Claiming nothing until that is over.", str(error).rstrip("."))
        self._causes[source] = str(error)

    def clear(self, source: object) -> None:
        if self._causes.pop(source, None) and not self._causes:
            logger.info("Claiming again.")

    async def outlast(
        self,
        threads: Executor | None,
        work: Callable[[], T],
        starting: bool = False,
        server: str = "",
    ) -> T:
        """Run `work` in a thread until it succeeds. Raises Postponed if the worker stops first.

        While the worker is `starting`, a wrong set-up is raised, and only an Outage waited for.
        If the work needs a `server`, its silence is an outage too.
        """
        source = object()
        loop = asyncio.get_running_loop()
        silence = Outage(f"{server} has not answered for {_SILENCE_SECONDS} s") if server else None
        alarm = silence and loop.call_later(_SILENCE_SECONDS, self._report_first, source, silence)
        try:
            while True:
                try:
                    return await loop.run_in_executor(threads, work)
                except CrawlerError as error:
                    if starting and not isinstance(error, Outage):
                        raise
                    self.report(source, error)
                    if self.is_stopping():
                        raise Postponed(str(error)) from None
                await asyncio.sleep(RETRY_SECONDS)
        finally:
            if alarm:
                alarm.cancel()
            self.clear(source)

    def _report_first(self, source: object, error: Exception) -> None:
        if source not in self._causes:
            self.report(source, error)

    def watch(self, probe: Callable[[], None]) -> None:
        """Reports an outage for as long as `probe` raises one."""

        async def until_over() -> None:
            with suppress(Postponed):
                await self.outlast(None, probe)

        if probe not in self._watches or self._watches[probe].done():
            self._watches[probe] = asyncio.create_task(until_over())
