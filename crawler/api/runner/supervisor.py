"""Worker processes for `run`: started, replaced if they die, and stopped."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any

from crawler.errors import CrawlerError
from crawler.utils import private

_STOP_SECONDS = 20
_LARGEST_LOG = 10_000_000
# More deaths than a URL that kills its workers can cause, with no other work done in between.
_MOST_DEATHS_IN_A_ROW = 5


class Supervisor:
    """No worker outlives its `with` block, or this process."""

    def __init__(
        self,
        count: int,
        settings: Mapping[str, Any],
        spider: str | None,
        log: Path,
        inherited: list[int],
    ) -> None:
        """Starts no worker yet. `inherited` are file descriptors that the workers keep open."""
        self._count = count
        self._log = log
        self._inherited = inherited
        job = {"settings": dict(settings), "spider": spider, "import_path": sys.path}
        try:
            self._job = json.dumps(job, default=os.fspath).encode() + b"\n"
        except TypeError:
            message = "settings go to other processes, so give a class by its import path"
            raise CrawlerError(message) from None
        self._workers: list[subprocess.Popen[bytes]] = []
        self._deaths = self._done = 0

    def __enter__(self) -> "Supervisor":
        self._workers = [self._start() for _ in range(self._count)]
        return self

    def check(self, done: int) -> None:
        self._rotate_log()
        if done != self._done:
            self._deaths = 0
            self._done = done
        for number, worker in enumerate(self._workers):
            # One that ends well has closed its spider, and is not replaced.
            if worker.poll():
                self._deaths += 1
                if self._deaths >= _MOST_DEATHS_IN_A_ROW * self._count:
                    last = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
                    raise CrawlerError(f"the workers keep failing; {self._log} ends: {last}")
                worker.communicate()  # Which closes its pipe.
                self._workers[number] = self._start()

    def kill(self) -> None:
        """Ends workers at once, where nothing that they hold is wanted."""
        for worker in self._workers:
            worker.kill()

    @property
    def all_ended(self) -> bool:
        return all(worker.poll() == 0 for worker in self._workers)

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        try:
            for worker in self._workers:
                worker.terminate()
            for worker in self._workers:
                worker.wait(deadline - time.monotonic())
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            pass  # Their leases run out, so nothing is lost.
        finally:
            for worker in self._workers:
                worker.kill()
                worker.communicate()

    def _rotate_log(self) -> None:
        """Moves a large log's lines aside. Workers append to it, so the file itself must stay."""
        with suppress(OSError):
            if self._log.stat().st_size > _LARGEST_LOG:
                with (
                    open(f"{self._log}.1", "wb", opener=private.opener) as earlier,
                    self._log.open("r+b") as log,
                ):
                    shutil.copyfileobj(log, earlier)
                    log.truncate(0)

    def _start(self) -> subprocess.Popen[bytes]:
        with open(self._log, "ab", opener=private.opener) as log:
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "crawler.api.runner.worker_process"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=self._inherited,
                start_new_session=True,
            )
        # Not on the command line, where other users could read passwords.
        assert worker.stdin
        worker.stdin.write(self._job)
        worker.stdin.flush()
        return worker
