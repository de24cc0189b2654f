"""What one round trip to Redis carries. The pump's own lists go on growing meanwhile."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from crawler.frontier.queues import LeaseUpdate, Queues
from crawler.worker.outbox import Letter
from crawler.worker.visit import Visit


@dataclass(slots=True)
class Trip:
    left_at: float
    released: list[Visit]
    ending: list[Visit]
    renewed: list[Visit] = field(default_factory=list)
    letters: list[Letter] = field(default_factory=list)
    wanted: dict[str, int] = field(default_factory=dict)  # Leases, by partition.
    # These wait for the letters to land.
    finished: list[Visit] = field(default_factory=list)
    landings: list[asyncio.Future[None]] = field(default_factory=list)

    def news(self) -> dict[str, list[LeaseUpdate]]:
        by_partition = defaultdict(list)
        for visit in self.released:
            by_partition[visit.lease.partition].append(visit.release())
        for visit in self.renewed:
            by_partition[visit.lease.partition].append(visit.lease.renew())
        for visit in self.ending:
            by_partition[visit.lease.partition].append(visit.end())
        return by_partition

    def stirred_partitions(self) -> Iterator[str]:
        """Those in which this trip may make work claimable."""
        yield from (visit.lease.partition for visit in self.released)
        yield from (visit.lease.partition for visit in self.ending if visit.outcome != "ack")
        yield from (command.key for command, _ in self.letters if Queues.is_admit(command))
