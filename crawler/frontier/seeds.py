"""Seeds in Redis: those that wait, those that the crawl has, and those that it rejected."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from crawler.errors import CrawlerError
from crawler.frontier import keys
from crawler.frontier.commands import Command, command, script
from crawler.frontier.connection import Restarted
from crawler.frontier.crawl import Frontier
from crawler.frontier.parking import Parking, Why
from crawler.frontier.shared import MISREAD_NAME, SharedState
from crawler.seeds.changes import Change
from crawler.seeds.options import SeedError
from crawler.seeds.seed import Seed, describe, url_and_tag

REJECTIONS_KEPT = 1000
_SEEDS_A_CALL = 250
_OF_A_BARE_RECRAWL = {"url", "recrawl", "tag"}
_MARK_END = 13  # Of the name of shared options, at the start of a seed (lua/options.lua).


class SeedRegistry:
    """A crawl's seeds. One that is taken comes back after its lease unless it is finished."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier
        self._redis = frontier.redis
        self._taken = keys.taken(frontier.seeds_key)
        self._options = keys.waiting_options(frontier.seeds_key)

    def push(self, seeds: Sequence[Seed]) -> None:
        key = self._frontier.seeds_key
        kind = self._redis.one(command("TYPE", key))
        if kind not in (b"none", b"list"):
            raise CrawlerError(f"{key} is a {kind.decode()}, not a list: add seeds with redis-cli")
        batches = _batches([seed.to_json() for seed in seeds])
        calls = [script("push_seeds", key, self._options, *batch) for batch in batches]
        self._redis.all(calls, replicate=True)

    def take(self, most: int) -> list[bytes]:
        """Seeds, under a lease that `finish` ends."""
        lease_ms = round(self._frontier.config.lease_seconds * 1000)
        key = self._frontier.seeds_key
        take = script("take_seeds", key, self._taken, most, lease_ms, self._options)
        return list(self._redis.one(take))

    def finish(self, raw_seeds: Sequence[bytes], epoch: int) -> None:
        """If Redis has restarted since `epoch`, the lease is left to run out instead."""
        with suppress(Restarted):
            self._redis.attempt([command("ZREM", self._taken, *raw_seeds)], epoch=epoch)

    def discard_waiting(self) -> None:
        self._redis.unlink([self._frontier.seeds_key, self._taken, self._options])

    def as_kept(self, seeds: Sequence[Seed]) -> list[Seed]:
        """Returns them without `recrawl`. One that says no more than that keeps its options."""
        bare = [s.id for s in seeds if is_a_bare_recrawl(s)]
        known = {seed.id: seed for seed in self.get(bare) if seed} if bare else {}

        def kept(seed: Seed) -> Seed:
            old = known.get(seed.id, seed)
            return old.model_copy(update={"recrawl": False, "tag": seed.tag or old.tag})

        return [kept(seed) if seed.recrawl else seed for seed in seeds]

    def replace(self, seeds: Sequence[Seed]) -> list[Change]:
        """Keep `seeds`. A change is returned each time, until it is acknowledged."""
        prefix, login_key = self._frontier.keys.crawl, SharedState(self._frontier).login_key
        calls = [script("save_seed", prefix, s.id, s.to_json(), login_key(s)) for s in seeds]
        earlier = self.read(self._redis.all(calls, replicate=True))
        changes = [Change(old, new) for old, new in zip(earlier, seeds, strict=True) if old]
        self.release([change.new.id for change in changes])
        return changes

    def release(self, seed_ids: Sequence[str]) -> None:
        """Queue the links that these seeds' options have parked, to be judged again."""
        if seed_ids:
            parking = Parking(self._frontier)
            labels = {why.label(each) for each in seed_ids for why in (Why.BUDGET, Why.RULES)}
            parking.release(*labels.intersection(parked.label for parked in parking.summary()))
            self._redis.replicate()

    def acknowledge(self, changes: Sequence[Change]) -> None:
        changed, replaced = map(self._frontier.key, ("changed", "replaced"))
        self._redis.all(
            [command("SREM", changed, change.new.to_json()) for change in changes]
            + [command("HDEL", replaced, change.new.id) for change in changes]
        )

    def save(self, seeds: Sequence[Seed]) -> bool:
        """Keep `seeds`, and return whether the crawl had any of them with other options."""
        self.acknowledge(changes := self.replace(seeds))
        return bool(changes)

    def delete(self, seed_id: str) -> None:
        """Takes a seed out of the registry, and out of the last thousand that wait."""
        frontier, key = self._frontier, self._frontier.seeds_key
        if self._redis.one(command("TYPE", key)) == b"list":
            raw = command("LRANGE", key, -1000, -1)
            peek = script("peek_seeds", key, 1000, self._options)
            for kept, whole in zip(*self._redis.all([raw, peek]), strict=False):
                with suppress(SeedError):
                    if Seed.parse(whole).id == seed_id:
                        self._redis.one(command("LREM", key, 0, kept))
        forget = script("forget_seed", frontier.keys.crawl, seed_id)
        self._redis.all([forget, SharedState(frontier).forget_refused(seed_id)], replicate=True)

    def count(self) -> int:
        return int(self._redis.one(command("HLEN", self._frontier.key("seeds"))))

    def lookup(self, *seed_ids: str) -> Command:
        return script("get_seeds", self._frontier.keys.crawl, *seed_ids)

    @staticmethod
    def read(reply: list[bytes | None]) -> list[Seed | None]:
        return [Seed.model_validate_json(text) if text else None for text in reply]

    def get(self, seed_ids: Sequence[str]) -> list[Seed | None]:
        replies = self._redis.all([self.lookup(*batch) for batch in _batches(seed_ids)])
        return [seed for reply in replies for seed in self.read(reply)]

    def all(self) -> Iterator[Seed]:
        ids = (seed_id.decode() for seed_id, _ in self._scan("seeds"))
        while batch := list(islice(ids, _SEEDS_A_CALL)):
            yield from filter(None, self.get(batch))

    def waiting(self) -> Iterator[Seed]:
        """Of those that no worker has taken yet, the last thousand."""
        for raw in self._redis.one(
            script("peek_seeds", self._frontier.seeds_key, 1000, self._options)
        ):
            with suppress(SeedError):
                yield Seed.parse(raw)

    def busy_hosts(self) -> Iterator[str]:
        """Each host on which a seed has entries."""
        for names in self._redis.scan(self._frontier.keys.pattern + "}:work:*"):
            yield from (name.partition("}:work:")[2] for name in names)

    def refused(self) -> dict[str, dict[str, int]]:
        """By seed and reason, how many links."""
        return {seed.decode(): refusals_in(counts) for seed, counts in self._scan("refused_by")}

    def mentioning(self, *texts: str) -> Iterator[Seed]:
        """The seeds whose JSON holds any of `texts`. Parsing is slow, so no other is parsed."""
        wanted = [text.encode() for text in texts]
        shared = (name for name, text in self._scan("options") if any(w in text for w in wanted))
        is_wanted, marks = re.compile(b"|".join(map(re.escape, wanted))).search, set(shared)
        for seed_id, kept in self._scan("seeds"):
            if is_wanted(kept) or (marks and kept[1:_MARK_END] in marks):
                yield from filter(None, self.get([seed_id.decode()]))

    def _scan(self, name: str) -> Iterator[tuple[bytes, bytes]]:
        return self._redis.fields(self._frontier.key(name))

    def reject(self, raw: bytes | str, cause: str) -> list[Command]:
        key = self._frontier.key("rejected")
        return [
            command("LPUSH", key, json.dumps({"seed": describe(raw), "error": cause})),
            command("LTRIM", key, 0, REJECTIONS_KEPT - 1),
            self._frontier.event({"event": "rejected", **url_and_tag(raw), "cause": cause}),
        ]

    def rejected(self) -> list[dict[str, str]]:
        return list(map(json.loads, self._redis.items(self._frontier.key("rejected"))))


def is_a_bare_recrawl(seed: Seed) -> bool:
    return seed.recrawl and seed.model_fields_set <= _OF_A_BARE_RECRAWL


def refusals_in(counts: bytes | None) -> dict[str, int]:
    """Reads a seed's field of `refused_by`."""
    return {why: links for why, links in json.loads(counts or "{}").items() if why != MISREAD_NAME}


def _batches(texts: Sequence[str]) -> list[Sequence[str]]:
    return [texts[start : start + _SEEDS_A_CALL] for start in range(0, len(texts), _SEEDS_A_CALL)]
