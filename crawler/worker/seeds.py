"""Takes seeds from Redis, and compiles them for use."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Self
from urllib.parse import urlencode

from crawler import urls
from crawler.config import Config
from crawler.entries import Entry, Form, PageLink, Relink, Requisite
from crawler.errors import CrawlerError, Fault, FetchError
from crawler.extract.documents.ocr import check_tesseract
from crawler.frontier.parking import Parking
from crawler.frontier.queues import Admission, Mode, Pace
from crawler.frontier.seeds import SeedRegistry
from crawler.policy.rules import LinkRules
from crawler.policy.score import FIRST, Ranking
from crawler.schemes import scheme_of
from crawler.seeds.changes import Change
from crawler.seeds.seed import Seed, describe
from crawler.store.database import Row
from crawler.store.rows import findings_of
from crawler.utils.recent import Recent
from crawler.worker.exchange.frontier_client import FrontierClient

logger = logging.getLogger("crawler.worker")
_TASK_QUEUE = "(stored links)"  # It stands where a host's name would.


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

    def first_admission(self) -> Admission:
        """The seed's own URL, which is fetched even if it has been seen."""
        entry = Entry(self.options.url, self.options.id)
        if self.options.method == "POST":
            entry.purpose = PageLink(form=Form("POST", urlencode(self.options.form)))
        return self.admission(entry, FIRST, "revive")


class Seeds:
    """Adds seeds to the crawl's registry, and finds the seed of an entry."""

    def __init__(self, client: FrontierClient) -> None:
        self._client, self._config = client, client.frontier.config
        self._registry = SeedRegistry(client.frontier)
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
        seeds, admissions = [], dict[str, Admission]()
        for raw in raw_seeds:
            try:
                seed = Seed.parse(raw)
                if len(seed.model_fields_set) > 1 and (warning := seed.warning()):
                    logger.warning("%s", warning)
                if seed.ocr:
                    check_tesseract(seed.ocr)
                admissions[seed.id] = CompiledSeed(seed, self._config).first_admission()
            except Exception as error:
                reject(self._client, raw, error)
            else:
                seeds.append(seed)
        changes = await self._client.call(partial(self._registry.replace, seeds))
        for change in changes:
            if not change.affects_fetches:
                admissions[change.new.id] = admissions[change.new.id]._replace(mode="new")
        self._client.admit(*admissions.values())
        if changes:
            await self._act_on(changes)

    async def _act_on(self, changes: list[Change]) -> None:
        client = self._client
        client.clear_caches()
        if hosts := [
            urls.host(c.new.url) for c in changes if "traps" in c.names and not c.new.traps
        ]:
            await client.call(partial(Parking(client.frontier).pardon, hosts))
        if seeds := [change.new for change in changes if change.affects_links]:
            task = Entry("", purpose=Relink([seed.id for seed in seeds]), fresh=False)
            client.admit(Admission(_TASK_QUEUE, None, task, FIRST, Pace(0, 1)))
        await client.flush()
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
            raise FetchError(Fault.BAD_SEED, "its seed is no longer in Redis")
        seed = self._compiled[entry.seed_id] = CompiledSeed(options, self._config)
        return seed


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
