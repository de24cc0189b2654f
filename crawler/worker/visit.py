"""A leased entry on its way through a worker."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from crawler import urls
from crawler.errors import HostEffect
from crawler.frontier.queues import Lease, LeaseUpdate, Pace

if TYPE_CHECKING:
    from crawler.policy.cookies import Jar
    from crawler.policy.robots import Robots
    from crawler.spiders.plan import Plan

# A URL whose lease has expired this often may be what kills its workers.
_SUSPECT_EXPIRIES = 2
_FATAL_EXPIRIES = 4
Health = Literal["untouched", "well", "ill", "crowded"]
_EFFECTS = dict(zip(("untouched", "well", "ill", "crowded"), HostEffect, strict=True))
_LAST = 1_000_000
_LONGEST_BACKOFF_SECONDS = 8
# A small file on a near FTP server comes faster than a claim, so a slot takes several in a line.
_LONGEST_LINE, _LINE_SECONDS = 25, 0.25


@dataclass(eq=False, slots=True)
class Visit:
    lease: Lease
    deadline: float  # On this machine's monotonic clock; never after the lease's real end.
    pace: Pace

    started_at: float = 0
    line_ends_at: float = 0
    line: list["Visit"] = field(default_factory=list)  # Those that wait for its slot.
    heir: "Visit | None" = None  # The one that has got it.
    next_line: int = 1  # How many downloads like this one fit into a line.

    # What its host is told when the download ends.
    health: Health = "untouched"
    pause: float = 0
    cause: str = ""
    download: asyncio.Task[object] | None = None

    # What happens to the entry when the visit ends.
    outcome: Literal["ack", "requeue", "overspend"] = "ack"
    wait: float = 0
    stale: bool = False  # Redis may have lost the links that it admitted.

    # Filled in by the middlewares of `sites`.
    plan: "Plan | None" = None
    robots: "Robots | None" = None
    jar: "Jar | None" = None

    @property
    def is_suspect(self) -> bool:
        return self.lease.entry.expiries >= _SUSPECT_EXPIRIES and not self.doom

    @property
    def doom(self) -> str:
        """Why it fails without a fetch, if it does."""
        entry = self.lease.entry
        if entry.expiries >= _FATAL_EXPIRIES:
            return f"a worker died or hung on it {entry.expiries} times"
        if self.lease.given_up:
            return f"gave up on its host: {self.lease.given_up}"
        return entry.extra.get("error", "")

    def postpone(self, wait: float = 0) -> None:
        self.outcome, self.wait = "requeue", wait
        if self.health == "ill":
            # The trouble may be with this one URL, so the host is judged by its others first.
            self.lease.rank = _LAST

    def spend_attempt(self, retries: int) -> bool:
        """Queue it again, after a back-off. False if it has had all its retries."""
        extra = self.lease.entry.extra
        attempts = extra["attempts"] = extra.get("attempts", 0) + 1
        if attempts <= retries:
            self.postpone(min(2 ** (attempts - 1), _LONGEST_BACKOFF_SECONDS))
        return attempts <= retries

    @property
    def holds_up_its_line(self) -> bool:
        return bool(self.line) and time.monotonic() > self.line_ends_at

    def lead(self, line: list["Visit"]) -> None:
        # This bounds how long a pause that another worker has met can go unheeded.
        self.line, self.line_ends_at = line, time.monotonic() + 2 * _LINE_SECONDS

    def end_download(self) -> None:
        if self.health == "well" and not self.pace.delay and urls.is_ftp(self.lease.entry.url):
            seconds = max(time.monotonic() - self.started_at, _LINE_SECONDS / _LONGEST_LINE)
            self.next_line = max(int(_LINE_SECONDS / seconds), 1)

    def hand_over(self) -> "Visit | None":
        """The next in line, if the host needs no word with the frontier first."""
        if self.line and self.next_line > 1 and not (self.stale or self.holds_up_its_line):
            self.heir, *rest = self.line
            self.heir.line, self.heir.line_ends_at, self.line = rest, self.line_ends_at, []
        return self.heir

    def release(self) -> LeaseUpdate:
        if self.heir:
            return self.lease.hand_over(self.heir.lease)
        return self.lease.release(
            _EFFECTS[self.health], self.pace, self.pause, self.cause, self.next_line
        )

    def end(self) -> LeaseUpdate:
        if self.stale or self.outcome == "requeue":
            return self.lease.requeue(self.wait)
        return self.lease.ack() if self.outcome == "ack" else self.lease.park()
