"""The thread that keeps Redis in step with the store, and starts and ends passes.

Each `sites` worker has one. They share the work, and none waits for another.
"""

import logging
import threading
import time

from crawler.errors import CrawlerError, Mismatch, RedisOutage
from crawler.frontier.blocks import Blocks
from crawler.frontier.crawl import Frontier
from crawler.frontier.history import History
from crawler.frontier.passes import Passes
from crawler.frontier.progress import Progress, ProgressNotes
from crawler.store import forgetting
from crawler.store.blocks import StoredBlocks
from crawler.store.crawls import CrawlState
from crawler.store.records import Store
from crawler.sync import rebuilding
from crawler.sync.pairing import Fit, Pairing
from crawler.sync.publishing import Publisher
from crawler.worker.jobs import Jobs
from crawler.worker.passes.closing import Closer
from crawler.worker.passes.notices import Notifier
from crawler.worker.passes.starting import Starter

logger = logging.getLogger("crawler.worker")
_LOOK_SECONDS = 0.2
_BUSY_SECONDS = 0.01
_TROUBLE_SECONDS = 1
_LONGEST_TIDY_SECONDS = 3600
_JOBS_SECONDS = 2
_WARNING_SECONDS = 8


class PassKeeper:
    """It has a connection to Redis of its own, so that no lease waits for it."""

    def __init__(self, frontier: Frontier, keeps_cookies: bool, restores: bool) -> None:
        """Prepares the keeper of one worker.

        Unless it `restores`, an empty Redis starts the crawl over, whatever the store has.
        """
        self._of_worker = frontier
        self._config = frontier.config
        self._restores = restores
        self._frontier = Frontier(self._config, frontier.seeds_key)
        self._store = Store(self._config, shares_connection=True)
        self._pairing = Pairing(self._frontier, self._store)
        self._publisher = Publisher(self._frontier, self._store)
        self._starter = Starter(self._frontier, self._store)
        self._closer = Closer(self._frontier, self._store, self._publisher, keeps_cookies)
        self._notifier = Notifier(self._config, self._warn) if self._config.stays_up else None
        self._history = History(self._frontier)
        self._wake = threading.Event()
        self._is_stopping = False
        self._thread = threading.Thread(target=self._run, name="passes", daemon=True)
        self._tidy_at = self._jobs_at = 0.0
        self._needs_checkpoint = False
        self._warning: tuple[str | None, float] = None, 0
        self._doubts = self._doubts_cleared = 0
        self.is_paired = True  # As of its last look.
        self.problem: str | None = None  # Why the worker must not work: its store is the wrong one.

    @property
    def warning(self) -> str | None:
        text, until = self._warning
        return text if time.monotonic() < until else None

    # These block, and are called with the worker's own connection to Redis before `start`.

    def prepare(self) -> None:
        """Opens the store, and has any running worker show which store it uses."""
        self._store.open()
        Pairing(self._of_worker.open(), self._store).probe()

    def join(self) -> None:
        """Raises unless its store and its files are the crawl's. Call it under the crawl's lock."""
        pairing = Pairing(self._of_worker, self._store)
        if note := pairing.mend(starts_over=not self._restores):
            logger.warning("%s", note)
        pairing.check_files()
        pairing.note_join()
        # Nothing may be fetched under options that the store has changed.
        Publisher(self._of_worker, self._store).publish()

    def start_over(self) -> None:
        """Gives a Redis that has just been emptied to this store, with nothing crawled."""
        found = ProgressNotes(self._of_worker).read()
        rebuilding.start_over(self._of_worker, self._store, found)

    def start(self) -> None:
        self._thread.start()
        if self._notifier:
            self._notifier.start()

    def wake(self) -> None:
        """Makes the keeper look at once, since the store has news."""
        self._wake.set()

    def doubt(self) -> None:
        """Makes the keeper check Redis before the worker claims more, since it may have
        gone back.
        """
        self._doubts += 1
        self.wake()

    @property
    def is_sure(self) -> bool:
        return self._doubts_cleared == self._doubts

    def stop(self) -> None:
        self._is_stopping = True
        self.wake()
        if self._thread.is_alive():
            self._thread.join(_TROUBLE_SECONDS)  # It may be waiting for a server that is away.
        if self._notifier:
            self._notifier.stop()

    def _run(self) -> None:
        while not self._is_stopping:
            self._wake.clear()
            try:
                pause = _BUSY_SECONDS if self._step() else _LOOK_SECONDS
            except Exception as error:
                if isinstance(error, Mismatch):
                    self.problem = str(error)
                elif not isinstance(error, CrawlerError):
                    logger.exception("Passes have met a bug")
                if not isinstance(error, RedisOutage):  # The worker says that itself.
                    self._warn(f"cannot start or end passes: {error}")
                pause = _TROUBLE_SECONDS
            self._wake.wait(pause)
        self._frontier.redis.close()
        self._store.close()

    def _step(self) -> bool:
        """Returns whether it had something to do."""
        if not self._frontier.meta:
            self._frontier.open()
        doubts = self._doubts
        fit, progress, state = self._pairing.examine()
        if fit is not Fit.GOOD:
            self._mend(fit)
            return True
        self.is_paired = True
        self.problem = None
        if not self.is_sure:
            self._publisher.publish()
            self._doubts_cleared = doubts
            return True
        self._history.take_sample_if_due()
        if "probe" in progress.meta:
            self._pairing.note_join()
        # Passes end even while Redis is too full for more to start, since that may free it.
        has_closed = progress.has_quiet_seeds and self._closer.close(progress.queued or 0)
        if refusal := self._publisher.refused_events:
            self._publisher.refused_events = None
            self._warn(refusal)
        if has_closed:
            self._needs_checkpoint = True
            if self._notifier:
                self._notifier.wake()
            fit, progress, state = self._pairing.examine()
        if fit is not Fit.GOOD or self._start(progress, state) or has_closed:
            return True
        self._tidy()
        return False

    def _mend(self, fit: Fit) -> None:
        if fit in (Fit.OTHER_STORE, Fit.STORE_BEHIND):
            self.is_paired = False
            self.problem = self.problem or "its store does not fit Redis"
        if note := self._pairing.mend(starts_over=not self._restores):
            logger.warning("%s", note)

    def _start(self, progress: Progress, state: CrawlState) -> bool:
        starter = self._starter
        has_published = self._publisher.step(progress, state)
        if starter.queue_tasks(progress, state) or has_published:
            return True
        if not Passes(self._frontier).has_room_for_tasks():
            return False
        if state.recrawl_after is not None:
            return starter.go_on_with_recrawl()
        return self._config.stays_up and starter.ask_for_due(self._frontier.now())

    def _tidy(self) -> None:
        if self._needs_checkpoint:
            self._needs_checkpoint = False
            self._store.db.checkpoint()
        if time.monotonic() > self._jobs_at and not Jobs(self._frontier, self._store).tidy():
            self._jobs_at = time.monotonic() + _JOBS_SECONDS
        if time.monotonic() < self._tidy_at:
            return
        kept_seconds = self._config.history_days * 86_400
        self._tidy_at = time.monotonic() + min(max(kept_seconds / 10, 1), _LONGEST_TIDY_SECONDS)
        blocks = StoredBlocks(self._store)
        blocks.tidy(Blocks(self._frontier, blocks).listed)
        forgetting.trim(self._store, self._frontier.now() - kept_seconds)

    def _warn(self, text: str) -> None:
        if text != self.warning:
            logger.warning("%s", text)
        self._warning = text, time.monotonic() + _WARNING_SECONDS
