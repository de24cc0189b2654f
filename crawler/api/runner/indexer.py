"""Indexing in the background, so that the first search or export finds little left to do."""

import logging
import threading
from typing import Self

from crawler.api.context import Context
from crawler.errors import CrawlerError
from crawler.store.search import catchup

logger = logging.getLogger(__name__)
_LOOK_SECONDS = 5
# A worker that uses this much of a core is held back by the CPU, and not by its hosts.
_BUSY = 0.7


class Indexer:
    """Works while no worker is short of CPU, and in any case for someone who is searching."""

    def __init__(self, context: Context, knows_workers: bool = True) -> None:
        self._context = context
        self._knows_workers = knows_workers
        self._wake = threading.Event()
        self._is_stopping = False
        self._is_needed = False
        self._thread = threading.Thread(target=self._run, name="indexer", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._is_stopping = True
        self._wake.set()
        self._thread.join(_LOOK_SECONDS)  # The store may be away.

    def hurry(self) -> None:
        self._is_needed = True
        self._wake.set()

    def _run(self) -> None:
        while not self._is_stopping:
            self._wake.wait(_LOOK_SECONDS)
            self._wake.clear()
            is_needed = self._is_needed
            self._is_needed = False
            try:
                self._catch_up(catchup.SEARCHABLE, is_needed)
                self._catch_up(catchup.MARKED, False)
            except CrawlerError as error:
                logger.log(logging.WARNING if is_needed else logging.DEBUG, "No index: %s", error)

    def _catch_up(self, goal: catchup.Goal, is_needed: bool) -> None:
        def may_go_on() -> bool:
            return not self._is_stopping and (is_needed or self._has_time_to_spare())

        if may_go_on():
            with self._context.store() as store:
                for _ in catchup.catch_up(store, goal):
                    if not may_go_on():
                        return

    def _has_time_to_spare(self) -> bool:
        workers = self._context.frontier().pulse().workers if self._knows_workers else []
        return not self._is_needed and all(worker.get("cpu", 0) < _BUSY for worker in workers)
