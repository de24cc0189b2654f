"""Takes seeds from Redis, and compiles them for use."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Self
from urllib.parse import urlencode

from crawler import urls
from crawler.config import Config
from crawler.entries import Entry, Form, PageLink, Requisite
from crawler.errors import CrawlerError, Forgotten
from crawler.extract.documents.ocr import check_tesseract
from crawler.frontier.parking import Parking
from crawler.frontier.passes import Passes, relink_admission
from crawler.frontier.queues import Admission, Mode, Pace
from crawler.frontier.seeds import SeedRegistry, is_a_bare_recrawl
from crawler.policy.rules import LinkRules
from crawler.policy.score import FIRST, Ranking
from crawler.schemes import scheme_of
from crawler.seeds.changes import Change
from crawler.seeds.seed import Seed, describe
from crawler.store.database import Row
from crawler.store.records import Store
from crawler.store.rows import findings_of
from crawler.store.seeds import StoredSeeds, why_lost
from crawler.utils.recent import Recent
from crawler.worker.exchange.frontier_client import FrontierClient
from crawler.worker.recorder import Recorder

logger = logging.getLogger("crawler.worker")


class CompiledSeed:
    """A seed, ready for use: its rules compiled, and the settings filled in for its defaults."""

    def __init__(self, options: Seed, config: Config) -> None:
        self.options = options
        self.rules = LinkRules(options)
        self.ranking = Ranking(options)
        self.obeys_robots = config.robotstxt_obey if options.robots is None else options.robots
        self.obeys_tags = self.obeys_robots if options.robots_meta is None else options.robots_meta
        per_host, delay = options.per_host or config.concurrent_requests_per_domain, options.delay
        self._own_pace = Pace(delay or 0, per_host)
        self._pace_with_setting = Pace(config.download_delay if delay is None else delay, per_host)

    @classmethod
    def standing_in(cls, entry: Entry, config: Config) -> Self:
        """For a request that a subclass made outside any seed, such as in its `start` method."""
        options = Seed.model_construct(url=entry.url, allow_private=True, depth=0, traps=False)
        return cls(options, config)

    def pace(self, url: str) -> Pace:
        return self._pace_with_setting if scheme_of(url).uses_download_delay else self._own_pace

    def admission(self, entry: Entry, rank: int, mode: Mode = "new") -> Admission:
        # Redis parks the fresh entries of a seed that has used up max_pages. These are free.
        entry.fresh &= not isinstance(entry.purpose, Requisite)
        url, user = entry.url, self.options.ftp_user
        if user and scheme_of(url).is_tree and self.options.owns(url):
            entry.tree_user = user
        return Admission(urls.host(url), entry.key, entry, rank, self.pace(url), mode)

    def needs_fetching_again(self, page: Row) -> bool:
        """Whether a stored page lacks something that the options ask for and only a fetch gives."""
        options, has_text = self.options, bool(page["has_text"])
        is_unrendered = page["scripts"] == "needed" or (options.renders_all and not page["scripts"])
        return (
            (options.renders and is_unrendered)
            or (options.requisites and not findings_of(page).has_requisites)
            or (options.keep_html and has_text and not page["has_bytes"])
            or not (has_text or self.obeys_tags)
        )

    def owner_of_its_url(self, store: Store) -> str | None:
        """Returns the id of the seed that has the record, which may be another, if there is one."""
        owner: str | None = StoredSeeds(store).own_row(first_entry(self.options).key)["seed_id"]
        return owner

    def first_admission(self) -> Admission:
        """The seed's own URL, which is fetched even if it has been seen."""
        return self.admission(first_entry(self.options), FIRST, "revive")


def first_entry(seed: Seed) -> Entry:
    entry = Entry(seed.url, seed.id)
    if seed.method == "POST":
        entry.purpose = PageLink(form=Form("POST", urlencode(seed.form)))
    if seed.ftp_user and scheme_of(seed.url).is_tree:
        entry.tree_user = seed.ftp_user
    return entry


