"""Reads documents in child processes, where a parser that hangs or crashes costs one file."""

import json
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from queue import LifoQueue
from typing import Any, NamedTuple

from crawler.errors import Fault

_CHILDREN = 2
_FIELDS = ("content", "content_type", "error", "error_code")
_Answer = list[str | None]
Reading = dict[str, Any]  # Those fields of a record.


class Job(NamedTuple):
    """A file to read, and the hints at what it is."""

    path: str
    name: str
    content_type: str


class Parsers:
    """Every job gets an answer: its text, or why its parser failed."""

    def __init__(self, seconds: float, memory_mb: int) -> None:
        self._seconds, self._memory_mb = seconds, memory_mb
        # Children start when they are first needed.
        self._idle: LifoQueue[subprocess.Popen[bytes] | None] = LifoQueue()
        for _ in range(_CHILDREN):
            self._idle.put(None)

    def read(self, jobs: list[Job]) -> list[Reading]:
        """Blocks; any thread may call it."""
        answers: list[_Answer] = []
        while len(answers) < len(jobs):
            answers += self._ask(jobs[len(answers) :])
        return [dict(zip(_FIELDS, answer, strict=True)) for answer in answers]

    def close(self) -> None:
        while not self._idle.empty():
            if child := self._idle.get():
                child.communicate()

    def _ask(self, jobs: list[Job]) -> Iterator[_Answer]:
        """One child's answers, up to the job on which it dies."""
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
                    yield [None, None, self._cause_of_death(child), Fault.PARSE_LIMIT.code]
                    return
                yield json.loads(line)
        finally:
            self._idle.put(child)

    def _start(self) -> subprocess.Popen[bytes]:
        limits = str(self._seconds), str(self._memory_mb)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "crawler.extract.child", *limits],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Ctrl-C is for the worker, which lets its children finish.
            start_new_session=True,
        )

    def _cause_of_death(self, child: subprocess.Popen[bytes]) -> str:
        child.communicate()
        if child.returncode == -signal.SIGALRM:
            return f"reading it took longer than PARSE_SECONDS ({self._seconds:g})"
        limit = f"PARSE_MEMORY_MB ({self._memory_mb})"
        return f"its parser crashed or passed {limit}: exit {child.returncode}"
