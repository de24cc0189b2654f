"""Sends a short message to NOTIFY_URLS when a pass has changed something or failed."""

import logging
import shlex
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from crawler import urls
from crawler.config import Config
from crawler.errors import CrawlerError
from crawler.seeds.seed import Seed
from crawler.store.changes import ChangeLog, Selection
from crawler.store.records import Store
from crawler.utils.extras import missing_extra

_URLS_SHOWN, _SEEDS_SHOWN, _LONGEST_LINE = 5, 10, 200
_COUNTS = ("new", "changed", "gone", "failed")


def services(config: Config) -> Any:
    """Returns an Apprise with NOTIFY_URLS, or None. No error names a URL: those hold keys."""
    if not (given := config.notify_urls):
        return None
    try:
        import apprise
    except ImportError:
        raise missing_extra("NOTIFY_URLS", "notify") from None
    logging.getLogger("apprise").setLevel(logging.WARNING)
    found = apprise.Apprise()
    if not found.add(given):
        raise CrawlerError("NOTIFY_URLS must be Apprise URLs, such as mailtos://user:password@host")
    return found


class Notifier:
    """A message that cannot be sent is a warning, and holds nothing up."""

    def __init__(self, config: Config, store: Store, warn: Callable[[str], None]) -> None:
        self._services, self._store, self._warn = services(config), store, warn
        self._folder = shlex.quote(str(config.crawl_dir))

    def tell(self, passes: Sequence[tuple[Seed, dict[str, Any]]]) -> None:
        """Each pass gets its own message, unless very many have ended at once."""
        if not (self._services and passes):
            return
        if len(passes) <= _SEEDS_SHOWN:
            messages = [
                (_heading(each["event"]), self._body(seed, each["event"])) for seed, each in passes
            ]
        else:
            lines = [_heading(each["event"]) for _, each in passes[:_SEEDS_SHOWN]]
            messages = [(f"{len(passes)} seeds have news", "\n".join([*lines, "..."]))]
        for title, body in messages:
            if not self._services.notify(body, title, body_format="text"):
                self._warn("a message to NOTIFY_URLS could not be sent")

    def _body(self, seed: Seed, event: dict[str, Any]) -> str:
        span = int(event["since"]), int(event["cursor"])
        changes = ChangeLog(self._store).read(*span, Selection(seed_ids=[seed.id]))
        found = (each for each in changes if each["kind"] != "failure")
        lines = [
            f"{each['change']}: {urls.readable(each['url'])}" for each in islice(found, _URLS_SHOWN)
        ]
        lines += [f"failed: {event['error']}"] * bool(event["failed"])
        if span[0] < span[1]:
            lines += [f"crawler changes --since {event['since']} --dir {self._folder}"]
        return "\n".join(
            [_heading(event), *(" ".join(line.split())[:_LONGEST_LINE] for line in lines)]
        )


def _heading(event: dict[str, Any]) -> str:
    counts = ", ".join(f"{event[name]:,} {name}" for name in _COUNTS if event[name])
    return f"{event['seed'][:_LONGEST_LINE]}: {counts}"
