"""Takes pushed seeds from Redis, and compiles seeds for use."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from copy import copy
from functools import partial
from typing import Self
from urllib.parse import urlencode

from crawler import urls
from crawler.config import Config
from crawler.entries import Entry, Form, PageLink, Requisite, Validators
from crawler.errors import CrawlerError, Forgotten
from crawler.extract.documents.ocr import check_tesseract
from crawler.frontier.commands import Command
from crawler.frontier.crawl import Frontier
from crawler.frontier.queues import Admission, Mode, Pace
from crawler.frontier.seeds import SeedRegistry
from crawler.policy.rules import LinkRules
from crawler.policy.score import FIRST, Ranking
from crawler.schemes import scheme_of
from crawler.seeds.read_options import ReadOptions
from crawler.seeds.seed import Seed, describe
from crawler.store.records import Store
from crawler.store.stored import StoredRecord
from crawler.sync.publishing import Publisher
from crawler.sync.seeds import add_seeds
from crawler.utils.recent import Recent
from crawler.worker.exchange.frontier_client import FrontierClient
from crawler.worker.recorder import Recorder

logger = logging.getLogger("crawler.worker")


class CompiledSeed:
    """A seed, ready for use: its rules compiled, and the settings filled in for its defaults."""

    follows_pages = True

    def __init__(self, options: Seed, config: Config, has_own_values: bool = False) -> None:
        """Compiles a seed's rules. `has_own_values` says that the spider has a `process_value`."""
        self.options = options
        self.is_selective = has_own_values or options.selects_links
        self.rules = LinkRules(options)
        self.ranking = Ranking(options)
        self.obeys_robots = config.robotstxt_obey if options.robots is None else options.robots
        self.obeys_tags = self.obeys_robots if options.robots_meta is None else options.robots_meta
        per_host = options.per_host or config.concurrent_requests_per_domain
        delay = options.delay
        self._own_pace = Pace(delay or 0, per_host)
        self._pace_with_setting = Pace(config.download_delay if delay is None else delay, per_host)

    @classmethod
    def standing_in(cls, entry: Entry, config: Config) -> Self:
        """Returns one for a request that a subclass has made outside any seed, as in `start`."""
        options = Seed.model_construct(url=entry.url, allow_private=True, depth=0, traps=False)
        return cls(options, config)

    def pace(self, url: str) -> Pace:
        return self._pace_with_setting if scheme_of(url).uses_download_delay else self._own_pace

    def admission(self, entry: Entry, rank: int, mode: Mode = "new") -> Admission:
        # Redis parks the fresh entries of a seed that has used up max_pages. These are free.
        entry.fresh &= not isinstance(entry.purpose, Requisite)
        url = entry.url
        user = self.options.ftp_user
        if user and scheme_of(url).is_tree and self.options.owns(url):
            entry.tree_user = user
        return Admission(urls.host(url), entry.key, entry, rank, self.pace(url), mode)

    def listing(self, entry: Entry, frontier: Frontier) -> Command | None:
        """Returns what to tell Redis in place of queueing a link. Only a job may do that."""
        return None

    def lacks_what_is_asked(self, page: StoredRecord) -> bool:
        """Whether a stored page lacks something that the options ask for and only a fetch gives."""
        options = self.options
        is_unrendered = page.scripts == "needed" or (options.renders_all and not page.scripts)
        return (
            (options.renders and is_unrendered)
            or (options.requisites and not page.findings.has_requisites)
            or (options.keep_html and page.has_text and not page.has_bytes)
            or not (page.has_text or self.obeys_tags)
        )

    def validators_of(self, record: StoredRecord, entry: Entry) -> Validators:
        """Returns what a revisit sends. That is nothing where "not modified" would not do."""
        options = self.options
        findings = record.findings
        if (
            not record.is_in_sight or findings.lists_urls
        ):  # The store does not keep a sitemap's URLs.
            return {}
        if record.kind == "page":
            reading = record.reading or ReadOptions().fingerprint("page")
            is_as_asked = reading == options.read_options.fingerprint("page")
            if not (is_as_asked and self._can_follow_again(record, entry)):
                return {}
        elif findings.has_met_own_code and record.reading != options.read_options.fingerprint(
            "file"
        ):
            return {}  # `reread` has left it to a fetch.
        elif options.ftp_encoding and "\ufffd" in (record.title or ""):
            return {}  # Its name was read without that option.
        known = record.validators
        # A revisit record needs a response to refer to.
        return {} if options.archives_revisits(entry.url) and "archived" not in known else known

    def _can_follow_again(self, page: StoredRecord, entry: Entry) -> bool:
        """Whether the store has all that a page has led to, so that a 304 loses nothing."""
        is_search_form = self.options.search_terms and entry.depth == 0
        lacks_selection = self.is_selective and page.findings.selected is None
        return not (is_search_form or lacks_selection or self.lacks_what_is_asked(page))

    def first_admission(self) -> Admission:
        """Returns the seed's own URL, which is fetched even if it has been seen."""
        return self.admission(first_entry(self.options), FIRST, "revive")


def first_entry(seed: Seed) -> Entry:
    entry = Entry(seed.url, seed.id)
    if seed.method == "POST":
        entry.purpose = PageLink(form=Form("POST", urlencode(seed.form)))
    if seed.ftp_user and scheme_of(seed.url).is_tree:
        entry.tree_user = seed.ftp_user
    return entry


class Seeds:
    """Adds pushed seeds to the crawl, and finds the seed of an entry."""

    def __init__(
        self,
        client: FrontierClient,
        recorder: Recorder,
        on_added: Callable[[], None],
        has_own_values: bool = False,
    ) -> None:
        self._client = client
        self._config = client.frontier.config
        self._recorder = recorder
        self._on_added = on_added
        self._has_own_values = has_own_values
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
        """Returns the entry's seed, but does not wait for Redis once the worker is stopping."""
        if seed := self._at_hand(entry):
            return seed
        [options] = await self._client.call(partial(self._registry.get, [entry.seed_id]))
        return self._compile(entry, options)

    async def add(self, raw_seeds: list[bytes]) -> None:
        """Writes each to the store, and publishes it. One that cannot be used is rejected alone."""
        if not (given := list(filter(None, map(self._parse, raw_seeds)))):
            return
        added = await self._recorder.call(
            lambda store: add_seeds(self._own_frontier(), store, given)
        )
        for seed, cause in added.rejected:
            reject(self._client, seed.to_json().encode(), CrawlerError(cause))
        await self._recorder.call(self._publish)
        self._on_added()

    def _publish(self, store: Store) -> None:
        Publisher(self._own_frontier(), store).publish()

    def _own_frontier(self) -> Frontier:
        """Returns one that may learn of a rebuilt crawl without the worker's caches knowing."""
        return copy(self._client.frontier)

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

    async def push_unknown(self, seeds: list[Seed]) -> None:
        """Offers to all workers those seeds that the crawl does not have yet."""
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
        seed = self._compiled[entry.seed_id] = CompiledSeed(
            options, self._config, self._has_own_values
        )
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
    client.tell(*rejection(client.frontier, raw, error))


def rejection(frontier: Frontier, raw: bytes, error: Exception) -> list[Command]:
    """Returns the commands that give a bad seed its event, and have `status` list it."""
    is_for_users = isinstance(error, CrawlerError)
    cause = urls.redact(str(error) if is_for_users else f"{type(error).__name__}: {error}")
    logger.warning("Rejected the seed %r: %s", describe(raw), cause)
    return SeedRegistry(frontier).reject(raw, cause)
