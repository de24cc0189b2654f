"""What can go wrong, sorted by what happens next."""

from enum import Enum


class CrawlerError(Exception):
    """Bad input or set-up. The message is written for the user."""


class Outage(CrawlerError):
    """Redis, the store or the disk is away or full. Waiting helps, and costs a URL no attempt."""


class FetchError(Exception):
    """A fetch failed for good. The message becomes the `failure` record's `error`."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


class Transient(FetchError):
    """A fetch failed, and another attempt may not."""


class LoggedOut(Transient):
    """The session has ended. That is seldom the URL's fault, so it gets more attempts."""


class HostBusy(FetchError):
    """The host asks everyone to wait. The URL spends no attempt."""


class TooManyConnections(HostBusy):
    """The host takes fewer connections than the crawl has open."""


class Postponed(Exception):
    """Not now, through no fault of the URL or its host: it goes back to the head of its queue."""


class HostEffect(Enum):
    """What a fetch tells the frontier about its host."""

    NONE = "none"  # Nothing was sent.
    ANSWERED = "answered"  # Any back-off ends.
    BACK_OFF = "back_off"  # It pauses, for longer each time.
    FEWER_SLOTS = "fewer_slots"  # It pauses, and gets fewer connections for a minute.
