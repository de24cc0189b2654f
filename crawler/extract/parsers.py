"""Reads documents in child processes, where a parser that hangs or crashes costs one file."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from queue import LifoQueue
from typing import TYPE_CHECKING, Any, NamedTuple, Self
from weakref import WeakSet

from crawler.errors import Fault
from crawler.seeds.read_options import ReadOptions

if TYPE_CHECKING:
    from crawler.config import Config

Reading = dict[str, Any]  # Fields of a record.
# A service manager sends these to every process at once.
_STOPPED = (-signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)


class Job(NamedTuple):
    """A file to read, and the hints at what it is."""

    path: str
    name: str
    content_type: str
    options: ReadOptions = ReadOptions()
    page_url: str = ""  # If it is to be read as the page of this URL.
    parse_options: tuple[
        Any, ...
    ] = ()  # Its `ParseOptions`, if the answer is to be a whole `PageReading`.
    refresh: str | None = None  # Where the page's Refresh header leads.


class Caps(NamedTuple):
    """On reading one file."""

    seconds: float
    memory_mb: int
    ocr_seconds: float = 0

    @classmethod
    def of(cls, config: "Config") -> Self:
        return cls(config.parse_seconds, config.parse_memory_mb, config.ocr_seconds)


class Parsers:
    """Every job gets an answer: its text, or why its parser failed."""

    def __init__(self, caps: Caps, children: int = 2) -> None:
        self._caps = caps
        self._started: WeakSet[subprocess.Popen[bytes]] = WeakSet()
        # Children start when they are first needed.
        self._idle: LifoQueue[subprocess.Popen[bytes] | None] = LifoQueue()
        for _ in range(children):
            self._idle.put(None)

    def read(self, jobs: list[Job]) -> list[Reading]:
        """Reads the documents. It blocks, and any thread may call it."""
        answers: list[Reading] = []
        while len(answers) < len(jobs):
            answers += self._ask(jobs[len(answers) :])
        return answers

    def close(self) -> None:
        while not self._idle.empty():
            if child := self._idle.get():
                child.communicate()

    def kill(self) -> None:
        """End the readings that are under way, each with its Tesseract."""
        for child in list(self._started):
            with suppress(ProcessLookupError):
                if child.poll() is None:
                    os.killpg(child.pid, signal.SIGKILL)

    def _ask(self, jobs: list[Job]) -> Iterator[Reading]:
        """Returns one child's answers, up to the job on which it dies."""
        child = self._idle.get()
        try:
            if child is None or child.poll() is not None:
                child = self._start()
            assert child.stdin and child.stdout
            with suppress(BrokenPipeError):
                child.stdin.write(json.dumps(jobs).encode() + b"\n")
                child.stdin.flush()
            for _ in jobs:
                if not (line := child.stdout.readline()).endswith(b"\n"):
                    if child.wait() in _STOPPED:
                        child.communicate()
                        return  # The file is not at fault, so a new child reads it.
                    error = {
                        "error": self._cause_of_death(child),
                        "error_code": Fault.PARSE_LIMIT.code,
                    }
                    yield {"content": None, "content_type": None, **error}
                    return
                yield json.loads(line)
        finally:
            self._idle.put(child)

    def _start(self) -> subprocess.Popen[bytes]:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "crawler.extract.child", json.dumps(self._caps)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Ctrl-C is for the worker, which lets its children finish.
            start_new_session=True,
        )
        self._started.add(child)
        return child

    def _cause_of_death(self, child: subprocess.Popen[bytes]) -> str:
        child.communicate()
        if child.returncode == -signal.SIGALRM:
            return f"reading it took longer than PARSE_SECONDS ({self._caps.seconds:g})"
        limit = f"PARSE_MEMORY_MB ({self._caps.memory_mb})"
        return f"its parser crashed or passed {limit}: exit {child.returncode}"
