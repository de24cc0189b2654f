"""From a command's flags to its crawl."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from crawler.cli.embedded import embedded_redis
from crawler.config import Config
from crawler.errors import CrawlerError
from crawler.frontier.crawl import Frontier
from crawler.store.records import Store


def given_settings(arguments: Namespace) -> dict[str, str]:
    settings = {}
    for pair in arguments.settings:
        name, equals, value = pair.partition("=")
        if not equals:
            raise CrawlerError(f"-s takes SETTING=VALUE, not {pair!r}")
        settings[name] = value
    flags = {"CRAWL_DIR": "dir", "REDIS_URL": "redis", "STORE_URL": "store", "CRAWL_NAME": "name"}
    return settings | {
        name: value for name, flag in flags.items() if (value := vars(arguments)[flag])
    }


def load_config(arguments: Namespace) -> Config:
    return Config.load(given_settings(arguments))


@contextmanager
def open_crawl(config: Config, create: bool = False) -> Iterator[Frontier]:
    """On the Redis that is named, or else on the one in the crawl's folder."""
    with ExitStack() as stack:
        if not (config.redis_url or config.redis_host or config.redis_port):
            folder = config.crawl_dir / "redis"
            if not create and not folder.exists():
                raise _no_crawl(config, "--redis")
            url = stack.enter_context(embedded_redis(folder))
            config = config.model_copy(update={"redis_url": url})
        crawl = Frontier(config)
        stack.callback(crawl.redis.close)
        yield crawl.open()


@contextmanager
def open_store(config: Config, create: bool = False) -> Iterator[Store]:
    with closing(Store(config)) as store:
        if not create and store.db.dialect == "sqlite" and not Path(store.db.label).exists():
            raise _no_crawl(config, "--store")
        store.open()
        if not create and (hint := store.why_empty()):
            print(f"crawler: {hint}", file=sys.stderr)
        yield store


@contextmanager
def open_both(arguments: Namespace, create: bool = False) -> Iterator[tuple[Frontier, Store]]:
    config = load_config(arguments)
    with open_crawl(config, create) as crawl, open_store(config, create=True) as store:
        yield crawl, store


def _no_crawl(config: Config, flag: str) -> CrawlerError:
    return CrawlerError(f"there is no crawl in {config.crawl_dir}: give its --dir or {flag}")
