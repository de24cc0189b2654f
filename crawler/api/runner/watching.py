"""What `run` says while its workers crawl."""

import time
from collections import deque
from contextlib import suppress
from typing import Any

from crawler.api import steering
from crawler.api.context import Context
from crawler.errors import CrawlerError
from crawler.frontier.crawl import Pulse, Tally
from crawler.frontier.waits import duration, waits
from crawler.store import reports

_LOOK_CLOSER_SECONDS = 1
_TREND_SECONDS = 30
_LEAST_TREND_SECONDS = 4
_WAITS_SHOWN = 3


class Watcher:
    """Turns tallies into messages of progress."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._frontier = context.frontier()
        self._done_before = self._frontier.tally().done
        self._trend: deque[tuple[float, Tally]] = deque()
        self._look_at = 0.0
        self._failures = 0
        self._waits: list[str] = []
        self._pauses: list[str] = []

    def report(self, tally: Tally, pulse: Pulse) -> set[str]:
        """Returns what holds the crawl up until a person acts."""
        if time.monotonic() >= self._look_at:
            self._look_closer()
        problems = {worker["problem"] or worker.get("warning") or "" for worker in pulse.workers}
        problems |= {"paused; `crawler resume` goes on" if "paused" in pulse.meta else ""}
        problems = (problems | set(self._pauses)) - {""}
        seconds_left = estimate(self._recent(tally))
        numbers: dict[str, Any] = {
            "done": tally.done - self._done_before,
            "queued": tally.queued,
            "leased": tally.leased,
            "rate": sum(worker["rate"] for worker in pulse.workers),
            "failures": self._failures,
            "seconds_left": None if problems or self._waits else seconds_left,
            "waits": self._waits,
        }
        line = _line(**numbers) if pulse.workers else "Starting workers"
        self._context.say("progress", line, **numbers)
        return problems

    def _look_closer(self) -> None:
        started = time.monotonic()
        self._waits = [wait["message"] for wait in waits(self._frontier)[:_WAITS_SHOWN]]
        with suppress(CrawlerError), self._context.store() as store:  # Workers tell of an outage.
            self._failures = reports.count_failures(store)
            self._pauses = [
                f"{name} is paused; `crawler resume` goes on"
                for hold, name in steering.named_holds(self._context).items()
                if not hold.is_drop
            ]
        self._look_at = started + max(_LOOK_CLOSER_SECONDS, 20 * (time.monotonic() - started))

    def _recent(self, tally: Tally) -> deque[tuple[float, Tally]]:
        self._trend.append((now := time.monotonic(), tally))
        while now - self._trend[0][0] > _TREND_SECONDS:
            self._trend.popleft()
        return self._trend


def estimate(trend: deque[tuple[float, Tally]]) -> float | None:
    """Seconds. While pages bring about as many links as they use up, there is no honest one."""
    middle = trend[len(trend) // 2]
    (start, first), (end, last) = trend[0], trend[-1]
    if end - start < _LEAST_TREND_SECONDS or last.seeds:
        return None
    for _, earlier in (trend[0], middle):
        admitted = last.admitted - earlier.admitted  # It falls when Redis has lost its counts.
        if not 0 <= 2 * admitted < last.done - earlier.done:
            return None
    drained = last.done - first.done - (last.admitted - first.admitted)
    return (last.queued + last.leased) * (end - start) / drained


def _line(
    done: int,
    queued: int,
    leased: int,
    rate: float,
    failures: int,
    seconds_left: float | None,
    **_: Any,
) -> str:
    line = f"{done:,} done, {failures:,} failed, {queued:,} queued, {leased:,} in progress"
    left = f", about {duration(max(seconds_left, 1))} left" if seconds_left is not None else ""
    return f"{line}, {rate:,.1f} a second{left}"
