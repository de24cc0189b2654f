"""How a lease can end. While its seed lives, only an outcome with a receipt ends its URL."""

from dataclasses import dataclass

from crawler.entries import Task

_LONGEST_BACK_OFF_SECONDS = 8


@dataclass(frozen=True, slots=True)
class Receipt:
    """Proof that a URL's result is kept. In `sites`, only a commit by the Recorder gives one."""


@dataclass(frozen=True, slots=True)
class Done:
    """The URL has its record."""

    receipt: Receipt


@dataclass(frozen=True, slots=True)
class Fail:
    """The URL has a `failure` record."""

    receipt: Receipt


@dataclass(frozen=True, slots=True)
class Discard:
    """The URL leaves the queue and the filter with no record, as when its seed is forgotten."""


@dataclass(frozen=True, slots=True)
class Retry:
    """The URL has spent an attempt, and is queued again after a back-off."""

    attempts: int  # So far.
    retry_after: float = 0  # As the server has asked.

    @property
    def seconds(self) -> float:
        return max(min(1 << (self.attempts - 1), _LONGEST_BACK_OFF_SECONDS), self.retry_after)


@dataclass(frozen=True, slots=True)
class Wait:
    """The URL is queued again, and has spent no attempt."""

    seconds: float = 0
    warning: str | None = None  # For the user, if waiting alone may not help.


@dataclass(frozen=True, slots=True)
class Park:
    """The URL is set aside until its seed's options change, or a pause or a drop is lifted."""

    label: str | None = None  # None if `max_pages` is why.


@dataclass(frozen=True, slots=True)
class Continue:
    """A part of the task is done, and the rest is queued."""

    rest: Task


Outcome = Done | Fail | Discard | Retry | Wait | Park | Continue
