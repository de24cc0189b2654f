"""Passes in Redis. A pass is a stretch of time in which a seed has work.

It begins with a pushed seed, a retry or a revisit of the seed's records. Each partition counts the
seed's open entries, so that its end costs no scan. Whoever has the turn starts and ends passes.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from crawler.entries import Entry, Relink, Revisit, Task
from crawler.frontier.blocks import LOOSE
from crawler.frontier.commands import Command, anyway, as_dict, command, script
from crawler.frontier.crawl import PASS_OF_ALL, Frontier
from crawler.frontier.queues import Admission, Pace, Queues
from crawler.frontier.shared import SharedState
from crawler.seeds.seed import Seed

SEEDS_A_ROUND = 200
# Scores in `due`, before all times.
_ASKED, _ASKED_IF_CHANGED = 0, -1
# The queues of tasks. They stand where a host's name would.
_REVISITS, _RELINKS = "(passes)", "(stored links)"
_REVISITS_AT_ONCE = Pace(0, 8)


class PassOfAll(NamedTuple):
    """A revisit of every seed. They are started a few at a time, in the order of their ids."""

    started: float
    due_only: bool
    after: str | None = ""  # The last id that was started. None once all are.


class State(NamedTuple):
    """What the crawl knows about a seed's pass, beside its entries."""

    expects_work: bool
    tags: list[str]  # Each waits for an event.
    revisit_began: float | None


class Ended(NamedTuple):
    """A pass that is over, and has not been closed."""

    seed_id: str
    state: State
    marks: dict[
        str, str
    ]  # By partition, when its last entry went. They tell one pass from another.


def _task_admission(queue: str, task: Task, seed_ids: Sequence[str], pace: Pace) -> Admission:
    """A task counts as work of these seeds. With its comma, no pause or drop of one parks it."""
    entry = Entry("", ",".join(seed_ids) + ",", purpose=task, fresh=False)
    return Admission(queue, None, entry, 0, pace)


def relink_admission(seed_ids: list[str]) -> Admission:
    return _task_admission(_RELINKS, Relink(seed_ids), seed_ids, Pace(0, 1))


