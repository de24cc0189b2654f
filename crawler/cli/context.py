"""From a command's flags to its `Crawl`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from crawler.cli.progress import Progress
from crawler.cli.terminal import plain
from crawler.crawl import Crawl
from crawler.errors import CrawlerError

_progress = Progress()


@contextmanager
def open_crawl(arguments: Namespace) -> Iterator[Crawl]:
    settings = {}
    for pair in arguments.settings:
        name, equals, value = pair.partition("=")
        if not equals:
            raise CrawlerError(f"-s takes SETTING=VALUE, not {pair!r}")
        settings[name] = value
    where = {name: vars(arguments)[name] for name in ("dir", "redis", "store", "name")}
    with Crawl(**where, settings=settings, progress=_show) as crawl:
        try:
            yield crawl
        finally:
            _progress.clear()


def say(text: str) -> None:
    """Print a result, where the line of progress was."""
    _progress.clear()
    print(text, flush=True)


def _show(event: dict[str, Any]) -> None:
    if event["kind"] == "progress":
        _progress.show(event)
    else:
        _progress.clear()
        stream = sys.stdout if event["kind"] == "note" else sys.stderr
        print(plain(event["message"]), file=stream, flush=True)
