"""Progress: a live display on a terminal, and a plain line now and then elsewhere."""

import sys
import time
from typing import TYPE_CHECKING, Any

from crawler.cli.terminal import plain

if TYPE_CHECKING:
    from rich.live import Live

_PLAIN_SECONDS = 2
# While nothing moves, a log needs fewer lines.
_STILL_SECONDS = 15
_BAR_WIDTH = 20


class Progress:
    """Writes to standard error, so that results can be piped."""

    def __init__(self) -> None:
        self._live: Live | None = None
        self._shown: object = None
        self._shown_at = time.monotonic() - _PLAIN_SECONDS / 2

    def show(self, event: dict[str, Any]) -> None:
        lines = [event["message"], *(f"Waiting for {plain(w)}" for w in event.get("waits", ()))]
        if sys.stderr.isatty():
            self._draw(event, lines)
            return
        what = event.get("done", event["message"]), event.get("queued"), len(lines)
        seconds = _STILL_SECONDS if what == self._shown else _PLAIN_SECONDS
        is_idle = what == self._shown and event.get("queued") == event.get("leased") == 0
        if time.monotonic() >= self._shown_at + seconds and not is_idle:
            print("\n".join(lines), file=sys.stderr, flush=True)
            self._shown = what
            self._shown_at = time.monotonic()

    def clear(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def _draw(self, event: dict[str, Any], lines: list[str]) -> None:
        from rich.console import Console, Group
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        done = event.get("done", 0)
        total = event.get("total") or done + event.get("queued", 0) + event.get("leased", 0)
        first = Table.grid(padding=(0, 1))
        first.add_row(ProgressBar(total or None, done, _BAR_WIDTH), Text(lines[0]))
        if not self._live:
            self._live = Live(
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
            )
            self._live.start()
        self._live.update(Group(first, *(Text(line, "yellow") for line in lines[1:])), refresh=True)
