"""Starts passes: asks for those that are due, and brings the store's tasks into the queue."""

import time
from collections.abc import Sequence

from crawler import urls
from crawler.entries import Requeue
from crawler.errors import CrawlerError
from crawler.extract.documents.ocr import check_tesseract
from crawler.frontier.commands import Command
from crawler.frontier.crawl import CACHES, Frontier
from crawler.frontier.parking import Parking
from crawler.frontier.passes import SEEDS_A_ROUND, Passes, task_admission
from crawler.frontier.progress import Progress, ProgressNotes
from crawler.frontier.queues import Admission, Queues
from crawler.frontier.seeds import SeedCopy, SeedRegistry
from crawler.frontier.shared import SharedState
from crawler.items import DIRECTORY
from crawler.omissions import Omission
from crawler.policy.revisit import is_due
from crawler.seeds.seed import Seed
from crawler.store.crawls import CrawlState, StoredCrawl
from crawler.store.passes import StoredPasses, Work
from crawler.store.records import Store
from crawler.store.seeds import StoredSeeds
from crawler.store.stored import StoredRecord
from crawler.sync.seeds import whole_seeds
from crawler.worker.seeds import CompiledSeed, rejection

_TASKS_A_ROUND = 500
_NOTICE_SECONDS = 5
_FULL = 0.95  # Of Redis's `maxmemory`.


def revisit(seed_id: str, since: float, due_only: bool = False) -> Work:
    """Returns the work of a pass that fetches a seed's records again."""
    task = Requeue(seed_id, since, "due" if due_only else "all", checks_store=True)
    return Work(seed_id, requeue=task)


def is_selected(record: StoredRecord, task: Requeue) -> bool:
    """Whether the task is to fetch this record again."""
    if not (task.refetch and record.has_entry) or record.fetched_at >= task.asked_at:
        return False
    if task.refetch == "failures":
        failure = record.failure
        return bool(failure and task.failures.includes(record.key, record.url, *failure))
    # Only its listing can show what is new in a directory, and listing is cheap.
    if task.refetch in ("all", "rest") or record.kind == DIRECTORY:
        return True
    return is_due(record.first_seen, record.fetched_at, record.changes, task.asked_at)


