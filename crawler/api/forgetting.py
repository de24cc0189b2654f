"""`forget` deletes a seed, some URLs, or what is gone, and `reset` all. Workers may go on."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from crawler import urls
from crawler.api import steering
from crawler.api.context import Context
from crawler.errors import CrawlerError
from crawler.frontier.blocks import Blocks
from crawler.frontier.bloom import BloomFilter
from crawler.frontier.commands import command
from crawler.frontier.crawl import CACHES, Frontier
from crawler.frontier.parking import Parking
from crawler.frontier.progress import ProgressNotes
from crawler.frontier.seeds import SeedRegistry
from crawler.frontier.shared import SharedState
from crawler.holds import Hold, labels_of_seed
from crawler.omissions import Omission
from crawler.schemes import PREFIXES
from crawler.seeds.options import SeedError
from crawler.seeds.seed import Seed, describe
from crawler.store import erasing, file_marker, forgetting
from crawler.store.blocks import StoredBlocks
from crawler.store.changes import ChangeLog
from crawler.store.crawls import StoredCrawl
from crawler.store.files import MARKER
from crawler.store.records import Store
from crawler.store.seeds import StoredSeeds
from crawler.store.stored import StoredRecord
from crawler.sync.pairing import Pairing

_AT_A_TIME = 200
_EXAMPLES = 3
_ARCHIVES_NAMED = 10
_NOTICE_SECONDS = 5
_LOOK_SECONDS = 0.1
_PAUSE_NOTICE_SECONDS = 1  # Workers learn of a pause with their next heartbeat.


def forget(
    context: Context, text: str, gone: bool, dry_run: bool, seed_id: str = ""
) -> dict[str, Any]:
    """Deletes what `text` names. Several seeds may have one URL, and `seed_id` picks one."""
    if not ((text := text.strip()) or gone):
        raise CrawlerError("give a seed, a part of the URLs to forget, or --gone")
    frontier = context.paired_frontier(to_change=not dry_run)
    with context.store(create=True) as store:
        seeds = {seed_id: text} if seed_id else _seeds_named(context, store, text)
        eraser = _Eraser(frontier, store)
        if dry_run:
            eraser.count(_records(store, seeds, text, gone))
        else:
            if seeds and not gone:
                _end_seeds(context, store, list(seeds))
            eraser.delete(_records(store, seeds, text, gone))
            eraser.finish({} if gone else seeds)
            if eraser.counts["files"]:
                _warn_of_shared_files(context, store)
            if eraser.counts["records"]:
                _warn_of_archives(context)
        others = StoredSeeds(store).count_reaching(eraser.sites)
    if not (gone or seeds or eraser.counts):
        raise CrawlerError(f"the crawl has no seed '{describe(text)}', and no URL holds that text")
    counts = {name: eraser.counts[name] for name in ("records", "files")} | {"other_seeds": others}
    return {"seeds": [] if gone else list(seeds.values()), "examples": eraser.examples} | counts


def reset(context: Context) -> None:
    """Deletes the crawl. That also frees a Redis whose own store is gone, unless workers use it."""
    frontier = context.frontier(create=context.has_own_store)
    with context.store(create=True) as store:
        pairing = Pairing(frontier, store)
        if pairing.probe():
            pairing.mend()  # This raises unless they use this store.
        pairing.check_files()
        frontier.switch("paused", True)
        # What workers have in hand would come back as links and records afterwards.
        deadline = time.monotonic() + frontier.config.lease_seconds
        while frontier.pulse().workers and time.monotonic() < deadline:
            time.sleep(_PAUSE_NOTICE_SECONDS)
            if not frontier.tally().leased:
                break
        SeedRegistry(frontier).discard_waiting()
        _warn_of_shared_files(context, store)
        forgetting.delete_crawl(store)
        with frontier.locked():
            StoredCrawl(store).renew()
            frontier.redis.unlink([frontier.keys.events])
            frontier.delete()
    _warn_of_archives(context)


def _warn_of_archives(context: Context) -> None:
    folder = context.config.crawl_dir / "warc"
    if names := sorted(path.name for path in folder.glob("*.warc.gz*")):
        shown = ", ".join(names[:_ARCHIVES_NAMED])
        more = f" and {len(names) - _ARCHIVES_NAMED:,} more" if names[_ARCHIVES_NAMED:] else ""
        context.say(
            "warning",
            f"The WARC files in {folder} remain, with all that was fetched: {shown}{more}. "
            "Other nodes have their own.",
        )


def _warn_of_shared_files(context: Context, store: Store) -> None:
    if others := file_marker.other_users(store):
        context.say(
            "warning",
            f"The bytes of files stay, since the store at {others[0]} uses them too. If it is no "
            f"longer in use, take its line out of {store.files.location}/{MARKER}.",
        )


def _seeds_named(context: Context, store: Store, text: str) -> dict[str, str]:
    """Returns their URLs by id. A bare name is never a seed, as with `drop`."""
    text = urls.of_folder(text) or text
    try:
        url = Seed.parse(text).url if "://" in text or text.startswith("\\\\") else ""
    except SeedError:
        url = ""
    if not url:
        return {}
    # A `forget` that was cut short may have left records of a seed that it has ended.
    rows = StoredSeeds(store).named(url, forgotten_too=True)
    unfinished = {row.id: url for row in rows if any(store.of_seed(row.id))}
    return unfinished | steering.seeds_named(context, url)


def _end_seeds(context: Context, store: Store, ids: list[str]) -> None:
    """Takes seeds out of the store, and then them and their queue out of Redis."""
    frontier = context.frontier()
    drops = [Hold(Omission.DROP, "seed", each) for each in ids]
    steering.add_drops(context, drops)
    SeedRegistry(frontier).discard_pushed(ids)
    forgetting.forget_seeds(store, ids)
    context.publish()
    _tell_workers(frontier)
    labels = chain.from_iterable(map(labels_of_seed, ids))
    Parking(frontier).discard(labels, Blocks(frontier, StoredBlocks(store)))
    steering.remove_holds(context, [*drops, *(drop.as_pause for drop in drops)])


def _records(store: Store, seeds: Iterable[str], text: str, gone: bool) -> Iterator[StoredRecord]:
    if seeds:
        own = chain.from_iterable(map(store.of_seed, seeds))
        return (record for record in own if record.is_gone or not gone)
    if text.startswith(("./", "../", "~")):  # What begins with `/` may be a part of any URL.
        text = urls.of_folder(text) or text
    escaped = urls.escape_non_ascii(text, "utf-8").replace(" ", "%20")
    # An address inside another URL's query is not meant.
    if escaped.startswith(PREFIXES) and text.isascii() and not gone:
        return store.starting_with(escaped)
    return (
        record
        for record in (store.gone() if gone else store.stored())
        if escaped in record.url or text in urls.readable(record.url, record.encoding)
    )


def _tell_workers(frontier: Frontier) -> None:
    """Tells workers to drop their caches, and waits a moment until they have."""
    frontier.advance(CACHES)
    wanted = int(frontier.pulse().meta[CACHES])
    deadline = time.monotonic() + _NOTICE_SECONDS
    while time.monotonic() < deadline and any(
        worker.get("caches", 0) < wanted for worker in frontier.pulse().workers
    ):
        time.sleep(_LOOK_SECONDS)


class _Eraser:
    """Each step can be done twice, so that a `forget` that was cut short can be given again."""

    def __init__(self, frontier: Frontier, store: Store) -> None:
        self._frontier = frontier
        self._store = store
        self._redis = frontier.redis
        self._origins = set[str]()
        self._began = time.monotonic()
        self.counts = Counter[str]()
        self.examples = list[str]()
        self.sites = set[str]()

    def count(self, records: Iterable[StoredRecord]) -> None:
        for record in records:
            self.counts.update(records=record.is_shown, files=record.has_bytes)
            if record.is_shown and len(self.examples) < _EXAMPLES:
                self.examples.append(record.url)

    def delete(self, records: Iterator[StoredRecord]) -> None:
        while batch := list(islice(records, _AT_A_TIME)):
            fetched = [record for record in batch if record.purpose]  # Not a subclass's items.
            seen = [(urls.host(record.url), record.key) for record in fetched]
            keys = [record.key for record in batch]
            # Before, in case of a crash. And after, in case a worker has met one of them meanwhile.
            self._unsee(seen)
            forgetting.delete_records(self._store, keys, self._frontier.now())
            self._unsee(seen)
            self._redis.one(command("HDEL", self._frontier.key("withheld"), *keys))
            self.sites.update(urls.site(record.url) for record in fetched)
            self._origins.update(urls.origin(record.url) for record in fetched)
            self.count(batch)

    def finish(self, seeds: dict[str, str]) -> None:
        erasing.finish_abandoned(self._store, seconds=0)
        for seed_id in seeds:
            forgetting.blank_changes(self._store, seed_id)
        forgetting.sweep(self._store, seconds=time.monotonic() - self._began)
        number, stamp = ChangeLog(self._store).last()
        self._redis.one(
            ProgressNotes(self._frontier).advance("changes", number, changes_stamp=stamp)
        )
        if seeds:
            self._forget_hosts(self._origins | set(map(urls.origin, seeds.values())))
        # They remember which URLs they have seen, and must not once a seed can be given again.
        _tell_workers(self._frontier)

    def _unsee(self, hosts_and_keys: Iterable[tuple[str, bytes]]) -> None:
        unsee = BloomFilter(self._frontier).set_seen(hosts_and_keys, is_seen=False)
        self._redis.all(unsee, replicate=True)

    def _forget_hosts(self, origins: set[str]) -> None:
        """Deletes what Redis knows about the hosts on which no record and no work is left."""
        frontier = self._frontier
        shared = SharedState(self._frontier)
        busy = set(SeedRegistry(frontier).busy_hosts())
        # All of a host's schemes share what Redis knows about it.
        kin = {o: [prefix + o.partition("://")[2] for prefix in PREFIXES] for o in origins}
        in_use = {
            urls.host(f"{o}/") for own in kin.values() for o in own if self._store.has_any_on(o)
        }
        if not (hosts := {urls.host(f"{origin}/") for origin in origins} - busy - in_use):
            return
        parking = Parking(frontier)
        blocks = Blocks(frontier, StoredBlocks(self._store))
        parking.discard(chain(*parking.patterns_on(hosts).values()), blocks)
        self._redis.all(list(map(shared.shed, hosts)))
        self._redis.unlink(f"{frontier.keys.partition(host)}barren:{host}" for host in hosts)
        pairs = ((urls.host(f"{origin}/"), origin) for origin in origins)
        self._redis.unlink(shared.robots_key(h, origin) for h, origin in pairs if h in hosts)
