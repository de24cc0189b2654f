"""Gives Redis back what it has lost, from the store. Call these under `Frontier.locked`.

Seeds, pauses and drops are published again. The Bloom filter is filled from the records. A lost
queue comes back through a task for each unfinished pass, which follows the stored links.
"""

import secrets
import socket
from itertools import islice

from crawler import urls
from crawler.frontier.bloom import BloomFilter
from crawler.frontier.commands import allow_oom, command
from crawler.frontier.crawl import NO_STORE, RESTORED, STORE, Frontier
from crawler.frontier.progress import Progress, ProgressNotes
from crawler.frontier.seeds import SeedRegistry
from crawler.store.changes import ChangeLog
from crawler.store.crawls import StoredCrawl
from crawler.store.pass_counts import PassCounts
from crawler.store.passes import Pass, StoredPasses
from crawler.store.records import Store
from crawler.store.seeds import StoredSeeds
from crawler.sync.publishing import Publisher
from crawler.sync.seeds import stored_form, whole_seeds

_KEYS_AT_A_TIME = 2000
_REBUILDING = "rebuilding"
# No store could give these back.
_KEPT_KEYS = "meta", "workers", "secrets", "withheld"
_KEPT_FIELDS = "format", "id", "partitions", "bloom_capacity", "bloom_error_rate", "spider"


def rebuild(frontier: Frontier, store: Store, found: Progress, is_restored: bool) -> str | None:
    """Builds Redis anew. Returns a note for the user, unless the crawl is a new one."""
    _empty(frontier, found)
    state = StoredCrawl(store).state()
    # An event that nobody has read yet may have gone with Redis, so the latest come again.
    kept = 0 if is_restored else frontier.config.events_kept
    announced = min(StoredPasses(store).revision_before_latest(kept), state.published)
    frontier.note("announced", str(announced))
    _move_secrets_to_redis(frontier, store)
    records = _fill_filter(frontier, store)
    if records or state.queued:
        _ask_for_lost_work(frontier, store, revision=0, queued=0)
    _rewind(store, revision=0, queued=0)
    Publisher(frontier, store).publish(is_rebuilding=True)
    if records:
        frontier.switch(RESTORED, True)
    bind(frontier, store, queued=0)
    if not (records or state.published or is_restored):
        return None
    registry = SeedRegistry(frontier)
    cause = "The store is older than Redis" if is_restored else "Redis was empty"
    note = (
        f"{cause}, so the queue is rebuilt from the store (seeds: {registry.count():,}, "
        f"URLs: {records:,}). Unfinished passes go on."
    )
    if registry.rejected():
        note += " `crawler status` names the seeds that you must give again."
    return note


def catch_up(frontier: Frontier, store: Store, found: Progress) -> str:
    """Publishes again what an older Redis lacks. The queue that it has stays."""
    revision = found.counter("revision")
    queued = found.queued or 0
    _ask_for_lost_work(frontier, store, revision, queued)
    _rewind(store, revision, queued)
    Publisher(frontier, store).publish()
    return "Redis has come back from an earlier moment, so it has caught up with the store."


def start_over(frontier: Frontier, store: Store, found: Progress) -> None:
    """Gives Redis an empty queue and filter, and only the work that no Redis has had yet."""
    _empty(frontier, found)
    state = StoredCrawl(store).state()
    frontier.note("revision", str(state.published))
    Publisher(frontier, store).publish(is_rebuilding=True)
    bind(frontier, store, state.queued)


def bind(frontier: Frontier, store: Store, queued: int) -> None:
    """Notes in Redis which store it belongs to, and lets workers in."""
    state = StoredCrawl(store).state()
    cursor = ChangeLog(store).last()
    is_local = store.db.dialect == "sqlite"
    label = f"{store.db.label} on {socket.gethostname()}" if is_local else store.db.label
    fields = {STORE: state.id, "store_label": label, "joins": state.joins}
    fields |= {"join_stamp": state.join_stamp, "changes": cursor.number}
    fields |= {"changes_stamp": cursor.stamp}
    frontier.renew_lock()  # This raises if Redis has been emptied again meanwhile.
    ProgressNotes(frontier).open_partitions(queued)
    pairs = (part for pair in fields.items() for part in pair)
    frontier.redis.all([allow_oom("HSET", frontier.key("meta"), *pairs)], replicate=True)
    frontier.switch(_REBUILDING, False)
    frontier.open()


def _empty(frontier: Frontier, found: Progress) -> None:
    """Deletes what an earlier store has left in Redis. With its new id, workers start afresh."""
    had_store = found.store_id not in (None, NO_STORE) or found.has_partitions
    frontier.switch(_REBUILDING, True)
    if not (had_store or _REBUILDING in found.meta):
        return
    ProgressNotes(frontier).close_partitions()
    frontier.delete(keep=_KEPT_KEYS)
    stale = found.meta.keys() - {*_KEPT_FIELDS, _REBUILDING} | {STORE}
    frontier.redis.one(command("HDEL", frontier.key("meta"), *stale))
    frontier.note("id", secrets.token_hex(8))
    frontier.open()


def _move_secrets_to_redis(frontier: Frontier, store: Store) -> None:
    """Takes typed values out of the stored seeds' forms, where a backup may still have them."""
    seeds = StoredSeeds(store)
    for batch in seeds.batches():
        due = {
            row.id: row.due_at
            for row in batch
            if any(f'"{name}":' in (row.options or "") for name in ("form", "login_fields"))
        }
        whole = whole_seeds(frontier, (row for row in batch if row.id in due))
        if rows := [row for row in stored_form(frontier, list(whole.values())) if row.lacks]:
            for row in rows:
                row.due_at = due[row.id]
            with StoredCrawl(store).change() as state:
                seeds.save(state, rows)


def _fill_filter(frontier: Frontier, store: Store) -> int:
    fetched = store.fetched_urls()
    count = 0
    while batch := [(urls.host(url), key) for url, key in islice(fetched, _KEYS_AT_A_TIME)]:
        frontier.redis.all(BloomFilter(frontier).set_seen(batch, is_seen=True))
        frontier.renew_lock()
        count += len(batch)
    return count


def _ask_for_lost_work(frontier: Frontier, store: Store, revision: int, queued: int) -> None:
    """Asks again for the work that Redis has had after this revision and this task."""
    crawl = StoredCrawl(store)
    passes = StoredPasses(store)
    now = frontier.now()
    for seeds in StoredSeeds(store).batches():
        uncounted = PassCounts(store).with_uncounted_changes(seed.id for seed in seeds)
        with crawl.change() as state:
            latest = passes.latest(seed.id for seed in seeds).values()
            lost = [each for each in latest if _has_lost_work(each, revision, queued, uncounted)]
            passes.ask_again(state, lost, now)
        frontier.renew_lock()


def _rewind(store: Store, revision: int, queued: int) -> None:
    """Notes in the store that Redis has no more than this."""
    crawl = StoredCrawl(store)
    with crawl.change() as state:
        crawl.note_lost_links()
        state.published = min(revision, state.published)
        state.queued = min(queued, state.queued)


def _has_lost_work(latest: Pass, revision: int, queued: int, uncounted: set[str]) -> bool:
    if not latest.is_finished:
        return latest.last_task > queued
    # Links that were parked, or released and then under way, have been in Redis alone.
    is_unknown = not revision or (latest.revision or 0) > revision
    return is_unknown and bool(latest.parked or latest.seed_id in uncounted)
