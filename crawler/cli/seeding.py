"""`crawler seed`, and the seeds and seed options that `run` takes too."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from crawler.api.seeding import DefaultsFile
from crawler.cli.context import open_crawl
from crawler.cli.terminal import NO_WORKER
from crawler.errors import CrawlerError
from crawler.seeds.options import Options, Trait, options_with

_DEFAULT_FILE = DefaultsFile("crawl.toml")


def seed_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [SEED ...] [options]"
    parser.add_argument(
        "urls", nargs="*", metavar="SEED", help="a URL, or JSON with url and options"
    )
    parser.add_argument("--seeds", type=Path, metavar="FILE", help="a list with one seed a line")
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="defaults and seeds (crawl.toml)"
    )
    option_arguments(parser)


def option_arguments(parser: ArgumentParser, names: Iterable[str] = Options.model_fields) -> None:
    common_group = parser.add_argument_group("seed options that most crawls need")
    other_group = parser.add_argument_group("other seed options")
    for name in names:
        group = common_group if name in options_with(Trait.COMMON) else other_group
        field = Options.model_fields[name]
        flag = f"--{name.replace('_', '-')}"
        kind = str(field.annotation)
        common: dict[str, Any] = {"help": field.description, "default": SUPPRESS}
        if name == "scroll":
            group.add_argument(
                flag, type=lambda text: {"yes": True}.get(text, text), metavar="[TIMES]", **common
            )
        elif "bool" in kind:
            group.add_argument(flag, action=BooleanOptionalAction, **common)
        elif "dict[" in kind:
            group.add_argument(flag, action="append", metavar="NAME=VALUE", **common)
        elif "list[" in kind:
            group.add_argument(flag, action="append", metavar="EACH", **common)
        else:
            choices = [part for part in kind.split("'")[1::2] if "Literal" in kind]
            group.add_argument(flag, metavar="|".join(choices) or "VALUE", **common)


def keywords(arguments: Namespace) -> dict[str, Any]:
    """Returns the flags above, as arguments of `Crawl.run` and `Crawl.seed`."""
    config = arguments.config or default_config()
    return given_options(arguments) | {"seeds_file": arguments.seeds, "config": config}


def default_config() -> DefaultsFile | None:
    return _DEFAULT_FILE if Path(_DEFAULT_FILE).exists() else None


def given_options(arguments: Namespace) -> dict[str, Any]:
    options = {
        name: value for name, value in vars(arguments).items() if name in Options.model_fields
    }
    for name, value in options.items():
        if Options.model_fields[name].default == {}:
            if not all("=" in pair for pair in value if pair):
                raise CrawlerError(f"--{name.replace('_', '-')} takes NAME=VALUE")
            options[name] = dict(pair.split("=", 1) for pair in value if pair)
    return options


def seed(arguments: Namespace) -> None:
    with open_crawl(arguments) as crawl:
        result = crawl.seed(*arguments.urls, **keywords(arguments))
    print(f"Seeds added: {len(result['added'])}. Rejected: {len(result['rejected'])}.")
    if not result["workers"]:
        print(NO_WORKER)
