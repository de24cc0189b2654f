"""Seeds from arguments, a seed list and crawl.toml."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from crawler import seedfiles
from crawler.api.session import Session
from crawler.errors import CrawlerError
from crawler.frontier.crawl import Frontier
from crawler.frontier.seeds import SeedRegistry
from crawler.seeds import Options, Seed, SeedError, describe

GivenSeed = str | Mapping[str, Any]
_REJECTIONS_SHOWN = 20


class DefaultsFile(str):
    """A crawl.toml that was found, not asked for. Its seeds count only if there are no others."""


class Given(NamedTuple):
    """What a caller has asked to crawl."""

    seeds: list[Seed]
    options: dict[str, Any]
    rejected: list[tuple[str, str]]  # Lines of a seed list, and why.


def read_seeds(
    session: Session,
    arguments: Iterable[GivenSeed],
    seeds_file: str | PathLike[str] | None,
    config: str | PathLike[str] | None,
    options: dict[str, Any],
) -> Given:
    """A bad option or a bad seed among the arguments stops all. A bad line costs only itself."""
    Options.checked(options)
    seeds, rejected = [], []
    if config:
        defaults, listed = seedfiles.read_toml(Path(config), options)
        options = defaults | options
        if not (isinstance(config, DefaultsFile) and (arguments or seeds_file)):
            seeds += listed
    seeds += [read_seed(argument, options) for argument in arguments]
    for number, line in seedfiles.read_list(Path(seeds_file)) if seeds_file else ():
        try:
            seeds.append(Seed.parse(line, options))
        except SeedError as error:
            rejected.append((line, f"{seeds_file}, line {number}: {error}"))
    for line, cause in rejected[:_REJECTIONS_SHOWN]:
        session.say("warning", f"Rejected {describe(line)!r}: {cause}")
    if seeds_file and not seeds:
        raise CrawlerError(f"{seeds_file} holds no seed that can be crawled")
    return Given(list({seed.id: seed for seed in seeds}.values()), options, rejected)


def read_seed(given: object, options: Mapping[str, Any]) -> Seed:
    if not isinstance(given, str | Mapping):
        raise CrawlerError(
            f"a seed is a URL or a dict, not a {type(given).__name__}: "
            "give several as *seeds, and a file as seeds_file="
        )
    try:
        if isinstance(given, str):
            return Seed.parse(given, options)
        return Seed.checked({**options, **given})
    except SeedError as error:
        url = given if isinstance(given, str) else str(given.get("url", ""))
        raise CrawlerError(f"bad seed {describe(url)!r}: {error}") from None


def push(frontier: Frontier, seeds: list[Seed], rejected: list[tuple[str, str]]) -> None:
    registry = SeedRegistry(frontier)
    recorded = {rejection["error"] for rejection in registry.rejected()}
    for line, cause in rejected:
        if cause not in recorded:
            frontier.redis.all(registry.reject(line, cause))
    registry.push(seeds)


def seed(session: Session, given: Given) -> dict[str, Any]:
    if not given.seeds:
        raise CrawlerError("give a seed, --seeds FILE or a crawl.toml")
    frontier = session.frontier(create=True)
    push(frontier, given.seeds, given.rejected)
    return {
        "added": [seed.url for seed in given.seeds],
        "rejected": [{"seed": describe(line), "error": cause} for line, cause in given.rejected],
        "workers": len(frontier.pulse().workers),
    }
