"""Moves what Redis alone has owned up to format 3 into the store: seeds, passes, pauses and drops.

It runs under the crawl's lock, when a worker or a command first has both.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from crawler.entries import Entry, Requeue
from crawler.errors import CrawlerError
from crawler.frontier import keys
from crawler.frontier.commands import as_dict, command
from crawler.frontier.crawl import STORE, Frontier
from crawler.frontier.holds import Holds
from crawler.frontier.passes import TASKS, Passes
from crawler.frontier.seeds import SeedRegistry
from crawler.frontier.shared import SharedState
from crawler.seeds.seed import Seed
from crawler.store.blocks import StoredBlocks
from crawler.store.changes import ChangeLog
from crawler.store.crawls import StoredCrawl
from crawler.store.passes import StoredPasses, Work
from crawler.store.records import Store
from crawler.store.schema import HAS_OWN_REQUEST
from crawler.store.seeds import StoredSeeds
from crawler.sync import rebuilding
from crawler.sync.pairing import other_store
from crawler.sync.publishing import Publisher
from crawler.sync.seeds import add_seeds, stored_form
from crawler.upgrade import entries
from crawler.upgrade.seeds import DELETED_OPTIONS, NO_LONGER_IN_META, converted, seeds_in_redis
from crawler.upgrade.store import drop_former_methods

_RELINKS = "(stored links)"
_OLD_KEYS = ("changed", "replaced", "due", "revisiting", "arriving", "tags", "passes:turn")
_OLD_FIELDS = ("pass_of_all", "in_pass", "unpaired")
_AT_A_TIME = 500
_BLOCK_BITS = b"4080"  # Of every Bloom layer since format 2.


def hand_over(frontier: Frontier, store: Store) -> bool:
    """Returns False if Redis has had no crawl to speak of, and is still to be built."""
    tally = frontier.tally()
    has_seeds = SeedRegistry(frontier).count() > 0
    if tally.done and has_seeds and store.why_empty() and not ChangeLog(store).span()[1]:
        raise other_store(frontier, store.db.label)
    _take_holds(frontier, store)
    _take_seeds(frontier, store)
    _take_passes(frontier, store)
    _convert_entries(frontier, store, has_seeds)
    _take_pushed_seeds(frontier, store)
    _withhold_bodies(frontier, store)
    frontier.redis.unlink(map(frontier.key, _OLD_KEYS))
    frontier.redis.one(command("HDEL", frontier.key("meta"), *_OLD_FIELDS))
    if not (has_seeds or tally.admitted):
        frontier.switch(STORE, False)
        return False
    with StoredCrawl(store).change() as state:
        state.published = state.queued = 0
    Publisher(frontier, store).publish(is_rebuilding=True)
    options = frontier.key("options")
    for name, text in list(frontier.redis.fields(options)):
        if any(f'"{old}":'.encode() in text.partition(b'"meta":')[0] for old in DELETED_OPTIONS):
            frontier.redis.one(command("HDEL", options, name))
    rebuilding.bind(frontier, store, queued=0)
    return True


def _take_holds(frontier: Frontier, store: Store) -> None:
    crawl = StoredCrawl(store)
    holds = Holds(frontier).all()
    with crawl.change() as state:
        crawl.steer(state, holds, ())
        state.is_paused = int("paused" in frontier.meta)


def _take_seeds(frontier: Frontier, store: Store) -> None:
    for seeds in filter(None, seeds_in_redis(frontier)):
        rows = stored_form(frontier, seeds)
        plans = frontier.redis.all([command("ZSCORE", frontier.key("due"), s.id) for s in rows])
        known = StoredSeeds(store).get(row.id for row in rows)
        for row, plan in zip(rows, plans, strict=True):
            row.due_at = known[row.id].due_at if row.id in known else None
            if plan and float(plan) > 0:
                row.due_at = float(plan) / 1000
        with StoredCrawl(store).change() as state:
            StoredSeeds(store).save(state, rows)
        frontier.renew_lock()


def _take_passes(frontier: Frontier, store: Store) -> None:
    """Opens a pass for each seed that has work, waits for its event, or is asked for one."""
    redis = frontier.redis
    now = frontier.now()
    meta = frontier.meta
    revisiting, tags = (
        as_dict(redis.one(command("HGETALL", frontier.key(name))))
        for name in ("revisiting", "tags")
    )
    asked = as_dict(
        redis.one(command("ZRANGE", frontier.key("due"), "-inf", 0, "BYSCORE", "WITHSCORES"))
    )
    changed = {seed_id.decode() for seed_id, _ in redis.fields(frontier.key("replaced"))}
    quiet = {s.decode() for p in frontier.keys.partitions for s, _ in redis.fields(p + "quiet")}
    busy = {*Passes(frontier).open_entries(), *quiet, *revisiting, *tags}
    relinked = changed | _seeds_to_relink(frontier, store)
    crawl = StoredCrawl(store)
    passes = StoredPasses(store)
    with crawl.change() as state:
        if "pass_of_all" in meta:
            state.recrawl_at, due_only, state.recrawl_after = json.loads(meta["pass_of_all"])
            state.recrawl_of_all = "due" if due_only else "all"
        elif stage := meta.get("in_pass"):  # Format 2 had only passes of all seeds.
            state.recrawl_of_all = "all"
            state.recrawl_after = "" if stage == "queuing" else None
            revisiting = dict.fromkeys(busy if stage == "fetching" else (), str(state.recrawl_at))
        state.next_revision()
    for ids in _batches(sorted(busy | relinked | asked.keys())):
        works = [
            _work(seed_id, now, asked.get(seed_id), seed_id in relinked)
            for seed_id in StoredSeeds(store).get(ids)
        ]
        waiting = [
            (w.seed_id, tag) for w in works for tag in tags.get(w.seed_id, "").split("\n")[:-1]
        ]
        with crawl.change() as state:
            opened = passes.ask(state, works, now, waiting).values()
            for each in (each for each in opened if each.seed_id in revisiting):
                each.revisit, each.revisited_at = "all", float(revisiting[each.seed_id])
            passes.save(list(opened))
        frontier.renew_lock()


def _work(seed_id: str, now: float, due_score: str | None, relink: bool) -> Work:
    """Returns what a seed's open pass has to do.

    A score of 0 has asked for a pass, and one of -1 for a pass of what has probably changed.
    """
    requeue = Requeue(seed_id, now, relink=True) if relink else None
    if due_score is not None:
        is_due = float(due_score) < 0
        requeue = Requeue(
            seed_id, now, "due" if is_due else "all", relink=relink, checks_store=True
        )
    return Work(seed_id, has_new_options=relink, requeue=requeue)


def _seeds_to_relink(frontier: Frontier, store: Store) -> set[str]:
    found = set[str]()

    def note(text: str) -> str:
        found.update(id_ for task in entries.old_tasks(text) for id_ in task.get("relink", ()))
        return text

    entries.rewrite_entries(frontier, StoredBlocks(store), note, _RELINKS)
    return found


def _convert_entries(frontier: Frontier, store: Store, has_seeds: bool) -> None:
    vault = StoredBlocks(store)
    for queue in (TASKS, _RELINKS):
        entries.rewrite_entries(frontier, vault, entries.with_new_tasks, queue)
    layers = frontier.redis.all(
        [command("LRANGE", p + "layers", 0, 0) for p in frontier.keys.partitions]
    )
    began_in_format_1 = any(first.split()[1] != _BLOCK_BITS for own in layers for first in own)
    if began_in_format_1 and (has_seeds or not store.why_empty()):
        entries.rewrite_entries(frontier, vault, entries.without_former_methods)
        drop_former_methods(store, store.crawl)


def _take_pushed_seeds(frontier: Frontier, store: Store) -> None:
    """Adds the waiting seeds that use a deleted option. Workers would reject those."""
    redis = frontier.redis
    key = frontier.seeds_key
    shared = as_dict(redis.one(command("HGETALL", keys.waiting_options(key))))
    kind = redis.one(command("TYPE", key)).decode()
    for place, its_kind in ((keys.taken(key), "zset"), (key, kind)):
        if its_kind == "list":
            pushed: Iterable[bytes] = list(filter(_may_be_old, redis.items(place)))
        elif its_kind == "set":
            pushed = redis.one(command("SMEMBERS", place))
        else:
            pushed = redis.one(command("ZRANGE", place, 0, -1))
        old = ((raw, seed) for raw in pushed if (seed := _old_seed(raw, shared)))
        while batch := list(islice(old, _AT_A_TIME)):
            add_seeds(frontier, store, [seed for _, seed in batch])
            remove = {"list": ("LREM", place, 1), "set": ("SREM", place)}.get(
                its_kind, ("ZREM", place)
            )
            redis.all([command(*remove, raw) for raw, _ in batch])  # type: ignore[arg-type]
            frontier.renew_lock()


def _withhold_bodies(frontier: Frontier, store: Store) -> None:
    """Moves to Redis the bodies and headers of requests that schema 1 has kept in their records."""
    for row in store.rows("id, entry", f"{HAS_OWN_REQUEST} AND entry IS NOT NULL"):
        if (entry := Entry.decode(row["entry"])).purpose.without_secrets():
            frontier.redis.all([SharedState(frontier).withhold(entry)], replicate=True)
            sql = "UPDATE records SET entry = ? WHERE id = ?"
            store.db.query(sql, entry.for_store().encode(), row["id"])


def _may_be_old(raw: bytes) -> bool:
    return raw.startswith(b"\1") or b"_user" in raw or b"_pass" in raw or b"ftp_" in raw


def _old_seed(raw: bytes, shared_options: dict[str, str]) -> Seed | None:
    with suppress(ValueError, TypeError, RecursionError, CrawlerError):
        text = raw.decode("utf-8-sig")
        if text.startswith("\1"):  # As frontier/lua/options.lua has it.
            text = shared_options.get(text[1:13], "") + text[13:]
        values = dict(json.loads(text))
        if (
            values.keys() & DELETED_OPTIONS
            or dict(values.get("meta") or {}).keys() & NO_LONGER_IN_META
        ):
            return Seed.checked(converted(values))
    return None


def _batches(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + _AT_A_TIME] for start in range(0, len(ids), _AT_A_TIME))
