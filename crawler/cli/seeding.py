"""`crawler seed`, and the seeds and seed options that `run` takes too."""

import sys
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any, NamedTuple

from crawler import seedfiles
from crawler.cli.context import load_config, open_crawl
from crawler.errors import CrawlerError
from crawler.frontier.crawl import Frontier
from crawler.frontier.seeds import SeedRegistry
from crawler.seeds import Options, Seed, SeedError, describe

_DEFAULT_FILE = Path("crawl.toml")
_REJECTIONS_SHOWN = 20


class Given(NamedTuple):
    seeds: list[Seed]
    rejected: list[tuple[str, str]]  # Lines of a seed list, and why.


def seed_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "urls", nargs="*", metavar="SEED", help="a URL, or JSON with url and options"
    )
    parser.add_argument("--seeds", type=Path, metavar="FILE", help="a list with one seed a line")
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="defaults and seeds (crawl.toml)"
    )
    option_arguments(parser)


def option_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("seed options")
    for name, field in Options.model_fields.items():
        flag, kind = f"--{name.replace('_', '-')}", str(field.annotation)
        common: dict[str, Any] = {"help": field.description, "default": SUPPRESS}
        if "bool" in kind:
            group.add_argument(flag, action=BooleanOptionalAction, **common)
        elif "dict[" in kind:
            group.add_argument(flag, action="append", metavar="NAME=VALUE", **common)
        elif "list[" in kind:
            group.add_argument(flag, action="append", metavar="EACH", **common)
        else:
            choices = [part for part in kind.split("'")[1::2] if "Literal" in kind]
            group.add_argument(flag, metavar="|".join(choices) or "VALUE", **common)


def given_options(arguments: Namespace) -> dict[str, Any]:
    options = {
        name: value for name, value in vars(arguments).items() if name in Options.model_fields
    }
    for name, value in options.items():
        if Options.model_fields[name].default == {}:
            if not all("=" in pair for pair in value):
                raise CrawlerError(f"--{name.replace('_', '-')} takes NAME=VALUE")
            options[name] = dict(pair.split("=", 1) for pair in value)
    Options.checked(options)
    return options


def read_seeds(arguments: Namespace) -> Given:
    """A bad option or a bad seed on the command line stops all. A bad line costs only itself."""
    options, given = given_options(arguments), Given([], [])
    if path := arguments.config or (_DEFAULT_FILE if _DEFAULT_FILE.exists() else None):
        defaults, seeds = seedfiles.read_toml(path, options)
        options = defaults | options
        # A file that was not asked for gives its seeds only if there are no others.
        if arguments.config or not (arguments.urls or arguments.seeds):
            given.seeds.extend(seeds)
    for text in arguments.urls:
        try:
            given.seeds.append(Seed.parse(text, options))
        except SeedError as error:
            raise CrawlerError(f"bad seed {describe(text)!r}: {error}") from None
    for number, line in seedfiles.read_list(arguments.seeds) if arguments.seeds else ():
        try:
            given.seeds.append(Seed.parse(line, options))
        except SeedError as error:
            given.rejected.append((line, f"{arguments.seeds}, line {number}: {error}"))
    for line, cause in given.rejected[:_REJECTIONS_SHOWN]:
        print(f"crawler: rejected {describe(line)!r}: {cause}", file=sys.stderr)
    if arguments.seeds and not given.seeds:
        raise CrawlerError(f"{arguments.seeds} holds no seed that can be crawled")
    return Given(list({seed.id: seed for seed in given.seeds}.values()), given.rejected)


def push(crawl: Frontier, given: Given) -> None:
    registry = SeedRegistry(crawl)
    recorded = {rejection["error"] for rejection in registry.rejected()}
    for line, cause in given.rejected:
        if cause not in recorded:
            crawl.redis.all(registry.reject(line, cause))
    registry.push(given.seeds)


def seed(arguments: Namespace) -> int:
    given = read_seeds(arguments)
    if not given.seeds:
        raise CrawlerError("give a seed, --seeds FILE or a crawl.toml")
    with open_crawl(load_config(arguments), create=True) as crawl:
        push(crawl, given)
        print(f"Seeds added: {len(given.seeds)}. Rejected: {len(given.rejected)}.")
        if not crawl.pulse().workers:
            print("No worker is running; `crawler run` starts some.")
    return 0
