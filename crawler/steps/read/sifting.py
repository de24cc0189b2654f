"""In a later pass, the store says which links are new. The Bloom filter has no say there.

So such a pass ends complete, whatever the filter holds: after a restored backup, a `forget`, or one
of its own false positives.
"""

import time
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from typing import NamedTuple

from crawler.entries import Entry
from crawler.errors import Forgotten
from crawler.frontier.blocks import Blocks
from crawler.frontier.crawl import Frontier
from crawler.frontier.holds import Holds
from crawler.frontier.parking import Parking
from crawler.frontier.queues import Admission
from crawler.holds import Hold
from crawler.items import DIRECTORY
from crawler.omissions import Omission
from crawler.store.blocks import StoredBlocks
from crawler.store.records import Store
from crawler.store.stored import Owner
from crawler.utils.recent import Recent
from crawler.worker.exchange.frontier_client import FrontierClient
from crawler.worker.lookups import Lookup
from crawler.worker.recorder import Recorder
from crawler.worker.seeds import CompiledSeed, Seeds

_HOLDS_SECONDS = 0.5


class ParkedKeys:
    """The links that were parked on a host when a pass first asked, at 8 bytes each."""

    def __init__(self, frontier: Frontier, store: Store, host: str, seed_id: str) -> None:
        parking = Parking(frontier)
        blocks = Blocks(frontier, StoredBlocks(store))
        labels = [*parking.patterns_on([host])[host], Omission.MAX_PAGES.label(seed_id)]
        self._numbers = array(
            "Q",
            sorted(
                _number(key)
                for label in labels
                for its_host, key in parking.keys_under(
                    label, blocks, frontier.keys.partition(host)
                )
                if its_host == host
            ),
        )

    def __contains__(self, key: bytes) -> bool:
        place = bisect_left(self._numbers, number := _number(key))
        return place < len(self._numbers) and self._numbers[place] == number


class _HostInPass(NamedTuple):
    host: str
    seed_id: str
    since: float


class Sifter:
    """Sorts a checked entry's links by their records: none, its seed's own, or another seed's."""

    def __init__(self, client: FrontierClient, recorder: Recorder, seeds: Seeds) -> None:
        self._client = client
        self._recorder = recorder
        self._seeds = seeds
        self.owners = Lookup(recorder, Store.owners)
        self._parked: Recent[_HostInPass, ParkedKeys] = Recent(100)
        self._holds: tuple[float, list[Hold]] = 0, []
        client.add_cache(self._parked.clear)

    async def sift(self, links: Sequence[Admission], seed: CompiledSeed) -> list[Admission]:
        """Returns those that must be queued. Its task sees to most of the seed's own records."""
        owners = await self.owners.many([link.key or b"" for link in links])
        wanted = []
        for link in links:
            entry = link.entry
            key = link.key or b""
            entry.is_tentative = True
            if not (owner := owners.get(key)):
                is_counted = await self._is_set_aside(link, key)
                wanted.append(link if is_counted else link._replace(mode="missing"))
            elif _may_be_back(owner, entry):
                entry.known = {}
                entry.fresh = False
                if not await self._is_dropped(entry):
                    wanted.append(link._replace(mode="missing"))
            elif await self.reaches_beyond(owner, entry, seed):
                once = blake2b(key + repr(entry.check).encode(), digest_size=16).digest()
                wanted.append(link._replace(key=once, mode="once"))
        return wanted

    async def reaches_beyond(self, owner: Owner, entry: Entry, seed: CompiledSeed) -> bool:
        """Whether another seed's record may lead this seed to URLs that the owner leaves out."""
        options = seed.options
        if owner.seed_id == entry.seed_id or owner.kind not in ("page", "redirect", DIRECTORY):
            return False
        if options.depth is not None and entry.depth >= options.depth and owner.kind != "redirect":
            return False
        with suppress(Forgotten):
            other = await self._seeds.of(Entry(entry.url, owner.seed_id))
            if other.options.link_rules == options.link_rules and other.rules.covers(options.url):
                return options.depth is not None and entry.depth < owner.depth
        return True

    async def holds(self) -> list[Hold]:
        """Returns the pauses and drops of a moment ago."""
        if time.monotonic() > self._holds[0]:
            holds = await self._client.call(Holds(self._client.frontier).all)
            self._holds = time.monotonic() + _HOLDS_SECONDS, holds
        return self._holds[1]

    async def _is_dropped(self, entry: Entry) -> bool:
        holds = await self.holds()
        return any(hold.is_drop and hold.applies_to(entry.url, entry.seed_id) for hold in holds)

    async def _is_set_aside(self, link: Admission, key: bytes) -> bool:
        """Whether it is parked, or would be. Then the filter keeps it from being parked twice."""
        entry = link.entry
        client = self._client
        if await self._is_dropped(entry):
            return True
        which = _HostInPass(link.host, entry.seed_id, entry.check.since if entry.check else 0)
        if (parked := self._parked.get(which)) is None:
            read = partial(ParkedKeys, client.frontier, host=link.host, seed_id=entry.seed_id)
            parked = self._parked[which] = await self._recorder.call(read)
        return key in parked


def _may_be_back(owner: Owner, entry: Entry) -> bool:
    """Whether it leads to an absent record of its seed, which this pass has not asked for yet."""
    if not (entry.check and entry.check.meets_deferred and owner.seed_id == entry.seed_id):
        return False
    return owner.absent_at is not None and owner.absent_at < entry.check.since


def _number(key: bytes) -> int:
    return int.from_bytes(key[:8])
