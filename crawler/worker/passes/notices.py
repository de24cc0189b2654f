"""Sends a short message to NOTIFY_URLS when a pass has changed something or failed.

A pass's row says until when its message is due. So one that a service has not taken is sent again
later, by any worker, and no pass waits for it.
"""

import json
import logging
import shlex
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple

from crawler import urls
from crawler.config import Config
from crawler.errors import CrawlerError
from crawler.store.changes import FORGOTTEN, ChangeLog, Cursor, Selection
from crawler.store.passes import Pass, StoredPasses
from crawler.store.records import Store
from crawler.store.seeds import StoredSeeds
from crawler.utils.extras import missing_extra

_URLS_SHOWN = 5
_URLS_WITH_VALUES = 20
_VALUES_A_URL = 5
_LONGEST_VALUE = 80
_CHANGES_READ = 2000
_SEEDS_SHOWN = 10
_LONGEST_LINE = 200
_PASSES_A_MESSAGE = 1000
_COUNTS = ("new", "changed", "gone", "failed")
_LOOK_SECONDS = 5
# After this long, a message whose sender has not reported back is sent again.
_CLAIM_SECONDS = 300
# The waits double from a second up to the longest, so the last try comes after about a day.
_LONGEST_WAIT_SECONDS = 3600
_MOST_TRIES = 35
# A process that is ending tries for this long to send what is due.
_LAST_SECONDS = 8
# A chat takes these for mentions, links or emphasis. In a URL they become escapes, which lead to
# the same place, and in other crawled text their full-width forms.
_MARKUP = "@[]<>*`~|"
_AS_ESCAPES = {ord(sign): f"%{ord(sign):02X}" for sign in _MARKUP}
_AS_PLAIN_SIGNS = {ord(sign): ord(sign) + 0xFEE0 for sign in _MARKUP}


