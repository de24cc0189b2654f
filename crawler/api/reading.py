"""Records, search and exports. They need only the store, and work while a crawl runs."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

from crawler import urls
from crawler.api import steering
from crawler.api.context import Context
from crawler.api.seeding import read_seed
from crawler.errors import CrawlerError, Outage
from crawler.export.columns import USUAL
from crawler.export.registry import Export, choose_format
from crawler.frontier.seeds import SeedRegistry
from crawler.items import KINDS
from crawler.schemes import scheme_of
from crawler.seeds.options import SeedError
from crawler.seeds.seed import Seed
from crawler.store.changes import ChangeLog, Cursor, Selection
from crawler.store.filters import Filter
from crawler.store.records import Store
from crawler.store.search import catchup
from crawler.store.search import hits as searching
from crawler.store.seeds import StoredSeeds
from crawler.store.sight import WHOLE, Sight
from crawler.utils.dates import MOMENTS, moment_in

_FOLLOW_SECONDS = 0.25
_OF_A_HIT = (
    "readable_url",
    "windows_path",
    "date",
    "page",
    "place",
    "partial",
    "place_name",
    "headings",
    "anchor",
    "copies",
    "copy_dates",
    "copy_count",
)


def chosen(
    context: Context,
    kind: str | Sequence[str] | None,
    changed: bool,
    match: str,
    host: str,
    seed: str,
    may_be_forgotten: bool = False,
) -> Filter:
    try:
        pattern = re.compile(match) if match else None
    except re.error as error:
        raise CrawlerError(f"bad regular expression {match!r}: {error}") from None
    kinds = [kind] if isinstance(kind, str) else list(kind or ())
    ids = seed_ids(context, seed, may_be_forgotten, may_be_unknown=may_be_forgotten)
    return Filter(kinds, changed, host, seed_ids=ids, match=pattern)


def seed_ids(
    context: Context, text: str, may_be_forgotten: bool = False, may_be_unknown: bool = False
) -> list[str]:
    """Returns the ids of the seeds with this URL, and raises if there is none."""
    if not text:
        return []
    url = read_seed(text, {}).url
    with context.store() as store:
        rows = StoredSeeds(store).named(url, forgotten_too=may_be_forgotten)
    if rows:
        return [row.id for row in rows]
    with suppress(CrawlerError):  # It may still wait for a worker.
        if ids := [
            seed.id for seed in SeedRegistry(context.frontier()).waiting() if seed.url == url
        ]:
            return ids
    if may_be_unknown:
        return [read_seed(text, {}).id]
    raise steering.unknown_seed(context, text)


def changes(
    context: Context, since: str, seed: str, tag: str, follow: bool, sight: Sight = WHOLE
) -> Iterator[dict[str, Any]]:
    """Mistakes are raised at the call. With `follow`, it waits for more, and outlasts outages."""
    since = str(since).strip()
    start = Cursor()
    is_cursor = bool(re.fullmatch(r"\d{1,24}", since, re.A))
    if since and not is_cursor and moment_in(since) is None:
        raise CrawlerError(f"since takes a cursor, or {MOMENTS}; not {since[:100]!r}")
    moment = 0 if is_cursor else moment_in(since) or 0
    with context.store(create=follow) as store:
        log = ChangeLog(store)
        kept_seconds = context.config.history_days * 86_400
        if is_cursor:
            start = _read_cursor(log, since)
        elif 0 < moment < time.time() - kept_seconds and log.may_lack(moment):
            context.say("warning", "Earlier changes are no longer kept (HISTORY_DAYS, or a reset).")
        if hint := not follow and store.why_empty():
            context.say("warning", hint)
    only = Selection(
        moment,
        seed_ids(context, seed, may_be_forgotten=True, may_be_unknown=not sight.is_whole),
        tag,
        sight=sight,
    )

    def stream(after: Cursor) -> Iterator[dict[str, Any]]:
        with context.store() as store:
            log = ChangeLog(store)
            problem = None
            while True:
                try:
                    last = log.last()
                    for change in log.read(after, last.number, only):
                        after = Cursor.parse(change["cursor"])
                        yield change
                    after = max(after, last)
                    problem = None
                except Outage as outage:
                    if not follow:
                        raise
                    if not problem:
                        context.say("warning", f"Waiting: {(problem := outage)}")
                if not follow:
                    return
                time.sleep(_FOLLOW_SECONDS)

    return stream(start)


def _read_cursor(log: ChangeLog, digits: str) -> Cursor:
    try:
        return log.read_cursor(digits)
    except CrawlerError as error:
        if len(digits) > 3 or isinstance(error, Outage):
            raise
        raise CrawlerError(f"{error}. For days, write {digits}d") from None


def records(context: Context, only: Filter) -> Iterator[dict[str, Any]]:
    """Mistakes are raised at the call, and not at the first record."""
    with _open(context) as store:
        _check_kinds(store, only.kinds)
        _catch_up(context, store, catchup.MARKED, "Marking duplicates")

    def stream() -> Iterator[dict[str, Any]]:
        with context.store() as store:
            yield from store.select(only)

    return stream()


def searched(host: str, kind: str, type_: str, under: str) -> Filter:
    if kind not in ("", "page", "file"):
        raise CrawlerError(f"only pages and files can be searched, not kind {kind!r}")
    kinds = [kind] if kind else []
    return Filter(kinds=kinds, host=host, type=type_, current=True, under=_folder(under))


def _folder(typed: str) -> str:
    """Returns a normal URL, or else a part of a path. Windows copies a path in quotes."""
    typed = typed.strip().strip('"')
    if len(typed) > urls.MAX_LENGTH:
        raise CrawlerError(f"under may have at most {urls.MAX_LENGTH} characters")
    if not ("://" in typed or typed.startswith(("/", "\\\\"))):
        # Nobody but its user knows where a drive's letter leads.
        return re.sub(r"^[A-Za-z]:(?=/)", "", typed.replace("\\", "/")).strip("/")
    try:
        top = Seed.parse(urls.of_folder(typed) or typed).url
    except SeedError:
        raise CrawlerError(f"under takes a URL or a path, not {typed[:100]}") from None
    return urls.identity(top) if scheme_of(top).is_tree else top


def moment(since: str) -> float | None:
    if since and moment_in(str(since)) is None:
        raise CrawlerError(f"since takes {MOMENTS}; not {str(since)[:100]!r}")
    return moment_in(str(since)) if since else None


def search(
    context: Context,
    query: str,
    only: Filter,
    limit: int,
    offset: int,
    loose: bool,
    since: str,
    sight: Sight = WHOLE,
) -> searching.Hits:
    start = moment(since)
    if not isinstance(limit, int) or limit < 1:
        raise CrawlerError(f"limit must be a whole number above 0, not {limit!r}")
    if not isinstance(offset, int) or offset < 0:
        raise CrawlerError(f"offset must be a whole number, 0 or more, not {offset!r}")
    with _open(context) as store:
        _catch_up(context, store, catchup.SEARCHABLE, "Indexing")
        hits = searching.search(store, query, only, limit, offset, loose, start, sight)
        hits[:] = (
            {name: hit[name] for name in _OF_A_HIT}
            | record
            | {"snippet": hit["snippet"]}
            | {name: list(map(list, hit[name])) for name in ("highlights", "title_highlights")}
            | {
                "passages": [
                    p | {"highlights": [*map(list, p["highlights"])]} for p in hit["passages"]
                ]
            }
            for hit in list(hits)
            if (record := store.with_id(hit["id"], sight))
        )
        return hits


def export(
    context: Context,
    output: str | PathLike[str] | TextIO,
    name: str | None,
    only: Filter,
    columns: str | Sequence[str],
    by_rows: bool,
    sync: bool,
    chunk_size: int | None,
) -> int:
    target = Path(output) if isinstance(output, str | PathLike) else output
    names = [each.strip() for each in columns.split(",")] if isinstance(columns, str) else columns
    names = list(filter(None, names))
    form = choose_format(name, target, "--rows" if by_rows else "--columns" if names else "")
    form.check(only, sync, chunk_size)
    write = form.load()
    with _open(context) as store:
        _check_kinds(store, only.kinds)
        if form.has_columns and "duplicate_of" in (names or (() if by_rows else USUAL)):
            _catch_up(context, store, catchup.MARKED, "Marking duplicates")
        warn = partial(context.say, "warning")
        return write(Export(store, only, target, names, warn, by_rows, sync, chunk_size))


@contextmanager
def _open(context: Context) -> Iterator[Store]:
    with context.store() as store:
        if hint := store.why_empty():
            context.say("warning", hint)
        yield store


def _check_kinds(store: Store, kinds: Sequence[str]) -> None:
    if set(kinds) - set(KINDS):
        known = sorted({*KINDS, *store.counts()})
        if unknown := [each for each in kinds if each not in known]:
            raise CrawlerError(f"unknown kind {unknown[0]!r}: choose from {', '.join(known)}")


def _catch_up(context: Context, store: Store, goal: catchup.Goal, title: str) -> None:
    total = catchup.backlog(store, goal)
    done = 0
    try:
        for steps in catchup.catch_up(store, goal):
            done += steps
            context.say("progress", f"{title}: {min(done / max(total, 1), 1):.0%}")
    except CrawlerError as error:
        # As under a role that may only read. If the store is away, the next query says so.
        context.say("warning", f"{title} is left undone for the newest records: {error}")
