"""Seeds from arguments, a seed list and crawl.toml."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from crawler import urls
from crawler.api.context import Context
from crawler.errors import CrawlerError, Outage
from crawler.frontier.crawl import Frontier
from crawler.frontier.seeds import REJECTIONS_KEPT, SeedRegistry
from crawler.seeds import lists
from crawler.seeds.changes import Change
from crawler.seeds.options import Options, SeedError
from crawler.seeds.seed import Seed, SeedReader, describe
from crawler.sync.seeds import add_seeds

GivenSeed = str | Mapping[str, Any]
_REJECTIONS_SHOWN = 20
_CHANGES_SHOWN = 5
_BATCH = 2000
# The rest of a long list is pushed, which is several times quicker. Workers store it as they crawl.
_STORED_AT_ONCE = 10_000


class DefaultsFile(str):
    """A crawl.toml that was found, not asked for. Its seeds count only if there are no others."""


class Given(NamedTuple):
    """What a caller has asked to crawl. A seed list is read only as `seeds` is."""

    seeds: Iterator[Seed]
    has_seeds: bool
    options: dict[str, Any]
    rejected: list[tuple[str, str]]  # Lines of a seed list, and why. It grows meanwhile.
    folders: list[str]  # The URLs of those among the arguments and in crawl.toml.


def read_seeds(
    context: Context,
    arguments: Iterable[GivenSeed],
    seeds_file: str | PathLike[str] | None,
    config: str | PathLike[str] | None,
    options: dict[str, Any],
) -> Given:
    """Reads the seeds from all the places where a user can give them.

    A bad option or a bad seed among the arguments stops all. A bad line costs only itself.
    """
    Options.checked(options)
    seeds = []
    rejected = list[tuple[str, str]]()
    if config:
        defaults, listed = lists.read_toml(Path(config), options)
        options = defaults | options
        if not (isinstance(config, DefaultsFile) and (arguments or seeds_file)):
            seeds += listed
    seeds += [read_seed(_with_dot_if_a_folder(argument), options) for argument in arguments]
    folders = [seed.url for seed in seeds if seed.url.startswith("file:")]
    lines = _read_list(context, Path(seeds_file), options, rejected) if seeds_file else iter(())
    seeds += islice(lines, 1)  # So a file that cannot be used stops all, too.
    if seeds_file and not seeds:
        raise CrawlerError(f"{seeds_file} holds no seed that can be crawled")
    return Given(chain(seeds, lines), bool(seeds), options, rejected, folders)


def _with_dot_if_a_folder(given: GivenSeed) -> GivenSeed:
    """Tells `Documents` from a host. A name with a dot, such as `example.org`, stays one."""
    is_a_name = isinstance(given, str) and re.match(r"[^./~:{\\]+(?:/|$)", given)
    return f"./{given}" if is_a_name and os.path.isdir(str(given)) else given  # noqa: PTH112


def _read_list(
    context: Context, path: Path, options: dict[str, Any], rejected: list[tuple[str, str]]
) -> Iterator[Seed]:
    reader = SeedReader(options)
    for number, line in lists.read_list(path):
        try:
            yield reader.parse(line)
        except SeedError as error:
            rejected.append((describe(line), cause := f"{path}, line {number}: {error}"))
            if len(rejected) <= _REJECTIONS_SHOWN:
                context.say("warning", f"Rejected {describe(line)!r}: {cause}")


def read_seed(given: object, options: Mapping[str, Any]) -> Seed:
    if not isinstance(given, str | Mapping):
        raise CrawlerError(
            f"a seed is a URL or a dict, not a {type(given).__name__}: "
            "give several as *seeds, and a file as seeds_file="
        )
    try:
        if isinstance(given, str):
            return Seed.parse(urls.of_folder(given) or given, options)
        folder = urls.of_folder(str(given.get("url", "")))
        return Seed.checked({**options, **given} | ({"url": folder} if folder else {}))
    except SeedError as error:
        url = given if isinstance(given, str) else str(given.get("url", ""))
        raise CrawlerError(f"bad seed {describe(url)!r}: {error}") from None


def add(
    context: Context, frontier: Frontier, given: Given, choose: Callable[[list[Seed]], list[Seed]]
) -> None:
    """Adds seeds a batch at a time. Of a seed that a batch holds twice, the later counts."""
    registry = SeedRegistry(frontier)
    count = 0
    changed = 0
    warned: set[tuple[str, frozenset[str]]] = set()
    while batch := list(islice(given.seeds, _BATCH)):
        try:
            seeds = choose(list({seed.id: seed for seed in batch}.values()))
            _warn_of_unused(context, seeds, warned)
            changes = _add_batch(context, frontier, seeds, given, count >= _STORED_AT_ONCE)
        except Outage as error:
            after = f". The first {count:,} seeds have been added." if count else ""
            raise CrawlerError(f"{error}{after}") from None
        for change in changes[: max(_CHANGES_SHOWN - changed, 0)]:
            context.say("note", f"Options of {change.new.url} change: {change.describe()}")
        changed += len(changes)
        if (count := count + len(batch)) >= _BATCH:
            context.say("progress", f"Adding seeds: {count:,}")
    if changed > _CHANGES_SHOWN:
        context.say("note", f"So do those of {changed - _CHANGES_SHOWN:,} more seeds.")
    recorded = {(each["seed"], each["error"]) for each in registry.rejected()}
    for line, cause in given.rejected[-REJECTIONS_KEPT:]:
        if (describe(line), cause) not in recorded:
            frontier.redis.all(registry.reject(line, cause))


def _add_batch(
    context: Context, frontier: Frontier, seeds: list[Seed], given: Given, is_pushed: bool
) -> list[Change]:
    if not seeds:
        return []
    if is_pushed or not frontier.needs_store:  # The add-on's spiders take their seeds from Redis.
        SeedRegistry(frontier).push(seeds)
        return []
    with context.store() as store:
        added = add_seeds(frontier, store, seeds)
    context.publish()
    for seed, cause in added.rejected:
        given.rejected.append((seed.url, cause))
        context.say("warning", f"Rejected {describe(seed.url)!r}: {cause}")
    return added.changes


def _warn_of_unused(
    context: Context, seeds: list[Seed], warned: set[tuple[str, frozenset[str]]]
) -> None:
    """Warns of options that do not apply, once for each scheme and set of options."""
    for seed in seeds:
        if (kind := (seed.url[:5], frozenset(seed.model_fields_set))) not in warned:
            warned.add(kind)
            if warning := seed.warning():
                context.say("warning", warning)


def find_seed(context: Context, seed_id: str) -> Seed | None:
    """Returns a seed with its secrets. One that has been pushed again counts as it will be."""
    registry = SeedRegistry(context.paired_frontier())
    pushed = {seed.id: seed for seed in registry.waiting()}
    return pushed.get(seed_id) or registry.get([seed_id])[0]


def seed(context: Context, given: Given) -> dict[str, Any]:
    if not given.has_seeds:
        raise CrawlerError("give a seed, --seeds FILE or a crawl.toml")
    frontier = context.paired_frontier(create=True, to_change=True)
    added = list[str]()

    def note(seeds: list[Seed]) -> list[Seed]:
        added.extend(seed.url for seed in seeds)
        return seeds

    add(context, frontier, given, note)
    refused = {line for line, _ in given.rejected}
    return {
        "added": [url for url in added if url not in refused],
        "rejected": [{"seed": line, "error": cause} for line, cause in given.rejected],
        "workers": len(frontier.pulse().workers),
    }