class Message(NamedTuple):
    """A text, and the passes that it tells of."""

    title: str
    body: str
    passes: list[Pass]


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
    """A thread that sends the messages which are due. Without NOTIFY_URLS, it does nothing."""

    def __init__(self, config: Config, warn: Callable[[str], None]) -> None:
        self._config = config
        self._warn = warn
        self._services = services(config)
        self._wake = threading.Event()
        self._stop_at: float | None = None
        self._thread = threading.Thread(target=self._run, name="messages", daemon=True)

    def start(self) -> None:
        if self._services:
            self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        """Sends what is due within a few seconds, and leaves the rest in the store."""
        self._stop_at = time.time() + _LAST_SECONDS
        self.wake()
        if self._thread.is_alive():
            self._thread.join(_LAST_SECONDS + _LOOK_SECONDS)

    def _run(self) -> None:
        while True:
            self._wake.clear()
            stop_at = self._stop_at
            next_at = None
            try:
                with closing(Store(self._config, shares_connection=True)) as store:
                    next_at = self._send_due(store)
            except CrawlerError as error:
                self._warn(f"cannot look for messages to send: {error}")
            if stop_at and (next_at is None or max(next_at, time.time()) > stop_at):
                return
            self._wake.wait(min(max((next_at or 1e18) - time.time(), 0), _LOOK_SECONDS))

    def _send_due(self, store: Store) -> float | None:
        """Returns when the next message is due."""
        passes = StoredPasses(store)
        now = time.time()
        due = passes.claim_messages(now, now + _CLAIM_SECONDS, _PASSES_A_MESSAGE)
        for message in self._messages(store, due):
            self._send(message)
            passes.note_messages(message.passes)
        return passes.next_message_at()

    def _send(self, message: Message) -> None:
        """Tries each service that lacks it, and plans the next try in its passes."""
        has_got = set.intersection(*(set(p.message_sent_to.split()) for p in message.passes))
        for place, service in enumerate(self._services):
            if str(place) not in has_got and _notify(service, message):
                has_got.add(str(place))
        is_sent = len(has_got) >= len(self._services)
        tries = max(each.message_tries for each in message.passes) + 1
        is_over = is_sent or tries >= _MOST_TRIES
        next_at = None if is_over else time.time() + min(2 ** (tries - 1), _LONGEST_WAIT_SECONDS)
        for each in message.passes:
            each.message_at = next_at
            each.message_tries = tries
            each.message_sent_to = " ".join(sorted(has_got))
        if not is_sent:
            outlook = "is given up" if is_over else "is tried again later"
            self._warn(f"a message to NOTIFY_URLS could not be sent, and {outlook}")

    def _messages(self, store: Store, due: Sequence[Pass]) -> list[Message]:
        """Returns one for each pass, unless very many have ended at once."""
        seeds = StoredSeeds(store).get(each.seed_id for each in due)
        told = [(_heading(seeds[p.seed_id].url, p), p) for p in due if p.seed_id in seeds]
        if len(told) <= _SEEDS_SHOWN:
            return [Message(title, self._body(store, title, p), [p]) for title, p in told]
        body = "\n".join([*(title for title, _ in told[:_SEEDS_SHOWN]), "..."])
        return [Message(f"{len(told)} seeds have news", body, [p for _, p in told])]

    def _body(self, store: Store, title: str, ended: Pass) -> str:
        since = Cursor.parse(ended.since)
        last = Cursor.parse(ended.cursor)
        log = ChangeLog(store)
        lines = []
        if since.number >= log.span()[0]:
            changes = log.read(since, last.number, Selection(seed_ids=[ended.seed_id]))
            found = (c for c in changes if c["change"] != FORGOTTEN and c["kind"] != "failure")
            lines = _lines_of(islice(found, _CHANGES_READ))
        if ended.failed:
            lines.append(f"failed: {ended.error.translate(_AS_PLAIN_SIGNS)}")
        lines = [" ".join(line.split())[:_LONGEST_LINE] for line in lines]
        if since < last:
            lines.append(f"crawler changes --since {since} {self._flags()}")
        return "\n".join([title, *lines])

    def _flags(self) -> str:
        folder = shlex.quote(str(self._config.crawl_dir))
        name = self._config.crawl_name
        return (
            f"--dir {folder}" if name == "sites" else f"--dir {folder} --name {shlex.quote(name)}"
        )


def _lines_of(changes: Iterable[dict[str, Any]]) -> list[str]:
    """Returns the URLs whose fields have changed, with their values, and then a few others."""
    with_values: list[list[str]] = []
    others: list[str] = []
    for change in changes:
        line = f"{change['change']}: {_address(change['url'])}"
        picked = {*(change.get("fields") or ()), "rows"}
        differing = change.get("diff", {}).get("fields", {}).items()
        values = [_values(name, sides) for name, sides in differing if name in picked]
        if values:
            with_values.append([line, *values[:_VALUES_A_URL]])
        else:
            others.append(line)
    shown = [line for lines in with_values[:_URLS_WITH_VALUES] for line in lines]
    return shown + others[: max(_URLS_SHOWN - len(with_values), 0)]


def _values(name: str, sides: dict[str, Any]) -> str:
    texts = (json.dumps(sides[side], ensure_ascii=False) for side in ("before", "after"))
    before, after = (text[:_LONGEST_VALUE].translate(_AS_PLAIN_SIGNS) for text in texts)
    return f"{name}: {before} → {after}"


def _address(url: str) -> str:
    return urls.readable(url).translate(_AS_ESCAPES)


def _notify(service: Any, message: Message) -> bool:
    import apprise

    return bool(apprise.Apprise(service).notify(message.body, message.title, body_format="text"))


def _heading(seed_url: str, ended: Pass) -> str:
    counts = ", ".join(f"{n:,} {name}" for name in _COUNTS if (n := getattr(ended, name)))
    return f"{seed_url.translate(_AS_ESCAPES)[:_LONGEST_LINE]}: {counts}"
