"""The leases that a worker holds, each at its stage: in a line, ready, downloading, or after."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable

from crawler.frontier.queues import Lease, Pace
from crawler.worker.visit import Visit

# Bounds what waits for the store, and what a crash makes others fetch again.
_MOST_HELD = 512
LINGER_SECONDS = 0.01


class Holdings:
    def __init__(
        self, concurrency: int, may_claim: Callable[[], bool], hurry: Callable[[float], None]
    ) -> None:
        """`hurry` has the next round trip start within so many seconds."""
        self._concurrency = concurrency or _MOST_HELD
        self._may_claim, self._hurry = may_claim, hurry
        self.all: dict[str, Visit] = {}
        self.ready: deque[Visit] = deque()
        self.on_hosts: set[Visit] = set()  # They have a slot, and their download has not ended.
        # The pump takes these, once Redis has the news.
        self.released: list[Visit] = []
        self.finished: list[Visit] = []

    @property
    def room(self) -> int:
        """How many more slots the worker can use."""
        if not self._may_claim() or any(visit.is_suspect for visit in self.on_hosts):
            return 0
        if len(self.all) == 1 and next(iter(self.all.values())).is_suspect:
            return 0
        most = max(_MOST_HELD, 2 * self._concurrency)
        return min(self._concurrency - len(self.on_hosts), most - len(self.all))

    @property
    def patience(self) -> float:
        """While most downloads go on, one that needs Redis waits for others to share its trip."""
        return LINGER_SECONDS if len(self.on_hosts) > self._concurrency / 2 else 0

    def slots(self) -> dict[str, Counter[str]]:
        """By partition and host."""
        slots: dict[str, Counter[str]] = defaultdict(Counter)
        for visit in self.on_hosts:
            slots[visit.lease.partition][visit.lease.host] += 1
        return slots

    def accept(self, line: list[Lease], deadline: float) -> None:
        visits = [Visit(lease, deadline, Pace(0, lease.host_pace.slots)) for lease in line]
        self.all |= {visit.lease.id: visit for visit in visits}
        visits[0].lead(visits[1:])
        self._make_ready(visits[0])

    def next_visit(self, of_a_seed: bool = False) -> Visit | None:
        while self.ready and time.monotonic() > self.ready[0].deadline:
            # The process was frozen, and another worker may have the host's slot by now.
            self._give_back(self.ready.popleft())
        if not self.ready or (self.ready[0].is_suspect and len(self.all) > 1):
            return None
        if of_a_seed and not self.ready[0].lease.entry.seed:
            return None
        self.ready[0].started_at = time.monotonic()
        return self.ready.popleft()

    def release(self, visit: Visit) -> None:
        """Its download has ended."""
        if visit not in self.on_hosts:
            return
        self.on_hosts.remove(visit)
        self.released.append(visit)
        visit.end_download()
        if self._may_claim() and (heir := visit.hand_over()):
            self._make_ready(heir)
        else:
            self._break_line(visit)
            self._hurry(self.patience)
        if visit.health in ("ill", "crowded"):
            for other in [other for other in self.on_hosts if other.lease.host == visit.lease.host]:
                self._break_line(other)

    def finish(self, visit: Visit) -> None:
        self.release(visit)
        self.finished.append(visit)
        if not self.on_hosts:
            self._hurry(LINGER_SECONDS)

    def give_back_what_waits_in_vain(self) -> None:
        while self.ready and not self._may_claim():
            self._give_back(self.ready.popleft())
        for visit in [visit for visit in self.on_hosts if visit.holds_up_its_line]:
            self._break_line(visit)

    def _make_ready(self, visit: Visit) -> None:
        self.on_hosts.add(visit)
        # A suspect runs alone, so that if it kills this worker no other URL is blamed.
        if self.ready and self.ready[0].is_suspect:
            self._give_back(visit)
            return
        if visit.is_suspect:
            self._break_line(visit)
            while self.ready:
                self._give_back(self.ready.pop())
        self.ready.append(visit)

    def _break_line(self, visit: Visit) -> None:
        while visit.line:
            self._give_back(visit.line.pop())

    def _give_back(self, visit: Visit) -> None:
        visit.postpone()
        self.finish(visit)