class Starter:
    """Each method does a bounded amount, and returns whether it had something to do."""

    def __init__(self, frontier: Frontier, store: Store) -> None:
        self._frontier = frontier
        self._redis = frontier.redis
        self._notes = ProgressNotes(frontier)
        self._registry = SeedRegistry(frontier)
        self._crawl = StoredCrawl(store)
        self._seeds = StoredSeeds(store)
        self._passes = StoredPasses(store)
        self._waits_since = 0.0

    def ask_for_due(self, now: float) -> bool:
        """Asks for the passes that `every` has planned until now."""
        if not self._seeds.due(now, 1):
            return False
        with self._crawl.change() as state:
            due = self._seeds.due(now, SEEDS_A_ROUND)
            self._passes.ask(state, [revisit(seed.id, now) for seed in due], now)
        return True

    def go_on_with_recrawl(self) -> bool:
        """Asks for the next few passes of a `recrawl` of all seeds."""
        now = self._frontier.now()
        with self._crawl.change() as state:
            if state.recrawl_after is None:
                return False
            ids = [seed.id for seed in self._seeds.after(state.recrawl_after, SEEDS_A_ROUND)]
            is_last = len(ids) < SEEDS_A_ROUND
            latest = self._passes.latest(ids)
            since = state.recrawl_at
            wanted = [id_ for id_ in ids if id_ not in latest or latest[id_].revisited_at < since]
            if is_last:
                wanted.append("")  # What a subclass has asked for outside any seed.
            due_only = state.recrawl_of_all == "due"
            self._passes.ask(state, [revisit(id_, since, due_only) for id_ in wanted], now)
            state.recrawl_after = None if is_last else ids[-1]
            state.next_revision()
        return True

    def queue_tasks(self, progress: Progress, state: CrawlState) -> bool:
        """Queues the next tasks whose seeds Redis has heard of."""
        start = progress.queued or 0
        published = progress.counter("tasks")
        if start >= published:
            return False
        if self._redis.memory().fullness > _FULL:
            raise CrawlerError("Redis is too full to start a pass: raise its maxmemory")
        tasks = self._passes.tasks_after(start, _TASKS_A_ROUND)
        end = min(published, max(tasks)) if len(tasks) == _TASKS_A_ROUND else published
        works = [work for number, work in tasks.items() if number <= end]
        if any(work.has_new_options for work in works) and not self._have_all_heard(progress):
            return False
        seeds, notes = self._usable_seeds({work.seed_id for work in works}, state)
        self._release(
            [seeds[w.seed_id].options for w in works if w.has_new_options and w.seed_id in seeds]
        )
        admissions = [each for work in works for each in _admissions(work, seeds)]
        now = self._frontier.now()
        passes = Passes(self._frontier)
        busy = {
            each.entry.seed_id.rstrip(",")
            for each in admissions
            if each.mode != "new" or not each.key
        }
        notes += (passes.request_close(seed_id, now) for seed_id in seeds.keys() - busy)
        with self._frontier.turn("tasks") as is_mine:
            if not is_mine or self._notes.read().queued != start:
                return True
            # The work goes first. So after a crash it is queued twice, and never not at all.
            self._redis.all([*Queues(self._frontier).admit(admissions), *notes], replicate=True)
            self._redis.all(self._notes.note_queued(end), replicate=True)
        with self._crawl.change() as current:
            if current.id == state.id and end <= current.last_task:
                current.queued = max(current.queued, end)
        return True

    def _have_all_heard(self, progress: Progress) -> bool:
        """Whether every worker has dropped its cached seeds, so that none uses old options."""
        wanted = progress.counter(CACHES)
        workers = self._frontier.pulse().workers
        self._waits_since = self._waits_since or time.monotonic()
        have_heard = all(worker["caches"] >= wanted or worker["problem"] for worker in workers)
        if have_heard or time.monotonic() > self._waits_since + _NOTICE_SECONDS:
            self._waits_since = 0
            return True
        return False

    def _usable_seeds(
        self, ids: set[str], state: CrawlState
    ) -> tuple[dict[str, CompiledSeed], list[Command]]:
        """Returns those that can be crawled, and some rejections. The others' passes wait."""
        wanted = sorted(ids - {""})
        found = {seed.id: seed for seed in self._registry.get(wanted) if seed}
        found |= self._copy_again(set(wanted) - found.keys(), state)
        seeds = {}
        rejections = []
        for seed in found.values():
            try:
                if seed.ocr:
                    check_tesseract(seed.ocr)
                seeds[seed.id] = CompiledSeed(seed, self._frontier.config)
            except (CrawlerError, ValueError) as error:
                rejections += rejection(self._frontier, seed.to_json().encode(), error)
        if unusable := set(wanted) - seeds.keys():
            self._passes.set_waiting(unusable)
        return seeds, rejections

    def _copy_again(self, ids: set[str], state: CrawlState) -> dict[str, Seed]:
        """Gives Redis the seeds that it was started without, as by SCHEDULER_FLUSH_ON_START."""
        seeds = whole_seeds(self._frontier, self._seeds.get(ids).values())
        login_key = SharedState(self._frontier).login_key
        copies = [SeedCopy(seed.id, seed.to_json(), login_key(seed)) for seed in seeds.values()]
        self._redis.all(self._registry.copy(copies, state.revision))
        return seeds

    def _release(self, changed: Sequence[Seed]) -> None:
        """Queues the links that these seeds' earlier options have parked, to be judged again."""
        if changed:
            parking = Parking(self._frontier)
            reasons = (Omission.MAX_PAGES, Omission.NEW_OPTIONS)
            parking.release(*parking.count([r.label(s.id) for s in changed for r in reasons]))
            if hosts := [urls.host(seed.url) for seed in changed if not seed.traps]:
                parking.forget_patterns(hosts)


def _admissions(work: Work, seeds: dict[str, CompiledSeed]) -> list[Admission]:
    seed = seeds.get(work.seed_id)
    admissions = (
        [task_admission(work.requeue)] if work.requeue and (seed or not work.seed_id) else []
    )
    if seed and work.own_url:
        own = seed.first_admission()
        admissions.append(own if work.own_url == "again" else own._replace(mode="new"))
    return admissions
