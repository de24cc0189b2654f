"""`forget`: deletes a seed, some URLs, or what is gone. It is safe beside running workers."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from crawler import urls
from crawler.api import steering
from crawler.api.context import Context
from crawler.entries import Entry
from crawler.errors import CrawlerError
from crawler.frontier.blocks import LOOSE, Blocks
from crawler.frontier.bloom import BloomFilter
from crawler.frontier.commands import command, script
from crawler.frontier.crawl import Frontier
from crawler.frontier.holds import Hold, Holds, own_labels
from crawler.frontier.parking import Parking, Why
from crawler.frontier.seeds import SeedRegistry
from crawler.frontier.shared import SharedState
from crawler.items import DIRECTORY, UNSTORED
from crawler.seeds.options import SeedError
from crawler.seeds.seed import Seed, describe
from crawler.store import forgetting
from crawler.store.blocks import StoredBlocks
from crawler.store.database import Row
from crawler.store.records import Store
from crawler.store.seeds import StoredSeeds

_COLUMNS = "id, key, kind, url, host, has_bytes, change"
_AT_A_TIME, _EXAMPLES = 200, 3
_NOTICE_SECONDS, _LOOK_SECONDS = 5, 0.1


def forget(context: Context, text: str, gone: bool, dry_run: bool) -> dict[str, Any]:
    if not ((text := text.strip()) or gone):
        raise CrawlerError("give a seed, a part of the URLs to forget, or --gone")
    frontier = context.paired_frontier()
    with context.store(create=True) as store:
        seeds = _seeds_named(frontier, store, text)
        eraser = _Eraser(frontier, store)
        if dry_run:
            eraser.count(_rows(store, seeds, text, gone))
        else:
            for seed_id in seeds if not gone else ():
                eraser.end_seed(seed_id)
            eraser.delete(_rows(store, seeds, text, gone))
            # Last, so that the seed's name still finds what a crash has left of it.
            eraser.finish({} if gone else seeds)
        others = StoredSeeds(store).count_reaching(eraser.sites)
    if not (gone or seeds or eraser.counts):
        raise CrawlerError(f"the crawl has no seed '{describe(text)}', and no URL holds that text")
    counts = {name: eraser.counts[name] for name in ("records", "files")} | {"other_seeds": others}
    return {"seeds": [] if gone else list(seeds.values()), "examples": eraser.examples} | counts


def _seeds_named(frontier: Frontier, store: Store, text: str) -> dict[str, str]:
    """Returns their URLs by id. A bare name is never a seed, as with `drop`."""
    try:
        url = Seed.parse(text).url if "://" in text or text.startswith("\\\\") else ""
    except SeedError:
        url = ""
    ids = (
        (*StoredSeeds(store).named(url), *(s.id for s in steering.seeds_named(frontier, url)))
        if url
        else ()
    )
    return dict.fromkeys(ids, url)


def _rows(store: Store, seeds: Iterable[str], text: str, gone: bool) -> Iterator[Row]:
    if seeds:
        own = chain.from_iterable(store.rows_of_seed(each, _COLUMNS) for each in seeds)
        return (row for row in own if not gone or row["change"] == "gone")
    escaped = urls.escape_non_ascii(text, "utf-8").replace(" ", "%20")
    rows = store.rows(f"{_COLUMNS}, extra", "change = 'gone'" if gone else "1 = 1")
    return (row for row in rows if escaped in row["url"] or text in _readable(row))


def _readable(row: Row) -> str:
    is_encoded = "%" in row["url"] and '"encoding"' in (row["extra"] or "")
    encoding = json.loads(row["extra"]).get("encoding") if is_encoded else None
    return urls.readable(row["url"], encoding or "utf-8")


class _Eraser:
    """Each step can be done twice, so that a `forget` that was cut short can be given again."""

    def __init__(self, frontier: Frontier, store: Store) -> None:
        self._frontier, self._store, self._redis = frontier, store, frontier.redis
        self._registry, self._origins = SeedRegistry(frontier), set[str]()
        self.counts, self.examples, self.sites = Counter[str](), list[str](), set[str]()

    def count(self, rows: Iterable[Row]) -> None:
        for row in rows:
            is_shown = row["kind"] not in (DIRECTORY, UNSTORED)
            self.counts.update(records=is_shown, files=row["has_bytes"])
            if is_shown and len(self.examples) < _EXAMPLES:
                self.examples.append(row["url"])

    def end_seed(self, seed_id: str) -> None:
        """Takes the seed and its queue out of Redis. A worker discards any rest that it meets."""
        [seed] = self._registry.get([seed_id])
        holds, drop = Holds(self._frontier), Hold(Why.DROP, "seed", seed_id)
        steering.drop_all(self._frontier, [drop])
        self._registry.delete(seed_id)
        holds.discard(drop)
        self._discard_parked(own_labels(seed_id))
        if seed and seed.session_id:
            self._end_session(seed)

    def delete(self, rows: Iterator[Row]) -> None:
        while batch := list(islice(rows, _AT_A_TIME)):
            ours = [row for row in batch if row["host"]]  # A subclass's item has no URL of ours.
            seen = [(urls.host(row["url"]), bytes(row["key"])) for row in ours]
            # Before, in case of a crash. And after, in case a worker has met one of them meanwhile.
            self._unsee(seen)
            if new := {urls.site(row["url"]) for row in ours} - self.sites:
                StoredSeeds(self._store).relink_later(new)
                self.sites |= new
            forgetting.delete_records(self._store, batch)
            self._unsee(seen)
            self._redis.one(
                command("HDEL", self._frontier.key("withheld"), *(r["key"] for r in batch))
            )
            self._origins.update(urls.origin(row["url"]) for row in ours)
            self.count(batch)

    def finish(self, seeds: dict[str, str]) -> None:
        for seed_id in seeds:
            # Until the store has lost the seed, a fetch under way can still add a record.
            while not forgetting.delete_seed(self._store, seed_id):
                self.delete(self._store.rows_of_seed(seed_id, _COLUMNS))
        forgetting.sweep(self._store)
        if seeds:
            self._forget_hosts(self._origins | set(map(urls.origin, seeds.values())))
        self._tell_workers()

    def _tell_workers(self) -> None:
        """They remember which URLs they have seen, and must not once a seed can be given again."""
        frontier, deadline = self._frontier, time.monotonic() + _NOTICE_SECONDS
        frontier.advance("revision")
        revision = int(frontier.pulse().meta["revision"])
        while time.monotonic() < deadline and any(
            worker.get("revision", 0) < revision for worker in frontier.pulse().workers
        ):
            time.sleep(_LOOK_SECONDS)

    def _unsee(self, hosts_and_keys: Iterable[tuple[str, bytes]]) -> None:
        self._redis.all(
            BloomFilter(self._frontier).mark(hosts_and_keys, is_seen=False), replicate=True
        )

    def _discard_parked(self, labels: Iterable[str]) -> None:
        blocks = Blocks(self._frontier, StoredBlocks(self._store))
        for label in Parking(self._frontier).count(list(labels)):
            for prefix in self._frontier.keys.partitions:
                listed = (
                    ticket.split(b"\n")[1:]
                    for ticket in self._redis.items(f"{prefix}parked:{label}")
                )
                tickets = chain(listed, blocks.tickets(prefix, LOOSE + label))
                while batch := list(islice(tickets, 10 * _AT_A_TIME)):
                    self._unsee(
                        (host.decode(), Entry.decode(text.decode()).key) for host, text in batch
                    )
                self._redis.one(script("discard_parked", prefix, label))

    def _end_session(self, seed: Seed) -> None:
        others = self._registry.mentioning(urls.site(seed.url))
        if not any(other.session_id == seed.session_id for other in others):
            shared, host = SharedState(self._frontier), urls.host(seed.url)
            self._redis.unlink([shared.login_key(seed), shared.storage_key(seed)])
            names = (name for name, _ in self._redis.fields(shared.cookies_key(host)))
            if own := [name for name in names if name.startswith(seed.session_id.encode())]:
                self._redis.one(command("HDEL", shared.cookies_key(host), *own))

    def _forget_hosts(self, origins: set[str]) -> None:
        """Deletes what Redis knows about the hosts on which no record and no work is left."""
        shared, keys = SharedState(self._frontier), self._frontier.keys
        hosts = {urls.host(f"{origin}/") for origin in origins} - set(self._registry.busy_hosts())
        for row in self._store.rows("id, url", "host <> ''"):
            hosts.discard(urls.host(row["url"]))
            if not hosts:
                return
        self._discard_parked(chain(*Parking(self._frontier).patterns_on(hosts).values()))
        self._redis.all(list(map(shared.shed, hosts)))
        self._redis.unlink(f"{keys.partition(host)}barren:{host}" for host in hosts)
        pairs = ((urls.host(f"{origin}/"), origin) for origin in origins)
        self._redis.unlink(
            shared.robots_key(host, origin) for host, origin in pairs if host in hosts
        )
