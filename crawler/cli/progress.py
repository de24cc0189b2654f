"""One line of progress: redrawn in place on a terminal, and printed now and then elsewhere."""

import shutil
import sys
import time

_PLAIN_SECONDS = 2


class Progress:
    """Writes to standard error, so that results can be piped."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._shown = ""
        self._next = time.monotonic() + (0 if self._live else _PLAIN_SECONDS / 2)

    def show(self, line: str) -> None:
        if time.monotonic() < self._next or line == self._shown:
            return
        self._shown = line
        if self._live:
            width = shutil.get_terminal_size().columns - 1
            print(f"\r{line[:width]}\x1b[K", end="", file=sys.stderr, flush=True)
        else:
            print(line, file=sys.stderr, flush=True)
            self._next = time.monotonic() + _PLAIN_SECONDS

    def clear(self) -> None:
        if self._live and self._shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._shown = ""
