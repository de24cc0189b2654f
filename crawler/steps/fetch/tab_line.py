"""Keeps the line for the browser's tabs short, since a page in it holds a slot on its host."""

import math
import time

from crawler.errors import Postponed
from crawler.utils.recent import Recent
from crawler.worker.leasing.slot import Slot

_PLACES_A_TAB = 3
# A slow host must not keep other pages from the tabs while its own page is on its way.
_RESERVATION_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 60


class TabLine:
    """A few pages wait for a tab. The hosts of the others pause, for longer the more there are."""

    def __init__(self, tabs: int) -> None:
        self._most = _PLACES_A_TAB * tabs
        self._places: dict[Slot, tuple[float, float]] = {}  # From when, and until when.
        self._refused: Recent[str, bool] = Recent(10_000)
        self._seconds = 1.0  # A moving average of how long a page holds its place.
        self._booked_until = 0.0  # When those that were sent away will all have had their turn.

    def reserve(self, slot: Slot) -> None:
        """Keeps a place while the page is fetched, so that the fetch is not in vain."""
        self.enter(slot, _RESERVATION_SECONDS)

    def enter(self, slot: Slot, seconds: float = math.inf) -> None:
        """Raises Postponed if the line is full, unless a place was reserved."""
        now = time.monotonic()
        is_full = sum(now < until for _, until in self._places.values()) >= self._most
        if is_full and slot not in self._places:
            self._refused[slot.lease.host] = True
            turn = max(self._booked_until, now) + self._seconds / self._most
            self._booked_until = min(turn, now + _LONGEST_PAUSE_SECONDS)
            slot.pause = self._booked_until - now
            raise Postponed("all tabs are busy")
        self._refused.forget(slot.lease.host)
        self._places[slot] = now, now + seconds

    def leave(self, slot: Slot) -> None:
        since, until = self._places.pop(slot, (0, 0))
        if until == math.inf:
            self._seconds += (time.monotonic() - since - self._seconds) / 8

    def has_refused(self, host: str) -> bool:
        """Whether the host's last page was sent away, so that its next will need a tab too."""
        return bool(self._refused.get(host))
