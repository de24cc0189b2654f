"""What is away or full right now. While anything is, the worker claims nothing."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Executor
from typing import TypeVar

from crawler.errors import CrawlerError, Outage, Postponed

logger = logging.getLogger("crawler.worker")
T = TypeVar("T")
RETRY_SECONDS = 0.5


class Troubles:
    def __init__(self, is_stopping: Callable[[], bool]) -> None:
        self._is_stopping = is_stopping
        self._current: dict[object, str] = {}

    @property
    def first(self) -> str | None:
        return next(iter(self._current.values()), None)

    def report(self, source: object, error: Exception) -> None:
        if str(error) not in self._current.values():
            logger.warning("%s. Claiming nothing until that is over.", str(error).rstrip("."))
        self._current[source] = str(error)

    def clear(self, source: object) -> None:
        if self._current.pop(source, None) and not self._current:
            logger.info("Claiming again.")

    async def outlast(self, threads: Executor, work: Callable[[], T], starting: bool = False) -> T:
        """Run `work` in a thread until it succeeds. At the start, a wrong set-up is fatal."""
        source = object()
        try:
            while True:
                try:
                    return await asyncio.get_running_loop().run_in_executor(threads, work)
                except CrawlerError as error:
                    if starting and not isinstance(error, Outage):
                        raise
                    self.report(source, error)
                    if self._is_stopping():
                        raise Postponed(str(error)) from None
                await asyncio.sleep(RETRY_SECONDS)
        finally:
            self.clear(source)
