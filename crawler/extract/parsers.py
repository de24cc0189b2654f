"""Reads documents in child processes, where a parser that hangs or crashes costs one file."""

import json
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from queue import LifoQueue
from typing import Any

_CHILDREN = 2


class Parsers:
    def __init__(self, seconds: float, memory_mb: int) -> None:
        self._seconds, self._memory_mb = seconds, memory_mb
        # Children start when they are first needed.
        self._idle: LifoQueue[subprocess.Popen[bytes] | None] = LifoQueue()
        for _ in range(_CHILDREN):
            self._idle.put(None)

    def read(self, path: Path, name: str, content_type: str) -> dict[str, Any]:
        """The record's `content`, `content_type` and `error`. Blocks; any thread may call it."""
        child = self._idle.get()
        try:
            if child is None or child.poll() is not None:
                child = self._start()
            assert child.stdin and child.stdout
            with suppress(BrokenPipeError):
                child.stdin.write(json.dumps([str(path), name, content_type]).encode() + b"\n")
                child.stdin.flush()
            answer = child.stdout.readline()
            fields = json.loads(answer) if answer.endswith(b"\n") else self._obituary(child)
            return dict(zip(("content", "content_type", "error"), fields, strict=True))
        finally:
            self._idle.put(child)

    def close(self) -> None:
        while not self._idle.empty():
            if child := self._idle.get():
                child.communicate()

    def _start(self) -> subprocess.Popen[bytes]:
        limits = str(self._seconds), str(self._memory_mb)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "crawler.extract.child", *limits],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Ctrl-C is for the worker, which lets its children finish.
            start_new_session=True,
        )

    def _obituary(self, child: subprocess.Popen[bytes]) -> list[str | None]:
        child.communicate()
        if child.returncode == -signal.SIGALRM:
            return [None, None, f"reading it took longer than PARSE_SECONDS ({self._seconds:g})"]
        limit = f"PARSE_MEMORY_MB ({self._memory_mb})"
        return [None, None, f"its parser crashed or passed {limit}: exit {child.returncode}"]
