"""Adds seeds, or changes them. Their passwords go to Redis, and all else to the store."""

import json
import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from crawler.entries import Requeue
from crawler.frontier.crawl import Frontier
from crawler.frontier.seeds import Secrets, SeedRegistry
from crawler.holds import Hold
from crawler.omissions import Omission
from crawler.seeds.changes import Change, merged, split_secrets
from crawler.seeds.options import Options, SeedError
from crawler.seeds.read_options import ReadOptions
from crawler.seeds.readers import checked_by
from crawler.seeds.seed import Seed
from crawler.store.base import Storage
from crawler.store.crawls import StoredCrawl
from crawler.store.passes import StoredPasses, Work
from crawler.store.seeds import StoredSeed, StoredSeeds


class Added(NamedTuple):
    """What came of adding some seeds."""

    changes: list[Change]
    rejected: list[tuple[Seed, str]]  # With the cause.


def whole_seeds(frontier: Frontier, stored: Iterable[StoredSeed]) -> dict[str, Seed]:
    """Returns seeds with their secrets, by id. One whose secrets Redis has lost is left out."""
    usable = [seed for seed in stored if seed.options]
    kept = SeedRegistry(frontier).secrets([seed.id for seed in usable if seed.lacks])
    whole = {}
    for seed in usable:
        if not seed.lacks:
            whole[seed.id] = Seed.model_validate_json(seed.options or "")
        elif (own := kept.get(seed.id)) and own.stamp == seed.secrets_stamp:
            whole[seed.id] = Seed.model_validate(seed.values | own.options)
    return whole


def add_seeds(frontier: Frontier, store: Storage, given: Sequence[Seed]) -> Added:
    """Writes seeds to the store, and asks for their passes. The caller publishes them."""
    while not (added := _try_to_add(frontier, store, given)):
        time.sleep(0.01)
    return added


def change_options(
    store: Storage,
    seed_id: str,
    changes: Mapping[str, Any],
    check: Callable[[Options], None],
) -> Options:
    """Changes how a seed's records are read, and starts no pass. Returns all such options.

    `check` may refuse them. It needs none of the seed's secrets.
    """
    stored = StoredSeeds(store)
    while True:
        row = stored.get([seed_id]).get(seed_id)
        before = {n: v for n, v in (row.values if row else {}).items() if n in ReadOptions._fields}
        check(options := Options.checked(before | dict(changes)))
        after = options.model_dump(exclude_defaults=True)
        if not (row and row.options) or after == before:
            return options
        others = {name: value for name, value in row.values.items() if name not in before}
        with StoredCrawl(store).change() as state:
            if stored.get([seed_id]).get(seed_id) == row:
                stored.save(
                    state, [replace(row, options=json.dumps(others | after, ensure_ascii=False))]
                )
                return options


def stored_form(frontier: Frontier, seeds: Sequence[Seed]) -> list[StoredSeed]:
    """Returns their rows for the store, once Redis has what those leave out."""
    registry = SeedRegistry(frontier)
    parts = [(seed, *split_secrets(seed)) for seed in seeds]
    kept = registry.secrets([seed.id for seed, _, secret in parts if secret])
    rows = []
    new = {}
    for seed, values, secret in parts:
        own = kept.get(seed.id)
        if secret and not (own and own.options == secret):
            own = new[seed.id] = Secrets(secrets.token_hex(4), secret)
        rows.append(row := StoredSeed.of(seed, values, secret, own.stamp if own else ""))
        row.checked_by = checked_by(seed, default_ftp_user=frontier.config.ftp_user)
    registry.keep_secrets(new)
    return rows


def _try_to_add(frontier: Frontier, store: Storage, given: Sequence[Seed]) -> Added | None:
    """Returns None if another process has changed one of them meanwhile."""
    stored = StoredSeeds(store)
    ids = {seed.id for seed in given}
    before = stored.get(ids, forgotten_too=True)
    known = whole_seeds(frontier, before.values())
    now = frontier.now()
    seeds = dict[str, Seed]()
    works = []
    tags = []
    added = Added([], [])
    for asked in given:
        old = seeds.get(asked.id) or known.get(asked.id)
        row = before.get(asked.id)
        is_lost = bool(row and not row.is_forgotten and not old)
        try:
            new = seeds[asked.id] = _as_kept(asked, old, row if is_lost else None)
        except SeedError as error:
            added.rejected.append((asked, str(error)))
            continue
        change = Change(old, new) if old and old.to_json() != new.to_json() else None
        added.changes.extend([change] if change else ())
        works.append(_work(new.id, asked.recrawl and bool(old or is_lost), change, is_lost, now))
        tags += [(new.id, asked.tag)] if asked.tag else []
    rows = stored_form(frontier, list(seeds.values()))
    replanned = {change.new.id for change in added.changes if "every" in change.names}
    for each in rows:
        if each.id in before and each.id not in replanned:
            each.due_at = before[each.id].due_at
        # What a login has fetched does not become public when the seed is given without it.
        if (row := before.get(each.id)) and not (row.is_forgotten or seeds[each.id].readers):
            each.checked_by = each.checked_by or row.checked_by
    crawl = StoredCrawl(store)
    with crawl.change() as state:
        if stored.get(ids, forgotten_too=True) != before:
            return None
        stored.save(state, rows)
        StoredPasses(store).ask(state, works, now, tags)
        # A `forget` that was cut short has left its drop.
        if back := [seed_id for seed_id, row in before.items() if row.is_forgotten]:
            crawl.steer(state, (), [Hold(Omission.DROP, "seed", seed_id) for seed_id in back])
    without_secrets = (r.id for r in rows if not r.lacks and r.id in before and before[r.id].lacks)
    SeedRegistry(frontier).keep_secrets(dict.fromkeys(without_secrets))
    return added


def _as_kept(asked: Seed, old: Seed | None, lost: StoredSeed | None) -> Seed:
    """Returns it merged with the seed that the crawl has, whose secrets may have been `lost`."""
    if not (lost and lost.options):
        return merged(asked, old.model_dump(exclude_defaults=True) if old else {})
    if not (asked.reset_options or asked.model_fields_set.issuperset(lost.lacks.split())):
        raise SeedError(lost.why_unusable)
    return merged(asked, lost.values)


def _work(seed_id: str, revisits: bool, change: Change | None, was_lost: bool, now: float) -> Work:
    relink = was_lost or bool(change and change.affects_links)
    requeue = None
    if revisits or relink:
        requeue = Requeue(
            seed_id, now, "all" if revisits else "", relink=relink, checks_store=revisits
        )
    work = Work(seed_id, has_new_options=bool(change), requeue=requeue)
    if change.affects_fetches if change else not revisits:
        return work._replace(own_url="again")
    # A revisit takes the seed's own URL too, and some changes give no reason to fetch it again.
    return work if revisits else work._replace(own_url="if new")
