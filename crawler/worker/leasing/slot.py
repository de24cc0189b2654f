"""A lease's right to send requests to its host."""

import asyncio

from crawler.errors import FetchError, HostEffect
from crawler.frontier.queues import Lease, LeaseUpdate, Pace
from crawler.worker.leasing.limits import ByteBudget


class Slot:
    """One of the connections that a host allows, over all workers. While the fetch step has it, it
    gathers what the frontier must know to pace the host.
    """

    __slots__ = (
        "_large_bodies",
        "cause",
        "effect",
        "lease",
        "own_seconds",
        "pace",
        "pause",
        "received",
        "reserved",
        "short_text",
        "wall",
    )

    def __init__(self, lease: Lease, large_bodies: ByteBudget) -> None:
        self.lease = lease
        self._large_bodies = large_bodies
        self.pace = Pace(0, lease.host_pace.slots)  # What this URL's seed and robots.txt ask for.
        self.effect = HostEffect.NONE
        self.pause = 0.0  # Seconds for which nobody should ask the host.
        self.cause = ""
        self.wall = ""  # How a firewall was known, if one has answered.
        self.short_text = ""  # The fingerprint of an answer that may turn out to be a wall's.
        self.own_seconds = 0.0  # Spent on this machine, and not in waiting for the host.
        self.received = 0  # Bytes of the response that are held in memory.
        self.reserved = 0  # Those of them that `reserve` has got.

    @property
    def is_used(self) -> bool:
        return self.effect is not HostEffect.NONE

    @property
    def has_met_trouble(self) -> bool:
        return self.effect not in (HostEffect.NONE, HostEffect.ANSWERED)

    @property
    def delay(self) -> float:
        """Between two requests on this slot. Another seed on the host may want the longer one."""
        return max(self.pace.delay, self.lease.host_pace.delay)

    async def wait_for_delay(self) -> None:
        """Waits until this slot may send a further request."""
        if self.is_used and self.delay:
            await asyncio.sleep(self.delay)

    async def reserve(self, size: int) -> None:
        """Wait until a large body may come into memory, in place of any earlier one."""
        self.end_reservation()
        await self._large_bodies.wait_for_room()
        self._large_bodies.spend(size)
        self.reserved = size

    def end_reservation(self) -> None:
        self._large_bodies.refund(self.reserved)
        self.reserved = 0

    def note_request(self, error: FetchError | None = None) -> None:
        """Notes that a request was sent. The latest one says how the host is."""
        self.effect = HostEffect.ANSWERED
        self.pause = 0
        self.cause = ""
        if error:
            self.note_error(error)

    def beside(self, lease: Lease) -> "Slot":
        """Returns a slot for a request that runs on this one at the same time as others."""
        other = Slot(lease, self._large_bodies)
        other.pace = self.pace
        other.effect = HostEffect.ANSWERED
        return other

    def take_trouble(self, other: "Slot") -> None:
        self.effect = other.effect
        self.pause = other.pause
        self.cause = other.cause

    def forget_trouble(self) -> None:
        """Forgets an error that was not the host's fault.

        Its delay still holds, since the request may have come.
        """
        self.effect = HostEffect.EXCUSED
        self.pause = self.delay
        self.cause = ""

    def note_error(self, error: FetchError) -> None:
        if error.fault.host is not HostEffect.NONE:
            self.effect = error.fault.host
            self.pause = error.retry_after
            # Redis's JSON parser would refuse a lone surrogate, and with it other leases' updates.
            self.cause = str(error).encode(errors="replace").decode()

    def release(self, batch: int, was_slow: bool) -> LeaseUpdate:
        trouble = self.pause, self.cause
        return self.lease.release(self.effect, self.pace, *trouble, batch, was_slow, self.wall)