class Seeds:
    """Adds seeds to the crawl's registry, and finds the seed of an entry."""

    def __init__(self, client: FrontierClient, recorder: Recorder) -> None:
        self._client, self._config, self._recorder = client, client.frontier.config, recorder
        self._registry, self._passes = SeedRegistry(client.frontier), Passes(client.frontier)
        self._compiled: Recent[str, CompiledSeed] = Recent(2000)
        client.add_cache(self._compiled.clear)

    async def of(self, entry: Entry) -> CompiledSeed:
        if seed := self._at_hand(entry):
            return seed
        return await self.reread(entry)

    async def reread(self, entry: Entry) -> CompiledSeed:
        [options] = SeedRegistry.read(await self._client.ask(self._registry.lookup(entry.seed_id)))
        return self._compile(entry, options)

    async def of_fetched(self, entry: Entry) -> CompiledSeed:
        """Does not wait for Redis once the worker is stopping, as nothing cancels this step."""
        if seed := self._at_hand(entry):
            return seed
        [options] = await self._client.call(partial(self._registry.get, [entry.seed_id]))
        return self._compile(entry, options)

    async def add(self, raw_seeds: list[bytes]) -> None:
        """Register each and queue its URL. One that cannot be used is rejected alone."""
        given = await self._without_lost(list(filter(None, map(self._parse, raw_seeds))))
        if not given:
            return
        client, passes = self._client, self._passes
        seeds = await client.call(partial(self._registry.as_kept, given))
        await client.ask(passes.arrive(seeds))
        changes = await client.call(partial(self._registry.replace, seeds))
        to_relink = await self._recorder.call(partial(_save, seeds))
        changed = {change.new.id: change for change in changes}
        recrawled, unfetched = {seed.id for seed in given if seed.recrawl}, []
        client.tell(*(passes.unplan(c.new.id) for c in changes if "every" in c.names))
        for seed in {seed.id: seed for seed in seeds}.values():
            change = changed.get(seed.id)
            if seed.id in recrawled:
                client.tell(passes.ask(seed.id))
            # A pass takes the seed's own URL too. Some changes give no reason to fetch that again.
            if change.affects_fetches if change else seed.id not in recrawled:
                client.admit(CompiledSeed(seed, self._config).first_admission())
            elif seed.id not in recrawled:
                client.admit(
                    CompiledSeed(seed, self._config).first_admission()._replace(mode="new")
                )
                unfetched.append(seed.id)
        await self._act_on(changes, to_relink + [c.new.id for c in changes if c.affects_links])
        if to_relink:
            await self._recorder.call(lambda store: StoredSeeds(store).relinked(to_relink))
        now = await client.call(client.frontier.now) if unfetched else 0
        client.tell(*(passes.nudge(seed_id, now) for seed_id in unfetched))
        client.tell(passes.arrived([seed.id for seed in seeds]))

    async def _without_lost(self, given: list[Seed]) -> list[Seed]:
        """Rejects a bare `recrawl` of a seed that Redis has lost, or it would lose its rules."""
        if not (ids := [seed.id for seed in given if is_a_bare_recrawl(seed)]):
            return given
        known = await self._client.call(partial(self._registry.get, ids))
        if not (unknown := [each for each, seed in zip(ids, known, strict=True) if not seed]):
            return given
        rows = await self._recorder.call(lambda store: StoredSeeds(store).get(unknown))
        kept = []
        for seed in given:
            if is_a_bare_recrawl(seed) and seed.id in rows and (cause := why_lost(rows[seed.id])):
                reject(self._client, seed.to_json().encode(), CrawlerError(cause))
            else:
                kept.append(seed)
        return kept

    def _parse(self, raw: bytes) -> Seed | None:
        try:
            seed = Seed.parse(raw)
            if len(seed.model_fields_set) > 1:
                CompiledSeed(seed, self._config)  # Its rules may not compile.
                if warning := seed.warning():
                    logger.warning("%s", warning)
            if seed.ocr:
                check_tesseract(seed.ocr)
        except Exception as error:
            reject(self._client, raw, error)
            return None
        return seed

    async def _act_on(self, changes: list[Change], to_relink: list[str]) -> None:
        """Returns once Redis has all that was admitted."""
        client = self._client
        if changes:
            client.clear_caches()
        if hosts := [
            urls.host(c.new.url) for c in changes if "traps" in c.names and not c.new.traps
        ]:
            await client.call(partial(Parking(client.frontier).pardon, hosts))
        if ids := sorted(set(to_relink)):
            client.admit(relink_admission(ids))
        await client.flush()
        if changes:
            await client.call(partial(self._registry.acknowledge, changes))

    async def push_unknown(self, seeds: list[Seed]) -> None:
        """Offer to all workers those seeds that the crawl does not have yet."""
        known = await self._client.call(partial(self._registry.get, [seed.id for seed in seeds]))
        if new := [seed for seed, had in zip(seeds, known, strict=True) if not had]:
            await self._client.call(partial(self._registry.push, new))

    def _at_hand(self, entry: Entry) -> CompiledSeed | None:
        if not entry.seed_id:
            return CompiledSeed.standing_in(entry, self._config)
        return self._compiled.get(entry.seed_id)

    def _compile(self, entry: Entry, options: Seed | None) -> CompiledSeed:
        if not options:
            raise Forgotten
        seed = self._compiled[entry.seed_id] = CompiledSeed(options, self._config)
        return seed


def _save(seeds: list[Seed], store: Store) -> list[str]:
    """Returns the ids of those that have lost their queue with an earlier Redis, or records."""
    stored = StoredSeeds(store)
    stored.save(seeds, have_arrived=True)
    return stored.needing_relink([seed.id for seed in seeds])


# Admits the entries of each seed, or calls `reject`.
AddSeeds = Callable[[list[bytes]], Awaitable[None]]
_BATCH = 200
_POLL_SECONDS = 0.25


async def take_seeds(client: FrontierClient, may_take: Callable[[], bool], add: AddSeeds) -> None:
    registry = SeedRegistry(client.frontier)
    while True:
        epoch = client.frontier.redis.epoch
        seeds = await client.call(partial(registry.take, _BATCH)) if may_take() else []
        if seeds:
            await add(seeds)
            await client.flush()
            await client.call(partial(registry.finish, seeds, epoch))
        if len(seeds) < _BATCH:
            await asyncio.sleep(_POLL_SECONDS)


def reject(client: FrontierClient, raw: bytes, error: Exception) -> None:
    """`status` lists the seed, with the cause."""
    is_for_users = isinstance(error, CrawlerError)
    cause = urls.redact(str(error) if is_for_users else f"{type(error).__name__}: {error}")
    logger.warning("Rejected the seed %r: %s", describe(raw), cause)
    client.tell(*SeedRegistry(client.frontier).reject(raw, cause))
