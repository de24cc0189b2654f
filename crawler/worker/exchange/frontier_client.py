"""How the rest of a worker talks to Redis without ever blocking the event loop."""

import asyncio
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from crawler.entries import Task
from crawler.errors import CrawlerError, Outage, Postponed
from crawler.frontier.commands import Command
from crawler.frontier.crawl import Frontier
from crawler.frontier.queues import Admission, Queues
from crawler.frontier.shared import SharedState
from crawler.worker.leasing.alarm import Alarm
from crawler.worker.leasing.leases import LINGER_SECONDS, Leases
from crawler.worker.leasing.slot import Slot
from crawler.worker.outages import Outages

T = TypeVar("T")
# With work enough, new links gather for this long: a script call costs more than a link.
GATHER_SECONDS = 0.25
# A round trip takes at most so many entries, so that it ends soon and renewals are never late.
_ENTRIES_PER_TRIP = 1500
_WAIT_FOR_PEER_SECONDS = 0.1
MOST_BACKLOG = 8 * _ENTRIES_PER_TRIP


class Message(NamedTuple):
    """A command that waits for a round trip."""

    command: Command
    reply: asyncio.Future[Any] | None = None  # If someone waits for the reply.


class FrontierClient:
    """Keeps commands for the exchange's next round trip. What is admitted or told is sent again
    until Redis has taken it, and no lease that was settled after it is acknowledged before then.
    """

    def __init__(self, frontier: Frontier, outages: Outages, alarm: Alarm, leases: Leases) -> None:
        self.frontier = frontier  # For building commands. Its own methods block: use `call`.
        self._outages = outages
        self._alarm = alarm
        self._leases = leases
        self._queues = Queues(frontier)
        self._thread = ThreadPoolExecutor(1, "redis")
        self._messages: list[Message] = []
        self._admissions: list[Admission] = []
        self._caches: list[Callable[[], None]] = []
        self.worker_name = secrets.token_hex(4)
        self.living_workers = set[str]()
        self.is_paused = False  # The whole crawl, as of the last heartbeat.
        self.admitted = 0  # How many entries this worker has offered.
        self.last_change = 0  # The store has got at least this far, unless it has been restored.
        # Shared with the exchange.
        self.is_short_of_work = True
        self.flush_waiters: list[asyncio.Future[None]] = []

    def admit(self, *admissions: Admission) -> None:
        """Queue entries, unless the Bloom filter has seen them."""
        if admissions and not self._admissions:
            self._alarm.ring_within(self.link_patience if self._leases.is_fetching else 0)
        self._admissions += admissions
        self.admitted += len(admissions)

    @property
    def backlog(self) -> int:
        """How many entries wait for a round trip."""
        return len(self._admissions)

    @property
    def needs_urls(self) -> bool:
        """Whether the worker would be idle without more of them.

        A task that runs alone, as a suspect does, leaves it no room to claim any and find out.
        """
        purposes = (held.lease.entry.purpose for held in self._leases.all.values())
        return self.is_short_of_work or all(isinstance(purpose, Task) for purpose in purposes)

    async def keep_up(self) -> None:
        """Waits while Redis is behind. Call it between admissions of a great many entries."""
        self._alarm.ring_within(self.link_patience)
        await asyncio.sleep(0)
        while self.backlog >= 2 * _ENTRIES_PER_TRIP:
            if self._outages.is_stopping():
                raise Postponed("the worker is stopping")
            await asyncio.sleep(LINGER_SECONDS)

    def tell(self, *commands: Command) -> None:
        self._messages += map(Message, commands)

    async def ask(self, command: Command) -> Any:
        reply = asyncio.get_running_loop().create_future()
        self._messages.append(Message(command, reply))
        self._alarm.ring_within(self._leases.patience)
        return await reply

    async def read_or_take_turn(
        self, key: str, slot: Slot, expires_after: float = 0
    ) -> tuple[bytes, float] | None:
        """Returns a value that one worker finds out for all, and the seconds for which it holds.

        None means that the caller has the turn: it must publish the value, and end the turn.
        """
        state, *known = await self.ask(
            SharedState(self.frontier).ask(key, slot.lease.id, expires_after)
        )
        if state == b"busy":
            slot.pause = _WAIT_FOR_PEER_SECONDS
            raise Postponed("another worker is finding out")
        return (known[0], known[1] / 1000) if known else None

    async def flush(self) -> None:
        """Return once Redis has taken all that was admitted and told before."""
        self.flush_waiters.append(waiter := asyncio.get_running_loop().create_future())
        self._alarm.ring_within(0)
        await waiter

    async def call(self, work: Callable[[], T], starting: bool = False) -> T:
        """Run blocking work on Redis, and again after an outage."""
        return await self._outages.outlast(self._thread, work, starting)

    def call_once(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, work)

    def add_cache(self, clear: Callable[[], None]) -> None:
        """Registers a cache.

        `clear` is called whenever what Redis holds may have changed behind this worker.
        """
        self._caches.append(clear)

    def clear_caches(self) -> None:
        for clear in self._caches:
            clear()

    def close(self) -> None:
        self.frontier.redis.close()
        self._thread.shutdown(wait=False)

    # The exchange's side.

    @property
    def has_messages(self) -> bool:
        return bool(self._messages or self._admissions)

    @property
    def link_patience(self) -> float:
        if self.backlog >= _ENTRIES_PER_TRIP:
            return 0
        return LINGER_SECONDS if self.is_short_of_work else GATHER_SECONDS

    def take(self, with_admissions: bool) -> list[Message]:
        messages = self._messages
        self._messages = []
        # While Redis refuses entries, as when it is full, no more are piled on them.
        if with_admissions and not any(Queues.is_admit(each.command) for each in messages):
            # They go last: whoever claims them must find the cookies that were set before.
            messages += map(Message, self._queues.admit(self._admissions[:_ENTRIES_PER_TRIP]))
            del self._admissions[:_ENTRIES_PER_TRIP]
        return messages

    @property
    def taken(self) -> int:
        """How many entries have gone into a round trip."""
        return self.admitted - self.backlog

    def put_back(self, messages: list[Message]) -> None:
        self._messages[:0] = messages

    def deliver(self, messages: list[Message], replies: list[Any]) -> CrawlerError | None:
        """Hand out the replies. Returns the first refusal of a message that must be sent again."""
        refused = []
        for message, reply in zip(messages, replies, strict=True):
            is_refused = isinstance(reply, CrawlerError)
            if isinstance(reply, Outage) or (is_refused and not message.reply):
                refused.append((message, reply))
            elif message.reply and not message.reply.done():
                # A question that Redis cannot answer is the asker's problem alone.
                (message.reply.set_exception if is_refused else message.reply.set_result)(reply)
        self.put_back([message for message, _ in refused])
        return refused[0][1] if refused else None