class Passes:
    """The methods that return a command only build it. The others block."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier, self._redis, self._key = frontier, frontier.redis, frontier.key

    # Asking for a pass.

    def arrive(self, seeds: Sequence[Seed]) -> Command:
        """Keeps their passes open until `arrived`, and has their tags wait for an event."""
        patience = round(2000 * self._frontier.config.lease_seconds)
        pairs = (part for seed in seeds for part in (seed.id, seed.tag or ""))
        return script("arrive", self._frontier.keys.crawl, patience, *pairs)

    def arrived(self, seed_ids: Sequence[str]) -> Command:
        return command("ZREM", self._key("arriving"), *seed_ids)

    def ask(self, seed_id: str, due_only: bool = False) -> Command:
        return anyway("ZADD", self._key("due"), _ASKED_IF_CHANGED if due_only else _ASKED, seed_id)

    def plan(self, seed_id: str, seconds: float) -> Command:
        """Plans a pass for that time on Redis's clock, unless one is planned or asked for."""
        return anyway("ZADD", self._key("due"), "NX", round(seconds * 1000), seed_id)

    def unplan(self, seed_id: str) -> Command:
        return command("ZREM", self._key("due"), seed_id)

    def nudge(self, seed_id: str, now: float) -> Command:
        """Has a pass end, and give its event, even if it has no entries."""
        quiet = self._frontier.keys.partition(seed_id) + "quiet"
        return anyway("HSET", quiet, seed_id, round(now * 1000))

    def ask_for_overdue(self) -> None:
        now = round(self._frontier.now() * 1000)
        overdue = self._redis.one(command("ZRANGE", self._key("due"), 1, now, "BYSCORE"))
        self._redis.all([self.ask(seed_id) for seed_id in overdue])

    def of_all(self) -> PassOfAll | None:
        text = self._redis.one(command("HGET", self._key("meta"), PASS_OF_ALL))
        return PassOfAll(*json.loads(text)) if text else None

    def ask_for_all(self, request: PassOfAll) -> None:
        self._frontier.note(PASS_OF_ALL, json.dumps(request))

    def move_on(self, request: PassOfAll, rest: PassOfAll | None) -> None:
        """Replaces or ends the pass of all, unless a person has asked for another meanwhile."""
        if not rest:
            unchanged = PASS_OF_ALL, json.dumps(request)
            self._redis.one(script("unless_changed", self._key("meta"), *unchanged))
        elif self.of_all() == request:
            self.ask_for_all(rest)

    # Looking.

    def states(self, seed_ids: Sequence[str]) -> list[State]:
        reply = self._redis.one(script("pass_state", self._frontier.keys.crawl, *seed_ids))
        return [
            State(bool(expects), tags.decode().split("\n")[:-1], began and float(began))
            for expects, tags, began in reply
        ]

    def is_revisiting_since(self, moment: float) -> bool:
        """Whether a revisit that began then, or earlier, still goes on."""
        began = self._redis.one(command("HVALS", self._key("revisiting")))
        return any(float(each) <= moment for each in began)

    def open_entries(self) -> Counter[str]:
        """By seed, those that are queued, leased or paused."""
        counts = Counter[str]()
        for prefix in self._frontier.keys.partitions:
            counts.update(
                {seed.decode(): int(n) for seed, n in self._redis.fields(prefix + "open")}
            )
        return counts

    def planned(self) -> dict[str, float]:
        """By seed, when its next pass starts, in seconds. That is 0 or less if it is asked for."""
        reply = self._redis.one(command("ZRANGE", self._key("due"), 0, -1, "WITHSCORES"))
        return {seed: float(score) / 1000 for seed, score in as_dict(reply).items()}

    # For whoever has the turn.

    def has_news(self, keeps_schedule: bool) -> bool:
        """Whether a pass may have to start or end. It takes one round trip, and no turn."""
        return any(
            self._redis.all(
                [
                    script("has_news", self._frontier.keys.crawl, int(keeps_schedule)),
                    *(
                        command("EXISTS", prefix + "quiet")
                        for prefix in self._frontier.keys.partitions
                    ),
                ]
            )
        )

    @contextmanager
    def turn(self, holder: str) -> Iterator[bool]:
        shared, key = SharedState(self._frontier), self._key("passes:turn")
        is_mine = bool(self._redis.one(shared.lock(key, holder)))
        try:
            yield is_mine
        finally:
            if is_mine:
                self._redis.one(shared.unlock(key, holder))

    def due(self, until: float) -> dict[str, bool]:
        """Some seeds whose pass should start, and whether it takes only what has likely changed."""
        span = "-inf", round(until * 1000), "BYSCORE", "LIMIT", 0, SEEDS_A_ROUND, "WITHSCORES"
        scores = as_dict(self._redis.one(command("ZRANGE", self._key("due"), *span)))
        return {seed: float(score) == _ASKED_IF_CHANGED for seed, score in scores.items()}

    @property
    def may_start_more(self) -> bool:
        waiting = f"{self._frontier.keys.partition(_REVISITS)}work:{_REVISITS}"
        return int(self._redis.one(command("HLEN", waiting))) < SEEDS_A_ROUND

    def start(self, revisits: Sequence[Revisit]) -> None:
        """The tasks go first. So after a crash, a pass is queued twice, and never not at all."""
        tasks = (_task_admission(_REVISITS, r, [r.seed_id], _REVISITS_AT_ONCE) for r in revisits)
        self._redis.all(Queues(self._frontier).admit(tasks), replicate=True)
        key = self._key("revisiting")
        self._redis.all([anyway("HSET", key, r.seed_id, r.started) for r in revisits if r.seed_id])

    def ended(self) -> list[Ended]:
        """Returns some passes that are over. It clears the marks of those that turn out to go on.

        A seed has no entry if two sweeps find none, and no partition has fallen quiet in between.
        """
        prefixes = self._frontier.keys.partitions
        some = [command("HRANDFIELD", p + "quiet", SEEDS_A_ROUND) for p in prefixes]
        ids = list({seed.decode() for reply in self._redis.all(some) for seed in reply})
        if not (ids := ids[:SEEDS_A_ROUND]):
            return []
        states, first, second = self.states(ids), self._sweep(ids), self._sweep(ids)
        ended, going_on = [], []
        for seed_id, state, state_now in zip(ids, states, self.states(ids), strict=True):
            if seed_id in first and (first[seed_id], state) == (second.get(seed_id), state_now):
                is_open, marks = first[seed_id]
                if is_open:
                    going_on.append(Ended(seed_id, state, marks))
                elif marks and not state.expects_work:
                    ended.append(Ended(seed_id, state, marks))
        self.clear(going_on)
        return ended

    def end(self, ended: Ended, every: float) -> Command:
        told = "".join(f"{tag}\n" for tag in ended.state.tags)
        return script(
            "end_pass", self._frontier.keys.crawl, ended.seed_id, told, round(every * 1000)
        )

    def clear(self, passes: Sequence[Ended]) -> None:
        """Takes their marks away, so that nobody looks at them until more of their entries go."""
        pairs: dict[str, list[str]] = defaultdict(list)
        for seed_id, _, marks in passes:
            for prefix, mark in marks.items():
                pairs[prefix] += seed_id, mark
        self._redis.all([script("unless_changed", p + "quiet", *own) for p, own in pairs.items()])

    def _sweep(self, ids: list[str]) -> dict[str, tuple[bool, dict[str, str]]]:
        """By seed, whether it is open, and its marks. Empty while some entries are not counted."""
        prefixes = self._frontier.keys.partitions
        asked = [
            each
            for prefix in prefixes
            # In this order, since an entry goes from the first to the second, and then the third.
            for each in (
                command("ZCOUNT", f"{prefix}shelf:{LOOSE}", "-inf", -1),
                command("HMGET", prefix + "open", *ids),
                command("HMGET", prefix + "quiet", *ids),
            )
        ]
        replies = self._redis.all(asked)
        if any(replies[::3]):
            return {}
        counts, marks = (zip(*replies[start::3], strict=True) for start in (1, 2))
        return {
            seed: (any(entries), {p: m.decode() for p, m in zip(prefixes, own, strict=True) if m})
            for seed, entries, own in zip(ids, counts, marks, strict=True)
        }
