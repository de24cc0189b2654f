"""A lease's right to send requests to its host."""

from crawler.errors import FetchError, HostEffect
from crawler.frontier.queues import Lease, LeaseUpdate, Pace


class Slot:
    """One of the connections that a host allows, over all workers. While the fetch step has it, it
    gathers what the frontier must know to pace the host.
    """

    __slots__ = ("cause", "effect", "lease", "pace", "pause", "received")

    def __init__(self, lease: Lease) -> None:
        self.lease = lease
        self.pace = Pace(0, lease.host_pace.slots)  # What this URL's seed and robots.txt ask for.
        self.effect = HostEffect.NONE
        self.pause = 0.0  # Seconds for which nobody should ask the host.
        self.cause = ""
        self.received = 0  # Bytes of the response that are held in memory.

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

    def note_request(self, error: FetchError | None = None) -> None:
        """A request was sent. The latest one says how the host is."""
        self.effect, self.pause, self.cause = HostEffect.ANSWERED, 0, ""
        if error:
            self.note_error(error)

    def note_error(self, error: FetchError) -> None:
        if error.fault.host is not HostEffect.NONE:
            self.effect, self.pause = error.fault.host, error.retry_after
            # Redis's JSON parser would refuse a lone surrogate, and with it other leases' updates.
            self.cause = str(error).encode(errors="replace").decode()

    def release(self, batch: int) -> LeaseUpdate:
        return self.lease.release(self.effect, self.pace, self.pause, self.cause, batch)
