"""One reader's sight, for one request. Each record is opened on its server before it is shown."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from crawler.items import iso_time
from crawler.rights.connection import Found, Login, Verdict
from crawler.rights.pool import Pool, ServerTrouble, Trouble
from crawler.rights.web import words_in
from crawler.seeds.readers import NO_CHECK, NO_SERVER
from crawler.store import sight as stored
from crawler.store.base import Storage
from crawler.store.filters import Condition
from crawler.store.noise import without_clocks
from crawler.store.sight import Checkers, Guarded, Sight

# With the time that a request may take, a withdrawn right shows within a minute.
FRESH_SECONDS = 20
_ASKING_SECONDS = 25
_FIRST_BATCH = 8
_LARGEST_BATCH = 128
_NEIGHBOURS_ASKED = 5
# All that a reader gets of a file that has been edited since it was read.
_OF_ANY_VERSION = {"kind", "url", "key", "name", "content_type", "fetched_at", "change", "id"}
# A page is compared by its text. The rest may hold what only the crawl's account was shown.
_BESIDE_THE_TEXT = {
    "links",
    "hrefs",
    "fields",
    "rows",
    "path",
    "description",
    "author",
    "canonical",
}


class ReaderSight(Sight):
    """Leaves out what needs a sign-in, and what the reader's own account cannot open."""

    is_whole = False

    def __init__(self, pool: Pool, checkers: Checkers, logins: Sequence[Login]) -> None:
        """Reaches each server now, so that what is said of it does not depend on the question."""
        self._pool = pool
        self._checkers = checkers
        self._servers = servers = [url for url in checkers.all if url != NO_SERVER]
        self._logins = {login.server.url: login for login in logins if login.server.url in servers}
        self._troubles: dict[str, Trouble] = {}
        self._is_cut_short = False
        self._seen: dict[int, tuple[Guarded, Verdict]] = {}  # Those that a server has decided on.
        for login in self._logins.values():
            if time.monotonic() > login.fresh_since + FRESH_SECONDS:
                login.fresh_since = time.monotonic()
                login.verdicts = {}
        self._verdicts = {url: login.verdicts for url, login in self._logins.items()}
        self._look_at({url: [] for url in self._logins})
        self.asks_servers = bool(self._logins)
        self._deadline = time.monotonic() + _ASKING_SECONDS

    def narrowed(self, store: Storage, where: Condition) -> Condition:
        return where & self._checkers.open_to(store, list(self._logins))

    def among(self, store: Storage, ids: Iterable[int]) -> Iterator[int]:
        left = iter(ids)
        size = _FIRST_BATCH
        while batch := list(islice(left, size)):
            for record, verdict in self._verdicts_on(store, batch):
                if record.checked_by == NO_CHECK:
                    yield record.id
                elif verdict is Verdict.SAME or (
                    verdict is Verdict.EDITED and self._has_same_folder(store, record)
                ):
                    self._seen[record.id] = record, verdict
                    yield record.id
            size = min(2 * size, _LARGEST_BATCH)

    def is_outdated(self, record_id: int) -> bool:
        return record_id in self._seen and self._seen[record_id][1] is Verdict.EDITED

    def trimmed(self, record_id: int, record: dict[str, Any]) -> dict[str, Any]:
        if record_id not in self._seen:
            return record
        if self.is_outdated(record_id):  # What was taken out of it may never have been theirs.
            kept = {name: record[name] for name in record.keys() & _OF_ANY_VERSION}
            return kept | {"content": None, "is_outdated": True}
        if self._seen[record_id][0].is_a_directory:  # Its error may quote its listing.
            return record | {"error": None}
        is_a_page = record.get("kind") == "page"
        return {n: v for n, v in record.items() if not (is_a_page and n in _BESIDE_THE_TEXT)}

    @property
    def note(self) -> str:
        notes = [
            f"{url} {self._troubles[url]}, so nothing of it is shown."
            if url in self._troubles
            else f"Nothing of {url} is shown without a sign-in."
            for url in self._servers
            if url not in self._logins
        ]
        if self._is_cut_short:
            notes.append("There was no time to check all. Narrow the search.")
        return " ".join(notes[-5:])

    @property
    def gaps(self) -> dict[str, Any]:
        troubles = {url: trouble.name.lower() for url, trouble in self._troubles.items()}
        needs_sign_in = bool(self._servers and not (self._logins or troubles))
        return {
            "troubles": troubles,
            "is_cut_short": self._is_cut_short,
            "needs_sign_in": needs_sign_in,
        }

    def _has_same_folder(self, store: Storage, record: Guarded) -> bool:
        """Whether a file that differs is the crawl's, and not the reader's own of that name."""
        beside = stored.neighbours(store, record)[:_NEIGHBOURS_ASKED]
        verdicts = [verdict for _, verdict in self._verdicts_on(store, beside)]
        return Verdict.SAME in verdicts and Verdict.ANOTHER not in verdicts

    def _verdicts_on(self, store: Storage, ids: list[int]) -> Iterator[tuple[Guarded, Verdict]]:
        """Yields each record in its order. What no server has said yes to is closed."""
        by_id = {record.id: record for record in self._checkers.guarded(store, ids)}
        left = deque(filter(None, map(by_id.get, ids)))
        while left:
            if self._needs_asking(left[0]):
                self._ask_about(store, filter(self._needs_asking, left))
                continue
            record = left.popleft()
            said = self._verdicts[record.checked_by] if record.checked_by in self._logins else {}
            yield (
                record,
                said.get(record.version, Verdict.CLOSED) if record.can_open else Verdict.CLOSED,
            )

    def _needs_asking(self, record: Guarded) -> bool:
        if self._is_cut_short or not (record.checked_by in self._logins and record.can_open):
            return False
        return record.version not in self._verdicts[record.checked_by]

    def _ask_about(self, store: Storage, records: Iterable[Guarded]) -> None:
        """Asks each server about the first of its records, for as long as one turn lasts."""
        by_server = defaultdict(list)
        for record in records:
            by_server[record.checked_by].append(record)
        for url, found in self._look_at(by_server).items():
            crawl_user = self._logins[url].server.seed.user or ""
            for record, each in zip(by_server[url], found, strict=False):
                self._verdicts[url][record.version] = _verdict(store, record, each, crawl_user)
        self._is_cut_short = time.monotonic() > self._deadline

    def _look_at(self, wanted: dict[str, list[Guarded]]) -> dict[str, list[Found | None]]:
        found = {}

        async def ask(url: str) -> None:
            try:
                found[url] = await self._pool.look_at(self._logins[url], wanted[url])
            except ServerTrouble as error:
                self._troubles[url] = error.trouble
                self._logins.pop(url)
                self._verdicts[url].clear()

        async def ask_all() -> None:
            await asyncio.gather(*map(ask, wanted))

        if wanted:
            self._pool.run(ask_all())
        return found


def _verdict(store: Storage, record: Guarded, found: Found | None, crawl_user: str) -> Verdict:
    """Compares a record with what the reader gets at its URL, which may differ by account."""
    if found is None:
        return Verdict.CLOSED
    if record.is_a_directory:
        return Verdict.SAME
    if found.words is not None:
        words = words_in(without_clocks(stored.text_of(store, record)))
        is_same = words - words_in(crawl_user) <= found.words
    elif found.sha256:
        is_same = found.sha256 == record.sha256
    else:
        pairs = (found.size, record.size), (found.modified, record.modified)
        is_same = all(None in pair or pair[0] == pair[1] for pair in pairs)
    if is_same:
        return Verdict.SAME
    is_later = (found.modified or "") >= max(iso_time(record.seen_at), record.modified or "")
    return Verdict.EDITED if is_later and not found.may_be_a_notice else Verdict.ANOTHER
