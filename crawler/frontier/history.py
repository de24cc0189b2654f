"""The crawl's rate and the queue's length over the last minutes, for the live page's charts."""

import json
import time
from contextlib import suppress

from crawler.errors import CrawlerError
from crawler.frontier.commands import command
from crawler.frontier.crawl import Frontier

_KEPT_SECONDS = 600
_SAMPLE_SECONDS = 2


class History:
    """Workers and pages all take samples, and whoever comes first has the turn."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier
        self._key = frontier.key("history")
        self._due_at = time.monotonic() + _SAMPLE_SECONDS / 2

    def take_sample_if_due(self) -> None:
        if time.monotonic() < self._due_at:
            return
        self._due_at = time.monotonic() + _SAMPLE_SECONDS
        frontier = self._frontier
        redis = frontier.redis
        with suppress(CrawlerError):  # Others tell of an outage.
            if redis.one(command("SET", f"{self._key}:turn", 1, "NX", "PX", 900 * _SAMPLE_SECONDS)):
                rate = sum(worker["rate"] for worker in frontier.pulse().workers)
                sample = json.dumps(
                    [round(time.time(), 1), round(rate, 1), frontier.tally().queued]
                )
                redis.all(
                    [
                        command("RPUSH", self._key, sample),
                        command("LTRIM", self._key, -_KEPT_SECONDS // _SAMPLE_SECONDS, -1),
                        command("EXPIRE", self._key, _KEPT_SECONDS),
                    ]
                )

    def samples(self) -> list[list[float]]:
        kept = map(json.loads, self._frontier.redis.items(self._key))
        return [sample for sample in kept if sample[0] > time.time() - _KEPT_SECONDS]
