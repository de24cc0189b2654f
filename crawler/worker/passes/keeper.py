"""The thread that starts and ends passes, and trims the history. Each `sites` worker has one."""

import logging
import secrets
import threading
import time

from crawler.entries import Revisit
from crawler.errors import CrawlerError
from crawler.frontier.blocks import Blocks
from crawler.frontier.crawl import UNPAIRED, Frontier
from crawler.frontier.passes import Passes, relink_admission
from crawler.frontier.queues import Queues
from crawler.frontier.seeds import SeedRegistry
from crawler.store import forgetting
from crawler.store.blocks import StoredBlocks
from crawler.store.records import Store
from crawler.store.seeds import StoredSeeds
from crawler.worker.passes.closing import Closer
from crawler.worker.passes.restoring import pair

logger = logging.getLogger("crawler.worker")
_LOOK_SECONDS, _BUSY_SECONDS, _TROUBLE_SECONDS = 0.2, 0.05, 1
_LONGEST_TIDY_SECONDS, _WARNING_SECONDS = 3600, 8


class PassKeeper:
    """It has connections of its own, so that no lease waits for it. One at a time has the turn."""

    def __init__(self, frontier: Frontier, keeps_cookies: bool, restores: bool) -> None:
        """Unless it `restores`, an empty Redis starts the crawl over, whatever the store has."""
        self._of_worker, self._config, self._restores = frontier, frontier.config, restores
        self._frontier, self._store = (
            Frontier(self._config, frontier.seeds_key),
            Store(self._config),
        )
        self._passes, self._stored = Passes(self._frontier), StoredSeeds(self._store)
        self._closer = Closer(self._frontier, self._store, keeps_cookies, self._warn)
        self._name, self._tidy_at = secrets.token_hex(8), 0.0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="passes", daemon=True)
        self._warning: tuple[str | None, float] = None, 0

    @property
    def warning(self) -> str | None:
        text, until = self._warning
        return text if time.monotonic() < until else None

    def open(self) -> None:
        """Blocks until Redis and the store have the same seeds."""
        self._store.open()
        if note := pair(self._frontier.open(), self._store, self._restores):
            logger.warning("%s", note)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(_TROUBLE_SECONDS)  # It may be waiting for a server that is away.

    def _run(self) -> None:
        pause = 0.0
        while not self._stop.wait(pause):
            try:
                pause = _BUSY_SECONDS if self._step() else _LOOK_SECONDS
            except Exception as error:
                if not isinstance(error, CrawlerError):
                    logger.exception("Passes have met a bug")
                if not str(error).startswith("Redis"):  # The worker says that itself.
                    self._warn(f"cannot start or end passes: {error}")
                pause = _TROUBLE_SECONDS
        self._frontier.redis.close()
        self._store.close()

    def _step(self) -> bool:
        """Returns whether it had something to do."""
        meta = self._frontier.meta
        if UNPAIRED in meta or meta["id"] != self._of_worker.meta["id"]:  # Redis has lost it all.
            self.open()
        if time.monotonic() > self._tidy_at:
            self._tidy()
        if not self._passes.has_news(self._config.keeps_schedule):
            return False
        with self._passes.turn(self._name) as is_mine:
            return is_mine and any([self._start_due(), self._start_all(), self._closer.close()])

    def _start_due(self) -> bool:
        now = self._frontier.now()
        due = self._passes.due(now if self._config.keeps_schedule else 0)
        if not (due and self._passes.may_start_more):
            return False
        self._start([Revisit(seed_id, now, due_only) for seed_id, due_only in due.items()])
        self._frontier.redis.all([self._passes.unplan(seed_id) for seed_id in due])
        return True

    def _start_all(self) -> bool:
        if not (request := self._passes.of_all()):
            return False
        if request.after is None:
            if not self._passes.is_revisiting_since(request.started):
                self._passes.move_on(request, None)
            return False
        if not self._passes.may_start_more:
            return False
        ids = [row["id"] for row in self._stored.after(request.after)]
        self._start([Revisit(each, request.started, request.due_only) for each in ids])
        if not request.after:  # What a subclass has asked for outside any seed.
            self._passes.start([Revisit("", request.started, request.due_only)])
        self._passes.move_on(request, request._replace(after=ids[-1] if ids else None))
        return True

    def _start(self, revisits: list[Revisit]) -> None:
        """A seed that is being revisited already goes on with that pass."""
        if not (ids := [revisit.seed_id for revisit in revisits]):
            return
        seeds, states = SeedRegistry(self._frontier).get(ids), self._passes.states(ids)
        revisits = [
            revisit
            for revisit, seed, state in zip(revisits, seeds, states, strict=True)
            if seed and not state.revisit_began
        ]
        self._stored.update({each.seed_id: {"revisited_at": each.started} for each in revisits})
        self._passes.start(revisits)
        # A page that has not changed is not read, so its links to forgotten URLs would be missed.
        if ids := self._stored.needing_relink([each.seed_id for each in revisits]):
            # A tree's directories are all listed again anyway.
            if sites := [s.id for s in seeds if s and s.id in ids and not s.walks(s.url)]:
                queue = Queues(self._frontier).admit([relink_admission(sites)])
                self._frontier.redis.all(queue, replicate=True)
            self._stored.relinked(ids)

    def _tidy(self) -> None:
        kept_seconds = self._config.history_days * 86_400
        self._tidy_at = time.monotonic() + min(max(kept_seconds / 10, 1), _LONGEST_TIDY_SECONDS)
        blocks = StoredBlocks(self._store)
        blocks.tidy(Blocks(self._frontier, blocks).listed)
        forgetting.trim(self._store, self._frontier.now() - kept_seconds)

    def _warn(self, text: str) -> None:
        if text != self.warning:
            logger.warning("%s", text)
        self._warning = text, time.monotonic() + _WARNING_SECONDS
